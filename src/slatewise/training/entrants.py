"""One entry of a leaderboard: a stage trained on a study's split, and what it did on the test window."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from slatewise.core.arrays import Array, Arrays
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError
from slatewise.core.registry import spec_of
from slatewise.core.settings import NONE, Settings
from slatewise.data.names import is_measure
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.features.likeness import diversity, usual_columns
from slatewise.funnel import calls
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace
from slatewise.metrics import probabilities
from slatewise.metrics.lists import accuracy
from slatewise.training.assembly import student_of
from slatewise.training.consistency import shares_surviving
from slatewise.training.evaluation import K
from slatewise.training.rankers import Trial, relative_losses
from slatewise.training.reranking import taught
from slatewise.training.study import Study
from slatewise.training.timing import lone_requests, milliseconds

Result = TypeVar("Result")

DEEP = 100  # of a channel's list
HANDED_OVER = "handed to the fallback"


@dataclass
class Entrant:
    settings: dict[str, Any]
    seconds: float  # of training
    milliseconds: float  # of the stage, for one request
    means: dict[str, tuple[Array, Array]] = field(default_factory=dict)  # by figure: units, and a value for each
    aucs: dict[str, tuple[Array, Array, Array]] = field(default_factory=dict)  # units, chances and labels
    details: dict[str, float] = field(default_factory=dict)  # with no interval


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    started = perf_counter()
    return work(), perf_counter() - started


class Entrants:
    """Has a method for each stage, which takes the settings with that stage named."""

    def __init__(self, study: Study) -> None:
        self.study, self.test = study, study.backtests[-1]
        self.outcomes = self.test.choices.first(study.budget.tested)

    def _latency(self, work: Callable[[Context, Candidates], object], given: Callable[[Context], Candidates]) -> float:
        return milliseconds([work], lone_requests(self.test, self.outcomes, given))[0]

    def _of_lists(self, lists: Callable[[Context], Candidates], deep: bool = False) -> dict[str, tuple[Array, Array]]:
        def figures(context: Context, part: Outcomes) -> Arrays:
            shown = lists(context)
            recall = {f"recall@{DEEP}": accuracy(shown, part.wanted, DEEP)["recall"]} if deep else {}
            return {f"NDCG@{K}": accuracy(shown, part.wanted, K)["ndcg"]} | recall

        return self._means(figures)

    def _means(self, figures: Callable[[Context, Outcomes], Arrays]) -> dict[str, tuple[Array, Array]]:
        batches, users = self.test.each(self.outcomes, figures), self.outcomes.requests.users
        return {name: (users, np.concatenate([batch[name] for batch in batches])) for name in batches[0]}

    def _trial(self, settings: Settings) -> Trial:
        return self.study.trial(self.study.recipe(settings))

    def _ranked_by(self, trial: Trial) -> Funnel:
        return replace(
            self.study.at_test, ranker=trial.ranker, ranks=trial.learner is not None, arrangers=(), placing=None
        )

    def recall(self, settings: Settings) -> Entrant:
        study = self.study
        (named,) = study.assembled(settings).sources
        source = study.tuning.tuned(named) if named.choices(study.past) or named.fit_choices(study.past) else named
        source, seconds = _timed(lambda: source.fitted(self.test.before))
        alone = replace(study.whole, sources=[source], arrangers=(), scorers=(), longlist=0, placing=None)

        silences: list[Array] = []

        def found(context: Context) -> Candidates:
            shown = alone.run(context, DEEP)
            own = ~np.isnan(shown.columns[f"{source.title} rank"])
            # Where it finds nothing, as for a stranger, it hands over to the fallback.
            silences.append(silent := np.bincount(shown.owners, own, len(context)) == 0)
            return shown.where(own | silent[shown.owners])

        latency = self._latency(lambda context, _: calls.recalled(source, context, alone.depth), found)
        silences.clear()
        means = self._of_lists(found, deep=True)
        return Entrant(spec_of(source), seconds, latency, means, details={HANDED_OVER: np.concatenate(silences).mean()})

    def ranker(self, settings: Settings) -> Entrant:
        study, sample = self.study, self.study.latest.sample
        trial = self._trial(settings)
        ranker, funnel = trial.ranker, self._ranked_by(trial)
        if study.data.rows:
            rows = sample.features.where(np.arange(len(sample)) < funnel.shortlist)
            latency = 1_000 * min(_timed(partial(ranker.logits, rows))[1] for _ in range(20))
        else:
            latency = self._latency(ranker.score, lambda context: funnel.shortlisted(context, 1, Trace()))
        entrant = Entrant(spec_of(trial.learner) if trial.learner else NONE, trial.seconds, latency)
        entrant.details["validation"] = trial.merit
        if not study.task.impressions:
            return replace(entrant, means=self._of_lists(lambda context: funnel.run(context, K)))
        losses = relative_losses(ranker, study.held_out.sample).tolist()
        entrant.details |= {f"validation loss {label}": loss for label, loss in zip(study.labels, losses, strict=True)}
        columns = study.labels, ranker.chances(sample.features).T, sample.labels.T, sample.counts.T > 0
        for label, predicted, actual, known in zip(*columns, strict=True):
            users, own = sample.features.units()[known], (predicted[known], actual[known])
            if is_measure(label):
                entrant.means[f"explained {label}"] = users, probabilities.explained(*own)
            else:
                entrant.aucs[f"AUC {label}"] = users, *own
                entrant.means[f"log loss {label}"] = users, probabilities.log_losses(*own)
        return entrant

    def preranker(self, settings: Settings) -> Entrant:
        trial, student = self._trial(settings), student_of(settings)
        if trial.learner is None:
            raise InputError("Pre-rankers are judged by the ranker's top. Name a ranker.")
        funnel, spec, seconds = self._ranked_by(trial), NONE, 0.0
        if student:
            (settled, preranker), seconds = _timed(lambda: self.study.distilled(student, trial.ranker, final=False))
            funnel, spec = replace(funnel, preranker=preranker), spec_of(settled)
        asked = lone_requests(self.test, self.outcomes, lambda context: funnel.longlisted(context, 1, Trace()))
        ours, theirs = milliseconds(
            [funnel.preranker.score if funnel.preranker else lambda *_: None, trial.ranker.score], asked
        )
        some = self.outcomes.first(len(self.outcomes) // 4 + 1)
        shares = shares_surviving(funnel, self.test, some)["shortlisted"]
        means = {"top 10 kept": (some.requests.users[~np.isnan(shares)], shares[~np.isnan(shares)])}
        means |= self._of_lists(lambda context: funnel.run(context, K))
        sizes = np.array([len(candidates) for _, candidates in asked])
        extra = {"longlist": float(sizes.mean()), "share of the ranker's time": ours / theirs}
        return Entrant(spec, seconds, ours, means, details=extra)

    def reranker(self, settings: Settings) -> Entrant:
        study, trial = self.study, self._trial(settings)
        plain, named = self._ranked_by(trial), study.assembled(settings.overridden(layout=NONE)).arrangers
        arrangers, seconds = _timed(
            lambda: [own.fitted(self.test.before) for own in taught(study, named, trial.ranker, final=False)]
        )
        funnel, columns = replace(plain, arrangers=arrangers), usual_columns(study.past)

        def arranged(context: Context, candidates: Candidates) -> Candidates:
            for arranger in arrangers:
                candidates = calls.arranged(arranger, context, candidates, K)
            return candidates

        def figures(context: Context, part: Outcomes) -> Arrays:
            shown = funnel.run(context, K)
            varied = {f"diversity@{K}": diversity(context, shown, columns)} if columns else {}
            return {f"NDCG@{K}": accuracy(shown, part.wanted, K)["ndcg"]} | varied

        latency = self._latency(arranged, lambda context: plain.run(context, plain.shortlist))
        return Entrant(settings.reranker[0], seconds, latency, self._means(figures))
