"""Group commit: whatever arrives while one write is reaching the disk goes into the next."""

import asyncio
import logging
from collections.abc import Sequence

from slatewise.data.journal import Entry, Journal

log = logging.getLogger("slatewise")


class Writer:
    """Lives on the event loop; only the write itself runs in a thread."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: list[tuple[Sequence[Entry], asyncio.Future[int]]] = []
        self._wake, self._open = asyncio.Event(), True

    async def write(self, entries: Sequence[Entry]) -> int:
        """How many of the entries were new. Returns only once they are on disk."""
        done = asyncio.get_running_loop().create_future()
        self._waiting.append((entries, done))
        self._wake.set()
        return int(await done)

    def close(self) -> None:
        """Let `run` end, after one last write."""
        self._open = False
        self._wake.set()

    async def run(self) -> None:
        while self._open or self._waiting:
            await self._wake.wait()
            if self._open:
                self._wake.clear()
            waiting, self._waiting = self._waiting, []
            if waiting:
                await self._commit(waiting)

    async def _commit(self, waiting: list[tuple[Sequence[Entry], asyncio.Future[int]]]) -> None:
        try:
            counts = await asyncio.to_thread(self._journal.append, [entries for entries, _ in waiting])
        except Exception as error:
            log.exception("The live log could not be written")
            for _, done in waiting:
                if not done.cancelled():
                    done.set_exception(error)
        else:
            for (_, done), count in zip(waiting, counts, strict=True):
                if not done.cancelled():
                    done.set_result(count)
