"""Running an exported network. The embedding table stays outside the graph, memory-mapped."""

from functools import cached_property
from typing import Any

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Floats, compiled
from slatewise.core.ragged import owners_of
from slatewise.features.table import FeatureTable
from slatewise.rank.encoding import SIDES, Encoded, Encoder, Fields
from slatewise.rank.ranker import Ranker

PIECE = 4_096  # candidates run at once, to stay in the cache


@compiled
def look_up(table: Floats, rows: Codes, vectors: Floats, linear: Floats) -> None:
    """Fill `vectors [count, embedded fields, width]`, and `linear [count, outputs]` with the fields' sum.

    A row of the table is a vector, then a linear weight for each output.
    """
    embedded, width = vectors.shape[1:]
    for place in range(len(rows)):
        for field in range(embedded):
            row = np.uint32(rows[place, field])
            for column in range(width):
                vectors[place, field, column] = table[row, column]
        for output in range(linear.shape[1]):
            total = np.float32(0)
            for field in range(rows.shape[1]):
                total += table[np.uint32(rows[place, field]), width + output]
            linear[place, output] = total


def network_inputs(batch: Encoded, table: Floats, embedded: tuple[int, ...], outputs: int) -> Arrays:
    """A batch as the arrays that a network takes, named as in `slatewise.nn.inputs.Inputs`."""
    inputs: dict[str, Array] = {"owners": owners_of(batch.offsets)}
    for name, side, fields in zip(SIDES, batch[1:], embedded, strict=True):
        vectors = np.empty((len(side.rows), fields, table.shape[1] - outputs), np.float32)
        linear = np.empty((len(side.rows), outputs), np.float32)
        look_up(table, side.rows, vectors, linear)
        inputs |= {f"{name}_vectors": vectors, f"{name}_linear": linear, f"{name}_numbers": side.numbers}
    return inputs


class Exported(Ranker):
    """A network in ONNX Runtime."""

    name = "network"

    sides: list[Fields]

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # more make the slowest replies slower
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.learned["graph"].tobytes(), options, ["CPUExecutionProvider"])

    def logits(self, features: FeatureTable) -> Floats:
        encoded = Encoder(self.sides, self.learned).encode(features)
        embedded, used = tuple(len(side.categories) for side in self.sides), self._session.get_inputs()
        pieces = []
        for batch in encoded.batches(np.arange(len(encoded.offsets) - 1), PIECE):
            inputs = network_inputs(batch, self.learned["table"], embedded, len(self.value))
            pieces += self._session.run(None, {port.name: inputs[port.name] for port in used})
        return np.concatenate(pieces)
