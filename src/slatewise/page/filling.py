"""Going down a page: each slot draws a content type that the rules allow, and takes that type's best item."""

import numpy as np

from slatewise.core.arrays import Codes, Doubles, Floats, Ints, Mask, compiled

FREE = -1  # a slot that is not pinned


@compiled
def _allowed(left: Ints, used: Ints, least: Ints, most: Ints, pins: Ints) -> Mask:
    """The types that may take the first of the remaining slots, whose pins are given."""
    room = np.minimum(left, most - used)
    allowed = np.zeros(len(left), np.bool_)
    if pins[0] != FREE and room[pins[0]] > 0:
        allowed[pins[0]] = True
        return allowed
    promised = np.zeros(len(left), np.int64)
    for pin in pins[1:]:
        if pin != FREE:
            promised[pin] += promised[pin] < room[pin]
    spare, owed = room - promised, np.maximum(np.minimum(least - used, room) - promised, 0)
    if owed.sum() >= len(pins) - promised.sum():  # every free slot is needed for the minimums
        return np.asarray(owed > 0)
    return np.asarray((spare if spare.any() else room) > 0)


@compiled
def _chances(preferences: Floats, allowed: Mask, temperature: float, places: Ints) -> Doubles:
    """The mean, over `preferences [draws, types]`, of the softmax or the arg-max among the allowed types.

    Where they are equal, or all minus infinity, the type whose next item stands first wins.
    """
    types = np.flatnonzero(allowed)
    types = types[np.argsort(places[types])]
    chances, weights = np.zeros(len(allowed)), np.empty(len(types))
    for draw in range(len(preferences)):
        best = types[0]
        for kind in types:
            if preferences[draw, kind] > preferences[draw, best]:
                best = kind
        if temperature == 0 or preferences[draw, best] == -np.inf:
            chances[best] += 1
            continue
        for number in range(len(types)):
            weights[number] = np.exp((preferences[draw, types[number]] - preferences[draw, best]) / temperature)
        total = weights.sum()
        for number in range(len(types)):
            chances[types[number]] += weights[number] / total
    return chances / len(preferences)


@compiled
def fill(
    offsets: Ints,
    types: Codes,
    urgent: Mask,
    first_slots: Ints,
    before: Codes,
    preferences: Floats,
    temperature: float,
    least: Ints,
    most: Ints,
    pins: Ints,
    lots: Doubles,
) -> tuple[Ints, Ints, Doubles]:
    """Offsets and rows of each request's page, and the probability with which each row's type was chosen.

    `preferences` is as in `Preferences`, `before` is the type before each request's first slot, `pins` is by slot,
    and `lots` is `[requests, page length]`. Where the rules allow, `urgent` candidates are placed before any other.
    """
    kinds, filled = len(least), np.zeros(len(offsets), np.int64)
    rows, probabilities = np.empty(len(types), np.int64), np.empty(len(types))
    for request in range(len(offsets) - 1):
        start, stop, first, end = offsets[request], offsets[request + 1], first_slots[request], filled[request]
        left, used, places = np.zeros(kinds, np.int64), np.zeros(kinds, np.int64), np.full(kinds, stop)
        for row in range(stop - 1, start - 1, -1):
            left[types[row]] += 1
            places[types[row]] = row
        previous, own = before[request], preferences[min(request, len(preferences) - 1)]
        length = min(lots.shape[1], np.minimum(left, most).sum())
        for slot in range(first, first + length):
            allowed = _allowed(left, used, least, most, pins[slot : first + length])
            pressing = allowed & urgent[np.minimum(places, stop - 1)]
            allowed = pressing if pressing.any() else allowed
            here = own[min(slot, len(own) - 1), min(previous + 1, own.shape[1] - 1)]
            chances = _chances(here, allowed, temperature, places)
            so_far = chances.cumsum()
            previous = np.searchsorted(so_far, lots[request, slot - first] * so_far[-1], "right")
            rows[end], probabilities[end] = places[previous], min(chances[previous], 1)
            end, left[previous], used[previous] = end + 1, left[previous] - 1, used[previous] + 1
            places[previous] += 1
            while places[previous] < stop and types[places[previous]] != previous:
                places[previous] += 1
        filled[request + 1] = end
    return filled, rows[: filled[-1]], probabilities[: filled[-1]]
