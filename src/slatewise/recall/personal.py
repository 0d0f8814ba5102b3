"""What the channels that start from a user's own history have in common.

They read the history when asked, and keep nothing about the user, so an event from a moment ago counts and a
user who was never trained on is served like any other.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from slatewise.core.arrays import Codes
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, identity
from slatewise.core.stages import Source
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.spreading import spread

TREND_DAYS = 90  # the half-life by which the items that fit in a model are picked
FAINTEST = 1e-4  # the weight of the oldest events: small, but enough to speak when the newest cannot


class Personal(Source):
    half_life_events: float = Field(25, gt=0, description="An event counts half after this many later ones.")
    half_life_days: float = Field(3650, gt=0, description="Or this long before the user's latest event.")

    def choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        by_order = {"half_life_events": (1, 4, 25, 150, 10_000)}
        return by_order | {"half_life_days": (7, 30, 120, 3650)} if past.timed else by_order

    def profile(self, context: Context, most: int = 100) -> Sparse:
        """The items that weigh most in each request's history, with their weights."""
        history, width = context.history, len(context.past.items)
        halvings = history.steps / self.half_life_events
        if context.past.timed:
            latest = history.days[history.offsets[1:][history.owners] - 1]
            halvings = halvings + (latest - history.days) / self.half_life_days
        weights = history.engaged * (np.exp2(-halvings) + FAINTEST / (1 + halvings))
        summed = spread(Sparse.of(history.offsets, history.items, weights), identity(width), width, most)
        return summed._replace(values=np.log2(1 + summed.values))  # the tenth purchase says less than the first


class Linked(Personal):
    """Learns weighted links from each item to others, and follows them from the user's items."""

    links: ClassVar[str]  # their name among the learnt arrays

    def recall(self, context: Context, k: int) -> Candidates:
        links = Sparse.named(self.links, self.learned)
        return Candidates(*spread(self.profile(context), links, len(context.past.items), k, context.excluded))

    def ties(self, context: Context, items: Codes) -> Codes:
        had = self.profile(context)
        links = Candidates(*Sparse.named(self.links, self.learned).rows(had.indices))
        pulls = np.append(0, links.scores * had.values[links.owners])
        origins, targets = np.append(-1, had.indices[links.owners]), np.append(-1, links.items)
        return np.array([origins[(pulls * (targets == item)).argmax()] for item in items], np.int32)


def who_had_what(past: Past, half_life_days: float) -> Any:
    """A SciPy matrix `[users, items]`: 1 where the user had the item, less if that was long ago."""
    events = past.engagements()
    last = Candidates(*events.sparse).last_of_each
    ages = past.clock.days(np.array([past.now])) - events.days[last]
    weights = np.exp2(-ages / half_life_days if past.timed else 0 * ages).clip(FAINTEST).astype(np.float32)
    places = events.owners[last].astype(np.int32), events.items[last]
    return csr_array((weights, places), shape=(len(past.users), len(past.items)))


def most_popular(past: Past, most: int) -> tuple[Any, Codes]:
    """`who_had_what` for only the items most had of late, and those items."""
    had = who_had_what(past, TREND_DAYS)
    trend = had.sum(axis=0)
    items = np.sort((-trend).argsort(kind="stable")[: min(most, np.count_nonzero(trend))]).astype(np.int32)
    return had[:, items].sorted_indices(), items
