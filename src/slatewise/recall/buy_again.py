"""What the user has had before."""

import numpy as np

from slatewise.core.arrays import Arrays, lookup
from slatewise.core.candidates import Candidates
from slatewise.features.context import Context
from slatewise.features.counts import shrunk
from slatewise.features.past import Past
from slatewise.features.repeats import repeated
from slatewise.recall.personal import Personal


class BuyAgain(Personal):
    """The user's own items, by how often and how lately they had each and how often anyone comes back to it."""

    name = "buy-again"
    needs = ("repeats",)

    def fit(self, past: Past) -> Arrays:
        events = past.engagements()
        again, count = (
            np.bincount(events.items, weights, len(past.items)) for weights in (repeated(events, past.timed), None)
        )
        usual = (again.sum() + 1) / (count.sum() + 2)
        return {"appeal": np.sqrt(shrunk(again, count, usual) / np.float32(usual))}

    def recall(self, context: Context, k: int) -> Candidates:
        had = Candidates(*self.profile(context, 2 * k))
        had = had.scored({"score": had.scores * lookup(self.learned["appeal"], had.items, 1)})
        return had.where(~had.among(context.excluded)).best(k)
