"""What another policy would have earned, from the rewards of a policy whose chances were logged."""

from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Array, Doubles, Ints

ESTIMATORS = ("IPS", "self-normalised", "doubly robust")


class Decisions(NamedTuple):
    """A row for each slot of each page. An item's reward is taken to depend on its slot, and not on its neighbours."""

    pages: Ints  # numbered from 0
    slots: Ints
    rewards: Doubles
    weights: Doubles  # the other policy's chance of the logged item there, over the logged chance
    predicted: Doubles  # by any model: the logged item's reward
    expected: Doubles  # by the same: the other policy's reward there

    def by_page(self, values: Array) -> Doubles:
        return np.asarray(np.bincount(self.pages, values))

    def terms(self) -> dict[str, Doubles]:
        """For each estimator, a number for each page. Their mean is the estimate, and their spread gives its error.

        Each slot is normalised apart. That estimate is a ratio, so its terms are the first-order ones.
        """
        slots, weighted = self.slots, self.weights * self.rewards
        totals = np.bincount(slots, self.weights).clip(1e-30)
        means, scales = np.bincount(slots, weighted) / totals, np.bincount(slots) / totals
        normalised = means[slots] + scales[slots] * self.weights * (self.rewards - means[slots])
        robust = self.expected + self.weights * (self.rewards - self.predicted)
        return dict(zip(ESTIMATORS, map(self.by_page, (weighted, normalised, robust)), strict=True))

    @property
    def effective_rewards(self) -> float:
        """How many rewards of equal weight would say as much as these do."""
        weighted = np.abs(self.weights * self.rewards)
        return float(weighted.sum() ** 2 / (weighted**2).sum()) if weighted.any() else 0.0
