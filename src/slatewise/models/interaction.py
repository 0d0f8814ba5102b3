"""Rankers that differ in how features interact."""

from typing import ClassVar

from pydantic import Field
from torch import nn

from slatewise.nn import interactions
from slatewise.nn.blocks import Fields, Perceptron, Wide
from slatewise.nn.inputs import Shape
from slatewise.nn.preset import Cross, Layers, Preset
from slatewise.rank.encoding import Encoder


class Uncrossed(Preset):
    """For the models whose point is that nobody makes crosses by hand."""

    crosses: list[Cross] | None = Field([], description="Features to combine.")


class Deep(Preset):
    choices: ClassVar = {"hidden": ((64, 32), (128, 64), (256, 128, 64)), "dropout": (0, 0.1, 0.3)}

    hidden: Layers = (256, 128, 64)
    dropout: float = Field(0, ge=0, lt=1)

    def perceptron(self, shape: Shape) -> Perceptron:
        return Perceptron(shape, self.hidden, self.dropout)


class Fielded(Uncrossed):
    summaries: int = Field(2, ge=0, le=64, description="Fields that each side's numbers are projected into.")


class LogisticRegression(Preset):
    """Logistic regression on categories, their crosses, numbers and the numbers' quantiles."""

    name = "lr"
    embeds = False

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape)]


class Dnn(Uncrossed, Deep):
    """A perceptron on embeddings and numbers."""

    name = "dnn"

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [self.perceptron(shape)]


class WideDeep(Deep):
    """A linear model and a perceptron, trained together, with crosses fed to both."""

    name = "wide-deep"
    paper = "Cheng et al., 2016"

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape), self.perceptron(shape)]


class Fm(Fielded):
    """A linear model, and the inner product of every pair of fields."""

    name = "fm"
    paper = "Rendle, 2010"
    apart = 0.05

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape), interactions.Factorization(shape, self.summaries)]


class Ffm(Fielded):
    """A factorisation machine in which a value has a vector for each other field."""

    name = "ffm"
    paper = "Juan et al., 2016"
    apart = 0.05

    width: int = Field(4, ge=1, le=64, description="Of each of those vectors.")

    def shape(self, encoder: Encoder, labels: int, interests: int = 0) -> Shape:
        shape = super().shape(encoder, labels, interests)
        return shape._replace(width=self.width * Fields.counted(shape, self.summaries))

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape), interactions.FieldAware(shape, self.summaries)]


class DeepFm(Fielded, Deep):
    """A factorisation machine and a perceptron over the same embeddings."""

    name = "deepfm"
    paper = "Guo et al., 2017"
    apart = 0.05

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape), interactions.Factorization(shape, self.summaries), self.perceptron(shape)]


class Dcn(Uncrossed, Deep):
    """Cross layers that each raise the degree by one, beside a perceptron."""

    name = "dcn"
    paper = "Wang et al., 2017"

    depth: int = Field(3, ge=1, le=16)

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [interactions.VectorCross(shape, self.depth), self.perceptron(shape)]


class DcnV2(Uncrossed, Deep):
    """Cross layers with a matrix each, beside a perceptron or beneath it."""

    name = "dcn-v2"
    paper = "Wang et al., 2021"

    depth: int = Field(2, ge=1, le=16)
    rank: int = Field(64, ge=0, description="Of each matrix; 0 for a full one.")
    stacked: bool = False

    def blocks(self, shape: Shape) -> list[nn.Module]:
        cross = interactions.MatrixCross(shape, self.depth, self.rank, self.hidden * self.stacked, self.dropout)
        return [cross] if self.stacked else [cross, self.perceptron(shape)]


class XDeepFm(Fielded, Deep):
    """Products of whole vectors to a bounded degree, with a linear model and a perceptron."""

    name = "xdeepfm"
    paper = "Lian et al., 2018"

    maps: Layers = (16, 16)

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape), interactions.Compressed(shape, self.summaries, self.maps), self.perceptron(shape)]


class AutoInt(Fielded):
    """Multi-head attention across the fields, with a linear model."""

    name = "autoint"
    paper = "Song et al., 2019"

    depth: int = Field(2, ge=1, le=16)
    heads: int = Field(2, ge=1, le=64)
    size: int = Field(8, ge=1, le=1_024, description="Of each head.")

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape), interactions.SelfAttention(shape, self.summaries, self.depth, self.heads, self.size)]


class FiBiNet(Fielded, Deep):
    """Bilinear products of pairs of fields, raw and weighted by importance, under a perceptron."""

    name = "fibinet"
    paper = "Huang, Zhang and Zhang, 2019"

    hidden: Layers = (64, 64)
    sharing: interactions.Sharing = Field("field", description="One matrix for all, each field, or each pair.")

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape), interactions.Bilinear(shape, self.summaries, self.sharing, self.hidden, self.dropout)]
