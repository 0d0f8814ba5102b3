"""Feature values for a batch: once for each request where they are the request's, else for each candidate."""

from collections.abc import Sequence
from dataclasses import dataclass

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
    labels: Floats  # [candidates, labels], 1 where it happened

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, keep: Array) -> "Examples":
        return self if keep.all() else Examples(self.features.where(keep), self.labels[keep])

    @staticmethod
    def joined(parts: Sequence["Examples"]) -> "Examples":
        features = FeatureTable.joined([part.features for part in parts])
        return Examples(features, np.concatenate([part.labels for part in parts]))
