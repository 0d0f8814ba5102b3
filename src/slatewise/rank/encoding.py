"""Features as a network's input: rows of the one embedding table, and numbers on one scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Floats, Ints, compiled, pair_keys, run_starts
from slatewise.core.ragged import lengths_of, offsets_of, spans
from slatewise.core.settings import Section
from slatewise.features.table import FeatureTable

SIDES = ("request", "candidate")
QUANTILES = 32
LEAST_COUNT = 5  # a rarer value shares its field's "unknown" row, which is how that row gets trained
LEAST_CROSSED = 100  # crosses are many, and rare ones only memorise
SAMPLE = 200_000  # rows from which quantiles are taken
MISSING = -2.0  # scaled numbers lie between -1 and 1


class Side(NamedTuple):
    """The input for each request, or for each candidate."""

    rows: Codes  # [count, fields]: the embedded fields, then those with only a linear weight
    numbers: Floats  # [count, numbers]

    def take(self, positions: Ints) -> "Side":
        return Side(self.rows.take(positions, axis=0), self.numbers.take(positions, axis=0))


class Encoded(NamedTuple):
    offsets: Ints
    request: Side
    candidate: Side

    def batches(self, order: Ints, size: int) -> Iterator["Encoded"]:
        """Whole requests in the given order, about `size` candidates at a time."""
        ends = lengths_of(self.offsets)[order].cumsum()
        for requests in np.split(order, np.flatnonzero(run_starts(np.maximum(ends - 1, 0) // size))[1:]):
            offsets, rows = spans(self.offsets[requests], self.offsets[requests + 1])
            yield Encoded(offsets, self.request.take(requests), self.candidate.take(rows))


class Fields(Section):
    """The features of one side, by name."""

    categories: list[str]
    crosses: list[tuple[str, str]]
    numbers: list[str]
    buckets: bool  # whether each number also has a linear weight for each of its quantiles


@compiled
def _rows(keys: Ints, known: Ints, first_row: int, rows: Codes) -> None:
    for place in range(len(keys)):
        found = np.searchsorted(known, keys[place])
        rows[place] = first_row + (found + 1 if found < len(known) and known[found] == keys[place] else 0)


@compiled
def _scale(values: Floats, edges: Floats, scaled: Floats, buckets: Codes) -> None:
    """Where each value `[numbers, count]` lies in its distribution: as a number, and as a bucket from 1."""
    last = edges.shape[1] - 1
    for place in range(values.shape[1]):
        for column in range(len(values)):
            value, edge = values[column, place], edges[column]
            if np.isnan(value):
                scaled[place, column], buckets[place, column] = MISSING, 0
                continue
            below = equal = 0
            for quantile in range(last + 1):  # few enough that counting beats searching
                below += edge[quantile] < value
                equal += edge[quantile] == value
            if equal:
                position = below + (equal - 1) / 2
            elif 0 < below <= last:
                position = below - (edge[below] - value) / (np.float64(edge[below]) - edge[below - 1])
            else:
                position = min(below, last)
            scaled[place, column], buckets[place, column] = 2 * position / last - 1, 1 + min(below, last)


@dataclass(frozen=True)
class Encoder:
    sides: Sequence[Fields]
    learned: Arrays  # for each side: the known keys of each field, and the quantiles of each number

    @classmethod
    def fit(cls, features: FeatureTable, crosses: list[tuple[str, str]], buckets: bool) -> Self:
        sides, learned = [], {}
        for side, columns in zip(SIDES, (features.request, features.candidate), strict=True):
            fields = Fields(
                categories=[name for name in features.names(categories=True) if name in columns],
                crosses=crosses if side == "candidate" else [],
                numbers=[name for name in features.names(categories=False) if name in columns],
                buckets=buckets,
            )
            known = []
            for field, keys in enumerate(_keys(features, columns, fields)):
                distinct, counts = np.unique(keys, return_counts=True)
                least = LEAST_COUNT if field < len(fields.categories) else LEAST_CROSSED
                known.append(distinct[(counts >= least) & (distinct != -1)])
            edges = [_quantiles(columns[name]) for name in fields.numbers]
            learned[f"{side}/known"] = np.concatenate([np.zeros(0, np.int64), *known])
            learned[f"{side}/offsets"] = offsets_of(np.array([len(keys) for keys in known], np.int64))
            learned[f"{side}/edges"] = np.array(edges, np.float32).reshape(len(edges), QUANTILES + 1)
            sides.append(fields)
        return cls(sides, learned)

    def _size(self, side: str, fields: Fields) -> int:
        keyed = len(self.learned[f"{side}/known"]) + len(fields.categories) + len(fields.crosses)
        return keyed + fields.buckets * len(fields.numbers) * (QUANTILES + 2)

    @property
    def size(self) -> int:
        """Rows in the embedding table."""
        return sum(self._size(side, fields) for side, fields in zip(SIDES, self.sides, strict=True))

    def encode(self, features: FeatureTable) -> Encoded:
        request, candidate = self.sides
        start = self._size("request", request)
        return Encoded(
            features.offsets,
            self._side(features, "request", request, len(features.offsets) - 1, 0),
            self._side(features, "candidate", candidate, len(features), start),
        )

    def _side(self, features: FeatureTable, side: str, fields: Fields, count: int, first_row: int) -> Side:
        columns: Arrays = getattr(features, side)
        known, offsets, edges = (self.learned[f"{side}/{name}"] for name in ("known", "offsets", "edges"))
        keyed = np.empty((len(offsets) - 1, count), np.int32)
        for field, keys in enumerate(_keys(features, columns, fields)):
            own = known[offsets[field] : offsets[field + 1]]
            _rows(keys, own, first_row + int(offsets[field]) + field, keyed[field])
        values = np.array([columns[name] for name in fields.numbers], np.float32).reshape(len(edges), count)
        scaled, buckets = np.empty((count, len(edges)), np.float32), np.empty((count, len(edges)), np.int32)
        _scale(values, edges, scaled, buckets)
        if not fields.buckets:
            return Side(np.ascontiguousarray(keyed.T), scaled)
        buckets += first_row + len(known) + len(keyed) + (QUANTILES + 2) * np.arange(len(edges), dtype=np.int32)
        return Side(np.ascontiguousarray(np.concatenate([keyed.T, buckets], axis=1)), scaled)


def _keys(features: FeatureTable, columns: Arrays, fields: Fields) -> list[Ints]:
    singles = [columns[name].astype(np.int64) for name in fields.categories]
    return singles + [pair_keys(features.flat(first), features.flat(second)) for first, second in fields.crosses]


def _quantiles(values: Array) -> Array:
    sample = values[:: len(values) // SAMPLE + 1]
    sample = sample[np.isfinite(sample)]
    points = np.linspace(0, 1, QUANTILES + 1)
    return np.quantile(sample, points, method="nearest") if len(sample) else np.zeros(len(points))
