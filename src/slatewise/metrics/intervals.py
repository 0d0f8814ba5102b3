"""Figures with their uncertainty."""

import math

import numpy as np

from slatewise.core.arrays import Array

Estimate = dict[str, float | None]

Z = 1.959964  # for 95%


def estimate(value: float, error: float) -> Estimate:
    """A value with its 95% interval. What cannot be measured is None."""
    figures = {"value": value, "low": value - Z * error, "high": value + Z * error}
    return {name: round(figure, 5) if math.isfinite(figure) else None for name, figure in figures.items()}


def mean(values: Array, units: Array | None = None) -> Estimate:
    """The mean of the values. Those of one unit, such as a user, may be correlated."""
    if not len(values):
        return estimate(math.nan, math.nan)
    centre = float(values.mean())
    residuals: Array = values - centre
    if units is not None:
        residuals = np.bincount(np.unique(units, return_inverse=True)[1], residuals)
    count = len(residuals)
    spread = math.sqrt(count / (count - 1)) if count > 1 else math.nan
    return estimate(centre, float(np.linalg.norm(residuals)) * spread / len(values))
