"""How often each content type was displayed and clicked in each slot."""

import numpy as np

from slatewise.core.arrays import Array, Doubles
from slatewise.features.timeline import HALF_LIVES, RATES

SLOTS = 50  # later ones count as the last
DISPLAYS, CLICKS = 0, 1


class Responses:
    """Totals under each half-life. They do not depend on the order in which they are added."""

    def __init__(self, totals: Doubles | None = None, day: float = -np.inf) -> None:
        self.totals = np.zeros((len(HALF_LIVES), SLOTS, 0, 2)) if totals is None else totals
        self.day = day  # to which the totals are decayed

    def add(self, outcome: int, days: Doubles, slots: Array, types: Array) -> None:
        if not len(days):
            return
        latest = max(self.day, float(days.max()))
        if latest > self.day or types.max() >= self.totals.shape[2]:
            self.totals, self.day = self.at(latest, max(int(types.max()) + 1, self.totals.shape[2])), latest
        weights = np.exp2((days - latest) * RATES[:, None])
        np.add.at(
            self.totals[..., outcome], (np.arange(len(RATES))[:, None], np.minimum(slots, SLOTS - 1), types), weights
        )

    def at(self, day: float, types: int) -> Doubles:
        """`[half-lives, slots, types, displays and clicks]`."""
        decayed, known = np.zeros((len(HALF_LIVES), SLOTS, types, 2)), min(types, self.totals.shape[2])
        if known:
            decayed[:, :, :known] = self.totals[:, :, :known] * np.exp2((self.day - day) * RATES)[:, None, None, None]
        return decayed
