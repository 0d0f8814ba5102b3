"""How shoppers respond to a page. Appeal is in log-odds; `items` is `[requests, any number]`, with -1 for none."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from slatewise.core.arrays import Array, Doubles, Ints, Mask
from slatewise.simulator import words
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.goods import Goods
from slatewise.simulator.people import NOTHING, People
from slatewise.simulator.visits import HOME, PRODUCTS, Visits

TYPE_APPEAL = np.array([-2.0, -2.3, -2.1])  # of a relevant product, article and video to the average user
KILOMETRES = np.array([111.0, 67.0])  # in a degree north, and east


@dataclass(frozen=True)
class Response:
    """Each `[requests, slots]`."""

    chance: Doubles  # of the click
    seen: Mask
    clicked: Mask
    carted: Mask
    bought: Mask
    dwell: Doubles  # seconds


def _among(values: Ints, remembered: Ints) -> Mask:
    return np.asarray((values[:, :, None] == remembered[:, None, :]).any(axis=2))


@dataclass(frozen=True)
class Minds:
    plan: Blueprint
    goods: Goods
    people: People

    def appeal(self, visits: Visits, items: Ints) -> Doubles:
        """Of each item on its own, wherever it stands."""
        on, goods, people, users = self.plan.on, self.goods, self.people, visits.users[:, None]
        taste = (
            0.4 * people.colours[users, goods.colour[items]]
            + 0.4 * people.styles[users, goods.style[items]]
            + 0.3 * people.patterns[users, goods.pattern[items]] * on("looks")
            + 0.4 * people.groups[users, goods.owners[goods.brand[items]]] * on("brand-groups")
            + 0.8 * people.types[users, goods.type[items]] * on("type-taste")
        )
        clicked = people.clicked[visits.users]
        known = _among(items, clicked)
        mate = _among(goods.kit[items], np.where(clicked == NOTHING, NOTHING, goods.kit[clicked])) & ~known
        memory = 0.8 * mate * on("kits") - 0.8 * _among(items, people.passed_over[visits.users]) * on("fatigue")
        terms = (1 + known) * self._bargain(visits, items) - 0.5 * self._cost(visits, items)
        own = TYPE_APPEAL[goods.type[items]] + 0.5 * goods.allure[items]
        return np.asarray(own + self._relevance(visits, items) + taste + memory + terms)

    def _relevance(self, visits: Visits, items: Ints) -> Doubles:
        goods, need = self.goods, visits.need[:, None]
        category = goods.category[items]
        near = category // words.PER_DEPARTMENT == need // words.PER_DEPARTMENT
        interested = _among(category, self.people.interests[visits.users])
        browsing = (visits.tab == HOME)[:, None]
        relevance = np.select([category == need, interested & browsing, near, interested], [0, -0.5, -1.5, -2], -3)

        def missed(asked: Ints, trait: Ints) -> Array:
            return np.asarray((asked[:, None] != NOTHING) & (asked[:, None] != trait[items]))

        return np.asarray(relevance - missed(visits.colour, goods.colour) - 0.7 * missed(visits.style, goods.style))

    def _bargain(self, visits: Visits, items: Ints) -> Doubles:
        keenness = self.people.bargain_hunting[visits.users, None] * self.plan.on("price-drops")
        return np.asarray(2 * keenness * self.goods.discount(items, visits.day))

    def _cost(self, visits: Visits, items: Ints) -> Doubles:
        """What stands against a product: its price for its category, and how far away its seller is."""
        goods, users = self.goods, visits.users[:, None]
        distance = np.linalg.norm((goods.place[items] - visits.place[:, None]) * KILOMETRES, axis=2)
        remoteness = 0.5 * np.log1p(distance / 50) * goods.is_product[items] * self.plan.on("distance")
        return np.asarray(
            self.people.thrift[users] * goods.dearness[items] + self.people.homeliness[users] * remoteness
        )

    def attention(self, slots: int) -> Doubles:
        """The chance that each slot is looked at."""
        return np.asarray(1 / (1 + 0.25 * np.arange(slots) * self.plan.on("position-bias")))

    def in_company(self, page: Ints, appeal: Doubles, tabs: Ints) -> Doubles:
        """The chance of a click on each item of a page, once it is looked at."""
        goods, shown = self.goods, page != NOTHING
        types, slots = goods.type[page], np.arange(page.shape[1])
        run_began = np.maximum.accumulate(np.where(np.diff(types, prepend=NOTHING) != 0, slots, 0), axis=1)
        boredom = 0.35 * np.minimum(slots - run_began, 3) * (tabs != PRODUCTS)[:, None]

        # An item suffers beside a better one, and a product on a page with a cheaper one.
        padded = np.pad(np.where(shown, appeal, -np.inf), ((0, 0), (1, 1)), constant_values=-np.inf)
        outshone = np.maximum(np.maximum(padded[:, :-2], padded[:, 2:]) - appeal, 0)
        dearness = np.where(shown & goods.is_product[page], goods.dearness[page], np.nan)
        undercut = np.nan_to_num(dearness - np.fmin.reduce(dearness, axis=1, keepdims=True))
        comparison = 0.3 * outshone + 0.4 * undercut
        return np.asarray(
            shown * expit(appeal - boredom * self.plan.on("boredom") - comparison * self.plan.on("comparison"))
        )

    def click_chances(self, visits: Visits, page: Ints) -> Doubles:
        return self.attention(page.shape[1]) * self.in_company(page, self.appeal(visits, page), visits.tab)

    def respond(self, visits: Visits, page: Ints) -> Response:
        """Clicks follow appeal. Carts and purchases follow quality and cost, which a click does not foresee."""
        dice, slots, quality = visits.dice, page.shape[1], self.goods.quality[page]
        chance, luck = self.click_chances(visits, page), dice.uniform("click", slots)
        seen, clicked = luck < self.attention(slots), luck < chance
        worth = 0.8 * quality + self._bargain(visits, page) - self._cost(visits, page)
        carted = clicked & self.goods.is_product[page] & (dice.uniform("cart", slots) < expit(worth - 0.3))
        bought = carted & (dice.uniform("purchase", slots) < expit(worth))
        dwell = np.exp(3 + 0.4 * quality + 0.4 * dice.gumbel("dwell", slots)).round().clip(1, 240)
        return Response(chance, seen, clicked, carted, bought, dwell)
