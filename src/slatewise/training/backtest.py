"""One window of the log, replayed: the funnel is fitted before it, and asked during it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from slatewise.core.arrays import Ints
from slatewise.core.batches import BATCH, in_batches
from slatewise.core.progress import SILENT, Progress
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes, choices
from slatewise.features.past import EVERYTHING, Past
from slatewise.features.windows import Window

Result = TypeVar("Result")

COLD_SHARE = 0.2  # of the other half
LEAST_WEIGHT = 0.1
BRIEF = 3  # events


@dataclass(frozen=True)
class Backtest:
    window: Window
    before: Past  # all that may be fitted on
    during: Past  # what requests read, each as of its own time
    choices: Outcomes  # in a random order, so any first few are a fair sample
    repeats: bool

    @classmethod
    def of(cls, past: Past, window: Window, labels: list[str], repeats: bool, seed: int) -> "Backtest":
        chosen = choices(past, window, labels, seed).shuffled(seed)
        return cls(window, past.until(window.start), past.until(window.end), chosen, repeats)

    @cached_property
    def weighed(self) -> Outcomes:
        """The choices to tune and teach on: with some strangers, and no kind of request drowning out the rest.

        A window can be mostly newcomers in their first sitting. Those who come back, and those who search, then
        still get half the say.
        """
        outcomes = self.choices.with_strangers()
        requests = outcomes.requests
        opening = (requests.times == self.window.start) & (np.asarray(requests.queries) == "")
        cold = opening & (self.before.count(requests.users, requests.times, "engaged") == 0)
        later = ~opening & (np.asarray(requests.queries) == "")
        weights, kept = np.ones(len(outcomes)), (~cold & ~later).sum()
        for kind, share in ((cold, COLD_SHARE), (later, 1 - COLD_SHARE)):
            weights[kind] = np.clip(share * kept / max(kind.sum(), 1), LEAST_WEIGHT, 1)
        weights *= len(weights) / max(weights.sum(), 1e-9)
        return replace(outcomes, weights=weights.astype(np.float32))

    @cached_property
    def lessons(self) -> Outcomes:
        """Those, with half the mid-visit requests forgetting all but their last few events.

        A log of whole baskets never shows a visitor with only a click or two.
        """
        requests, numbers = self.weighed.requests, np.arange(len(self.weighed))
        brief = (requests.times > self.window.start) & (np.asarray(requests.queries) == "") & (numbers % 2 == 1)
        remembered = np.where(brief, 1 + numbers // 2 % BRIEF, EVERYTHING)
        return replace(self.weighed, requests=replace(requests, remembered=remembered))

    def each(
        self,
        outcomes: Outcomes,
        work: Callable[[Context, Outcomes], Result],
        progress: Progress = SILENT,
        title: str = "",
        size: int = BATCH,
    ) -> list[Result]:
        """`work` for each batch of the outcomes' requests."""

        def batch(rows: Ints) -> Result:
            part = outcomes.take(rows)
            return work(Context(self.during, part.requests, self.repeats), part)

        return in_batches(batch, len(outcomes), progress, title, size)
