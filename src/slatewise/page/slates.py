"""Choosing a slate for a user who takes one item of it, or none, in proportion to their appeal (Ie et al., 2019).

Taking nothing has an appeal of 1. A slate is worth the mean of its items' values and that of nothing, by their appeals.
"""

import numpy as np

from slatewise.core.arrays import Doubles, Ints, compiled

METHODS = ("top-k", "greedy", "exact")
TOP_K, GREEDY, EXACT = range(3)


@compiled
def _worth(appeals: Doubles, values: Doubles, nothing: float, slate: Ints) -> float:
    return float((nothing + (appeals[slate] * values[slate]).sum()) / (1 + appeals[slate].sum()))


@compiled
def _greedy(appeals: Doubles, values: Doubles, nothing: float, k: int) -> Ints:
    slate, left = np.empty(min(k, len(appeals)), np.int64), np.ones(len(appeals), np.bool_)
    top, bottom = nothing, 1.0
    for place in range(len(slate)):
        best = np.argmax(np.where(left, (top + appeals * values) / (bottom + appeals), -np.inf))
        slate[place], left[best] = best, False
        top, bottom = top + appeals[best] * values[best], bottom + appeals[best]
    return slate


@compiled
def _chosen(appeals: Doubles, values: Doubles, nothing: float, k: int, method: int) -> tuple[Doubles, float]:
    """An item adds `appeal * (value - z)` to a slate worth `z`. The best by that raise `z`, until it is exact."""
    slate = _greedy(appeals, values, nothing, k) if method == GREEDY else np.argsort(-appeals * values)[:k]
    worth = _worth(appeals, values, nothing, slate)
    while method == EXACT:
        better = _worth(appeals, values, nothing, np.argsort(appeals * (worth - values))[:k])
        if better <= worth:
            break
        worth = better
    priorities = appeals * (values - worth * (method != TOP_K))
    if method == GREEDY:
        priorities[slate] = priorities.max() + len(slate) - np.arange(len(slate))
    return priorities, worth


@compiled
def _of_each(
    offsets: Ints, appeals: Doubles, values: Doubles, nothings: Doubles, sizes: Ints, method: int
) -> tuple[Doubles, Doubles]:
    priorities, worths = np.empty(len(appeals)), np.zeros(len(sizes))
    for request in np.flatnonzero(offsets[1:] > offsets[:-1]):
        start, stop = offsets[request], offsets[request + 1]
        priorities[start:stop], worths[request] = _chosen(
            appeals[start:stop], values[start:stop], nothings[start], sizes[request], method
        )
    return priorities, worths


def slate_priorities(
    offsets: Ints, appeals: Doubles, values: Doubles, nothings: Doubles, k: int | Ints, method: str
) -> tuple[Doubles, Doubles]:
    """For each candidate a priority, such that a list's highest `k` are its slate; and each slate's worth."""
    sizes = np.zeros(len(offsets) - 1, np.int64) + k
    return _of_each(offsets, appeals, values, nothings, sizes, METHODS.index(method))
