"""Channels that learn only items' vectors. A user's is solved from their history when they ask."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from slatewise.core.arrays import Floats, Ints, compiled
from slatewise.core.ragged import grouped, owners_of
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.als import fold_in
from slatewise.recall.knowledge import Knowing
from slatewise.recall.learnt.base import Contrasted, LossName
from slatewise.recall.learnt.embedded import Described, Embedded
from slatewise.recall.personal import Personal

Layers = Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=4)]


@compiled
def _folded(offsets: Ints, weights: Floats, vectors: Floats, gram: Floats, spread: Floats, prior: float) -> Floats:
    """Each is scaled so that the catalogue's scores have unit variance, and ends with the weight of popularity."""
    queries, rows = np.zeros((len(offsets) - 1, 1, len(gram) + 1), np.float32), np.arange(len(vectors)).astype(np.int32)
    for request in range(len(queries)):
        start, stop = offsets[request], offsets[request + 1]
        if stop > start:
            user = fold_in(rows[start:stop], weights[start:stop], vectors, gram, 1.0)
            queries[request, 0, :-1] = user / np.sqrt(max((spread * user * user[:, None]).sum(), 1e-30))
            queries[request, 0, -1] = prior
    return queries


class Folded(Embedded, Personal):
    """The user is the ridge regression of their history on the items' vectors.

    Its teacher also gives those vectors' `gram` and `spread`, and ends each with the item's popularity.
    """

    stiffness: float = Field(1, gt=0, description="The ridge. With a large one the user is the mean of their items.")
    popularity: float = Field(0.3, ge=0, description="The weight of how often an item has been chosen.")

    def choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        return {"popularity": (0, 0.3, 0.7, 1.5, 3), "stiffness": (0.1, 1, 30), **super().choices(past)}

    def queries(self, context: Context) -> Floats:
        profile, gram = self.profile(context), self.learned["gram"]
        vectors, known = self.as_events(context.past, profile.indices)
        ridged = gram + np.float32(self.stiffness * gram.trace() / len(gram) + 1e-9) * np.eye(
            len(gram), dtype=np.float32
        )
        offsets = grouped(owners_of(profile.offsets)[known], len(context))
        return _folded(offsets, profile.values[known], vectors, ridged, self.learned["spread"], float(self.popularity))


class Bpr(Folded, Described):
    """Matrix factorisation that ranks each chosen item above random ones."""

    name = "bpr"
    paper = "Rendle et al., 2009"
    teacher = "slatewise.models.recall.factors:factors"
    network = "slatewise.nn.recall.factors:Factors"

    attributes: list[str] | None = Field([], description="The item columns that it reads beside the id.")
    loss: LossName = "bpr"
    negatives: int = Field(128, ge=1, le=16_384)
    skew: float = Field(0, ge=0, le=1)
    learning_rate: float = Field(0.01, gt=0, le=1)
    regularisation: float = Field(0.01, ge=0, description="Of the square of each vector, whenever it is used.")


class Cdl(Bpr):
    """Weighted factorisation in which an item is a denoising autoencoder's code of its content, plus an offset."""

    name = "cdl"
    needs = ("item attributes",)
    paper = "Wang, Wang and Yeung, 2015"
    network = "slatewise.nn.recall.factors:Cdl"
    apart = True

    attributes: list[str] | None = Field(None, description="The item columns that it reads; by default, the first few.")
    loss: Literal["squared"] = "squared"  # type: ignore[assignment]
    confidence: float = Field(100, ge=1, description="How much more a chosen item counts than any other.")
    noise: float = Field(0.3, ge=0, lt=1, description="The share of an item's tokens that the autoencoder is denied.")
    reconstruction: float = Field(0.1, ge=0, description="The weight of the autoencoder's loss.")


class Node2vec(Folded):
    """Skip-gram vectors from biased walks on the graph of items that were chosen close together."""

    name = "node2vec"
    paper = "Grover and Leskovec, 2016"
    teacher = "slatewise.models.recall.graphs:walked"

    p: float = Field(1, ge=0.01, le=100, description="The return parameter.")
    q: float = Field(1, ge=0.01, le=100, description="The in-out parameter.")


class GraphSage(Folded, Described):
    """An item's content and that of sampled neighbours, layer by layer, learnt from pairs on random walks."""

    name = "graphsage"
    paper = "Hamilton, Ying and Leskovec, 2017"
    teacher = "slatewise.models.recall.graphs:convolved"
    network = "slatewise.nn.recall.graphs:Sage"

    neighbours: Layers = Field((10, 5), description="Sampled for each layer, from the item outwards.")
    temperature: float = Field(0.15, ge=0.01, le=1, description="That cosines are divided by.")
    negatives: int = Field(128, ge=1, le=16_384)
    batch: int = Field(4_096, ge=1, le=65_536)
    learning_rate: float = Field(0.01, gt=0, le=1)


class PinSage(GraphSage):
    """The same over the items that walks visit most, weighted by their visits, and with ever harder negatives."""

    name = "pinsage"
    paper = "Ying et al., 2018"
    network = "slatewise.nn.recall.graphs:PinSage"

    neighbours: Layers = Field((10, 10), description="The most visited that are kept for each layer.")
    loss: LossName = "hinge"
    margin: float = Field(3, gt=0, description="Of the hinge loss, after the temperature.")
    hard: int = Field(4, ge=0, le=20, description="The most hard negatives. Each epoch after the first adds one.")


class Kgat(Folded, Contrasted, Knowing):
    """Attention along one graph of choices and knowledge, in which each relation has its own say."""

    name = "kgat"
    paper = "Wang et al., 2019"
    teacher = "slatewise.models.recall.knowledge:kgat"

    width: int = Field(32, ge=2, le=512)
    hidden: Layers = (32, 16)
    loss: LossName = "bpr"
    negatives: int = Field(128, ge=1, le=16_384)
    skew: float = Field(0, ge=0, le=1)
    batch: int = Field(16_384, ge=1, le=65_536)
    learning_rate: float = Field(0.02, gt=0, le=1)
    regularisation: float = Field(0.02, ge=0, description="Of the square of each vector, whenever it is used.")
    translation: float = Field(0.1, ge=0, description="The weight of TransR's loss on the edges.")
