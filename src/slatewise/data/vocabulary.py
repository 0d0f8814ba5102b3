"""Strings as integer codes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Array, Codes
from slatewise.data.table import Column

FORGOTTEN = ""  # in place of a name that was erased. No id is empty.


def _sorted_distinct(column: Column) -> Column:
    distinct = pc.unique(column).drop_null()
    return distinct.take(pc.sort_indices(distinct))


def _index_in(column: Column, values: Column) -> Codes:
    return np.array(pc.index_in(column, values).fill_null(-1), np.int32)


def ranks(column: Column) -> Codes:
    """Each cell's place among the sorted distinct cells; -1 for null."""
    return _index_in(column, _sorted_distinct(column))


class Vocabulary:
    """Names in a fixed order, so a code keeps its meaning. It only grows."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)

    @classmethod
    def of(cls, *columns: Column) -> Self:
        """Sorted, so that codes reveal nothing of row order or of when a name first appeared."""
        distinct = pa.chunked_array([pc.unique(column) for column in columns], pa.string())
        return cls(_sorted_distinct(distinct).to_pylist())

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {name: code for code, name in enumerate(self.names) if name != FORGOTTEN}

    def code(self, name: str | None) -> int:
        """The name's code, or -1."""
        return self._codes.get(name, -1)

    def codes(self, names: Iterable[str | None]) -> Codes:
        return np.array([self.code(name) for name in names], np.int32)

    def add(self, name: str) -> int:
        code = self._codes.setdefault(name, len(self.names))
        if code == len(self.names):
            self.names.append(name)
        return code

    def forget(self, name: str) -> None:
        """Its code is never used again, so nothing that was kept under it can be reached by the name."""
        if (code := self._codes.pop(name, -1)) >= 0:
            self.names[code] = FORGOTTEN

    def encode(self, column: Column) -> Codes:
        """`codes`, for a long Arrow column."""
        return _index_in(column, pa.array(self.names, pa.string()))

    def decode(self, codes: Array) -> list[str]:
        return [self.names[code] for code in codes.tolist()]
