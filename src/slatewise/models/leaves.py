"""Trees whose leaves are the features of a logistic regression."""

import numpy as np
from lightgbm import Booster
from pydantic import Field

from slatewise.core.arrays import Codes
from slatewise.features.table import Examples
from slatewise.models.interaction import LogisticRegression
from slatewise.nn.inputs import Shape
from slatewise.nn.losses import LossName
from slatewise.nn.ranking import Labelled
from slatewise.nn.trainer import CHECKS, seeded
from slatewise.rank.encoding import Encoded, Side
from slatewise.rank.ranker import Lesson
from slatewise.rank.trees import Gbdt, Trees, stored


class GbdtLr(Gbdt):
    """Logistic regression on which leaf of each boosted tree a row falls in."""

    name = "gbdt-lr"
    paper = "He et al., 2014"

    trees: int = Field(200, ge=1, description="The most; validation decides.")
    learning_rate: float = Field(0.1, gt=0, description="Of the trees.")
    epochs: int = Field(6, ge=1, description="Of the regression, at most.")
    loss: LossName = Field("cross-entropy", description="Of the regression.")

    def by_list(self, lesson: Lesson) -> bool:
        return False

    def learn(self, lesson: Lesson) -> tuple[Trees, list[int]]:
        """Each leaf is given its weight in the regression as its output, so it is served as the trees would be."""
        ranker, rounds = super().learn(lesson)
        learned, count = dict(ranker.learned), len(lesson.value)
        for label in range(count):
            booster = Booster(model_str=ranker.models(label)[0])
            sizes = [tree["num_leaves"] for tree in booster.dump_model()["tree_info"]]
            given = lesson.rounds[count + label] if lesson.rounds else None
            weights, best = self._regression(ranker, booster, label, np.cumsum([0, *sizes]), lesson, given)
            leaves = ((tree, leaf) for tree, size in enumerate(sizes) for leaf in range(size))
            for (tree, leaf), weight in zip(leaves, weights, strict=True):
                booster.set_leaf_output(tree, leaf, weight)
            learned[f"trees/{label}/0"] = stored(booster)
            rounds.append(best)
        return ranker.changed(learned=learned), rounds

    def _regression(
        self, ranker: Trees, booster: Booster, label: int, firsts: Codes, lesson: Lesson, rounds: int | None
    ) -> tuple[list[float], int]:
        """A weight for every leaf, with the intercept in the first tree's; and the best round."""

        linear = LogisticRegression(loss=self.loss, precision="fp32", learning_rate=0.05 / (len(firsts) + 20))

        def labelled(examples: Examples) -> Labelled:
            matrix, offsets = ranker.matrix(examples.features, examples.slots), examples.features.offsets
            leaves = np.reshape(np.asarray(booster.predict(matrix, pred_leaf=True)), (len(matrix), -1)) + firsts[:-1]
            tables = np.zeros((len(offsets) - 1, 0)), leaves
            request, candidate = (Side(rows.astype(np.int32), np.zeros((len(rows), 0), np.float32)) for rows in tables)
            answers = examples.labels[:, [label]], examples.counts[:, [label]]
            return Labelled(Encoded(offsets, request, candidate), *answers, lists=linear.lists(examples.features))

        with seeded(lesson.seed) as random:
            data, rate = labelled(lesson.examples), {"label": float(lesson.examples.rates[label])}
            trainer = linear.trainer(Shape(0, 0, 0, 0, 0, 1, 1), int(firsts[-1]), rate, random)
            held_out = labelled(lesson.validation) if lesson.validation else None
            most, batch = rounds or self.epochs * CHECKS, linear.batch_for(lesson)
            best = trainer.fit(data, held_out, most, batch, random)
        weights = trainer.table.weights[:, 0].astype(np.float64)
        weights[: firsts[1]] += trainer.network.base.item()
        return weights.tolist(), best
