"""Rows sorted by key and time: the one index behind histories, counts and attributes as they were."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Doubles, Floats, Ints, compiled, run_starts

HALF_LIVES = (1.0, 7.0, 30.0, 180.0, np.inf)  # days; the last makes a plain count
RATES = 1 / np.array(HALF_LIVES)


@compiled
def _before(keys: Ints, offsets: Ints, times: Ints, key: int, time: int) -> tuple[int, int]:
    """The span of the key's rows that lie strictly before the time."""
    place = np.searchsorted(keys, key)
    if place == len(keys) or keys[place] != key:
        return 0, 0
    start, stop = offsets[place], offsets[place + 1]
    if times[stop - 1] < time:  # always so when serving
        return start, stop
    return start, start + np.searchsorted(times[start:stop], time)


@compiled
def _spans(keys: Ints, offsets: Ints, times: Ints, asked: Ints, at: Ints) -> tuple[Ints, Ints]:
    starts, stops = np.empty(len(asked), np.int64), np.empty(len(asked), np.int64)
    for row in range(len(asked)):
        starts[row], stops[row] = _before(keys, offsets, times, asked[row], at[row])
    return starts, stops


@compiled
def _overwrite(
    values: Doubles,
    set_at: Ints,
    asked: Ints,
    at: Ints,
    column: Doubles,
    keys: Ints,
    offsets: Ints,
    times: Ints,
    rows: Ints,
) -> None:
    for row in range(len(asked)):
        start, stop = _before(keys, offsets, times, asked[row], at[row])
        if stop > start and times[stop - 1] >= set_at[row]:
            values[row], set_at[row] = column[rows[stop - 1]], times[stop - 1]


class Timeline(NamedTuple):
    keys: Ints  # distinct, sorted
    offsets: Ints
    times: Ints  # sorted within each key
    rows: Ints  # where each came from

    @classmethod
    def of(cls, keys: Ints, times: Ints, rows: Ints) -> "Timeline":
        """Index the given rows of the two columns. Equal times keep their order."""
        rows = rows[times[rows].argsort(kind="stable")]
        rows = rows[keys[rows].argsort(kind="stable")]
        starts = np.flatnonzero(run_starts(keys[rows]))
        return cls(keys[rows[starts]].astype(np.int64), np.append(starts, len(rows)), times[rows], rows)

    def before(self, keys: Ints, times: Ints) -> tuple[Ints, Ints]:
        """For each key, where its rows strictly before the time start and stop."""
        return _spans(self.keys, self.offsets, self.times, keys.astype(np.int64, copy=False), times)

    def overwrite(self, values: Doubles, set_at: Ints, keys: Ints, times: Ints, column: Doubles) -> None:
        """Put in each key's last value in the column from strictly before its time, unless one was set later."""
        _overwrite(values, set_at, keys, times, column, *self)


@compiled
def _running_sums(offsets: Ints, days: Doubles, weights: Floats, rates: Doubles) -> Floats:
    sums = np.empty((len(days), len(rates)), np.float32)
    for key in range(len(offsets) - 1):
        for column in range(len(rates)):
            total, day = 0.0, days[offsets[key]]
            for row in range(offsets[key], offsets[key + 1]):
                total = total * np.exp2((day - days[row]) * rates[column]) + weights[row]
                sums[row, column], day = total, days[row]
    return sums


@compiled
def _add_decayed(
    totals: Floats,
    asked: Ints,
    at: Ints,
    today: Doubles,
    keys: Ints,
    offsets: Ints,
    times: Ints,
    days: Doubles,
    sums: Floats,
) -> None:
    for row in range(len(asked)):
        start, stop = _before(keys, offsets, times, asked[row], at[row])
        if stop > start:
            age = today[row] - days[stop - 1]
            for column in range(len(RATES)):
                totals[row, column] += sums[stop - 1, column] * np.exp2(np.float32(-age * RATES[column]))


class Tally(NamedTuple):
    """Each key's decayed total after each of its rows, so its total at any time is one look-up."""

    keys: Ints
    offsets: Ints
    times: Ints
    days: Doubles
    sums: Floats  # [rows, half-lives]

    @classmethod
    def of(cls, keys: Ints, times: Ints, weights: Floats, days: Callable[[Ints], Doubles]) -> "Tally":
        line = Timeline.of(keys, times, np.flatnonzero(weights))
        read = days(line.times)
        sums = _running_sums(line.offsets, read, weights[line.rows], RATES)
        last = np.append(line.times[1:] != line.times[:-1], True)[: len(read)]  # of simultaneous rows
        last[line.offsets[1:] - 1] = True
        kept = np.flatnonzero(last)
        return cls(line.keys, kept.searchsorted(line.offsets), line.times[kept], read[kept], sums[kept])

    def add_to(self, totals: Floats, keys: Ints, times: Ints, today: Doubles) -> None:
        """Add each key's totals from strictly before its time, decayed to `today`."""
        _add_decayed(totals, keys, times, today, *self)
