"""Bringing what an earlier release stored up to today's format, in memory."""

from typing import Any

import numpy as np

from slatewise.core.arrays import Arrays
from slatewise.features.past import NO_QUERY


def migrated(about: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    if about.pop("format") == 1:  # which knew no queries or experiments
        about["past"]["queries"] = []
        arrays["past/events/columns/query"] = np.full(len(arrays["past/events/columns/time"]), NO_QUERY, np.int32)
        about["funnel"]["stages"] = about.pop("stages")
        about["experiment"] = {"name": "", "arms": {}}
    return about, arrays
