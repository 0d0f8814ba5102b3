"""Features as a network's input: rows of the one embedding table, and numbers on one scale."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array, Arrays, Codes, Floats, Ints, compiled, pair_keys
from slatewise.core.ragged import lengths_of, offsets_of, owners_of, places_of, runs_of, spans
from slatewise.core.settings import Section
from slatewise.features.table import FeatureTable
from slatewise.rank import scaling
from slatewise.rank.history.recalled import Recalled
from slatewise.rank.scaling import QUANTILES, Scaling, quantiles

SIDES = ("request", "candidate")
LEAST_COUNT = 5  # a rarer value shares its field's "unknown" row, which is how that row gets trained
LEAST_CROSSED = 100  # crosses are many, and rare ones only memorise
CUTS = 8  # buckets of a number in a cross, unless its cuts are given
EXPORTED = 32  # an export works out as much for each event of a request as it does for this many candidates
BLOCK = 4_096  # rows whose numbers are scaled at once, which keeps the temporaries small
FEWEST = 128  # candidates that a long history is encoded for at once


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
    history: Recalled | None = None

    def take(self, requests: Ints, within: tuple[Ints, Ints] | None = None) -> tuple["Encoded", Ints]:
        """Some requests, with all their candidates or a span of each one's; and those candidates' rows."""
        offsets, rows = spans(*(within or (self.offsets[requests], self.offsets[requests + 1])))
        history = None if self.history is None else self.history.take(requests, offsets, rows)
        return Encoded(offsets, self.request.take(requests), self.candidate.take(rows), history), rows

    def _divided(self) -> "Encoded":
        """With each request that is too large to work on at once as several, each with some of its candidates."""
        if self.history is None:
            return self
        most, sizes = np.maximum(self.history.cells // self.history.lengths, FEWEST), lengths_of(self.offsets)
        if (sizes <= most).all():
            return self
        parts = offsets_of(-(-sizes // most))
        requests = owners_of(parts)
        starts = self.offsets[requests] + places_of(parts) * most[requests]
        return self.take(requests, (starts, np.minimum(starts + most[requests], self.offsets[requests + 1])))[0]

    def pieces(self, requests: Ints, size: int, reorder: bool = True, own: int = 1) -> list[Ints]:
        """The requests, about `size` candidates at a time. To reorder is to put histories of like length together."""
        runs = runs_of(self.offsets, requests, size)
        return (
            runs if self.history is None else [part for run in runs for part in self.history.split(run, reorder, own)]
        )

    def each(self, work: Callable[["Encoded"], Array], size: int) -> Array:
        """What `work` gives for each candidate, worked out in pieces."""
        whole = self._divided()
        requests = np.arange(len(whole.offsets) - 1)
        if len(requests) == 1:
            return work(whole)
        parts = [
            (work(piece), rows)
            for piece, rows in map(whole.take, whole.pieces(requests, size, own=EXPORTED))
            if len(rows)
        ]
        results, rows = map(np.concatenate, zip(*parts, strict=True))
        return np.asarray(results[rows.argsort(kind="stable")])


class Style(Section):
    """How features are turned into inputs."""

    buckets: bool = False  # whether each number also has a linear weight for each of its quantiles
    embeds_crosses: bool = False
    scaling: Scaling = "cdf"
    powers: bool = False  # whether the square and the square root of each scaled number are inputs too


class Fields(Style):
    """The features of one side, by name."""

    categories: list[str]
    crosses: list[tuple[str, ...]]
    numbers: list[str]
    cuts: dict[str, list[float]] = Field(default_factory=dict)  # of the numbers in crosses

    @property
    def embedded(self) -> int:
        return len(self.categories) + self.embeds_crosses * len(self.crosses)

    @property
    def scaled(self) -> int:
        return len(self.numbers) * (3 if self.powers else 1)


@compiled
def _rows(keys: Ints, known: Ints, first_row: int, rows: Codes) -> None:
    for place in range(len(keys)):
        found = np.searchsorted(known, keys[place])
        rows[place] = first_row + (found + 1 if found < len(known) and known[found] == keys[place] else 0)


@dataclass(frozen=True)
class Encoder:
    sides: Sequence[Fields]
    learned: Arrays  # for each side: the known keys of each field, and the quantiles of each number

    @classmethod
    def fit(
        cls,
        features: FeatureTable,
        style: Style,
        crosses: Sequence[tuple[str, ...]] = (),
        cuts: Mapping[str, Sequence[float]] | None = None,
        seen: Arrays | None = None,
    ) -> Self:
        """`seen` holds further uses of some categories, which count towards a value's having its own row."""
        sides, learned = [], {}
        crossed = [name for name in features.names(categories=False) if any(name in cross for cross in crosses)]
        every = QUANTILES // CUTS
        usual = {name: quantiles(features.columns[name])[every:-1:every] for name in crossed}
        cuts = {name: np.unique((cuts or {}).get(name, edges)).tolist() for name, edges in usual.items()}
        for side, columns in zip(SIDES, (features.request, features.candidate), strict=True):
            fields = Fields(
                categories=[name for name in features.names(categories=True) if name in columns],
                numbers=[name for name in features.names(categories=False) if name in columns],
                crosses=crosses if side == "candidate" else [],
                cuts=cuts if side == "candidate" else {},
                **style.model_dump(),
            )
            known, uses = [], [np.append(columns[name], (seen or {}).get(name, -1)) for name in fields.categories]
            for field, keys in enumerate([*uses, *_crossed(features, fields)]):
                distinct, counts = np.unique(keys, return_counts=True)
                least = LEAST_COUNT if field < len(fields.categories) else LEAST_CROSSED
                known.append(distinct[(counts >= least) & (distinct != -1)])
            edges = [quantiles(columns[name]) for name in fields.numbers]
            learned[f"{side}/known"] = np.concatenate([np.zeros(0, np.int64), *known])
            learned[f"{side}/offsets"] = offsets_of(np.array([len(keys) for keys in known], np.int64))
            learned[f"{side}/edges"] = np.array(edges, np.float32).reshape(len(edges), QUANTILES + 1)
            spreads = [scaling.spread(columns[name]) for name in fields.numbers]
            learned[f"{side}/spreads"] = np.array(spreads).clip(1e-30, 1e38).astype(np.float32)
            sides.append(fields)
        return cls(sides, learned)

    def size_of(self, side: str) -> int:
        fields = self.sides[SIDES.index(side)]
        keyed = len(self.learned[f"{side}/known"]) + len(fields.categories) + len(fields.crosses)
        return keyed + fields.buckets * len(fields.numbers) * (QUANTILES + 2)

    @property
    def size(self) -> int:
        """Rows in the embedding table."""
        return sum(map(self.size_of, SIDES))

    @cached_property
    def _by_code(self) -> dict[str, Codes]:
        """For each category, the row of each code, between two entries for the codes that it does not know."""
        tables = {}
        for side, fields, start in zip(SIDES, self.sides, (0, self.size_of("request")), strict=True):
            known, offsets = self.learned[f"{side}/known"], self.learned[f"{side}/offsets"]
            for field, name in enumerate(fields.categories):
                codes = known[offsets[field] : offsets[field + 1]]
                tables[name] = np.full(codes.max(initial=-1) + 3, start + offsets[field] + field, np.int32)
                tables[name][codes + 1] += 1 + np.arange(len(codes), dtype=np.int32)
        return tables

    def rows_of(self, name: str, codes: Array) -> Codes:
        """The table's rows for codes of one category."""
        return np.asarray(self._by_code[name].take(codes + 1, mode="clip"))

    def encode(self, features: FeatureTable) -> Encoded:
        request, candidate = self.sides
        start = self.size_of("request")
        return Encoded(
            features.offsets,
            self._side(features, "request", request, len(features.offsets) - 1, 0),
            self._side(features, "candidate", candidate, len(features), start),
        )

    def _side(self, features: FeatureTable, side: str, fields: Fields, count: int, first_row: int) -> Side:
        columns: Arrays = getattr(features, side)
        known, offsets = self.learned[f"{side}/known"], self.learned[f"{side}/offsets"]
        keyed = np.empty((len(offsets) - 1, count), np.int32)
        for field, name in enumerate(fields.categories):
            keyed[field] = self.rows_of(name, columns[name])
        for field, keys in enumerate(_crossed(features, fields), len(fields.categories)):
            own = known[offsets[field] : offsets[field + 1]]
            _rows(keys, own, first_row + int(offsets[field]) + field, keyed[field])
        bucketed = len(fields.numbers) * fields.buckets
        rows, scaled = np.empty((count, len(keyed) + bucketed), np.int32), np.empty((count, fields.scaled), np.float32)
        rows[:, : len(keyed)] = keyed.T
        firsts = first_row + len(known) + len(keyed) + (QUANTILES + 2) * np.arange(bucketed, dtype=np.int32)
        for block in (slice(start, start + BLOCK) for start in range(0, count if fields.numbers else 0, BLOCK)):
            values = np.array([columns[name][block] for name in fields.numbers], np.float32)
            scaled[block], buckets = self._scaled(values, side, fields)
            if bucketed:
                rows[block, len(keyed) :] = buckets + firsts
        return Side(rows, scaled)

    def _scaled(self, values: Floats, side: str, fields: Fields) -> tuple[Floats, Codes]:
        """`[count, numbers]` on the fields' scale, and their buckets if those are wanted."""
        edges, buckets = self.learned[f"{side}/edges"], np.zeros(0, np.int32)
        if fields.buckets or fields.scaling == "cdf":
            scaled, buckets = scaling.ranked(values, edges)
        if fields.scaling == "min-max":
            scaled = scaling.between_extremes(values, edges)
        elif fields.scaling == "standard":
            scaled = scaling.standardised(values, edges, self.learned[f"{side}/spreads"])
        if fields.powers:
            bounded = scaling.between_extremes(values, edges) if fields.scaling == "standard" else scaled
            scaled = np.concatenate([scaled, *scaling.powers(bounded)], axis=1)
        return scaled, buckets


def _crossed(features: FeatureTable, fields: Fields) -> list[Ints]:
    def codes(name: str) -> Array:
        values = features.flat(name)
        if name not in fields.cuts:
            return values
        return np.where(np.isnan(values), -1, np.array(fields.cuts[name], np.float32).searchsorted(values))

    keys = []
    for first, second, *others in fields.crosses:
        keys.append(pair_keys(codes(first), codes(second)))
        for name in others:  # more than two codes do not fit in a key, so they are hashed
            keys[-1] = keys[-1] * np.int64(0x2545F4914F6CDD1D) + codes(name)
    return keys
