"""From a list of blocks to a served ranker."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt

from slatewise.core.arrays import Arrays, Codes, Floats, Ints
from slatewise.core.errors import InputError, unknown
from slatewise.core.ragged import lengths_of
from slatewise.features.table import Examples, FeatureTable
from slatewise.nn.behaviour.encoder import HistoryEncoder
from slatewise.nn.embedding import Table
from slatewise.nn.export import export_network
from slatewise.nn.heads import Head
from slatewise.nn.inputs import Shape
from slatewise.nn.losses import BY_LIST, LossName
from slatewise.nn.network import Network
from slatewise.nn.optimisers import RATES, Optimiser
from slatewise.nn.ranking import Labelled, Objective, Ranking
from slatewise.nn.trainer import CHECKS, Precision, batch_size_for, seeded
from slatewise.rank.encoding import Encoder, Style
from slatewise.rank.history.reading import Recalling
from slatewise.rank.network import Exported
from slatewise.rank.ranker import Learner, Lesson, Ranker
from slatewise.rank.scaling import Scaling
from slatewise.rank.value import by_label

Layers = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
Cross = Annotated[tuple[str, ...], Field(min_length=2)]

BATCH = 4_096
CAUTION = 3_000
MOST_CROSSES = 12
HOME_AREA = 10  # km
AROUND_HOME = ("item from home", "user from home", "distance")
PAGES_IN_A_LIST = 64


class Preset(Learner):
    """A named network. A subclass lists its blocks, and owns no loop, loader or optimiser."""

    embeds: ClassVar[bool] = True  # whether any block reads the fields' vectors
    apart: ClassVar[float] = 0.8  # how far vectors start from each other; less where their products are logits
    trains: ClassVar[type[Ranking]] = Ranking

    width: int = Field(16, ge=1, le=1_024, description="Of each embedding.")
    epochs: int = Field(12, ge=1, description="The most; validation decides.")
    batch: int | None = Field(None, ge=1, le=50_000, description="Candidates in a step; by default, up to 4,096.")
    optimiser: Optimiser = "adam"
    learning_rate: float | None = Field(None, gt=0, description="By default, what suits the optimiser.")
    decay: float = Field(0.0, ge=0, description="Weight decay of the embedding rows that a step touches.")
    caution: float | None = Field(None, ge=0, description="Examples of a value at which it learns at half pace.")
    steady: bool = Field(False, description="Average the weights over a third of the steps, not the last hundred.")
    precision: Precision = "auto"
    loss: LossName = "cross-entropy"
    anchor: float = Field(0.2, ge=0, description="How much cross-entropy is added to a loss within lists.")
    pareto: dict[str, NonNegativeFloat] | None = Field(None, description="By label: its least share of the loss.")
    crosses: list[Cross] | None = Field(None, description="Features to combine; by default, the usual pairs.")
    cuts: dict[str, list[float]] = Field({}, description="By number in a cross: where it is cut; else at octiles.")
    buckets: bool = Field(True, description="Give each quantile of each number a linear weight.")
    scaling: Scaling = "standard"
    powers: bool = Field(False, description="Add each number's square and square root.")

    @abstractmethod
    def blocks(self, shape: Shape) -> Sequence[torch.nn.Module]:
        """Modules from `Inputs` to `[candidates, shape.outputs]`, which the network adds up."""

    def history(self, shape: Shape) -> HistoryEncoder | None:
        return None

    @property
    def spread(self) -> float:
        """The `apart` of whichever preset's blocks read the vectors."""
        return self.apart

    def body_of(self) -> "Preset":
        """The preset that makes all that lies below the head: itself, unless it is a head over another."""
        return self

    def head(self, labels: list[str]) -> Head:
        return Head(len(labels))

    def check(self, labels: list[str]) -> None:
        super().check(labels)
        if sum(by_label(self.pareto or {}, labels, "bound").values()) > 1 + 1e-9:
            raise InputError("The shares under pareto add up to more than 1. Lower some.")

    def encoder(self, features: FeatureTable, seen: Arrays | None = None) -> Encoder:
        crosses = _usual_crosses(features) if self.crosses is None else self.crosses
        for name in (name for cross in crosses for name in cross if name not in features.columns):
            raise unknown("feature to cross", name, features.columns)
        numbers = [name for name in features.names(categories=False) if any(name in cross for cross in crosses)]
        for name in (name for name in self.cuts if name not in numbers):
            raise unknown("crossed number to cut", name, numbers)
        style = Style(buckets=self.buckets, embeds_crosses=self.embeds, scaling=self.scaling, powers=self.powers)
        cuts = {name: [float(HOME_AREA)] for name in AROUND_HOME[:2]} | self.cuts
        return Encoder.fit(features, style, crosses, cuts, seen)

    def shape(self, encoder: Encoder, labels: int, interests: int = 0) -> Shape:
        request, candidate = ((side.embedded, side.scaled) for side in encoder.sides)
        return Shape(*request, *candidate, self.width * self.embeds, labels, labels, interests=interests)

    def trainer(
        self, shape: Shape, rows: int, rates: dict[str, float], random: np.random.Generator, slots: bool = False
    ) -> Ranking:
        """`rows` is the size of the embedding table, and `rates` holds each label's mean."""
        torch.manual_seed(int(random.integers(2**31)))
        head, bounds = self.head(list(rates)), by_label(self.pareto or {}, rates, "bound")
        blocks = self.body_of().blocks(shape.after_history._replace(outputs=head.size))
        network = Network(self.body_of().history(shape), blocks, head, torch.tensor([*rates.values()]), slots)
        table = Table(rows, shape.width, shape.labels, random, optimiser=self.optimiser)
        least = None if self.pareto is None else np.array([bounds.get(label, 0.0) for label in rates])
        objective, rate = Objective(self.loss, self.anchor, least), self.learning_rate or RATES[self.optimiser]
        trainer = self.trains(network, table, shape, objective, rate, self.decay, self.precision)
        if self.steady:
            trainer.memory, trainer.reach = 0.999, 3
        return trainer

    def event_rows(self, encoder: Encoder, features: FeatureTable) -> Codes | None:
        """The uses that histories make of the table."""
        return None

    def rates(self, examples: Examples) -> Floats:
        return examples.rates

    def lists(self, features: FeatureTable) -> tuple[Ints, Ints] | None:
        """Where most pages hold one item, a list is a few pages drawn at random.

        One user's pages would not do: the counts on a later one give away the labels of the earlier ones.
        """
        lengths = lengths_of(features.offsets)
        if self.loss not in BY_LIST or (lengths == 1).sum() < len(features) / 2:
            return None
        starts = np.arange(0, len(lengths), PAGES_IN_A_LIST)
        return np.append(starts, len(lengths)), np.random.default_rng(0).permutation(len(lengths))

    def labelled(self, encoder: Encoder, examples: Examples) -> Labelled:
        encoded, lists = encoder.encode(examples.features), self.lists(examples.features)
        return Labelled(encoded, examples.labels, examples.weights, examples.slots, lists, examples.gains)

    def prepared(self, lesson: Lesson, random: np.random.Generator) -> tuple[Ranking, Encoder, Labelled]:
        examples, body = lesson.examples, self.body_of()
        encoder = body.encoder(examples.features)
        rates = dict(zip(lesson.value, self.rates(examples).tolist(), strict=True))
        shape, data = body.shape(encoder, len(rates)), self.labelled(encoder, examples)
        trainer = self.trainer(shape, encoder.size, rates, random, examples.slots is not None)
        # Counts and rates say what is known of a rare value. A lone row has none, and only its embedding can.
        caution = CAUTION * (not lesson.plan.rows) if self.caution is None else self.caution
        uses = data.encoded.request.rows, data.encoded.candidate.rows
        trainer.table.suit(caution, body.spread, *uses, events=body.event_rows(encoder, examples.features))
        return trainer, encoder, data

    def batch_for(self, lesson: Lesson) -> int:
        return self.batch or batch_size_for(len(lesson.examples), BATCH)

    def taught(self, lesson: Lesson) -> tuple[Ranking, Encoder, int]:
        """The trainer in its best state, and the round that gave it."""
        rounds = lesson.rounds[0] if lesson.rounds else self.epochs * CHECKS
        with seeded(lesson.seed) as random:
            trainer, encoder, data = self.prepared(lesson, random)
            held_out = self.labelled(encoder, lesson.validation) if lesson.validation else None
            title = f"Training {self.title}"
            best = trainer.fit(data, held_out, rounds, self.batch_for(lesson), random, lesson.progress, title)
        return trainer, encoder, best

    def exported(self, trainer: Ranking, encoder: Encoder, lesson: Lesson) -> Exported:
        features, body = lesson.examples.features, self.body_of()
        first = encoder.encode(features.where(np.arange(len(features)) == 0))
        reading = encoder.reading if isinstance(encoder, Recalling) else None
        graph = export_network(
            trainer.network, trainer.inputs(first), trainer.recalled(first)[0], reading.axes if reading else {}
        )
        learned = encoder.learned | {"graph": graph, "table": trainer.table.weights}
        ranker = Exported(
            model=self.title,
            plan=lesson.plan,
            value=lesson.value,
            sides=list(encoder.sides),
            history=reading,
            learned=learned,
        )
        return body.finished(ranker, trainer.network, features)

    def finished(self, ranker: Exported, network: Network, features: FeatureTable) -> Exported:
        """With whatever else serving needs."""
        return ranker

    def learn(self, lesson: Lesson) -> tuple[Ranker, list[int]]:
        trainer, encoder, best = self.settled(lesson).taught(lesson)
        for _ in lesson.progress.track([0], f"Exporting {self.title}"):
            ranker = self.exported(trainer, encoder, lesson)
        return ranker, [best]


def _usual_crosses(features: FeatureTable) -> list[tuple[str, ...]]:
    """The scene's categories, then the user's, each with the item's. Counts already cross the user's id."""
    categories = [name for name in features.names(categories=True) if name != "user"]
    ours = sorted(
        (name for name in categories if name in features.request), key=lambda name: not name.startswith("scene.")
    )
    theirs = [name for name in categories if name in features.candidate]
    pairs: list[tuple[str, ...]] = [(first, second) for first in ours for second in theirs]
    return pairs[:MOST_CROSSES] + ([AROUND_HOME] if AROUND_HOME[0] in features.candidate else [])
