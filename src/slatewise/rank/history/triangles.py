"""TGIN's reader: a user's latest events, and the triangles around each of their items and each candidate."""

from typing import ClassVar, Literal

import numpy as np

from slatewise.core.arrays import Arrays, Ints, found_in, pair_keys
from slatewise.core.ragged import owners_of
from slatewise.features.table import Asked
from slatewise.features.trails import Trails
from slatewise.rank.history.reader import Reader
from slatewise.rank.history.recalled import Batch, Read, padded
from slatewise.rank.history.traits import Coder


class Triangles(Reader):
    """It reads three learnt arrays. `keys` pairs a graph's number with an item; `corners [keys + 1, orders,
    triangles, 3]` holds items, and -1 for none; `rows [items + 1, traits]` embeds those."""

    axes: ClassVar = {
        "around_events": ("requests", "events"),
        "around_candidates": ("candidates",),
        "corners": ("items",),
        "found": ("items",),
        "rows": ("corners",),
    }

    kind: Literal["triangles"] = "triangles"
    length: int
    since: list[int]  # when each graph but the first takes over. A graph knows only earlier clicks.

    def read(self, asked: Asked, offsets: Ints, coder: Coder) -> Read:
        keys, corners, rows = (coder.learned[f"history/{name}"] for name in ("keys", "corners", "rows"))
        events, starts, stops = Trails.of(asked.past, asked.users, asked.times, self.length)
        items, graphs = np.append(events.items, -1), np.searchsorted(self.since, asked.times, "right")

        def arrays(batch: Batch) -> Arrays:
            ours, places = graphs[batch.requests], padded(starts[batch.requests], stops[batch.requests])[0]
            wanted = (
                pair_keys(ours[:, None], items[places]),
                pair_keys(ours[owners_of(batch.offsets)], asked.items[batch.rows]),
            )
            distinct, around = np.unique(found_in(keys, np.append(*wanted)), return_inverse=True)
            used, numbers = np.unique(triangles := corners[distinct], return_inverse=True)
            return {
                "around_events": around[: places.size].reshape(places.shape),
                "around_candidates": around[places.size :],
                "corners": numbers.reshape(triangles.shape),
                "found": (triangles[..., 0] >= 0).astype(np.float32),
                "rows": rows[used],
            }

        return Read(arrays, stops - starts)
