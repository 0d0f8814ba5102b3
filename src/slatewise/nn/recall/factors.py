"""The item sides of matrix factorisations."""

import torch
from torch import Tensor, nn

from slatewise.nn.recall.parts import ItemTower, Sizes
from slatewise.recall.learnt import folded

TOKENS = 1_000  # the commonest, which an autoencoder gives back


class Factors(ItemTower):
    spread = 0.03

    def __init__(self, stage: folded.Bpr, sizes: Sizes) -> None:
        super().__init__(sizes, stage.width)


class Cdl(Factors):
    """The rows of an item's tokens are the autoencoder's first layer, and the row of its id is its offset."""

    def __init__(self, stage: folded.Cdl, sizes: Sizes) -> None:
        super().__init__(stage, sizes)
        self.encoder = nn.Sequential(nn.Tanh(), nn.Linear(stage.width, stage.width))
        self.decoder = nn.Sequential(nn.Linear(stage.width, stage.width), nn.Tanh(), nn.Linear(stage.width, TOKENS))

    def code(self, fields: Tensor) -> Tensor:
        codes: Tensor = self.encoder(fields[:, 1:].sum(dim=1))
        return codes

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        vectors = self.code(fields) + fields[:, 0]
        return vectors, vectors

    def reconstruction(self, corrupted: Tensor, clean: Tensor) -> Tensor:
        """The squared error of `[items, TOKENS]`, for each item."""
        return (torch.sigmoid(self.decoder(self.code(corrupted)) - 4) - clean).square().sum(dim=1).mean()
