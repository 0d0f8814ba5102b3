"""Rankers that differ in how features interact."""

from pydantic import Field
from torch import nn

from slatewise.nn.blocks import Perceptron, Wide
from slatewise.nn.inputs import Shape
from slatewise.nn.preset import Layers, Preset


class LogisticRegression(Preset):
    """Logistic regression on categories, their crosses, numbers and the numbers' quantiles."""

    name = "lr"
    embeds = False

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape)]


class WideDeep(Preset):
    """A linear model on crosses and a perceptron on embeddings, trained together."""

    name = "wide-deep"
    paper = "Cheng et al., 2016"

    hidden: Layers = (256, 128, 64)
    dropout: float = Field(0, ge=0, lt=1)

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [Wide(shape), Perceptron(shape, self.hidden, self.dropout)]
