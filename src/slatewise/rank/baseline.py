"""The probabilities that a ranker has to beat, and that `score` gives when there is no ranker."""

import numpy as np

from slatewise.core.arrays import Floats
from slatewise.features.table import FeatureTable
from slatewise.rank.logistic import logit
from slatewise.rank.ranker import Ranker


class Baseline(Ranker):
    """Each item's rate so far; or, with no impressions to make rates of, the blend of the channels."""

    name = "baseline"

    def logits(self, features: FeatureTable) -> Floats:
        if self.plan.impressions:
            return logit(np.stack([features.flat(f"item:{label} rate") for label in self.value], axis=1))
        return np.log(features.flat("recall:blend") + np.float32(0.01))[:, None].repeat(len(self.value), axis=1)
