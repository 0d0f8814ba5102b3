"""Weighted sums of rows of the embedding table, such as a text's trigrams."""

import numpy as np
import torch
from torch import Tensor

from slatewise.core.ragged import Sparse
from slatewise.nn.embedding import Table
from slatewise.nn.trainer import Lookup


def summed(table: Table, bags: Sparse) -> tuple[Tensor, Lookup]:
    """`[bags, width]`. Each distinct row is read once, however many bags hold it."""
    rows, places = np.unique(bags.indices, return_inverse=True)
    vectors = torch.from_numpy(table.weights[rows, None]).requires_grad_()
    pieces = (torch.from_numpy(array) for array in (places, bags.offsets, bags.values))
    indices, offsets, weights = pieces
    sums = torch.nn.functional.embedding_bag(
        indices, vectors[:, 0], offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
    return sums, Lookup(rows[:, None], vectors, torch.zeros(len(rows), 0))
