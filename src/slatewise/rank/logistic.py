"""Between logits and probabilities."""

import numpy as np

from slatewise.core.arrays import Array, Floats

SLOPES = (0.05, 20)  # always positive, so that scaling never changes a label's order


def sigmoid(logits: Array) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -30, 30))), np.float32)


def logit(chances: Array) -> Floats:
    chances = np.clip(chances, 1e-6, 1 - 1e-6)
    return np.asarray(np.log(chances / (1 - chances)), np.float32)


def platt(logits: Array, labels: Array, slope: float | None = None) -> tuple[float, float]:
    """The slope, unless it is given, and the shift that minimise the log loss (Platt, 1999)."""
    from scipy.optimize import minimize

    happened = labels.sum()
    targets = np.where(labels > 0, (happened + 1) / (happened + 2), 1 / (len(labels) - happened + 2))
    centre = float(logits.mean(dtype=np.float64))
    centred = logits.astype(np.float64) - centre

    def loss(line: Array) -> tuple[float, Array]:
        scaled = line[0] * centred + line[1]
        errors = sigmoid(scaled) - targets
        total = (np.logaddexp(0, scaled) - targets * scaled).sum() + (line[0] - 1) ** 2
        return total, np.array([(errors * centred).sum() + 2 * (line[0] - 1), errors.sum()])

    start, bounds = [slope or 1, logit(targets.mean())], [(slope, slope) if slope else SLOPES, (None, None)]
    best_slope, shift = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(best_slope), float(shift - best_slope * centre)
