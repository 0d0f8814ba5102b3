"""From a list of blocks to a served ranker."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveInt

from slatewise.core.arrays import Floats
from slatewise.core.errors import unknown
from slatewise.features.table import FeatureTable
from slatewise.nn.blocks import Network
from slatewise.nn.embedding import Table
from slatewise.nn.export import export
from slatewise.nn.inputs import Shape
from slatewise.nn.pointwise import Pointwise
from slatewise.nn.trainer import CHECKS, Precision, batch_size_for
from slatewise.rank.encoding import Encoder
from slatewise.rank.logistic import logit
from slatewise.rank.network import Exported
from slatewise.rank.ranker import Learner, Lesson, Ranker

Layers = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]

MOST_CROSSES = 12


class Preset(Learner):
    """A named network. A subclass lists its blocks, and owns no loop, loader or optimiser."""

    embeds: ClassVar[bool] = True  # whether any block reads the fields' vectors

    width: int = Field(16, ge=1, le=1_024, description="Of each embedding.")
    epochs: int = Field(12, ge=1, description="The most; validation decides.")
    batch: int = Field(4_096, ge=1, description="Candidates in a step, at most.")
    learning_rate: float = Field(0.001, gt=0)
    decay: float = Field(0.0, ge=0, description="Weight decay of the embedding rows that a step touches.")
    precision: Precision = "auto"
    crosses: list[tuple[str, str]] | None = Field(None, description="Pairs of categories for the linear part.")
    buckets: bool = Field(True, description="Give each quantile of each number a linear weight.")

    @abstractmethod
    def blocks(self, shape: Shape) -> Sequence[torch.nn.Module]:
        """Modules from `Inputs` to logits, which the network adds up."""

    def encoder(self, features: FeatureTable) -> Encoder:
        crosses = _usual_crosses(features) if self.crosses is None else self.crosses
        for name in (name for pair in crosses for name in pair):
            if name not in features.names(categories=True):
                raise unknown("category to cross", name, features.names(categories=True))
        return Encoder.fit(features, crosses, self.buckets)

    def shape(self, encoder: Encoder, outputs: int) -> Shape:
        request, candidate = ((len(side.categories), len(side.numbers)) for side in encoder.sides)
        return Shape(*request, *candidate, self.width * self.embeds, outputs)

    def trainer(self, shape: Shape, rows: int, labels: Floats, random: np.random.Generator) -> Pointwise:
        torch.manual_seed(int(random.integers(2**31)))
        network = Network(self.blocks(shape), torch.from_numpy(logit(labels.mean(axis=0))))
        table = Table(rows, shape.width, shape.outputs, random)
        return Pointwise(network, table, shape, self.learning_rate, self.decay, self.precision)

    def learn(self, lesson: Lesson) -> tuple[Ranker, list[int]]:
        examples, random = lesson.examples, np.random.default_rng(lesson.seed)
        encoder = self.encoder(examples.features)
        data = encoder.encode(examples.features), examples.labels
        held_out = lesson.validation and (encoder.encode(lesson.validation.features), lesson.validation.labels)
        rounds = lesson.rounds[0] if lesson.rounds else self.epochs * CHECKS
        batch = batch_size_for(len(examples), self.batch)
        with torch.random.fork_rng([]):  # the caller's own random numbers are left as they were
            trainer = self.trainer(self.shape(encoder, len(lesson.value)), encoder.size, examples.labels, random)
            title = f"Training {self.title}"
            best = trainer.fit(data, held_out or None, rounds, batch, random, lesson.progress, title)
        graph = np.frombuffer(export(trainer.network, trainer.shape), np.uint8)
        learned = encoder.learned | {"graph": graph, "table": trainer.table.weights}
        ranker = Exported(
            model=self.title, plan=lesson.plan, value=lesson.value, sides=list(encoder.sides), learned=learned
        )
        return ranker, [best]


def _usual_crosses(features: FeatureTable) -> list[tuple[str, str]]:
    """The scene's categories, then the user's, each with the item's. Counts already cross the user's id."""
    categories = [name for name in features.names(categories=True) if name != "user"]
    ours = sorted(
        (name for name in categories if name in features.request), key=lambda name: not name.startswith("scene.")
    )
    theirs = [name for name in categories if name in features.candidate]
    return [(first, second) for first in ours for second in theirs][:MOST_CROSSES]
