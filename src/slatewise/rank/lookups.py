"""Reading the embedding table, which stays outside an exported graph, memory-mapped."""

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, compiled
from slatewise.core.memory import fetch_ahead

AHEAD = 2  # candidates whose rows are on their way from memory


@compiled
def look_up(table: Floats, rows: Codes, vectors: Array, linear: Floats) -> None:
    """Fill `vectors [count, embedded fields, width]`, and `linear [count, labels]` with the fields' sum.

    A row of the table is a vector, then a linear weight for each label. Two-byte vectors get the bits of bf16.
    """
    (embedded, width), bits = vectors.shape[1:], table.view(np.uint32)
    for place in range(len(rows)):
        for field in range(embedded):
            row = np.uint32(rows[place, field])
            fetch_ahead(table, rows[min(place + AHEAD, len(rows) - 1), field])
            if vectors.itemsize == 2:
                for column in range(width):
                    vectors[place, field, column] = (bits[row, column] + np.uint32(0x8000)) >> np.uint32(16)
            else:
                for column in range(width):
                    vectors[place, field, column] = table[row, column]
        for output in range(linear.shape[1]):
            total = np.float32(0)
            for field in range(rows.shape[1]):
                total += table[np.uint32(rows[place, field]), width + output]
            linear[place, output] = total


def vectors_of(table: Floats, rows: Codes, width: int) -> Floats:
    """`[..., fields]` rows as `[..., fields, width]`."""
    flat = np.ascontiguousarray(rows).reshape(-1, rows.shape[-1])
    vectors = np.empty((*flat.shape, width), np.float32)
    look_up(table, flat, vectors, np.empty((len(flat), 0), np.float32))
    return vectors.reshape(*rows.shape, width)
