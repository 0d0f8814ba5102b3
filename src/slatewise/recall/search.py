"""What the channels that answer a query have in common."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Codes, Floats, Ints, Mask, compiled, lookup
from slatewise.core.candidates import COMPLETE, Candidates
from slatewise.core.ragged import Sparse, offsets_of
from slatewise.core.selection import leaders, strongest
from slatewise.core.stages import Source
from slatewise.core.units import ALWAYS, NEVER
from slatewise.data import names
from slatewise.features.content_types import type_count, types_of
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.newcomers import newcomers

Index = TypeVar("Index")

CELLS = 1_000_000  # scores held at once


def searchable(past: Past) -> list[str]:
    """The attributes that describe an item in words, text first."""
    kinds = {
        name: attribute.domain.kind
        for name, attribute in past.item_attributes.items()
        if not attribute.domain.numeric and (attribute.domain.kind == "text" or names.plain(name) not in names.LINKS)
    }
    return sorted((name for name in kinds if names.describes(name)), key=lambda name: kinds[name] != "text")


def documents(past: Past, items: Codes, times: Ints | None = None) -> list[str]:
    columns = [past.attribute(items, name, times) for name in searchable(past)]
    return [" ".join(values) for values in zip([""] * len(items), *columns, strict=True)]


class Matches(NamedTuple):
    scores: Floats  # [requests, items]; 0 for no match at all
    complete: Mask | None = None  # from a channel that compares words: which items hold every one


@compiled
def _select(
    scores: Floats,
    complete: Mask,
    times: Ints,
    since: Ints,
    types: Codes,
    barred_offsets: Ints,
    barred: Codes,
    cut: float,
    k: int,
    quota: int,
) -> tuple[Ints, Codes]:
    """The best `k` of each request, among them the best `quota` of each type. Complete matches go first."""
    width, end = scores.shape[1], 0
    lengths, best = np.zeros(len(scores), np.int64), np.empty(len(scores) * k, np.int32)
    items, priorities = np.empty(width + 1, np.int32), np.empty(width + 1, np.float32)
    for row in range(len(scores)):
        for item in barred[barred_offsets[row] : barred_offsets[row + 1]]:
            if 0 <= item < width:
                scores[row, item] = 0
        top, count = np.float32(0), 0
        for item in range(width):
            scores[row, item] *= since[item] < times[row]
            top = max(top, scores[row, item])
        for item in range(width):
            items[count], priorities[count] = item, scores[row, item] + top * complete[row, item]
            count += scores[row, item] > cut * top * (not complete[row, item])
        found, priority = items[:count], priorities[:count]
        if count > k:
            priority[leaders(np.array([0, count]), found, priority, types[found], quota)] = np.inf
        for place in strongest(priority, found, k):
            best[end] = found[place]
            end, lengths[row] = end + 1, lengths[row] + 1
    return lengths, best[:end]


class Search(Source):
    """Finds the items that match a query, and nothing for a request that has none."""

    needs: ClassVar[tuple[str, ...]] = ("query", "item attributes")

    cut: float = Field(0, ge=0, lt=1, description="An incomplete match scores above this share of the best one.")

    def lacks(self, past: Past) -> str | None:
        return None if searchable(past) else "an item table with titles, tags or categories"

    @abstractmethod
    def matches(self, context: Context, rows: Ints) -> Matches:
        """How well each item matches each of these requests."""

    def recall(self, context: Context, k: int) -> Candidates:
        past, rows = context.past, np.flatnonzero(context.searching)
        if not len(rows):
            return Candidates(*Sparse.empty(len(context)))
        if "search shelves" not in past.memos:
            items = np.arange(len(past.items), dtype=np.int32)
            since = np.where(lookup(past.listed, items, False), ALWAYS, lookup(past.debuts, items, NEVER))
            past.memos["search shelves"] = since, types_of(past, items)
        (since, types), k = past.memos["search shelves"], min(k, len(past.items))
        found, lengths, quota = [], np.zeros(len(context), np.int64), k // (2 * type_count(past))
        for part in np.array_split(rows, min(len(rows), 1 + len(rows) * len(past.items) // CELLS)):
            times, barred = np.minimum(context.requests.times[part], past.horizon), context.excluded.rows(part)
            scores, known = self.matches(context, part)
            complete = np.zeros(scores.shape, np.bool_) if known is None else known
            lengths[part], items = _select(scores, complete, times, since, types, *barred[:2], self.cut, k, quota)
            cells = np.arange(len(part)).repeat(lengths[part]), items
            found.append((items, scores[cells], complete[cells]))
        items, scores, complete = map(np.concatenate, zip(*found, strict=True))
        return Candidates(offsets_of(lengths), items, scores, {} if known is None else {COMPLETE: complete}).best(k)

    def unfitted(self, past: Past, index: Callable[[Codes, list[str]], Index]) -> Index:
        """`index(items, documents)` of the items that appeared or were described since fitting. It is kept."""
        key = "unfitted", self._identity
        if key not in past.memos:
            items, _, described = newcomers(past, int(self.learned["fitted"][0]), searchable(past))
            past.memos[key] = index(items, documents(past, items, described))
        found: Index = past.memos[key]
        return found

    @cached_property
    def _identity(self) -> str:
        return f"{type(self)} {self.model_dump_json()} {self.learned['fitted']}"
