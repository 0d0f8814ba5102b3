"""Rankers that differ in how they sum up a user's latest events."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, model_validator

from slatewise.core.errors import check_heads
from slatewise.features.table import FeatureTable
from slatewise.models.sequential import Sequential
from slatewise.nn.behaviour import dien, din, extractors
from slatewise.nn.behaviour.encoder import HistoryEncoder
from slatewise.nn.inputs import Shape
from slatewise.nn.preset import Layers
from slatewise.rank.encoding import Encoder
from slatewise.rank.history.events import Recent
from slatewise.rank.history.reading import AnyReader


class Pooling(Sequential):
    """The mean of the user's latest events."""

    name = "pooling"
    paper = "Covington et al., 2016"

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return extractors.Mean(shape, self.span)


class Cnn(Sequential):
    """Filters over runs of consecutive events, each kept at its strongest."""

    name = "cnn"

    windows: Layers = Field((1, 2, 3), max_length=8, description="How many events each set of filters spans.")

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return extractors.Convolutions(shape, self.span, self.windows)


class Gru(Sequential):
    """The state of a GRU after the user's latest events."""

    name = "gru"
    paper = "Cho et al., 2014"

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return extractors.LastState(shape, self.span, self.length)


class SelfAttending(Sequential):
    heads: int = Field(2, ge=1, le=64)

    @model_validator(mode="after")
    def _heads_divide_a_vector(self) -> Self:
        check_heads(self.heads, self.span * self.width, "span times width")
        return self


class Bst(SelfAttending):
    """A Transformer over the user's latest events and their ages, which the candidate attends to."""

    name = "bst"
    paper = "Chen et al., 2019"
    interests = 2

    heads: int = Field(4, ge=1, le=64)
    depth: int = Field(1, ge=1, le=8)

    def readers(self, features: FeatureTable, encoder: Encoder) -> Mapping[str, AnyReader]:
        return {"recent": Recent(length=self.length, gaps=True)}

    def cells(self, traits: int) -> int:
        return super().cells(traits) * 50 // max(self.length, 50) // 2

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return extractors.Transformer(shape, self.span, self.heads, self.depth)


class Din(Sequential):
    """The sum of the user's latest events, each weighted by how it bears on the candidate."""

    name = "din"
    paper = "Zhou et al., 2018"

    activation: Literal["relu", "dice"] = "dice"
    attention: int = Field(36, ge=1, le=512, description="The size of the layer that weighs an event.")

    def cells(self, traits: int) -> int:
        return 7_500_000 // self.attention

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return din.Din(shape, self.span, self.attention)


class Foreseeing(Sequential):
    auxiliary: float = Field(0.005, ge=0, description="The weight of the loss in predicting each next event.")


class Dien(Foreseeing):
    """A GRU that learns to predict each next event, and another that follows its states near the candidate."""

    name = "dien"
    paper = "Zhou et al., 2019"

    def cells(self, traits: int) -> int:
        return 2 * super().cells(traits)

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return dien.Dien(shape, self.span, self.auxiliary)
