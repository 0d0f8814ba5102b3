"""Running a plain stack of linear layers, stored as arrays named "0/weight", "0/bias", "1/weight" and so on."""

from collections.abc import Callable, Mapping

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, Ints, compiled


@compiled
def products(rows: Floats, others: Floats) -> Floats:
    """`rows @ others.T`. Unlike BLAS, it gives a row the same result alone as in a batch."""
    result = np.empty((len(rows), len(others)), np.float32)
    for row in range(len(rows)):
        for other in range(len(others)):
            total = np.float32(0)
            for place in range(rows.shape[1]):
                total += rows[row, place] * others[other, place]
            result[row, other] = total
    return result


def relu(values: Array) -> Array:
    return np.asarray(np.maximum(values, 0))


def forward(layers: Mapping[str, Array], inputs: Array, activation: Callable[[Array], Array]) -> Floats:
    """The activation stands between the layers, and not after the last."""
    values = np.ascontiguousarray(inputs, np.float32)
    for layer in range(len(layers) // 2):
        values = products(activation(values) if layer else values, layers[f"{layer}/weight"]) + layers[f"{layer}/bias"]
    return values


def unit(vectors: Array) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12), np.float32)


@compiled
def weighted_sums(offsets: Ints, rows: Codes, weights: Floats, table: Floats) -> Floats:
    """A `Sparse` matrix times a dense one."""
    sums = np.zeros((len(offsets) - 1, table.shape[1]), np.float32)
    for owner in range(len(sums)):
        for entry in range(offsets[owner], offsets[owner + 1]):
            row, weight = np.uint32(rows[entry]), weights[entry]
            for column in range(table.shape[1]):
                sums[owner, column] += weight * table[row, column]
    return sums
