"""DIN's attention for training, as compiled loops that keep one candidate's work in the cache.

In torch, Dice alone makes a dozen passes over `[candidates, events, hidden]`. The equations are in `din`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from slatewise.core.arrays import Doubles, Floats, Ints, compiled
from slatewise.core.ragged import offsets_of
from slatewise.nn.blocks import Dice

ONE, HALF, FLAT = np.float32(1), np.float32(0.5), np.float32(6.3)
ODD, EVEN = (
    tuple(map(np.float32, terms)) for terms in ((990, 135135, 4729725, 34459425), (45, 13860, 945945, 16216200))
)


class Pairs(NamedTuple):
    """Each candidate with each of its request's events."""

    owners: Ints
    offsets: Ints  # of each candidate's pairs
    events: Floats  # [requests, events, size]
    targets: Floats  # [candidates, size]
    shifts: Floats  # [candidates, hidden]: what the target alone adds
    of_event: Floats  # [size, hidden]
    of_product: Floats
    alpha: Floats  # [hidden]
    output: Floats  # [hidden + 1], with its bias last
    sums: Floats  # [pairs, hidden], before the activation
    weights: Floats  # [pairs]
    mean: Floats  # [hidden]
    scale: Floats  # one over the standard deviation


@compiled
def _sigmoid(value: np.float32) -> np.float32:
    """By Lambert's continued fraction for tanh, to within 4e-6. Unlike an exponential, it runs on whole vectors."""
    x = min(max(HALF * value, -FLAT), FLAT)
    y = x * x
    above = (((y + ODD[0]) * y + ODD[1]) * y + ODD[2]) * y + ODD[3]
    below = (((EVEN[0] * y + EVEN[1]) * y + EVEN[2]) * y + EVEN[3]) * y + ODD[3]
    return np.float32(HALF + HALF * x * above / below)


@compiled
def _fold(target: Floats, of_event: Floats, of_product: Floats, matrix: Floats) -> None:
    """For one target, the first layer is one matrix on the event."""
    for row in range(len(matrix)):
        for unit in range(matrix.shape[1]):
            matrix[row, unit] = of_event[row, unit] + target[row] * of_product[row, unit]


@compiled
def _first_layer(first: int, last: int, pairs: Pairs) -> Doubles:
    """Fills `sums`, and returns their totals and those of their squares.

    Here and below, what a loop adds to is made in the function: only then can the compiler use whole vectors.
    """
    owners, offsets, events, targets, shifts, of_event, of_product, alpha, _, sums, _, _, _ = pairs
    matrix, product = np.empty_like(of_event), np.empty((events.shape[1], len(alpha)), np.float32)
    totals = np.zeros((2, len(alpha)))
    plain = np.empty_like(alpha)
    squared = np.empty_like(alpha)
    shift = np.empty_like(alpha)
    for candidate in range(first, last):
        start, count = offsets[candidate], offsets[candidate + 1] - offsets[candidate]
        _fold(targets[candidate], of_event, of_product, matrix)
        np.dot(events[owners[candidate], :count], matrix, product[:count])
        for unit in range(len(alpha)):
            plain[unit], squared[unit], shift[unit] = 0, 0, shifts[candidate, unit]
        for event in range(count):
            row = np.uint64(start + event)
            for unit in range(len(alpha)):
                value = product[event, unit] + shift[unit]
                sums[row, unit] = value
                plain[unit] += value
                squared[unit] += value * value
        for unit in range(len(alpha)):
            totals[0, unit] += plain[unit]
            totals[1, unit] += squared[unit]
    return totals


@compiled
def _pool(first: int, last: int, pairs: Pairs, pooled: Floats) -> None:
    owners, offsets, events, _, _, _, _, alpha, output, sums, weights, mean, scale = pairs
    for candidate in range(first, last):
        for pair in range(offsets[candidate], offsets[candidate + 1]):
            row, weight = np.uint64(pair), output[-1]
            for unit in range(len(alpha)):
                gate = _sigmoid((sums[row, unit] - mean[unit]) * scale[unit])
                weight += output[unit] * sums[row, unit] * (alpha[unit] + (ONE - alpha[unit]) * gate)
            weights[row] = weight
        own = weights[offsets[candidate] : offsets[candidate + 1]]
        if len(own):
            np.dot(own, events[owners[candidate], : len(own)], pooled[candidate])


@compiled
def _back_to_moments(first: int, last: int, pairs: Pairs, of_pooled: Floats, of_weights: Floats) -> Floats:
    """Fills `of_weights`. Returns four sums over pairs, of which the other gradients are made. With `g` the weight's
    gradient, `p` the gate and `z` its argument, they are `g s`, `g s p`, `g s p (1 - p)` and `g s p (1 - p) z`."""
    owners, offsets, events, _, _, _, _, alpha, _, sums, _, mean, scale = pairs
    plain = np.zeros_like(alpha)
    gated = np.zeros_like(alpha)
    sloped = np.zeros_like(alpha)
    leaning = np.zeros_like(alpha)
    for candidate in range(first, last):
        own = of_weights[offsets[candidate] : offsets[candidate + 1]]
        if len(own):
            np.dot(events[owners[candidate], : len(own)], of_pooled[candidate], own)
    for pair in range(offsets[first], offsets[last]):
        row, gradient = np.uint64(pair), of_weights[pair]
        for unit in range(len(alpha)):
            standard, term = (sums[row, unit] - mean[unit]) * scale[unit], gradient * sums[row, unit]
            gate = _sigmoid(standard)
            plain[unit] += term
            gated[unit] += term * gate
            sloped[unit] += term * gate * (ONE - gate)
            leaning[unit] += term * gate * (ONE - gate) * standard
    return np.stack((plain, gated, sloped, leaning))


@compiled
def _back_to_inputs(
    first: int,
    last: int,
    pairs: Pairs,
    given: tuple[Floats, Floats, Floats, Floats],
    found: tuple[Floats, Floats, Floats],
) -> Floats:
    """Fills the gradients of the events, targets and shifts, and returns those of the two matrices."""
    owners, offsets, events, targets, _, of_event, of_product, alpha, output, sums, weights, mean, scale = pairs
    (of_pooled, of_weights, level, lean), (to_events, to_targets, to_shifts) = given, found
    matrix, to_matrix, to_shift = np.empty_like(of_event), np.empty_like(of_event), np.empty_like(alpha)
    to_event, to_product = np.zeros_like(of_event), np.zeros_like(of_event)
    scratch, through = np.empty((events.shape[1], len(alpha)), np.float32), np.empty_like(events[0])
    for candidate in range(first, last):
        start, count, owner = offsets[candidate], offsets[candidate + 1] - offsets[candidate], owners[candidate]
        if count == 0:
            continue
        to_shift[:] = 0
        for event in range(count):
            row, gradient = np.uint64(start + event), of_weights[start + event]
            for unit in range(len(alpha)):
                standard = (sums[row, unit] - mean[unit]) * scale[unit]
                gate = _sigmoid(standard)
                slope = alpha[unit] + (ONE - alpha[unit]) * gate * (ONE + (ONE - gate) * sums[row, unit] * scale[unit])
                value = gradient * output[unit] * slope - level[unit] - lean[unit] * standard
                scratch[event, unit] = value
                to_shift[unit] += value
        for unit in range(len(alpha)):
            to_shifts[candidate, unit] = to_shift[unit]
        _fold(targets[candidate], of_event, of_product, matrix)
        np.dot(events[owner, :count].T, scratch[:count], to_matrix)
        np.dot(scratch[:count], matrix.T, through[:count])
        theirs, pulled = to_events[owner], of_pooled[candidate]
        for event in range(count):
            weight = weights[start + event]
            for column in range(len(matrix)):
                theirs[event, column] += through[event, column] + weight * pulled[column]
        for column in range(len(matrix)):
            total, target = np.float32(0), targets[candidate, column]
            for unit in range(len(alpha)):
                total += to_matrix[column, unit] * of_product[column, unit]
                to_event[column, unit] += to_matrix[column, unit]
                to_product[column, unit] += to_matrix[column, unit] * target
            to_targets[candidate, column] = total
    return np.stack((to_event, to_product))


@cache
def _workers() -> tuple[ThreadPoolExecutor, Any]:
    return ThreadPoolExecutor(), ThreadpoolController().select(user_api="blas")


def _shared_out(loop: Callable[..., Any], pairs: Pairs, *more: object) -> list[Any]:
    """A loop's results for equal shares of the pairs, one on each of torch's threads. No request is split."""
    even = np.linspace(0, pairs.offsets[-1], torch.get_num_threads() + 1)[1:-1]
    cuts = pairs.owners.searchsorted(pairs.owners[pairs.offsets.searchsorted(even).clip(max=len(pairs.owners) - 1)])
    (ours, *others), (pool, blas) = pairwise([0, *cuts.tolist(), len(pairs.owners)]), _workers()
    with blas.limit(limits=1):
        pending = [pool.submit(loop, *share, pairs, *more) for share in others]
        return [loop(*ours, pairs, *more), *(future.result() for future in pending)]


class FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dice: Dice, owners: Tensor, lengths: Tensor, *tensors: Tensor) -> Tensor:
        """`tensors` are those of `Pairs`, from `events` to `output`."""
        offsets, hidden = offsets_of(lengths[owners].numpy()), len(dice.alpha)
        count, given = int(offsets[-1]), [tensor.detach().contiguous().numpy() for tensor in tensors]
        made = (np.empty(shape, np.float32) for shape in ((count, hidden), count, hidden, hidden))
        context.pairs = pairs = Pairs(owners.numpy(), offsets, *given, *made)
        mean, square = np.sum(_shared_out(_first_layer, pairs), axis=0) / max(count, 1)
        context.batched, moments = dice.training and count > 1, (dice.mean.numpy(), dice.variance.numpy())
        if context.batched:
            averages, moments, pace = moments, (mean, (square - mean**2).clip(0)), dice.pace()
            for average, moment in zip(averages, moments, strict=True):
                average += pace * (moment - average)
        pairs.mean[:], pairs.scale[:] = moments[0], (moments[1] + Dice.EPSILON) ** -0.5
        pooled = np.zeros_like(pairs.targets)
        _shared_out(_pool, pairs, pooled)
        return torch.from_numpy(pooled)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        pairs, of_pooled = context.pairs, gradients[0].contiguous().numpy()
        alpha, output, of_weights = pairs.alpha, pairs.output[:-1], np.empty_like(pairs.weights)
        plain, gated, *moving = np.sum(_shared_out(_back_to_moments, pairs, of_pooled, of_weights), axis=0)
        level, lean = moving * (output * (1 - alpha) * pairs.scale * context.batched / max(len(of_weights), 1))
        found = np.zeros_like(pairs.events), np.zeros_like(pairs.targets), np.zeros_like(pairs.shifts)
        matrices = np.sum(_shared_out(_back_to_inputs, pairs, (of_pooled, of_weights, level, lean), found), axis=0)
        to_output = np.append(alpha * plain + (1 - alpha) * gated, of_weights.sum())
        return None, None, None, *map(torch.from_numpy, (*found, *matrices, output * (plain - gated), to_output))
