"""The newest items."""

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array, Codes
from slatewise.core.candidates import Candidates
from slatewise.core.stages import Source
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.shared import shared_lists


class Fresh(Source):
    """The items that appeared last, with a lead for those that have already been chosen."""

    name = "fresh"
    personal = False
    least_weight = 0.0005  # far below popularity, which must win where nothing else speaks
    needs = ("time",)

    half_life_days: float = Field(7, gt=0)

    def lacks(self, past: Past) -> str | None:
        return None if past.timed else "a time column"

    def recall(self, context: Context, k: int) -> Candidates:
        past = context.past
        if "by debut" not in past.memos:
            order = past.debuts.argsort(kind="stable").astype(np.int32)
            past.memos["by debut"] = order, past.debuts[order]
        order, debuts = past.memos["by debut"]

        def scored(time: int, _: int) -> tuple[Codes, Array]:
            stop = debuts.searchsorted(min(time, past.horizon))
            items = order[max(stop - 2 * k, 0) : stop]
            times = np.full(len(items), time)
            chosen = past.tally("engaged", times, {"item": items})[:, -1]
            halvings = np.minimum(past.item_ages(items, times) / self.half_life_days, 60)
            return items, np.exp2(-halvings) * np.log2(2 + chosen)

        return shared_lists(context, k, np.zeros(len(context), np.int32), scored)
