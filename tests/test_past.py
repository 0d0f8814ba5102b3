"""Features are pure reads of the past, the same in training and in serving."""

import logs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slatewise as sw
from slatewise.core.candidates import Candidates
from slatewise.core.units import DAY, SECOND
from slatewise.data.journal import Entry
from slatewise.features.computing import compute
from slatewise.features.labels import choices, impressions
from slatewise.features.plan import FeaturePlan
from slatewise.features.updates import apply
from slatewise.features.windows import Window, windows

USERS, ITEMS, ACTIONS = ["a", "b", "c"], ["p", "q", "r", "s"], ["impression", "click", "like", "dislike"]
COLUMNS = ("user", "item", "time", "action", "value", "device")
CATALOGUE = pd.DataFrame(
    {
        "item": ITEMS,
        "title": ["red mug", "red lamp", "blue mug", None],
        "brand": ["x", "x", "y", None],
        "tags": ["t|u", "u", None, "v"],
        "size": [1, 2, None, 4],
    }
)
# It holds every name, so that codes are the same in every past that starts with it.
OPENING = [
    (USERS[n % 3], ITEMS[n], logs.START - 1, ACTIONS[n], 1.0, ["desk", "phone"][n % 2]) for n in range(len(ITEMS))
]

# Seconds and days apart, so there are ties, bursts, and silences in which the clock stops.
moments = st.builds(lambda days, seconds: logs.START + days * logs.DAY + seconds, st.integers(0, 12), st.integers(0, 2))
events = st.tuples(
    st.sampled_from(USERS),
    st.sampled_from(ITEMS),
    moments,
    st.sampled_from(ACTIONS),
    st.sampled_from([None, 1.0, 5.0]),
    st.sampled_from(["desk", "phone"]),
)
prices = st.lists(st.tuples(st.sampled_from(ITEMS), moments, st.integers(1, 9)), max_size=6)


def past_with(rows, changes=()):
    rows_of_items = [(item, 0, 1) for item in ITEMS for _ in range(2)] + list(changes)
    items = pd.DataFrame(rows_of_items, columns=["item", "valid_from", "price"]).merge(CATALOGUE)
    return logs.past_from(OPENING + list(rows), items, columns=COLUMNS)


def features(past, time=None, shown=True):
    plan = FeaturePlan.of(past, ["click", "like"], shown, [])
    candidates = Candidates.from_lists([dict.fromkeys(range(len(ITEMS)), 0)] * (len(USERS) + 1))
    return compute(logs.asking(past, *USERS, "stranger", time=time), candidates, plan).columns


def assert_same(first, second, tolerance=0.0):
    assert list(first) == list(second)
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=tolerance, atol=tolerance, err_msg=name)


def live(past, rows):
    bodies = [dict(zip(COLUMNS[:5], row, strict=False)) | {"context": {"device": row[5]}} for row in rows]
    bodies = [body | {"time": body["time"] * SECOND, "value": body["value"] or np.nan} for body in bodies]
    apply(past, [Entry("", "event", body) for body in bodies])


@given(st.lists(events, max_size=40), prices, moments, st.booleans())
def test_later_events_change_no_earlier_feature(rows, changes, moment, shown):
    earlier = past_with([row for row in rows if row[2] < moment], [row for row in changes if row[1] < moment])
    assert_same(features(past_with(rows, changes), moment * SECOND, shown), features(earlier, moment * SECOND, shown))


@given(st.lists(events, max_size=60), st.lists(st.integers(0, 60), min_size=1, max_size=8), st.booleans())
def test_served_features_equal_those_recomputed_from_the_whole_log(rows, cuts, shown):
    """The log is cut into a training part and live batches; a request follows each batch."""
    rows = sorted(rows, key=lambda row: (row[2], row[0], row[1], row[3], row[4] or 0, row[5]))
    edges = [*sorted(cuts), len(rows)]
    served, whole = past_with(rows[: edges[0]]), past_with(rows)
    for start, stop in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        live(served, rows[start:stop])
        if stop >= len(rows) or stop == 0 or rows[stop][2] > rows[stop - 1][2]:
            assert_same(features(served, shown=shown), features(whole, served.now, shown), 1e-4)


@given(st.lists(st.lists(events, max_size=20), max_size=6))
def test_late_events_give_the_same_features_however_they_are_batched(batches):
    piecemeal, replayed = past_with([]), past_with([])
    for batch in batches:
        live(piecemeal, batch)
        features(piecemeal)
    live(replayed, [row for batch in batches for row in batch])
    assert_same(features(piecemeal), features(replayed), 1e-4)


def test_an_event_does_change_later_features():
    click = [("a", "q", logs.START, "click", None, "desk")]
    before, after = (features(past_with(rows), (logs.START + 1) * SECOND) for rows in ([], click))
    for name in ("user:count", "item:click rate", "user x item:count", "user x item.tags:count share", "scene.device"):
        assert not np.allclose(before[name], after[name]), name


@given(st.lists(events, max_size=40), moments)
def test_tallies_equal_a_slow_sum(rows, moment):
    past, time = past_with(rows), np.array([moment * SECOND])
    days = [past.clock.days(np.array([row[2] * SECOND]))[0] for row in OPENING + rows]
    ages = [
        past.clock.days(time)[0] - day
        for row, day in zip(OPENING + rows, days, strict=True)
        if row[1] == "q" and row[2] < moment and row[3] in ("click", "like")
    ]
    expected = [sum(0.5 ** (age / half_life) for age in ages) for half_life in (1, 7, 30, 180, np.inf)]
    np.testing.assert_allclose(past.tally("engaged", time, {"item": past.items.codes(["q"])})[0], expected, rtol=1e-5)


def test_the_clock_stops_in_a_silence():
    times = [logs.START + day * logs.DAY for day in (0, 0.5, 5_000, 5_000.25)]
    past = logs.past_from([("u", "a", time) for time in times])
    assert np.diff(past.clock.days(past.events.base["time"])).tolist() == [0.5, 1, 0.25]


def test_a_history_carries_pages_unclicked_impressions_and_attributes_as_they_were():
    rows = [("u", "a", 10, "impression", "r1", 0), ("u", "b", 10, "impression", "r1", 1)]
    rows += [("u", "b", 12, "click", "r1", 1), ("u", "b", 30, "impression", "r2", 0), ("v", "a", 11, "click", "r3", 0)]
    items = pd.DataFrame({"item": list("abb"), "valid_from": [0, 0, 20], "price": [1, 5, 3]})
    past = logs.past_from(rows, items, columns=("user", "item", "time", "action", "request_id", "slot"))
    history = logs.asking(past, "u").recent(10)
    assert past.items.decode(history.items) == list("abbb")
    assert past.actions.decode(history["action"]) == ["impression", "impression", "click", "impression"]
    assert (history["time"] // SECOND).tolist() == [10, 10, 12, 30]
    assert (history["page"] == history["page"][0]).tolist() == [True, True, True, False]
    assert history["slot"].tolist() == [0, 1, 1, 0]
    assert history.attribute("price").tolist() == [1, 5, 5, 3]
    assert past.items.decode(logs.asking(past, "u").history.items) == ["b"]


def test_affinity_and_distance_have_the_right_values():
    items = pd.DataFrame({"item": list("abc"), "tags": ["x|y", "y", "z"], "lat": [0, 0, 90], "lon": [0, 1, 0]})
    users = pd.DataFrame({"user": ["u"], "latitude": [0], "longitude": [0]})
    past = logs.past_from([("u", "a", 1), ("u", "a", 2), ("u", "b", 3)], items, users)
    everything = Candidates.from_lists([{0: 0, 1: 0, 2: 0}])
    values = compute(logs.asking(past, "u"), everything, FeaturePlan.of(past, [], False, [])).columns
    assert values["user x item:count"].tolist() == [2, 1, 0]
    assert values["user x item.tags:count share"].tolist() == [2.5 / 4, 3 / 4, 0]
    np.testing.assert_allclose(values["distance"], [0, 111.2, 10_007.5], atol=0.1)


def test_clicks_join_their_impressions_even_when_logged_first():
    rows = [("u", "a", 10, "impression", "r1"), ("u", "b", 10, "impression", "r1"), ("u", "b", 9, "click", "r1")]
    rows += [("u", "a", 20, "impression", "r2"), ("u", "a", 25, "click", None)]
    rows += [("u", "c", 30, "impression", "r3"), ("u", "c", 30 + 2 * logs.DAY, "click", None)]
    past = logs.past_from(rows, columns=("user", "item", "time", "action", "request_id"))
    pages = impressions(past, Window(0, past.now), ["click"])
    assert past.items.decode(pages.items.items) == list("abac")
    assert pages.labels[:, 0].tolist() == [0, 1, 1, 0]
    assert (pages.requests.times // SECOND).tolist() == [9, 20, 30], "the click must not be in its own past"
    assert impressions(past, Window(0, 22 * SECOND), ["click"]).labels[:, 0].tolist() == [0, 1, 0]


def test_an_item_shown_three_times_in_a_day_and_clicked_once_has_one_positive():
    past = logs.past_from(pd.DataFrame({"user": "u", "item": "a", "date": "2024-01-01", "click": [0, 1, 0]}))
    assert sorted(impressions(past, Window(0, past.now), ["click"]).labels[:, 0]) == [0, 0, 1]


def test_what_a_request_wants_lies_wholly_after_it():
    past = logs.past_from(logs.purchases(50).drop_duplicates(["user", "item"]))
    window = windows(past.events.base["time"], 1)[0]
    outcomes = choices(past, window, ["interaction"], seed=0)
    history = sw.Context(past, outcomes.requests).history
    assert (outcomes.requests.times > window.start).any()
    assert not outcomes.wanted.among(history.sparse).any()


@pytest.mark.parametrize("times", [[1], [1, 1, 1], [1, 2], list(range(100)), [1] * 50 + [2] * 30 + [3] * 20])
def test_windows_are_consecutive_and_split_no_tie(times):
    times = np.array(times) * DAY
    found = windows(times, 5)
    assert bool(found) == (len(set(times)) > 1)
    assert [window.end for window in found] == [window.start for window in found[1:]] + [times[-1] + 1] * bool(found)
    assert all(window.start - 1 in times and window.start < window.end for window in found)
