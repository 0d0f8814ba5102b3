"""The one embedding table, and its optimiser.

The table lives outside autograd. A step gathers its rows, sums their gradients for each distinct row, and
applies Adam to those rows alone, so its cost does not grow with the table.
"""

from collections.abc import Sequence

import numpy as np

from slatewise.core.arrays import Codes, Floats, compiled

BETAS, EPSILON = (0.9, 0.999), 1e-8
SPREAD = 0.01  # of the initial vectors


@compiled
def _accumulate(
    rows: Codes, vectors: Floats, linear: Floats, slots: Codes, touched: Codes, sums: Floats, count: int
) -> int:
    """Add gradients into `sums`, which has a slot for each distinct row. Returns how many are in use."""
    embedded, width = vectors.shape[1:]
    for place in range(len(rows)):
        for field in range(rows.shape[1]):
            row = np.uint32(rows[place, field])
            if slots[row] < 0:
                slots[row], touched[count] = count, row
                count += 1
            total = sums[np.uint32(slots[row])]
            if field < embedded:
                vector = vectors[place, field]
                for column in range(width):
                    total[column] += vector[column]
            for output in range(linear.shape[1]):
                total[width + output] += linear[place, output]
    return count


@compiled
def _adam(
    weights: Floats,
    moments: Floats,
    slots: Codes,
    touched: Codes,
    sums: Floats,
    rate: float,
    epsilon: float,
    decay: float,
) -> None:
    first, second = np.float32(BETAS[0]), np.float32(BETAS[1])
    one, step, floor, keep = np.float32(1), np.float32(rate), np.float32(epsilon), np.float32(1 - decay)
    for slot in range(len(touched)):
        row = np.uint32(touched[slot])
        weight, mean, square, total = weights[row], moments[row, 0], moments[row, 1], sums[slot]
        for column in range(len(weight)):
            gradient = total[column]
            mean[column] = first * mean[column] + (one - first) * gradient
            square[column] = second * square[column] + (one - second) * gradient * gradient
            weight[column] = keep * weight[column] - step * mean[column] / (np.sqrt(square[column]) + floor)
            total[column] = 0
        slots[row] = -1


class Table:
    """`weights [rows, width + outputs]`: each row's vector, then its linear weight for each output."""

    def __init__(self, rows: int, width: int, outputs: int, random: np.random.Generator) -> None:
        self.weights = np.zeros((rows, width + outputs), np.float32)
        self.weights[:, :width] = SPREAD * random.standard_normal((rows, width), np.float32)
        self._moments = np.zeros((rows, 2, width + outputs), np.float32)
        self._slots, self._touched = np.full(rows, -1, np.int32), np.empty(rows, np.int32)
        self._sums = np.zeros_like(
            self.weights
        )  # only the first rows are ever written, so the rest cost nothing
        self._steps = 0

    def step(self, gradients: Sequence[tuple[Codes, Floats, Floats]], rate: float, decay: float = 0) -> None:
        """Apply, for each side, the gradients of its rows' vectors and of their summed linear weights."""
        count = 0
        for rows, vectors, linear in gradients:
            count = _accumulate(rows, vectors, linear, self._slots, self._touched, self._sums, count)
        self._steps += 1
        first, second = (1 - beta**self._steps for beta in BETAS)
        corrected = rate * second**0.5 / first, EPSILON * second**0.5, rate * decay
        _adam(self.weights, self._moments, self._slots, self._touched[:count], self._sums, *corrected)
