"""The one embedding table.

It lives outside autograd. A step gathers its rows, sums their gradients for each distinct row, and moves those
rows alone, so its cost does not grow with the table.
"""

from collections.abc import Sequence

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, compiled
from slatewise.core.memory import fetch_ahead
from slatewise.nn.optimisers import STATES, Optimiser, Rates, step_rows

SPREAD = 0.001  # of the initial vectors, at least
BOOST = 10  # of the learning rate, for the vectors of common values
AHEAD = 4  # candidates whose slots are on their way from memory

Gradient = tuple[Codes, Array, Floats]  # rows; their vectors', in fp32 or as the bits of bf16; their linear sum's


@compiled
def _accumulate(
    rows: Codes, vectors: Array, linear: Floats, slots: Codes, touched: Codes, sums: Floats, count: int
) -> int:
    """Add gradients into `sums`, which has a slot for each distinct row. Returns how many are in use.

    The loops index whole arrays with unsigned numbers: a view of a row costs more than the work done on it.
    """
    embedded, width = vectors.shape[1:]
    found, known = np.empty(rows.shape, np.uint32), count
    for place in range(len(rows)):  # without a branch, so that many look-ups wait for memory at once
        for field in range(rows.shape[1]):
            row = np.uint32(rows[place, field])
            fetch_ahead(slots, rows[min(place + AHEAD, len(rows) - 1), field])
            new = slots[row] < 0
            touched[np.uint32(count)] = row
            slots[row] = found[place, field] = slots[row] + new * (count + 1)
            count += new
    sums.reshape(-1)[known * sums.shape[1] : count * sums.shape[1]] = 0
    for place in range(len(rows)):
        for field in range(embedded):
            slot = found[place, field]
            if vectors.itemsize == 2:
                for column in range(width):
                    sums[slot, column] += np.uint32(np.uint32(vectors[place, field, column]) << 16).view(np.float32)
            else:
                for column in range(width):
                    sums[slot, column] += vectors[place, field, column]
        for output in range(linear.shape[1]):
            shared = linear[place, output]
            for field in range(rows.shape[1]):
                sums[found[place, field], width + output] += shared
    return count


@compiled
def _count(rows: Codes, counts: Floats) -> None:
    for row in rows.flat:
        counts[row] += 1


@compiled
def _regularise(weights: Floats, rows: Codes, counts: Floats, strength: np.float32, width: int, sums: Floats) -> None:
    for slot in range(len(rows)):
        row = np.uint32(rows[slot])
        fetch_ahead(weights, rows[min(slot + 4 * AHEAD, len(rows) - 1)])
        share = strength / max(counts[row], np.float32(1))
        for column in range(width):
            sums[slot, column] += share * weights[row, column]


class Table:
    """`weights [rows, width + labels]`: each row's vector, then its linear weight for each label."""

    def __init__(
        self,
        rows: int,
        width: int,
        labels: int,
        random: np.random.Generator,
        spread: float = SPREAD,
        optimiser: Optimiser = "adam",
    ) -> None:
        self.optimiser = optimiser
        self.weights = np.zeros((rows, width + labels), np.float32)
        self.weights[:, :width] = spread * random.standard_normal((rows, width), np.float32)
        self._states = np.zeros((rows, STATES[optimiser], width + labels), np.float32)
        self._slots, self._touched = np.full(rows, -1, np.int32), np.empty(rows + 1, np.int32)
        self._sums = np.empty(self.weights.shape, np.float32)  # rows never written take no memory
        self._steps, self._paces, self._boosts = 0, np.ones(rows, np.float32), np.ones(width + labels, np.float32)
        self._width, self._counts = width, self._paces

    def suit(self, caution: float, apart: float, *uses: Codes, events: Codes | None = None) -> None:
        """Fit each row's start and pace to how it is used. Each of `uses` is `[count, fields]`, and
        `events` holds more uses of some of those fields.

        Vectors start with a spread of `apart` over the size of their field: a small field's differ enough for layers
        to find their products, and a large one's add no noise. A row learns at `uses / (uses + caution)` of the full
        pace: an adaptive optimiser moves a value seen five times as far in a step as one seen a million times, and so
        would memorise it. With the rare ones held back, the vectors of the common ones can afford to go faster.
        """
        self._counts = counts = np.zeros(len(self.weights), np.float32)
        if events is not None:
            _count(events, counts)
        for rows in (rows for rows in uses if rows.size):
            _count(rows, counts)
            for first, last in zip(rows.min(axis=0), rows.max(axis=0), strict=True):  # a field's rows lie together
                self.weights[first : last + 1, : self._width] *= max(apart / (last + 1 - first) / SPREAD, 1)
        if caution:
            self._paces, self._boosts[: self._width] = counts / (counts + np.float32(caution)), BOOST

    def summed(self, gradients: Sequence[Gradient]) -> tuple[Codes, Floats]:
        """The distinct rows and the gradient of each, which hold until the next call."""
        count = 0
        for rows, vectors, linear in gradients:
            count = _accumulate(rows, vectors, linear, self._slots, self._touched, self._sums, count)
        self._slots[self._touched[:count]] = -1
        return self._touched[:count], self._sums[:count]

    def step(self, gradients: Sequence[Gradient], rate: float, decay: float = 0, regularisation: float = 0) -> None:
        """With DIN's `regularisation`, each vector in the batch is charged that times its square, over its uses."""
        self._steps += 1
        rows, sums = self.summed(gradients)
        if regularisation:
            _regularise(self.weights, rows, self._counts, np.float32(2 * regularisation), self._width, sums)
        rates = Rates(self._paces, np.float32(rate) * self._boosts, np.float32(1 - rate * decay))
        step_rows(self.optimiser, self.weights, self._states, rows, sums, rates, self._steps)
