"""Everything that has happened, readable as of any moment.

Each read takes a time for each row and sees only what lies strictly before it. Training reads at many old
times and serving at the newest, through the same methods, so the two cannot disagree.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from slatewise.core.arrays import Array, Codes, Doubles, Floats, Ints, Mask, as_codes, lookup, pair_keys
from slatewise.core.errors import unknown
from slatewise.core.ragged import spans
from slatewise.core.units import DAY, NEVER
from slatewise.data.names import ACTS, SCENE, Meaning, meaning, stem
from slatewise.data.vocabulary import Vocabulary
from slatewise.features.attribute import Attribute
from slatewise.features.clock import Clock
from slatewise.features.domain import Domain
from slatewise.features.history import Histories
from slatewise.features.log import Log, Segment
from slatewise.features.responses import Responses
from slatewise.features.timeline import HALF_LIVES, Tally, Timeline
from slatewise.features.vectors import Vectors

EVERYTHING = 2**40
NO_PAGE = NO_QUERY = -1

Among = tuple[str, Codes]  # a field as `tally` names it, and the code that each row's events must have in it


class Columns(Protocol):
    def __getitem__(self, name: str, /) -> Array: ...


@dataclass
class Past:
    users: Vocabulary
    items: Vocabulary
    actions: Vocabulary
    queries: Vocabulary
    events: Log  # user, item, action, time, value, page, slot, query, and each scene.NAME
    item_attributes: dict[str, Attribute]
    user_attributes: dict[str, Attribute]
    scene: dict[str, Domain]
    debuts: Ints  # by item: its first event, its date in the catalogue, or when it was added; else NEVER
    listed: Mask  # by item: in the catalogue with no date, and so always on offer
    clock: Clock
    now: int  # just after the latest thing known
    trained_until: int  # what `now` was before anything live arrived
    tables_until: int  # the same for the version that was trained on files, of which this may be a retraining
    timed: bool  # if not, times only give each user's order
    horizon: int = NEVER  # nothing from this time on can be read
    vectors: dict[str, Vectors] = field(default_factory=dict)  # by item column
    # `[count, 3]`: head, relation and tail, with the nodes that are not items numbered after those. Only for fitting.
    triples: Codes = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    responses: dict[str, Responses] = field(default_factory=dict)  # to served pages: by arm, and under "" to all
    memos: dict[Any, Any] = field(default_factory=dict)  # emptied when items debut or are described anew
    states: dict[str, Any] = field(default_factory=dict)  # by stage: what it has made of live entries so far

    def until(self, time: int) -> Self:
        """A view in which nothing from `time` on has happened."""
        view = copy(self)
        view.now, view.horizon, view.memos = time, time, {}
        return view

    def entities(self, role: str) -> tuple[Vocabulary, dict[str, Attribute]]:
        """The ids and attributes of "item" or "user"."""
        return (self.items, self.item_attributes) if role == "item" else (self.users, self.user_attributes)

    def _visible(self, times: Ints | None, count: int) -> Ints:
        return np.full(count, self.now) if times is None else np.minimum(times, self.horizon)

    def signal(self, name: str, events: Columns) -> Floats:
        """What each event adds to a signal.

        "engaged" counts signs of interest, "shown" impressions, "acted" those signs and dislikes, and "any"
        everything. "valued" counts events with a value, measures aside, and "value" sums those. "action:NAME"
        counts one action, "value:NAME" sums its values, and "scene.NAME" counts the events that have that value.
        "first day" counts signs of interest from users who showed none more than a day earlier.
        """
        if name == "first day":  # every view shares its index, so no horizon may shape it
            earlier = self.until(NEVER).count(events["user"], events["time"] - DAY, "engaged")
            return np.asarray(self.signal("engaged", events) * (earlier == 0))
        if name.startswith(SCENE):
            return np.asarray(~np.isnan(events[name]), np.float32)
        if name.startswith("value:"):
            return np.asarray(np.nan_to_num(events["value"]) * self.signal(name.replace("value", "action", 1), events))
        if name in ("value", "valued"):
            valued = ~np.isnan(events["value"]) & (self.signal("measured", events) == 0)
            return np.where(valued, events["value"] if name == "value" else 1, 0).astype(np.float32)
        counted = [_counts(name, action) for action in self.actions.names]
        return np.asarray(np.array(counted, np.float32)[events["action"]])

    def _lines(
        self, users: Codes | None, times: Ints, signal: str, among: Among | None
    ) -> Iterator[tuple[Segment, Timeline, Ints, Ints]]:
        """For each segment, its index of the signal, and where each row's events start and stop in that."""
        by = ({} if users is None else {"user": users}) | ({among[0]: among[1]} if among else {})

        def build(segment: Segment) -> Timeline:
            keys = self._keys(tuple(by), segment)
            return Timeline.of(keys, segment["time"], np.flatnonzero(self.signal(signal, segment)))

        name = f"history of {signal} by {' and '.join(by) or 'all'}"
        keys, visible = _combined(list(by.values()), len(times)), self._visible(times, len(times))
        for segment in self.events.segments:
            line = segment.index(Timeline, name, build)
            yield segment, line, *line.before(keys, visible)

    def history(
        self,
        users: Codes | None,
        times: Ints,
        signal: str = "any",
        limit: int | Ints = EVERYTHING,
        among: Among | None = None,
    ) -> Histories:
        """Each user's latest events of a signal before the time. With no users, everyone's together."""
        parts = []
        for segment, line, starts, stops in self._lines(users, times, signal, among):
            offsets, places = spans(np.maximum(starts, stops - limit), stops)
            parts.append((segment, offsets, line.rows[places]))
        return Histories(self, parts, limit)

    def count(self, users: Codes, times: Ints, signal: str, among: Among | None = None) -> Ints:
        """How long each of those histories is, without reading it."""
        return np.asarray(sum(stops - starts for *_, starts, stops in self._lines(users, times, signal, among)))

    def tally(self, signal: str, times: Ints, by: dict[str, Codes]) -> Floats:
        """Decayed totals of a signal, `[rows, half-lives]`, over the events that match each row's codes.

        `by` has up to two of "user", "item", "query", "item.NAME", "user.NAME" and "scene.NAME".
        """

        def build(segment: Segment) -> Tally:
            keys = self._keys(tuple(by), segment)
            return Tally.of(keys, segment["time"], self.signal(signal, segment), self.clock.days)

        name = f"tally of {signal} by {list(by)}"
        keys, visible = _combined(list(by.values()), len(times)), self._visible(times, len(times))
        totals, today = np.zeros((len(times), len(HALF_LIVES)), np.float32), self.clock.days(times)
        for segment in self.events.segments:
            segment.index(Tally, name, build).add_to(totals, keys, visible, today)
        return totals

    def field(self, name: str, events: Columns) -> Codes:
        """The codes of one of `tally`'s fields, as they were at each event."""
        owner, _, attribute = name.partition(".")
        if not attribute:
            return events[owner]
        if owner == "scene":
            return as_codes(events[name])
        return as_codes(self.entities(owner)[1][attribute].at(events[owner], events["time"] + 1))

    def _keys(self, fields: tuple[str, ...], segment: Segment) -> Ints:
        return _combined([self.field(name, segment) for name in fields], len(segment))

    def item_values(self, name: str, items: Codes, times: Ints | None = None) -> Doubles:
        """An attribute of items in its encoded form: numbers, or codes in its domain. NaN where unset."""
        if name not in self.item_attributes:
            raise unknown("item attribute", name, self.item_attributes)
        return self.item_attributes[name].at(items, self._visible(times, len(items)))

    def user_values(self, name: str, users: Codes, times: Ints | None = None) -> Doubles:
        if name not in self.user_attributes:
            raise unknown("user attribute", name, self.user_attributes)
        return self.user_attributes[name].at(users, self._visible(times, len(users)))

    def attribute(self, items: Codes, name: str, times: Ints | None = None) -> Array:
        """An attribute of items as people wrote it: numbers with NaN for none, or text with "" for none."""
        values = self.item_values(name, items, times)
        return self.item_attributes[name].domain.decode(values)

    def on_offer(self, items: Codes, times: Ints | None = None) -> Mask:
        """Whether each item existed by then."""
        debuted = lookup(self.debuts, items, NEVER) < self._visible(times, len(items))
        return np.asarray(debuted | lookup(self.listed, items, False))

    def catalogue(self) -> Codes:
        """Every item that exists by now."""
        return np.flatnonzero(self.on_offer(np.arange(len(self.items), dtype=np.int32))).astype(np.int32)

    def item_ages(self, items: Codes, times: Ints) -> Floats:
        """Days since each item's debut, or NaN if it has had none."""
        debuts = lookup(self.debuts, items, NEVER)
        ages = self.clock.days(times) - self.clock.days(debuts)
        return np.where(debuts < self._visible(times, len(items)), ages, np.nan).astype(np.float32)

    def engagements(self) -> Histories:
        """Every user's signs of interest so far, one list for each user code: what channels are fitted on."""
        users = np.arange(len(self.users), dtype=np.int32)
        return self.history(users, np.full(len(users), self.now), "engaged")


def _combined(codes: list[Codes], count: int) -> Ints:
    if len(codes) == 2:
        return pair_keys(*codes)
    return codes[0].astype(np.int64) if codes else np.zeros(count, np.int64)


def _counts(signal: str, action: str) -> bool:
    if signal.startswith("action:"):
        return stem(action) == stem(signal.removeprefix("action:"))
    return meaning(action) in _MEANINGS[signal]


_MEANINGS = {
    "engaged": (Meaning.WANTED,),
    "shown": (Meaning.SHOWN,),
    "acted": ACTS,
    "measured": (Meaning.MEASURED,),
    "any": tuple(Meaning),
}
