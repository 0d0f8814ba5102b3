"""Shaping examples as a learner asks: weights, sampled negatives, and slots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slatewise.core.errors import unknown
from slatewise.data.names import is_measure
from slatewise.features.table import Examples
from slatewise.rank.ranker import Learner
from slatewise.rank.value import attribute_named, by_label


def shaped(examples: Examples, learner: Learner, labels: Sequence[str], seed: int) -> Examples:
    """Calibration on a fair sample undoes what this does to the rates."""
    examples = weighted(examples, by_label(learner.weights, labels, "weigh"), labels)
    if learner.negatives:
        examples = thinned(examples, learner.negatives, labels, seed)
    return examples if learner.position else replace(examples, slots=None)


def weighted(examples: Examples, given: dict[str, float | str], labels: Sequence[str]) -> Examples:
    """A number multiplies every loss of the rows that have the label.

    An item's attribute, such as its price, weighs the label's own positives by `log(1 + price)`, as in PE-LTR.
    """
    if not given:
        return examples
    weights, features = examples.counts.copy(), examples.features
    numbers = {name.removeprefix("item."): name for name in features.names(categories=False) if ":" not in name}
    for label, weight in given.items():
        happened = examples.labels[:, labels.index(label)] > 0
        if not isinstance(weight, str):
            weights[happened] *= weight
        elif name := attribute_named(weight, numbers):
            amounts = np.nan_to_num(features.flat(numbers[name]), nan=np.e - 1).clip(0)
            weights[happened, labels.index(label)] *= np.log1p(amounts[happened])
        else:
            raise unknown("number to weigh by", weight, numbers)
    return replace(examples, weights=weights)


def thinned(examples: Examples, negatives: float, labels: Sequence[str], seed: int) -> Examples:
    """With about so many rows in which nothing happened for each in which something did.

    A label's negatives that stay because another label happened are weighted down to the sampling rate. Every
    label's odds then rise by one factor, which a shift of its logit undoes exactly. Amounts are weighted back.
    """
    flags = np.array([not is_measure(label) for label in labels])
    positive = np.count_nonzero(examples.labels[:, flags], axis=1) > 0
    rate = float(negatives * positive.sum() / max((~positive).sum(), 1))
    if not 0 < rate < 1:
        return examples
    spared = positive[:, None] & ((examples.labels == 0) | ~flags)
    examples = replace(examples, weights=examples.counts * np.where(spared, np.float32(rate), np.float32(1)))
    return examples.where(positive | (np.random.default_rng(seed).random(len(examples)) < rate))
