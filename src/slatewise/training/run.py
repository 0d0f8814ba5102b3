"""One training run: tune on validation, measure on the test window, then refit on everything."""

from dataclasses import asdict, replace
from os import PathLike
from time import perf_counter
from typing import Any

from slatewise.core.errors import InputError
from slatewise.core.progress import SILENT, Progress
from slatewise.core.registry import spec_of
from slatewise.core.settings import NONE, Settings
from slatewise.core.stages import Source
from slatewise.data.dataset import Dataset
from slatewise.funnel.listwise import Taught
from slatewise.funnel.recommender import Recommender
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trained import Trained
from slatewise.rank.ensemble import Ensemble
from slatewise.rank.ranker import Ranker
from slatewise.recall.learnt.base import Learnt
from slatewise.training import insights, report
from slatewise.training.assembly import student_of
from slatewise.training.consistency import consistency
from slatewise.training.evaluation import evaluate_chances, evaluate_lists
from slatewise.training.rankers import Trial
from slatewise.training.reranking import taught
from slatewise.training.study import Study
from slatewise.training.variants import Variants

Config = str | PathLike[str] | Settings | None


def settings_for(data: Dataset, config: Config, given: dict[str, Any]) -> Settings:
    if not isinstance(data, Dataset):
        raise InputError("Pass what load returns, as in slatewise.train(slatewise.load(events)).")
    return (config if isinstance(config, Settings) else Settings.read(config)).overridden(**given)


def train(data: Dataset, config: Config = None, *, progress: bool = True, **settings: Any) -> Recommender:
    """Fit a funnel. `settings` are the config's keys, such as `effort="quick"` or `ranker="gbdt"`, and win."""
    chosen = settings_for(data, config, settings)
    return Recommender(Run(data, chosen, Progress() if progress else SILENT).trained())


def _untuned(source: Source) -> Source:
    """A search channel that had no logged query to be weighed on. Among equal matches it only repeats popularity, so
    it gets half the say of the best feed channel."""
    return source.changed(weight=0.5) if source.weight is None else source


class Run:
    """Makes the choices for one data set, and gathers what the report will say."""

    def __init__(self, data: Dataset, settings: Settings, progress: Progress) -> None:
        self.started, self.given, self.progress = perf_counter(), settings, progress
        self.tested: Funnel | None = None  # as it was before the test window
        self.study = study = Study(data, settings, progress)
        self.recipe, self.student = study.recipe(settings), student_of(settings)
        self.variants = Variants(study)
        self.findings: dict[str, Any] = {"impressions": study.task.impressions, "profile": asdict(study.profile)}
        self.choices: dict[str, Any] = {"ranker": NONE, "preranker": NONE}
        self._ranker: Ranker | None = None  # as it was before the validation window
        self._finished: dict[int, Ranker] = {}
        if not self.recipe and study.untaught.goal != study.task.value:
            study.notes.append("With no ranker, the value has nothing to weigh, and the blend orders the feed.")
        study.announce()

    def trained(self) -> Trained:
        study, funnel = self.study, self.study.funnel
        if not study.validates and study.data.rows:
            raise InputError("The table has too few rows to learn from and validate on. Bring more rows.")
        if study.validates or self._insists:
            funnel = self._validated()
        else:
            study.note("Too few users are active late in the log to validate on, so nothing is tuned or ranked.")
            funnel = replace(funnel, ranker=study.untaught if study.task.impressions else None)
        tuned = {source.title: source for source in funnel.sources}
        dropped = {source.title for source in study.funnel.sources} - set(tuned)
        sources = [tuned.get(own.title) or _untuned(own) for own in study.whole.sources if own.title not in dropped]
        arrangers = taught(study, study.whole.arrangers, self._ranker, final=True)
        funnel = replace(funnel, sources=sources, arrangers=arrangers, placing=study.whole.placing)
        funnel = funnel.fitted(study.past, self.progress)
        for source in (source for source in funnel.sources if isinstance(source, Learnt) and not source.learned):
            study.note(f"{source.title} found no choices that follow others to learn from, so it will find nothing.")
        arms = self.variants.fitted(
            funnel, self.student, lambda learner: self._refitted(study.trial(learner)), self._ranker
        )
        study.past.events.base.indexes.clear()  # of settings that were tried and not kept
        for each in (funnel, *arms.funnels.values()):
            each.try_out(study.past)  # so that the indexes are stored with the model, rather than built at start
        self.findings["advice"] = list(insights.advice(study, self.findings.get("lists")))
        findings = self.findings | {"notes": study.notes, "seconds": round(perf_counter() - self.started, 1)}
        choices = self.choices | {"value": study.untaught.goal}
        documents = report.documents(study.data, study.settings, funnel, choices, findings)
        return Trained.of(funnel, arms, study.past, study.data, documents, self.given)

    @property
    def _insists(self) -> bool:
        """Whether there must be a ranker, even one that adds nothing."""
        study, arms = self.study, self.variants.drafts.values()
        needed = study.untaught.goal != study.task.value or any(arm.value or own for arm, *_, own in arms)
        drafts = study.whole, *(draft for _, draft, *_ in arms)
        reranked = any(isinstance(stage, Taught) for draft in drafts for stage in draft.arrangers)
        return bool(self.recipe and (study.settings.ranker or self.student or needed or reranked))

    def _refitted(self, trial: Trial) -> Ranker:
        if id(trial) not in self._finished:
            self._finished[id(trial)] = self.study.finished(trial)
        return self._finished[id(trial)]

    def _validated(self) -> Funnel:
        """The funnel with every choice made, and its rankers refitted."""
        study, trials = self.study, self._trials()
        best = self._kept(trials)
        self._ranker = best.ranker if best.learner else None
        arrangers = taught(study, study.at_test.arrangers, self._ranker, final=False)
        funnel = replace(study.at_test, ranker=best.ranker, ranks=best.learner is not None, arrangers=arrangers)
        if best.learner:
            self.choices["ranker"] = spec_of(best.learner)
        if self.student:
            settled, preranker = study.distilled(self.student, best.ranker, final=False)
            funnel, self.choices["preranker"] = replace(funnel, preranker=preranker), spec_of(settled)
        self.tested = funnel
        self._test(funnel, trials)
        ranker = self._refitted(best)
        final = study.distilled(settled, ranker, final=True)[1] if self.student else None
        return replace(funnel, ranker=ranker, preranker=final)

    def _trials(self) -> list[Trial]:
        """The baseline, any members of an ensemble, and last the ranker to keep if it is good enough."""
        study, recipe, trials = self.study, self.recipe, []
        if recipe and (self._insists or study.data.rows or study.can_teach):
            recipe = recipe if study.settings.ranker else study.hedged(study.searched(recipe))
            whole = study.trial(recipe)
            members = map(study.trial, filter(None, recipe.learners)) if isinstance(recipe, Ensemble) else ()
            trials = [*(member for member in members if member is not whole), whole]
            self.findings["examples"] = sum(len(replay.lessons) for replay in study.earlier)
        elif self.recipe:
            study.note("The log has too few events to teach a ranker, so the blend orders the feed.")
        trials = [study.trial(None), *trials]
        merits = {trial.ranker.title: round(trial.merit, 5) for trial in trials}
        self.findings["validation"] = {"measure": study.course.measure, "rankers": merits}
        listed = ", ".join(f"{name} {merit:.4f}" for name, merit in merits.items())
        self.progress.note(f"Validation {study.course.measure}: {listed}")
        return trials

    def _kept(self, trials: list[Trial]) -> Trial:
        baseline, *learnt = trials
        best = trials[-1] if self._insists or trials[-1].merit > baseline.merit else baseline
        if learnt and best is baseline:
            outcome = "every row gets that" if self.study.data.rows else "the blend orders the feed"
            self.study.note(f"No ranker beat the {baseline.ranker.title} on validation, so {outcome}.")
        elif best.merit < baseline.merit:
            self.study.note(
                f"{best.ranker.title} is kept as asked, though the {baseline.ranker.title} validated better."
            )
        self.findings["ranker"] = best.ranker.title
        return best

    def _test(self, funnel: Funnel, trials: list[Trial]) -> None:
        study, test = self.study, self.study.backtests[-1]
        self.findings["windows"] = report.described_windows(study.windows, study.past)
        if len(test.choices) and not study.data.rows:
            self.findings["lists"] = evaluate_lists(funnel, test, study.budget.tested, self.progress)
            self.findings["users"] = insights.examples(funnel, test)
            if funnel.ranks:
                self.findings["cuts"] = consistency(
                    funnel, test, study.budget.tested // (4 if funnel.preranker else 20)
                )
        if len(study.latest.sample):
            self.findings |= evaluate_chances([trial.ranker for trial in trials], study.latest.sample)
            if funnel.ranker and funnel.ranks:
                self.findings["importance"] = insights.importance(funnel.ranker, study.latest.sample.features)
