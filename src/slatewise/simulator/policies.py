"""Two ways to fill pages with no model: the old system that wrote the log, and the oracle that sets the ceiling."""

import numpy as np

from slatewise.core.arrays import Array, Doubles, Ints
from slatewise.simulator import words
from slatewise.simulator.goods import PAGE, SHARES
from slatewise.simulator.people import NOTHING
from slatewise.simulator.response import Minds
from slatewise.simulator.visits import HOME, PRODUCTS, Visits

STRAYS = 3  # candidates of each type that the old system takes from a wrong category
BEAM = 12
CELLS = 1_000_000  # appeals that the oracle works out at once
TYPES = np.arange(len(words.TYPES))


def old_system(minds: Minds, visits: Visits) -> Ints:
    """Draws each slot's type by lot, and fills it with a catchy item that mostly fits the query."""
    goods, dice, categories = minds.goods, visits.dice, len(words.CATEGORIES)
    last = minds.people.clicked[visits.users, 0]
    habit = np.where(last == NOTHING, dice.below("guess", categories), goods.category[last])
    sibling = visits.need - visits.need % words.PER_DEPARTMENT + dice.below("sibling", words.PER_DEPARTMENT)
    category = np.select([visits.tab == HOME, visits.broad], [habit, sibling], visits.need)
    wrong = (category + 1 + dice.below("wrong", categories - 1)) % categories
    stocked = goods.stocked(visits.day)

    def shelved(purpose: str, category: Ints, count: int) -> Ints:
        """`[requests, types, count]` distinct items."""
        first = dice.below(purpose, stocked[category], len(TYPES))
        return goods.starts[category][..., None] + (first[..., None] + np.arange(count)) % stocked[category][..., None]

    pool = np.concatenate([shelved("right", category, PAGE), shelved("stray", wrong, STRAYS)], axis=2)
    fit = (goods.colour[pool] == visits.colour[:, None, None]) * 2.0 + (
        goods.style[pool] == visits.style[:, None, None]
    )
    score = fit + 0.5 * goods.allure[pool] - (np.arange(pool.shape[2]) >= PAGE) + dice.gumbel("whim", *pool.shape[1:])
    ranked = np.take_along_axis(pool, (-score).argsort(axis=2), axis=2)
    types = np.where((visits.tab == PRODUCTS)[:, None], words.PRODUCT, dice.among("types", SHARES, PAGE))
    return _filled(ranked, types[:, None])[:, 0]


def _filled(ranked: Array, types: Ints) -> Array:
    """Layouts `[requests, layouts, slots]` filled from `[requests, types, best first]`."""
    used = (types[..., None] == TYPES).cumsum(axis=2) - 1
    places = np.take_along_axis(used, types[..., None], axis=3)[..., 0]
    return np.asarray(ranked[np.arange(len(ranked))[:, None, None], types, places])


def oracle(minds: Minds, visits: Visits) -> Ints:
    """Reads each user's mind, and searches for the page with the most clicks to be expected now."""
    pieces = np.array_split(np.arange(len(visits)), 1 + len(visits) * len(minds.goods) // CELLS)
    return np.concatenate([_best_pages(minds, visits.take(rows)) for rows in pieces if len(rows)])


def _best_pages(minds: Minds, visits: Visits) -> Ints:
    """A beam search over the slots' types, each type's items in order of appeal."""
    goods, count = minds.goods, len(visits)
    lists: list[tuple[Ints, Doubles]] = []
    for kind in TYPES:
        out = np.flatnonzero((goods.type == kind) & (goods.released <= visits.day))
        appeal = minds.appeal(visits, np.broadcast_to(out, (count, len(out))))
        best = (-appeal).argsort(axis=1)[:, :PAGE]
        lists.append((out[best], np.take_along_axis(appeal, best, axis=1)))
    ranked, appeals = (np.stack(part, axis=1) for part in zip(*lists, strict=True))

    layouts = np.zeros((count, 1, 0), np.int64)
    for slots in range(1, PAGE + 1):
        grown = np.broadcast_to(np.tile(TYPES, layouts.shape[1])[:, None], (count, len(TYPES) * layouts.shape[1], 1))
        layouts = np.concatenate([layouts.repeat(len(TYPES), axis=1), grown], axis=2)
        pages, drawing = (_filled(values, layouts).reshape(-1, slots) for values in (ranked, appeals))
        chances = minds.in_company(pages, drawing, visits.tab.repeat(layouts.shape[1]))
        clicks = (chances @ minds.attention(slots)).reshape(count, -1)
        clicks[(visits.tab == PRODUCTS)[:, None] & (layouts != words.PRODUCT).any(axis=2)] = -1
        layouts = np.take_along_axis(layouts, (-clicks).argsort(axis=1)[:, :BEAM, None], axis=1)
    return _filled(ranked, layouts)[:, 0]
