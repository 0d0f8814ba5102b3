"""Lists of lists, held as values and offsets: list `r` is `values[offsets[r]:offsets[r + 1]]`."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Floats, Ints, compiled, nested, run_starts, within


def offsets_of(lengths: Array) -> Ints:
    """`[2, 0, 3]` gives `[0, 2, 2, 5]`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def lengths_of(offsets: Ints) -> Ints:
    return offsets[1:] - offsets[:-1]


def owners_of(offsets: Ints) -> Ints:
    """The list that each value belongs to: `[0, 2, 2, 5]` gives `[0, 0, 2, 2, 2]`."""
    return np.arange(len(offsets) - 1).repeat(lengths_of(offsets))


def places_of(offsets: Ints) -> Ints:
    """Each value's place in its list: `[0, 2, 2, 5]` gives `[0, 1, 0, 1, 2]`."""
    return np.arange(offsets[-1]) - offsets[:-1].repeat(lengths_of(offsets))


def spans(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Offsets and positions of the ranges `starts[r]:stops[r]`, laid end to end."""
    lengths = stops - starts
    offsets = offsets_of(lengths)
    return offsets, np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)


def runs_of(offsets: Ints, order: Ints, size: int) -> list[Ints]:
    """The lists in `order`, split into runs that hold about `size` values each."""
    ends = (offsets[order + 1] - offsets[order]).cumsum()
    return np.split(order, np.flatnonzero(run_starts(np.maximum(ends - 1, 0) // size))[1:])


def grouped(owners: Array, count: int) -> Ints:
    """The offsets of `count` lists, given each value's list."""
    return offsets_of(np.bincount(owners, minlength=count))


@compiled
def positions_in(offsets: Ints, values: Codes, other_offsets: Ints, others: Codes) -> Ints:
    """Where each value stands in the matching list of `others`, or -1."""
    found = np.full(len(values), -1, np.int64)
    if len(others) == 0:
        return found
    seen = np.zeros(others.max() + 2, np.int64)  # shifted by one, so that the unknown code has a cell
    for row in range(len(offsets) - 1):
        for position in range(other_offsets[row], other_offsets[row + 1]):
            seen[others[position] + 1] = position + 1
        for position in range(offsets[row], offsets[row + 1]):
            value = values[position]
            if 0 <= value < len(seen) - 1 and seen[value + 1] > other_offsets[row]:
                found[position] = seen[value + 1] - 1
    return found


class ByRequest:
    """Rows that belong to the requests of a batch: request `r` owns `offsets[r]:offsets[r + 1]`."""

    offsets: Ints

    @cached_property
    def lengths(self) -> Ints:
        """How many rows each request has."""
        return lengths_of(self.offsets)

    @cached_property
    def owners(self) -> Ints:
        """The request of each row."""
        return owners_of(self.offsets)

    @property
    def places(self) -> Ints:
        """Each row's place in its request's list, from 0."""
        return places_of(self.offsets)


class Sparse(NamedTuple):
    """Rows of (index, value) pairs: a compressed sparse matrix that can be memory-mapped."""

    offsets: Ints
    indices: Codes
    values: Floats

    @classmethod
    def of(cls, offsets: Array, indices: Array, values: Array | None = None) -> Self:
        """Rows in the types that the compiled loops take. Values default to 1."""
        weights = np.ones(len(indices), np.float32) if values is None else values
        return cls(
            np.ascontiguousarray(offsets, np.int64),
            np.ascontiguousarray(indices, np.int32),
            np.ascontiguousarray(weights, np.float32),
        )

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls.of(np.zeros(rows + 1), np.zeros(0))

    @classmethod
    def from_rows(cls, rows: Sequence[Array]) -> Self:
        return cls.of(offsets_of(np.array([len(row) for row in rows], np.int64)), np.concatenate([[], *rows]))

    @classmethod
    def joined(cls, parts: Sequence["Sparse"]) -> Self:
        """The rows of each part, one part after another."""
        lengths, indices, values = zip(*((lengths_of(part.offsets), *part[1:]) for part in parts), strict=True)
        return cls.of(offsets_of(np.concatenate(lengths)), np.concatenate(indices), np.concatenate(values))

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        rows = matrix.tocsr()
        return cls.of(rows.indptr, rows.indices, rows.data)

    @classmethod
    def named(cls, name: str, arrays: Mapping[str, Array]) -> Self:
        return cls(**within(name, arrays))

    def arrays(self, name: str) -> Arrays:
        return nested(name, self._asdict())

    def rows(self, rows: Array) -> "Sparse":
        """The given rows, in order. A row that does not exist is empty."""
        known = (rows >= 0) & (rows < len(self.offsets) - 1)
        starts = self.offsets[np.where(known, rows, 0)]
        offsets, positions = spans(starts, self.offsets[np.where(known, rows + 1, 0)])
        return Sparse(offsets, self.indices[positions], self.values[positions])

    def beside(self, other: "Sparse") -> "Sparse":
        """Each row followed by the same row of `other`."""
        if not len(other.indices):
            return self
        order = np.concatenate([owners_of(self.offsets), owners_of(other.offsets)]).argsort(kind="stable")
        indices = np.concatenate([self.indices, other.indices])[order]
        values = np.concatenate([self.values, other.values])[order]
        return Sparse(self.offsets + other.offsets, indices, values)


def identity(size: int) -> Sparse:
    """Row `r` holds only `r`. A view of a shared array, so it costs nothing in a request."""
    whole = _identity(1 << size.bit_length())
    return Sparse(whole.offsets[: size + 1], whole.indices, whole.values)


@cache
def _identity(size: int) -> Sparse:
    return Sparse.of(np.arange(size + 1), np.arange(size))
