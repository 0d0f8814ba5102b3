"""One split of a log: its windows, the channels tuned on it, and the examples that rankers learn from.

`train` and `compare` both work from it. Each part is made when it is first needed.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from slatewise.core.errors import InputError, quoted
from slatewise.core.progress import Progress
from slatewise.core.registry import build, spec_of
from slatewise.core.settings import NONE, USUAL, Settings
from slatewise.core.stages import Source
from slatewise.core.units import ALWAYS, DAY, NEVER
from slatewise.data.dataset import Dataset
from slatewise.features.building import past_of
from slatewise.features.plan import FeaturePlan
from slatewise.features.repeats import LEAST_REPEATS
from slatewise.features.table import Examples
from slatewise.features.windows import Window, windows
from slatewise.funnel.merging import column_names
from slatewise.funnel.runner import Funnel
from slatewise.models.encoders import encoded
from slatewise.rank.baseline import Baseline
from slatewise.rank.ensemble import Ensemble
from slatewise.rank.ranker import Learner, Ranker, Recipe
from slatewise.rank.student import Student
from slatewise.rank.value import by_label
from slatewise.training import examples
from slatewise.training.assembly import assemble, chosen_layout, recipe_of, task_of
from slatewise.training.backtest import Backtest
from slatewise.training.calibration import with_remote_shifts
from slatewise.training.channels import Tuning
from slatewise.training.distilling import tuition
from slatewise.training.efforts import BUDGETS
from slatewise.training.examples import Replay
from slatewise.training.logged import Logged, usual_waits
from slatewise.training.profile import ORDERED, Profile
from slatewise.training.rankers import Course, Trial
from slatewise.training.search import Search

SEQUENTIAL = "sasrec"
HEDGES = (1, 3)  # the say of the blend, over that of the rankers that correct it
LEAST_REQUESTS = 20  # in the validation window, for anything to be tuned on it
FOR_FEEDS = ("recall", "filters", "preranker", "scorers", "reranker", "layout", "rules", "explore", "experiment")


class Study:
    def __init__(self, data: Dataset, settings: Settings, progress: Progress) -> None:
        self.data, self.progress, self.budget = data, progress, BUDGETS[settings.effort]
        self.notes: list[str] = []
        self.past = past = past_of(data)
        self._take_vectors(settings)
        self.windows = windows(past.events.base["time"], self.budget.windows)
        self.task = task_of(data, past, self.windows[-1].start if self.windows else NEVER, self.notes)
        self.profile = Profile.of(past.until(self.windows[-1].start) if self.windows else past)
        self.labels, repeats = list(self.task.value), data.rows or self._repeats(settings)
        settings = _for_rows(settings) if data.rows else settings
        settings = settings.overridden(layout=chosen_layout(settings.layout, past, self.notes))
        self._named = {spec["use"] for spec in settings.recall or ()}
        settings = self._with_sequences(settings)
        self.settings = settings = settings.overridden(wait_days=self._waits(settings))
        self.repeats, self.slots = repeats, bool(np.isfinite(past.events.base["slot"]).any())
        self.whole = self.assembled(settings, self.notes)
        # Until the test, nothing is asked of arrangers; nor of search channels, if the log has no queries.
        busy = [source for source in self.whole.sources if len(past.queries) or not source.searches]
        self.funnel = replace(self.whole, sources=busy, arrangers=(), placing=None)
        self.backtests = [Backtest.of(past, cut, self.task.wanted, repeats, settings.seed) for cut in self.windows]
        self.untaught = self._untaught(self.funnel)  # its features are settled with the channels, in `course`
        self._trials: list[tuple[Recipe, Trial]] = []

    def _with_sequences(self, settings: Settings) -> Settings:
        if settings.recall is not None or not self.budget.sequences or self.profile.order < ORDERED:
            return settings
        self.notes.append(f"The order of events matters, so the {SEQUENTIAL} channel is tried too.")
        return settings.overridden(recall=[USUAL, SEQUENTIAL])

    def _take_vectors(self, settings: Settings) -> None:
        if settings.encoders:
            for kind, specs in ((Source, settings.recall or []), (Recipe, [settings.ranker or NONE])):
                for spec in (spec for spec in specs if spec["use"] not in (NONE["use"], USUAL)):
                    build(kind, spec)  # a slip is reported before the encoding, which may take an hour
            self.past.vectors |= encoded(settings.encoders, self.past, self.data.folder, self.notes, self.progress)
        if self.past.vectors and not (settings.recall or settings.ranker or settings.reranker):
            unused = f"No usual stage reads the vectors of {quoted(self.past.vectors)}"
            self.notes.append(f"{unused}. Name one that does, as in --recall usual,two-tower.")

    def assembled(self, settings: Settings, notes: list[str] | None = None) -> Funnel:
        goal = self.task.goal(settings.value)
        return assemble(settings, self.budget, self.past, self.repeats, [] if notes is None else notes, goal)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.progress.note(text)

    def announce(self) -> None:
        for line in (*self.data.describe(), *self.notes):
            self.progress.note(line)

    def _repeats(self, settings: Settings) -> bool:
        rate = self.profile.repeats
        repeats = rate >= LEAST_REPEATS if settings.repeats is None else settings.repeats
        may = "may" if repeats else "will not"
        self.notes.append(f"{rate:.1%} of events are repeats; items a user has had {may} come back.")
        return repeats

    def _waits(self, settings: Settings) -> dict[str, float]:
        given = by_label(settings.wait_days, self.labels, "wait for")
        by_label(settings.noise.least, self.labels, "judge clicks by")
        if not (self.task.impressions and self.past.timed) or self.data.rows or len(self.windows) < 2:
            if any(given.values()):
                raise InputError("wait_days needs a log of impressions with users and times. Remove it.")
            return given
        shortest = min(end - start for start, end in self.windows[-2:])
        for label, days in given.items():
            if days * DAY >= shortest:
                cause = f"leaves nothing to measure: the last windows span {shortest / DAY:.2g} days"
                raise InputError(f'Waiting {days:g} days for "{label}" {cause}. Wait less, or bring a longer log.')
        return usual_waits(self.past, Window(ALWAYS, self.windows[-1].start), self.labels, shortest // 2) | given

    def _untaught(self, funnel: Funnel) -> Ranker:
        task, rows = self.task, self.data.rows
        recall = [source.title for source in funnel.sources if source.personal or not task.impressions]
        columns = column_names(recall) + ([] if task.impressions else ["blend"])
        plan = FeaturePlan.of(self.past, self.labels, task.impressions, columns, rows, self.repeats)
        title = "mean" if rows else "item rate" if task.impressions else "blend"
        units = [task.units.get(label, 0) for label in self.labels] if task.units else None
        baseline = Baseline(model=title, plan=plan, value=task.value, units=units)
        return baseline.revalued(self.settings.value or {}, self.past)

    @property
    def validates(self) -> bool:
        """Whether the log is long enough for anything to be tuned."""
        if len(self.backtests) < 2:
            return False
        events = np.diff(self.past.events.base["time"].searchsorted(self.windows[-2])).item()
        return bool((events if self.data.rows else len(self.backtests[-2].choices)) >= LEAST_REQUESTS)

    @cached_property
    def at_validation(self) -> Funnel:
        """With its channels tuned, and fitted before the validation window."""
        validation, sources = self.backtests[-2], self.funnel.sources
        bare = replace(self.funnel, sources=[]).fitted(validation.before)
        if not sources:
            return bare
        tuned = [self.tuning.tuned(source) for source in self.progress.track(sources, "Tuning the channels")]
        optional, notes = [own.title for own in sources if own.name and own.name not in self._named], list[str]()
        funnel = self.tuning.blended(replace(bare, sources=tuned), optional, notes)
        for note in notes:
            self.note(note)
        return funnel

    @cached_property
    def tuning(self) -> Tuning:
        return Tuning(self.backtests[-2], self.budget, self.settings.seed)

    @cached_property
    def course(self) -> Course:
        return Course(self._untaught(self.at_validation), self.slots, self.settings.seed, self.progress)

    @cached_property
    def at_test(self) -> Funnel:
        return replace(self.at_validation, arrangers=self.whole.arrangers, placing=self.whole.placing).fitted(
            self.backtests[-1].before, self.progress
        )

    def logged(self, cutoff: int) -> Logged:
        noise = None if self.data.rows else self.settings.noise
        return Logged.of(self.past, cutoff, self.labels, self.settings.wait_days, noise)

    @cached_property
    def _before_test(self) -> Logged:
        return self.logged(self.windows[-1].start)

    def _replay(self, backtest: Backtest, funnel: Funnel, sampled: int, opening: bool = False) -> Replay:
        """With `opening`, of the impressions before the window, when no channel was fitted yet."""
        plan = self.course.untaught.plan
        if not self.task.impressions:
            # What is reported, and what the last calibration sees, has whole histories.
            choices = backtest.weighed if backtest is self.backtests[-1] else backtest.lessons
            return examples.from_recall(backtest, choices, funnel, plan, self.budget, sampled, self.progress)
        logged = self.logged(backtest.window.end) if backtest is self.backtests[-1] else self._before_test
        if logged.removed and backtest is self.backtests[-1]:
            counted = ", ".join(f"{count:,} {kind}" for kind, count in logged.removed.items())
            self.note(f"Impressions that rankers neither learn from nor are measured on: {counted}.")
        share = self.budget.impressions / float(self.past.signal("shown", self.past.events.base).sum())
        window = Window(ALWAYS, backtest.window.start) if opening else backtest.window
        return examples.from_impressions(backtest, logged, window, funnel, plan, share, self.progress)

    @cached_property
    def earlier(self) -> list[Replay]:
        """What rankers learn from."""
        bare, first = replace(self.funnel, sources=[]), self.backtests[0]
        replays = [self._replay(first, bare, 0, opening=True)] if self.task.impressions else []
        for backtest in self.backtests[:-2]:
            then = self.at_validation.fitted(backtest.before, self.progress)
            replays.append(self._replay(backtest, then, self.budget.tuning // 4))
        return replays

    @cached_property
    def held_out(self) -> Replay:
        return self._replay(self.backtests[-2], self.at_validation, self.budget.tuning)

    @cached_property
    def latest(self) -> Replay:
        """Of the test window."""
        return self._replay(self.backtests[-1], replace(self.at_test, arrangers=()), self.budget.tuning)

    @property
    def can_teach(self) -> bool:
        return self.validates and self.course.can_teach(self.earlier, self.held_out)

    def recipe(self, settings: Settings) -> Recipe | None:
        return recipe_of(settings, self.budget, self.untaught, self.past)

    def trial(self, recipe: Recipe | None) -> Trial:
        """Taught on the earlier windows, and judged on the validation window. None is the baseline."""
        if recipe is None:
            return self._baseline
        if not self.can_teach:
            mend = "Bring more rows" if self.data.rows else "Bring a longer log, or name no ranker, pre-ranker or value"
            what = self.settings.ranker and recipe.title
            raise InputError(
                f"The log has too few events over time to train and validate {what or 'a ranker'}. {mend}."
            )
        if not any(recipe == tried for tried, _ in self._trials):
            self._trials.append((recipe, self._taught(recipe)))
        return next(trial for tried, trial in self._trials if recipe == tried)

    @cached_property
    def _baseline(self) -> Trial:
        return self.course.baseline(self.held_out)

    def _taught(self, recipe: Recipe) -> Trial:
        if isinstance(recipe, Ensemble):
            return self.course.combined(recipe, list(map(self.trial, recipe.learners)), self.held_out)
        assert isinstance(recipe, Learner)
        return self.course.trial(recipe, Examples.joined([replay.lessons for replay in self.earlier]), self.held_out)

    def searched(self, recipe: Recipe) -> Recipe:
        """With the settings that validate best, of as many as the effort tries."""
        if not self.budget.ranker_trials:
            return recipe
        if isinstance(recipe, Ensemble):
            return Ensemble(members=[spec_of(self.searched(own)) if own else NONE for own in recipe.learners])
        assert isinstance(recipe, Learner)
        start = {name: getattr(recipe, name) for name in recipe.choices}
        search = Search(start, recipe.choices, lambda point: self.trial(recipe.changed(**point)).merit)
        search.explore(self.budget.ranker_trials, self.settings.seed)
        return recipe.changed(**search.best)

    def hedged(self, recipe: Recipe) -> Recipe:
        """A ranker of lists that cannot beat the blend alone may still do so as a correction to it."""
        members = [spec_of(own) for own in (recipe.learners if isinstance(recipe, Ensemble) else [recipe]) if own]
        for share in () if self.task.impressions else HEDGES:
            if self.trial(recipe).merit <= self._baseline.merit:
                recipe = Ensemble(members=[*members, NONE], shares=[*[1] * len(members), share * len(members)])
        return recipe

    def finished(self, trial: Trial) -> Ranker:
        """Refitted on every window."""
        test, replays = self.backtests[-1], [*(self.earlier if trial.learner else ()), self.held_out, self.latest]
        ranker = self.course.refitted(trial, replays)
        if self.task.impressions or not len(test.choices):
            return ranker
        return with_remote_shifts(ranker, replace(self.at_test, arrangers=()), test, self.budget.tuning // 4)

    def distilled(self, student: Student, ranker: Ranker, final: bool) -> tuple[Student, Ranker]:
        """The student, settled, and its pre-ranker: from the validation window's requests, or finally the test's."""
        late = final and len(self.backtests[-1].choices) >= LEAST_REQUESTS
        funnel, backtest = (self.at_test, self.backtests[-1]) if late else (self.at_validation, self.backtests[-2])
        funnel = replace(funnel, ranker=ranker, arrangers=())
        return student.distilled(tuition(funnel, backtest, self.budget.lists, self.settings.seed, self.progress))


def _for_rows(settings: Settings) -> Settings:
    for name in FOR_FEEDS:
        if getattr(settings, name) not in (NONE, [NONE], [], getattr(Settings(), name)):
            raise InputError(f"Rows with no user or item make no feeds, so {name} has nothing to act on. Remove it.")
    return settings.overridden(recall=[])
