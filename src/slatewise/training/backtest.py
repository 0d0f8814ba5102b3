"""One window of the log, replayed: the funnel is fitted before it, and asked during it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from slatewise.core.arrays import Ints
from slatewise.core.batches import BATCH, in_batches
from slatewise.core.progress import SILENT, Progress
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes, choices
from slatewise.features.past import Past
from slatewise.features.windows import Window

Result = TypeVar("Result")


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
