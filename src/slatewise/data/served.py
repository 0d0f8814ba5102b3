"""The pages that were served."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from slatewise.data.journal import Journal
from slatewise.data.ledger import Ledger

Page = dict[str, Any]


class Served(Ledger):
    """A page is written before its reply is sent, so that any worker can join a click to it.

    It has a file of its own, because it must wait neither for the disk nor for a batch of events that does.
    """

    format = 2
    schema = """
    CREATE TABLE IF NOT EXISTS pages (
        position INTEGER PRIMARY KEY, request_id TEXT NOT NULL UNIQUE, user TEXT, time INTEGER NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX IF NOT EXISTS pages_by_user ON pages (user, time)"""
    synchronous = "NORMAL"
    patience = 5_000
    table, user = "pages", "user"
    on_archiving = on_erasing = ", user = NULL"

    def append(self, pages: Iterable[Page]) -> None:
        rows = ((page["request_id"], page.get("user"), page["time"], json.dumps(page)) for page in pages)
        with self.transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO pages VALUES (NULL, ?, ?, ?, ?)", rows)

    def after(self, position: int) -> Iterator[tuple[int, list[Page]]]:
        """The pages that follow a position, in pieces, each with its last position."""
        return ((last, [page for _, page in rows]) for last, rows in self.pieces(position))

    def last_before(self, time: int) -> int:
        """The position up to which all pages are older."""
        query = "SELECT position - 1 FROM pages WHERE position > ? AND time >= ? ORDER BY position LIMIT 1"
        last = self.last
        return next((int(position) for (position,) in self.rows(query, [self.noted("archived"), time])), last)

    def __iter__(self) -> Iterator[Page]:
        return (page for _, pages in self.after(0) for page in pages)

    def find(self, request_id: str) -> Page | None:
        return self._first("request_id = ?", request_id)

    def latest_with(self, user: str, item: str, since: int, until: int) -> Page | None:
        """Of the user's pages between two times, the latest that held the item."""
        held = json.dumps({"item": item})[:-1] + ","
        return self._first(
            "user = ? AND time BETWEEN ? AND ? AND instr(body, ?) ORDER BY time DESC", user, since, until, held
        )

    def _first(self, condition: str, *values: Any) -> Page | None:
        rows = self.rows(f"SELECT body FROM pages WHERE length(body) > 1 AND {condition} LIMIT 1", values)
        return json.loads(rows[0][0]) if rows else None

    def take_over(self, journal: Journal) -> None:
        """Format 1 of the journal held the pages itself."""
        if journal.rows("SELECT 1 FROM sqlite_schema WHERE name = 'served'"):
            with journal.transaction() as connection:
                if connection.table_exists(None, "served"):  # unless another process was quicker
                    self.append(json.loads(body) for (body,) in connection.execute("SELECT body FROM served"))
                    self.flush()
                    connection.execute("DROP TABLE served")
