"""Channels that put requests and items in one space, and search it."""

from abc import abstractmethod
from functools import cached_property, partial
from hashlib import sha256
from typing import ClassVar

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays, Codes, Floats, Ints, Mask, found_in, lookup, nested, within
from slatewise.core.candidates import Candidates
from slatewise.core.dense import weighted_sums
from slatewise.core.graph import Graph
from slatewise.core.ragged import Sparse, lengths_of
from slatewise.core.requests import Requests
from slatewise.core.units import NEVER
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.index import Index
from slatewise.recall.learnt.bags import Description
from slatewise.recall.learnt.base import Contrasted, Learnt, item_columns
from slatewise.recall.learnt.late import Late

SAMPLE = 200  # requests, by which the index is tuned
CONTENT = ("category", "tags", "text", "number", "vector")


class Embedded(Learnt):
    """Its teacher gives `items`, sorted, and for each its `vectors` as a candidate and its `events` in a history.

    With an `item graph`, a `table` and a `description`, it can embed items that come later.
    """

    deepens = True

    def fit(self, past: Past) -> Arrays:
        if not (learned := super().fit(past)):
            return {}
        vectors, rows = learned.pop("vectors"), np.full(len(past.items), -1, np.int32)
        rows[learned["items"]] = np.arange(len(vectors))
        mark = np.frombuffer(sha256(vectors.data).digest(), np.uint8)
        learned |= {"rows": rows, "fitted": np.array([past.now]), "mark": mark}

        def sample() -> Floats:
            users = np.unique(past.history(None, np.array([past.now]), "engaged", 1_000 * SAMPLE)["user"])
            users = np.random.default_rng(0).permutation(users)[:SAMPLE]
            draft = self.changed(learned=learned | {"index/vectors": vectors})
            asked = draft.queries(Context(past, Requests(users, np.full(len(users), past.now))))
            return asked[asked.any(axis=(1, 2))]

        return learned | nested("index", Index.built(vectors, sample).arrays)

    @abstractmethod
    def queries(self, context: Context) -> Floats:
        """`[requests, interests, width]`, with zeros for a request of which it knows nothing."""

    @cached_property
    def _index(self) -> Index:
        return Index(within("index", self.learned))

    @cached_property
    def _item_graph(self) -> Graph:
        return Graph(self.learned["item graph"])

    def _embedded(self, past: Past, items: Codes, times: Ints) -> tuple[Floats, Mask]:
        """Each as an event and as a candidate, side by side; and whether it had anything to go by."""
        description = Description.named(within("description", self.learned))
        bags, dense = description.bags(past, items, times), description.dense(past, items, times)
        fields = weighted_sums(*bags, self.learned["table"]).reshape(len(items), description.bags_each, -1)
        both, width = self._item_graph({"fields": fields, "dense": dense}), self._index.vectors.shape[1]
        known = (lengths_of(bags.offsets[:: description.bags_each]) > 0) | dense.any(axis=1)
        return np.pad(both, [(0, 0), (0, self.learned["events"].shape[1] + width - both.shape[1])]), known

    def _revised(self, past: Past, items: Codes, times: Ints) -> tuple[Floats, Mask]:
        """A fitted item moves as far as its description has, and so keeps its popularity and its neighbours."""
        (both, matters), rows = self._embedded(past, items, times), lookup(self.learned["rows"], items, -1)
        if len(old := np.flatnonzero(rows >= 0)):
            moves = both[old] - self._embedded(past, items[old], self.learned["fitted"].repeat(len(old)))[0]
            both[old] = np.hstack([self.learned["events"][rows[old]], self._index.vectors[rows[old]]]) + moves
            matters[old] = np.abs(moves).max(axis=1) > 1e-5
        return both, matters

    def _late(self, past: Past) -> Late | None:
        if "item graph" not in self.learned:
            return None
        stated = (past.vectors[name].attribute(past) for name in self.learned["description/columns"].tolist())
        read, key = [*self._attributes, *filter(None, stated)], f"{self.learned['mark'].tobytes().hex()} {past.horizon}"
        late = past.states.get(key) or Late.none(int(self.learned["fitted"][0]), self.learned["events"].shape[1])
        late = past.states[key] = late.caught_up(past, read, partial(self._revised, past))
        return late if len(late.items) else None

    @cached_property
    def _attributes(self) -> list[str]:
        return Description.named(within("description", self.learned)).attributes

    def as_events(self, past: Past, items: Codes) -> tuple[Floats, Ints]:
        """The vectors of those items that it knows, and where they stand among the items."""
        rows, late = lookup(self.learned["rows"], items, -1), self._late(past)
        new = found_in(late.items, items) if late else np.full(len(items), -1)
        known = np.flatnonzero((rows >= 0) | (new >= 0))
        events = self.learned["events"][rows[known]]
        if late:
            events[new[known] >= 0] = late.events[new[new >= 0]]
        return events, known

    def recall(self, context: Context, k: int) -> Candidates:
        if not (self.learned and len(context)):
            return Candidates(*Sparse.empty(len(context)))
        past, queries, barred = context.past, self.queries(context), context.excluded

        def among(index: Index, items: Codes, k: int) -> Candidates:
            found = index.search(queries, k, Sparse.of(barred.offsets, found_in(items, barred.indices)))
            return Candidates(found.offsets, items[found.indices], found.values)

        if not (late := self._late(past)):
            return among(self._index, self.learned["items"], k)
        replaced = np.count_nonzero(lookup(self.learned["rows"], late.items, -1) >= 0)
        known = among(self._index, self.learned["items"], k + min(int(replaced), 20 * k))
        # When a window is replayed, some newcomers are still to come for its earlier requests.
        early = np.count_nonzero(
            ~past.on_offer(late.items, context.requests.times.min(initial=NEVER).repeat(len(late.items)))
        )
        new = among(Index({"vectors": late.vectors}), late.items, k + int(early))
        new = new.where(past.on_offer(new.items, context.requests.times[new.owners]))
        return Candidates(*known.where(found_in(late.items, known.items) < 0).sparse.beside(new.sparse)).best(k)


class Described(Embedded, Contrasted):
    """Its network reads items by their ids and attributes."""

    network: ClassVar[str]  # the import path of its torch module, which is made from the stage and the sizes
    ids: ClassVar[bool] = True  # whether an item has a row of its own
    apart: ClassVar[bool] = False  # whether the network is given each field, or only their sum
    words: ClassVar[int] = 0  # of an item's first text, that the network is given one by one
    most_attributes: ClassVar[int] = 12

    attributes: list[str] | None = Field(None, description="The item columns that it reads; by default, the first few.")
    anonymity: float = Field(0.2, ge=0, le=1, description="How often an item is learnt from without its id.")

    def columns(self, past: Past) -> list[str]:
        return item_columns(past, self.attributes, *CONTENT)[: None if self.attributes else self.most_attributes]

    def lacks(self, past: Past) -> str | None:
        bare = not self.columns(past) and "item attributes" in self.needs
        return "an item table with text, tags, categories or vectors" if bare else None
