"""Trying rankers on the validation window, and refitting the one that is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from time import perf_counter

import numpy as np

from slatewise.core.arrays import Doubles
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError, quoted
from slatewise.core.progress import Progress
from slatewise.core.ragged import Sparse
from slatewise.core.registry import spec_of
from slatewise.core.settings import NONE
from slatewise.features.table import Examples
from slatewise.metrics import intervals
from slatewise.metrics.lists import accuracy
from slatewise.metrics.probabilities import log_losses
from slatewise.rank.ensemble import Averaged, Ensemble
from slatewise.rank.logistic import sigmoid
from slatewise.rank.ranker import Learner, Lesson, Ranker, Recipe
from slatewise.training.calibration import calibrated
from slatewise.training.examples import Replay
from slatewise.training.sampling import shaped

LEAST_POSITIVES = 20  # to learn from, and a quarter as many to validate on
STEADY_POSITIVES = 1_000  # the final calibration goes back until it has these, which put a rate within about 3%


@dataclass(frozen=True)
class Trial:
    learner: Recipe | None  # with its own choices settled; None for the baseline
    ranker: Ranker
    merits: Doubles  # on validation, of each request or impression; higher is better
    rounds: list[int]
    seconds: float = 0  # that it took to learn
    members: Sequence["Trial"] = ()  # of an ensemble

    @property
    def merit(self) -> float:
        return float(self.merits.mean())


def _losses(ranker: Ranker, sample: Examples) -> Doubles:
    """`[rows, labels]`: log losses, over the mean of always predicting the rate. NaN if the label does not vary."""
    chances, sample = sigmoid(ranker.calibrated_logits(sample.features)), sample.as_odds(ranker.units or ())
    ours, plain = (sample.counts * log_losses(each, sample.labels) for each in (chances, sample.rates))
    return np.asarray(ours / np.where((sample.rates > 0) & (sample.rates < 1), plain.mean(axis=0), np.nan), np.float64)


def losses_saved(ranker: Ranker, sample: Examples) -> Doubles:
    """For each row, the share of the log loss that is saved, as a mean over the labels that vary."""
    saved = 1 - _losses(ranker, sample)
    return np.asarray(np.nansum(saved, axis=1) / max(np.isfinite(saved[0]).sum(), 1))


def relative_losses(ranker: Ranker, sample: Examples) -> Doubles:
    return np.asarray(_losses(ranker, sample).mean(axis=0))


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

    def combined(self, ensemble: Ensemble, members: Sequence[Trial], validation: Replay) -> Trial:
        """All the members in equal shares, unless fewer of them validate better by more than chance would have it."""

        def joined(some: Sequence[Trial], shares: Sequence[float]) -> Trial:
            if len(some) == 1:
                return some[0]
            specs = [spec_of(member.learner) if member.learner else NONE for member in some]
            ranker = Averaged.of([member.ranker for member in some], shares, self.untaught)
            trial = self._judged(Ensemble(members=specs, shares=list(shares)), ranker, [], validation)
            return replace(trial, seconds=sum(member.seconds for member in members), members=some)

        best = joined(members, ensemble.shares or [1] * len(members))
        while best.members and not ensemble.shares:
            fewer = (some for some in combinations(best.members, len(best.members) - 1) if any(m.learner for m in some))
            rival = max((joined(some, [1] * len(some)) for some in fewer), key=lambda trial: trial.merit)
            lead, error = intervals.ratio(rival.merits - best.merits, np.ones(len(best.merits)))
            if not lead > error:
                break
            best = rival
        return best

    def refitted(self, trial: Trial, replays: Sequence[Replay]) -> Ranker:
        """Trained again on every window, for as long as validated best, and set to the latest rates."""
        ranker = trial.ranker
        if isinstance(ranker, Averaged):
            members = [self.refitted(member, replays) for member in trial.members]
            ranker = Averaged.of(members, ranker.shares, self.untaught).pursuing(self.untaught)
        elif isinstance(trial.learner, Learner):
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

    def _judged(self, learner: Recipe | None, ranker: Ranker, rounds: list[int], validation: Replay) -> Trial:
        sample, bends = validation.sample, isinstance(learner, Learner) and learner.calibration == "isotonic"
        ranker = calibrated(ranker.pursuing(self.untaught), sample, bends)
        if ranker.plan.impressions:
            return Trial(learner, ranker, losses_saved(ranker, sample), rounds)
        worth, asked = ranker.worth_in(sample.features, ranker.chances(sample.features)), validation.asked
        lists = Candidates(*Sparse.of(sample.features.offsets, sample.features.candidate["item"], worth))
        return Trial(
            learner, ranker, accuracy(lists.best(10), asked.wanted, 10)["ndcg"] * asked.says / asked.says.mean(), rounds
        )
