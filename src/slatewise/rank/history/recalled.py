"""Histories that have been read for many requests, and are laid out as padded arrays a few requests at a time."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Arrays, Floats, Ints, compiled
from slatewise.core.ragged import owners_of, places_of

GRID = {"grid": ("requests", "most"), "ungrid": ("candidates",)}  # the axes of two arrays that every batch has


class Batch(NamedTuple):
    """Some of the requests that were read, and the rows of their candidates."""

    requests: Ints
    offsets: Ints
    rows: Ints


class Read(NamedTuple):
    arrays: Callable[[Batch], Arrays]  # int32 arrays hold rows of the embedding table, with fields as their last axis
    lengths: Ints  # for each request, how many events each of its candidates meets


def padded(starts: Ints, stops: Ints) -> tuple[Ints, Floats]:
    """Spans as `[count, longest]` positions, with -1 after each one's end; and 1 for those before it."""
    places = starts[:, None] + np.arange(max((stops - starts).max(initial=0), 1))
    present = places < stops[:, None]
    return np.where(present, places, -1), present.astype(np.float32)


@compiled
def cuts_within(sizes: Ints, lengths: Ints, cells: int, padding: int) -> Ints:
    """Where to split requests, so that a part padded to its most candidates and events has at most so many cells,
    and at most so many of them padding."""
    cuts, count, size, length, real = np.zeros(len(sizes), np.bool_), 0, 0, 0, 0
    for request in range(len(sizes)):
        count, size, length = count + 1, max(size, sizes[request]), max(length, lengths[request])
        real += sizes[request] * lengths[request]
        if count > 1 and count * size * length > min(cells, real + padding):
            cuts[request], count, size, length = True, 1, sizes[request], lengths[request]
            real = size * length
    return np.flatnonzero(cuts)


class Recalled(NamedTuple):
    reads: Mapping[str, Read]
    lengths: Ints  # the longest of the reads', and at least 1
    cells: int  # pairs of a candidate and an event that are worked on at once
    batch: Batch

    @classmethod
    def of(cls, reads: Mapping[str, Read], offsets: Ints, cells: int) -> "Recalled":
        lengths = np.max([read.lengths for read in reads.values()], axis=0, initial=1)
        return cls(reads, lengths, cells, Batch(np.arange(len(lengths)), offsets, np.arange(offsets[-1])))

    def take(self, requests: Ints, offsets: Ints, rows: Ints) -> "Recalled":
        batch = Batch(self.batch.requests[requests], offsets, self.batch.rows[rows])
        return self._replace(lengths=self.lengths[requests], batch=batch)

    def split(self, requests: Ints, reorder: bool, own: int) -> list[Ints]:
        """The work on a request itself counts as that on `own` candidates."""
        sizes, lengths = self.batch.offsets[requests + 1] - self.batch.offsets[requests], self.lengths[requests]
        order = np.lexsort([lengths, np.frexp(sizes)[1] // 2]) if reorder else np.arange(len(requests))
        padding = self.cells // 6 if reorder else self.cells
        return np.split(requests[order], cuts_within(sizes[order] + own, lengths[order], self.cells, padding))

    def arrays(self) -> Arrays:
        """Each read's, as in "recent_events". `grid` lays candidates out by request, and `ungrid` undoes that."""
        offsets = self.batch.offsets
        grid = padded(offsets[:-1], offsets[1:])[0].clip(0)
        layout = {"grid": grid, "ungrid": owners_of(offsets) * grid.shape[1] + places_of(offsets)}
        made = {name: read.arrays(self.batch) for name, read in self.reads.items()}
        return layout | {f"{name}_{part}": array for name, own in made.items() for part, array in own.items()}
