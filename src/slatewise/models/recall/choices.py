"""What learnt channels learn from: the items that users chose, each weighted by what it was worth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, Ints, Mask, pair_keys, run_starts
from slatewise.core.ragged import grouped, lengths_of, places_of
from slatewise.core.settings import Value
from slatewise.data.names import DEFAULT_ACTION, is_measure
from slatewise.features.history import Histories
from slatewise.features.past import Past
from slatewise.features.repeats import LEAST_REPEATS, repeated
from slatewise.rank.value import attribute_named, label_named, parsed
from slatewise.recall.learnt.base import Contrasted

HELD_SHARE, MOST_HELD, HELD_EACH = 0.05, 4_000, 5  # of the choices, to stop early by; and of one user's last ones
LEAST_WORTH, MOST_WORTH = 0.02, 20  # as multiples of the mean


def worth(value: Value, past: Past, users: Codes, items: Codes) -> Floats:
    """The value, with what each user went on to do with the item in place of each chance. Its mean is about 1."""

    def column(name: str) -> Array:
        action = label_named(name, past.actions.names)
        if action is None and (attribute := attribute_named(name, past.item_attributes)):
            return np.nan_to_num(past.item_values(attribute, items))
        if action is None:
            return np.full(len(items), float(name == DEFAULT_ACTION))
        signal = f"value:{action}" if is_measure(action) else f"action:{action}"
        totals = past.tally(signal, np.full(len(items), past.now), {"user": users, "item": items})[:, -1]
        return totals.astype(np.float64) if is_measure(action) else (totals > 0).astype(np.float64)

    if isinstance(value, str):
        worths = parsed(value).evaluate(column)
    else:
        worths = np.sum([weight * column(name) for name, weight in value.items()], axis=0)
    mean = worths.clip(0).sum() / max(len(items), 1)
    if not mean:
        return np.ones(len(items), np.float32)
    return np.asarray((worths / mean).clip(LEAST_WORTH, MOST_WORTH) * (worths >= 0), np.float32)


def weighed(value: Value | None, past: Past, events: Histories) -> tuple[Floats, bool]:
    """The `weights` and `repeats` of `Choices`."""
    first = np.zeros(len(events), np.bool_)
    first[np.unique(pair_keys(events.owners, events.items), return_index=True)[1]] = True
    again = repeated(events, past.timed)
    weights = (first | again).astype(np.float32)
    if value:
        weights *= worth(value, past, events["user"], events.items)
    return weights, bool(again.sum() >= LEAST_REPEATS * len(again))


@dataclass(frozen=True)
class Choices:
    """Every sign of interest, user by user and oldest first."""

    events: Histories
    weights: Floats  # 0 for one that only follows up another, as a purchase does its click
    learning: Mask
    held: Mask
    repeats: bool  # whether users come back to items

    @classmethod
    def of(cls, stage: Contrasted, past: Past) -> "Choices":
        events = past.engagements()
        weights, repeats = weighed(stage.value, past, events)
        chosen, times = np.flatnonzero(weights), events["time"]
        if len(chosen) > stage.examples:
            chosen = chosen[times[chosen] >= np.sort(times[chosen])[-stage.examples]]
        held, learning = np.zeros((2, len(events)), np.bool_)
        held[chosen[_last_of_some(grouped(events.owners[chosen], 0), stage.seed)]] = True
        learning[chosen] = ~held[chosen]
        return cls(events, weights, learning, held, repeats)

    @cached_property
    def moments(self) -> Ints:
        """For each event, the first of its user's at the same time. It could see only those before that."""
        starts = run_starts(self.events.owners, self.events["time"])
        return np.maximum.accumulate(np.arange(len(starts)) * starts)

    @cached_property
    def firsts(self) -> Ints:
        """For each event, its user's first."""
        return self.events.offsets[self.events.owners]

    def counts(self, items: int) -> Ints:
        return np.bincount(self.events.items, minlength=items)


def _last_of_some(offsets: Ints, seed: int) -> Mask:
    lengths = lengths_of(offsets)
    each = np.minimum((lengths + 8) // 10, HELD_EACH)
    order = np.random.default_rng(seed).permutation(len(lengths))
    each[order[each[order].cumsum() > min(HELD_SHARE * offsets[-1], MOST_HELD)]] = 0
    return np.asarray(places_of(offsets) >= (lengths - each).repeat(lengths))
