"""Between logits and probabilities."""

import numpy as np

from slatewise.core.arrays import Array, Floats

SLOPES = (0.05, 20)  # always positive, so that scaling never changes a label's order
POSITIVES_IN_A_BIN = 100


def sigmoid(logits: Array) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -30, 30))), np.float32)


def logit(chances: Array) -> Floats:
    chances = np.clip(chances, 1e-6, 1 - 1e-6)
    return np.asarray(np.log(chances / (1 - chances)), np.float32)


def platt(
    logits: Array, labels: Array, slope: float | None = None, weights: Array | None = None
) -> tuple[float, float]:
    """The slope, unless it is given, and the shift that minimise the log loss (Platt, 1999)."""
    from scipy.optimize import minimize

    counts = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    if not counts.any():
        return slope or 1, 0
    counts /= counts[counts > 0].mean()
    happened, centre = counts @ labels, float(np.average(logits, weights=counts))
    targets = labels * (happened + 1) / (happened + 2) + (1 - labels) / (counts.sum() - happened + 2)
    centred = logits.astype(np.float64) - centre

    def loss(line: Array) -> tuple[float, Array]:
        scaled = line[0] * centred + line[1]
        errors = counts * (sigmoid(scaled) - targets)
        total = (counts * (np.logaddexp(0, scaled) - targets * scaled)).sum() + (line[0] - 1) ** 2
        return total, np.array([(errors * centred).sum() + 2 * (line[0] - 1), errors.sum()])

    start = [slope or 1, logit(np.array(np.average(targets, weights=counts)))]
    bounds = [(slope, slope) if slope else SLOPES, (None, None)]
    best_slope, shift = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(best_slope), float(shift - best_slope * centre)


def isotonic(logits: Array, labels: Array, weights: Array) -> tuple[list[float], list[float]]:
    """The knots of a rising line from logits to true ones: the blocks that isotonic regression pools bins into."""
    from scipy.optimize import isotonic_regression

    bins = int(np.clip((labels * (weights > 0)).sum() // POSITIVES_IN_A_BIN, 1, 50))
    placed = np.unique(np.quantile(logits, np.linspace(0, 1, bins + 1)[1:-1])).searchsorted(logits)
    sums = np.array([np.bincount(placed, weights * column) for column in (1, logits, labels)])
    if not (sums := sums[:, sums[0] > 0]).size:
        return [0], [0]
    blocks = isotonic_regression(sums[2] / sums[0], weights=sums[0]).blocks[:-1]
    counts, total, happened = np.add.reduceat(sums, blocks, axis=1)
    return (total / counts).tolist(), np.maximum.accumulate(logit((happened + 0.5) / (counts + 1))).tolist()


def along(knots: tuple[list[float], list[float]], logits: Array) -> Array:
    """It never stays level, and goes on rising past the ends, so that no order is lost."""
    given, true = knots
    inside = logits.clip(given[0], given[-1])
    return np.asarray(np.interp(logits, given, true) + 0.5 * (logits - inside) + 0.01 * inside)
