"""Running an exported network. The embedding table stays outside the graph, memory-mapped."""

from functools import cached_property
from typing import Any

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Floats, compiled
from slatewise.core.memory import fetch_ahead
from slatewise.core.ragged import owners_of
from slatewise.features.table import FeatureTable
from slatewise.rank.encoding import SIDES, Encoded, Encoder, Fields
from slatewise.rank.ranker import Ranker

PIECE = 1_024  # candidates run at once, to stay in the cache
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


def network_inputs(batch: Encoded, table: Floats, embedded: tuple[int, ...], labels: int, half: bool = False) -> Arrays:
    """A batch as the arrays that a network takes, named as in `slatewise.nn.inputs.Inputs`."""
    inputs: dict[str, Array] = {"owners": owners_of(batch.offsets)}
    for name, side, fields in zip(SIDES, batch[1:], embedded, strict=True):
        vectors = np.empty((len(side.rows), fields, table.shape[1] - labels), np.uint16 if half else np.float32)
        linear = np.empty((len(side.rows), labels), np.float32)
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

    @cached_property
    def _ports(self) -> list[str]:
        """The inputs that the graph uses."""
        return [port.name for port in self._session.get_inputs()]

    def logits(self, features: FeatureTable) -> Floats:
        encoded = Encoder(self.sides, self.learned).encode(features)
        embedded, pieces = tuple(side.embedded for side in self.sides), []
        whole = len(features) <= PIECE
        for batch in [encoded] if whole else encoded.batches(np.arange(len(encoded.offsets) - 1), PIECE):
            inputs = network_inputs(batch, self.learned["table"], embedded, len(self.value))
            pieces += self._session.run(None, {name: inputs[name] for name in self._ports})
        return np.concatenate(pieces)
