"""The optimisers: torch's for a network's layers, and the same rules for the rows of the embedding table."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import torch

from slatewise.core.arrays import Codes, Floats, compiled
from slatewise.core.memory import fetch_ahead

Optimiser = Literal["adam", "adagrad", "momentum", "sgd"]

RATES: dict[Optimiser, float] = {"adam": 0.001, "adagrad": 0.01, "momentum": 0.03, "sgd": 0.2}
STATES: dict[Optimiser, int] = {"adam": 2, "adagrad": 1, "momentum": 1, "sgd": 0}  # numbers kept for each weight
BETAS, EPSILON, MOMENTUM = (0.9, 0.999), 1e-8, 0.9
AHEAD = 16  # rows on their way from memory


def for_layers(name: Optimiser, parameters: Iterable[torch.nn.Parameter], rate: float) -> torch.optim.Optimizer:
    if name == "adam":
        return torch.optim.Adam(parameters, rate, BETAS, EPSILON, fused=True)
    if name == "adagrad":
        return torch.optim.Adagrad(parameters, rate, eps=EPSILON)
    return torch.optim.SGD(parameters, rate, MOMENTUM * (name == "momentum"))


class Rates(NamedTuple):
    """A weight's learning rate is its row's times its column's."""

    rows: Floats
    columns: Floats
    keep: np.float32  # of each weight, after decay


def step_rows(
    name: Optimiser, weights: Floats, states: Floats, rows: Codes, gradients: Floats, rates: Rates, step: int
) -> None:
    """Move the given rows alone. `states` is `[rows, STATES[name], columns]`, and `step` counts from 1."""
    first, second = (1 - beta**step if name == "adam" else 1 for beta in BETAS)
    corrected = rates._replace(columns=rates.columns * np.float32(second**0.5 / first))
    _step(weights, states, rows, gradients, corrected, name == "adagrad", np.float32(EPSILON * second**0.5))


@compiled
def _step(
    weights: Floats, states: Floats, rows: Codes, gradients: Floats, rates: Rates, adagrad: bool, floor: np.float32
) -> None:
    paces, by_column, keep = rates
    first, second, momentum, one = np.float32(BETAS[0]), np.float32(BETAS[1]), np.float32(MOMENTUM), np.float32(1)
    for slot in range(len(rows)):
        row, coming = np.uint32(rows[slot]), rows[min(slot + AHEAD, len(rows) - 1)]
        fetch_ahead(weights, coming)
        fetch_ahead(states, coming)
        fetch_ahead(paces, coming)
        pace = paces[row]
        if states.shape[1] == 2:
            for column in range(weights.shape[1]):
                gradient, rate = gradients[slot, column], pace * by_column[column]
                mean = first * states[row, 0, column] + (one - first) * gradient
                square = second * states[row, 1, column] + (one - second) * gradient * gradient
                states[row, 0, column], states[row, 1, column] = mean, square
                weights[row, column] = keep * weights[row, column] - rate * mean / (np.sqrt(square) + floor)
            continue
        for column in range(weights.shape[1]):
            change = gradients[slot, column]
            if adagrad:
                states[row, 0, column] += change * change
                change /= np.sqrt(states[row, 0, column]) + floor
            elif states.shape[1]:
                change = states[row, 0, column] = momentum * states[row, 0, column] + change
            weights[row, column] = keep * weights[row, column] - pace * by_column[column] * change
