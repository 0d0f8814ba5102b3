"""The shoppers: their lasting tastes, their changing interests, and what they remember."""

import numpy as np

from slatewise.core.arrays import Doubles, Ints, Mask
from slatewise.simulator import words
from slatewise.simulator.blueprint import FUTURE, Blueprint
from slatewise.simulator.dice import Dice
from slatewise.simulator.goods import PAGE, PLACES

INTERESTS, DORMANT, REMEMBERED = 3, 4, 8
DRIFT = 0.06  # the chance each day that one interest gives way to another
NEWCOMERS = 0.25  # of the users join during the log, or after it
NOTHING = -1


class People:
    """Arrays by user."""

    def __init__(self, plan: Blueprint) -> None:
        random, count, self.plan = np.random.default_rng([plan.seed, 1]), plan.users, plan
        self.everyone = np.arange(count)
        self.ids = np.char.add("shopper-", (self.everyone + 1).astype(str))
        self.joined = np.where(random.random(count) < NEWCOMERS, random.integers(0, plan.days + FUTURE, count), 0)
        self.activity: Doubles = plan.visits * random.lognormal(-0.32, 0.8, count)
        self.city = random.integers(0, len(PLACES), count)
        self.home: Doubles = (PLACES[self.city] + random.normal(0, 0.06, (count, 2))).round(3)

        def tastes(options: int) -> Doubles:
            return random.normal(size=(count, options))

        self.colours, self.styles = tastes(len(words.COLOURS)), tastes(len(words.STYLES))
        self.patterns, self.groups = tastes(len(words.PATTERNS)), tastes(len(words.GROUPS))
        # Taste in types partly follows taste in styles, so the products someone browses hint at it.
        hinted = self.styles.reshape(count, len(words.TYPES), -1).sum(axis=2) / np.sqrt(2)
        self.types: Doubles = 0.6 * hinted + 0.8 * tastes(len(words.TYPES))
        self.thrift, self.bargain_hunting, self.homeliness = random.gamma(2, 0.5, (3, count))

        self.interests = random.integers(0, len(words.CATEGORIES), (count, INTERESTS))
        self.dormant = random.integers(0, len(words.CATEGORIES), (count, DORMANT))
        if not plan.on("several-interests"):
            self.interests = self.interests[:, :1]
        self.satisfaction = np.zeros(count)
        self.clicked = np.full((count, REMEMBERED), NOTHING)  # items, latest first
        self.passed_over = np.full((count, PAGE), NOTHING)  # on their last page

    def wake(self, day: int) -> None:
        """A new day: an interest may give way to one near it, one from afar, or one from the past."""
        dice = Dice((self.plan.seed, day), self.everyone)
        users = np.flatnonzero(dice.uniform("drift") < DRIFT * self.plan.on("drift"))
        dice = Dice((self.plan.seed, day), users)
        fading, old = dice.below("fading", self.interests.shape[1]), dice.below("old", DORMANT)
        leaving = self.interests[users, fading]
        near = leaving - leaving % words.PER_DEPARTMENT + dice.below("near", words.PER_DEPARTMENT)
        far = dice.below("far", len(words.CATEGORIES))
        returning = self.dormant[users, old] if self.plan.on("returning-interests") else far
        self.interests[users, fading] = np.choose(dice.among("next", (0.3, 0.3, 0.4)), [near, far, returning])
        self.dormant[users, old] = leaving
        self.satisfaction *= 0.97

    def visit_rates(self, day: int) -> Doubles:
        """Visits expected today: up to twice the usual for the satisfied, and down to none for the let down."""
        keenness = 1 + np.tanh(self.satisfaction) * self.plan.on("satisfaction")
        return np.asarray(self.activity * keenness * (self.joined <= day))

    def remember(self, users: Ints, page: Ints, seen: Mask, clicked: Mask, quality: Doubles) -> None:
        """A click pleases by the item's quality, and a page with nothing to click disappoints a little."""
        self.satisfaction[users] += 0.15 * (clicked * (quality + 0.4)).sum(axis=1) - 0.03 * ~clicked.any(axis=1)
        self.passed_over[users] = np.where(seen & ~clicked, page, NOTHING)
        latest = np.concatenate([np.where(clicked, page, NOTHING), self.clicked[users]], axis=1)
        order = (latest == NOTHING).argsort(axis=1, kind="stable")[:, :REMEMBERED]
        self.clicked[users] = np.take_along_axis(latest, order, axis=1)
