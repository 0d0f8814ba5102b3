"""The sparse product behind most channels: weights on some rows, spread along a matrix, best columns kept."""

import numpy as np

from slatewise.core.arrays import Codes, Floats, Ints, compiled
from slatewise.core.ragged import Sparse
from slatewise.core.selection import strongest


@compiled
def _spread(
    offsets: Ints,
    rows: Codes,
    weights: Floats,
    row_offsets: Ints,
    columns: Codes,
    values: Floats,
    barred_offsets: Ints,
    barred: Codes,
    width: int,
    k: int,
) -> tuple[Ints, Codes, Floats]:
    requests = len(offsets) - 1
    kept = np.zeros(requests + 1, np.int64)
    best_columns, best_totals = np.empty(requests * k, np.int32), np.empty(requests * k, np.float32)
    totals, met = np.zeros(width, np.float32), np.zeros(width, np.bool_)
    touched, scores = np.empty(width + 1, np.int32), np.empty(width, np.float32)
    for request in range(requests):
        count = 0
        for entry in range(offsets[request], offsets[request + 1]):
            row, weight = rows[entry], weights[entry]
            if 0 <= row < len(row_offsets) - 1:
                for place in range(np.uint64(row_offsets[row]), np.uint64(row_offsets[row + 1])):
                    column = np.uint32(columns[place])  # unsigned, to spare the check for a negative index
                    touched[np.uint64(count)] = column
                    count += not met[column]
                    met[column] = True
                    totals[column] += weight * values[place]
        for item in barred[barred_offsets[request] : barred_offsets[request + 1]]:
            if 0 <= item < width:
                totals[item] = 0
        positive = 0
        for item in touched[:count]:
            touched[positive], scores[positive] = item, totals[item]
            positive += totals[item] > 0
            totals[item], met[item] = 0, False
        end = kept[request]
        for best in strongest(scores[:positive], touched[:positive], k):
            best_columns[end], best_totals[end] = touched[best], scores[best]
            end += 1
        kept[request + 1] = end
    return kept, best_columns[: kept[-1]], best_totals[: kept[-1]]


def spread(weights: Sparse, matrix: Sparse, width: int, k: int, barred: Sparse | None = None) -> Sparse:
    """The `k` largest positive entries of each row of `weights @ matrix`, best first, except the barred.

    `width` is the matrix's number of columns. A weight on a row that the matrix lacks is ignored.
    """
    barred = barred or Sparse.empty(len(weights.offsets) - 1)
    return Sparse(*_spread(*weights, *matrix, barred.offsets, barred.indices, width, min(k, width)))
