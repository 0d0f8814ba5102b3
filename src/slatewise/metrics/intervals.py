"""Figures with their uncertainty."""

import math
from collections.abc import Callable

import numpy as np

from slatewise.core.arrays import Array

Estimate = dict[str, float | None]

Z = 1.959964  # for 95%


def estimate(value: float, error: float, scale: Callable[[float], float] = float) -> Estimate:
    """A value with its 95% interval, each passed through `scale`. What cannot be measured is None."""
    figures = {"value": scale(value), "low": scale(value - Z * error), "high": scale(value + Z * error)}
    return {name: round(figure, 5) if math.isfinite(figure) else None for name, figure in figures.items()}


def mean(values: Array, units: Array | None = None) -> Estimate:
    """The mean of the values. Those of one unit, such as a user, may be correlated."""
    if units is None:
        return estimate(*ratio(values, np.ones(len(values))))
    numbers = np.unique(units, return_inverse=True)[1]
    return estimate(*ratio(np.bincount(numbers, values), np.bincount(numbers)))


def ratio(tops: Array, bottoms: Array) -> tuple[float, float]:
    """The ratio of two sums over independent units, and its standard error by the delta method."""
    count, total = len(tops), float(bottoms.sum())
    if not total:
        return math.nan, math.nan
    centre = float(tops.sum(dtype=np.float64)) / total
    spread = math.sqrt(count / (count - 1)) if count > 1 else math.nan
    return centre, float(np.linalg.norm(tops - centre * bottoms)) * spread / total
