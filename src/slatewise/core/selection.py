"""Picking the best few of many. Equal scores go to the lower id, so row order never matters."""

import numpy as np

from slatewise.core.arrays import Codes, Floats, Ints, Mask, compiled


@compiled
def _sink(keys: Ints, places: Ints, size: int, key: int, place: int) -> None:
    """Replace the root of a min-heap."""
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size:
            child += keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[parent], places[parent] = keys[child], places[child]
        parent = child
    keys[parent], places[parent] = key, place


@compiled
def strongest(scores: Floats, ids: Codes, k: int) -> Ints:
    """The positions of the `k` highest scores, best first."""
    k = min(k, len(scores))
    keys, places = np.full(k, np.iinfo(np.int64).min), np.empty(k, np.int64)
    bits = scores.view(np.int32)
    for place in range(len(scores) if k else 0):
        # A float's bits sort as the float does once the negative ones are flipped.
        ordered = np.int64(bits[place] ^ 0x7FFFFFFF if bits[place] < 0 else bits[place])
        key = (ordered << 32) - ids[place]
        if key > keys[0]:
            _sink(keys, places, k, key, place)
    for size in range(k - 1, 0, -1):
        key, place = keys[size], places[size]
        keys[size], places[size] = keys[0], places[0]
        _sink(keys, places, size, key, place)
    return places


@compiled
def strongest_of_each(offsets: Ints, ids: Codes, scores: Floats, k: int) -> tuple[Ints, Ints]:
    """Offsets and positions of the `k` best of each list, best first."""
    kept = np.zeros(len(offsets), np.int64)
    positions = np.empty(min(len(ids), k * (len(offsets) - 1)), np.int64)
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        best = strongest(scores[start:stop], ids[start:stop], k)
        for rank in range(len(best)):
            positions[kept[row] + rank] = start + best[rank]
        kept[row + 1] = kept[row] + len(best)
    return kept, positions[: kept[-1]]


@compiled
def leaders(offsets: Ints, ids: Codes, scores: Floats, groups: Codes, quota: int) -> Mask:
    """Marks, in each list, the `quota` best of each group. Groups are few, and numbered from 0."""
    marked = np.zeros(len(ids), np.bool_)
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        for group in range(groups[start:stop].max() + 1 if quota and stop > start else 0):
            members = start + np.flatnonzero(groups[start:stop] == group)
            marked[members[strongest(scores[members], ids[members], quota)]] = True
    return marked
