"""Splitting a log by global time."""

from typing import NamedTuple

from slatewise.core.arrays import Ints

SHARE = 0.1  # of the events, in each window
LEAST_BEFORE = 0.25  # of the events, left before the first window


class Window(NamedTuple):
    start: int  # the cut-off: whatever is fitted for this window sees only earlier events
    end: int


def windows(times: Ints, most: int) -> list[Window]:
    """Up to `most` consecutive windows that end with the log, oldest first. Ties are never split."""
    found: list[Window] = []
    stop, end = len(times), int(times[-1]) + 1
    while len(found) < most:
        target = min(max(stop - round(SHARE * len(times)), 0), stop - 1)
        edges = (int(times.searchsorted(times[target], "left")), int(times.searchsorted(times[target], "right")))
        start = min((edge for edge in edges if edge < stop), key=lambda edge: abs(edge - target))
        if start < LEAST_BEFORE * len(times):
            break
        cutoff = int(times[start - 1]) + 1  # as when serving, "now" is just after the latest event
        found.insert(0, Window(cutoff, end))
        stop, end = start, cutoff
    return found
