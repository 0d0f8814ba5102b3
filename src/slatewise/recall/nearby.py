"""Items within reach of where the request is."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays, Codes, Doubles, Floats, Ints, compiled, found_in
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import lengths_of
from slatewise.core.selection import strongest
from slatewise.core.stages import Source
from slatewise.features import places
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.newcomers import newcomers


@compiled
def _best(
    heres: Doubles, points: Doubles, items: Codes, leads: Floats, chord: float, half: float, wanted: Ints
) -> tuple[Ints, Codes, Floats]:
    """The points are sorted from south to north, so only a band of them can be in reach."""
    kept, heights = np.zeros(len(heres) + 1, np.int64), points[:, 2]
    best_items, best_scores = np.empty(wanted.sum(), np.int32), np.empty(wanted.sum(), np.float32)
    for request in range(len(heres)):
        (x, y, z), count, end = heres[request], 0, kept[request]
        first, last = np.searchsorted(heights, z - chord), np.searchsorted(heights, z + chord, "right")
        near, scores = np.empty(last - first, np.int32), np.empty(last - first, np.float32)
        for row in range(first, last):
            squared = (points[row, 0] - x) ** 2 + (points[row, 1] - y) ** 2 + (points[row, 2] - z) ** 2
            if squared <= chord * chord:
                near[count], scores[count] = items[row], leads[row] / (1 + np.sqrt(squared) / half)
                count += 1
        for best in strongest(scores[:count], near[:count], wanted[request]):
            best_items[end], best_scores[end] = near[best], scores[best]
            end += 1
        kept[request + 1] = end
    return kept, best_items[: kept[-1]], best_scores[: kept[-1]]


class Nearby(Source):
    """The items within reach of the request's place, nearer and more often chosen ones first."""

    name = "nearby"
    needs = ("item places",)
    deepens = True

    reach_km: float = Field(50, gt=0, le=20_000)
    half_km: float = Field(2, gt=0, description="An item this far away scores half.")
    popularity: float = Field(0.5, ge=0, le=4, description="The power of an item's count in its score.")

    def lacks(self, past: Past) -> str | None:
        return None if places.of_items(past) else 'item columns "latitude" and "longitude"'

    def choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        return {"half_km": (0.1, 0.5, 2, 10, 50), "reach_km": (10, 50, 250)}

    def fit_choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        return {"popularity": (0.25, 0.5, 1)}

    def fit(self, past: Past) -> Arrays:
        return self._placed(past, past.catalogue(), None) | {"fitted": np.array([past.now])}

    def _placed(self, past: Past, items: Codes, times: Ints | None) -> Arrays:
        points = places.on_globe(np.array([past.item_values(name, items, times) for name in places.of_items(past)]))
        order = points[:, 2].argsort(kind="stable")
        order = order[~np.isnan(points[order]).any(axis=1)]
        then = int(self.learned["fitted"][0]) if times is not None else past.now
        chosen = past.tally("engaged", np.full(len(order), then), {"item": items[order]})[:, 3]
        return {"points": points[order], "items": items[order], "leads": (1 + chosen) ** np.float32(self.popularity)}

    def recall(self, context: Context, k: int) -> Candidates:
        past, fields, fitted = context.past, places.of_items(context.past), int(self.learned["fitted"][0])
        heres, barred = places.on_globe(places.of_requests(context, fields)), context.excluded
        if (key := ("placed", fitted, self.popularity)) not in past.memos:
            moved, _, described = newcomers(past, fitted, fields)
            past.memos[key] = moved, self._placed(past, moved, described)
        moved, late = past.memos[key]
        chord = 2 * places.EARTH_RADIUS * np.sin(self.reach_km / (2 * places.EARTH_RADIUS))

        def among(own: Arrays) -> Candidates:
            wanted = np.minimum(k + len(moved) + lengths_of(barred.offsets), len(own["items"]))
            wanted *= ~np.isnan(heres).any(axis=1)
            arrays = own["points"], own["items"], own["leads"]
            return Candidates(*_best(np.nan_to_num(heres), *arrays, chord, float(self.half_km), wanted))

        found = among(self.learned)
        if len(moved):
            new = among(late)
            new = new.where(past.on_offer(new.items, context.requests.times[new.owners]))
            found = Candidates(*found.where(found_in(moved, found.items) < 0).sparse.beside(new.sparse))
        return found.where(~found.among(barred)).best(k)
