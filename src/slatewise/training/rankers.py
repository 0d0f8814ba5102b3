"""Trying rankers on the validation window, and keeping one only if it earns its place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slatewise.core.candidates import Candidates
from slatewise.core.progress import Progress
from slatewise.core.ragged import Sparse
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Examples
from slatewise.metrics.lists import accuracy
from slatewise.metrics.probabilities import log_losses
from slatewise.rank.baseline import Baseline
from slatewise.rank.ranker import Learner, Lesson, Ranker
from slatewise.training.calibration import calibrated
from slatewise.training.examples import Replay, thinned

LEAST_POSITIVES = 20  # to learn from, and a quarter as many to validate on
STEADY_POSITIVES = 1_000  # the final calibration goes back until it has these, which put a rate within about 3%


@dataclass(frozen=True)
class Trial:
    learner: Learner | None  # None for the baseline
    ranker: Ranker
    merit: float  # on validation; higher is better
    rounds: list[int]


@dataclass(frozen=True)
class Course:
    """What all the rankers of one run have in common."""

    plan: FeaturePlan
    value: dict[str, float]
    seed: int
    progress: Progress

    @property
    def measure(self) -> str:
        return "log loss saved" if self.plan.impressions else "NDCG@10"

    def can_teach(self, earlier: Sequence[Replay], validation: Replay) -> bool:
        positives = sum(int(replay.lessons.labels.any(axis=1).sum()) for replay in earlier)
        return positives >= LEAST_POSITIVES and validation.lessons.labels.sum() >= LEAST_POSITIVES / 4

    def untaught(self) -> Ranker:
        return Baseline(model="item rate" if self.plan.impressions else "blend", plan=self.plan, value=self.value)

    def baseline(self, validation: Replay) -> Trial:
        return self._judged(None, self.untaught(), [], validation)

    def trial(self, learner: Learner, earlier: Examples, validation: Replay) -> Trial:
        held_out = thinned(validation.lessons, learner.negatives, self.seed)
        lesson = replace(self._lesson(learner, earlier), validation=held_out)
        return self._judged(learner, *learner.learn(lesson), validation)

    def refitted(self, trial: Trial, replays: Sequence[Replay]) -> Ranker:
        """Trained again on every window, for as long as validated best, and set to the latest rates."""
        ranker = trial.ranker
        if trial.learner:
            lesson = self._lesson(trial.learner, Examples.joined([replay.lessons for replay in replays]))
            ranker, _ = trial.learner.learn(replace(lesson, rounds=trial.rounds))
        samples = [replay.sample for replay in reversed(replays)]
        positives = np.cumsum([sample.labels.sum(axis=0) for sample in samples], axis=0).min(axis=1)
        latest = Examples.joined(samples[: 1 + positives.searchsorted(STEADY_POSITIVES)])
        return calibrated(ranker, latest, trial.ranker.slopes)

    def _lesson(self, learner: Learner, examples: Examples) -> Lesson:
        examples = thinned(examples, learner.negatives, self.seed)
        return Lesson(examples, None, self.plan, self.value, seed=self.seed, progress=self.progress)

    def _judged(self, learner: Learner | None, ranker: Ranker, rounds: list[int], validation: Replay) -> Trial:
        sample = validation.sample
        ranker = calibrated(ranker, sample)
        chances = ranker.chances(sample.features)
        if self.plan.impressions:  # against predicting each label's mean
            means = np.broadcast_to(sample.labels.mean(axis=0), chances.shape)
            varied = np.ptp(sample.labels, axis=0) > 0
            losses, plain = (log_losses(each, sample.labels).mean(axis=0)[varied] for each in (chances, means))
            return Trial(learner, ranker, float(np.sum(1 - losses / plain) / max(varied.sum(), 1)), rounds)
        lists = Sparse.of(sample.features.offsets, sample.features.candidate["item"], ranker.worth(chances))
        merit = accuracy(Candidates(*lists).best(10), validation.wanted, 10)["ndcg"].mean()
        return Trial(learner, ranker, float(merit), rounds)
