"""An SQLite file that several processes share."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar

import apsw

from slatewise.core.errors import too_new

NOTES = "CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value INTEGER NOT NULL)"


class Store:
    """With no path it is a private temporary file, which stays in memory while it is small."""

    format: ClassVar[int]
    schema: ClassVar[str]
    synchronous: ClassVar[str]
    patience: ClassVar[int] = 30_000  # milliseconds to wait for another process's write

    def __init__(self, path: Path | None = None) -> None:
        self.path, self._writer, self._writing = path, self._connect(path), Lock()
        ((version,),) = self._writer.execute("PRAGMA user_version")
        if int(version) > self.format:
            raise too_new(path)
        if int(version) < self.format:  # each format has only added to the one before
            self._writer.execute("PRAGMA journal_mode = WAL").fetchall()
            with self.transaction() as connection:
                connection.execute(f"{NOTES}; {self.schema}; PRAGMA user_version = {self.format}")
        # Reads have their own connection, so that a request never waits for a write to reach the disk.
        self._reader, self._reading = (self._connect(path), Lock()) if path else (self._writer, self._writing)

    def _connect(self, path: Path | None) -> Any:
        connection = apsw.Connection(str(path.absolute()) if path else "")
        connection.set_busy_timeout(self.patience)
        connection.execute(f"PRAGMA synchronous = {self.synchronous if path else 'OFF'}; PRAGMA fullfsync = ON")
        connection.execute("PRAGMA secure_delete = ON").fetchall()  # so that erasing leaves nothing in the file
        return connection

    @contextmanager
    def transaction(self) -> Iterator[Any]:
        with self._writing:
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield self._writer
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")

    def rows(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._reading:
            return list(self._reader.execute(query, values).fetchall())

    def noted(self, name: str) -> int:
        """A number that is kept beside the rows; 0 until it is set."""
        return next((int(value) for (value,) in self.rows("SELECT value FROM notes WHERE name = ?", [name])), 0)

    @staticmethod
    def note(connection: Any, name: str, value: int) -> None:
        connection.execute("REPLACE INTO notes VALUES (?, ?)", [name, value])

    def flush(self) -> bool:
        """Bring all that was committed into the main file, and empty the write-ahead log. Returns whether it could."""
        with self._writing:
            return not self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]

    def copy_to(self, path: Path) -> None:
        """As of one moment, while others go on writing."""
        with (
            self._reading,
            closing(apsw.Connection(str(path))) as copy,
            copy.backup("main", self._reader, "main") as job,
        ):
            job.step()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
