"""Running an exported network."""

from collections.abc import Mapping

import numpy as np

from slatewise.core.arrays import Array, Floats


class Graph:
    """A network in ONNX Runtime."""

    def __init__(self, stored: Array) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # more make the slowest replies slower
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(stored.tobytes(), options, ["CPUExecutionProvider"])
        self._ports = [port.name for port in self._session.get_inputs()]

    def __call__(self, inputs: Mapping[str, Array]) -> Floats:
        (result,) = self._session.run(None, {name: inputs[name] for name in self._ports})
        return np.asarray(result)
