"""Progress, on standard error: bars in a terminal, plain lines in a log."""

import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

Step = TypeVar("Step")


class Progress:
    def __init__(self, shown: bool = True) -> None:
        # Markup is off because notes quote users' column names and ids.
        self.console = Console(stderr=True, quiet=not shown, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def note(self, text: str) -> None:
        self.console.print(text)

    def track(self, steps: Sequence[Step], title: str) -> Iterator[Step]:
        """Yield the steps under a bar, then leave one line with the time they took."""
        started = time.perf_counter()
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        hidden = self.console.quiet or not self.console.is_terminal
        with Bars(
            *columns, TimeElapsedColumn(), console=self.console, transient=True, disable=hidden, redirect_stdout=False
        ) as bars:
            task = bars.add_task(title, total=len(steps))
            for step in steps:
                yield step
                bars.advance(task)
        self.note(f"{title}: {time.perf_counter() - started:.1f} s")


SILENT = Progress(shown=False)
