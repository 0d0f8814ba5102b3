"""The one embedding table, and its optimiser.

The table lives outside autograd. A step gathers its rows, sums their gradients for each distinct row, and
applies Adam to those rows alone, so its cost does not grow with the table.
"""

from collections.abc import Sequence

import numpy as np

from slatewise.core.arrays import Codes, Floats, compiled

BETAS, EPSILON = (0.9, 0.999), 1e-8
SPREAD = 0.01  # of the initial vectors


# These loops index whole arrays with unsigned numbers: a view of a row costs more than the work done on it.


@compiled
def _accumulate(
    rows: Codes, vectors: Floats, linear: Floats, slots: Codes, touched: Codes, sums: Floats, count: int
) -> int:
    """Add gradients into `sums`, which has a slot for each distinct row. Returns how many are in use."""
    embedded, width = vectors.shape[1:]
    found = np.empty(rows.shape, np.uint32)
    for place in range(len(rows)):  # without a branch, so that many look-ups wait for memory at once
        for field in range(rows.shape[1]):
            row = np.uint32(rows[place, field])
            new = slots[row] < 0
            touched[np.uint32(count)] = row
            slots[row] = found[place, field] = slots[row] + new * (count + 1)
            count += new
    for place in range(len(rows)):
        for field in range(embedded):
            slot = found[place, field]
            for column in range(width):
                sums[slot, column] += vectors[place, field, column]
        for output in range(linear.shape[1]):
            shared = linear[place, output]
            for field in range(rows.shape[1]):
                sums[found[place, field], width + output] += shared
    return count


@compiled
def _adam(
    weights: Floats, moments: Floats, touched: Codes, sums: Floats, rate: float, epsilon: float, decay: float
) -> None:
    first, second = np.float32(BETAS[0]), np.float32(BETAS[1])
    one, step, floor, keep = np.float32(1), np.float32(rate), np.float32(epsilon), np.float32(1 - decay)
    for slot in range(len(touched)):
        row = np.uint32(touched[slot])
        for column in range(weights.shape[1]):
            gradient = sums[slot, column]
            mean = first * moments[row, 0, column] + (one - first) * gradient
            square = second * moments[row, 1, column] + (one - second) * gradient * gradient
            moments[row, 0, column], moments[row, 1, column] = mean, square
            weights[row, column] = keep * weights[row, column] - step * mean / (np.sqrt(square) + floor)


class Table:
    """`weights [rows, width + outputs]`: each row's vector, then its linear weight for each output."""

    def __init__(
        self, rows: int, width: int, outputs: int, random: np.random.Generator, spread: float = SPREAD
    ) -> None:
        self.weights = np.zeros((rows, width + outputs), np.float32)
        self.weights[:, :width] = spread * random.standard_normal((rows, width), np.float32)
        self._moments = np.zeros((rows, 2, width + outputs), np.float32)
        self._slots, self._touched = np.full(rows, -1, np.int32), np.empty(rows + 1, np.int32)
        self._sums = np.zeros(self.weights.shape, np.float32)  # rows never written take no memory
        self._steps = 0

    def step(self, gradients: Sequence[tuple[Codes, Floats, Floats]], rate: float, decay: float = 0) -> None:
        """Apply, for each side, the gradients of its rows' vectors and of their summed linear weights."""
        count = 0
        for rows, vectors, linear in gradients:
            count = _accumulate(rows, vectors, linear, self._slots, self._touched, self._sums, count)
        self._steps += 1
        first, second = (1 - beta**self._steps for beta in BETAS)
        corrected = rate * second**0.5 / first, EPSILON * second**0.5, rate * decay
        touched = self._touched[:count]
        _adam(self.weights, self._moments, touched, self._sums, *corrected)
        self._slots[touched], self._sums[:count] = -1, 0
