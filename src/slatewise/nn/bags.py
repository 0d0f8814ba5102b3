"""Weighted sums of rows of the embedding table, such as a text's trigrams."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from slatewise.core.arrays import Codes, Floats, Ints, compiled
from slatewise.core.dense import weighted_sums
from slatewise.core.ragged import Sparse
from slatewise.nn.embedding import Table
from slatewise.nn.trainer import Lookup


@compiled
def _handed_back(offsets: Ints, rows: Codes, weights: Floats, gradients: Floats, count: int) -> Floats:
    sums = np.zeros((count, gradients.shape[1]), np.float32)
    for owner in range(len(gradients)):
        for entry in range(offsets[owner], offsets[owner + 1]):
            row, weight = np.uint32(rows[entry]), weights[entry]
            for column in range(gradients.shape[1]):
                sums[row, column] += weight * gradients[owner, column]
    return sums


class _Product(torch.autograd.Function):
    """Torch's own bags sort their indices to find a gradient, which costs more than all the rest."""

    @staticmethod
    def forward(ctx: Any, bags: Sparse, vectors: Tensor) -> Tensor:
        ctx.bags, ctx.count = bags, len(vectors)
        return torch.from_numpy(weighted_sums(*bags, vectors.detach().contiguous().numpy()))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        offsets, rows, weights = ctx.bags
        return None, torch.from_numpy(_handed_back(offsets, rows, weights, gradient.contiguous().numpy(), ctx.count))


def pooled(bags: Sparse, vectors: Tensor) -> Tensor:
    """`[bags, width]`: for each, the weighted sum of its rows of the vectors."""
    sums: Tensor = _Product.apply(bags, vectors)  # type: ignore[no-untyped-call]
    return sums


def read(table: Table, rows: Codes) -> tuple[Tensor, Lookup]:
    """`[rows, width]`."""
    vectors = torch.from_numpy(table.weights.take(rows, axis=0)[:, None]).requires_grad_()
    return vectors.squeeze(1), Lookup(rows[:, None], vectors, torch.zeros(len(rows), 0))


def summed(table: Table, bags: Sparse) -> tuple[Tensor, Lookup]:
    """`[bags, width]`. Each distinct row is read once, however many bags hold it."""
    rows, places = np.unique(bags.indices, return_inverse=True)
    vectors, lookup = read(table, rows)
    return pooled(Sparse.of(bags.offsets, places, bags.values), vectors), lookup
