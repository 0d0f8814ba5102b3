"""What an event is embedded by: its item, and that item's attributes as they were. Candidates share the rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays, Codes, Ints
from slatewise.core.graph import Graph
from slatewise.core.ragged import owners_of
from slatewise.core.settings import Section
from slatewise.features.descriptions import described
from slatewise.features.history import Histories
from slatewise.features.past import Past
from slatewise.features.table import Asked, FeatureTable
from slatewise.rank.encoding import Encoder

BINS = 100


def asked_of(features: FeatureTable) -> Asked:
    assert features.asked, "only features that were worked out from a past have histories"
    return features.asked


class Traits(Section):
    attributes: list[str]  # categories and tags
    amounts: dict[str, list[float]]  # numbers, and where each is cut into bins
    names: list[str] = Field(default_factory=list)  # of the fields that all of those make

    @classmethod
    def fit(cls, names: list[str], features: FeatureTable) -> "Traits":
        asked, amounts = asked_of(features), {}
        for name in (name for name in names if asked.past.item_attributes[name].domain.numeric):
            values = asked.past.item_values(name, asked.items, asked.times[owners_of(features.offsets)])
            values = values[np.isfinite(values)]
            amounts[name] = np.unique(np.quantile(values, np.arange(1, BINS) / BINS)).tolist() if len(values) else []
        traits = cls(attributes=[name for name in names if name not in amounts], amounts=amounts)
        return traits.model_copy(update={"names": list(traits.of(asked.past, asked.items[:0], asked.times[:0]))})

    def of(self, past: Past, items: Codes, times: Ints) -> Arrays:
        """Codes, under the names that the same things have as features."""
        codes: Arrays = {"item": items}
        for name in self.attributes:
            codes |= described(f"item.{name}", past.item_attributes[name].domain, past.item_values(name, items, times))
        for name, cuts in self.amounts.items():
            values = past.item_values(name, items, times)
            codes[f"item.{name} bin"] = np.where(np.isnan(values), -1, np.searchsorted(cuts, values)).astype(np.int32)
        return codes

    def leading(self, features: FeatureTable) -> FeatureTable:
        """With the candidates' traits as their first fields."""
        asked = asked_of(features)
        own = self.of(asked.past, asked.items, asked.times[owners_of(features.offsets)])
        return replace(features, candidate=own | features.candidate)


@dataclass(frozen=True)
class Coder:
    """What a reader is given beside the requests."""

    traits: Traits
    encoder: Encoder

    @property
    def learned(self) -> Arrays:
        return self.encoder.learned

    @cached_property
    def graph(self) -> Any:
        """The exported step of an encoder that keeps a state. Until it is exported there is none."""
        return Graph(self.learned["history/graph"]) if "history/graph" in self.learned else None

    def rows(self, past: Past, items: Codes, times: Ints) -> Codes:
        """`[items + 1, traits]`. The last is of no item, and pads."""
        codes = self.traits.of(past, np.append(items, np.int32(-1)), np.append(times, 0))
        return np.stack([self.encoder.rows_of(name, own) for name, own in codes.items()], axis=1)

    def events(self, past: Past, events: Histories) -> Codes:
        return self.rows(past, events.items, events["time"] + 1)
