"""Latent factors by alternating least squares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from slatewise.core.arrays import Arrays, Codes, Floats, Ints, compiled, lookup
from slatewise.core.batches import openmp_threads
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse
from slatewise.core.selection import strongest
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.personal import Personal, most_popular


@compiled
def _dot(left: Floats, right: Floats) -> float:
    total = np.float32(0)
    for place in range(len(left)):
        total += left[place] * right[place]
    return total  # type: ignore[return-value]


@compiled
def _add(total: Floats, scale: float, vector: Floats) -> None:
    for place in range(len(total)):
        total[place] += np.float32(scale) * vector[place]


@compiled
def fold_in(rows: Codes, weights: Floats, factors: Floats, gram: Floats, confidence: float) -> Floats:
    """The user half of an ALS step, by conjugate gradients: `(gram + Σ (c - 1) w y yᵀ) x = Σ c w y`."""
    width = len(gram)
    user, residual, bent = (np.zeros(width, np.float32), np.zeros(width, np.float32), np.empty(width, np.float32))
    for entry in range(len(rows)):
        _add(residual, confidence * weights[entry], factors[rows[entry]])
    direction, error = residual.copy(), _dot(residual, residual)
    enough = error * 1e-6
    for _ in range(width):
        if error <= enough:
            break
        for place in range(width):
            bent[place] = _dot(gram[place], direction)
        for entry in range(len(rows)):
            item = factors[rows[entry]]
            _add(bent, (confidence - 1) * weights[entry] * _dot(item, direction), item)
        step = error / _dot(direction, bent)
        _add(user, step, direction)
        _add(residual, -step, bent)
        error, earlier = _dot(residual, residual), error
        for place in range(width):
            direction[place] = residual[place] + error / earlier * direction[place]
    return user


@compiled
def _best(
    offsets: Ints,
    rows: Codes,
    weights: Floats,
    barred_offsets: Ints,
    barred: Codes,
    factors: Floats,
    items: Codes,
    gram: Floats,
    confidence: float,
    k: int,
) -> tuple[Ints, Codes, Floats]:
    requests = len(offsets) - 1
    kept, scores = np.zeros(requests + 1, np.int64), np.empty(len(items), np.float32)
    best_items, best_scores = np.empty(requests * k, np.int32), np.empty(requests * k, np.float32)
    for request in range(requests):
        start, stop, end = offsets[request], offsets[request + 1], kept[request]
        if stop > start:
            user = fold_in(rows[start:stop], weights[start:stop], factors, gram, confidence)
            for row in range(len(items)):
                scores[row] = _dot(factors[row], user)
            for row in barred[barred_offsets[request] : barred_offsets[request + 1]]:
                scores[row] = 0
            for best in strongest(scores, items, k):
                best_items[end], best_scores[end] = items[best], scores[best]
                end += scores[best] > 0
        kept[request + 1] = end
    return kept, best_items[: kept[-1]], best_scores[: kept[-1]]


class Als(Personal):
    """Implicit-feedback matrix factorisation. The user's factors are solved from their history when asked."""

    name = "als"
    paper = "Hu, Koren and Volinsky, 2008"
    costly = True

    factors: int = Field(64, ge=1, le=1_024)
    confidence: float = Field(5, ge=1, description="How much more a chosen item counts than any other.")
    regularisation: float = Field(20, gt=0)
    iterations: int = Field(8, ge=1)
    items: int = Field(20_000, ge=1, description="The most popular items modelled; a request scores them all.")

    def fit_choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        return {"confidence": (2, 5, 20)}

    def fit(self, past: Past) -> Arrays:
        from implicit.cpu.als import AlternatingLeastSquares
        from scipy.sparse import csr_matrix

        had, items = most_popular(past, self.items)
        had = csr_matrix(had[np.diff(had.indptr) > 0] > 0, dtype=np.float32)
        # With as many factors as items the model can only give each user's own items back.
        width = max(1, min(self.factors, min(had.shape) // 4))
        factors = np.zeros((0, width), np.float32)
        if len(items):
            with threadpool_limits(1, "blas"):
                model = AlternatingLeastSquares(
                    factors=width,
                    regularization=self.regularisation,
                    alpha=self.confidence,
                    iterations=self.iterations,
                    num_threads=openmp_threads(),
                    random_state=0,
                )
                model.fit(had, show_progress=False)
            factors = model.item_factors
        rows = np.full(len(past.items), -1, np.int32)
        rows[items] = np.arange(len(items))
        gram = factors.T @ factors + self.regularisation * np.eye(width, dtype=np.float32)
        return {"factors": factors, "items": items, "rows": rows, "gram": gram}

    def _modelled(self, lists: Sparse) -> Sparse:
        """The lists as rows of the factors, without the items that have none."""
        rows = lookup(self.learned["rows"], lists.indices, -1)
        return Candidates(lists.offsets, rows, lists.values).where(rows >= 0).sparse

    def recall(self, context: Context, k: int) -> Candidates:
        profile, barred = self._modelled(self.profile(context, 200)), self._modelled(context.excluded)
        factors, items, gram = (self.learned[name] for name in ("factors", "items", "gram"))
        lists = (*profile, barred.offsets, barred.indices)
        return Candidates(*_best(*lists, factors, items, gram, float(self.confidence), k))
