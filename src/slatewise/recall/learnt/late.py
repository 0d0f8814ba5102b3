"""The vectors of the items that appeared or were described anew since a channel was fitted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Codes, Floats, Ints, Mask
from slatewise.features.past import Past
from slatewise.recall.newcomers import newcomers

AT_ONCE = 4_096  # items

Embed = Callable[[Codes, Ints], tuple[Floats, Mask]]  # events and vectors side by side, and which are worth keeping


class Late(NamedTuple):
    """An item is embedded once for each time that it changes."""

    items: Codes  # sorted
    events: Floats
    vectors: Floats
    fitted: int
    until: int  # changes before this time have been taken in
    changes: int  # how many those were
    debuts: Ints | None  # the past's own array, which it replaces when an item appears
    appeared: Codes

    @classmethod
    def none(cls, fitted: int, width: int) -> "Late":
        nothing, empty = np.zeros(0, np.int32), np.zeros((0, width), np.float32)
        return cls(nothing, empty, empty, fitted, fitted, 0, None, nothing)

    def caught_up(self, past: Past, attributes: list[str], embed: Embed) -> "Late":
        parts = [part for name in attributes for part in past.item_attributes[name].changes.live]
        if (changes := sum(map(len, parts))) == self.changes and past.debuts is self.debuts:
            return self
        appeared = self.appeared if past.debuts is self.debuts else newcomers(past, self.fitted, ()).items
        changed = np.concatenate([appeared[:0], *(part["entity"][part["time"] >= self.until] for part in parts)])
        stale = np.union1d(np.setdiff1d(appeared, self.appeared), changed)
        seen = self._replace(until=past.now, changes=changes, debuts=past.debuts, appeared=appeared)
        if not len(stale):
            return seen
        times = np.where(np.isin(stale, changed), past.now, past.debuts[stale] + 1)
        pieces = np.array_split(np.arange(len(stale)), -(-len(stale) // AT_ONCE))
        both, matters = map(np.concatenate, zip(*(embed(stale[rows], times[rows]) for rows in pieces), strict=True))
        kept, made = ~np.isin(self.items, stale), np.split(both[matters], [self.events.shape[1]], axis=1)
        items = np.append(self.items[kept], stale[matters])
        order = items.argsort()
        events, vectors = (
            (np.concatenate([old[kept], new]) if len(old) else new)[order]
            for old, new in zip((self.events, self.vectors), made, strict=True)
        )
        return seen._replace(items=items[order], events=events, vectors=vectors)
