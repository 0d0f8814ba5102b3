"""Items that people choose close to the user's items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays, Codes, Floats, Ints, compiled
from slatewise.core.ragged import Sparse, grouped
from slatewise.core.selection import strongest
from slatewise.features.past import Past
from slatewise.recall.personal import FAINTEST, Linked


@compiled
def _neighbours(
    item_offsets: Ints,
    occurrences: Ints,
    starts: Ints,
    stops: Ints,
    items: Codes,
    steps: Floats,
    weights: Floats,
    scales: Floats,
    backward: float,
    k: int,
) -> tuple[Ints, Codes, Floats]:
    """For each item, the best `k` of those near it: event `e` is near the events `starts[e]:stops[e]`."""
    width = len(scales)
    kept = np.zeros(width + 1, np.int64)
    room = np.count_nonzero(item_offsets[1:] > item_offsets[:-1]) * k
    neighbours, strengths = np.empty(room, np.int32), np.empty(room, np.float32)
    totals, touched, scores = (np.zeros(width, np.float32), np.empty(width + 1, np.int32), np.empty(width, np.float32))
    met_by = np.full(width, -1)
    for item in range(width):
        count = 0
        for event in occurrences[item_offsets[item] : item_offsets[item + 1]]:
            for near in range(starts[event], stops[event]):
                other = items[near]
                if other != item:
                    later_by = steps[event] - steps[near]
                    closeness = (1 if later_by >= 0 else backward) / np.sqrt(1 + abs(later_by))
                    touched[count] = other
                    count += met_by[other] != item
                    met_by[other] = item
                    totals[other] += weights[event] * closeness
        for place in range(count):
            scores[place] = totals[touched[place]] * scales[touched[place]] * scales[item]
            totals[touched[place]] = 0
        end = kept[item]
        for best in strongest(scores[:count], touched[:count], k):
            neighbours[end], strengths[end] = touched[best], scores[best]
            end += 1
        kept[item + 1] = end
    return kept, neighbours[: kept[-1]].copy(), strengths[: kept[-1]].copy()


class ItemCF(Linked):
    """Item neighbours by co-occurrence, counting more where two events are close, in order, and recent."""

    name = "item-cf"
    links = "neighbours"
    paper = "Sarwar et al., 2001"

    neighbours: int = Field(100, ge=1)
    window: int = Field(40, ge=1, description="How many events apart two items may be and still be related.")
    backward: float = Field(0.5, gt=0, description="The weight of what came before an item; what follows has 1.")
    damping: float = Field(0.4, ge=0, le=1, description="How far to discount popular items; 0.5 is the cosine.")
    memory_days: float = Field(365, gt=0, description="The half-life of a co-occurrence.")

    def fit_choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        return {"damping": (0.2, 0.4)} | ({"memory_days": (30, 365)} if past.timed else {})

    def fit(self, past: Past) -> Arrays:
        events, width = past.engagements(), len(past.items)
        ages = past.clock.days(np.array([past.now])) - events.days
        recency = np.exp2(-ages * past.timed / self.memory_days).clip(FAINTEST)
        weights = (recency / np.log2(2 + events.lengths)[events.owners]).astype(np.float32)
        scales = ((1 + np.bincount(events.items, recency, width)) ** -self.damping).astype(np.float32)
        rows = np.arange(len(events))
        starts = np.maximum(rows - self.window, events.offsets[:-1][events.owners])
        stops = np.minimum(rows + self.window + 1, events.offsets[1:][events.owners])
        by_item = grouped(events.items, width), events.items.argsort(kind="stable")
        found = _neighbours(
            *by_item, starts, stops, events.items, events.steps, weights, scales, self.backward, self.neighbours
        )
        return Sparse(*found).arrays("neighbours")
