"""The logged pages that mixed content types: what layouts learn from."""

from dataclasses import dataclass

import numpy as np

from slatewise.core.arrays import Array, Codes, Ints, Mask
from slatewise.core.ragged import owners_of
from slatewise.core.requests import Requests
from slatewise.core.units import ALWAYS
from slatewise.data.names import DEFAULT_ACTION
from slatewise.features.content_types import types_of
from slatewise.features.labels import impressions
from slatewise.features.past import Past
from slatewise.features.windows import Window

NO_TYPE = -1


@dataclass(frozen=True)
class MixedPages:
    """`requests` holds every page. The other arrays have a row for each slot of the mixed ones, in order."""

    requests: Requests
    owners: Ints
    slots: Ints  # from 0
    types: Codes
    previous: Codes  # the type in the slot before, or NO_TYPE
    clicked: Mask  # any sign of interest counts


def mixed_pages(past: Past) -> MixedPages:
    """A page of one type, such as a search of products alone, offered no choice between types."""
    if "mixed pages" not in past.memos:
        shown = impressions(past, Window(ALWAYS, past.now), [DEFAULT_ACTION], details=("slot",))
        items, count = shown.items.where(shown.items.columns["slot"] >= 0), len(shown)
        order = np.lexsort([items.columns["slot"], items.owners])
        items, owners = items.take(items.offsets, order), owners_of(items.offsets)
        slots = np.minimum(items.columns["slot"], 2**24).astype(np.int64)
        slots -= len(slots) and min(slots.min(), 1)  # many logs count from 1
        types = types_of(past, items.items, shown.requests.times[owners] + 1)
        same_page = np.diff(owners, prepend=-1) == 0
        mixed = np.bincount(owners, same_page & (types != np.roll(types, 1)), count)[owners] > 0
        previous = np.where(same_page, np.roll(types, 1), NO_TYPE).astype(np.int32)
        columns: tuple[Array, ...] = owners, slots, types, previous, items.scores > 0
        past.memos["mixed pages"] = MixedPages(shown.requests, *(column[mixed] for column in columns))
    pages: MixedPages = past.memos["mixed pages"]
    return pages
