"""Convolutions over a graph of items."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from slatewise.core.ragged import Sparse
from slatewise.nn.bags import pooled
from slatewise.nn.recall.parts import ItemTower, Sizes, added
from slatewise.recall.learnt import folded


class Hop(NamedTuple):
    """What one layer reads of the nodes below it."""

    own: Tensor  # each node's own place among those
    neighbours: Sparse  # their places, with weights that add up to 1


class Sage(ItemTower):
    """`normalised ReLU(W [self; mean of the neighbours])`. The last layer has no ReLU, so cosines can be negative."""

    def __init__(self, stage: folded.GraphSage, sizes: Sizes) -> None:
        super().__init__(sizes, width := stage.width)
        self.layers = nn.ModuleList(nn.Linear(2 * width, width) for _ in stage.neighbours)

    def message(self, layer: int, states: Tensor) -> Tensor:
        return states

    def finished(self, states: Tensor) -> Tensor:
        return states

    def convolved(self, fields: Tensor, hops: Sequence[Hop] | None) -> Tensor:
        """Hops go from the outermost inwards. With none, no item has a neighbour."""
        states = normalize(added(fields), eps=1e-3)
        for number, layer in enumerate(self.layers):
            own, around = states, torch.zeros_like(states)
            if hops:
                own = states.index_select(0, hops[number].own)
                around = pooled(hops[number].neighbours, self.message(number, states))
            states = layer(torch.cat([own, around], dim=1))
            states = normalize(states.relu() if number + 1 < len(self.layers) else self.finished(states))
        return states

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        vectors = self.convolved(fields, None)
        return vectors, vectors


class PinSage(Sage):
    """Neighbours pass through a layer of their own before they are pooled, and a dense head comes last."""

    def __init__(self, stage: folded.PinSage, sizes: Sizes) -> None:
        super().__init__(stage, sizes)
        self.messages = nn.ModuleList(nn.Linear(stage.width, stage.width) for _ in stage.neighbours)
        self.head = nn.Linear(stage.width, stage.width)

    def message(self, layer: int, states: Tensor) -> Tensor:
        return torch.relu(self.messages[layer](states))

    def finished(self, states: Tensor) -> Tensor:
        made: Tensor = self.head(normalize(states.relu()))
        return made
