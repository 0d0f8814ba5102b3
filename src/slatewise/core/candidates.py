"""Candidates: the items in play for each request of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, Ints, Mask, lookup
from slatewise.core.ragged import ByRequest, Sparse, offsets_of, positions_in, spans
from slatewise.core.selection import strongest_of_each

COMPLETE = "complete"  # a column that is 1 for a candidate that holds every word of its request's query


@dataclass(frozen=True)
class Candidates(ByRequest):
    """`items`, `scores` and every column have a row for each candidate."""

    offsets: Ints
    items: Codes
    scores: Floats
    columns: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def from_lists(cls, lists: Sequence[Mapping[int, float]]) -> Self:
        """From one `{item: score}` for each request."""
        offsets = offsets_of(np.array([len(scored) for scored in lists], np.int64))
        items = np.array([item for scored in lists for item in scored])
        scores = np.array([score for scored in lists for score in scored.values()])
        return cls(*Sparse.of(offsets, items, scores))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def sparse(self) -> Sparse:
        return Sparse(self.offsets, self.items, self.scores)

    @property
    def last_of_each(self) -> Mask:
        """Marks the last time that each item stands in its list."""
        return np.asarray(self.positions_in(self.sparse) == np.arange(len(self)))

    def take(self, offsets: Ints, rows: Ints) -> "Candidates":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Candidates(offsets, self.items[rows], self.scores[rows], columns)

    def of_requests(self, requests: Ints) -> "Candidates":
        return self.take(*spans(self.offsets[requests], self.offsets[requests + 1]))

    def where(self, keep: Mask) -> "Candidates":
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        return self.take(rows.searchsorted(self.offsets), rows)

    def best(self, k: int, by: Floats | None = None) -> "Candidates":
        """Each request's `k` highest, best first."""
        scores = np.ascontiguousarray(self.scores if by is None else by, np.float32)
        return self.take(*strongest_of_each(self.offsets, self.items, scores, k))

    def scored(self, columns: Mapping[str, Array]) -> "Candidates":
        """With more columns. One named "score" becomes the score."""
        added = {**self.columns, **columns}
        scores = np.ascontiguousarray(added.pop("score", self.scores), np.float32)
        return Candidates(self.offsets, self.items, scores, added)

    def either(self, own: Mask, other: "Candidates") -> "Candidates":
        """Its own marked rows, and elsewhere those of another with the same offsets and columns."""
        columns = {name: np.where(own, column, other.columns[name]) for name, column in self.columns.items()}
        return Candidates(
            self.offsets, np.where(own, self.items, other.items), np.where(own, self.scores, other.scores), columns
        )

    def followed_by(self, more: "Candidates") -> "Candidates":
        """With those of `more` that each list lacks, with NaN or false in their columns, and the list's least score."""
        both = Candidates(*self.sparse.beside(more.where(~more.among(self.sparse)).sparse))
        rows = np.where(both.places < self.lengths[both.owners], self.offsets[both.owners] + both.places, -1)
        least = np.full(len(self.lengths), np.inf, np.float32)
        np.minimum.at(least, self.owners, self.scores)
        scores = np.where(rows < 0, np.nan_to_num(least, posinf=0)[both.owners], both.scores)
        columns = {
            name: lookup(own, rows, np.nan if own.dtype.kind == "f" else 0) for name, own in self.columns.items()
        }
        return Candidates(both.offsets, both.items, scores, columns)

    def positions_in(self, lists: Sparse) -> Ints:
        """Where each candidate stands among the same request's `lists`, or -1."""
        return positions_in(self.offsets, self.items, lists.offsets, lists.indices)

    def among(self, lists: Sparse) -> Mask:
        return self.positions_in(lists) >= 0
