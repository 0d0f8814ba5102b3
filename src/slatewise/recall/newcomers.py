"""Items that a fitted channel cannot know by their descriptions."""

from collections.abc import Iterable
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Codes, Ints, Mask, lookup
from slatewise.data.names import is_vector
from slatewise.features.past import Past


class Newcomers(NamedTuple):
    items: Codes  # sorted
    appeared: Mask  # since fitting; the others were described anew
    described: Ints  # a time at which to read each one's attributes


def newcomers(past: Past, fitted: int, attributes: Iterable[str]) -> Newcomers:
    everything = np.arange(len(past.debuts), dtype=np.int32)
    appeared = (past.debuts >= fitted) & (past.debuts < past.horizon) & ~lookup(past.listed, everything, False)
    changed = everything[:0]
    for name in filterfalse(is_vector, attributes):  # a catalogue that is sent again as it was changes nothing
        stated = np.unique(
            np.concatenate([everything[:0], *(part["entity"] for part in past.item_attributes[name].changes.live)])
        )
        then, now = (past.item_values(name, stated, np.full(len(stated), time)) for time in (fitted, past.now))
        changed = np.concatenate([changed, stated[(then != now) & ~(np.isnan(then) & np.isnan(now))]])
    items = np.unique(np.concatenate([everything[appeared], changed]))
    return Newcomers(items, appeared[items], np.where(np.isin(items, changed), past.now, past.debuts[items] + 1))
