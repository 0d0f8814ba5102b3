"""Old rows of a live log, as Parquet files that are named for the positions they span."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from slatewise.core.errors import too_new
from slatewise.core.files import replacing

FORMAT = 1
SCHEMA = pa.schema({"position": pa.int64(), "user": pa.string(), "body": pa.string()}, {"format": str(FORMAT)})


class Archive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _files(self) -> Iterator[tuple[Path, int, int]]:
        for path in sorted(self.folder.glob("[0-9]*.parquet")):
            first, last = map(int, path.stem.split("-"))
            yield path, first, last

    def add(self, rows: Sequence[tuple[int, str | None, str]]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        table = pa.table(list(map(list, zip(*rows, strict=True))), schema=SCHEMA)
        _write(table, self.folder / f"{rows[0][0]:012}-{rows[-1][0]:012}.parquet")

    def bodies(self, first: int, last: int) -> dict[int, str]:
        """By position, both ends included."""
        found: dict[int, str] = {}
        for path in (path for path, start, stop in self._files() if start <= last and stop >= first):
            table = pq.read_table(path, filters=[("position", ">=", first), ("position", "<=", last)])
            if int(table.schema.metadata[b"format"]) > FORMAT:
                raise too_new(path)
            found.update(zip(table["position"].to_pylist(), table["body"].to_pylist(), strict=True))
        return found

    def remove(self, users: Mapping[str, int]) -> list[int]:
        """Each user's rows up to a position. Returns the positions that went."""
        names, limits, gone = pa.array(list(users), pa.string()), pa.array(list(users.values()), pa.int64()), []
        for path, *_ in self._files():
            keys = pq.read_table(path, columns=["position", "user"])
            theirs = pc.less_equal(keys["position"], limits.take(pc.index_in(keys["user"], names))).fill_null(False)
            if pc.any(theirs).as_py():
                gone += keys["position"].filter(theirs).to_pylist()
                _write(pq.read_table(path).filter(pc.invert(theirs)), path)
        return gone


def _write(table: Any, path: Path) -> None:
    with replacing(path) as draft:
        pq.write_table(table, draft, compression="zstd", row_group_size=5_000)
