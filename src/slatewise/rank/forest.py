"""Running LightGBM's trees, a split at a time over many rows, which a processor does several rows at once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Array, Codes, Doubles, Floats, Ints, Mask, compiled
from slatewise.core.ragged import offsets_of

BLOCK = 256  # rows
CATEGORICAL, DEFAULT_LEFT, HAS_MISSING = 1, 2, 8  # bits of LightGBM's decision type


class Forest(NamedTuple):
    """A tree's splits stand before their children. A child is a split's number in its tree, or `~leaf`."""

    offsets: Ints  # of each tree's splits; it has one more leaf than those
    columns: Codes
    thresholds: Floats  # values up to these go left
    categories: Ints  # or, where it is not 0, a bit for each category that does
    missing_left: Mask
    left: Codes
    right: Codes
    leaves: Doubles

    @classmethod
    def of(cls, models: Iterable[str]) -> "Forest":
        """From models in LightGBM's text format, whose categories are below 64."""
        columns = [np.concatenate(parts) for parts in zip(*(t for text in models for t in _trees(text)), strict=True)]
        return cls(offsets_of(columns[0]), *columns[1:])

    def __call__(self, matrix: Floats) -> Doubles:
        """The sum of the trees for each row of `[rows, columns]`, which is best in column order."""
        return _summed(np.ascontiguousarray(matrix.T), *self)


def _trees(model: str) -> Iterator[tuple[Array, ...]]:
    for block in model.partition("\nend of trees")[0].split("\nTree=")[1:]:
        yield _tree(dict(line.split("=") for line in block.splitlines()[1:] if line))


def _tree(fields: dict[str, str]) -> tuple[Array, ...]:
    def numbers(name: str, kind: type = np.int32) -> Array:
        return np.array(fields.get(name, "").split(), kind)

    kinds, exact = numbers("decision_type"), numbers("threshold", np.float64)
    thresholds = exact.clip(*np.array([-1, 1]) * np.finfo(np.float32).max).astype(np.float32)
    thresholds = np.where(thresholds > exact, np.nextafter(thresholds, np.float32(-np.inf)), thresholds)
    thresholds[exact >= 1e300] = np.inf  # which parts the missing from all the rest
    categories, bounds, words = np.zeros(len(kinds), np.int64), numbers("cat_boundaries"), numbers("cat_threshold", int)
    for split in np.flatnonzero(kinds & CATEGORICAL):
        own = words[bounds[int(exact[split])] : bounds[int(exact[split]) + 1]]
        categories[split] = (own << 32 * np.arange(len(own))).sum()
    missing_left = np.where(kinds & HAS_MISSING, kinds & DEFAULT_LEFT > 0, exact >= 0)  # else they count as 0
    splits = numbers("split_feature"), thresholds, categories, missing_left
    children = numbers("left_child"), numbers("right_child")
    return np.array([len(kinds)]), *splits, *children, numbers("leaf_value", np.float64)


@compiled
def _summed(
    matrix: Floats,
    offsets: Ints,
    columns: Codes,
    thresholds: Floats,
    categories: Ints,
    missing_left: Mask,
    left: Codes,
    right: Codes,
    leaves: Doubles,
) -> Doubles:
    totals = np.zeros(matrix.shape[1])
    for start in range(0, len(totals), BLOCK):
        block, sums = matrix[:, start : start + BLOCK].copy(), totals[start : start + BLOCK]
        places = np.empty(len(sums), np.int32)
        for tree in range(len(offsets) - 1):
            first, stop = offsets[tree], offsets[tree + 1]
            places[:] = 0 if stop > first else -1
            for split in range(first, stop):
                column, here, low, high = columns[split], np.int32(split - first), left[split], right[split]
                threshold, bits, lenient = thresholds[split], categories[split], missing_left[split]
                if bits:
                    for row in range(len(places)):
                        if places[row] == here:
                            value = block[column, row]
                            places[row] = low if value >= 0 and bits >> int(value) & 1 else high
                else:
                    for row in range(len(places)):
                        value, place = block[column, row], places[row]
                        child = low if (value <= threshold) | (lenient & (value != value)) else high
                        places[row] = child if place == here else place
            for row in range(len(places)):
                sums[row] += leaves[first + tree + ~places[row]]
    return totals
