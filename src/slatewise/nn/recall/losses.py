"""Losses on `[examples, 1 + negatives]` scores, the chosen item's first. Each gives a number for each example."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import relu, softplus

from slatewise.core.arrays import Codes, Floats

ABSENT = -1e4  # the score of a negative that is the chosen item itself
SCORE_REGULARISATION = 0.1  # BPR-max's lambda
LOGISTIC_NEGATIVES = 5  # as many as all the shared ones count for


class _Softmax(torch.autograd.Function):
    """Left to autograd, picking the first column would cost three more passes over the scores."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor) -> Tensor:
        ctx.chances = scores.softmax(dim=1)
        surprises = -(ctx.chances[:, 0] + 1e-30).log()
        ctx.chances[:, 0] -= 1
        return torch.as_tensor(surprises)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return ctx.chances.mul_(gradient[:, None])


def softmax(scores: Tensor) -> Tensor:
    surprises: Tensor = _Softmax.apply(scores)  # type: ignore[no-untyped-call]
    return surprises


def bpr(scores: Tensor) -> Tensor:
    chosen, others = _split(scores)
    return softplus(others - chosen).mean(dim=1)


def bpr_max(scores: Tensor) -> Tensor:
    """Hidasi and Karatzoglou, 2018. The weights are a softmax over the negatives alone."""
    chosen, others = _split(scores)
    weights = others.softmax(dim=1)
    beaten = (weights * (chosen - others).sigmoid()).sum(dim=1)
    return SCORE_REGULARISATION * (weights * others.square()).sum(dim=1) - (beaten + 1e-20).log()


def top1_max(scores: Tensor) -> Tensor:
    chosen, others = _split(scores)
    return (others.softmax(dim=1) * ((others - chosen).sigmoid() + others.square().sigmoid())).sum(dim=1)


def logistic(scores: Tensor) -> Tensor:
    chosen, others = _split(scores)
    return softplus(-chosen[:, 0]) + LOGISTIC_NEGATIVES * softplus(others).mean(dim=1)


def hinge(scores: Tensor, margin: float) -> Tensor:
    chosen, others = _split(scores)
    return relu(others - (chosen - margin)).mean(dim=1)


def _split(scores: Tensor) -> tuple[Tensor, ...]:
    return tuple(scores.split([1, scores.shape[1] - 1], dim=1))


LOSSES = {"softmax": softmax, "bpr": bpr, "bpr-max": bpr_max, "top1-max": top1_max, "logistic": logistic}


class Frequencies:
    """Each item's chance of being in a batch, as one over the running mean of its gaps (Yi et al., 2019).

    Items are numbered, so no hashing is needed. A first gap replaces the guess rather than being averaged with it.
    """

    PACE = 0.01

    def __init__(self, items: int) -> None:
        self.step, self.last, self.seen = 0, np.zeros(items, np.int64), np.zeros(items, np.int64)
        self.gaps = np.full(items, 100, np.float32)

    def update(self, distinct: Codes) -> None:
        self.step += 1
        self.seen[distinct] += 1
        pace = np.maximum(1 / self.seen[distinct], self.PACE)
        self.gaps[distinct] += pace * (self.step - self.last[distinct] - self.gaps[distinct])
        self.last[distinct] = self.step

    def log_chances(self, items: Codes) -> Floats:
        return np.asarray(-np.log(self.gaps[items]))
