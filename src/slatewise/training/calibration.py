"""Turning a ranker's logits into probabilities that match what happens."""

from collections.abc import Sequence

import numpy as np

from slatewise.core.arrays import Array
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse
from slatewise.features.computing import compute
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.features.table import Examples
from slatewise.funnel.runner import Funnel
from slatewise.rank.logistic import isotonic, platt
from slatewise.rank.ranker import Ranker
from slatewise.training.backtest import Backtest

PROBES = 20  # random items for each request


def calibrated(ranker: Ranker, sample: Examples, bends: bool = False, like: Ranker | None = None) -> Ranker:
    """A ranker that has trained on the sample looks too sure there. It keeps all but the level of one `like` it."""
    logits, sample = ranker.logits(sample.features), sample.as_odds(ranker.units or ())
    answers = list(zip(sample.labels.T, sample.counts.T, strict=True))
    knots = like.knots if like else None
    if bends and len(sample):
        knots = [isotonic(column, *own) for column, own in zip(logits.T, answers, strict=True)]
    ranker = ranker.changed(knots=knots)
    slopes: Sequence[float | None] = (like and like.slopes) or [None] * len(answers)
    lines = [
        platt(column, labels, slope, weights)
        for column, (labels, weights), slope in zip(ranker.bent(logits).T, answers, slopes, strict=True)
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
