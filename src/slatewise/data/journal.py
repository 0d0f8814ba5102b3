"""The live log: what arrived since training, and what was served, in SQLite."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, Literal, NamedTuple

import apsw

from slatewise.core.errors import too_new

FORMAT = 1
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS entries (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, body TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS served (request_id TEXT NOT NULL, body TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
"""


class Entry(NamedTuple):
    id: str
    kind: Literal["event", "item", "user"]
    body: dict[str, Any]


class Journal:
    """An append-only log that several processes share. With no path it lives in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self._writer, self._writing = self._connect(path), Lock()
        ((version,),) = self._writer.execute("PRAGMA user_version")
        if int(version) > FORMAT:
            raise too_new(path)
        if not version:
            self._writer.execute("PRAGMA journal_mode = WAL").fetchall()
            with self._transaction():
                self._writer.execute(SCHEMA)
        # Reads have their own connection, so that a request never waits for a write to reach the disk.
        self._reader, self._reading = (self._connect(path), Lock()) if path else (self._writer, self._writing)

    @staticmethod
    def _connect(path: Path | None) -> Any:
        connection = apsw.Connection(str(path.absolute()) if path else ":memory:")
        connection.set_busy_timeout(30_000)
        connection.execute("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        return connection

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._writing:
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")

    def append(self, batches: Sequence[Sequence[Entry]], served: Sequence[dict[str, Any]] = ()) -> list[int]:
        """Write all in one commit. Once it is on disk, return how many of each batch had a new id."""
        accepted = []
        with self._transaction():
            for batch in batches:
                before = self._writer.total_changes()
                rows = [(entry.id, entry.kind, json.dumps(entry.body)) for entry in batch]
                self._writer.executemany("INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?)", rows)
                accepted.append(self._writer.total_changes() - before)
            pages = [(page["request_id"], json.dumps(page)) for page in served]
            self._writer.executemany("INSERT INTO served VALUES (?, ?)", pages)
        return accepted

    def after(self, position: int) -> tuple[int, list[Entry]]:
        """The last position, and the entries that follow the given one."""
        query = "SELECT position, id, kind, body FROM entries WHERE position > ? ORDER BY position"
        with self._reading:
            rows = self._reader.execute(query, (position,)).fetchall()
        entries = [Entry(id_, kind, json.loads(body)) for _, id_, kind, body in rows]
        return (rows[-1][0] if rows else position), entries

    def served(self) -> list[dict[str, Any]]:
        """Every page that was served, oldest first."""
        with self._reading:
            return [json.loads(body) for (body,) in self._reader.execute("SELECT body FROM served")]

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
