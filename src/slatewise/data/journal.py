"""The live log: the events, changes and erasures that have arrived since training."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

from slatewise.data.ledger import Ledger


class Entry(NamedTuple):
    id: str
    kind: Literal["event", "item", "user", "erasure"]
    body: dict[str, Any]


class Journal(Ledger):
    """A commit is on disk before it returns."""

    format = 3
    schema = """
    CREATE TABLE IF NOT EXISTS entries (
        position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX IF NOT EXISTS erasures ON entries (position) WHERE kind = 'erasure';
    INSERT OR IGNORE INTO notes VALUES ('identity', abs(random() >> 12));
    INSERT OR IGNORE INTO notes SELECT 'events', count(*) FROM entries WHERE kind = 'event'"""
    synchronous = "FULL"
    table, user = "entries", "CASE WHEN length(body) > 1 THEN body ->> 'user' END"
    on_erasing, stays = ", id = '~erased ' || position", "kind = 'erasure'"

    @cached_property
    def identity(self) -> int:
        """Tells this journal, and its backups, from those whose positions mean something else."""
        return self.noted("identity")

    def append(self, batches: Sequence[Sequence[Entry]]) -> list[int]:
        """Write all in one commit, and return how many of each batch had a new id."""
        accepted = []
        with self.transaction() as connection:
            ((last,),) = connection.execute("SELECT coalesce(max(position), 0) FROM entries")
            for batch in batches:
                before = connection.total_changes()
                rows = [(entry.id, entry.kind, json.dumps(entry.body)) for entry in batch]
                connection.executemany("INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?)", rows)
                accepted.append(connection.total_changes() - before)
            added = "SELECT count(*) FROM entries WHERE position > ? AND kind = 'event'"
            connection.execute(f"UPDATE notes SET value = value + ({added}) WHERE name = 'events'", [last])
        return accepted

    def after(self, position: int) -> Iterator[tuple[int, dict[int, Entry]]]:
        """The entries that follow a position, by theirs, in pieces. Each piece comes with its last position."""
        for last, rows in self.pieces(position, "id", "kind"):
            yield last, {at: Entry(id_, kind, body) for at, body, id_, kind in rows}

    def __iter__(self) -> Iterator[Entry]:
        return (entry for _, entries in self.after(0) for entry in entries.values())

    def erasures(self, after: int) -> dict[int, dict[str, Any]]:
        rows = self.rows("SELECT position, body FROM entries WHERE kind = 'erasure' AND position > ?", [after])
        return {position: json.loads(body) for position, body in sorted(rows)}

    def holds(self, start: str) -> bool:
        """Whether any entry's id starts so."""
        return bool(self.rows("SELECT 1 FROM entries WHERE id >= ? AND id < ? LIMIT 1", [start, f"{start}\U0010ffff"]))
