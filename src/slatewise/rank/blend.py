"""The first, cheap scorer: the channels' opinions, added up."""

from collections.abc import Mapping

import numpy as np

from slatewise.core.arrays import Array, Floats
from slatewise.core.candidates import Candidates
from slatewise.core.stages import Scorer
from slatewise.features.context import Context

FLATNESS = 10  # the rank at which a channel's vote is halved


def vote(candidates: Candidates, channel: str) -> Floats:
    """1 for the channel's best item, falling with rank, and 0 for an item it did not find."""
    return np.asarray(np.fmax(FLATNESS / (FLATNESS - 1 + candidates.columns[f"{channel} rank"]), 0))


class Blend(Scorer):
    """Weighted reciprocal-rank fusion. Ranks need no common scale, so any channel can join."""

    name = "blend"
    paper = "Cormack, Clarke and Büttcher, 2009"

    weights: dict[str, float]

    def score(self, context: Context, candidates: Candidates) -> Mapping[str, Array]:
        total = np.zeros(len(candidates), np.float32)
        for channel, weight in self.weights.items():
            total += weight * vote(candidates, channel)
        return {"score": total, "blend": total}
