"""Readers of signs of interest: a user's latest, and those in each candidate's category."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Ints, as_codes, pair_keys
from slatewise.core.ragged import owners_of
from slatewise.core.units import ALWAYS, DAY, MINUTE
from slatewise.features.past import Past
from slatewise.features.table import Asked
from slatewise.features.trails import Trails
from slatewise.rank.history.reader import Reader
from slatewise.rank.history.recalled import Batch, Read, padded
from slatewise.rank.history.traits import Coder

GAPS = 24  # buckets of an event's age: each is twice as long as the last, from a minute or from one event


def _moments(past: Past, users: Codes, times: Ints) -> Array:
    """In minutes; or where times give only an order, in each user's events."""
    return past.clock.days(times) * (DAY / MINUTE) if past.timed else past.count(users, times, "engaged")


def laid_out(
    past: Past, trails: Trails, users: Codes, times: Ints, coder: Coder, gaps: bool, actions: int = 0
) -> Callable[[Ints], Arrays]:
    """A function that gives some of the trails as `[trails, events]` arrays, oldest first and padded at the end."""
    rows, events = coder.events(past, trails.events), trails.events
    if gaps:
        then, now = np.append(_moments(past, events["user"], events["time"]), 0), _moments(past, users, times)
    if actions:
        done = np.append(np.where(events["action"] < actions, events["action"] + 1, 0), 0).astype(np.int64)

    def arrays(some: Ints) -> Arrays:
        places, present = padded(trails.starts[some], trails.stops[some])
        made: Arrays = {"events": rows.take(places, axis=0), "present": present}
        if gaps:
            made["gaps"] = np.frexp(now[some, None] - then[places])[1].clip(0, GAPS - 1).astype(np.int64)
        return made | ({"actions": done[places]} if actions else {})

    return arrays


class Recent(Reader):
    axes = dict.fromkeys(("events", "present", "gaps", "actions"), ("requests", "events"))

    kind: Literal["recent"] = "recent"
    length: int
    gaps: bool = False
    actions: int = 0  # how many the model knows, if it reads them. They count from 1, and a newer one is 0.

    def read(self, asked: Asked, offsets: Ints, coder: Coder) -> Read:
        trails = Trails.of(asked.past, asked.users, asked.times, self.length)
        arrays = laid_out(asked.past, trails, asked.users, asked.times, coder, self.gaps, self.actions)
        return Read(lambda batch: arrays(batch.requests), trails.stops - trails.starts)


def grouped_by(owners: Ints, codes: Codes) -> tuple[Ints, Ints]:
    """Candidates of one request with one code are a group. Gives each group's first candidate, and each one's group."""
    return np.unique(pair_keys(owners, codes), return_index=True, return_inverse=True)[1:]


def by_group(arrays: Callable[[Ints], Arrays], groups: Ints, lengths: Ints, offsets: Ints) -> Read:
    """A read of lists that each serve a group of candidates. `groups` in a batch says which list is each one's."""

    def of_batch(batch: Batch) -> Arrays:
        distinct, places = np.unique(groups[batch.rows], return_inverse=True)
        return arrays(distinct) | {"groups": places}

    longest = np.zeros(len(offsets) - 1, np.int64)
    np.maximum.at(longest, owners_of(offsets), lengths[groups])
    return Read(of_batch, longest)


class Matching(Reader):
    """SIM's hard search. It reads an index by user and category, so the rest of a history costs nothing."""

    axes = dict.fromkeys(("events", "present", "gaps"), ("groups", "matches")) | {"groups": ("candidates",)}

    kind: Literal["matching"] = "matching"
    category: str
    length: int  # of the history that is searched
    most: int

    def read(self, asked: Asked, offsets: Ints, coder: Coder) -> Read:
        past, owners = asked.past, owners_of(offsets)
        codes = as_codes(past.item_values(self.category, asked.items, asked.times[owners]))
        firsts, groups = grouped_by(owners, codes)
        requests, among = owners[firsts], (f"item.{self.category}", codes[firsts])
        users, times, most = asked.users[requests], asked.times[requests], np.full(len(firsts), self.most)
        if (since := self._since(asked)) is not None:
            within = past.count(users, times, "engaged", among) - past.count(users, since[requests], "engaged", among)
            most = np.minimum(most, within)
        trails = Trails.of(past, users, times, most, among=among)
        return by_group(
            laid_out(past, trails, users, times, coder, gaps=True), groups, trails.stops - trails.starts, offsets
        )

    def _since(self, asked: Asked) -> Ints | None:
        """For each request, the time since which it has at most `length` events; or None if none has more."""
        longer = asked.past.count(asked.users, asked.times, "engaged") > self.length
        if not longer.any():
            return None
        events, starts, _ = Trails.of(asked.past, asked.users[longer], asked.times[longer], self.length + 1)
        since = np.full(len(longer), ALWAYS)
        since[longer] = events["time"][starts] + 1
        return since
