"""What the rankers that read a user's history have in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from torch import nn

from slatewise.core.arrays import Arrays, Codes, nested
from slatewise.core.errors import InputError, unknown
from slatewise.data.names import CATEGORY, plain
from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import FeatureTable
from slatewise.models.wrapping import Wrapping
from slatewise.nn.behaviour.encoder import HistoryEncoder
from slatewise.nn.blocks import Perceptron
from slatewise.nn.inputs import Shape
from slatewise.nn.preset import Layers
from slatewise.rank.encoding import Encoder
from slatewise.rank.history.events import Recent
from slatewise.rank.history.reading import AnyReader, Reading, Recalling
from slatewise.rank.history.traits import Traits, asked_of
from slatewise.rank.ranker import Lesson
from slatewise.rank.value import attribute_named

LONGEST = 50_000  # events
MOST_TRAITS = 6
SAMPLED = 2_000_000  # events, at most, by which it is judged how common each trait is
CATEGORY_COLUMN = 'an item column such as "category", with one value for each item. Add one to the items'


def kinds_of(past: Past, *kinds: str) -> list[str]:
    return [name for name, own in past.item_attributes.items() if own.domain.kind in kinds and name != "hidden"]


def attribute_of(past: Past, given: str, purpose: str, *kinds: str) -> str:
    if not (name := attribute_named(given, usable := kinds_of(past, *kinds))):
        if other := attribute_named(given, past.item_attributes):
            holds = past.item_attributes[other].domain.kind
            raise InputError(f'"{other}" holds {holds}. A column {purpose} must hold {" or ".join(kinds)}.')
        raise unknown(f"item column {purpose}", given, usable)
    return name


def category_of(past: Past, given: str | None, *kinds: str) -> str | None:
    """The item column that says what kind of thing each is: the one named so, or else the finest with full shelves."""
    if given:
        return attribute_of(past, given, "to take as the category", *kinds)
    sizes = {name: len(past.item_attributes[name].domain.values) for name in kinds_of(past, *kinds)}
    return max(
        sizes, key=lambda name: (plain(name) in CATEGORY, sizes[name] <= len(past.items) / 5, sizes[name]), default=None
    )


class Sequential(Wrapping):
    """A history encoder, under a perceptron or under the blocks of a `body`."""

    level = 1
    needs: ClassVar[tuple[str, ...]] = ("histories",)
    interests: ClassVar[int] = 1  # vectors that its encoder gives each candidate

    length: int = Field(50, ge=1, le=1_000, description="How many of a user's latest events it reads.")
    attributes: list[str] | None = Field(None, description="The item columns that describe an event, beside its item.")
    span: int = Field(2, ge=1, le=16, description="An event's vector is this many embeddings wide.")
    hidden: Layers = (200, 80)
    activation: Literal["relu", "dice"] = "relu"
    dropout: float = Field(0, ge=0, lt=1)
    regularisation: float = Field(
        0.2, ge=0, description="Of the embeddings in a batch, each over its count in the data."
    )

    @abstractmethod
    def encoding(self, shape: Shape) -> HistoryEncoder: ...

    def readers(self, features: FeatureTable, encoder: Encoder) -> Mapping[str, AnyReader]:
        return {"recent": Recent(length=self.length)}

    def mined(self, features: FeatureTable, encoder: Recalling) -> Arrays:
        """What its readers need to have learnt beforehand."""
        return {}

    def cells(self, traits: int) -> int:
        """How many pairs of a candidate and an event are worked on at once."""
        return 120_000

    def usual_traits(self, past: Past) -> list[str]:
        """A category with a value for every few items would add little to the item's id."""
        domains = {name: past.item_attributes[name].domain for name in kinds_of(past, "category", "tags")}
        most = max(len(past.items) / 4, 100)
        return [name for name, own in domains.items() if own.kind == "tags" or len(own.values) <= most][:MOST_TRAITS]

    def traits(self, past: Past) -> list[str]:
        given = self.usual_traits(past) if self.attributes is None else self.attributes
        named = (attribute_of(past, name, "to describe events by", "category", "tags", "number") for name in given)
        return list(dict.fromkeys(named))

    def settled(self, lesson: Lesson) -> Self:
        return super().settled(lesson).changed(attributes=self.traits(asked_of(lesson.examples.features).past))

    def lacks(self, past: Past, plan: FeaturePlan) -> str | None:
        if plan.rows:
            return 'a "user" and an "item" column, since it reads what each user did before'
        self.traits(past)
        return super().lacks(past, plan)

    def encoder(self, features: FeatureTable, seen: Arrays | None = None) -> Recalling:
        traits = Traits.fit(self.traits(asked_of(features).past), features)
        seen = _events(traits, features)
        plain = (self._body.encoder if self._body else super().encoder)(traits.leading(features), seen)
        reading = Reading(
            traits=traits, readers=dict(self.readers(features, plain)), cells=self.cells(len(traits.names))
        )
        mined = self.mined(features, Recalling(plain.sides, plain.learned, reading))
        return Recalling(plain.sides, plain.learned | nested("history", mined), reading)

    def event_rows(self, encoder: Encoder, features: FeatureTable) -> Codes:
        assert isinstance(encoder, Recalling)
        seen = _events(encoder.reading.traits, features)
        return np.stack([encoder.rows_of(name, codes) for name, codes in seen.items()], axis=1)

    def _shape(self, encoder: Encoder, labels: int) -> Shape:
        return (self._body.shape if self._body else super().shape)(encoder, labels, 2 * self.interests * self.span)

    def shape(self, encoder: Encoder, labels: int, interests: int = 0) -> Shape:
        assert isinstance(encoder, Recalling)
        return self._shape(encoder, labels)._replace(traits=len(encoder.reading.traits.names))

    def history(self, shape: Shape) -> HistoryEncoder:
        encoder = self.encoding(shape)
        encoder.regularisation = self.regularisation
        return encoder

    def blocks(self, shape: Shape) -> Sequence[nn.Module]:
        if self._body:
            return self._body.blocks(shape)
        return [Perceptron(shape, self.hidden, self.dropout, self.activation == "dice")]


def _events(traits: Traits, features: FeatureTable) -> Arrays:
    """The traits of the events before every example. With later ones, a click could earn its own item a row."""
    past, _, times, *_ = asked_of(features)
    events = past.history(None, times.min(keepdims=True), "engaged", SAMPLED)
    return traits.of(past, events.items, events["time"] + 1)
