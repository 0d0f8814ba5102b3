"""What kind of log it is. The plan follows from that, and the report tells it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from slatewise.core.arrays import Array, pair_keys
from slatewise.features.history import Histories
from slatewise.features.past import Past
from slatewise.features.repeats import repeated

TOP = 50  # items
ORDERED = 1.5  # from this `order` on, a sequence model has something to learn
SHORT = 3  # events


@dataclass(frozen=True)
class Profile:
    """Of the signs of interest."""

    repeats: float  # the share that return to an item on a later visit
    order: float  # how much more often a step from one item to the next recurs than if each history were shuffled
    turnover: float | None  # the share of the latest quarter's top items that were far from the first half's
    history: float  # the median length
    short_histories: float  # the share of users with fewer than SHORT events
    unchosen: float  # the share of the catalogue

    @classmethod
    def of(cls, past: Past) -> Self:
        events = past.engagements()
        if not len(events):
            return cls(0, 1, None, 0, 1, 1)
        lengths = events.lengths[events.lengths > 0]
        return cls(
            repeats=float(repeated(events, past.timed).mean()),
            order=_order(events),
            turnover=_turnover(events) if past.timed else None,
            history=float(np.median(lengths)),
            short_histories=float((lengths < SHORT).mean()),
            unchosen=1 - int(np.count_nonzero(np.bincount(events.items))) / max(len(past.catalogue()), 1),
        )


def _order(events: Histories) -> float:
    """Simultaneous events make no step, and nor does one item twice."""
    steps = (np.diff(events.owners) == 0) & (np.diff(events["time"]) > 0)

    def recurring(items: Array) -> float:
        moved = steps & (items[:-1] != items[1:])
        pairs = np.sort(pair_keys(items[:-1], items[1:])[moved])
        return float((pairs[1:] == pairs[:-1]).sum() + 10) / (len(pairs) + 10)

    shuffled = (events.owners + np.random.default_rng(0).random(len(events))).argsort()
    return recurring(events.items) / recurring(events.items[shuffled])


def _turnover(events: Histories) -> float:
    half, late = np.quantile(events["time"], [0.5, 0.75], method="nearest")

    def top(marked: Array, count: int) -> Array:
        items, counts = np.unique(events.items[marked], return_counts=True)
        return items[(-counts).argsort(kind="stable")[:count]]

    return float(1 - np.isin(top(events["time"] >= late, TOP), top(events["time"] <= half, 2 * TOP)).mean())
