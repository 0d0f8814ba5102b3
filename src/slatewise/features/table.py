"""Feature values for a batch: once for each request where they are the request's, else for each candidate."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slatewise.core.arrays import Array, Arrays, Floats, Ints
from slatewise.core.ragged import lengths_of, offsets_of


@dataclass(frozen=True)
class FeatureTable:
    """Integer columns are category codes, with -1 for none. Float columns are numbers, with NaN for none."""

    offsets: Ints
    request: Arrays
    candidate: Arrays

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

    def only(self, names: Collection[str]) -> "FeatureTable":
        sides = ({name: side[name] for name in side if name in names} for side in (self.request, self.candidate))
        return FeatureTable(self.offsets, *sides)

    def units(self) -> Array:
        """For each candidate, whose it is: its user's, or where there are no users its own."""
        return self.flat("user") if "user" in self.request else np.arange(len(self))

    def where(self, keep: Array) -> "FeatureTable":
        """The marked candidates, and the requests that still have one."""
        rows = np.flatnonzero(keep)
        lengths = lengths_of(rows.searchsorted(self.offsets))
        request = {name: values[lengths > 0] for name, values in self.request.items()}
        candidate = {name: values[rows] for name, values in self.candidate.items()}
        return FeatureTable(offsets_of(lengths[lengths > 0]), request, candidate)

    @staticmethod
    def joined(tables: Sequence["FeatureTable"]) -> "FeatureTable":
        def stacked(parts: list[Arrays]) -> Arrays:
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

        offsets = offsets_of(np.concatenate([lengths_of(table.offsets) for table in tables]))
        request, candidate = [table.request for table in tables], [table.candidate for table in tables]
        return FeatureTable(offsets, stacked(request), stacked(candidate))


@dataclass(frozen=True)
class Examples:
    """What a ranker learns from."""

    features: FeatureTable
    labels: Floats  # [candidates, labels]: 1 where it happened, or the amount
    weights: Floats | None = None  # like the labels: 1 by default, and 0 where a label is not known yet
    slots: Ints | None = None  # where each stood on its page, from 1, with 0 for unknown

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
        weights = None if self.weights is None else self.weights[keep]
        slots = None if self.slots is None else self.slots[keep]
        return Examples(self.features.where(keep), self.labels[keep], weights, slots)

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
        return Examples(features, *map(stacked, ("labels", "weights", "slots")))
