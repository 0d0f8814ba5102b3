"""Keeping a worker on whatever its model directory names, with no request lost in between."""

import asyncio
import gc
from math import inf
from pathlib import Path
from time import monotonic

from slatewise.funnel import directory, recommender
from slatewise.funnel.directory import Pointer
from slatewise.funnel.recommender import Recommender
from slatewise.funnel.trace import log

POLL, RETRY = 0.2, 10  # seconds between looks, and before a swap that failed is tried again


def state_of(root: Path) -> object:
    """It changes with the versions in use, and with their checkpoints."""
    pointer = Pointer.read(root)
    return pointer, [directory.checkpoint_of(folder) for folder in pointer.folders(root)]


class Current:
    """A request reads `model` once, so one version gives its whole reply."""

    def __init__(self, model: Recommender, root: Path | None = None, state: object = None) -> None:
        """`state` is that of the directory just before the model was opened."""
        self.model, self.root, self._state = model, root, state

    async def run(self) -> None:
        again = inf
        while True:
            await asyncio.sleep(POLL)
            try:
                self.model.catch_up()  # or the first request after a lull would have it all to do
                if self.root and ((state := state_of(self.root)) != self._state or monotonic() > again):
                    self._state, again = state, monotonic() + RETRY
                    await self._swap(self.root)
                    again = inf
            except Exception:
                log.exception("The model directory could not be followed, so the version in use stays")
                self.model.failures["swap"] += 1
                await asyncio.sleep(5 * POLL)

    async def _swap(self, root: Path) -> None:
        old = self.model

        def ready() -> Recommender:
            model = recommender.opened(root, old.journal, old.served)
            model.check_feeds()
            model.warm_up()
            return model

        new = await asyncio.to_thread(ready)
        new.watchers, new.counts, new.failures = old.watchers, old.counts, old.failures
        self.model = new
        log.info("Now serving version %s", new.trained.version)
        asyncio.get_running_loop().call_soon(gc.collect)  # a model has cycles, and holds much
