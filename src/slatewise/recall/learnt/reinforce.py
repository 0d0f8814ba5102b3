"""A policy as a channel."""

from typing import Literal

import numpy as np
from pydantic import Field

from slatewise.core.candidates import Candidates
from slatewise.features.context import Context
from slatewise.recall.learnt.sequences import Sequence

DEEPER = 4  # times as many are found as are asked for, to sample among


class Reinforce(Sequence):
    """A softmax policy that pursues discounted rewards, corrected for what the log's own system chose to show."""

    name = "reinforce"
    paper = "Chen et al., 2019"
    teacher = "slatewise.models.recall.reinforce:reinforce"
    network = "slatewise.nn.recall.policy:Policy"

    attributes: list[str] | None = Field(None, description="The item columns that it reads; by default, the first few.")
    loss: Literal["softmax"] = "softmax"
    epochs: int = Field(8, ge=1, description="The most. With impressions it does not stop early.")
    length: int = Field(20, ge=1, le=500, description="How many of a user's latest events it reads.")
    discount: float = Field(0.9, ge=0, le=0.999, description="What a reward a day later is worth.")
    correction: bool = Field(True, description="Weigh each choice by the policy's chance over the log's.")
    slate: int = Field(16, ge=1, le=1_000, description="The K of the top-K correction.")
    cap: float = Field(20, gt=0, description="Of that ratio of chances.")
    sampled: float = Field(0.2, ge=0, le=1, description="The share of its list that is drawn from the policy.")

    def recall(self, context: Context, k: int) -> Candidates:
        """The best after Gumbel noise are a draw without replacement. The lots hold until the next event."""
        if not (drawn := int(self.sampled * k)):
            return super().recall(context, k)
        found, times = super().recall(context, DEEPER * k), context.recent(1)
        lots = np.ones((len(context), DEEPER * k), np.float32)
        for request, time in zip(times.owners.tolist(), times["time"].tolist(), strict=True):
            lots[request] = np.random.default_rng([abs(time), context.requests.users[request]]).gumbel(size=DEEPER * k)
        rest = found.places >= k - drawn
        picked = found.where(rest).best(drawn, by=(found.scores + lots[found.owners, found.places])[rest])
        both = Candidates(*found.where(~rest).sparse.beside(picked.sparse))
        ranks = np.where(
            both.places < k - drawn, both.places, (both.places - k + drawn + 1) * (k - drawn) / drawn - 0.5
        )
        # Those drawn are dealt evenly among the rest, or the next cut would drop them all.
        return Candidates(both.offsets, both.items[np.lexsort([ranks, both.owners])], both.best(k).scores)
