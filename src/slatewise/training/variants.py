"""An experiment's arms: the trained funnel, with some of its stages changed."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from slatewise.core.errors import InputError, unknown
from slatewise.core.progress import Progress
from slatewise.core.registry import spec_of
from slatewise.core.settings import NONE, Arm, Settings
from slatewise.core.stages import Stage
from slatewise.features.past import Past
from slatewise.funnel.arms import Arms
from slatewise.funnel.runner import Funnel
from slatewise.rank.ranker import Learner, Ranker
from slatewise.training.assembly import assemble, learners_of
from slatewise.training.efforts import Budget


class Variants:
    """Made before training starts, so that a mistake in an arm is reported at once."""

    def __init__(self, settings: Settings, budget: Budget, past: Past, main: Funnel, labels: list[str]) -> None:
        self.experiment, self.past, self.main = settings.experiment, past, main
        self.drafts: dict[str, tuple[Arm, Funnel, list[Learner]]] = {}
        for name, arm in self.experiment.arms.items() if self.experiment else ():
            try:
                own = settings.overridden(**arm.model_dump(exclude={"share"}))
                for label in set(arm.value or ()) - set(labels):
                    raise unknown("label to value", label, labels)
                learners = learners_of(own, budget) if arm.ranker else []
                self.drafts[name] = arm, assemble(own, budget, past, main.repeats, []), learners
            except InputError as error:
                raise InputError(f'Arm "{name}": {error}') from None

    def fitted(self, main: Funnel, teach: Callable[[Learner], Ranker], progress: Progress) -> Arms:
        """A stage that an arm describes as the main funnel does is the main funnel's own, tuned and fitted."""
        if not self.experiment:
            return Arms()
        tuned = {stage.title: stage for stage in main.sources}
        known: dict[str, Stage] = {_key(source): tuned[source.title] for source in self.main.sources}
        known |= {_key(stage): stage for stage in (*main.filters, *main.scorers, *main.arrangers)}

        def ready(stage: Stage) -> Any:
            if _key(stage) not in known:
                known[_key(stage)] = stage.fitted(self.past)
            return known[_key(stage)]

        funnels = {}
        for name in progress.track(list(self.drafts), "Fitting the arms"):
            arm, draft, learners = self.drafts[name]
            ranker = teach(learners[0]) if learners else main.ranker
            ranks = main.ranks if arm.ranker is None else arm.ranker != NONE
            if arm.value:
                if not (ranker and ranks):
                    raise InputError(f'Arm "{name}" has a value, but no ranker to apply it. Name a ranker.')
                ranker = ranker.changed(value=ranker.value | arm.value)
            roles = ("sources", "filters", "scorers", "arrangers")
            stages: dict[str, Any] = {role: [ready(stage) for stage in getattr(draft, role)] for role in roles}
            funnels[name] = replace(draft, ranker=ranker, ranks=ranks, **stages)
        return Arms(self.experiment.name, {name: arm.share for name, arm in self.experiment.arms.items()}, funnels)


def _key(stage: Stage) -> str:
    return json.dumps(spec_of(stage), sort_keys=True)
