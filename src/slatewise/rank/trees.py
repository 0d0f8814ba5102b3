"""Gradient-boosted trees, by LightGBM."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array, Arrays, Floats, Ints, lookup, within
from slatewise.core.batches import openmp_threads
from slatewise.core.errors import InputError
from slatewise.core.ragged import lengths_of
from slatewise.features.table import Examples, FeatureTable
from slatewise.rank.forest import Forest
from slatewise.rank.logistic import platt
from slatewise.rank.ranker import Learner, Lesson, Ranker

MOST_CATEGORIES = 64  # beyond this trees memorise; such a column speaks through its rates and affinities
PATIENCE = 40
LEVEL_ROWS = 200_000


class Trees(Ranker):
    """For each label, the sum of its LightGBM models."""

    name = "trees"

    numbers: list[str]
    categories: list[str]
    slots: bool = False  # whether a last column holds the slot in training. It is 0 after that.

    def models(self, label: int) -> list[str]:
        """In LightGBM's text format."""
        return [text.tobytes().decode() for text in within(f"trees/{label}", self.learned).values()]

    @cached_property
    def _forests(self) -> list[Forest]:
        return [Forest.of(self.models(label)) for label in range(len(self.value))]

    def matrix(self, features: FeatureTable, slots: Ints | None = None) -> Floats:
        """`[candidates, columns]`, in column order."""
        matrix = np.empty((len(self.numbers) + len(self.categories) + self.slots, len(features)), np.float32)
        if self.slots:
            matrix[-1] = 0 if slots is None else slots
        for column, name in enumerate(self.numbers):
            matrix[column] = features.flat(name)
        for number, name in enumerate(self.categories):
            matrix[len(self.numbers) + number] = lookup(self.learned[f"codes/{number}"], features.flat(name), np.nan)
        return matrix.T

    def logits(self, features: FeatureTable) -> Floats:
        matrix = self.matrix(features)
        return np.stack([forest(matrix) for forest in self._forests], axis=1).astype(np.float32)


class Gbdt(Learner):
    """Boosted trees: LambdaMART on recalled lists, log loss on impressions."""

    name = "gbdt"
    paper = "Ke et al., 2017"
    choices: ClassVar = {"leaves": (7, 15, 31, 63), "feature_share": (0.15, 0.3, 0.5)}

    trees: int = Field(600, ge=1, description="The most; validation decides.")
    leaves: int = Field(31, ge=2, le=4_096)
    learning_rate: float = Field(0.05, gt=0)
    feature_share: float = Field(0.5, gt=0, le=1, description="Of the features, that each tree may split on.")

    def by_list(self, lesson: Lesson) -> bool:
        return not lesson.plan.impressions

    def _options(self, lesson: Lesson) -> dict[str, Any]:
        return {
            "objective": "lambdarank" if self.by_list(lesson) else "cross_entropy",
            "eval_at": [10],
            "lambdarank_truncation_level": 20,
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": int(np.clip(len(lesson.examples) // 500, 5, 200)),
            "feature_fraction": self.feature_share,
            "lambda_l2": 10,
            "max_bin": 63,
            "seed": lesson.seed,
            "deterministic": True,
            "force_col_wise": True,
            # On little data threads mostly wait for each other, and for very long if the machine is busy.
            "num_threads": openmp_threads() if len(lesson.examples) > 100_000 else 1,
            "verbose": -1,
        }

    def learn(self, lesson: Lesson) -> tuple[Trees, list[int]]:
        import lightgbm

        ranker, options = _untrained(self.name, lesson), self._options(lesson)
        categories = list(range(len(ranker.numbers), len(ranker.numbers) + len(ranker.categories)))
        if ranker.slots:  # a tree splits on the slot or on the rest, so the slot's effect is a term of its own
            last = len(ranker.numbers) + len(categories)
            options["interaction_constraints"] = [list(range(last)), [last]]

        def dataset(examples: Examples, reference: Any = None) -> Any:
            lists = lengths_of(examples.features.offsets) if self.by_list(lesson) else None
            matrix, labels = ranker.matrix(examples.features, examples.slots), np.zeros(len(examples), np.float32)
            return lightgbm.Dataset(
                matrix, labels, reference, group=lists, categorical_feature=categories, params=options
            ).construct()

        training = dataset(lesson.examples)
        held_out = [(dataset(lesson.validation, training), lesson.validation)] if lesson.validation else []
        learned, rounds = dict(ranker.learned), []
        for label in lesson.progress.track(range(len(lesson.value)), f"Training {self.name}"):
            for rows, examples in [(training, lesson.examples), *held_out]:
                rows.set_label(np.ascontiguousarray(examples.labels[:, label]))
                rows.set_field("weight", examples.counts[:, label] + np.float32(1e-12))  # it refuses a sum of 0
            booster = lightgbm.train(
                options,
                training,
                lesson.rounds[label] if lesson.rounds else self.trees,
                valid_sets=[rows for rows, _ in held_out],
                callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)] if held_out else [],
            )
            rounds.append(max(booster.best_iteration or booster.current_iteration(), 1))
            levels = [_levels(booster, ranker, lesson.examples, label, options)] if self.by_list(lesson) else []
            for number, part in enumerate([booster, *levels]):
                learned[f"trees/{label}/{number}"] = stored(part)
        return ranker.changed(learned=learned), rounds


def stored(booster: Any) -> Array:
    return np.frombuffer(booster.model_to_string().encode(), np.uint8)


def _levels(booster: Any, ranker: Trees, examples: Examples, label: int, options: dict[str, Any]) -> Any:
    """A few trees that lift or lower a whole list, since LambdaMART's scores compare only within one.

    They split on the request's features alone, so they change no order.
    """
    import lightgbm

    sample = examples.where(np.arange(len(examples)) % (1 + len(examples) // LEVEL_ROWS) == 0)
    matrix, labels = ranker.matrix(sample.features), sample.labels[:, label].copy()
    scores = Forest.of([booster.model_to_string()])(matrix)
    slope, shift = platt(scores, labels)
    matrix[:, [name not in sample.features.request for name in (*ranker.numbers, *ranker.categories)]] = 0
    rows = lightgbm.Dataset(matrix, labels, init_score=slope * scores + shift)
    smooth = {"num_leaves": 6, "learning_rate": 0.25, "min_data_in_leaf": 1 + len(sample) // 50, "feature_fraction": 1}
    levels = lightgbm.train(options | smooth | {"objective": "binary"}, rows, 20)
    for tree in levels.dump_model()["tree_info"]:  # back to the scale of the scores that they are added to
        for leaf in range(tree["num_leaves"]):
            levels.set_leaf_output(tree["tree_index"], leaf, levels.get_leaf_output(tree["tree_index"], leaf) / slope)
    return levels


def _untrained(model: str, lesson: Lesson) -> Trees:
    features = lesson.examples.features
    categories: list[str] = []
    codes: Arrays = {}
    for name in features.names(categories=True):
        counts = np.bincount(features.columns[name] + 1)[1:]
        seen = np.flatnonzero(counts)
        if lesson.plan.rows:  # which have no rates to speak through
            seen = np.sort(seen[(-counts[seen]).argsort(kind="stable")[:MOST_CATEGORIES]])
        if 1 < len(seen) <= MOST_CATEGORIES and (name != "user" or lesson.plan.rows):
            codes[f"codes/{len(categories)}"] = dense = np.full(seen[-1] + 1, np.nan, np.float32)
            dense[seen] = np.arange(len(seen))
            categories.append(name)
    numbers, slots = features.names(categories=False), lesson.examples.slots is not None
    if not numbers + categories:
        raise InputError("No column varies, so there is nothing to learn from. Add features beside the labels.")
    given: dict[str, Any] = {"numbers": numbers, "categories": categories, "slots": slots, "learned": codes}
    return Trees(model=model, plan=lesson.plan, value=lesson.value, **given)
