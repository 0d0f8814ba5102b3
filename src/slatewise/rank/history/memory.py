"""MIMN's states: each user's is advanced as their events arrive, and a request only reads it."""

from collections.abc import Callable
from threading import Lock
from typing import ClassVar, Literal

import numpy as np

from slatewise.core.arrays import Arrays, Codes, Floats, Ints, Mask, found_in, lookup
from slatewise.features.past import Past
from slatewise.features.table import Asked
from slatewise.features.trails import Trails
from slatewise.rank.history.reader import Reader
from slatewise.rank.history.recalled import Batch, Read, cuts_within, padded
from slatewise.rank.history.traits import Coder
from slatewise.rank.lookups import vectors_of

MOST_KEPT = 50_000  # states in a process, beside the stored ones; the one advanced longest ago gives way
STORED_FROM = 8  # events; a shorter history is replayed about as fast as it is looked up
CELLS = 200_000  # events, padding included, that are advanced through at once
# A state's marks: the span of the user's events that it covers, the last one's time, and how many came before that.
START, COUNT, LAST, BEFORE = range(4)

Step = Callable[[Arrays], Floats]  # from "state", "events" and "present" to the state after those events
_LOCK = Lock()


def advance(states: Floats, rows: Codes, starts: Ints, stops: Ints, step: Step, table: Floats, width: int) -> None:
    """Move each state through its span of the events, in place."""
    pending = np.flatnonzero(stops > starts)
    pending = pending[(stops - starts)[pending].argsort(kind="stable")]
    cuts = cuts_within(np.ones_like(pending), (stops - starts)[pending], CELLS, CELLS // 6)
    for part in filter(len, np.split(pending, cuts)):
        places, present = padded(starts[part], stops[part])
        states[part] = step(
            {"state": states[part], "events": vectors_of(table, rows[places], width), "present": present}
        )


class Unrolling:
    """What training reads: each request's last events, and the state before them, which the trainer keeps fresh."""

    def __init__(self, rows: Codes, starts: Ints, middles: Ints, stops: Ints, size: int) -> None:
        self.rows, self.middles, self.stops = rows, middles, stops
        self.earlier = np.stack([starts, middles], axis=1) * (middles > starts)[:, None]
        self.states, self.places = np.zeros((1, size), np.float32), np.zeros(len(starts), np.int64)

    def __call__(self, batch: Batch) -> Arrays:
        places, present = padded(self.middles[batch.requests], self.stops[batch.requests])
        return {"state": self.states[self.places[batch.requests]], "events": self.rows[places], "present": present}

    def refresh(self, requests: Ints, step: Step, table: Floats, width: int) -> None:
        """For these requests, and in place of all others'."""
        distinct, places = np.unique(self.earlier[requests], axis=0, return_inverse=True)
        self.states, self.places[requests] = np.zeros((len(distinct), self.states.shape[1]), np.float32), places.ravel()
        advance(self.states, self.rows, distinct[:, 0], distinct[:, 1], step, table, width)


class Memory(Reader):
    """A state covers at most `length` events, and past that starts again from a quarter further on.

    So it is the same however it was reached, and rebuilding it has a bounded cost.
    """

    axes: ClassVar = {"state": ("requests",)}

    kind: Literal["memory"] = "memory"
    length: int
    unrolled: int  # of a request's last events, the most that training follows
    size: int  # of a state
    width: int  # of the embeddings
    version: str = ""  # of the weights, which no other model's states may be mixed with

    def _covered(self, counts: Ints) -> Ints:
        hop = max(self.length // 4, 1)
        return np.asarray(counts + (self.length - counts).clip(max=0) // hop * hop)

    def read(self, asked: Asked, offsets: Ints, coder: Coder) -> Read:
        past, users, times = asked[:3]
        if coder.graph:
            states = self.states(past, users, times, coder)[1]
            return Read(lambda batch: {"state": states[batch.requests]}, np.ones(len(users), np.int64))
        events, starts, stops = Trails.of(past, users, times, self._covered(past.count(users, times, "engaged")))
        hop = max(self.unrolled // 2, 1)  # so that one user's requests share their earlier states
        middles = starts - (self.unrolled - stops + starts).clip(max=0) // hop * hop
        return Read(Unrolling(coder.events(past, events), starts, middles, stops, self.size), stops - middles)

    def follow(self, past: Past, users: Codes, coder: Coder) -> None:
        for some in np.array_split(users[:MOST_KEPT][::-1], 1 + min(len(users), MOST_KEPT) // 1_000):
            self.states(past, some, np.full(len(some), past.now), coder)

    def stored(self, past: Past, coder: Coder) -> Arrays:
        """Every state worth keeping with the model."""
        everyone = np.arange(len(past.users), dtype=np.int32)
        users = everyone[past.count(everyone, np.full(len(everyone), past.now), "engaged") >= STORED_FROM]
        marks, states = self._advanced(past, users, np.full(len(users), past.now), *self._fresh(len(users)), coder)[:2]
        return {"history/users": users, "history/marks": marks, "history/states": states}

    def states(self, past: Past, users: Codes, times: Ints, coder: Coder) -> tuple[Ints, Floats]:
        """Marks and states, each carried on from the user's last known one where that is still true."""
        kept, (marks, states) = past.states.setdefault(self.version, {}), self._fresh(len(users))
        found = found_in(coder.learned["history/users"], users)
        marks[found >= 0] = coder.learned["history/marks"][found[found >= 0]]
        states[found >= 0] = coder.learned["history/states"][found[found >= 0]]
        for row, user in enumerate(users.tolist()):
            if known := kept.get(user):
                marks[row], states[row] = known
        marks, states, moved = self._advanced(past, users, times, marks, states, coder)
        with _LOCK:
            for row in np.flatnonzero(moved & (times >= past.now)).tolist():
                kept.pop(int(users[row]), None)
                kept[int(users[row])] = marks[row].copy(), states[row].copy()
            while len(kept) > MOST_KEPT:
                del kept[next(iter(kept))]
        return marks, states

    def _fresh(self, count: int) -> tuple[Ints, Floats]:
        return np.full((count, 4), -1), np.zeros((count, self.size), np.float32)

    def _advanced(
        self, past: Past, users: Codes, times: Ints, marks: Ints, states: Floats, coder: Coder
    ) -> tuple[Ints, Floats, Mask]:
        """A state is dropped if an event has since arrived from before its last one, or the request is older."""
        counts = past.count(users, times, "engaged")
        starts = counts - self._covered(counts)
        true = (marks[:, START] == starts) & (marks[:, COUNT] <= counts)
        true &= past.count(users, marks[:, LAST], "engaged") == marks[:, BEFORE]
        states[~true] = 0
        pending = counts - np.where(true, marks[:, COUNT], starts)
        if (moved := pending > 0).any():
            events, firsts, stops = Trails.of(past, users, times, pending)
            advance(states, coder.events(past, events), firsts, stops, coder.graph, coder.learned["table"], self.width)
            last = lookup(events["time"], stops - 1, 0)
            marks[moved] = np.stack([starts, counts, last, past.count(users, last, "engaged")], axis=1)[moved]
        return marks, states, moved
