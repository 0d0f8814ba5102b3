"""Trying rankers on the validation window, and refitting the one that is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from slatewise.core.arrays import Doubles
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError, quoted
from slatewise.core.progress import Progress
from slatewise.core.ragged import Sparse
from slatewise.features.table import Examples
from slatewise.metrics.lists import accuracy
from slatewise.metrics.probabilities import log_losses
from slatewise.rank.logistic import sigmoid
from slatewise.rank.ranker import Learner, Lesson, Ranker
from slatewise.training.calibration import calibrated
from slatewise.training.examples import Replay
from slatewise.training.sampling import shaped

LEAST_POSITIVES = 20  # to learn from, and a quarter as many to validate on
STEADY_POSITIVES = 1_000  # the final calibration goes back until it has these, which put a rate within about 3%


@dataclass(frozen=True)
class Trial:
    learner: Learner | None  # with its own choices settled; None for the baseline
    ranker: Ranker
    merit: float  # on validation; higher is better
    rounds: list[int]
    seconds: float = 0  # that it took to learn


def relative_losses(ranker: Ranker, sample: Examples) -> Doubles:
    """Each label's log loss, over that of always predicting its mean. NaN for a label that does not vary."""
    chances, sample = sigmoid(ranker.calibrated_logits(sample.features)), sample.as_odds(ranker.units or ())
    ours, plain = ((sample.counts * log_losses(each, sample.labels)).sum(axis=0) for each in (chances, sample.rates))
    return np.asarray(ours / np.where((sample.rates > 0) & (sample.rates < 1), plain, np.nan))


@dataclass(frozen=True)
class Course:
    """What all the rankers of one run have in common."""

    untaught: Ranker  # the baseline, which holds the features and the value
    slots: bool  # whether impressions say where they stood
    seed: int
    progress: Progress

    @property
    def measure(self) -> str:
        return "log loss saved" if self.untaught.plan.impressions else "NDCG@10"

    def can_teach(self, earlier: Sequence[Replay], validation: Replay) -> bool:
        positives = sum(int(replay.lessons.labels.any(axis=1).sum()) for replay in earlier)
        return positives >= LEAST_POSITIVES and int(np.count_nonzero(validation.lessons.labels)) >= LEAST_POSITIVES / 4

    def baseline(self, validation: Replay) -> Trial:
        return self._judged(None, self.untaught, [], validation)

    def trial(self, learner: Learner, earlier: Examples, validation: Replay) -> Trial:
        lesson = replace(self._lesson(learner, earlier), validation=self._lesson(learner, validation.lessons).examples)
        started = perf_counter()
        learner = learner.settled(lesson)
        learnt, seconds = learner.learn(lesson), perf_counter() - started
        return replace(self._judged(learner, *learnt, validation), seconds=seconds)

    def refitted(self, trial: Trial, replays: Sequence[Replay]) -> Ranker:
        """Trained again on every window, for as long as validated best, and set to the latest rates."""
        ranker = trial.ranker
        if trial.learner:
            lesson = self._lesson(trial.learner, Examples.joined([replay.lessons for replay in replays]))
            ranker = trial.learner.learn(replace(lesson, rounds=trial.rounds))[0].pursuing(self.untaught)
        samples = [replay.sample for replay in reversed(replays)]
        positives = np.cumsum([np.count_nonzero(sample.labels, axis=0) for sample in samples], axis=0).min(axis=1)
        latest = Examples.joined(samples[: 1 + positives.searchsorted(STEADY_POSITIVES)])
        return calibrated(ranker, latest, like=trial.ranker)

    def _lesson(self, learner: Learner, examples: Examples) -> Lesson:
        goal, examples = self.untaught, examples if self.slots else replace(examples, slots=None)
        examples = shaped(examples, learner, list(goal.value), self.seed).as_odds(goal.units or ())
        if learner.features and not examples.features.only(learner.features).columns:
            raise InputError(f"This data has no features in {quoted(learner.features)}. Name other groups.")
        lesson = Lesson(examples, None, goal.plan, goal.value, seed=self.seed, progress=self.progress)
        return lesson.only(learner.features) if learner.features else lesson

    def _judged(self, learner: Learner | None, ranker: Ranker, rounds: list[int], validation: Replay) -> Trial:
        sample, bends = validation.sample, learner is not None and learner.calibration == "isotonic"
        ranker = calibrated(ranker.pursuing(self.untaught), sample, bends)
        if ranker.plan.impressions:
            saved = 1 - relative_losses(ranker, sample)
            return Trial(learner, ranker, float(np.nansum(saved) / max(np.isfinite(saved).sum(), 1)), rounds)
        worth = ranker.worth_in(sample.features, ranker.chances(sample.features))
        lists = Sparse.of(sample.features.offsets, sample.features.candidate["item"], worth)
        merit = accuracy(Candidates(*lists).best(10), validation.wanted, 10)["ndcg"].mean()
        return Trial(learner, ranker, float(merit), rounds)
