"""From settings and a look at the data, to a funnel that is ready to be tuned."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from slatewise.core.errors import InputError, quoted
from slatewise.core.registry import build, built_ins, find
from slatewise.core.settings import NONE, USUAL, Rules, Settings, Value
from slatewise.core.stages import Arranger, Filter, Scorer, Source
from slatewise.data.dataset import Dataset
from slatewise.data.names import DEFAULT_ACTION, Meaning, is_measure, meaning
from slatewise.features.past import Past
from slatewise.funnel.gathering import FALLBACK
from slatewise.funnel.listwise import SlateQ, Taught
from slatewise.funnel.runner import Funnel
from slatewise.page.composer import Reranker
from slatewise.page.diversity import Diverse
from slatewise.page.fixed import ANY, Fixed
from slatewise.page.layout import Layout
from slatewise.page.placing import Placing
from slatewise.page.pmdnn import Pmdnn
from slatewise.rank.ensemble import Ensemble
from slatewise.rank.ranker import Learner, Ranker, Recipe
from slatewise.rank.student import Student
from slatewise.rank.value import by_label
from slatewise.recall.ease import Ease
from slatewise.recall.learnt.base import Contrasted, Learnt
from slatewise.training.efforts import Budget


@dataclass(frozen=True)
class Task:
    """What is to be predicted."""

    impressions: bool  # whether the log says what was shown and passed over
    value: dict[str, float]  # by label: the usual weights
    units: dict[str, float]  # for each label that is an amount, its mean where there is any

    @property
    def wanted(self) -> list[str]:
        """The labels that make an item a right answer for a list."""
        return [DEFAULT_ACTION] if self.impressions else list(self.value)

    def goal(self, given: Value | None) -> Value | None:
        """The value that the ranker will have; or None, if under it every sign of interest is worth the same."""
        if isinstance(given, str):
            return given
        return self.value | by_label(given or {}, self.value, "value") if len(self.value) > 1 else None


def task_of(data: Dataset, past: Past, test_start: int, notes: list[str]) -> Task:
    def count(signal: str) -> int:
        return int(past.signal(signal, past.events.base).sum())

    if not (count("engaged") or data.rows):
        cause = f"{quoted(data.labels)} is never 1" if data.labels else f"its actions are {quoted(past.actions.names)}"
        raise InputError(f"The log shows no sign of interest to learn from: {cause}. Add clicks or purchases.")
    shown = count("shown")
    measures = list(filter(is_measure, data.labels))
    impressions = shown > 0 and (bool(measures) or any(0 < count(f"action:{label}") < shown for label in data.labels))
    if not impressions and (measures or data.rows):
        cause = f"{quoted(measures)} is an amount, and the log has no impressions" if measures else "Every row is alike"
        raise InputError(f"{cause}, so there is nothing to learn. Add the rows in which nothing happened.")
    if not impressions:
        notes.append(
            "Every impression has the same outcome, so they are read as plain interactions."
            if shown
            else "The log has no impressions, so the ranker learns from what recall would have offered."
        )
    if not impressions and "weight" in past.events.base.columns:
        notes.append("The weight column is not used: it weighs impressions.")
    units = {}
    for label in measures:
        amounts = past.signal(f"value:{label}", past.events.base)
        if not (amounts > 0).any():
            raise InputError(f'"{label}" is an amount that is never above 0. Give its events a value, or rename it.')
        earlier = (amounts > 0) & (past.events.base["time"] < test_start)
        units[label] = float(f"{amounts[earlier].mean() if earlier.any() else amounts.max():.3g}")
    signs = {label: -1 if meaning(label) == Meaning.UNWANTED else 1 for label in data.labels or [DEFAULT_ACTION]}
    return Task(
        impressions, {label: float(f"{sign / units.get(label, 1):.3g}") for label, sign in signs.items()}, units
    )


def _source(spec: dict[str, Any], settings: Settings, budget: Budget, goal: Value | None) -> Source:
    """With what the run as a whole decides, unless the channel has its own."""
    kind = find(Source, spec["use"])
    if "value" in spec and issubclass(kind, Learnt):
        raise InputError(f"The {kind.name} channel takes the ranker's value. Set value at the top of the config.")
    usual: dict[str, Any] = {"items": budget.ease_items} if issubclass(kind, Ease) else {}
    usual |= {"seed": settings.seed, "value": goal} if issubclass(kind, Learnt) else {}
    usual |= {"examples": budget.examples} if issubclass(kind, Contrasted) else {}
    return build(Source, usual | spec)


def assemble(
    settings: Settings, budget: Budget, past: Past, repeats: bool, notes: list[str], goal: Value | None = None
) -> Funnel:
    """The stages that the settings name; where they name no channels, every usual one that the data can feed."""
    sources, given = [], [{"use": USUAL}] if settings.recall is None else settings.recall
    named = [spec for spec in given if spec not in (NONE, {"use": USUAL})]
    usual = [name for name, kind in built_ins("recall").items() if issubclass(kind, Source) and kind.usual]
    others = [{"use": name} for name in usual if {"use": USUAL} in given and name not in (own["use"] for own in named)]
    for spec in (*others, *named):
        source = _source(spec, settings, budget, goal)
        lack = source.lacks(past)
        if "repeats" in source.needs and not repeats:
            lack = "users who come back to items, or repeats = true in the config"
        if lack and spec in named:
            raise InputError(f"The {source.title} channel needs {lack}.")
        if lack:
            notes.append(f"The {source.title} channel is left out: it needs {lack}.")
        else:
            sources.append(source)
    if twice := [name for name, count in Counter([FALLBACK, *(s.title for s in sources)]).items() if count > 1]:
        raise InputError(f"The channel name {quoted(twice)} is used twice. Name each channel once.")
    layout = chosen_layout(settings.layout, past, [])
    if layout["use"] == NONE["use"] and layout != NONE:
        raise InputError('The layout "none" takes no settings. For rules alone, use "fixed" with template = ["*"].')
    arrangers = [build(Arranger, spec) for spec in settings.reranker if spec != NONE]
    for misplaced in (arranger for arranger in arrangers if isinstance(arranger, Layout)):
        raise InputError(f"{misplaced.title} is a layout. Name it with --layout, not as the reranker.")
    for first, second in combinations(arrangers, 2):
        if isinstance(second, SlateQ) or (isinstance(first, Diverse) and isinstance(second, Reranker)):
            mend = "Name slateq first, and one of mmr and dpp last"
            raise InputError(f"{second.title} would undo the work of {first.title}. {mend}.")
    for learning in (own for own in arrangers if isinstance(own, Taught) and settings.ranker == NONE):
        raise InputError(f"{learning.title} reorders a ranker's lists. Name a ranker too, or drop it.")
    arrangers += [build(Arranger if ":" in layout["use"] else Layout, layout)] if layout != NONE else []
    placing = Placing(rules=settings.rules, explore=settings.explore)
    if lack := placing.lacks(past):
        raise InputError(f"The rules need {lack}.")
    if settings.preranker != NONE and settings.longlist <= settings.shortlist:
        raise InputError("A pre-ranker cuts the longlist to the shortlist. Make longlist the larger, or drop it.")
    funnel = Funnel(
        sources=sources,
        depth=settings.depth,
        shortlist=settings.shortlist,
        longlist=settings.longlist if preranks(settings) else 0,
        repeats=repeats,
        filters=[build(Filter, spec) for spec in settings.filters],
        scorers=[build(Scorer, spec) for spec in settings.scorers],
        arrangers=arrangers,
        placing=placing if settings.rules != Rules() or settings.explore.share else None,
    )
    for stage in (*funnel.filters, *funnel.scorers, *arrangers):
        if lack := stage.lacks(past):
            raise InputError(f"The {stage.title} {stage.stage.replace('rerank', 're-ranker')} needs {lack}.")
    return funnel


def preranks(settings: Settings) -> bool:
    """Whether any arm has a pre-ranker. All arms' rankers are then taught on longlists."""
    arms = settings.experiment.arms.values() if settings.experiment else ()
    return any(spec not in (None, NONE) for spec in (settings.preranker, *(arm.preranker for arm in arms)))


def chosen_layout(given: dict[str, Any] | None, past: Past, notes: list[str]) -> dict[str, Any]:
    """Types alone are no reason to overrule the ranker. Pages are laid out if the log's own pages mixed them."""
    given = given or {"use": USUAL}
    if given["use"] != USUAL:
        return given
    lack = Pmdnn().lacks(past)
    if not lack:
        notes.append("The log's pages mix content types, so pmdnn chooses each slot's type.")
        return given | {"use": Pmdnn.name}
    if not Fixed().lacks(past):
        notes.append(f"No layout is learnt for the content types: it would need {lack}.")
    return given | {"use": Fixed.name, "template": [ANY]} if len(given) > 1 else NONE


def recipe_of(settings: Settings, budget: Budget, untaught: Ranker, past: Past) -> Recipe | None:
    if settings.ranker == NONE:
        return None
    recipe = build(Recipe, settings.ranker or budget.ranker(untaught.plan.impressions, len(untaught.value)))
    recipe.check(list(untaught.value))
    learners = recipe.learners if isinstance(recipe, Ensemble) else [recipe]
    if untaught.plan.rows and any(isinstance(learner, Learner) and learner.features for learner in learners):
        raise InputError("Rows with no user or item have only their own columns. Remove the ranker's features.")
    if lack := recipe.lacks(past, untaught.plan):
        raise InputError(f"The {recipe.title} ranker needs {lack}.")
    return recipe


def student_of(settings: Settings) -> Student | None:
    if settings.preranker == NONE:
        return None
    if settings.ranker == NONE:
        raise InputError("A pre-ranker learns from the ranker. Name a ranker too, or drop the pre-ranker.")
    return build(Student, settings.preranker)
