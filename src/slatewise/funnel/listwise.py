"""Re-rankers that are networks over the ranker's features."""

from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from slatewise.core.arrays import Array, Arrays, Doubles, Floats, Ints
from slatewise.core.candidates import Candidates
from slatewise.core.errors import check_heads
from slatewise.core.graph import Graph
from slatewise.core.ragged import owners_of
from slatewise.core.settings import Section
from slatewise.data.names import Meaning, is_measure, meaning
from slatewise.features.computing import recomputed
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import FeatureTable
from slatewise.page.composer import Reranker
from slatewise.page.slates import slate_priorities
from slatewise.rank.encoding import Encoder, Fields
from slatewise.rank.network import network_inputs

FLOOR = 1e-3  # of a list's largest score. Lower ones, negative ones too, count as this much.


def leads_of(offsets: Ints, scores: Array) -> tuple[Floats, Array]:
    """For each score, the log of its share of the largest in its list; and that largest."""
    owners, largest = owners_of(offsets), np.full(len(offsets) - 1, 1e-30)
    np.maximum.at(largest, owners, np.abs(scores))
    return np.log((scores / largest[owners]).clip(FLOOR)).astype(np.float32), largest[owners]


class Reading(Section):
    """How a network reads features. It is stored among the arrays, since it is no setting."""

    plan: FeaturePlan
    sides: list[Fields]
    labels: int
    longest: int  # of the lists that it learnt from

    def array(self) -> Array:
        return np.frombuffer(self.model_dump_json().encode(), np.uint8)


class Taught(Reranker):
    """Training gives it its `reading`, an encoder's arrays, a `table`, and a `graph` for one list."""

    epochs: int = Field(12, ge=1, description="The most; validation decides.")
    learning_rate: float = Field(0.002, gt=0, le=1)
    width: int = Field(32, ge=2, le=512)

    def fit(self, past: Past) -> Arrays:
        return self.learned

    @cached_property
    def _parts(self) -> tuple[Reading, Encoder, Graph]:
        reading = Reading.model_validate_json(self.learned["reading"].tobytes())
        return reading, Encoder(reading.sides, self.learned), Graph(self.learned["graph"])

    def outputs(self, features: FeatureTable, leads: Floats) -> Floats:
        """What the network gives for each candidate."""
        reading, encoder, graph = self._parts
        encoded, embedded = encoder.encode(features), tuple(side.embedded for side in reading.sides)
        requests = np.flatnonzero(np.diff(features.offsets))[:, None]
        lists = [(encoded, slice(None))] if len(features.offsets) == 2 else map(encoded.take, requests)
        return np.concatenate(
            [
                graph(network_inputs(own, self.learned["table"], embedded, reading.labels) | {"leads": leads[rows]})
                for own, rows in lists
            ]
        )

    def lay_out(self, context: Context, candidates: Candidates, k: int) -> Candidates:
        """A network that never saw a query leaves searches alone."""
        if (left := context.searching[candidates.owners] & (not self._parts[0].plan.queries)).all():
            return candidates
        laid = super().lay_out(context, candidates, k)
        return candidates.either(left, laid) if left.any() else laid

    def judged(self, context: Context, head: Candidates) -> Floats:
        return self.outputs(recomputed(context, head, self._parts[0].plan), leads_of(head.offsets, head.scores)[0])


class Listwise(Taught):
    """It learns a factor for each score, from the whole list. Every factor starts at 1."""

    rescores = True

    dropout: float = Field(0.1, ge=0, lt=1)

    def priorities(self, context: Context, head: Candidates, k: int) -> Array:
        """Those beyond the longest list that it learnt from keep their scores, and no factor is below 1."""
        known = head.where(within := head.places < self._parts[0].longest)
        (leads, largest), changes = leads_of(known.offsets, known.scores), self.judged(context, known).clip(-10, 10)
        least, scores = np.full(len(context), np.inf), head.scores.astype(np.float64)
        np.minimum.at(least, known.owners, changes)
        scores[within] = largest * np.exp(leads + changes - least[known.owners])
        return scores


class Prm(Listwise):
    """A Transformer over the list, in which each item brings its rank and a pre-trained click model's view of it."""

    name = "prm"
    paper = "Pei et al., 2019"

    depth: int = Field(2, ge=1, le=8)
    heads: int = Field(2, ge=1, le=16)
    personal: bool = Field(True, description="Give it the click model's last hidden layer.")

    @model_validator(mode="after")
    def _heads_divide_a_vector(self) -> Self:
        check_heads(self.heads, self.width)
        return self


class Dlcm(Listwise):
    """A GRU reads the list from worst to best, and each item is scored against its last state."""

    name = "dlcm"
    paper = "Ai et al., 2018"

    loss: Literal["attention-rank", "listmle"] = "attention-rank"
    units: int = Field(4, ge=1, le=16, description="Of the layer that matches an item with the list.")


def is_taking(label: str) -> bool:
    return meaning(label) == Meaning.WANTED and not is_measure(label)


def appeals_and_rewards(chances: Array, scores: Array, scales: Array) -> tuple[Doubles, Doubles]:
    """Each item's appeal, and its reward given that it is taken, from a ranker's chance and expected reward."""
    chances = chances.astype(np.float64).clip(1e-9)
    return scales[0] * chances, scales[1] * scores / chances


class SlateQ(Taught):
    """Chooses the page with the most value in the long run, where a user takes at most one item of it.

    Its `scales` are those of appeals, of rewards and of the network's values, and how far it trusts that network.
    """

    name = "slateq"
    needs: ClassVar[tuple[str, ...]] = ("impressions", "time")
    paper = "Ie et al., 2019"
    rescores = True

    discount: float = Field(0.9, ge=0, le=0.999, description="What a reward a day later is worth; 0 is myopic.")
    learning: Literal["sarsa", "q-learning"] = "sarsa"
    slates: Literal["top-k", "greedy", "exact"] = "exact"

    def lacks(self, past: Past) -> str | None:
        usable = past.timed and past.signal("shown", past.events.base).any()
        return None if usable else "a log of impressions, with times"

    def priorities(self, context: Context, head: Candidates, k: int) -> Array:
        """They are spread over the range of the scores that it was given, for the stages that follow."""
        chances = [own for name, own in head.columns.items() if name.startswith("p(") and is_taking(name[2:-1])]
        unit, trust = (scales := self.learned["scales"])[2:]
        appeals, values = appeals_and_rewards(np.max(chances, axis=0), head.scores, scales)
        taking, nothing = map(np.ascontiguousarray, unit * self.judged(context, head).astype(np.float64).T)
        values += nothing + trust * (taking - nothing)
        found = slate_priorities(head.offsets, appeals, values, nothing, k, self.slates)[0]
        return np.concatenate(
            [
                np.interp(own, [own.min(), own.max()], [scores.min(), scores.max() + 1e-6])
                for own, scores in zip(
                    *(np.split(column, head.offsets[1:-1]) for column in (found, head.scores)), strict=True
                )
                if len(own)
            ]
        )
