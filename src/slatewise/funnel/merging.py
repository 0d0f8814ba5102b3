"""Joining the channels' lists. Each candidate keeps every channel's opinion of it as columns."""

from collections.abc import Iterable, Mapping

import numpy as np

from slatewise.core.arrays import Codes, Floats, Ints, compiled
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import offsets_of

OPINIONS = ("score", "rank", "share of best")  # NaN where the channel did not find the item; ranks start at 1
BEST_PLACE = "best place"  # in any channel's list; unlike a rank, it is never shared


def column_names(channels: Iterable[str]) -> list[str]:
    return [f"{channel} {opinion}" for channel in channels for opinion in OPINIONS]


@compiled
def _merge(offsets: Ints, items: Codes, scores: Floats, width: int) -> tuple[Ints, Codes, Floats]:
    """`offsets [channels, requests + 1]` point into `items` and `scores`, each list best first."""
    channels, requests = offsets.shape[0], offsets.shape[1] - 1
    merged, union = np.zeros(requests + 1, np.int64), np.empty(len(items), np.int32)
    rows, latest, count = np.empty(len(items), np.int64), np.zeros(width, np.int64), 0
    for request in range(requests):
        for channel in range(channels):
            for place in range(offsets[channel, request], offsets[channel, request + 1]):
                if latest[items[place]] <= merged[request]:
                    union[count] = items[place]
                    count += 1
                    latest[items[place]] = count
                rows[place] = latest[items[place]] - 1
        merged[request + 1] = count
    opinions = np.full((3 * channels + 1, count), np.nan, np.float32)
    opinions[-1] = np.inf
    for channel in range(channels):
        for request in range(requests):
            start, rank = offsets[channel, request], 1
            for place in range(start, offsets[channel, request + 1]):
                if place > start and scores[place] != scores[place - 1]:  # equal scores share a rank
                    rank = place - start + 1
                opinions[3 * channel, rows[place]] = scores[place]
                opinions[3 * channel + 1, rows[place]] = rank
                opinions[3 * channel + 2, rows[place]] = scores[place] / (abs(scores[start]) + 1e-30)
                opinions[-1, rows[place]] = min(opinions[-1, rows[place]], place - start + 1)
    return merged, union[:count], opinions


def merge(lists: Mapping[str, Candidates], catalogue: int) -> Candidates:
    """The union of each request's lists, which are each best first."""
    found = list(lists.values())
    starts = offsets_of(np.array([len(candidates) for candidates in found]))
    offsets, items, opinions = _merge(
        np.stack([candidates.offsets for candidates in found]) + starts[:-1, None],
        np.concatenate([candidates.items for candidates in found]),
        np.concatenate([candidates.scores for candidates in found]),
        catalogue,
    )
    columns = dict(zip([*column_names(lists), BEST_PLACE], opinions, strict=True))
    return Candidates(offsets, items, np.zeros(len(items), np.float32), columns)
