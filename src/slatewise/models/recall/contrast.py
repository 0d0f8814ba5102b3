"""Training a channel: each chosen item is told apart from negatives that its whole batch shares."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from slatewise.core.arrays import Codes, Floats, Ints, compiled
from slatewise.core.ragged import lengths_of, runs_of, spans
from slatewise.models.recall.choices import Choices
from slatewise.nn.embedding import Table
from slatewise.nn.recall import losses
from slatewise.nn.trainer import CHECKS, Lookup, Loss, Trainer
from slatewise.recall.learnt.base import Contrasted

HAD = 200  # of a user's latest items are never their negatives
TOP = 10  # added to a rank, so that the first few count about alike
LEAST_STEPS = 30  # in an epoch: a small log gets smaller batches


class Lists(NamedTuple):
    """Choices that are worked on together, since they share a history."""

    offsets: Ints
    rows: Ints  # among the events

    @classmethod
    def singly(cls, rows: Ints) -> "Lists":
        return cls(np.arange(len(rows) + 1), rows)


class Compared(NamedTuple):
    scores: Tensor  # [choices, 1 + shared + own]: of the chosen item, and then of the negatives
    lookups: Sequence[Lookup]
    extra: Tensor | float = 0  # added to the loss


@compiled
def _shift(scores: Floats, chosen: Codes, shared: Codes, own: Codes, of_chosen: Floats, of_shared: Floats) -> None:
    absent = np.float32(losses.ABSENT)
    for row in range(len(scores)):
        scores[row, 0] += of_chosen[row]
        for place in range(len(shared)):
            scores[row, 1 + place] += absent if shared[place] == chosen[row] else of_shared[place]
        for place in range(own.shape[1]):
            scores[row, 1 + len(shared) + place] += absent if own[row, place] == chosen[row] else 0


@compiled
def _strike(scores: Floats, shared: Codes, items: Codes, starts: Ints, stops: Ints, places: Codes) -> None:
    """Leave out the shared negatives that are among each choice's span of the items. `places` is all -1, by item."""
    earlier = np.empty(len(shared), np.int32)  # where the same item was drawn before
    for place, item in enumerate(shared):
        earlier[place], places[item] = places[item], place
    for row in range(len(scores)):
        for event in range(starts[row], stops[row]):
            place = places[items[event]]
            while place >= 0:
                scores[row, 1 + place], place = losses.ABSENT, earlier[place]
    places[shared] = -1


class Contrast(Trainer[Lists]):
    """A subclass says how choices and their negatives are scored."""

    memory, patience = 0.99, 400
    stops_early = True
    judged = 2_000  # negatives, at most, that a held-out choice is ranked among

    def __init__(self, stage: Contrasted, chosen: Choices, counts: Ints, network: nn.Module, table: Table) -> None:
        """Negatives are drawn among the items that have counts."""
        super().__init__(network, table, stage.learning_rate)
        self.stage, self.chosen, self.random = stage, chosen, np.random.default_rng(stage.seed)
        self._places = np.full(len(counts), -1, np.int32)
        self.average_too(torch.from_numpy(table.weights))
        self.pool = np.flatnonzero(counts).astype(np.int32)
        chances = counts.clip(1) ** stage.skew / (counts[self.pool] ** stage.skew).sum()
        self._so_far = chances[self.pool].cumsum()
        self.surprise = -np.log(stage.negatives * chances).astype(np.float32)

    @abstractmethod
    def compared(self, lists: Lists, items: Codes, shared: int) -> Compared:
        """`items` holds the chosen ones, then the `shared` negatives, then each choice's own."""

    def targets(self, rows: Ints) -> Codes:
        return self.chosen.events.items[rows]

    def drawn(self, count: int) -> Codes:
        return np.asarray(self.pool[self._so_far[:-1].searchsorted(self.random.random(count))])

    def negatives(self, targets: Codes) -> tuple[Codes, Floats, Floats]:
        """The shared ones, and what is added to the chosen items' scores and to theirs."""
        shared = self.drawn(self.stage.negatives)
        corrects = np.float32(self.stage.loss == "softmax")
        return shared, np.zeros(len(targets), np.float32), corrects * self.surprise[shared]

    def own_negatives(self, rows: Ints, targets: Codes) -> Codes:
        """`[choices, count]`. Where there is none, the chosen item stands in and is not counted."""
        return np.zeros((len(rows), 0), np.int32)

    def _without_had(self, scores: Floats, shared: Codes, rows: Ints) -> None:
        """What a user has had will not be offered again, so a network need not spend itself on scoring that low."""
        if not self.chosen.repeats:
            stops = self.chosen.moments[rows]
            starts = np.maximum(stops - HAD, self.chosen.firsts[rows])
            _strike(scores, shared, self.chosen.events.items, starts, stops, self._places)

    def each(self, scores: Tensor, rows: Ints) -> Tensor:
        name = self.stage.loss
        return losses.hinge(scores, self.stage.margin) if name == "hinge" else losses.LOSSES[name](scores)

    def size(self, data: Lists) -> int:
        return len(data.offsets) - 1

    def batches(self, data: Lists, order: Ints, batch_size: int) -> Iterator[Lists]:
        """Of lists that are about as long as each other, to spare padding."""
        runs = runs_of(data.offsets, order[lengths_of(data.offsets)[order].argsort(kind="stable")], batch_size)
        for run in (runs[number] for number in self.random.permutation(len(runs))):
            offsets, places = spans(data.offsets[run], data.offsets[run + 1])
            yield Lists(offsets, data.rows[places])

    def losses(self, data: Lists, order: Ints, batch_size: int) -> Iterator[Loss]:
        for lists in self.batches(data, order, batch_size):
            targets, weights = self.targets(lists.rows), torch.from_numpy(self.chosen.weights[lists.rows])
            (shared, *shifts), own = self.negatives(targets), self.own_negatives(lists.rows, targets)
            scores, lookups, extra = self.compared(lists, np.concatenate([targets, shared, own.ravel()]), len(shared))
            _shift(scores.detach().numpy(), targets, shared, own, *shifts)  # constants, which no gradient depends on
            self._without_had(scores.detach().numpy(), shared, lists.rows)
            yield Loss((weights * self.each(scores, lists.rows)).mean() + extra, len(targets), lookups)

    def measure(self, data: Lists, units: Ints | None = None) -> float:
        """Less the chosen items' mean reciprocal rank, as estimated. A loss turns upward long before ranks do."""
        self.network.eval()
        rivals, total = np.random.default_rng(0).permutation(self.pool)[: self.judged], 0.0
        with torch.no_grad():
            for lists in self.batches(data, np.arange(self.size(data)), 1_024):
                targets = self.targets(lists.rows)
                scores = self.compared(lists, np.concatenate([targets, rivals]), len(rivals)).scores.numpy()
                self._without_had(scores, rivals, lists.rows)
                above = (~(scores[:, 1:] < scores[:, :1]) & (rivals != targets[:, None])).sum(axis=1)
                total += self.chosen.weights[lists.rows] @ (1 / (TOP + above * len(self.pool) / len(rivals)))
        return -total / len(data.rows)

    def learn(self, lessons: Lists, held: Lists) -> None:
        """What was held out to stop by is the newest, and is learnt from at the end."""
        stage, count = self.stage, len(lessons.rows)
        size = min(stage.batch, max(count // LEAST_STEPS, 64))
        rounds = max(round(CHECKS * min(stage.epochs, stage.examples / count)), CHECKS)
        self.fit(
            lessons, held if len(held.rows) and self.stops_early else None, rounds, size, self.random, title=stage.title
        )
        if len(held.rows):
            self.slow_down(0.25)
            self.run(held, np.arange(self.size(held)), size)
