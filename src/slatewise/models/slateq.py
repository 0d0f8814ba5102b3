"""Teaching SlateQ: a choice model, and then each item's value given that it is taken, by fitted iteration."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from slatewise.core.arrays import Arrays, Codes, Doubles, Floats, Ints, Mask
from slatewise.core.ragged import owners_of, places_of
from slatewise.features.table import FeatureTable
from slatewise.funnel.listwise import SlateQ
from slatewise.models.listwise import ClickModel, Listing, Lists
from slatewise.models.returns import returns
from slatewise.nn.embedding import Table
from slatewise.nn.lists import choice
from slatewise.nn.recall.pooled import perceptron
from slatewise.nn.trainer import Loss, Trainer, batch_size_for, seeded
from slatewise.page.slates import slate_priorities
from slatewise.rank.ranker import Lesson


class Episodes(NamedTuple):
    """Pages. Each one's features are of its own items, and then of any rivals, which were not shown."""

    features: FeatureTable
    shown: Mask  # by candidate
    taken: Mask
    slots: Ints
    rewards: Doubles  # by page
    users: Codes  # whose pages stand together, in order
    days: Doubles
    known: Mask  # whether the log goes on long enough to tell that a user has left


class Appeal(nn.Module):
    def __init__(self, features: int, size: int) -> None:
        super().__init__()
        self.layers, self.level = perceptron(features, size, 1), -2.0

    def forward(self, items: Tensor, present: Tensor | None = None) -> Tensor:
        return self.layers(items)[..., 0] + self.level  # type: ignore[no-any-return]


class Values(nn.Module):
    """`[candidates, 2]`: the value of taking each, and of taking nothing. The first is the second plus an advantage."""

    def __init__(self, features: int, of_request: int, size: int) -> None:
        super().__init__()
        self.of_request = of_request
        self.state = perceptron(of_request, size, 1)
        self.advantage = perceptron(features, size, 1)

    def forward(self, items: Tensor) -> Tensor:
        nothing = self.state(items[:, : self.of_request])
        return torch.cat([nothing + self.advantage(items), nothing], dim=1)


class Steps(NamedTuple):
    rows: Ints  # of what was taken, or of any item where nothing was
    nothing: Ints  # 1 for the latter
    weights: Floats
    targets: Floats


class Valuing(Trainer[Steps]):
    memory = 0.98

    def __init__(self, network: Values, items: Floats, rate: float) -> None:
        super().__init__(network, Table(0, 0, 0, np.random.default_rng(0)), rate)
        self.items = items

    def size(self, data: Steps) -> int:
        return len(data.rows)

    def losses(self, data: Steps, order: Ints, batch_size: int) -> Iterator[Loss]:
        for batch in np.array_split(order, -(-len(order) // batch_size)):
            _, nothing, weights, targets = (torch.from_numpy(own[batch]) for own in data)
            values = self.network(torch.from_numpy(self.items[data.rows[batch]])).gather(1, nothing[:, None])[:, 0]
            yield Loss((weights * (values - targets).square()).mean(), len(batch))


def _of(network: nn.Module, items: Floats) -> Doubles:
    with torch.no_grad():
        return np.concatenate(
            [network(part).numpy() for part in torch.from_numpy(items).split(16_384)], dtype=np.float64
        )


def _appeal(stage: SlateQ, pages: Episodes, items: Floats, shares: Floats, random: np.random.Generator) -> Appeal:
    """In an average slot."""
    shown, appeal = pages.shown, Appeal(items.shape[1], stage.width)
    offsets, slots = np.flatnonzero(shown).searchsorted(pages.features.offsets), pages.slots[shown]
    lists = Lists(
        offsets,
        items if shown.all() else items[shown],
        shares[shown],
        slots,
        0 * shares[shown],
        np.arange(len(pages.users)),
    )
    choosing = Listing(appeal, choice, stage.learning_rate)
    choosing.learn(stage, lists, pages.users, random)
    appeal.level += choosing.effects(torch.from_numpy(slots)).mean().item()
    return appeal


def learnt(
    stage: SlateQ, pages: Episodes, items: Floats, of_request: int, random: np.random.Generator
) -> tuple[Appeal, Values]:
    """A page on which several items were taken counts as a share of a step for each."""
    offsets, owners = pages.features.offsets, owners_of(pages.features.offsets)
    sizes, counts = (np.bincount(owners, own).astype(np.int64) for own in (pages.shown, pages.taken))
    shares = (pages.taken / counts.clip(1)[owners]).astype(np.float32)
    appeal, values = _appeal(stage, pages, items, shares, random), Values(items.shape[1], of_request, stage.width)
    appeals, valuing = np.exp(_of(appeal, items).clip(-30, 30)), Valuing(values, items, stage.learning_rate)
    passed = (counts == 0)[owners] & (places_of(offsets) == 0)
    rows = np.flatnonzero(pages.known[owners] & (pages.taken | passed))
    goes_on = np.append(pages.users[1:] == pages.users[:-1], False) & (stage.discount > 0)
    carried = goes_on * stage.discount ** np.diff(pages.days, append=0).clip(0)
    worths = returns(pages.users, pages.days, pages.rewards, float(stage.discount))  # those that were had, as a start
    rewards, worths = np.array([pages.rewards, worths]) / (np.abs(worths).mean() + 1e-30)
    for sweep in range(stage.epochs):
        targets = (rewards + carried * np.roll(worths, -1))[owners[rows]].astype(np.float32)
        steps = Steps(rows, passed[rows].astype(np.int64), shares[rows] + passed[rows], targets)
        valuing.run(steps, random.permutation(len(rows)), batch_size_for(len(rows), 512))
        if sweep and stage.discount:  # SARSA has no rivals, so its best slate is the one that was served
            valuing.swap_average()
            taking, nothing = map(np.ascontiguousarray, _of(values, items).T)
            worths = slate_priorities(offsets, appeals, taking, nothing, sizes, stage.slates)[1]
            valuing.swap_average()
    valuing.swap_average()
    return appeal, values


def slateq(stage: SlateQ, pretraining: Lesson, pages: Episodes) -> Arrays:
    clicks = ClickModel(pretraining)
    of_request = sum(size for name, size in clicks.trainer.shape.parts.items() if name.startswith("request"))
    with seeded(pretraining.seed) as random:
        appeal, values = learnt(stage, pages, clicks.items(pages.features), of_request, random)

    def outputs(items: Tensor, _: Tensor) -> Tensor:
        return torch.cat([appeal(items)[:, None], values(items)], dim=1)

    return clicks.stored(nn.ModuleList([appeal, values]), outputs, pages.features, stage.top)
