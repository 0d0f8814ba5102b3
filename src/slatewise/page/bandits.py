"""Layouts with a Beta posterior for each slot and type. They are the same for every user and query."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays, Doubles
from slatewise.features.content_types import type_count
from slatewise.features.context import Context
from slatewise.features.pages import mixed_pages
from slatewise.features.past import Past
from slatewise.features.responses import CLICKS, DISPLAYS, Responses
from slatewise.features.timeline import HALF_LIVES
from slatewise.page.layout import Layout, Preferences

LEVEL_CLICKS = 10  # worth of trust that live rates are at the log's level


class Bandit(Layout):
    """The prior is the log's displays and clicks. Pages served since, and their clicks, update it."""

    follows_clicks = True

    def fit(self, past: Past) -> Arrays:
        pages, history = mixed_pages(past), Responses()
        days = past.clock.days(pages.requests.times)[pages.owners]
        history.add(DISPLAYS, days, pages.slots, pages.types)
        history.add(CLICKS, days[pages.clicked], pages.slots[pages.clicked], pages.types[pages.clicked])
        return {"totals": history.totals, "day": np.array([history.day])}

    def counts(self, context: Context, slots: int, half_life: float) -> tuple[Doubles, Doubles]:
        """The log's totals and the live ones, each `[slots, types, displays and clicks]`."""
        today, kinds, column = float(context.today.max()), type_count(context.past), HALF_LIVES.index(half_life)
        logged = Responses(self.learned["totals"], float(self.learned["day"][0]))
        live = context.past.responses.get(context.requests.arm, Responses())
        return logged.at(today, kinds)[column, :slots], live.at(today, kinds)[column, :slots]

    @abstractmethod
    def posteriors(self, context: Context, slots: int) -> tuple[Doubles, Doubles]:
        """The two parameters of each Beta, `[slots, types]`."""

    def rates(self, context: Context, slots: int, draws: int) -> Doubles:
        """Draws from each posterior, on the axes of `Preferences`."""
        alpha, beta = self.posteriors(context, slots)
        return context.random.beta(alpha[:, None], beta[:, None], (len(alpha), draws, alpha.shape[1]))[None, :, None]


def _outcomes(totals: Doubles) -> tuple[Doubles, Doubles]:
    """The clicks, and the displays without one."""
    return totals[..., CLICKS], np.maximum(totals[..., DISPLAYS] - totals[..., CLICKS], 0)


class Imab(Bandit):
    """An independent bandit for each slot: draws each type's click rate, then a type from their softmax."""

    name = "imab"
    paper = "Gao et al., 2018"

    live_weight: float = Field(10, ge=0, description="How many logged displays a live one counts as; the paper's λ.")
    temperature: float = Field(1, gt=0, description="At the paper's 1, the softmax of rates is almost uniform.")

    def posteriors(self, context: Context, slots: int) -> tuple[Doubles, Doubles]:
        logged, live = self.counts(context, slots, np.inf)
        clicks, misses = _outcomes(logged + self.live_weight * live)
        return np.maximum(clicks, 1), np.maximum(misses, 1)

    def prefer(self, context: Context, slots: int) -> Preferences:
        return Preferences(self.rates(context, slots, 16), self.temperature)


class Thompson(Bandit):
    """Gives each slot a type with the probability that it is the best there, and forgets old evidence."""

    name = "thompson"
    paper = "Thompson, 1933"

    half_life_days: Literal[1, 7, 30, 180, 0] = Field(7, description="0 never forgets.")
    draws: int = Field(64, ge=1, le=10_000, description="A type's probability is the share of these that it wins.")
    prior_displays: float = Field(200, ge=0, description="The most that the log counts as, for a slot and type.")

    def posteriors(self, context: Context, slots: int) -> tuple[Doubles, Doubles]:
        """The log's items were picked by another system. If ours draw more clicks, whichever type is tried first
        would seem best for good. So the log's rates are brought to the live level, and its weight is limited."""
        logged, live = self.counts(context, slots, self.half_life_days or np.inf)
        expected = (live[..., DISPLAYS] * logged[..., CLICKS] / (logged[..., DISPLAYS] + 1)).sum()
        logged[..., CLICKS] *= (live[..., CLICKS].sum() + LEVEL_CLICKS) / (expected + LEVEL_CLICKS)
        logged *= np.minimum(1, self.prior_displays / (logged[..., DISPLAYS, None] + 1e-9))
        clicks, misses = _outcomes(logged + live)
        return clicks + 1, misses + 1

    def prefer(self, context: Context, slots: int) -> Preferences:
        return Preferences(self.rates(context, slots, self.draws))
