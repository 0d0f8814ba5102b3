"""One training run: tune on validation, measure on the test window, then refit on everything."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from time import perf_counter
from typing import Any

from slatewise.core.errors import InputError
from slatewise.core.progress import SILENT, Progress
from slatewise.core.settings import Settings
from slatewise.data.dataset import Dataset
from slatewise.features.building import past_of
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Examples
from slatewise.features.windows import windows
from slatewise.funnel.merging import column_names
from slatewise.funnel.recommender import Recommender
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trained import Trained
from slatewise.rank.ranker import Learner, Ranker
from slatewise.training import channels, examples, report
from slatewise.training.assembly import LEAST_REPEATS, assemble, chosen_layout, learners_of, repeat_rate, task_of
from slatewise.training.backtest import Backtest
from slatewise.training.calibration import with_remote_shifts
from slatewise.training.efforts import BUDGETS
from slatewise.training.evaluation import evaluate_chances, evaluate_lists
from slatewise.training.examples import Replay
from slatewise.training.rankers import Course, Trial
from slatewise.training.variants import Variants

LEAST_REQUESTS = 20  # in the validation window, for anything to be tuned on it


def train(
    data: Dataset, config: str | PathLike[str] | Settings | None = None, *, progress: bool = True, **settings: Any
) -> Recommender:
    """Fit a funnel. `settings` are the config's keys, such as `effort="quick"` or `ranker="gbdt"`, and win."""
    if not isinstance(data, Dataset):
        raise InputError("train takes what load returns: slatewise.train(slatewise.load(events)).")
    chosen = (config if isinstance(config, Settings) else Settings.read(config)).overridden(**settings)
    return Recommender(Run(data, chosen, Progress() if progress else SILENT).trained())


class Run:
    """Holds the plan for one data set, and gathers what the report will say."""

    def __init__(self, data: Dataset, settings: Settings, progress: Progress) -> None:
        self.data, self.settings, self.progress = data, settings, progress
        self.started, self.budget = perf_counter(), BUDGETS[settings.effort]
        self.notes: list[str] = []
        self.past = past = past_of(data)
        self.task = task_of(data, past, settings, self.notes)
        self.findings: dict[str, Any] = {"impressions": self.task.impressions}
        self.learners = learners_of(settings, self.budget)
        cuts = windows(past.events.base["time"], self.budget.windows)
        rate = repeat_rate(past.until(cuts[-1].start) if cuts else past)
        repeats = rate >= LEAST_REPEATS if settings.repeats is None else settings.repeats
        may = "may" if repeats else "will not"
        self.notes.append(f"{rate:.1%} of events are repeats; items a user has had {may} come back.")
        self.settings = settings = settings.overridden(layout=chosen_layout(settings.layout, past, self.notes))
        self.whole = assemble(settings, self.budget, past, repeats, self.notes)
        self.variants = Variants(settings, self.budget, past, self.whole, list(self.task.value))
        # Until the test, nothing is asked of arrangers; nor of search channels, if the log has no queries.
        busy = [source for source in self.whole.sources if len(past.queries) or not source.searches]
        self.funnel = replace(self.whole, sources=busy, arrangers=())
        self._teach: Callable[[Learner], Ranker] | None = None
        self.backtests = [Backtest.of(past, window, self.task.wanted, repeats, settings.seed) for window in cuts]
        recall = [source.title for source in self.funnel.sources if source.personal or not self.task.impressions]
        columns = column_names(recall) + ([] if self.task.impressions else ["blend"])
        plan = FeaturePlan.of(past, list(self.task.value), self.task.impressions, columns)
        self.course = Course(plan, self.task.value, settings.seed, progress)
        for line in (*data.describe(), *self.notes):
            progress.note(line)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.progress.note(text)

    def trained(self) -> Trained:
        funnel, chosen = self.funnel, None
        if len(self.backtests) >= 2 and len(self.backtests[-2].choices) >= LEAST_REQUESTS:
            funnel, chosen = self._validated()
        elif self.settings.ranker and self.learners:
            raise _too_short(self.learners[0])
        else:
            self.note("Too few users are active late in the log to validate on, so nothing is tuned or ranked.")
            if self.task.impressions:
                funnel = replace(funnel, ranker=self.course.untaught())
        tuned = {source.title: source for source in funnel.sources}
        sources = [tuned.get(source.title, source) for source in self.whole.sources]
        funnel = replace(funnel, sources=sources, arrangers=self.whole.arrangers).fitted(self.past, self.progress)
        arms = self.variants.fitted(funnel, self._taught, self.progress)
        self.past.events.base.indexes.clear()  # of settings that were tried and not kept
        for each in (funnel, *arms.funnels.values()):
            each.try_out(self.past)  # so that the indexes are stored with the model, rather than built at start
        findings = self.findings | {"notes": self.notes, "seconds": round(perf_counter() - self.started, 1)}
        documents = report.documents(self.data, self.settings, funnel, chosen, self.task.value, findings)
        return Trained.of(funnel, arms, self.past, self.data, documents)

    def _taught(self, learner: Learner) -> Ranker:
        if self._teach is None:
            raise _too_short(learner)
        return self._teach(learner)

    def _validated(self) -> tuple[Funnel, Learner | None]:
        """The funnel with every choice made, its ranker refitted; and the learner that made the ranker."""
        *earlier, validation, test = self.backtests
        at_validation = self._tuned(validation)
        held_out = self._replay(validation, at_validation, self.budget.tuning)
        replays = self._opening()
        for backtest in earlier if self._learns else ():
            then = at_validation.fitted(backtest.before, self.progress)
            replays.append(self._replay(backtest, then, self.budget.tuning // 4))
        trials = self._trials(replays, held_out)
        best = self._kept(trials)

        at_test = replace(at_validation, arrangers=self.whole.arrangers).fitted(test.before, self.progress)
        at_test = replace(at_test, ranker=best.ranker, ranks=best.learner is not None)
        plain = replace(at_test, arrangers=())
        latest = self._replay(test, plain, self.budget.tuning)
        self._test(at_test, test, trials, latest)

        def finished(trial: Trial) -> Ranker:
            ranker = self.course.refitted(trial, [*replays, held_out, latest])
            if self.task.impressions or not len(test.choices):
                return ranker
            return with_remote_shifts(ranker, plain, test, self.budget.tuning // 4)

        def teach(learner: Learner) -> Ranker:
            if learner == best.learner:
                return ranker
            lessons = Examples.joined([replay.lessons for replay in replays])
            tried = (trial for trial in trials if trial.learner == learner)
            return finished(next(tried, None) or self.course.trial(learner, lessons, held_out))

        ranker, self._teach = finished(best), teach if self.course.can_teach(replays, held_out) else None
        return replace(at_test, ranker=ranker), best.learner

    def _tuned(self, validation: Backtest) -> Funnel:
        outcomes = validation.choices.first(self.budget.tuning).with_strangers()
        sources = [
            channels.tuned(source, validation, outcomes, self.budget.refits)
            for source in self.progress.track(self.funnel.sources, "Tuning the channels")
        ]
        funnel = replace(replace(self.funnel, sources=[]).fitted(validation.before), sources=sources)
        return replace(funnel, sources=channels.weighted(funnel, validation, outcomes)) if sources else funnel

    @property
    def _learns(self) -> bool:
        return bool(self.learners or any(learners for *_, learners in self.variants.drafts.values()))

    @property
    def _share(self) -> float:
        """Of the impressions, to learn from."""
        return self.budget.impressions / float(self.past.signal("shown", self.past.events.base).sum())

    def _replay(self, backtest: Backtest, funnel: Funnel, sampled: int) -> Replay:
        if self.task.impressions:
            return examples.from_impressions(backtest, funnel, self.course.plan, self._share, self.progress)
        return examples.from_recall(backtest, funnel, self.course.plan, self.budget, sampled, self.progress)

    def _opening(self) -> list[Replay]:
        if not (self.task.impressions and self._learns):
            return []
        given = self.backtests[0], self.funnel, self.course.plan, self._share, self.progress
        return [examples.from_impressions(*given, opening=True)]

    def _trials(self, replays: list[Replay], held_out: Replay) -> list[Trial]:
        """The baseline, then each ranker."""
        trials = [self.course.baseline(held_out)]
        if self.course.can_teach(replays, held_out):
            lessons = Examples.joined([replay.lessons for replay in replays])
            trials += [self.course.trial(learner, lessons, held_out) for learner in self.learners]
            self.findings["examples"] = len(lessons)
        elif self.settings.ranker and self.learners:
            raise _too_short(self.learners[0])
        elif self.learners:
            self.note("The log has too few events to teach a ranker, so the blend orders the feed.")
        merits = {trial.ranker.title: round(trial.merit, 5) for trial in trials}
        self.findings["validation"] = {"measure": self.course.measure, "rankers": merits}
        listed = ", ".join(f"{name} {merit:.4f}" for name, merit in merits.items())
        self.progress.note(f"Validation {self.course.measure}: {listed}")
        return trials

    def _kept(self, trials: list[Trial]) -> Trial:
        baseline, *learnt = trials
        best = learnt[0] if self.settings.ranker and learnt else max(trials, key=lambda trial: trial.merit)
        if learnt and best is baseline:
            self.note(f"No ranker beat the {baseline.ranker.title} on validation, so the blend orders the feed.")
        elif best.merit < baseline.merit:
            self.note(f"{best.ranker.title} is kept as asked, though the {baseline.ranker.title} validated better.")
        self.findings["ranker"] = best.ranker.title
        return best

    def _test(self, funnel: Funnel, test: Backtest, trials: list[Trial], latest: Replay) -> None:
        self.findings["windows"] = report.described_windows([backtest.window for backtest in self.backtests], self.past)
        if len(test.choices):
            self.findings["lists"] = evaluate_lists(funnel, test, self.budget.tested, self.progress)
        if len(latest.sample):
            self.findings["probabilities"] = evaluate_chances([trial.ranker for trial in trials], latest.sample)


def _too_short(learner: Learner) -> InputError:
    mend = "Bring a longer log, or leave the choice of ranker open"
    return InputError(f"The log has too few events over time to train and validate {learner.title}. {mend}.")
