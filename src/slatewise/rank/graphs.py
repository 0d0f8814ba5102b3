"""Running an exported graph. The embedding table stays outside it, memory-mapped."""

from collections.abc import Mapping

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, compiled
from slatewise.core.memory import fetch_ahead

AHEAD = 2  # candidates whose rows are on their way from memory


@compiled
def look_up(table: Floats, rows: Codes, vectors: Array, linear: Floats) -> None:
    """Fill `vectors [count, embedded fields, width]`, and `linear [count, labels]` with the fields' sum.

    A row of the table is a vector, then a linear weight for each label. Two-byte vectors get the bits of bf16.
    """
    (embedded, width), bits = vectors.shape[1:], table.view(np.uint32)
    for place in range(len(rows)):
        for field in range(embedded):
            row = np.uint32(rows[place, field])
            fetch_ahead(table, rows[min(place + AHEAD, len(rows) - 1), field])
            if vectors.itemsize == 2:
                for column in range(width):
                    vectors[place, field, column] = (bits[row, column] + np.uint32(0x8000)) >> np.uint32(16)
            else:
                for column in range(width):
                    vectors[place, field, column] = table[row, column]
        for output in range(linear.shape[1]):
            total = np.float32(0)
            for field in range(rows.shape[1]):
                total += table[np.uint32(rows[place, field]), width + output]
            linear[place, output] = total


def vectors_of(table: Floats, rows: Codes, width: int) -> Floats:
    """`[..., fields]` rows as `[..., fields, width]`."""
    flat = np.ascontiguousarray(rows).reshape(-1, rows.shape[-1])
    vectors = np.empty((*flat.shape, width), np.float32)
    look_up(table, flat, vectors, np.empty((len(flat), 0), np.float32))
    return vectors.reshape(*rows.shape, width)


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
