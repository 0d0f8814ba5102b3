"""Several rankers as one."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from slatewise.core.arrays import Arrays, Codes, Floats, nested, within
from slatewise.core.registry import build, spec_of
from slatewise.core.settings import NONE, Specs
from slatewise.core.stages import Scorer
from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import FeatureTable
from slatewise.rank.ranker import Learner, Ranker, Recipe


class Averaged(Ranker):
    """The weighted mean of its members' calibrated logits. Their features are worked out once."""

    name = "averaged"

    members: list[dict[str, Any]]
    shares: list[float]

    @classmethod
    def of(cls, rankers: Sequence[Ranker], shares: Sequence[float], like: Ranker) -> Self:
        """With the features and the value of the ranker that it is `like`."""
        learned: Arrays = {}
        for number, ranker in enumerate(rankers):
            learned |= nested(f"members/{number}", ranker.learned)
        title, members = " + ".join(ranker.title for ranker in rankers), list(map(spec_of, rankers))
        own = [share / sum(shares) for share in shares]
        return cls(model=title, plan=like.plan, value=like.value, members=members, shares=own, learned=learned)

    @cached_property
    def rankers(self) -> list[Ranker]:
        specs = (spec | {"learned": within(f"members/{n}", self.learned)} for n, spec in enumerate(self.members))
        return [ranker for spec in specs if isinstance(ranker := build(Scorer, spec), Ranker)]

    def follow(self, past: Past, users: Codes) -> None:
        for ranker in self.rankers:
            ranker.follow(past, users)

    def logits(self, features: FeatureTable) -> Floats:
        parts = zip(self.shares, self.rankers, strict=True)
        return np.asarray(sum(share * ranker.calibrated_logits(features) for share, ranker in parts), np.float32)


class Ensemble(Recipe):
    """Rankers trained apart, whose logits are averaged. Members that validation speaks against are left out."""

    name = "ensemble"

    members: Specs = Field(
        [{"use": "gbdt"}, {"use": "wide-deep"}], min_length=1, description='Rankers; "none" is the baseline.'
    )
    shares: list[PositiveFloat] | None = Field(None, description="Of each member. With these given, all are kept.")

    @cached_property
    def learners(self) -> list[Learner | None]:
        return [None if spec == NONE else build(Learner, spec) for spec in self.members]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.shares is not None and len(self.shares) != len(self.members):
            raise ValueError("give one share for each member")
        if any(spec["use"] == self.name for spec in self.members) or not any(self.learners):
            raise ValueError("name rankers, such as gbdt, as its members")
        return self

    def check(self, labels: list[str]) -> None:
        for learner in filter(None, self.learners):
            learner.check(labels)

    def lacks(self, past: Past, plan: FeaturePlan) -> str | None:
        return next(filter(None, (learner.lacks(past, plan) for learner in self.learners if learner)), None)
