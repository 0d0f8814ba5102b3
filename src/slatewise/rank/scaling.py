"""Numbers on one scale. Values come as `[numbers, count]`, and leave as `[count, numbers]`."""

from typing import Literal

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, compiled

Scaling = Literal["standard", "cdf", "min-max"]

QUANTILES = 32
SAMPLE = 200_000  # values that a scale is fitted on
MISSING = -2.0  # the others lie between -1 and 1, or when standardised mostly so
FURTHEST = 6  # of a standardised value


def _sample(values: Array) -> Array:
    sample = values[:: len(values) // SAMPLE + 1]
    sample = sample[np.isfinite(sample)]
    return np.asarray(sample if len(sample) else np.zeros(1))


def quantiles(values: Array) -> Array:
    return np.asarray(np.quantile(_sample(values), np.linspace(0, 1, QUANTILES + 1), method="nearest"))


def spread(values: Array) -> float:
    """The standard deviation, with the wildest thousandth at each end drawn in."""
    sample = _sample(values).astype(np.float64)
    return float(sample.clip(*np.quantile(sample, [0.001, 0.999], method="nearest")).std() or sample.std() or 1)


@compiled
def _rank(values: Floats, edges: Floats, scaled: Floats, buckets: Codes) -> None:
    """Where each value `[numbers, count]` lies in its distribution: as a number, and as a bucket from 1."""
    last = edges.shape[1] - 1
    for place in range(values.shape[1]):
        for column in range(len(values)):
            value, edge = values[column, place], edges[column]
            if np.isnan(value):
                scaled[place, column], buckets[place, column] = MISSING, 0
                continue
            below = equal = 0
            for quantile in range(last + 1):  # few enough that counting beats searching
                below += edge[quantile] < value
                equal += edge[quantile] == value
            if equal:
                position = below + (equal - 1) / 2
            elif 0 < below <= last:
                position = below - (edge[below] - value) / (np.float64(edge[below]) - edge[below - 1])
            else:
                position = min(below, last)
            scaled[place, column], buckets[place, column] = 2 * position / last - 1, 1 + min(below, last)


def ranked(values: Floats, edges: Floats) -> tuple[Floats, Codes]:
    scaled, buckets = np.empty(values.shape[::-1], np.float32), np.empty(values.shape[::-1], np.int32)
    _rank(values, edges, scaled, buckets)
    return scaled, buckets


def standardised(values: Floats, edges: Floats, spreads: Floats) -> Floats:
    """The arcsinh of deviations from the median. Unlike a CDF it keeps tails apart, and a cluster together."""
    with np.errstate(over="ignore"):
        scaled = np.arcsinh((values - edges[:, QUANTILES // 2, None]) / spreads[:, None]).clip(-FURTHEST, FURTHEST)
    scaled[np.isnan(scaled)] = MISSING
    return np.ascontiguousarray(scaled.T)


def between_extremes(values: Floats, edges: Floats) -> Floats:
    low, high = edges[:, 0].astype(np.float64), edges[:, -1]
    shares = ((values.T - low) / np.where(high > low, high - low, 1)).clip(0, 1)
    return np.ascontiguousarray(np.nan_to_num(2 * shares - 1, nan=MISSING), np.float32)


def powers(bounded: Floats) -> list[Floats]:
    """The square and the square root, of the value taken from 0 to 1 (Covington et al., 2016)."""
    shares = np.maximum(bounded + 1, 0) / 2
    return [np.where(bounded == MISSING, bounded, 2 * shares**power - 1) for power in (2, 0.5)]
