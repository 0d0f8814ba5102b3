"""The probabilities that a ranker has to beat, and that `score` gives when there is no ranker."""

import numpy as np

from slatewise.core.arrays import Floats
from slatewise.features.table import FeatureTable
from slatewise.rank.logistic import logit
from slatewise.rank.ranker import Ranker


class Baseline(Ranker):
    """Each item's rate so far; or, with no impressions to make rates of, the blend of the channels.

    With no items either it is a constant, which calibration makes the mean.
    """

    name = "baseline"

    def logits(self, features: FeatureTable) -> Floats:
        if self.plan.rows:
            return np.zeros((len(features), len(self.value)), np.float32)
        if self.plan.impressions:
            columns = [
                np.log(features.flat(f"item:{label} mean").clip(0) / unit + 1e-6)
                if unit
                else logit(features.flat(f"item:{label} rate"))
                for label, unit in zip(self.value, self.units or [0] * len(self.value), strict=True)
            ]
            return np.stack(columns, axis=1)
        return np.log(features.flat("recall:blend") + np.float32(0.01))[:, None].repeat(len(self.value), axis=1)
