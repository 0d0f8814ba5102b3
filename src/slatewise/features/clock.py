"""The clock that ages and decays are measured on. It stops while nothing happens.

A log that ends in 2011 and gets one event today would otherwise have all its trends decayed to nothing.
"""

from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Doubles, Ints, compiled
from slatewise.core.units import DAY

LONGEST_SILENCE = DAY


class Clock(NamedTuple):
    stops: Ints  # when it stopped; the last is when it will stop if nothing more happens
    restarts: Ints  # the event that ended each silence
    skipped: Ints  # all the time skipped before each stop

    @classmethod
    def starting(cls, time: int) -> "Clock":
        return cls(np.array([time + LONGEST_SILENCE]), np.zeros(0, np.int64), np.zeros(1, np.int64))

    def after(self, times: Ints) -> "Clock":
        """The clock once these events have arrived. No earlier reading changes, even for a late event."""
        stops = np.maximum.accumulate(np.concatenate([self.stops[-1:], times + LONGEST_SILENCE]))
        silent = np.flatnonzero(times > stops[:-1])
        skipped = self.skipped[-1] + (times[silent] - stops[silent]).cumsum()
        return Clock(
            np.concatenate([self.stops[:-1], stops[silent], stops[-1:]]),
            np.concatenate([self.restarts, times[silent]]),
            np.concatenate([self.skipped, skipped]),
        )

    def days(self, times: Ints) -> Doubles:
        return _days(np.ascontiguousarray(times, np.int64), *self)


@compiled
def _days(times: Ints, stops: Ints, restarts: Ints, skipped: Ints) -> Doubles:
    days = np.empty(len(times))
    for row, time in enumerate(times):
        silences = np.searchsorted(restarts, time, "right")
        days[row] = (min(time, stops[silences]) - skipped[silences]) / DAY
    return days
