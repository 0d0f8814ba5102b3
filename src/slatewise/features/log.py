"""Append-only columns: one large segment from training, memory-mapped, and a few small live ones."""

from collections.abc import Callable, Mapping
from typing import Self, TypeVar

import numpy as np

from slatewise.core.arrays import Array, Arrays, Mask, nested, within
from slatewise.features.timeline import Tally, Timeline

Index = TypeVar("Index", Timeline, Tally)

GROWTH = 16  # each live segment is this many times the size of the next, so there are few to read


class Segment:
    """Columns that never change, and the indexes built over them so far."""

    def __init__(self, columns: Arrays, indexes: dict[str, tuple[Array, ...]] | None = None) -> None:
        self.columns = columns
        self.indexes = indexes or {}

    def __len__(self) -> int:
        return len(self.columns["time"])

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def index(self, kind: type[Index], name: str, build: Callable[["Segment"], Index]) -> Index:
        if name not in self.indexes:
            self.indexes[name] = build(self)
        return kind._make(self.indexes[name])

    def arrays(self) -> Arrays:
        indexes = {f"{name}/{part}": array for name, index in self.indexes.items() for part, array in enumerate(index)}
        return nested("columns", self.columns) | nested("indexes", indexes)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        indexes: dict[str, tuple[Array, ...]] = {}
        for path, array in within("indexes", arrays).items():
            name = path.rpartition("/")[0]
            indexes[name] = (*indexes.get(name, ()), array)
        return cls(within("columns", arrays), indexes)


class Log:
    """Segments in order of arrival. An append rebuilds only the small ones at the end."""

    def __init__(self, base: Segment, *stored: Segment) -> None:
        """Segments that are given are never rebuilt, since they may be mapped from a file."""
        self.base, self.segments, self._fixed = base, [base, *stored], 1 + len(stored)

    @property
    def live(self) -> list[Segment]:
        return self.segments[1:]

    def append(self, columns: Arrays) -> None:
        segments, tail = list(self.segments), Segment(columns)
        while len(segments) > self._fixed and len(segments[-1]) < GROWTH * len(tail):
            earlier = segments.pop()
            tail = Segment({name: np.concatenate([earlier[name], tail[name]]) for name in columns})
        self.segments = [*segments, tail]

    def settle(self, keep: Callable[[Segment], Mask] | None = None) -> None:
        """Make the live segments one, of the rows to keep."""
        if live := self.live:
            whole = Segment({name: np.concatenate([part[name] for part in live]) for name in live[0].columns})
            whole = Segment({name: own[keep(whole)] for name, own in whole.columns.items()}) if keep else whole
            self.segments, self._fixed = [self.base, whole][: 2 if len(whole) else 1], 1
