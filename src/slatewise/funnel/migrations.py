"""Bringing what an earlier release stored up to today's format, in memory."""

from typing import Any

import numpy as np

from slatewise.core.arrays import Arrays
from slatewise.features.past import NO_QUERY


def migrated(about: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    stored_as = about.pop("format")
    if stored_as < 2:  # which knew no queries or experiments
        about["past"]["queries"] = []
        arrays["past/events/columns/query"] = np.full(len(arrays["past/events/columns/time"]), NO_QUERY, np.int32)
        about["funnel"]["stages"] = about.pop("stages")
        about["experiment"] = {"name": "", "arms": {}}
    funnels = about["funnel"], *(arm["funnel"] for arm in about["experiment"]["arms"].values())
    if stored_as < 3:  # which knew no pre-rankers
        for funnel in funnels:
            funnel["longlist"], funnel["stages"]["preranker"] = 0, []
    if stored_as < 4:  # which knew no vectors, rules or exploration
        about["past"]["vectors"] = []
        for funnel in funnels:
            funnel["stages"]["placing"] = []
    return about, arrays
