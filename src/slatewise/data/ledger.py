"""A table of JSON bodies by position. A row keeps its position and its id for good, wherever its body goes."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from slatewise.data.archive import Archive
from slatewise.data.store import Store

ERASED, ARCHIVED = "", "*"  # in place of a body
PIECE = 5_000  # rows read at once
FILE = 100_000  # rows in a file of the archive


class Ledger(Store):
    table: ClassVar[str]
    user: ClassVar[str]  # SQL for the user of a row
    on_archiving: ClassVar[str] = ""  # SQL that sets other columns
    on_erasing: ClassVar[str]
    stays: ClassVar[str] = "0"  # SQL for the rows that are neither archived nor erased

    def __init__(self, path: Path | None = None) -> None:
        super().__init__(path)
        self._archive = Archive(path.parent / "archive" / self.table) if path else None

    @property
    def last(self) -> int:
        """The last position."""
        return int(self.rows(f"SELECT coalesce(max(position), 0) FROM {self.table}")[0][0])

    def pieces(self, after: int, *columns: str) -> Iterator[tuple[int, list[tuple[Any, ...]]]]:
        """The rows that follow a position, as position, body and columns. Each piece comes with its last position."""
        query = f"SELECT {', '.join(['position, body', *columns])} FROM {self.table} WHERE position > ? ORDER BY 1"
        while rows := self.rows(f"{query} LIMIT {PIECE}", [after]):
            after, moved = rows[-1][0], [position for position, body, *_ in rows if body == ARCHIVED]
            if moved and self._archive:
                old = self._archive.bodies(moved[0], moved[-1])
                rows = [(at, old.get(at, ERASED) if body == ARCHIVED else body, *rest) for at, body, *rest in rows]
            yield after, [(position, json.loads(body), *rest) for position, body, *rest in rows if body]
            if len(rows) < PIECE:
                return

    def _held(self) -> str:
        return f"position > {self.noted('archived')} AND length(body) > 1 AND NOT {self.stays}"

    def archive(self, until: int) -> None:
        """Move bodies up to a position into Parquet. A file is on disk before its rows are let go."""
        query = f"SELECT position, {self.user}, body FROM {self.table} WHERE position <= ? AND"
        while self._archive and (rows := self.rows(f"{query} {self._held()} ORDER BY 1 LIMIT {FILE}", [until])):
            self._archive.add(rows)
            for start in range(0, len(rows), PIECE):  # in short commits, so that servers are not kept waiting
                last, change = rows[start : start + PIECE][-1][0], f"body = '{ARCHIVED}'{self.on_archiving}"
                update = f"UPDATE {self.table} SET {change} WHERE position <= {last} AND {self._held()}"
                with self.transaction() as connection:
                    connection.execute(update)
                    self.note(connection, "archived", last)

    def erase(self, users: Mapping[str, int], archived_too: bool = False) -> None:
        """Remove each user's rows up to a position."""
        query = f"SELECT position, {self.user} FROM {self.table} WHERE {self._held()}"
        positions = self._archive.remove(users) if self._archive and archived_too else []
        with self.transaction() as connection:  # whose connection, unlike the reader, no request waits for
            rows = connection.execute(
                f"{query} AND {self.user} IN (SELECT value FROM json_each(?))", [json.dumps([*users])]
            )
            positions += [position for position, user in rows if position <= users[user]]
            update = f"UPDATE {self.table} SET body = '{ERASED}'{self.on_erasing} WHERE position = ?"
            connection.executemany(update, [(position,) for position in positions])
