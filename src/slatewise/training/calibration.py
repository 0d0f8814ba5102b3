"""Turning a ranker's logits into probabilities that match what happens (Platt, 1999)."""

import numpy as np
from scipy.optimize import minimize

from slatewise.core.arrays import Array
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse
from slatewise.features.computing import compute
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.features.table import Examples
from slatewise.funnel.runner import Funnel
from slatewise.rank.ranker import Ranker, logit, sigmoid
from slatewise.training.backtest import Backtest

SLOPES = (0.05, 20)  # always positive, so that calibration never changes a label's order
PROBES = 20  # random items for each request


def platt(logits: Array, labels: Array, slope: float | None = None) -> tuple[float, float]:
    """The slope, unless it is given, and the shift that minimise the log loss."""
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


def calibrated(ranker: Ranker, sample: Examples, slopes: list[float] | None = None) -> Ranker:
    """Give `slopes` when the ranker has trained on the sample, which would make it look too sure."""
    logits = ranker.logits(sample.features)
    lines = [
        platt(logits[:, label], sample.labels[:, label], slopes[label] if slopes else None)
        for label in range(len(ranker.value))
    ]
    return ranker.changed(slopes=[slope for slope, _ in lines], shifts=[shift for _, shift in lines])


def with_remote_shifts(ranker: Ranker, funnel: Funnel, backtest: Backtest, requests: int) -> Ranker:
    """A ranker taught on shortlists overrates all other items. Match its mean on those to their true rate."""
    catalogue = backtest.before.catalogue()

    def totals(context: Context, part: Outcomes) -> Array:
        items = np.random.default_rng(0).choice(catalogue, PROBES * len(context))
        probes = Candidates(*Sparse.of(PROBES * np.arange(len(context) + 1), items))
        described, remote = funnel.described(context, probes, impressions=False)
        predicted = ranker.chances(compute(context, described, ranker.plan))[remote].sum(axis=0)
        missed = funnel.described(context, part.items, impressions=False)[1] & np.isin(part.items.items, catalogue)
        return np.array([part.labels[missed].sum(axis=0), predicted * len(catalogue) / PROBES])

    actual, predicted = np.sum(backtest.each(backtest.choices.first(requests), totals), axis=0)
    return ranker.changed(remote_shifts=np.log((actual + 1) / (predicted + 1)).tolist())
