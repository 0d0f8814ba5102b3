"""Teaching SlateQ what follows the taking of an item, by fitted iteration. The ranker knows what it brings at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor, nn

from slatewise.core.arrays import Arrays, Codes, Doubles, Floats, Ints, Mask
from slatewise.core.ragged import owners_of, places_of
from slatewise.features.table import FeatureTable
from slatewise.funnel.listwise import SlateQ, appeals_and_rewards
from slatewise.models.listwise import HELD_OUT, ClickModel
from slatewise.models.returns import returns
from slatewise.nn.embedding import Table
from slatewise.nn.recall.pooled import perceptron
from slatewise.nn.trainer import Loss, Trainer, batch_size_for, seeded
from slatewise.page.slates import slate_priorities
from slatewise.rank.ranker import Lesson


class Episodes(NamedTuple):
    """Pages. Each one's features are of its own items, and then of any rivals, which were not shown."""

    features: FeatureTable
    shown: Mask  # by candidate
    taken: Mask
    chances: Doubles  # that the ranker gives each of being taken
    scores: Doubles  # the reward that it expects of each
    rewards: Doubles  # by page
    users: Codes  # whose pages stand together, in order
    days: Doubles
    known: Mask  # whether the log goes on long enough to tell that a user has left


class Values(nn.Module):
    """`[candidates, 2]`: what follows taking each, and taking nothing. The first is the second plus an advantage."""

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


def _scales(pages: Episodes, owners: Ints, took: Mask) -> Doubles:
    """The factors for chances and scores under which the logged pages get as many takers and rewards as they had."""
    chances, scores = (np.bincount(owners, own * pages.shown) for own in (pages.chances, pages.scores))
    appeal = brentq(lambda scale: took.mean().clip(0.001, 0.99) - np.mean(1 - 1 / (1 + scale * chances)), 0, 1e12)
    expected = np.abs(appeal * scores / (1 + appeal * chances)).sum()
    return np.array([appeal, np.abs(pages.rewards).sum() / (expected + 1e-30)])


def _trust(values: Doubles, appeals: Doubles, owners: Ints, held: Steps) -> float:
    """How much of the differences between a page's items comes true, for users whom the network never saw."""
    usual = np.bincount(owners, appeals * values[:, 0]) / np.bincount(owners, appeals).clip(1e-30)
    level, weights = usual[owners[held.rows]], held.weights * (1 - held.nothing)
    leads = values[held.rows, 0] - level
    return float(((weights * leads) @ (held.targets - level) / (weights @ leads**2 + 1e-30)).clip(0, 1))


def learnt(
    stage: SlateQ, pages: Episodes, items: Floats, of_request: int, random: np.random.Generator
) -> tuple[Values, Doubles]:
    """The network and the stage's `scales`. A page with several items taken is a share of a step for each."""
    offsets, owners = pages.features.offsets, owners_of(pages.features.offsets)
    sizes, counts = (np.bincount(owners, own).astype(np.int64) for own in (pages.shown, pages.taken))
    values, scales = Values(items.shape[1], of_request, stage.width), _scales(pages, owners, counts > 0)
    if not stage.discount:
        return values, np.append(scales, [0, 0])
    appeals, at_once = appeals_and_rewards(pages.chances, pages.scores, scales)
    passed = (counts == 0)[owners] & (places_of(offsets) == 0)
    shares = (pages.taken / counts.clip(1)[owners] + passed).astype(np.float32)
    held = (np.unique(pages.users, return_inverse=True)[1] % HELD_OUT == HELD_OUT - 1)[owners]
    goes_on = np.append(pages.users[1:] == pages.users[:-1], False)
    carried = goes_on * stage.discount ** np.diff(pages.days, append=0).clip(0)
    worths = returns(pages.users, pages.days, pages.rewards, float(stage.discount))  # those that were had, as a start
    unit, valuing = np.abs(worths).mean() + 1e-30, Valuing(values, items, stage.learning_rate)

    def steps(among: Mask) -> Steps:
        rows = np.flatnonzero(among & pages.known[owners] & (shares > 0))
        targets = (carried * np.roll(worths, -1) / unit)[owners[rows]].astype(np.float32)
        return Steps(rows, passed[rows].astype(np.int64), shares[rows], targets)

    for sweep in range(stage.epochs):
        count = len((lessons := steps(~held)).rows)
        valuing.run(lessons, random.permutation(count), batch_size_for(count, 512))
        if sweep:  # SARSA has no rivals, so its best slate is the one that was served
            valuing.swap_average()
            taking, nothing = map(np.ascontiguousarray, unit * _of(values, items).T)
            worths = slate_priorities(offsets, appeals, at_once + taking, nothing, sizes, stage.slates)[1]
            valuing.swap_average()
    valuing.swap_average()
    return values, np.append(scales, [unit, _trust(_of(values, items), appeals * pages.shown, owners, steps(held))])


def slateq(stage: SlateQ, pretraining: Lesson, pages: Episodes) -> Arrays:
    clicks = ClickModel(pretraining)
    of_request = sum(size for name, size in clicks.trainer.shape.parts.items() if name.startswith("request"))
    with seeded(pretraining.seed) as random:
        values, scales = learnt(stage, pages, clicks.items(pages.features), of_request, random)
    return clicks.stored(values, lambda items, _: values(items), pages.features, stage.top) | {"scales": scales}
