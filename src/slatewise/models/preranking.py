"""Pre-rankers: cheap networks that imitate the ranker."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import nn

from slatewise.core.arrays import Floats
from slatewise.core.errors import unknown
from slatewise.features.table import Examples, FeatureTable
from slatewise.models.interaction import Dnn
from slatewise.nn.imitation import Gated, Imitation, Towers
from slatewise.nn.inputs import Shape
from slatewise.nn.preset import Layers
from slatewise.nn.ranking import Ranking
from slatewise.nn.trainer import batch_size_for, seeded
from slatewise.rank.encoding import SIDES, Encoder
from slatewise.rank.logistic import sigmoid
from slatewise.rank.ranker import Lesson, Ranker
from slatewise.rank.student import Student, Tuition

FREE = ("id", "recall")  # groups of features that a candidate carries already
HEADROOM = 0.9  # of the budget is planned with, since timings vary


class _Imitator(Dnn):
    """A perceptron that learns logits."""

    trains = Imitation
    called: str

    @property
    def title(self) -> str:
        return self.called

    def rates(self, examples: Examples) -> Floats:
        return sigmoid(examples.rates)

    def batch_for(self, lesson: Lesson) -> int:
        return batch_size_for(len(lesson.examples) // 2, 2_048)


class _Gating(_Imitator):
    members: dict[str, list[int]] = Field(default_factory=dict)

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Gated(shape, self.members, self.hidden)]


class _Towering(_Imitator):
    opinions: int

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Towers(shape, self.opinions, self.hidden)]


class Distilled(Student):
    hidden: Layers = (64, 32)
    width: int = Field(8, ge=1, le=1_024, description="Of each embedding.")
    epochs: int = Field(6, ge=1, description="The most; validation decides.")
    learning_rate: float = Field(0.003, gt=0)

    @property
    def _settings(self) -> dict[str, Any]:
        own = self.model_dump(include=set(Distilled.model_fields))
        return own | {"called": self.title, "buckets": False, "caution": 0}


class Cold(Distilled):
    """A small perceptron, with user-item features, on the groups of features that matter most within a time budget."""

    name = "cold"
    paper = "Wang et al., 2020"

    budget: float = Field(0.2, gt=0, description="Its time for a longlist, as a share of the ranker's for the same.")
    groups: list[str] | None = Field(None, min_length=1, description="With these given, nothing is timed or chosen.")

    def distilled(self, tuition: Tuition) -> tuple[Self, Ranker]:
        for group in (group for group in self.groups or () if group not in tuition.groups):
            raise unknown("group of features", group, tuition.groups)
        groups = self.groups or self._affordable(tuition)
        student = _Imitator(**self._settings).learn(tuition.lesson.only(groups))[0].pursuing(tuition.teacher)
        if not self.groups:
            share = tuition.cost(student)
            tuition.lesson.progress.note(f"cold reads {', '.join(groups)}, in {share:.0%} of the ranker's time.")
        return self.changed(groups=groups), student

    def importances(self, tuition: Tuition) -> dict[str, float]:
        """How far each group's gate stays open, in a network on all of them."""
        names, features = list(tuition.groups), tuition.lesson.examples.features
        group_of = {feature: number for number, name in enumerate(names) for feature in tuition.groups[name]}
        members = {
            f"{side}_{kind}": [
                group_of[name] for name in features.names(kind == "vectors") if name in getattr(features, side)
            ]
            for side in SIDES
            for kind in ("vectors", "numbers")
        }
        trainer, encoder, _ = _Gating(members=members, **self._settings | {"epochs": 2}).taught(tuition.lesson)
        sample = features.where(np.arange(len(features)) < 20_000)
        with torch.no_grad():
            trainer.forward(trainer.inputs(encoder.encode(sample)))
        (gated,) = (block for block in trainer.network.blocks if isinstance(block, Gated))
        return dict(zip(names, gated.opened.tolist(), strict=True))

    def _affordable(self, tuition: Tuition) -> list[str]:
        """The free groups, then each of the others, most important first, that still leaves it within the budget."""
        chosen, importances = [group for group in FREE if group in tuition.groups], self.importances(tuition)
        for group in sorted(set(importances) - set(chosen), key=lambda group: -importances[group]):
            tried = [*chosen, group]
            if (
                tuition.cost(tuition.teacher.plan.with_only(tried)) < self.budget
                and self._cost(tuition, tried) < HEADROOM * self.budget
            ):
                chosen = tried
        return chosen

    def _cost(self, tuition: Tuition, groups: Sequence[str]) -> float:
        """An untrained network takes as long as a trained one."""
        lesson, preset = tuition.lesson.only(groups), _Imitator(**self._settings)
        assert lesson.validation
        with seeded(0) as random:
            trainer, encoder, _ = preset.prepared(replace(lesson, examples=lesson.validation), random)
        return tuition.cost(preset.exported(trainer, encoder, lesson).pursuing(tuition.teacher))


class TwoTower(Distilled):
    """A request's vector times an item's, which is worked out beforehand, plus a term for the channels' opinions."""

    name = "two-tower"
    paper = "Huang et al., 2013"

    hidden: Layers = (64,)
    width: int = Field(16, ge=1, le=1_024, description="Of each embedding, and of the two vectors.")

    def distilled(self, tuition: Tuition) -> tuple[Self, Ranker]:
        asking, opinions = ["user", "scene", "favourites"], tuition.groups.get("recall", [])
        lesson = tuition.lesson.only([*asking, "id", "attributes", "popularity", "recall"])
        preset = _Towering(opinions=len(opinions), **self._settings)
        trainer, encoder, _ = preset.taught(lesson)
        encoder = _with_item_vectors(trainer, encoder, tuition.catalogue(lesson.plan), opinions)
        served = replace(lesson, plan=tuition.teacher.plan.with_only([*asking, *FREE]))
        return self, preset.exported(trainer, encoder, served).pursuing(tuition.teacher)


def _with_item_vectors(trainer: Ranking, encoder: Encoder, catalogue: FeatureTable, opinions: list[str]) -> Encoder:
    """Replace the item tower by a table of what it gives. An item that arrives later gets the mean."""
    (towers,) = (block for block in trainer.network.blocks if isinstance(block, Towers))
    encoded = encoder.encode(catalogue)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, trainer.bf16):
        vectors = towers.eval().item_vectors(trainer.inputs(encoded)).float().numpy()
    rows = np.pad(np.vstack([vectors.mean(axis=0), vectors]), [(0, 0), (0, trainer.shape.labels)])
    trainer.table.weights = np.concatenate([trainer.table.weights[: encoder.size_of("request")], rows])
    towers.item, trainer.shape = None, trainer.shape._replace(candidate_fields=1, candidate_numbers=len(opinions))
    first = len(encoder.sides[1].numbers) - len(opinions)
    learned = {
        "candidate/known": catalogue.candidate["item"].astype(np.int64),
        "candidate/offsets": np.array([0, len(catalogue)]),
        **{name: encoder.learned[name][first:] for name in ("candidate/edges", "candidate/spreads")},
    }
    request, candidate = encoder.sides
    return Encoder(
        [request, candidate.model_copy(update={"categories": ["item"], "numbers": opinions})], encoder.learned | learned
    )
