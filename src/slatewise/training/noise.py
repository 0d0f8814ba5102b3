"""Impressions that say nothing about taste: duplicates, bots and accidental clicks."""

from collections.abc import Sequence

import numpy as np

from slatewise.core.arrays import Mask, group_numbers
from slatewise.core.settings import Noise
from slatewise.core.units import HOUR, MINUTE, SECOND
from slatewise.features.labels import Outcomes
from slatewise.rank.value import by_label

BOT_SECONDS = 1_800  # of one hour, in each of which a new page was asked for
BOT_IMPRESSIONS, BOT_RATE, BOT_LEAD = 100, 0.95, 3  # so many seen, so many clicked, so far above the crowd's rate
REFLEX = 3 * SECOND // 10  # nobody reads and decides this fast
MOST_ACCIDENTS = 0.1  # of the clicks; beyond it, the short delays come from how the log was stamped
MOST_BOTS = 0.1  # of the users; beyond it, the times are coarser than they look


def noise_in(pages: Outcomes, labels: Sequence[str], settings: Noise, timed: bool) -> dict[str, Mask]:
    """Marks over the pages' items, by kind."""
    precise = timed and bool((pages.requests.times % MINUTE).any())  # with dates alone, much seems simultaneous
    kinds = {
        "duplicates": _duplicates(pages, labels, precise) & settings.duplicates,
        "shown to bots": _bots(pages, precise) & settings.bots,
        "accidental clicks": _accidents(pages, labels, settings) & settings.accidents,
    }
    return {kind: marks for kind, marks in kinds.items() if marks.any()}


def _duplicates(pages: Outcomes, labels: Sequence[str], precise: bool) -> Mask:
    """An item again on its page, or before its user at the same instant. The one that led to most is kept."""
    items, requests = pages.items, pages.requests
    moments = group_numbers([requests.times, requests.users]) if precise else np.arange(len(pages))
    groups = group_numbers([items.items, moments[items.owners]])
    order = np.lexsort([-np.count_nonzero([items.columns[label] for label in labels], axis=0), groups])
    again = np.ones(len(items), np.bool_)
    again[order[np.unique(groups[order], return_index=True)[1]]] = False
    return again


def _bots(pages: Outcomes, precise: bool) -> Mask:
    """Users who click nearly everything where others do not, or who keep up a pace that no person could."""
    users, clicked = pages.requests.users[pages.items.owners], pages.items.scores > 0
    shown, clicks = np.bincount(users), np.bincount(users, clicked)
    usual = (clicks.sum() - clicks) / np.maximum(shown.sum() - shown, 1)
    bots = (shown >= BOT_IMPRESSIONS) & (clicks >= np.maximum(BOT_RATE, BOT_LEAD * usual) * shown)
    if precise:
        askers, times = pages.requests.users, pages.requests.times
        firsts = np.unique(group_numbers([times // SECOND, askers]), return_index=True)[1]
        hours = group_numbers([times[firsts] // HOUR, askers[firsts]])
        bots[askers[firsts][np.bincount(hours)[hours] > BOT_SECONDS]] = True
    return np.asarray(bots[users] & (bots.sum() <= MOST_BOTS * np.count_nonzero(shown)))


def _accidents(pages: Outcomes, labels: Sequence[str], settings: Noise) -> Mask:
    """A click that led to nothing more, and came too fast to be meant or with less than the least of an amount."""
    columns = pages.items.columns
    lone = pages.items.scores == 1
    delays = np.fmin.reduce([columns[f"{label} delay"] for label in labels])
    reflexes = lone & (delays > 0) & (delays < REFLEX)
    accidents = reflexes & (reflexes.sum() <= MOST_ACCIDENTS * (pages.items.scores > 0).sum())
    for label, least in by_label(settings.least, labels, "judge clicks by").items():
        accidents |= lone & (columns[label] < least)
    return np.asarray(accidents)
