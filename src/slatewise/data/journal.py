"""The live log: the events and changes that have arrived since training."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from slatewise.data.store import Store


class Entry(NamedTuple):
    id: str
    kind: Literal["event", "item", "user"]
    body: dict[str, Any]


class Journal(Store):
    """Append-only. A commit is on disk before it returns."""

    format = 2
    schema = """
    CREATE TABLE IF NOT EXISTS entries (
        position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, body TEXT NOT NULL
    )"""
    synchronous = "FULL"

    def append(self, batches: Sequence[Sequence[Entry]]) -> list[int]:
        """Write all in one commit, and return how many of each batch had a new id."""
        accepted = []
        with self.transaction() as connection:
            for batch in batches:
                before = connection.total_changes()
                rows = [(entry.id, entry.kind, json.dumps(entry.body)) for entry in batch]
                connection.executemany("INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?)", rows)
                accepted.append(connection.total_changes() - before)
        return accepted

    def numbered(self, after: int) -> tuple[list[int], list[Entry]]:
        """The entries that follow a position, and theirs."""
        rows = self.rows("SELECT position, id, kind, body FROM entries WHERE position > ? ORDER BY position", [after])
        return [row[0] for row in rows], [Entry(id_, kind, json.loads(body)) for _, id_, kind, body in rows]

    def after(self, position: int) -> tuple[int, list[Entry]]:
        """The last position, and the entries that follow the given one."""
        positions, entries = self.numbered(position)
        return (positions[-1] if positions else position), entries

    def holds(self, start: str) -> bool:
        """Whether any entry's id starts so."""
        return bool(self.rows("SELECT 1 FROM entries WHERE id >= ? AND id < ? LIMIT 1", [start, f"{start}\U0010ffff"]))
