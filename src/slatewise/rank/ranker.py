"""Rankers: scorers that predict each label from features, and the learners that make them."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat

from slatewise.core.arrays import Array, Codes, Floats, Mask
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError, unknown
from slatewise.core.progress import SILENT, Progress
from slatewise.core.settings import Value
from slatewise.core.stages import Part, Scorer
from slatewise.features.computing import Group, compute
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Examples, FeatureTable
from slatewise.rank.logistic import along, sigmoid
from slatewise.rank.value import attribute_named, by_label, label_named, parsed

GOAL = ("value", "formula", "units")


class Ranker(Scorer):
    """Gives a calibrated probability for each label, or the expected amount. The score is their value."""

    model: str
    plan: FeaturePlan
    value: dict[str, float]  # by label, in the order of the model's outputs: the weights of a sum
    formula: str | None = None  # in place of that sum
    units: list[float] | None = None  # for a label that is an amount, what even odds stand for; else 0
    knots: list[tuple[list[float], list[float]]] | None = None  # isotonic calibration, ahead of Platt's
    slopes: list[float] | None = None  # with `shifts`, Platt scaling of each label's logit
    shifts: list[float] | None = None
    remote_shifts: list[float] | None = None  # added for items that recall would not have offered

    @property
    def title(self) -> str:
        return self.model

    @property
    def goal(self) -> Value:
        """Its value, as a config gives it."""
        return self.value if self.formula is None else self.formula

    @abstractmethod
    def logits(self, features: FeatureTable) -> Floats:
        """`[candidates, labels]`, before calibration."""

    def follow(self, past: Past, users: Codes) -> None:
        """Take in the events that have just arrived for these users, if it keeps anything for each."""

    def bent(self, logits: Floats) -> Array:
        if not self.knots:
            return logits
        return np.stack([along(knots, column) for knots, column in zip(self.knots, logits.T, strict=True)], axis=1)

    def calibrated_logits(self, features: FeatureTable) -> Array:
        if not len(features):
            return np.zeros((0, len(self.value)))
        return np.asarray(self.bent(self.logits(features)) * np.array(self.slopes or 1) + np.array(self.shifts or 0))

    def expected(self, logits: Array) -> Floats:
        """What calibrated logits stand for."""
        if not any(self.units or ()):
            return sigmoid(logits)
        units = np.array(self.units)
        return np.where(units > 0, units * np.exp(logits.clip(-30, 10)), sigmoid(logits)).astype(np.float32)

    def chances(self, features: FeatureTable, remote: Mask | None = None) -> Floats:
        logits = self.calibrated_logits(features)
        if remote is not None:
            logits[remote] += np.array(self.remote_shifts or 0)
        return self.expected(logits)

    def score(self, context: Context, candidates: Candidates) -> Mapping[str, Array]:
        chances = self.chances(features := compute(context, candidates, self.plan))
        context.features = features if self.plan.only is None else None
        columns = {f"p({label})": column for label, column in zip(self.value, chances.T, strict=True)}
        return columns | {"score": self.worth(chances, lambda name: context.item_values(candidates, name))}

    def worth(self, chances: Floats, attribute: Callable[[str], Array]) -> Array:
        """Each candidate's value. An attribute that an item lacks counts as 0."""
        if self.formula is None:
            return np.asarray((chances * np.array(list(self.value.values()))).sum(axis=1))

        def column(name: str) -> Array:
            if label := label_named(name, self.value):
                return chances[:, list(self.value).index(label)].astype(np.float64)
            return np.nan_to_num(attribute(str(attribute_named(name, self.plan.item_attributes))))

        return parsed(self.formula).evaluate(column)

    def worth_in(self, features: FeatureTable, chances: Floats) -> Array:
        return self.worth(chances, lambda name: features.candidate[f"item.{name}"])

    def revalued(self, value: Value, past: Past) -> Self:
        """With a formula for its value, or with other weights for some labels. What it has loaded stays loaded."""
        if not isinstance(value, str):
            return self.model_copy(update={"value": self.value | by_label(value, self.value, "value"), "formula": None})
        numbers = [name for name in self.plan.item_attributes if past.item_attributes[name].domain.kind == "number"]
        for name in parsed(value).names:
            if not (label_named(name, self.value) or attribute_named(name, numbers)):
                raise unknown(
                    "label or item number to value",
                    name,
                    (re.sub(r"\W+", "_", known) for known in (*self.value, *numbers)),
                )
        probes = np.random.default_rng(0).uniform(0.01, 1, (len(self.value) + 1, 64)).astype(np.float32)
        changed = self.model_copy(update={"formula": value})
        if not np.ptp(changed.worth(probes[1:].T, lambda _: 10 * probes[0])):
            raise InputError(f'The value "{value}" comes out the same for every item. Check its arithmetic.')
        return changed

    def pursuing(self, other: "Ranker") -> Self:
        """With the other's value."""
        return self.model_copy(update={name: getattr(other, name) for name in GOAL})


@dataclass(frozen=True)
class Lesson:
    """What a learner is given. Labels lie between 0 and 1."""

    examples: Examples
    validation: Examples | None  # to stop early on; without it, train for exactly `rounds`
    plan: FeaturePlan
    value: dict[str, float]
    rounds: list[int] | None = None
    seed: int = 0
    progress: Progress = SILENT

    def only(self, groups: Sequence[str]) -> "Lesson":
        """With the features of these groups alone."""

        def fewer(examples: Examples) -> Examples:
            return replace(examples, features=examples.features.only(groups))

        validation = fewer(self.validation) if self.validation else None
        return replace(self, examples=fewer(self.examples), validation=validation, plan=self.plan.with_only(groups))


class Recipe(Part):
    """A named way to make a ranker."""

    stage = "rank"

    def check(self, labels: list[str]) -> None:
        """Refuse, before any training, settings that do not fit these labels."""

    def lacks(self, past: Past, plan: FeaturePlan) -> str | None:
        """What the data would need for this ranker to work, if anything."""
        return None


class Learner(Recipe):
    """One that learns from examples."""

    choices: ClassVar[Mapping[str, tuple[Any, ...]]] = {}  # values worth trying for each setting, in order

    features: list[Group] | None = Field(
        None, min_length=1, description="The groups of features to use; all by default."
    )
    negatives: float | None = Field(None, gt=0, description="Negatives kept for each positive; all by default.")
    weights: dict[str, PositiveFloat | str] = Field({}, description="By label: how many times its rows count.")
    position: bool = Field(True, description="Learn each slot's effect, and leave it out when serving.")
    calibration: Literal["platt", "isotonic"] = "platt"

    def check(self, labels: list[str]) -> None:
        by_label(self.weights, labels, "weigh")

    def settled(self, lesson: Lesson) -> Self:
        """With the choices that it makes for itself written into its settings."""
        return self

    @abstractmethod
    def learn(self, lesson: Lesson) -> tuple[Ranker, list[int]]:
        """The ranker, and the rounds that validated best."""
