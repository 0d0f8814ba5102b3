"""What users did and saw before their requests."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Doubles, Floats, Ints, Mask, run_starts
from slatewise.core.ragged import ByRequest, Sparse, owners_of, spans
from slatewise.features.log import Segment

if TYPE_CHECKING:
    from slatewise.features.past import Past


class Histories(ByRequest):
    """One list of events for each request, oldest first. A column is gathered when it is first read.

    Columns: item, action, time, value, page, slot, query, and each `scene.NAME`.
    """

    def __init__(self, past: "Past", parts: Sequence[tuple[Segment, Ints, Ints]], limit: int | Ints) -> None:
        """`parts` holds, for each segment of the log, offsets and that segment's rows."""
        self._past, self._parts = past, [part for part in parts if len(part[2])] or parts[:1]
        self._order: Ints | None = None
        self._columns: Arrays = {}
        self.offsets: Ints = np.sum([offsets for _, offsets, _ in self._parts], axis=0)
        if len(self._parts) > 1:
            owners = np.concatenate([owners_of(offsets) for _, offsets, _ in self._parts])
            order = np.lexsort([self._gather("time"), owners])
            stops = self.offsets[1:]
            self.offsets, latest = spans(np.maximum(self.offsets[:-1], stops - limit), stops)
            self._order = order[latest]

    def _gather(self, name: str) -> Array:
        if len(self._parts) == 1:
            return np.asarray(self._parts[0][0][name][self._parts[0][2]])
        return np.concatenate([segment[name][rows] for segment, _, rows in self._parts])

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            column = self._gather(name)
            self._columns[name] = column if self._order is None else column[self._order]
        return self._columns[name]

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @property
    def items(self) -> Codes:
        return self["item"]

    @property
    def sparse(self) -> Sparse:
        return Sparse.of(self.offsets, self.items)

    @cached_property
    def days(self) -> Doubles:
        return self._past.clock.days(self["time"])

    @cached_property
    def engaged(self) -> Mask:
        """Which events are signs of interest, as opposed to impressions and dislikes."""
        return self.signal("engaged") > 0

    @cached_property
    def steps(self) -> Floats:
        """How many of the user's signs of interest came strictly later. Simultaneous events share a step."""
        moments = run_starts(self.owners, self["time"])
        ends = np.append(np.flatnonzero(moments)[1:], len(self))[moments.cumsum() - 1]
        so_far = np.concatenate([[0], self.engaged.cumsum()])
        return np.asarray(so_far[self.offsets[1:]][self.owners] - so_far[ends], np.float32)

    def signal(self, name: str) -> Floats:
        return self._past.signal(name, self)

    def attribute(self, name: str) -> Doubles:
        """An encoded attribute of each event's item, as it was at that event."""
        return self._past.item_values(name, self.items, self["time"] + 1)

    def totals(self, weights: Array) -> Floats:
        """The sum of a weight over each request's events."""
        return np.bincount(self.owners, weights, len(self.lengths)).astype(np.float32)
