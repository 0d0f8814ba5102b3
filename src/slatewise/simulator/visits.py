"""Who comes, what they need, and what they type."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from slatewise.core.arrays import Array, Doubles, Ints, Mask
from slatewise.core.units import DAY, MINUTE, SECOND
from slatewise.simulator import words
from slatewise.simulator.dice import Dice
from slatewise.simulator.goods import PLACES
from slatewise.simulator.people import DORMANT, NOTHING, People

START = 1_735_689_600 * SECOND  # 2025-01-01
PERIODS = 4  # in a day; a user makes at most one visit in each
MOST_PAGES, GOING_ON = 4, 0.45  # in a visit, and the chance of one more
BETWEEN_PAGES = 5 * MINUTE
TABS = ("mixed", "products", "home")  # a search of everything, a search of products, and a feed with no query
TAB_SHARES = (0.55, 0.3, 0.15)
MIXED, PRODUCTS, HOME = range(3)


@dataclass(frozen=True)
class Visits:
    """One page request from each of some users."""

    moment: tuple[int, int, int, int]  # the seed, the day, its period, and the page of the visit
    users: Ints
    times: Ints
    need: Ints  # the category that they came for
    place: Doubles  # [users, 2]
    tab: Ints
    colour: Ints  # asked for, or NOTHING
    style: Ints
    broad: Mask  # whether the query names only the department
    queries: Array  # "" for none

    def __len__(self) -> int:
        return len(self.users)

    @property
    def day(self) -> int:
        return self.moment[1]

    @property
    def dice(self) -> Dice:
        return Dice(self.moment, self.users)

    def take(self, rows: Ints) -> "Visits":
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)[1:]})


def visits_on(day: int, people: People) -> Iterator[Visits]:
    """Rounds of requests. Each is drawn once the one before has been answered."""
    seed = people.plan.seed
    for period in range(PERIODS):
        coming = Dice((seed, day, period), people.everyone).uniform("visit") < people.visit_rates(day) / PERIODS
        users = np.flatnonzero(coming)
        for page in range(MOST_PAGES):
            if len(users):
                yield _requests((seed, day, period, page), users, people)
            users = users[Dice((seed, day, period, page), users).uniform("more") < GOING_ON]


def _requests(moment: tuple[int, int, int, int], users: Ints, people: People) -> Visits:
    _, day, period, page = moment
    visit, dice = Dice(moment[:3], users), Dice(moment, users)  # the first holds for all of a visit's pages
    span = DAY // PERIODS
    begun = visit.below("time", (span - MOST_PAGES * BETWEEN_PAGES) // SECOND) * SECOND
    times = START + day * DAY + period * span + begun + page * BETWEEN_PAGES

    current = people.interests[users, visit.below("interest", people.interests.shape[1])]
    whim = visit.below("whim", len(words.CATEGORIES))
    old = people.dormant[users, visit.below("old", DORMANT)] if people.plan.on("returning-interests") else whim
    need = np.choose(visit.among("need", (0.8, 0.1, 0.1)), [current, old, whim])
    away = visit.uniform("away") < 0.08
    place = np.where(away[:, None], PLACES[visit.below("city", len(PLACES))], people.home[users])

    tab = dice.among("tab", TAB_SHARES)
    broad = dice.uniform("broad") < 0.08

    def asked(purpose: str, tastes: Doubles, share: float) -> Ints:
        liked = (tastes[users] + dice.gumbel(purpose, tastes.shape[1])).argmax(axis=1)
        return np.where((dice.uniform(f"says {purpose}") < share) & ~broad & (tab != HOME), liked, NOTHING)

    colour, style = asked("colour", people.colours, 0.3), asked("style", people.styles, 0.15)
    queries = np.where(tab == HOME, "", _typed(need, colour, style, broad, dice))
    return Visits(moment, users, times, need, place, tab, colour, style, broad, queries)


def _typed(need: Ints, colour: Ints, style: Ints, broad: Mask, dice: Dice) -> Array:
    """Some use another word for the thing, and a few drop a letter."""
    thing = np.where(dice.uniform("synonym") < 0.15, np.take(words.SYNONYMS, need), np.take(words.CATEGORIES, need))
    thing = np.where(broad, np.take(list(words.DEPARTMENTS), need // words.PER_DEPARTMENT), thing).astype(object)
    slips = dice.uniform("slip", 2)
    for row in np.flatnonzero(slips[:, 0] < 0.03):
        letter = 1 + int(slips[row, 1] * (len(thing[row]) - 1))
        thing[row] = thing[row][:letter] + thing[row][letter + 1 :]

    def said(names: list[str], codes: Ints) -> Array:
        return np.array([*(f"{name} " for name in names), ""], object)[codes]

    return np.asarray(said(list(words.STYLES), style) + said(list(words.COLOURS), colour) + thing)
