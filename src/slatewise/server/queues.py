"""Work that waits its turn on the event loop. What has gathered is done together, and no queue grows without bound."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from time import monotonic
from typing import ClassVar, Generic, NamedTuple, TypeVar

from fastapi import HTTPException

from slatewise.data.journal import Entry, Journal
from slatewise.funnel.feeds import Ask, Feed
from slatewise.funnel.recommender import Recommender
from slatewise.funnel.trace import log

Job = TypeVar("Job")
Result = TypeVar("Result")

HURRY_AFTER, GIVE_UP_AFTER = 0.25, 2.0  # seconds in the queue


def overloaded() -> HTTPException:
    return HTTPException(503, "The server is overloaded, and did nothing with this. Retry.", {"Retry-After": "1"})


class Waiting(NamedTuple, Generic[Job, Result]):
    job: Job
    since: float
    done: asyncio.Future[Result]


class Queue(ABC, Generic[Job, Result]):
    longest: ClassVar[int]
    together: ClassVar[int]

    def __init__(self) -> None:
        self._waiting: asyncio.Queue[Waiting[Job, Result]] = asyncio.Queue(self.longest)

    @abstractmethod
    async def work(self, jobs: list[Job], waited: float) -> Sequence[Result | Exception]: ...

    async def submit(self, job: Job) -> Result:
        if self._waiting.full():
            raise overloaded()
        done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait(Waiting(job, monotonic(), done))
        return await done

    async def run(self) -> None:
        while True:
            batch = [await self._waiting.get()]
            batch += [self._waiting.get_nowait() for _ in range(min(self._waiting.qsize(), self.together - 1))]
            results = await self.work([own.job for own in batch], monotonic() - batch[0].since)
            for (_, _, done), result in zip(batch, results, strict=True):
                if not done.cancelled():
                    done.set_exception(result) if isinstance(result, Exception) else done.set_result(result)
            await asyncio.sleep(0)  # so that replies go out, and new arrivals are counted


class Writer(Queue[Sequence[Entry], int]):
    """Group commit. A job's result is how many of its entries were new, and comes once they are on disk."""

    longest, together = 256, 256

    def __init__(self, journal: Journal) -> None:
        super().__init__()
        self._journal = journal

    async def work(self, jobs: list[Sequence[Entry]], waited: float) -> Sequence[int | Exception]:
        try:
            return await asyncio.to_thread(self._journal.append, jobs)
        except Exception as error:
            log.exception("The live log could not be written")
            return [error] * len(jobs)


class Desk(Queue[Ask, Feed]):
    """Requests that have waited long are answered in a hurry, and after that not at all."""

    longest, together = 512, 32

    def __init__(self, model: Callable[[], Recommender]) -> None:
        super().__init__()
        self._model = model

    async def work(self, jobs: list[Ask], waited: float) -> Sequence[Feed | Exception]:
        if waited > GIVE_UP_AFTER:
            return [overloaded() for _ in jobs]
        try:
            return self._model().answer(jobs, hurry=waited > HURRY_AFTER)
        except Exception as error:  # one request's fault must not fail the others
            return [error] if len(jobs) == 1 else [(await self.work([job], waited))[0] for job in jobs]
