"""Channels whose request vector comes from a network over the user's latest events, attributes and scene."""

from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array, Floats, Ints, run_starts, within
from slatewise.core.dense import weighted_sums
from slatewise.core.graph import Graph
from slatewise.core.ragged import grouped, lengths_of, places_of
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.learnt.bags import Lexicon, interleaved, of_requests
from slatewise.recall.learnt.embedded import Described

MOST_PROFILED = 6  # attributes of the user and the scene


class Tower(Described):
    """Its teacher also gives a `request graph`, and the `profile` lexicon with its own `profile table`."""

    teacher = "slatewise.models.recall.towers:towers"
    user_ids: ClassVar[bool] = False  # whether a user has a row of their own
    profiled: ClassVar[bool] = False  # whether it reads the user's attributes and the scene
    passed_over: ClassVar[int] = 0  # of the user's impressions, that each choice is also told apart from

    length: int = Field(50, ge=1, le=500, description="How many of a user's latest events it reads.")
    dropout: float | None = Field(None, ge=0, lt=1, description="By default 0.5 if histories are short, else 0.2.")

    def profile_fields(self, past: Past) -> list[str]:
        users = (f"user.{name}" for name, own in past.user_attributes.items() if own.domain.kind != "time")
        scenes = (f"scene.{name}" for name, domain in past.scene.items() if domain.kind == "category")
        return [*scenes, *users][: MOST_PROFILED * self.profiled]

    def baskets(self, past: Past, times: Ints) -> Ints:
        """Equal for a user's events that belong together."""
        return times

    @cached_property
    def _request_graph(self) -> Graph:
        return Graph(self.learned["request graph"])

    def queries(self, context: Context) -> Floats:
        past, requests = context.past, context.requests
        history = context.latest("engaged", self.length)
        vectors, known = self.as_events(past, history.items)
        owners = history.owners[known]
        offsets = grouped(owners, len(context))
        reach, cells = lengths_of(offsets), (owners, places_of(offsets))
        events = np.zeros((len(context), max(reach.max(), 1), vectors.shape[1]), np.float32)
        baskets: Array = np.full(events.shape[:2], -1)
        events[cells], baskets[cells] = vectors, run_starts(self.baskets(past, history["time"][known])).cumsum()
        lexicon, table = Lexicon(**within("profile", self.learned)), self.learned["profile table"]
        bags = interleaved(lexicon.apart(of_requests(past, requests.users, requests.times, context.scene)))
        profile = weighted_sums(*bags, table).reshape(len(context), 1, len(lexicon.fields), -1)
        inputs = {"events": events, "reach": reach[:, None], "baskets": baskets, "profile": profile}
        informed = (reach > 0) | profile.any(axis=(1, 2, 3))
        return np.asarray(self._request_graph(inputs)[:, 0] * informed[:, None, None])


class TwoTower(Tower):
    """The cosine of two perceptrons, learnt against the batch's other items with their frequency corrected for."""

    name = "two-tower"
    paper = "Yi et al., 2019"
    network = "slatewise.nn.recall.pooled:TwoTower"
    profiled = True

    loss: Literal["softmax"] = "softmax"
    temperature: float = Field(0.1, ge=0.01, le=1)
    correction: bool = Field(True, description="Take each item's estimated chance of being in a batch off its logit.")


class YoutubeDnn(Tower):
    """A perceptron over the mean of the user's latest items, their attributes and the scene."""

    name = "youtube-dnn"
    paper = "Covington et al., 2016"
    network = "slatewise.nn.recall.pooled:YoutubeDnn"
    profiled = True


class Fm(Tower):
    """A factorisation machine over the user, the scene, their history and the item, split into two vectors."""

    name = "fm-recall"
    paper = "Rendle, 2010"
    network = "slatewise.nn.recall.pooled:Fm"
    apart = profiled = True
    most_attributes = 6


class Ffm(Fm):
    """The same, with a vector of its own for each field that a feature meets."""

    name = "ffm-recall"
    paper = "Juan et al., 2016"
    network = "slatewise.nn.recall.pooled:Ffm"
    most_attributes = 3

    width: int = Field(16, ge=2, le=64)


class Multimodal(Tower):
    """Towers with no ids: an item is its words, image and attributes, and a user is their items and attributes."""

    name = "multimodal"
    needs = ("item attributes",)
    paper = "Facebook Marketplace's pairNN"
    network = "slatewise.nn.recall.pooled:Marketplace"
    ids, profiled, words, passed_over = False, True, 12, 4

    loss: Literal["hinge"] = "hinge"
    margin: float = Field(0.2, gt=0)
    negatives: int = Field(128, ge=1, le=16_384)
    skew: float = Field(0, ge=0, le=1)
