"""Filling one page under limits on how many alike items a window may hold. Items are rows of one request's list."""

from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Codes, Ints, compiled

FREE = -1


class Limits(NamedTuple):
    types: Codes  # by row
    values: Codes  # [rules, rows], with -1 for none
    mosts: Ints  # by rule
    windows: Ints


@compiled
def _fits(row: int, page: Ints, slot: int, limits: Limits) -> bool:
    """In every window that takes in the slot, since a later one may hold a pin."""
    for rule in range(len(limits.mosts)):
        values, window = limits.values[rule], limits.windows[rule]
        for start in range(max(slot - window + 1, 0), slot + 1 if values[row] >= 0 else 0):
            alike = 0
            for other in page[start : start + window]:
                alike += other != FREE and values[other] == values[row]
            if alike >= limits.mosts[rule]:
                return False
    return True


@compiled
def filled(order: Ints, given: Ints, wanted: Codes, limits: Limits) -> Ints:
    """Each FREE slot takes the first row in the order of its `wanted` type that fits; if none does, the first."""
    page, used = given.copy(), np.zeros(len(limits.types), np.bool_)
    for slot in np.flatnonzero(given == FREE):
        best = FREE
        for row in order:
            if used[row] or (wanted[slot] != FREE and wanted[slot] != limits.types[row]):
                continue
            if not len(limits.mosts) or _fits(row, page, int(slot), limits):
                best = row
                break
            best = row if best == FREE else best
        if best != FREE:
            page[slot], used[best] = best, True
    return page


@compiled
def turns(pool: Ints, order: Ints, given: Ints, wanted: Codes, limits: Limits) -> Ints:
    """`[pool, slots]`: a page for each turn of the pool. Limits aside, each of its rows comes to each slot once."""
    pages = np.empty((len(pool), len(given)), np.int64)
    for turn in range(len(pool)):
        pages[turn] = filled(np.concatenate((pool[turn:], pool[:turn], order)), given, wanted, limits)
    return pages
