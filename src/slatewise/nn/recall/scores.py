"""Scoring a batch's choices and their negatives."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from slatewise.core.arrays import Ints


class _Against(torch.autograd.Function):
    """One product, with room left for the few columns that differ by row: joining them would copy it all."""

    @staticmethod
    def forward(ctx: Any, asking: Tensor, common: Tensor, apart: Tensor) -> Tensor:
        ctx.asking, ctx.common, ctx.end = asking, pad(common, (0, 0, 1, apart.shape[1] - 1)), 1 + len(common)
        scores: Tensor = asking @ ctx.common.T
        scores[:, :1], scores[:, ctx.end :] = apart[:, :1], apart[:, 1:]
        return scores

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        apart = torch.cat([gradient[:, :1], gradient[:, ctx.end :]], dim=1)
        return gradient @ ctx.common, (ctx.asking.T @ gradient).T[1 : ctx.end], apart


def against(asking: Tensor, vectors: Tensor, places: Ints, shared: int) -> Tensor:
    """Scores for `[choices, size]`. `places` among the vectors are of the chosen, the shared and the own negatives."""
    count, size = asking.shape
    picked = vectors.index_select(0, torch.from_numpy(places))
    chosen, common, own = picked.split([count, shared, len(places) - count - shared])
    apart = torch.cat([chosen[:, None], own.view(count, -1, size)], dim=1) if len(own) else chosen[:, None]
    scores: Tensor = _Against.apply(asking, common, (apart * asking[:, None]).sum(dim=2))  # type: ignore[no-untyped-call]
    return scores
