"""An experiment's arms: the trained funnel, with some of its stages changed."""

import json
from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any

from slatewise.core.errors import InputError
from slatewise.core.registry import spec_of
from slatewise.core.settings import NONE, USUAL, Arm
from slatewise.core.stages import Source, Stage
from slatewise.funnel.arms import Arms
from slatewise.funnel.runner import Funnel
from slatewise.rank.ranker import Ranker, Recipe
from slatewise.rank.student import Student
from slatewise.recall.learnt.base import Learnt
from slatewise.training.assembly import student_of
from slatewise.training.reranking import taught
from slatewise.training.study import Study


class Variants:
    """Made before training starts, so that a mistake in an arm is reported at once."""

    def __init__(self, study: Study) -> None:
        self.study, self.experiment = study, study.settings.experiment
        self.drafts: dict[str, tuple[Arm, Funnel, Recipe | None, Student | None]] = {}
        for name, arm in self.experiment.arms.items() if self.experiment else ():
            try:
                own = study.settings.overridden(**arm.model_dump(exclude={"share"}))
                study.untaught.revalued(arm.value or study.untaught.goal, study.past)
                recipe = study.recipe(own) if arm.ranker else None
                student = None if arm.ranker == NONE and not arm.preranker else student_of(own)
                funnel = study.assembled(own)
                self.drafts[name] = arm, funnel, recipe, student
            except InputError as error:
                raise InputError(f'Arm "{name}": {error}') from None

    def _sources(self, arm: Arm, draft: Funnel, kept: Container[str]) -> list[Source]:
        """The usual channels are those that the main funnel kept."""
        named = {spec["use"] for spec in arm.recall or ()}
        if arm.recall is not None and USUAL not in named:
            return list(draft.sources)
        dropped = {own.title for own in self.study.whole.sources if own.title not in kept and own.name not in named}
        return [own for own in draft.sources if own.title not in dropped]

    def fitted(
        self, main: Funnel, usual: Student | None, teach: Callable[[Recipe], Ranker], early: Ranker | None
    ) -> Arms:
        """A stage that an arm describes as the main funnel does is the main funnel's own, tuned and fitted.

        `early` is the main ranker before it was refitted, which re-rankers learn to follow.
        """
        if not self.experiment:
            return Arms()
        tuned = {stage.title: stage for stage in main.sources}
        known: dict[str, Stage] = {
            _key(own): tuned[own.title] for own in self.study.whole.sources if own.title in tuned
        }
        known |= {_key(stage): stage for stage in (*main.filters, *main.scorers, *main.arrangers)}

        def ready(stage: Stage) -> Any:
            if (key := _key(stage)) not in known:
                known[key] = stage.fitted(self.study.past)
            if isinstance(stage, Learnt) and stage.value != getattr(own := known[key], "value", None):
                key = f"{key} {stage.value}"  # it keeps its tuning, and learns the arm's value
                known[key] = known.get(key) or own.changed(value=stage.value).fitted(self.study.past)
            return known[key]

        funnels = {}
        for name in self.study.progress.track(list(self.drafts), "Fitting the arms"):
            arm, draft, recipe, student = self.drafts[name]
            ranker = teach(recipe) if recipe else main.ranker
            ranks = main.ranks if arm.ranker is None else arm.ranker != NONE
            if (arm.value or student) and not (ranker and ranks):
                raise InputError(f'Arm "{name}" has a value or a pre-ranker, but no ranker. Name one.')
            draft = replace(draft, sources=self._sources(arm, draft, tuned))
            roles = ("sources", "filters", "scorers", "arrangers")
            stages: dict[str, Any] = {role: [ready(stage) for stage in getattr(draft, role)] for role in roles}
            own = self.study.trial(recipe).ranker if recipe else early
            own = own.revalued(arm.value, self.study.past) if own and arm.value else own
            stages["arrangers"] = [
                stage if stage.learned and own is early else taught(self.study, [stage], own, final=True)[0]
                for stage in stages["arrangers"]
            ]
            preranker = main.preranker if student == usual and ranker is main.ranker else None
            if student and ranker and not preranker:
                preranker = self.study.distilled(student, ranker, final=True)[1]
            funnel = replace(draft, ranker=ranker, ranks=ranks, preranker=preranker, **stages)
            funnels[name] = funnel.revalued(arm.value, self.study.past) if arm.value else funnel
        return Arms(self.experiment.name, {name: arm.share for name, arm in self.experiment.arms.items()}, funnels)


def _key(stage: Stage) -> str:
    return json.dumps(spec_of(stage), sort_keys=True)
