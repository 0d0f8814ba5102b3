"""The one history format: each request's latest events, as a span of a table that holds each event once."""

from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Array, Codes, Ints, pair_keys
from slatewise.core.units import ALWAYS
from slatewise.features.history import Histories
from slatewise.features.past import Among, Past


class Trails(NamedTuple):
    """Request `r` saw `starts[r]:stops[r]` of the events, oldest first. One user's requests overlap."""

    events: Histories
    starts: Ints
    stops: Ints

    @classmethod
    def of(
        cls,
        past: Past,
        users: Codes,
        times: Ints,
        limit: int | Ints,
        signal: str = "engaged",
        among: Among | None = None,
    ) -> "Trails":
        keys = users if among is None else pair_keys(users, among[1])
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)

        def most(values: Array) -> Ints:
            largest = np.full(len(firsts), ALWAYS)
            np.maximum.at(largest, groups, values)
            return largest

        counts = past.count(users, times, signal, among)
        lengths, totals = np.minimum(counts, limit), most(counts)
        distinct = None if among is None else (among[0], among[1][firsts])
        events = past.history(users[firsts], most(times), signal, totals + most(lengths - counts), distinct)
        stops = (events.offsets[1:] - totals)[groups] + counts
        return cls(events, stops - lengths, stops)
