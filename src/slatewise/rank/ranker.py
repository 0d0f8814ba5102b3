"""Rankers: scorers that predict each label from features, and the learners that make them."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array, Floats, Mask
from slatewise.core.candidates import Candidates
from slatewise.core.progress import SILENT, Progress
from slatewise.core.stages import Part, Scorer
from slatewise.features.computing import compute
from slatewise.features.context import Context
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Examples, FeatureTable
from slatewise.rank.logistic import sigmoid


class Ranker(Scorer):
    """Gives a calibrated probability for each label. The score is their sum, weighted by `value`."""

    model: str
    plan: FeaturePlan
    value: dict[str, float]  # by label, in the order of the model's outputs
    slopes: list[float] | None = None  # with `shifts`, Platt scaling of each label's logit
    shifts: list[float] | None = None
    remote_shifts: list[float] | None = None  # added for items that recall would not have offered

    @property
    def title(self) -> str:
        return self.model

    @abstractmethod
    def logits(self, features: FeatureTable) -> Floats:
        """`[candidates, labels]`, before calibration."""

    def chances(self, features: FeatureTable, remote: Mask | None = None) -> Floats:
        if not len(features):
            return np.zeros((0, len(self.value)), np.float32)
        logits = self.logits(features) * np.array(self.slopes or 1) + np.array(self.shifts or 0)
        if remote is not None:
            logits[remote] += np.array(self.remote_shifts or 0)
        return sigmoid(logits)

    def score(self, context: Context, candidates: Candidates) -> Mapping[str, Array]:
        chances = self.chances(compute(context, candidates, self.plan))
        columns = {f"p({label})": column for label, column in zip(self.value, chances.T, strict=True)}
        return columns | {"score": self.worth(chances)}

    def worth(self, chances: Floats) -> Array:
        return np.asarray((chances * np.array(list(self.value.values()))).sum(axis=1))


@dataclass(frozen=True)
class Lesson:
    """What a learner is given."""

    examples: Examples
    validation: Examples | None  # to stop early on; without it, train for exactly `rounds`
    plan: FeaturePlan
    value: dict[str, float]
    rounds: list[int] | None = None
    seed: int = 0
    progress: Progress = SILENT


class Learner(Part):
    """A named way to make a ranker."""

    stage = "rank"

    negatives: float | None = Field(None, gt=0, description="Negatives kept for each positive; all by default.")

    @abstractmethod
    def learn(self, lesson: Lesson) -> tuple[Ranker, list[int]]:
        """The ranker, and the rounds that validated best."""
