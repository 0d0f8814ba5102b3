"""The record of one batch's way down the funnel."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from slatewise.core.arrays import Mask
from slatewise.core.candidates import Candidates
from slatewise.page.placing import Drawn

log = logging.getLogger("slatewise")


@dataclass
class Trace:
    strict: bool = True  # whether a failing stage fails the batch; when serving, most only degrade it
    channels: dict[str, Candidates] = field(default_factory=dict)  # each one's own list
    stages: dict[str, Candidates] = field(default_factory=dict)  # what was left after each
    ordered: Candidates | None = None  # the whole shortlist, as ranked
    dropped: dict[str, Mask] = field(default_factory=dict)  # by filter, over the recalled candidates
    searched: Mask = field(default_factory=lambda: np.zeros(0, np.bool_))  # requests answered as searches
    partial: Mask = field(default_factory=lambda: np.zeros(0, np.bool_))  # searches that matched only some words
    draws: list[Drawn] = field(default_factory=list)  # of each page, where exploration is on
    seconds: dict[str, float] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)

    @contextmanager
    def step(self, name: str, essential: bool = False) -> Iterator[None]:
        """Time a step. If it fails and can be done without, note that and carry on after it."""
        started = perf_counter()
        try:
            yield
        except Exception:
            if essential or self.strict:
                raise
            log.exception("%s failed, and the request went on without it", name)
            self.failed.append(name)
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + perf_counter() - started
