"""Rankers for histories of thousands of events."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Literal, Self

import torch
from pydantic import Field, model_validator

from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import FeatureTable
from slatewise.models.behaviour import Dien
from slatewise.models.sequential import CATEGORY_COLUMN, LONGEST, Sequential, category_of
from slatewise.nn.behaviour import mimn, sim
from slatewise.nn.behaviour.encoder import HistoryEncoder
from slatewise.nn.export import export
from slatewise.nn.inputs import Shape
from slatewise.nn.network import Network
from slatewise.rank.encoding import Encoder
from slatewise.rank.history.events import Matching, Recent
from slatewise.rank.history.memory import Memory
from slatewise.rank.history.reading import AnyReader
from slatewise.rank.history.traits import Coder, asked_of
from slatewise.rank.network import Exported


class Sim(Dien):
    """Attention to the few events of a long history that a search finds for the candidate, beside dien."""

    name = "sim"
    paper = "Pi et al., 2020"
    needs = ("histories", "item categories")
    interests = 2

    length: int = Field(LONGEST, ge=1, le=LONGEST, description="How many of a user's latest events are searched.")
    recent: int = Field(20, ge=1, le=1_000, description="How many the short-term branch reads.")
    search: Literal["hard", "soft"] = Field("hard", description="By the candidate's category, or by a learnt likeness.")
    category: str | None = Field(None, description="The item column that hard search matches.")
    found: int = Field(50, ge=1, le=200, description="The most events that a search gives.")
    heads: int = Field(4, ge=1, le=64)
    gaps: bool = Field(True, description="Tell attention how long ago each event was.")

    def _category(self, past: Past) -> str | None:
        return category_of(past, self.category, "category", "tags")

    def lacks(self, past: Past, plan: FeaturePlan) -> str | None:
        unsorted = self.search == "hard" and not (plan.rows or self._category(past))
        return f'{CATEGORY_COLUMN}; or use search = "soft"' if unsorted else super().lacks(past, plan)

    def readers(self, features: FeatureTable, encoder: Encoder) -> Mapping[str, AnyReader]:
        long: AnyReader = Recent(length=self.length, gaps=True)
        if self.search == "hard":
            long = Matching(category=str(self._category(asked_of(features).past)), length=self.length, most=self.found)
        return {"recent": Recent(length=self.recent), "long": long}

    def cells(self, traits: int) -> int:
        return 130_000 if self.search == "hard" else 130_000 * min(max(self.length // self.found, 1), 8)

    def encoding(self, shape: Shape) -> HistoryEncoder:
        common = shape, self.span, self.auxiliary, self.heads, self.gaps
        return sim.HardSim(*common) if self.search == "hard" else sim.SoftSim(*common, self.found)


class Mimn(Sequential):
    """A small memory for each user, advanced by each event, so that scoring costs the same for any history."""

    name = "mimn"
    paper = "Pi et al., 2019"
    interests = 2

    length: int = Field(1_000, ge=1, le=LONGEST, description="The most events that a user's memory covers.")
    unrolled: int = Field(24, ge=1, le=1_000, description="Of those, how many of the last training looks back through.")
    slots: int = Field(4, ge=2, le=32)
    induced: int = Field(1, ge=1, description="How many of the most read slots the induction unit updates.")
    utilisation: float = Field(0.1, ge=0, description="The weight of the loss in using slots unevenly.")

    @model_validator(mode="after")
    def _has_those_slots(self) -> Self:
        if self.induced > self.slots:
            raise ValueError("induced can be at most slots")
        return self

    def readers(self, features: FeatureTable, encoder: Encoder) -> Mapping[str, AnyReader]:
        width = self._shape(encoder, 1).width
        size = sum(mimn.Mimn.sizes(self.span * width, self.slots))
        return {"memory": Memory(length=self.length, unrolled=self.unrolled, size=size, width=width)}

    def cells(self, traits: int) -> int:
        return 10 * super().cells(traits)  # a candidate meets only the slots

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return mimn.Mimn(shape, self.span, self.slots, self.induced, self.utilisation)

    def finished(self, ranker: Exported, network: Network, features: FeatureTable) -> Exported:
        """With a graph that advances a state, and every user's state at the end of the log."""
        encoder, reading = network.history, ranker.history
        assert isinstance(encoder, mimn.Mimn)
        assert reading
        memory, shape = reading.readers["memory"], encoder.shape
        assert isinstance(memory, Memory)
        sizes = {"state": (1, memory.size), "events": (1, 1, shape.traits, shape.width), "present": (1, 1)}
        axes = {"state": ("users",), "events": ("users", "events"), "present": ("users", "events")}
        graph = export(encoder, encoder.advanced, {name: torch.zeros(size) for name, size in sizes.items()}, axes)
        memory = memory.model_copy(update={"version": sha256(graph.tobytes()).hexdigest()})
        learned = ranker.learned | {"history/graph": graph}
        learned |= memory.stored(asked_of(features).past, Coder(reading.traits, Encoder(ranker.sides, learned)))
        return ranker.changed(history=reading.model_copy(update={"readers": {"memory": memory}}), learned=learned)
