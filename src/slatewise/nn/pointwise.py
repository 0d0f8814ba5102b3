"""Training a ranker on each candidate's labels."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from slatewise.core.arrays import Floats, Ints
from slatewise.core.ragged import spans
from slatewise.nn.blocks import Network
from slatewise.nn.embedding import Table
from slatewise.nn.inputs import Inputs, Shape
from slatewise.nn.trainer import Lookup, Loss, Precision, Trainer
from slatewise.rank.encoding import Encoded
from slatewise.rank.network import network_inputs

Labelled = tuple[Encoded, Floats]  # labels are [candidates, outputs]


class Pointwise(Trainer[Labelled]):
    network: Network

    def __init__(
        self, network: Network, table: Table, shape: Shape, rate: float, decay: float, precision: Precision
    ) -> None:
        super().__init__(network, table, rate, decay, precision)
        self.shape = shape

    def size(self, data: Labelled) -> int:
        return len(data[0].offsets) - 1

    def inputs(self, batch: Encoded) -> Inputs:
        embedded = self.shape.request_fields, self.shape.candidate_fields
        arrays = network_inputs(batch, self.table.weights, embedded, self.shape.outputs)
        return Inputs(**{name: torch.from_numpy(array) for name, array in arrays.items()})

    def losses(self, data: Labelled, order: Ints, batch_size: int) -> Iterator[Loss]:
        encoded, labels = data
        labels, done = labels[spans(encoded.offsets[order], encoded.offsets[order + 1])[1]], 0
        for batch in encoded.batches(order, batch_size):
            inputs, own = self.inputs(batch), labels[done : (done := done + batch.offsets[-1])]
            sides = [
                (batch.request.rows, inputs.request_vectors, inputs.request_linear),
                (batch.candidate.rows, inputs.candidate_vectors, inputs.candidate_linear),
            ]
            lookups = [
                Lookup(rows, vectors.requires_grad_(), linear.requires_grad_())
                for rows, vectors, linear in sides
                if rows.size
            ]
            yield Loss(
                binary_cross_entropy_with_logits(self.forward(*inputs), torch.from_numpy(own)), len(own), lookups
            )

    def predict(self, encoded: Encoded) -> Floats:
        """Logits `[candidates, outputs]`."""
        self.network.eval()
        with torch.no_grad():
            batches = encoded.batches(np.arange(len(encoded.offsets) - 1), 4_096)
            return torch.cat([self.forward(*self.inputs(batch)) for batch in batches]).numpy()
