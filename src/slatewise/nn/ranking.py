"""Training a ranker: batches of whole requests, a loss for each label, and the balance between those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from slatewise.core.arrays import Doubles, Floats, Ints
from slatewise.core.ragged import lengths_of, owners_of, runs_of, spans
from slatewise.nn.behaviour.encoder import Tensors
from slatewise.nn.blocks import Dice
from slatewise.nn.embedding import Table
from slatewise.nn.inputs import Inputs, Shape
from slatewise.nn.losses import LossName, Targets, cross_entropy, losses_of
from slatewise.nn.network import Network
from slatewise.nn.pareto import pareto_weights
from slatewise.nn.trainer import Lookup, Loss, Precision, Trainer, as_gradients
from slatewise.rank.encoding import Encoded
from slatewise.rank.network import embedded_in, network_inputs

PIECE = 4_096  # candidates worked on at once, to stay in the cache; a block that makes much of each names fewer


class Labelled(NamedTuple):
    encoded: Encoded
    labels: Floats  # [candidates, labels]
    weights: Floats | None = None  # like the labels; 1 by default
    slots: Ints | None = None  # [candidates]
    lists: tuple[Ints, Ints] | None = None  # offsets into requests, and those; by default each is a list of its own
    gains: Floats | None = None  # [candidates]


@dataclass(frozen=True)
class Objective:
    loss: LossName = "cross-entropy"
    anchor: float = 0
    least: Doubles | None = None  # with bounds on the labels' shares of the loss, the shares are Pareto-efficient


class Ranking(Trainer[Labelled]):
    network: Network
    memory, patience = 0.99, 300

    def __init__(
        self,
        network: Network,
        table: Table,
        shape: Shape,
        objective: Objective,
        rate: float,
        decay: float = 0,
        precision: Precision = "fp32",
    ) -> None:
        super().__init__(network, table, rate, decay, precision)
        self.shape, self.objective, self.random = shape, objective, np.random.default_rng(0)
        self.piece = min([PIECE, *(getattr(block, "piece", PIECE) for block in network.blocks)])
        self.regularisation = network.history.regularisation if network.history else 0
        # Moments over histories of one length are not those of the data.
        self.reorders = not any(isinstance(part, Dice) for part in network.modules())
        least = np.zeros(shape.labels) if objective.least is None else objective.least
        self._fixed = self.shares = torch.from_numpy(least + (1 - least.sum()) / shape.labels).float()

    def size(self, data: Labelled) -> int:
        return len(data.encoded.offsets if data.lists is None else data.lists[0]) - 1

    def inputs(self, batch: Encoded) -> Inputs:
        embedded = self.shape.request_fields, self.shape.candidate_fields
        arrays = network_inputs(batch, self.table.weights, embedded, self.shape.labels, self.bf16)
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return Inputs(**{name: t.view(torch.bfloat16) if t.dtype == torch.uint16 else t for name, t in tensors.items()})

    def recalled(self, batch: Encoded) -> tuple[Tensors, list[Lookup]]:
        """The batch's history arrays, with vectors in place of rows of the table."""
        arrays = batch.history.arrays() if batch.history else {}
        embedded = embedded_in(arrays, self.table.weights, self.shape.labels)
        tensors, lookups = {name: torch.from_numpy(array) for name, array in arrays.items()}, []
        for name, vectors in embedded.items():
            leaf = torch.from_numpy(vectors).flatten(0, -3).requires_grad_()
            lookups.append(
                Lookup(arrays[name].reshape(leaf.shape[:2]), leaf, torch.zeros(len(leaf), 0, requires_grad=True))
            )
            tensors[name] = leaf.view(vectors.shape)
        return tensors, lookups

    def _prepare(self, encoded: Encoded, requests: Ints) -> None:
        if self.network.history and encoded.history:
            self.network.history.prepare(encoded.history.reads, requests, self.table.weights)

    def losses(self, data: Labelled, order: Ints, batch_size: int) -> Iterator[Loss]:
        encoded, lists = data.encoded, np.zeros(0, np.int64)
        if data.lists is not None:
            offsets, places = spans(data.lists[0][order], data.lists[0][order + 1])
            order, lists = data.lists[1][places], np.empty(len(encoded.offsets), np.int64)
            lists[order] = owners_of(offsets)
        batches, prepared = runs_of(encoded.offsets, order, batch_size), 0
        for number, batch in enumerate(batches):
            if number == prepared:  # what was worked out ahead goes stale soonest while the weights are young
                prepared += max(self._steps // 2, 4) if self.network.training else len(batches)
                self._prepare(encoded, np.concatenate(batches[number:prepared]))
            size, reorder = int((encoded.offsets[batch + 1] - encoded.offsets[batch]).sum()), data.lists is None
            pieces = encoded.pieces(batch, -(-size // max(round(size / self.piece), 1)), reorder and self.reorders)
            for requests in pieces:
                own = np.arange(len(requests)) if reorder else lists[requests] - lists[requests[0]]
                loss = self._loss(data, requests, own)
                yield loss._replace(share=loss.examples / size, last=requests is pieces[-1])

    def _loss(self, data: Labelled, requests: Ints, lists: Ints) -> Loss:
        piece, rows = data.encoded.take(requests)
        inputs, (recalled, of_events), labels = self.inputs(piece), self.recalled(piece), data.labels.take(rows, axis=0)
        weights = np.ones_like(labels) if data.weights is None else data.weights.take(rows, axis=0)
        lookups, logits = _lookups(piece, inputs) + of_events, self.forward(inputs, recalled)
        if data.slots is not None:
            logits = self.network.at_slots(logits, torch.from_numpy(data.slots[rows]))
        targets = Targets(*map(torch.from_numpy, (labels, weights, lists.repeat(lengths_of(piece.offsets)))))
        targets = targets if data.gains is None else targets._replace(gains=torch.from_numpy(data.gains[rows]))
        losses = self.each(logits, targets, self.random if self.network.training else np.random.default_rng(0))
        total = self.balanced(losses, lookups)
        if self.network.training and self.network.history:
            base = self.network.head.finish(self.network.base[None]).detach()
            total = total + self.network.history.side_loss(lambda guess: cross_entropy(base + guess, targets).mean())
        return Loss(total, len(rows), lookups)

    def each(self, logits: Tensor, targets: Targets, random: np.random.Generator) -> Tensor:
        """The loss of each label."""
        return losses_of(self.objective.loss, self.objective.anchor, logits, targets, random)

    def balanced(self, losses: Tensor, lookups: Sequence[Lookup]) -> Tensor:
        """As in PE-LTR, a step uses the shares that the batch before it gave. Validation keeps to the first."""
        if self.objective.least is None:
            return losses.mean()
        if not self.network.training:
            return losses @ self._fixed
        total, gradients = losses @ self.shares, np.stack([self._gradient(loss, lookups) for loss in losses])
        gram = (gradients @ gradients.T).astype(np.float64)
        self.shares = torch.from_numpy(pareto_weights(gram, self.objective.least)).float()
        return total

    def _gradient(self, loss: Tensor, lookups: Sequence[Lookup]) -> Floats:
        """Of every weight that the batch touched, end to end."""
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        leaves = [leaf for lookup in lookups for leaf in lookup[1:]]
        found = torch.autograd.grad(loss, [*leaves, *weights], retain_graph=True, materialize_grads=True)
        _, of_rows = self.table.summed(as_gradients(lookups, found[: len(leaves)]))
        return np.concatenate([of_rows.ravel(), *(gradient.numpy().ravel() for gradient in found[len(leaves) :])])

    def predict(self, encoded: Encoded) -> Floats:
        """Logits `[candidates, labels]`."""
        self.network.eval()
        self._prepare(encoded, np.arange(len(encoded.offsets) - 1))
        with torch.no_grad():
            return encoded.each(
                lambda piece: self.forward(self.inputs(piece), self.recalled(piece)[0]).numpy(), self.piece
            )


def _lookups(batch: Encoded, inputs: Inputs) -> list[Lookup]:
    sides = [
        (batch.request.rows, inputs.request_vectors, inputs.request_linear),
        (batch.candidate.rows, inputs.candidate_vectors, inputs.candidate_linear),
    ]
    return [
        Lookup(rows, vectors.requires_grad_(), linear.requires_grad_()) for rows, vectors, linear in sides if rows.size
    ]
