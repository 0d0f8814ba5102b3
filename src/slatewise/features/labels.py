"""What happened in a window, as requests with known answers. Nothing after the window is read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from slatewise.core.arrays import (
    Array,
    Arrays,
    Floats,
    Ints,
    Mask,
    group_numbers,
    lookup,
    pair_keys,
    run_starts,
    sorted_order,
)
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, grouped, owners_of, spans
from slatewise.core.requests import Requests
from slatewise.core.units import DAY, MINUTE, NEVER
from slatewise.data.names import DEFAULT_ACTION, SCENE, Meaning, is_measure, meaning
from slatewise.features import places
from slatewise.features.context import Context
from slatewise.features.past import NO_PAGE, NO_QUERY, Past
from slatewise.features.repeats import VISIT
from slatewise.features.timeline import Timeline
from slatewise.features.windows import Window

ATTRIBUTION = DAY  # an action with no request id belongs to the item's latest impression within this time
SLACK = MINUTE  # or else to one logged this soon after it
STAY_KM = 50


@dataclass(frozen=True)
class Outcomes:
    """Requests, and items whose labels are known: `items.columns[label]` is 1 where it happened.

    An item's score is above 0 if it was wanted. For choices it counts the visits on which it was.
    """

    requests: Requests
    items: Candidates
    weights: Floats | None = None  # of the requests; 1 by default

    def __len__(self) -> int:
        return len(self.requests)

    def take(self, rows: Ints) -> "Outcomes":
        weights = None if self.weights is None else self.weights[rows]
        return Outcomes(self.requests.take(rows), self.items.of_requests(rows), weights)

    def shuffled(self, seed: int) -> "Outcomes":
        return self.take(np.random.default_rng(seed).permutation(len(self)))

    def with_strangers(self, every: int = 20) -> "Outcomes":
        """With some users made unknown: a log may have no newcomers late on, but a server always will."""
        users = np.where(np.arange(len(self)) % every == every - 1, -1, self.requests.users)
        return replace(self, requests=replace(self.requests, users=users))

    def first(self, most: int) -> "Outcomes":
        return self.take(np.arange(min(most, len(self))))

    @property
    def says(self) -> Floats:
        """The weights, whether or not any were given."""
        return np.ones(len(self), np.float32) if self.weights is None else self.weights

    def labels_of(self, candidates: Candidates) -> Floats:
        """`[candidates, labels]`. An item that is not among the outcomes has none."""
        found = candidates.positions_in(self.items.sparse)
        return np.stack([lookup(column, found, 0) for column in self.items.columns.values()], axis=1)

    @property
    def labels(self) -> Floats:
        return np.stack(list(self.items.columns.values()), axis=1)

    @property
    def wanted(self) -> Candidates:
        """The items with a label that is a sign of interest."""
        return self.items.where(self.items.scores > 0)


def signal_of(label: str) -> str:
    return "engaged" if label == DEFAULT_ACTION else f"action:{label}"


def _events(past: Past, window: Window, since_start: bool = True) -> Arrays:
    base = past.events.base
    start, stop = base["time"].searchsorted(window)
    return {name: column[start if since_start else 0 : stop] for name, column in base.columns.items()}


def _labelled(offsets: Ints, items: Array, labels: dict[str, Floats]) -> Candidates:
    wanted = sum(column for label, column in labels.items() if meaning(label) == Meaning.WANTED)
    return Candidates(*Sparse.of(offsets, items, np.zeros(len(items)) + wanted), labels)


def choices(past: Past, window: Window, labels: list[str], seed: int) -> Outcomes:
    """What users went on to choose in the window.

    Each active user asks at the cut-off. Those who act more than once ask again just after one of their
    events, more often an early one: that is the moment of a live visitor, whom fitted channels have not seen.
    They also ask whenever they first used a query, for what they chose under it.
    """
    events = _events(past, window)
    happened = {label: past.signal(signal_of(label), events) for label in labels}
    line = Timeline.of(events["user"], events["time"], np.flatnonzero(past.signal("acted", events)))
    starts, stops = line.offsets[:-1], line.offsets[1:]
    moments = np.flatnonzero(run_starts(events["user"][line.rows], line.times))
    first, count = moments.searchsorted(starts), moments.searchsorted(stops) - moments.searchsorted(starts)
    again = np.flatnonzero(count > 1)
    skipped = count[again] ** np.random.default_rng(seed).random(len(again))  # log-uniform, from 1
    resumed = moments[first[again] + skipped.astype(np.int64)]

    users = np.concatenate([line.keys, line.keys[again]]).astype(np.int32)
    times = np.concatenate([np.full(len(starts), window.start), line.times[resumed - 1] + 1])
    offsets, spanned = spans(np.concatenate([starts, resumed]), np.concatenate([stops, stops[again]]))
    rows, queries = line.rows[spanned], np.full(len(users), NO_QUERY)
    if (searches := _searches(past, events)) is not None:
        heads, lists = searches
        users, times = np.concatenate([users, events["user"][heads]]), np.concatenate([times, events["time"][heads]])
        offsets, rows = np.concatenate([offsets, len(rows) + lists.offsets[1:]]), np.concatenate([rows, lists.rows])
        queries = np.concatenate([queries, events["query"][heads]])
    requests = Requests(users, times, queries=_texts(past, queries))
    stayed = _stayed(Context(past, requests), events, owners_of(offsets), rows)
    offsets, rows = grouped(owners_of(offsets)[stayed], len(users)), rows[stayed]
    chosen = Candidates(*Sparse.of(offsets, events["item"][rows]))
    last = chosen.positions_in(chosen.sparse)  # an item chosen twice is one outcome
    columns = {
        label: (np.bincount(last, column[rows], len(rows)) > 0).astype(np.float32) for label, column in happened.items()
    }
    order = last.argsort(kind="stable")
    anew = run_starts(last[order]) | (np.diff(events["time"][rows[order]], prepend=0) > VISIT)
    items = _labelled(offsets, chosen.items, columns)
    visits = np.bincount(last[order], anew, len(rows)) * (items.scores > 0)
    items = replace(items, scores=visits.astype(np.float32)).where(last == np.arange(len(rows)))
    outcomes = Outcomes(requests, items)
    return outcomes.take(np.flatnonzero(outcomes.wanted.lengths))


def _stayed(context: Context, events: Arrays, owners: Ints, rows: Ints) -> Mask:
    """Which events came from about where their request did. One from elsewhere would have had a request of its own.

    The request is not moved to the event instead, since a check-in's place is its item's, and would give that away.
    """
    if not ((fields := places.coordinates(context.past.scene)) and places.of_items(context.past)):
        return np.ones(len(rows), np.bool_)
    asked_from = np.array([context.scene(name)[owners] for name in fields])
    return ~(places.kilometres(asked_from, np.array([events[SCENE + name][rows] for name in fields])) > STAY_KM)


def _searches(past: Past, events: Arrays) -> tuple[Ints, Timeline] | None:
    """The actions under each pair of a user and a query, and the first event of any kind that the pair had."""
    searched = events["query"] != NO_QUERY
    if not searched.any():
        return None
    keys = pair_keys(events["user"], events["query"])
    acted = Timeline.of(keys, events["time"], np.flatnonzero(searched & (past.signal("acted", events) > 0)))
    begun = Timeline.of(keys, events["time"], np.flatnonzero(searched))
    return begun.rows[begun.offsets[begun.keys.searchsorted(acted.keys)]], acted


def _texts(past: Past, queries: Array) -> Array:
    return np.asarray(np.array([*past.queries.names, ""], object)[queries])


def impressions(
    past: Past, window: Window, labels: list[str], details: tuple[str, ...] = (), waits: Mapping[str, int] | None = None
) -> Outcomes:
    """The pages shown in the window, in time order, with what each item led to.

    `details` are event columns to add, or "delay": for each label, how long after the impression it first came.
    A label's wait, where it is longer than usual, is how far back its actions look for their impression.
    """
    events = _events(past, window, since_start=False)
    users, items, times, pages = (events[name] for name in ("user", "item", "time", "page"))
    shown, reach = np.flatnonzero(past.signal("shown", events)), np.full(len(times), ATTRIBUTION)
    happened = {label: np.flatnonzero(past.signal(signal_of(label), events)) for label in labels}
    for label, wait in (waits or {}).items():
        reach[happened[label]] = max(wait, ATTRIBUTION)
    causes, led_to, timing = _causes(events, shown, reach), {}, {}
    for label, acts in happened.items():
        acts = acts[causes[acts] >= 0]
        amounts = np.fmax(events["value"][acts], 0) if is_measure(label) else None
        totals = np.bincount(causes[acts], amounts, len(times)).astype(np.float32)
        led_to[label] = totals if is_measure(label) else totals.clip(max=1)
        if "delay" in details:
            timing[f"{label} delay"] = delays = np.full(len(times), np.nan)
            np.fmin.at(delays, causes[acts], (times[acts] - times[causes[acts]]).astype(np.float64))
    # A page is asked for before any of its events, even where a click was logged ahead of its impression.
    page_numbers = group_numbers([pages, users, np.where(pages == NO_PAGE, times, 0)])
    first = np.full(len(times), NEVER)
    np.minimum.at(first, page_numbers, times)
    np.minimum.at(first, page_numbers[causes[causes >= 0]], times[causes >= 0])
    asked = first[page_numbers]
    rows = shown[times[shown] >= window.start]
    scenes = [np.nan_to_num(events[SCENE + name], nan=-np.inf) for name in past.scene]
    keys = [column[rows] for column in (*scenes, events["query"], pages, users, asked)]
    order = sorted_order(keys, leading=3)
    rows, starts = rows[order], np.flatnonzero(run_starts(*(key[order] for key in keys)))
    heads = rows[starts]
    scene = {name: events[SCENE + name][heads] for name in past.scene}
    requests = Requests(users[heads], asked[heads], scene, queries=_texts(past, events["query"][heads]))
    columns = {label: column[rows] for label, column in led_to.items()}
    labelled = _labelled(np.append(starts, len(rows)), items[rows], columns)
    asked_for = {name: events[name] for name in details if name in events} | timing
    return Outcomes(requests, labelled.scored({name: column[rows] for name, column in asked_for.items()}))


def _causes(events: Arrays, shown: Ints, reach: Ints) -> Ints:
    """For each event, the impression of its item on its page; with no page, the user's latest. Else -1."""
    users, items, times, pages = (events[name] for name in ("user", "item", "time", "page"))
    on_page = pair_keys(np.unique(pages, return_inverse=True)[1], items)
    by_page, by_user = Timeline.of(on_page, times, shown), Timeline.of(pair_keys(users, items), times, shown)
    starts, stops = by_page.before(on_page, np.full(len(times), np.iinfo(np.int64).max))
    paged = lookup(by_page.rows, np.where((stops > starts) & (pages != NO_PAGE), starts, -1), -1)
    starts, stops = by_user.before(pair_keys(users, items), times + 1)
    latest = lookup(by_user.rows, np.where(stops > starts, stops - 1, -1), -1)
    latest[times - times[latest] > reach] = -1
    soon = by_user.before(pair_keys(users, items), times + SLACK)[1] > stops
    following = lookup(by_user.rows, np.where(soon, stops, -1), -1)
    return np.select([paged >= 0, latest >= 0], [paged, latest], following)
