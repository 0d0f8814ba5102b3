"""Networks over a knowledge graph."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize, softplus

from slatewise.core.ragged import Sparse, grouped, owners_of
from slatewise.nn.bags import pooled

SLOPE = 0.2


class Kgat(nn.Module):
    """Edges are a `Sparse` of each node's tails, with relations as its values."""

    def __init__(self, relations: int, width: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.relations = nn.Parameter(0.1 * torch.randn(relations, width))
        self.spaces = nn.Parameter(torch.eye(width) + 0.05 * torch.randn(relations, width, width))
        self.sums = nn.ModuleList(nn.Linear(*sizes, bias=False) for sizes in pairwise([width, *hidden]))
        self.products = nn.ModuleList(nn.Linear(*sizes, bias=False) for sizes in pairwise([width, *hidden]))

    def attention(self, nodes: Tensor, edges: Sparse) -> Sparse:
        """The edges weighted by the softmax, over each head's, of `(W_r t) · tanh(W_r h + r)`. It has no gradient."""
        heads, kinds, scores = owners_of(edges.offsets), edges.values.astype(np.int64), np.empty(len(edges.values))
        by_relation = np.split(kinds.argsort(kind="stable"), grouped(kinds, len(self.relations))[1:-1])
        with torch.no_grad():
            for space, relation, own in zip(self.spaces, self.relations, by_relation, strict=True):
                for rows in np.array_split(own, 1 + len(own) // 16_384):
                    near, far = (nodes[ends[rows]] @ space for ends in (heads, edges.indices))
                    scores[rows] = (far * (near + relation).tanh()).sum(dim=1).numpy()
        weights = np.exp(scores.clip(-30, 30))
        return Sparse.of(edges.offsets, edges.indices, weights / np.bincount(heads, weights)[heads])

    def forward(self, nodes: Tensor, weighted: Sparse) -> list[Tensor]:
        """Every layer's vectors, which are then put side by side."""
        layers = [nodes]
        for of_sum, of_product in zip(self.sums, self.products, strict=True):
            around = pooled(weighted, nodes)
            nodes = leaky_relu(of_sum(nodes + around), SLOPE) + leaky_relu(of_product(nodes * around), SLOPE)
            layers.append(nodes)
        return layers

    @staticmethod
    def joined(layers: Sequence[Tensor], rows: Tensor) -> Tensor:
        first, *rest = (layer.index_select(0, rows) for layer in layers)
        return torch.cat([first, *map(normalize, rest)], dim=1)

    def translation_loss(self, heads: Tensor, relations: Tensor, tails: Tensor, others: Tensor) -> Tensor:
        """TransR: a head moved by its relation is nearer to its tail than to another node."""
        spaces = self.spaces.index_select(0, relations)
        near, true, false = (torch.stack([heads, tails, others], dim=1) @ spaces).unbind(dim=1)
        moved = near + self.relations.index_select(0, relations)
        return softplus((moved - true).square().sum(dim=1) - (moved - false).square().sum(dim=1)).mean()


class RippleNet(nn.Module):
    def __init__(self, relations: int, width: int) -> None:
        super().__init__()
        self.relations = nn.Parameter(torch.eye(width) + 0.1 * torch.randn(relations, width, width))

    def keys(self, heads: Tensor, relations: Tensor) -> Tensor:
        """`R h` for `[requests, hops, size]` triples."""
        kinds, flat = relations.clamp(min=0).flatten(), heads.flatten(0, 2)
        if torch.compiler.is_exporting():
            return (self.relations.index_select(0, kinds) @ flat[:, :, None]).view_as(heads)
        order = kinds.argsort()  # a batch has too many triples to give each a copy of its matrix
        runs = flat.index_select(0, order).split(kinds.bincount(minlength=len(self.relations)).tolist())
        keys = torch.cat([run @ matrix.T for run, matrix in zip(runs, self.relations, strict=True) if len(run)])
        return torch.empty_like(keys).index_copy(0, order, keys).view_as(heads)

    def forward(self, keys: Tensor, relations: Tensor, tails: Tensor, candidates: Tensor) -> Tensor:
        """Scores for `[requests, candidates, width]`. Each hop is asked with the response of the one before."""
        asking, user = candidates, torch.zeros_like(candidates)
        for own, present, ends in zip(keys.unbind(1), (relations >= 0).unbind(1), tails.unbind(1), strict=True):
            asking = (asking @ own.transpose(1, 2)).softmax(dim=2) @ (ends * present[:, :, None])
            user = user + asking
        return (user * candidates).sum(dim=2)

    @staticmethod
    def reconstruction_loss(keys: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        """`t · R h` is high for a triple, and low with another request's tail."""
        true, false = ((keys * own).sum(dim=3) for own in (tails, tails.roll(1, dims=0)))
        return ((softplus(-true) + softplus(false)) * (relations >= 0)).mean()
