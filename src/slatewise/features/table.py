"""Feature values for a batch: once for each request where they are the request's, else for each candidate."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Floats, Ints
from slatewise.core.ragged import lengths_of, offsets_of
from slatewise.features.past import Past


class Asked(NamedTuple):
    """What a table's features were worked out for, so that a ranker can read those requests' histories."""

    past: Past
    users: Codes
    times: Ints
    queries: Codes
    items: Codes  # for each candidate

    def take(self, requests: Array, rows: Array) -> "Asked":
        return Asked(self.past, self.users[requests], self.times[requests], self.queries[requests], self.items[rows])

    @staticmethod
    def joined(parts: Sequence["Asked"]) -> "Asked":
        """Each request reads only what came before it, so the latest view of the past serves them all."""
        pasts, *columns = zip(*parts, strict=True)
        return Asked(max(pasts, key=lambda past: past.horizon), *map(np.concatenate, columns))


@dataclass(frozen=True)
class FeatureTable:
    """Integer columns are category codes, with -1 for none. Float columns are numbers, with NaN for none."""

    offsets: Ints
    request: Arrays
    candidate: Arrays
    groups: Mapping[str, list[str]] = field(default_factory=dict)  # the names in each group of features
    asked: Asked | None = None

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @property
    def columns(self) -> Arrays:
        return self.request | self.candidate

    def names(self, categories: bool) -> list[str]:
        return [name for name, values in self.columns.items() if (values.dtype.kind == "i") == categories]

    def flat(self, name: str) -> Array:
        """A column with one value for each candidate."""
        return self.request[name].repeat(lengths_of(self.offsets)) if name in self.request else self.candidate[name]

    def only(self, groups: Collection[str]) -> "FeatureTable":
        kept = {group: names for group, names in self.groups.items() if group in groups}
        names = {name for own in kept.values() for name in own}
        request, candidate = ({n: side[n] for n in side if n in names} for side in (self.request, self.candidate))
        return replace(self, request=request, candidate=candidate, groups=kept)

    def units(self) -> Array:
        """For each candidate, whose it is: its user's, or where there are no users its own."""
        return self.flat("user") if "user" in self.request else np.arange(len(self))

    def where(self, keep: Array) -> "FeatureTable":
        """The marked candidates, and the requests that still have one."""
        rows = np.flatnonzero(keep)
        lengths = lengths_of(rows.searchsorted(self.offsets))
        request = {name: values[lengths > 0] for name, values in self.request.items()}
        candidate = {name: values[rows] for name, values in self.candidate.items()}
        asked = self.asked.take(lengths > 0, rows) if self.asked else None
        return FeatureTable(offsets_of(lengths[lengths > 0]), request, candidate, self.groups, asked)

    @staticmethod
    def joined(tables: Sequence["FeatureTable"]) -> "FeatureTable":
        def stacked(parts: list[Arrays]) -> Arrays:
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

        offsets = offsets_of(np.concatenate([lengths_of(table.offsets) for table in tables]))
        request, candidate = [table.request for table in tables], [table.candidate for table in tables]
        asked = [table.asked for table in tables if table.asked]
        groups, origin = tables[0].groups, Asked.joined(asked) if asked else None
        return FeatureTable(offsets, stacked(request), stacked(candidate), groups, origin)


@dataclass(frozen=True)
class Examples:
    """What a ranker learns from."""

    features: FeatureTable
    labels: Floats  # [candidates, labels]: 1 where it happened, or the amount
    weights: Floats | None = None  # like the labels: 1 by default, and 0 where a label is not known yet
    slots: Ints | None = None  # where each stood on its page, from 1, with 0 for unknown
    gains: Floats | None = None  # [candidates]: how much each counts within its list, if it was wanted

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def counts(self) -> Floats:
        """The weights, whether or not any were given."""
        return np.ones_like(self.labels) if self.weights is None else self.weights

    @property
    def rates(self) -> Floats:
        """Each label's mean."""
        totals = (self.labels * self.counts).sum(axis=0, dtype=np.float64)
        return np.asarray(totals / self.counts.sum(axis=0, dtype=np.float64).clip(1e-9), np.float32)

    def where(self, keep: Array) -> "Examples":
        if keep.all():
            return self
        extras: list[Any] = [None if own is None else own[keep] for own in (self.weights, self.slots, self.gains)]
        return Examples(self.features.where(keep), self.labels[keep], *extras)

    def as_odds(self, units: Sequence[float]) -> "Examples":
        """With each label that has a unit recast, so that the log loss is least where the odds are its mean in units.

        An amount `t` counts as `t` positives and one negative (after Covington et al., 2016).
        """
        if not any(units):
            return self
        measured = np.array(units) > 0
        amounts: Array = self.labels / np.where(measured, units, 1).astype(np.float32)
        totals: Array = 1 + amounts * measured
        return replace(self, labels=np.asarray(amounts / totals, np.float32), weights=self.counts * totals)

    @staticmethod
    def joined(parts: Sequence["Examples"]) -> "Examples":
        def stacked(name: str) -> Any:
            columns = [getattr(part, name) for part in parts]
            return None if columns[0] is None else np.concatenate(columns)

        features = FeatureTable.joined([part.features for part in parts])
        return Examples(features, *map(stacked, ("labels", "weights", "slots", "gains")))
