"""An exported network as a ranker."""

from functools import cached_property

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Floats
from slatewise.core.graph import Graph
from slatewise.core.ragged import owners_of
from slatewise.features.past import Past
from slatewise.features.table import FeatureTable
from slatewise.rank.encoding import SIDES, Encoded, Encoder, Fields
from slatewise.rank.history.reading import Reading, Recalling
from slatewise.rank.lookups import look_up, vectors_of
from slatewise.rank.ranker import Ranker

PIECE = 1_024  # candidates run at once, to stay in the cache


def network_inputs(batch: Encoded, table: Floats, embedded: tuple[int, ...], labels: int, half: bool = False) -> Arrays:
    """A batch as the arrays that a network takes, named as in `slatewise.nn.inputs.Inputs`."""
    inputs: dict[str, Array] = {"owners": owners_of(batch.offsets)}
    for name, side, fields in zip(SIDES, (batch.request, batch.candidate), embedded, strict=True):
        vectors = np.empty((len(side.rows), fields, table.shape[1] - labels), np.uint16 if half else np.float32)
        linear = np.empty((len(side.rows), labels), np.float32)
        look_up(table, side.rows, vectors, linear)
        inputs |= {f"{name}_vectors": vectors, f"{name}_linear": linear, f"{name}_numbers": side.numbers}
    return inputs


def embedded_in(arrays: Arrays, table: Floats, labels: int) -> Arrays:
    """Of a batch's history arrays, those that hold rows of the table, as vectors."""
    width = table.shape[1] - labels
    return {name: vectors_of(table, rows, width) for name, rows in arrays.items() if rows.dtype == np.int32}


class Exported(Ranker):
    """A network in ONNX Runtime."""

    name = "network"

    sides: list[Fields]
    history: Reading | None = None

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self.learned["graph"])

    @cached_property
    def _encoder(self) -> Encoder:
        plain = self.sides, self.learned
        return Encoder(*plain) if self.history is None else Recalling(*plain, self.history)

    def follow(self, past: Past, users: Codes) -> None:
        if isinstance(self._encoder, Recalling):
            self._encoder.follow(past, users)

    def logits(self, features: FeatureTable) -> Floats:
        table, labels, embedded = self.learned["table"], len(self.value), tuple(side.embedded for side in self.sides)

        def run(batch: Encoded) -> Floats:
            history = batch.history.arrays() if batch.history else {}
            return self._graph(
                network_inputs(batch, table, embedded, labels) | history | embedded_in(history, table, labels)
            )

        return self._encoder.encode(features).each(run, PIECE)
