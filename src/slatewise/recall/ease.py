"""A linear item-to-item model, solved in closed form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays, Codes, Floats, Ints, compiled
from slatewise.core.errors import InputError
from slatewise.core.ragged import Sparse, offsets_of
from slatewise.core.selection import strongest
from slatewise.features.past import Past
from slatewise.recall.personal import Linked, most_popular


@compiled
def _gram(item_offsets: Ints, users: Codes, user_offsets: Ints, items: Codes) -> Floats:
    """How many users had each pair of items: the lower triangle only. Each user's items are sorted."""
    width = len(item_offsets) - 1
    gram = np.zeros((width, width), np.float32)
    for item in range(width):
        row = gram[item]
        for user in users[item_offsets[item] : item_offsets[item + 1]]:
            for other in items[user_offsets[user] : user_offsets[user + 1]]:
                if other > item:
                    break
                row[other] += 1
    return gram


@compiled
def _largest_weights(inverse: Floats, k: int) -> tuple[Codes, Floats]:
    """The `k` largest of each row of `B = -P / diag(P)`, its diagonal zero, from P's lower triangle."""
    width, block = len(inverse), 64
    for top in range(0, width, block):  # mirrored in blocks that stay in the cache
        for column in range(top, width):
            for row in range(top, min(top + block, column)):
                inverse[row, column] = inverse[column, row]
    scales, ids = -1 / np.diag(inverse), np.arange(width).astype(np.int32)
    columns, weights = np.empty((width, k), np.int32), np.empty((width, k), np.float32)
    for row in range(width):
        line = (inverse[row] * scales).astype(np.float32)
        line[row] = 0
        for rank, best in enumerate(strongest(np.abs(line), ids, k)):
            columns[row, rank], weights[row, rank] = best, line[best]
    return columns, weights


class Ease(Linked):
    """Predicts each item from the others by ridge regression, with no item predicting itself."""

    name = "ease"
    links = "weights"
    paper = "Steck, 2019"
    costly = True

    regularisation: float = Field(300, ge=1)
    items: int = Field(8_000, ge=1, le=30_000, description="The most popular items modelled; cost is cubic.")
    weights: int = Field(400, ge=1, description="The largest weights kept for each item.")

    def fit_choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        return {"regularisation": (60, 300, 2_000)}

    def fit(self, past: Past) -> Arrays:
        from scipy.linalg import lapack

        had, chosen = most_popular(past, self.items)
        if not len(chosen):
            return Sparse.empty(0).arrays("weights")
        gram = _gram(*Sparse.from_scipy(had.T)[:2], *Sparse.from_scipy(had)[:2])
        gram[np.diag_indices_from(gram)] += self.regularisation
        # The transpose is in Fortran's order, so LAPACK inverts it in place.
        factor, failed = lapack.spotrf(gram.T, overwrite_a=True, clean=False)
        if failed:
            raise InputError("ease cannot be solved with so little regularisation on this log. Raise it.")
        inverse = lapack.spotri(factor, overwrite_c=True)[0].T
        columns, weights = _largest_weights(inverse, min(self.weights, len(chosen)))
        lengths = np.zeros(len(past.items), np.int64)
        lengths[chosen] = columns.shape[1]
        return Sparse.of(offsets_of(lengths), chosen[columns.ravel()], weights.ravel()).arrays("weights")
