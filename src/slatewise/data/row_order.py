"""Times for a log that has none: each user's last row is at 0 and the one before at -STEP.

A cut in time then holds out each user's last rows, and nothing else needs to know the difference.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from slatewise.core.arrays import Array, Codes, Ints, Mask, count_within, group_numbers, run_starts
from slatewise.core.units import HOUR
from slatewise.data.table import Column
from slatewise.data.vocabulary import ranks

STEP = HOUR
LEAST_STEPS = 100  # to tell a sorted export by


def as_times(users: Codes, pages: Array, order: Ints) -> Ints:
    """`order` lists the rows, earliest first. Those of one page (from 0; -1 for none) happen together."""
    times = np.empty(len(users), np.int64)
    times[order[::-1]] = -STEP * count_within(users[order[::-1]])
    groups = group_numbers([users, pages])
    first = np.zeros(groups.max() + 1, np.int64)
    np.minimum.at(first, groups, times)
    return np.where(pages >= 0, first[groups], times)


def of_lone_rows(flags: Mapping[str, Mask], count: int, notes: list[str]) -> Ints:
    """For rows with no user. If a label's values stand together, the file was sorted, and its order is no clock."""
    order = np.arange(count)
    for label, happened in flags.items():
        if run_starts(happened).sum() - 1 < 0.2 * happened.sum() * (1 - happened.mean()):
            notes.append(f"the rows are sorted by {label}, not by time, so they are taken in a random order")
            order = np.random.default_rng(0).permutation(count)
            break
    return STEP * (order + 1 - count)


def implied_pages(users: Codes, shown: Mask) -> Ints:
    """A run of impressions with the actions that follow it, so that no cut falls between the two."""
    order = users.argsort(kind="stable")
    pages = np.empty(len(users), np.int64)
    pages[order] = (run_starts(users[order], shown[order]) & shown[order]).cumsum()
    return pages


def sorted_by(users: Codes, items: Column, others: Mapping[str, Array]) -> str | None:
    """What each user's rows were sorted by, if anything: then their order is the export's, and not a clock."""
    order, by_text = users.argsort(kind="stable"), ranks(items)
    by_number = group_numbers([by_text, pc.utf8_length(items).to_numpy()])
    moves: list[tuple[str, Array]] = [("item", by_text), ("item", by_number), *others.items()]
    steps = [(name, np.diff(values[order].astype(np.float64))[np.diff(users[order]) == 0]) for name, values in moves]
    if any(np.count_nonzero(step == 1) > len(step) / 2 for _, step in steps[:2]):
        return None  # one item after the next, as episodes are watched
    for name, step in steps:
        fewer, more = sorted([np.count_nonzero(step > 0), np.count_nonzero(step < 0)])
        if more >= LEAST_STEPS and fewer < more / 200:
            return name
    return None
