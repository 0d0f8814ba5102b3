"""What everyone, or everyone like this user, is choosing now."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array, Arrays, Codes, Floats, pair_keys, run_starts
from slatewise.core.candidates import Candidates
from slatewise.core.errors import unknown
from slatewise.core.ragged import Sparse, grouped
from slatewise.core.stages import Source
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.timeline import HALF_LIVES
from slatewise.recall.shared import shared_lists

POOL = 1_500  # items kept from training, overall and for each segment
LATEST = 1_000  # events whose items join the pool, so that a new hit needs no retraining
SEGMENT_PRIOR = 200  # events a segment needs before its own taste counts as much as everyone's
MOST_SEGMENTS = 1_000


class Popular(Source):
    """The items chosen most, decayed by age, within the request's segment."""

    name = "popular"
    personal = False

    half_life_days: Literal[1, 7, 30, 180, 0] = Field(30, description="0 counts all time alike.")
    segment: str = Field("", description='A category to count within: "user.NAME" or "scene.NAME".')

    def fit_choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        half_lives = (1, 7, 30, 180, 0) if past.timed else (0,)
        return {"half_life_days": half_lives, "segment": ("", *_segments(past)[:4])}

    def _counts(self, past: Past, time: int, **by: Codes) -> Floats:
        rows = max((len(codes) for codes in by.values()), default=1)
        return past.tally("engaged", np.full(rows, time), by)[:, HALF_LIVES.index(self.half_life_days or np.inf)]

    def fit(self, past: Past) -> Arrays:
        items = past.catalogue()
        counts = Candidates(*Sparse.of(np.array([0, len(items)]), items, self._counts(past, past.now, item=items)))
        learned = {"pool": counts.best(POOL).items}
        if not self.segment:
            return learned
        if self.segment not in _segments(past):
            raise unknown("segment", self.segment, _segments(past))
        events = past.engagements()
        codes = past.field(self.segment, events)
        pairs = np.unique(pair_keys(codes, events.items)[codes >= 0])
        segments, items = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
        within = self._counts(past, past.now, **{self.segment: segments, "item": items})
        lists = Candidates(*Sparse.of(grouped(segments, 0), items, within))
        return learned | lists.best(POOL).sparse.arrays("segments")

    def recall(self, context: Context, k: int) -> Candidates:
        past = context.past

        def scored(time: int, segment: int) -> tuple[Codes, Array]:
            pools = [self.learned["pool"], past.history(None, np.array([time]), "engaged", LATEST).items]
            if segment >= 0:
                pools.append(Sparse.named("segments", self.learned).rows(np.array([segment])).indices)
            items = np.sort(np.concatenate(pools))
            items = items[run_starts(items)]
            shares = self._counts(past, time, item=items) / (self._counts(past, time) + 1)
            if segment < 0:
                return items, shares
            codes = np.full(len(items), segment, np.int32)
            within = self._counts(past, time, **{self.segment: codes, "item": items})
            total = self._counts(past, time, **{self.segment: codes[:1]})
            return items, (within + SEGMENT_PRIOR * shares) / (total + SEGMENT_PRIOR)

        segments = context.codes(self.segment) if self.segment else np.full(len(context), -1, np.int32)
        return shared_lists(context, k, segments, scored)


def _segments(past: Past) -> list[str]:
    domains = {f"scene.{name}": domain for name, domain in past.scene.items()}
    domains |= {f"user.{name}": attribute.domain for name, attribute in past.user_attributes.items()}
    return [
        name for name, domain in domains.items() if domain.kind == "category" and len(domain.values) <= MOST_SEGMENTS
    ]
