"""Compacting and retraining beside a server. Each runs as a process of its own, at a low priority."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from threading import Event, Thread
from time import time

from slatewise.funnel import directory, upkeep
from slatewise.funnel.directory import Pointer
from slatewise.funnel.trace import log

POLL, PAUSE = 1, 60  # seconds between looks, and after a failure


class Chores(Thread):
    def __init__(self, root: Path, retrain_hours: float | None) -> None:
        super().__init__(daemon=True)
        self.root, self.hours = root.absolute(), retrain_hours
        self._stopping, self._tried = Event(), (0.0, 0)  # when retraining last ended, and the journal as it began

    def run(self) -> None:
        journal, served = directory.open_logs(self.root)
        with closing(journal), closing(served):
            while not self._stopping.wait(POLL):
                try:
                    if upkeep.is_due(self.root, journal, served) and not self._did("compact"):
                        self._stopping.wait(PAUSE)
                    if self._is_stale(last := journal.last):
                        self._did("retrain")
                        self._tried = time(), last
                except Exception:
                    log.exception("The model directory could not be looked after")
                    self._stopping.wait(PAUSE)

    def _is_stale(self, last: int) -> bool:
        """A trial is left to run, and with nothing new there is nothing to learn."""
        if not self.hours or last == self._tried[1] or Pointer.read(self.root).trial:
            return False
        published = (self.root / directory.POINTER).stat().st_mtime
        return time() - max(published, self._tried[0]) >= 3_600 * self.hours

    def _did(self, command: str) -> bool:
        log.info("Starting to %s", command)
        arguments = [sys.executable, "-P", "-m", "slatewise", command, str(self.root)]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8") as process:
            os.setpriority(os.PRIO_PROCESS, process.pid, 19)
            while True:
                try:
                    lines = process.communicate(timeout=0.2)[0].splitlines()
                    break
                except subprocess.TimeoutExpired:
                    if self._stopping.is_set():
                        process.terminate()
        (log.warning if process.returncode else log.info)("%s ended: %s", command, " ".join(lines[-2:]) or "done")
        return not process.returncode

    def close(self) -> None:
        self._stopping.set()
        self.join()
