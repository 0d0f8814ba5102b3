"""Whether users come back to items they have had."""

import numpy as np

from slatewise.core.arrays import Mask, pair_keys, run_starts
from slatewise.core.units import MINUTE
from slatewise.features.history import Histories

LEAST_REPEATS = 0.05  # of the events, for users to be offered what they have had
VISIT = 30 * MINUTE  # a click and the purchase that follows it are one choice, not a return


def repeated(events: Histories, timed: bool) -> Mask:
    """Which events are a return, on a later visit, to an item that the user had.

    With no times to tell visits by, only the same action again is a return.
    """
    keys = [pair_keys(events.owners, events.items), *([] if timed else [events["action"]])]
    order = np.lexsort(keys)
    visit = min(VISIT, np.ptp(events["time"]) // 200) if len(events) else VISIT  # times may only count rows
    again = np.zeros(len(events), np.bool_)
    again[order] = ~run_starts(*(key[order] for key in keys)) & (np.diff(events["time"][order], prepend=0) > visit)
    return again
