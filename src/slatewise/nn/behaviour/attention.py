"""Multi-head attention over short, padded lists."""

import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.encoder import shares

BRANCH = 0.1  # or at first its normalised output would drown the embeddings


class Attention(nn.Module):
    """`[lists, asking, size]` attends to `[lists, count, size]`, as far as `[lists, asking or 1, count]` allows."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads, self.scale = heads, (size // heads) ** -0.5
        self.queries, self.keys, self.values, self.output = (nn.Linear(size, size, False) for _ in range(4))

    def forward(self, asking: Tensor, among: Tensor, allowed: Tensor) -> Tensor:
        def by_head(vectors: Tensor) -> Tensor:
            return torch.unflatten(vectors, 2, (self.heads, -1)).transpose(1, 2)

        scores = by_head(self.scale * self.queries(asking)) @ by_head(self.keys(among)).transpose(2, 3)
        read = shares(scores, allowed[:, None]) @ by_head(self.values(among))
        output: Tensor = self.output(read.transpose(1, 2).flatten(2))
        return output


class TransformerBlock(nn.Module):
    """It normalises what each branch reads. Normalising the sum lets all vectors fall onto one line early on."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.attention, self.first, self.second = Attention(size, heads), nn.LayerNorm(size), nn.LayerNorm(size)
        self.feed = nn.Sequential(nn.Linear(size, 2 * size), nn.LeakyReLU(), nn.Linear(2 * size, size))

    def forward(self, asking: Tensor, among: Tensor, allowed: Tensor) -> Tensor:
        mixed = asking + BRANCH * self.attention(self.first(asking), self.first(among), allowed)
        output: Tensor = mixed + BRANCH * self.feed(self.second(mixed))
        return output
