"""Teaching `prm` and `dlcm`, and what `slateq` shares with them: a pre-trained click model that describes each item."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from slatewise.core.arrays import Array, Arrays, Floats, Ints
from slatewise.core.ragged import lengths_of, offsets_of, owners_of, places_of, runs_of
from slatewise.features.responses import SLOTS
from slatewise.features.table import Examples, FeatureTable
from slatewise.funnel.listwise import Dlcm, Listwise, Prm, Reading, Taught, leads_of
from slatewise.models.interaction import Dnn
from slatewise.nn import lists as networks
from slatewise.nn.behaviour.encoder import Tensors
from slatewise.nn.blocks import Perceptron, flattened
from slatewise.nn.embedding import Table
from slatewise.nn.export import AXES, export
from slatewise.nn.inputs import Inputs
from slatewise.nn.network import POSITION_PACE
from slatewise.nn.trainer import CHECKS, Loss, Trainer, batch_size_for, seeded
from slatewise.rank.history.recalled import padded
from slatewise.rank.ranker import Lesson

BATCH = 2_048  # candidates
HELD_OUT = 6  # one user in this many


class ClickModel:
    """It is frozen once it is trained. An item is its numbers and embeddings, and then the last hidden layer."""

    def __init__(self, lesson: Lesson, personal: bool = True) -> None:
        self.plan, self.personal, preset = lesson.plan, personal, Dnn(hidden=(128, 32), width=8, precision="fp32")
        self.trainer, self.encoder, _ = preset.taught(lesson)
        self.trainer.network.eval()

    def described(self, inputs: Inputs) -> Tensor:
        (block,), plain = self.trainer.network.blocks, flattened(inputs, self.trainer.shape)
        assert isinstance(block, Perceptron)
        return torch.cat([plain, block.rest[:-1](block.first(inputs))], dim=1) if self.personal else plain

    def items(self, features: FeatureTable) -> Floats:
        with torch.no_grad():
            return self.encoder.encode(features).each(
                lambda some: self.described(self.trainer.inputs(some)).numpy(), 4_096
            )

    def stored(
        self, network: nn.Module, work: Callable[[Tensor, Tensor], Tensor], features: FeatureTable, longest: int
    ) -> Arrays:
        """`work` takes one list's items and leads."""
        first = self.trainer.inputs(self.encoder.encode(features.where(np.arange(len(features)) == 0)))

        def whole(tensors: Tensors) -> Tensor:
            return work(self.described(Inputs(*(tensors[name] for name in Inputs._fields))), tensors["leads"])

        both = nn.ModuleList([network, self.trainer.network])
        graph = export(both, whole, first._asdict() | {"leads": torch.zeros(0)}, AXES | {"leads": ("candidates",)})
        reading = Reading(
            plan=self.plan, sides=list(self.encoder.sides), labels=self.trainer.shape.labels, longest=longest
        )
        return self.encoder.learned | {"graph": graph, "table": self.trainer.table.weights, "reading": reading.array()}


class Lists(NamedTuple):
    offsets: Ints
    items: Floats  # [candidates, size]
    gains: Floats
    slots: Ints  # where each was shown, from 1; 0 if unknown
    leads: Floats
    chosen: Ints  # the lists that are in this part of the data

    def parted(self, users: Array) -> tuple["Lists", "Lists | None"]:
        """To learn from, and to stop by."""
        held = np.unique(users[self.chosen], return_inverse=True)[1] % HELD_OUT == HELD_OUT - 1
        return self._replace(chosen=self.chosen[~held]), self._replace(chosen=self.chosen[held]) if held.any() else None


class Listing(Trainer[Lists]):
    """A slot's effect is learnt beside the network, and left out when serving."""

    memory, patience = 0.98, 100

    def __init__(self, network: nn.Module, loss: Callable[[Tensor, Tensor], Tensor], rate: float) -> None:
        self.lists, self.loss, self.slots = network, loss, nn.Embedding(SLOTS + 1, 1)
        nn.init.zeros_(self.slots.weight)
        super().__init__(nn.ModuleList([network, self.slots]), Table(0, 0, 0, np.random.default_rng(0)), rate)

    def effects(self, slots: Tensor) -> Tensor:
        return POSITION_PACE * self.slots(slots)[..., 0]  # type: ignore[no-any-return]

    def size(self, data: Lists) -> int:
        return len(data.chosen)

    def scored(self, data: Lists, lists: Ints) -> tuple[Tensor, Tensor, Tensor]:
        """`[lists, count]` scores, gains and slots."""
        rows, real = padded(data.offsets[lists], data.offsets[lists + 1])
        (items, gains, slots, leads) = (torch.from_numpy(own[rows]) for own in data[1:5])
        present = torch.from_numpy(real)
        return (leads + self.lists(items, present)).masked_fill(present == 0, networks.ABSENT), gains * present, slots

    def losses(self, data: Lists, order: Ints, batch_size: int) -> Iterator[Loss]:
        for lists in runs_of(data.offsets, data.chosen[order], batch_size):
            scores, gains, slots = self.scored(data, lists)
            yield Loss(self.loss(scores + self.effects(slots), gains).mean(), len(lists))

    def learn(self, stage: Taught, data: Lists, users: Array, random: np.random.Generator) -> None:
        size = batch_size_for(int(lengths_of(data.offsets)[data.chosen].sum()), BATCH)
        self.fit(*data.parted(users), stage.epochs * CHECKS, size, random, title=stage.title)


class Reordering(Listing):
    """It stops by the order that it gives. If it never beats the order that it was given, it keeps that."""

    def measure(self, data: Lists, units: Ints | None = None) -> float:
        self.network.eval()
        total = 0.0
        with torch.no_grad():
            for lists in runs_of(data.offsets, data.chosen, 8 * BATCH):
                scores, gains, _ = self.scored(data, lists)
                discounts = 1 / (2 + torch.arange(gains.shape[1])).log2()
                found, best = (gains.gather(1, (-by).argsort(dim=1, stable=True)) @ discounts for by in (scores, gains))
                total += (found / best).sum().item()
        return -total / len(data.chosen)

    def learn(self, stage: Taught, data: Lists, users: Array, random: np.random.Generator) -> None:
        held, untaught = data.parted(users)[1] or data, deepcopy(self.network.state_dict())
        given = self.measure(held)
        super().learn(stage, data, users, random)
        if self.measure(held) >= given:
            self.network.load_state_dict(untaught)


def network_of(stage: Listwise, features: int, longest: int) -> nn.Module:
    if isinstance(stage, Prm):
        return networks.Prm(features, longest, stage.width, stage.depth, stage.heads, stage.dropout)
    assert isinstance(stage, Dlcm)
    return networks.Dlcm(features, stage.width, stage.units, stage.dropout)


def in_order(examples: Examples, scores: Array, top: int) -> Ints:
    """The rows of each list's best, best first."""
    offsets = examples.features.offsets
    order = np.lexsort([-scores, owners_of(offsets)])
    return order[places_of(offsets) < top]


def listwise(stage: Listwise, pretraining: Lesson, examples: Examples, scores: Array, gains: Array) -> Arrays:
    """`scores` must be of a ranker that did not learn from these examples, or the network would learn to trust it."""
    clicks, features = ClickModel(pretraining, isinstance(stage, Prm) and stage.personal), examples.features
    rows, lengths = in_order(examples, scores, stage.top), np.minimum(lengths_of(features.offsets), stage.top)
    offsets = offsets_of(lengths)
    leads, gains = leads_of(offsets, scores[rows])[0], gains[rows].clip(0).astype(np.float32)
    useful = np.flatnonzero((np.bincount(owners_of(offsets), gains, len(lengths)) > 0) & (lengths > 1))
    if not len(useful):
        return {}
    items = np.column_stack([clicks.items(features)[rows], leads])
    slots = np.zeros(len(rows), np.int64) if examples.slots is None else examples.slots[rows]
    longest = int(lengths[useful].max())
    with seeded(pretraining.seed) as random:
        network = networks.Changes(network_of(stage, items.shape[1], longest))
        trainer = Reordering(
            network, networks.LOSSES[stage.loss if isinstance(stage, Dlcm) else "softmax"], stage.learning_rate
        )
        users = features.request.get("user", np.arange(len(lengths)))
        trainer.learn(stage, Lists(offsets, items, gains, slots, leads, useful), users, random)

    def changes(items: Tensor, leads: Tensor) -> Tensor:
        return network(torch.cat([items, leads[:, None]], dim=1)[None], torch.ones_like(leads)[None])[0]  # type: ignore[no-any-return]

    return clicks.stored(network, changes, features, longest)
