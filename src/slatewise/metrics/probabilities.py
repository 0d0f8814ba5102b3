"""How good predicted probabilities are."""

import numpy as np

from slatewise.core.arrays import Array, Doubles, run_starts

TINY = 1e-7


def auc_of_groups(groups: Array, scores: Array, labels: Array) -> tuple[Doubles, Doubles]:
    """The AUC and size of each group that has both outcomes. A tie counts half, whatever the row order."""
    order = np.lexsort([scores, groups])
    groups, scores, labels = groups[order], scores[order], labels[order].astype(np.float64)
    group, tie = run_starts(groups).cumsum() - 1, run_starts(groups, scores).cumsum() - 1
    ranks = np.arange(len(order)) - group.searchsorted(group) + 1.0
    ranks = (np.bincount(tie, ranks) / np.bincount(tie))[tie]
    sizes, positives = np.bincount(group), np.bincount(group, labels)
    pairs = positives * (sizes - positives)
    wins = np.bincount(group, ranks * labels) - positives * (positives + 1) / 2
    return wins[pairs > 0] / pairs[pairs > 0], sizes[pairs > 0].astype(np.float64)


def auc(scores: Array, labels: Array) -> float:
    """The chance that a positive outscores a negative; NaN with only one class."""
    return user_auc(np.zeros(len(scores)), scores, labels)[0]


def user_auc(users: Array, scores: Array, labels: Array) -> tuple[float, float]:
    """AUC within each user, weighted by their rows (GAUC), and its standard error."""
    aucs, sizes = auc_of_groups(users, scores, labels)
    if not len(aucs):
        return np.nan, np.nan
    mean = float(np.average(aucs, weights=sizes))
    return mean, float(np.linalg.norm(sizes * (aucs - mean)) / sizes.sum()) if len(aucs) > 1 else np.nan


def auc_error(users: Array, scores: Array, labels: Array, others: Array | None = None) -> float:
    """The standard error of the AUC, or of its lead over that of other scores, with users as the unit."""
    if labels.all() or not labels.any():
        return np.nan
    influence = _influence(scores, labels) - (0 if others is None else _influence(others, labels))
    return float(np.linalg.norm(np.bincount(np.unique(users, return_inverse=True)[1], influence)))


def _influence(scores: Array, labels: Array) -> Doubles:
    """Of each row on the AUC (DeLong's method)."""
    happened = labels > 0
    positives, negatives = np.sort(scores[happened]), np.sort(scores[~happened])

    def beaten(others: Array) -> Doubles:
        return np.asarray(
            (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / 2 / len(others)
        )

    wins = np.where(happened, beaten(negatives), 1 - beaten(positives))
    return np.asarray((wins - wins[happened].mean()) / np.where(happened, len(positives), len(negatives)))


def log_losses(chances: Array, labels: Array) -> Doubles:
    """Each row's log loss."""
    chances = np.clip(chances.astype(np.float64), TINY, 1 - TINY)
    return np.asarray(-labels * np.log(chances) - (1 - labels) * np.log(1 - chances))


def explained(predicted: Array, actual: Array) -> Doubles:
    """For each row of an amount, a figure whose mean is the share of the variance that is explained."""
    actual = actual.astype(np.float64)
    return np.asarray(1 - (predicted - actual) ** 2 / (actual.var() or np.nan))


def calibration(chances: Array, labels: Array, bins: int = 10) -> list[dict[str, float]]:
    """Predicted and actual rates in bins of about equal size, lowest predictions first."""
    edges = np.unique(np.quantile(chances, np.linspace(0, 1, bins + 1)[1:-1]))
    placed = edges.searchsorted(chances)
    rows, predicted, actual = (np.bincount(placed, weights) for weights in (None, chances, labels))
    return [
        {"rows": int(count), "predicted": float(mean / count), "actual": float(rate / count)}
        for count, mean, rate in zip(rows, predicted, actual, strict=True)
        if count
    ]
