"""Features that count a user's visits rather than events: a basket of forty items is one occasion."""

import numpy as np

from slatewise.core.arrays import lookup, run_starts
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import identity
from slatewise.features.affinity import Tastes, overlap
from slatewise.features.counts import HALF_YEARLY, MONTHLY, WEEKLY, Crowd
from slatewise.features.descriptions import Features
from slatewise.features.repeats import VISIT

HALF_LIVES = (2, 8, 32)  # visits
SEASON = 45  # days


class Visits:
    def __init__(self, tastes: Tastes) -> None:
        self.tastes, history = tastes, tastes.history
        starts = run_starts(history.owners)
        starts[1:] |= np.diff(history["time"]) > VISIT
        numbers = starts.cumsum()
        self.later = (numbers[history.offsets[1:][history.owners] - 1] - numbers).astype(np.float32)
        self.weights = {"visits": np.ones_like(self.later), f"{SEASON}d visits": np.exp2(-tastes.ages / SEASON)}
        self.weights |= {f"last {visits} visits": np.exp2(-self.later / visits) for visits in HALF_LIVES}
        self.totals = {name: history.totals(weight * starts) for name, weight in self.weights.items()}

    def activity(self) -> Features:
        history, count = self.tastes.history, self.totals["visits"]
        first = lookup(self.tastes.ages, np.where(history.lengths > 0, history.offsets[:-1], -1), np.nan)
        yield "user:visits", count
        yield f"user:{SEASON}d visits", self.totals[f"{SEASON}d visits"]
        yield "user:events a visit", self.tastes.totals["count"] / count.clip(1)
        yield "user:days a visit", first / count.clip(1)

    def for_item(self, candidates: Candidates, crowd: Crowd) -> Features:
        """In what share of their visits the user chose it, and whether it is due again or coming into season."""
        history, ages, width = self.tastes.history, self.tastes.ages, len(self.tastes.context.past.items)
        weights = np.stack([*self.weights.values(), ages], axis=1) * history.engaged[:, None]
        *sums, total_age = overlap(
            history, history.items, weights, candidates, candidates.items, identity(width), width
        )
        shares = {
            name: own / (self.totals[name][candidates.owners] + 1) for name, own in zip(self.totals, sums, strict=True)
        }
        yield from ((f"user x item:share of {name}", share) for name, share in shares.items())
        last, count = candidates.positions_in(history.sparse), np.where(sums[0] > 1, sums[0], np.nan)
        since = lookup(ages, last, np.nan)
        gap = (2 * (total_age / count - since) / (count - 1)).clip(0)  # exact if the choices are evenly spaced
        yield "user x item:visits since", lookup(self.later, last, np.nan)
        yield "user x item:gap", gap
        yield "user x item:due", since / (gap + 1)
        habit, lately = shares[f"last {HALF_LIVES[1]} visits"], crowd.shares[:, WEEKLY]
        yield "user x item:in season", habit * np.sqrt(lately / (crowd.shares[:, HALF_YEARLY] + 1e-7))
        yield "user x item:on trend", habit * lately / (crowd.shares[:, MONTHLY] + 1e-7)
