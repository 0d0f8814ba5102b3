"""A user's table in memory, able to say where in its file each row stood."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from slatewise.core.arrays import Ints, Mask
from slatewise.core.errors import InputError, quoted
from slatewise.data.names import plain

Column = Any  # an Arrow array


@dataclass(frozen=True)
class Table:
    name: str
    columns: Mapping[str, Column]
    origins: Ints  # each row's number in the source
    locate: Callable[[int], str] = lambda origin: f"row {origin + 1}"
    dropped: Mapping[str, int] = field(default_factory=dict)  # rows by reason
    semicolons: bool = False  # which is how spreadsheets save where the comma is the decimal mark

    def __len__(self) -> int:
        return len(self.origins)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.name}, {self.locate(int(self.origins[row]))}: {cause}")

    def find(self, name: str) -> str | None:
        """The column that a user means by `name`, whatever its case and spacing."""
        if name in self.columns:
            return name
        return next((column for column in self.columns if plain(column) == plain(name)), None)

    def require(self, name: str) -> str:
        if (column := self.find(name)) is None:
            raise InputError(f'{self.name} has no column "{name}". Its columns are {quoted(self.columns)}.')
        return column

    def named(self, names: Iterable[str]) -> list[str]:
        """The columns whose plain name is one of these."""
        wanted = set(names)
        return [column for column in self.columns if plain(column) in wanted]

    def without(self, rows: Mask, reason: str | None) -> Self:
        """Drop rows, and count them under the reason. Blank rows, which hold nothing, need none."""
        if not rows.any():
            return self
        keep = np.flatnonzero(~rows)
        dropped = {**self.dropped, reason: int(rows.sum())} if reason else self.dropped
        columns = {name: column.take(keep) for name, column in self.columns.items()}
        return replace(self, columns=columns, origins=self.origins[keep], dropped=dropped)

    def account(self) -> dict[str, Any]:
        """Rows read, used and dropped, which add up."""
        read = len(self) + sum(self.dropped.values())
        return {"file": self.name, "rows_read": read, "rows_used": len(self), "dropped": dict(self.dropped)}
