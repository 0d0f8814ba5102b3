"""What a stage is given: a batch of requests, and the past as each of them saw it."""

import json
from functools import cached_property
from hashlib import shake_128

import numpy as np

from slatewise.core.arrays import Array, Codes, Doubles, Ints, Mask, as_codes, lookup
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, lengths_of
from slatewise.core.requests import Requests
from slatewise.core.units import ALWAYS
from slatewise.data.names import SCENE
from slatewise.features.content_types import types_of
from slatewise.features.history import Histories
from slatewise.features.past import EVERYTHING, Past
from slatewise.features.table import FeatureTable
from slatewise.features.text import normal

NEW_QUERY = -2


class Context:
    """Reads that several stages need are made once."""

    def __init__(self, past: Past, requests: Requests, repeats: bool = True, seed: int = 0) -> None:
        self.past, self.requests, self.repeats, self.seed = past, requests, repeats, seed
        self.features: FeatureTable | None = None  # the last that a ranker worked out, which a re-ranker may read too
        self._recent: dict[tuple[int, bool], Histories] = {}
        self._scenes: dict[str, Doubles] = {}

    def __len__(self) -> int:
        return len(self.requests)

    @cached_property
    def random(self) -> np.random.Generator:
        """For a stage that draws lots."""
        return np.random.default_rng(self.seed)

    def steady_lots(self, count: int) -> Doubles:
        """`[requests, count]` numbers from 0 to 1, which stay the same for a request until its user's next event."""
        requests, latest = self.requests, self.recent(1)
        since = lookup(latest["time"], np.where(latest.lengths > 0, latest.offsets[:-1], -1), 0)
        lots = np.empty((len(self), count))
        for row, name in enumerate([""] * len(self) if requests.names is None else requests.names):
            key = json.dumps([name, self.queries[row], int(self.first_slots[row]), int(since[row])]).encode()
            lots[row] = (
                np.frombuffer(shake_128(key).digest(4 * count), "<u4") / 2**32 if name else self.random.random(count)
            )
        return lots

    @cached_property
    def queries(self) -> list[str]:
        """Each request's query in its normal spelling, with "" for none."""
        given = self.requests.queries
        return [""] * len(self) if given is None else [normal(query) for query in given]

    @cached_property
    def searching(self) -> Mask:
        return np.array([bool(query) for query in self.queries], np.bool_)

    @cached_property
    def query_codes(self) -> Codes:
        """NO_QUERY for none, and NEW_QUERY for one that no event has had."""
        codes = self.past.queries.codes(self.queries)
        return np.where(self.searching & (codes < 0), NEW_QUERY, codes).astype(np.int32)

    @cached_property
    def first_slots(self) -> Ints:
        """Where each request's page starts: slots are counted across pages."""
        earlier = self.requests.earlier
        return np.zeros(len(self), np.int64) if earlier is None else lengths_of(earlier.offsets)

    def types(self, candidates: Candidates) -> Codes:
        return types_of(self.past, candidates.items, self.requests.times[candidates.owners])

    @cached_property
    def history(self) -> Histories:
        """All that each user has done. Impressions are in `recent`."""
        return self.recent(EVERYTHING, impressions=False)

    def recent(self, limit: int, impressions: bool = True) -> Histories:
        """Each user's latest events, with or without the impressions they passed over."""
        if (limit, impressions) not in self._recent:
            self._recent[limit, impressions] = self.latest("any" if impressions else "acted", limit)
        return self._recent[limit, impressions]

    def latest(self, signal: str, limit: int) -> Histories:
        """Each user's latest events of a signal, as far as the request remembers."""
        users, times, remembered = self.requests.users, self.requests.times, self.requests.remembered
        return self.past.history(users, times, signal, limit if remembered is None else remembered.clip(max=limit))

    @cached_property
    def today(self) -> Doubles:
        """Each request's time on the log's clock, in days."""
        return self.past.clock.days(self.requests.times)

    @cached_property
    def excluded(self) -> Sparse:
        """What each request may not be given: items it named, items disliked, and repeats where unwanted.

        Whoever searches for a thing may find it, even if they have had it.
        """
        users, times, whole = self.requests.users, self.requests.times, self.requests.remembered is None
        history = self.history if whole else self.past.history(users, times, "acted")
        barred = history.sparse
        if self.repeats or self.searching.any():  # a dislike holds until the user later shows interest again
            had = Candidates(*barred)
            disliked, liked = had.where(~history.engaged), had.where(history.engaged)
            last_liked = lookup(history["time"][history.engaged], disliked.positions_in(liked.sparse), ALWAYS)
            barred = disliked.where(history["time"][~history.engaged] >= last_liked).sparse
            if not self.repeats:
                barred = barred.beside(had.where(~self.searching[had.owners]).sparse)
        return barred if self.requests.exclude is None else barred.beside(self.requests.exclude)

    def scene(self, name: str) -> Doubles:
        """An encoded scene value: the request's own, or else the last one that its user had."""
        given = self.requests.scene.get(name, np.full(len(self), np.nan))
        if not np.isnan(given).any():
            return given
        if name not in self._scenes:
            latest = self.past.history(self.requests.users, self.requests.times, SCENE + name, limit=1)
            usual = np.full(len(self), np.nan)
            usual[latest.owners] = latest[SCENE + name]
            self._scenes[name] = np.where(np.isnan(given), usual, given)
        return self._scenes[name].copy()

    def values(self, field: str) -> Doubles:
        """Each request's encoded "scene.NAME" or "user.NAME"."""
        owner, _, name = field.partition(".")
        if owner == "scene":
            return self.scene(name)
        return self.past.user_values(name, self.requests.users, self.requests.times)

    def codes(self, field: str) -> Codes:
        return as_codes(self.values(field))

    def item_values(self, candidates: Candidates, name: str) -> Doubles:
        """An encoded attribute of each candidate, as it was when its request was made."""
        return self.past.item_values(name, candidates.items, self.requests.times[candidates.owners])

    def attribute(self, candidates: Candidates, name: str) -> Array:
        """The same as people wrote it: numbers with NaN for none, or text with "" for none."""
        return self.past.attribute(candidates.items, name, self.requests.times[candidates.owners])
