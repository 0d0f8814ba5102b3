"""What history encoders are given, from a log and from live events."""

from dataclasses import replace

import logs
import numpy as np
import pandas as pd
import pytest
from lessons import PLAN, predictions
from servers import serving

import slatewise as sw
from slatewise.core.registry import build, built_ins
from slatewise.core.units import SECOND
from slatewise.data.journal import Entry
from slatewise.data.live import Event
from slatewise.features.table import Asked, Examples, FeatureTable
from slatewise.features.trails import Trails
from slatewise.features.updates import apply
from slatewise.funnel.intake import event_entries
from slatewise.funnel.recommender import Recommender
from slatewise.metrics.probabilities import auc
from slatewise.models.sequential import Sequential
from slatewise.rank.history import memory
from slatewise.rank.history.pages import Pages
from slatewise.rank.ranker import Learner, Lesson

NAMES = [name for name, kind in built_ins("rank").items() if issubclass(kind, Sequential)]
RED, GREEN = "i1", "i41"


def asked(past, items, user="u", time=None, query=""):
    """One request. The time is in seconds."""
    times = np.array([past.now if time is None else time * SECOND])
    origin = Asked(past, past.users.codes([user]), times, past.queries.codes([query]), past.items.codes(items))
    return FeatureTable(np.array([0, len(items)]), {}, {}, asked=origin)


def encoder_for(past, **spec):
    """With a row for every item."""
    return build(Learner, spec).encoder(asked(past, past.items.names * 5))


def read(encoder, features):
    return encoder.encode(features).history.arrays()


def named(past, encoder, rows):
    names = dict(
        zip(encoder.rows_of("item", past.items.codes(past.items.names)).tolist(), past.items.names, strict=True)
    )
    return np.vectorize(lambda row: names.get(row, ""))(rows[..., 0]).tolist()


def live(past, *events, user="u"):
    apply(
        past,
        [
            Entry("", "event", {"user": user, "item": item, "action": "click", "time": time * SECOND})
            for item, time in events
        ],
    )


def test_trails_are_each_requests_own_latest_events_however_they_overlap():
    random, past = np.random.default_rng(0), logs.past_from(logs.purchases(users=9, each=30), logs.catalogue())
    live(past, *((f"i{number}", logs.START + number * logs.DAY) for number in range(40)), user="u1")
    users = random.integers(-1, 9, 200, np.int32)
    times = (logs.START + random.integers(0, 101 * logs.DAY, 200)) * SECOND
    for among in (None, ("item.category", random.integers(0, 4, 200, np.int32))):
        events, starts, stops = Trails.of(past, users, times, 7, among=among)
        slow = past.history(users, times, "engaged", 7, among)
        assert [events.items[a:b].tolist() for a, b in zip(starts, stops, strict=True)] == [
            own.tolist() for own in np.split(slow.items, slow.offsets[1:-1])
        ]
        assert len(events) <= 9 * 30 + 40


def test_an_event_has_the_price_of_its_time_and_a_candidate_todays():
    rows = [
        ("u", "a", logs.START, 10),
        ("v", "b", logs.START, 20),
        ("v", "a", logs.START + 50, 30),
        ("u", "a", logs.START + 99, 30),
    ]
    past = logs.past_from(rows, columns=("user", "item", "time", "price"))
    encoder = build(Learner, {"use": "trans2d"}).encoder(
        FeatureTable.joined([asked(past, ["a", "b"] * 5, time=logs.START + t) for t in (9, 200)])
    )
    then, now = (encoder.encode(asked(past, ["a"], time=logs.START + time)) for time in (9, 200))
    assert now.history.arrays()["recent_events"][0, :, 1].tolist() == [
        then.candidate.rows[0, 1],
        now.candidate.rows[0, 1],
    ]
    assert then.candidate.rows[0, 1] != now.candidate.rows[0, 1]


def test_hard_search_ignores_ten_thousand_other_events_and_notices_a_matching_one_age():
    def found(*more, first=9_000_000, **settings):
        rows = [("u", RED, first), ("u", "i2", 9_500_000), ("u", GREEN, 9_600_000), *more, ("v", RED, 9_700_000)]
        past = logs.past_from(
            [(user, item, logs.START + time) for user, item, time in rows]
            + [("v", RED, logs.START + day * 80_000) for day in range(120)],
            logs.catalogue(),
        )
        arrays = read(encoder := encoder_for(past, use="sim", **settings), asked(past, ["i3"]))
        return named(past, encoder, arrays["long_events"]), arrays["long_gaps"].tolist()

    assert found()[0] == [[RED, "i2"]]
    assert found(*(("u", GREEN, time) for time in range(10_000))) == found()
    assert found(first=10)[1][0][0] > found()[1][0][0]
    assert found(length=2)[0] == found(found=1)[0] == [["i2"]]


def test_triangles_come_only_from_clicks_before_each_example():
    past = logs.past_from(
        [("v", item, logs.START + 100 + n) for n, item in enumerate("abc")] + [("u", "d", logs.START)]
    )
    early, late = (asked(past, ["a"] * 5, time=logs.START + time) for time in (102, 103))
    encoder = build(Learner, {"use": "tgin"}).encoder(FeatureTable.joined([early, late]))
    assert [read(encoder, features)["graph_found"].sum() for features in (early, late)] == [0, 1]


@pytest.fixture
def browsed():
    """Two pages of red things with a green one between. The first page's click comes after them all."""
    pages = {"p": ("red", 0, [1, 2, 3, 4, 5]), "q": ("green", 100, [41, 42, 43, 44, 45]), "r": (None, 200, [6, 46, 7])}
    rows = [
        ("impression", f"i{item}", time, page, slot, query)
        for page, (query, time, items) in pages.items()
        for slot, item in enumerate(items)
    ]
    rows += [("click", "i7", 210, None, None, None), ("click", "i5", 300, "p", None, None)]
    events = pd.DataFrame(rows, columns=["action", "item", "time", "request_id", "slot", "query"])
    return logs.past_from(events.assign(user="u", time=events.time + logs.START), logs.catalogue())


def pages_of(past, item, time=None, query="", **settings):
    arrays = read(
        encoder := encoder_for(past, use="racp", **settings),
        asked(past, [item], time=time and logs.START + time, query=query),
    )
    assert arrays["pages_numbers"].shape[-1] == Pages.numbers(arrays["pages_items"].shape[-1])
    (items,), (clicked,) = named(past, encoder, arrays["pages_items"]), arrays["pages_numbers"][..., 0]
    return [
        {name + "*" * int(own) for name, own in zip(*page, strict=True) if name}
        for page in zip(items, clicked, strict=True)
    ]


def test_pages_are_those_of_the_querys_category_or_else_the_candidates(browsed):
    assert (
        pages_of(browsed, RED)
        == pages_of(browsed, GREEN, query="red")
        == [{"i6", "i46", "i7*"}, {"i1", "i2", "i3", "i4", "i5*"}]
    )
    assert pages_of(browsed, GREEN) == [{"i41", "i42", "i43", "i44", "i45"}]
    assert pages_of(browsed, "i81") == [set()]


def test_an_item_is_described_among_the_others_of_its_page(browsed):
    numbers = read(encoder_for(browsed, use="racp", attributes=[]), asked(browsed, [RED]))["pages_numbers"]
    clicked, clicks, slots, same_category, _, by_price = numbers[0, 0, :3].T  # i6, i46 and i7, at 7, 7 and 8
    assert (clicked.tolist(), clicks[0]) == ([0, 0, 1], pytest.approx(np.log(2)))
    np.testing.assert_allclose(
        [np.expm1(slots), 3 * same_category, 3 * by_price], [[0, 1, 2], [2, 1, 2], [0, 0, 2]], 1e-6
    )


def test_a_page_shows_only_the_clicks_made_so_far_and_keeps_them_when_it_is_cut(browsed):
    assert pages_of(browsed, RED, time=300)[1] == {"i1", "i2", "i3", "i4", "i5"}
    assert pages_of(browsed, RED, page_size=3)[1] == {"i1", "i2", "i5*"}
    assert pages_of(browsed, RED, time=205, page_size=1)[0] == {"i6"}, "by slot, though i46 sorts first"
    assert pages_of(browsed, RED, unclicked=False) == [{"i5*"}, {"i7*"}]


@pytest.mark.parametrize(
    ("ranker", "events", "message"),
    [
        ("sim", logs.purchases(), 'sim ranker needs an item column such as "category"'),
        ("dicm", logs.purchases(), 'dicm ranker needs an item column "image"'),
        ("trans2d", logs.purchases(), 'trans2d ranker needs an item column such as "price"'),
        ("racp", logs.purchases(), 'racp ranker needs .* an "action" column'),
        ({"use": "mmoe", "body": "racp"}, logs.impression_rows(), 'needs an item column such as "category"'),
        ("din", logs.impression_rows().drop(columns=["user", "item"]), 'needs a "user" and an "item" column'),
        ({"use": "din", "attributes": ["colour"]}, logs.purchases(), 'no item column to describe events by "colour"'),
        ({"use": "bst", "heads": 5}, logs.purchases(), "5 heads do not divide"),
        ({"use": "din", "body": "mmoe"}, logs.purchases(), "Name it as the ranker, with din as its body"),
        ({"use": "din", "body": "dien"}, logs.purchases(), "dien and din do the same job"),
    ],
)
def test_a_missing_input_is_named(ranker, events, message):
    with pytest.raises(sw.InputError, match=message):
        logs.train(events, labels=["click"] * ("click" in events), ranker=ranker)


@pytest.fixture(scope="module")
def every_encoder():
    """An arm for each, in which nothing but the history can tell two users apart."""
    brief = {"features": ["id"], "epochs": 1, "learning_rate": 0.01}
    arms = {
        name: {"ranker": {"use": name, **brief, **({"length": 16, "unrolled": 4} if name == "mimn" else {})}}
        for name in NAMES
    }
    events = logs.mixed_pages(lambda rows: np.where(rows.group == rows.user % 4, 0.6, 0.1), pages=700, size=4)
    settings = {"recall": "popular", "ranker": "none", "repeats": True, "experiment": {"name": "all", "arms": arms}}
    return logs.train(events, logs.pictured_catalogue(), ["click"], **settings).trained


def test_each_answers_over_http_with_the_events_sent_a_moment_before(every_encoder, tmp_path):
    (model := Recommender(every_encoder)).save(tmp_path / "shop")
    with serving(tmp_path / "shop") as client:

        def scores(user):
            reply = client.post("/v1/recommend", json={"user": user, "k": 160}).json()
            assert not any("failed" in note for note in reply["notes"])
            return {pick["item"]: pick["score"] for pick in reply["items"]}

        for name in NAMES:
            user, twin = [f"new{number}" for number in range(200) if model.arms.of(f"new{number}") == name][:2]
            before = scores(user)
            events = [{"user": user, "item": f"i{number}", "action": "click"} for number in range(5)]
            client.post("/v1/events", json=events).raise_for_status()
            model.recommend(user, 160)  # a click joins the page that it was on
            model.observe_many(events)
            assert scores(twin) == pytest.approx(before, abs=1e-6)
            assert scores(user) != pytest.approx(before, abs=1e-5), name
            assert scores(user) == pytest.approx(
                {pick.item: pick.score for pick in model.recommend(user, 160)}, abs=1e-6
            )


@pytest.fixture
def remembering(every_encoder):
    """mimn's ranker, its past, and a function that gives a user's state."""
    ranker, past = every_encoder.arms().funnels["mimn"].ranker, every_encoder.past()

    def state(user="u0", time=None, afresh=False):
        own, known = ranker, past
        if afresh:
            own = ranker.changed(learned=ranker.learned | {"history/users": np.zeros(0, np.int32)})
            known = replace(past, states={})
        return read(own._encoder, asked(known, [RED], user, time))["memory_state"]

    return ranker, past, state


def test_a_state_advanced_event_by_event_equals_one_rebuilt_from_the_log(remembering):
    ranker, past, state = remembering
    end, sizes = past.now // SECOND, set()
    assert past.users.code("u0") in ranker.learned["history/users"]
    for number, time in enumerate([*range(1, 25), 24, 24, 20, 30, -(10**6), 31]):  # past its length; tied; late
        before = state()
        live(past, (f"i{7 * number % 160}", end + time), user="u0")
        ranker.follow(past, past.users.codes(["u0"]))
        np.testing.assert_allclose(state(), state(afresh=True), atol=1e-5)
        assert time < 0 or (state() != before).any()
        sizes.add(state().size)
    np.testing.assert_allclose(state(time=end + 10), state(time=end + 10, afresh=True), atol=1e-5)
    assert len(sizes) == 1


def test_scoring_only_reads_a_state_and_only_so_many_are_kept(every_encoder, monkeypatch):
    monkeypatch.setattr(memory, "MOST_KEPT", 20)
    model, steps, advance = Recommender(every_encoder), [], memory.advance
    monkeypatch.setattr(memory, "advance", lambda *given: (steps.append((given[3] - given[2]).sum()), advance(*given)))
    users = [user for user in map(str, range(500)) if model.arms.of(user) == "mimn"]
    for some in (users[:15], users[15:], users[-1:]):
        model.observe_many({"user": user, "item": RED} for user in some)
        model.catch_up()
    (kept,), taken = model.past.states.values(), list(steps)
    first = model.recommend(users[-1])
    assert (len(kept), taken[-1]) == (20, 1)
    assert model.recommend(users[-1]).items == first.items
    assert steps == taken


def test_each_finds_a_taste_that_the_history_alone_shows():
    rows = logs.purchases(users=900, each=6)
    past, random = logs.past_from(rows, logs.pictured_catalogue()), np.random.default_rng(0)

    def examples(users):
        offered = [[f"i{number}" for number in random.integers(160, size=8)] for _ in users]
        liked = [
            [logs.group_of(item) == user % 4] for user, items in zip(users, offered, strict=True) for item in items
        ]
        tables = [asked(past, items, f"u{user}") for user, items in zip(users, offered, strict=True)]
        return Examples(FeatureTable.joined(tables), np.array(liked, np.float32))

    given = Lesson(examples(range(800)), examples(range(800, 900)), PLAN, {"click": 1})
    for name in sorted(set(NAMES) - {"racp"}):
        learner = build(Learner, {"use": name, "epochs": 4, "batch": 128, "learning_rate": 0.005})
        assert auc(predictions(learner, given, given.validation)[:, 0], given.validation.labels[:, 0]) > 0.95, name


def test_a_column_of_the_wrong_kind_is_named():
    with pytest.raises(sw.InputError, match=r'"price" holds number\. A column to take as the category must hold'):
        logs.train(logs.purchases(), logs.catalogue(), ranker={"use": "sim", "category": "price"})


def test_a_click_does_not_earn_its_own_item_a_row():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"user": "u", "item": random.integers(3_500, size=16_000).astype(str), "time": logs.START + np.arange(16_000)}
    )
    past = logs.past_from(rows.assign(click=(clicks := random.random(16_000) < 0.3)), labels=["click"])
    encoder = build(Learner, {"use": "pooling"}).encoder(features := asked(past, rows.item, time=logs.START))
    rare = encoder.encode(features).candidate.rows[:, 0] == encoder.rows_of("item", np.array([-1]))
    assert clicks[rare].mean() == pytest.approx(clicks[~rare].mean(), abs=0.03)


def test_hard_search_ages_events_in_a_log_with_no_times_and_keeps_to_its_length_in_a_basket():
    def found(rows, columns=("user", "item"), **settings):
        past = logs.past_from(rows, logs.catalogue(), columns=columns)
        return read(encoder_for(past, use="sim", **settings), asked(past, ["i3"]))

    assert [found([("u", RED)] + [("u", GREEN)] * later)["long_gaps"].item() for later in (0, 2, 5_000)] == [1, 2, 13]
    basket = [("u", f"i{number}", logs.START + (number > 28)) for number in range(30)]
    assert found(basket, ("user", "item", "time"), length=3)["long_present"].sum() == 1


def test_live_impressions_that_come_together_are_one_page_and_a_click_finds_it(browsed):
    seen = [Event(user="u", item=f"i{number}", action="impression") for number in (81, 82, 83)]
    apply(browsed, event_entries([*seen, Event(user="u", item="i82", request_id="another")], browsed, {}))
    assert pages_of(browsed, "i84") == [{"i81", "i82*", "i83"}]


def test_a_request_too_large_to_work_on_at_once_is_divided(every_encoder):
    ranker, past = every_encoder.arms().funnels["trans2d"].ranker, every_encoder.past()
    tight = ranker.changed(history=ranker.history.model_copy(update={"cells": 1}))
    features = FeatureTable.joined(
        [asked(past, past.items.names * times, user) for user, times in (("u0", 3), ("u3", 1))]
    )
    sizes = tight._encoder.encode(features).each(lambda piece: np.full(piece.offsets[-1], piece.offsets[-1]), 1_000)
    assert sizes.max() == 128
    np.testing.assert_allclose(tight.logits(features), ranker.logits(features), atol=1e-5)
