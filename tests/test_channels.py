"""The contract of every registered channel, then the mechanism of each."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import logs
import numpy as np
import pandas as pd
import pytest
from channels import FORMS, LEARNT, brief, full_past, taught, without_exports
from logs import asking, happen, named, past_from
from servers import serving

import slatewise as sw
from slatewise.core.registry import built_ins
from slatewise.core.requests import Requests
from slatewise.core.units import SECOND
from slatewise.data.journal import Entry
from slatewise.features.context import Context
from slatewise.features.updates import apply
from slatewise.funnel.recommender import Recommender
from slatewise.funnel.trained import Trained
from slatewise.recall.als import Als, fold_in
from slatewise.recall.buy_again import BuyAgain
from slatewise.recall.ease import Ease
from slatewise.recall.fresh import Fresh
from slatewise.recall.item_cf import ItemCF
from slatewise.recall.learnt.base import Contrasted, Learnt
from slatewise.recall.learnt.embedded import Described
from slatewise.recall.learnt.ripplenet import RippleNet
from slatewise.recall.learnt.towers import Tower
from slatewise.recall.popular import Popular
from slatewise.recall.similar_content import SimilarContent
from slatewise.recall.user_cf import UserCF


@pytest.fixture(params=built_ins("recall"))
def channel(request):
    return brief(request.param)


@pytest.fixture
def fitted(channel):
    return taught(channel.name).channel


@pytest.fixture
def past():
    return full_past()


@pytest.fixture
def ask(channel):
    """Search channels are asked for what every item is."""
    return partial(asking, query="thing" if channel.searches else "")


def top(channel, past, user, k=10, **options):
    return named(past, channel.fitted(past).recall(asking(past, user, **options), k))


def test_a_batch_equals_its_requests_alone(fitted, past, ask):
    happen(past, ("brief", "i5"))
    users = ["u1", "stranger", "brief", "u2", "u1"]
    together = fitted.recall(ask(past, *users), 20)
    assert together.lengths[0] > 0
    for number, user in enumerate(users):
        alone, same = fitted.recall(ask(past, user), 20), together.of_requests(np.array([number]))
        assert alone.items.tolist() == same.items.tolist()
        np.testing.assert_allclose(alone.scores, same.scores, atol=1e-4 * isinstance(fitted, Learnt), rtol=0)
        assert len(set(alone.items)) == len(alone) <= 20
        assert np.isfinite(alone.scores).all()
    assert len(fitted.recall(ask(past), 20)) == 0


def test_excluded_items_are_not_returned(fitted, past, ask):
    had = ask(past, "u1", "u2")
    context = Context(past, replace(had.requests, exclude=had.history.sparse))
    assert not fitted.recall(context, 500).among(had.history.sparse).any()


def test_one_event_or_none_is_enough_to_fit_on(channel, ask):
    past = full_past([("u", "i0", 10)], logs.full_catalogue()[:1])
    for view in (past, past.until(0)):
        assert set(named(past, channel.fitted(view).recall(ask(view, "u"), 5))) <= {"i0"}


def test_events_from_a_moment_ago_count_for_a_user_it_never_saw(fitted, past, ask):
    before = named(past, fitted.recall(ask(past, "new"), 10))
    happen(past, ("new", "i81"), ("new", "i82"), *((f"other{number}", "launch") for number in range(150)))
    if fitted.name in ("query", "picture-search"):  # which read descriptions, not events
        logs.describe(past, "launch", title="thing", image_embedding=[1, 1, 1, 1, 0, 0, 0, 0])
        assert "launch" in named(past, fitted.recall(ask(past, "new"), 200))
        return
    after = named(past, fitted.recall(ask(past, "new"), 10))
    assert after != before
    assert logs.share_in(2, after) >= 0.8 if fitted.personal else after[0] == "launch"


def test_nothing_after_the_cut_off_changes_what_is_fitted(channel):
    events, cutoff = logs.searches(), logs.START + 70 * logs.DAY
    altered = pd.concat([events[events.time < cutoff], logs.searches(seed=1).query("time >= @cutoff")])
    channel = channel.changed(epochs=1) if isinstance(channel, Contrasted) else channel
    with without_exports():
        first, second = (channel.fit(full_past(log).until(cutoff * SECOND)) for log in (events, altered))
    np.testing.assert_equal(first, second)


def test_popular_forgets_by_its_half_life():
    rows = [("u", "old", logs.START)] * 9 + [("u", "filler", logs.START + day * logs.DAY) for day in range(8)]
    past = past_from(rows + [("u", "new", logs.START + 8 * logs.DAY)] * 3)
    assert top(Popular(half_life_days=1), past, "v", 1) == ["new"]
    assert top(Popular(half_life_days=0), past, "v", 1) == ["old"]


def test_popular_follows_the_users_segment(past):
    peru, kenya = (top(Popular(segment="scene.country"), past, user) for user in ("u1", "u2"))
    assert {logs.group_of(item) for item in peru} == {1, 3}
    assert {logs.group_of(item) for item in kenya} == {0, 2}


def test_buy_again_prefers_the_frequent_and_the_recent():
    past = past_from([("u", item, logs.START + day * logs.DAY) for day, item in enumerate("aaabc")])
    assert top(BuyAgain(half_life_events=1_000), past, "u") == ["a", "c", "b"]
    assert top(BuyAgain(half_life_events=0.5), past, "u") == ["c", "b", "a"]


def test_item_cf_knows_what_follows_and_what_was_last():
    rows = [(f"u{n}", item, time) for n in range(5) for time, item in enumerate(["before", "x", "after"])]
    rows += [(f"v{n}", item, time) for n in range(5) for time, item in enumerate(["y", "other"])]
    past = past_from([*rows, ("xy", "x", 0), ("xy", "y", 1), ("yx", "y", 0), ("yx", "x", 1)])
    channel = ItemCF(half_life_events=1)
    assert top(channel, past, "yx", repeats=False)[0] == "after"
    assert top(channel, past, "xy", repeats=False)[0] == "other"
    found = top(channel, past, "xy", repeats=False)
    assert found.index("after") < found.index("before")


def test_user_cf_takes_the_nearest_users_items_and_not_the_users_own():
    baskets = {"me": "abm", "twin": "abx", "acquaintance": "ay", "stranger": "z"}
    past = past_from([(user, item, 1) for user, items in baskets.items() for item in items])
    assert top(UserCF(), past, "me") == ["a", "b", "x", "y"]


def test_ease_equals_its_closed_form():
    had = np.random.default_rng(0).random((300, 90)) < 0.2
    past = past_from([(f"u{user:03}", f"i{item:02}", 1) for user, item in zip(*had.nonzero(), strict=True)])
    inverse = np.linalg.inv(had.T.astype(float) @ had + 50 * np.eye(90))
    expected = had[0] @ (np.eye(90) - inverse / np.diag(inverse))
    found = Ease(regularisation=50).fitted(past).recall(asking(past, "u000"), 10)
    assert found.items.tolist() == (-expected).argsort()[:10].tolist()
    np.testing.assert_allclose(found.scores, expected[found.items], rtol=1e-3)


def test_als_solves_a_user_as_the_paper_does(past):
    learned = Als(confidence=5, regularisation=3).fit(past)
    factors, rows = learned["factors"], np.array([1, 5, 9], np.int32)
    preference = np.isin(np.arange(len(factors)), rows)
    weighted = factors.T * np.where(preference, 5, 1)
    expected = np.linalg.solve(weighted @ factors + 3 * np.eye(factors.shape[1]), weighted @ preference)
    found = fold_in(rows, np.ones(3, np.float32), factors, learned["gram"], 5.0)
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())


def test_fresh_goes_by_the_catalogues_dates_and_hides_what_is_not_out_yet():
    items = pd.DataFrame({"item": list("abc"), "released": ["2024-01-01", "2024-01-03", "2024-01-05"]})
    past = past_from([("u", "a", f"2024-01-0{day}") for day in range(1, 9)], items)
    channel = Fresh(half_life_days=0.5)
    assert top(channel, past, "u") == ["c", "b", "a"]
    assert top(channel, past, "u", time=pd.Timestamp("2024-01-04").value // 1_000) == ["b", "a"]


def test_similar_content_finds_an_item_added_after_fitting():
    past = past_from(logs.searches(), logs.catalogue())
    fitted = SimilarContent().fitted(past)
    attributes = {"title": "blue unheard thing", "category": "blue", "tags": ["odd", "thing"]}
    apply(past, [Entry("", "item", {"item": "new", "attributes": attributes})])
    happen(past, ("fan", "i81"), ("critic", "i2"))
    assert "new" in named(past, fitted.recall(asking(past, "fan"), 3))
    assert "new" not in named(past, fitted.recall(asking(past, "critic"), 30))


def test_similar_content_finds_newcomers_in_a_replayed_window_but_not_before_they_appear():
    day = pd.Timestamp("2011-05-01")
    items = logs.catalogue().assign(released=lambda rows: np.where(rows.item == "i41", day, pd.Timestamp("2011-01-01")))
    past, moment = past_from(logs.purchases().query("item != 'i41'"), items), day.value // 1_000
    fitted, during = SimilarContent().fitted(past.until(moment - 1_000)), past.until(past.now)
    assert "i41" in named(past, fitted.recall(asking(during, "u1", time=moment + 1), 40))
    assert "i41" not in named(past, fitted.recall(asking(during, "u1", time=moment), 200))


# Learnt channels


@pytest.fixture(params=[name for name in LEARNT if name != "node2vec"])
def lesson(request):
    return taught(request.param)


def test_every_weight_of_a_learnt_channel_gets_a_gradient(lesson):
    trainer, lessons = lesson.trainer, lesson.lessons
    trainer.network.train().zero_grad()
    loss = next(trainer.losses(lessons, np.arange(trainer.size(lessons)), 10_000))
    loss.mean.backward()
    idle = [
        name
        for name, own in trainer.network.named_parameters()
        if own.numel() and (own.grad is None or not own.grad.any())
    ]
    assert not idle
    assert all(lookup.vectors.grad.any() for lookup in loss.lookups)


@pytest.mark.parametrize("name", [name for name in (*LEARNT, *FORMS) if isinstance(brief(name), Tower | RippleNet)])
def test_a_served_score_is_the_one_that_training_saw(name, past):
    """Training reads a list once for all its choices, so this also shows that none can see itself or a later one."""
    channel, trainer, lessons = taught(name)
    events, lists = trainer.chosen.events, next(trainer.batches(lessons, np.arange(9), 10_000))
    rivals = np.arange(len(past.items), dtype=np.int32)
    trainer.network.eval()
    scores = trainer.compared(lists, np.append(events.items[lists.rows], rivals), len(rivals)).scores.detach()[:, 1:]
    picked = lists.offsets[:-1] if name == "ripplenet" else np.arange(len(lists.rows))
    rows = lists.rows[picked]
    scene = {"country": events["scene.country"][rows]}
    found = channel.recall(Context(past, Requests(events["user"][rows], events["time"][rows], scene=scene)), 30)
    assert found.lengths.tolist() == [30] * len(rows)
    np.testing.assert_allclose(found.scores, scores[picked[found.owners], found.items], atol=1e-3)


@pytest.mark.parametrize(
    "name", [name for name in LEARNT if isinstance(own := brief(name), Described) and own.attributes is None]
)
def test_a_channel_that_reads_content_takes_new_and_changed_items_while_serving(name, past):
    def found(user):
        return named(past, taught(name).channel.recall(asking(past, user), 50))

    blue = logs.full_catalogue().set_index("item").loc["i85"].to_dict()
    logs.describe(past, "new", **blue)
    happen(past, ("fan", "i81"), ("fan", "i90"), ("critic", "i2"), ("critic", "i9"), ("early", "new"))
    assert ("new" in found("fan"), "new" in found("critic")) == (True, False)
    assert logs.share_in(2, [item for item in found("early") if item != "new"][:10]) >= 0.8
    if not type(brief(name)).ids:
        logs.describe(past, "i2", **blue)
        assert found("fan").count("i2") == 1


def test_every_channel_is_saved_and_answers_over_http_or_hands_over(tmp_path):
    names = [name for name, kind in built_ins("recall").items() if not kind.usual and not brief(name).searches]
    data = sw.load(logs.searches(), logs.full_catalogue())
    model = sw.train(data, effort="quick", recall="nearby", ranker="none", repeats=False, progress=False)
    sources = [*model.funnel.sources, *(taught(name).channel for name in names)]
    funnel = replace(model.funnel, sources=sources)
    Recommender(Trained.of(funnel, model.arms, model.past, data, model.trained.documents, model.trained.given)).save(
        tmp_path / "shop"
    )
    with serving(tmp_path / "shop") as client:
        cold = client.post("/v1/recommend", json={"user": "new"}).json()
        assert (cold["notes"], len(cold["items"])) == (["cold user", "fallback"], 10)
        client.post("/v1/events", json=[{"user": "new", "item": item} for item in ("i81", "i82")]).raise_for_status()
        warm = client.post("/v1/recommend", json={"user": "new"}).json()
    assert not warm["notes"]
    assert logs.share_in(2, [pick["item"] for pick in warm["items"]]) == 1
    assert {source for pick in warm["items"] for source in pick["sources"]} == {"nearby", *names}


@pytest.mark.parametrize("name", ["two-tower", "graphsage"])
def test_a_change_moves_only_its_item_once_and_leaves_its_popularity(name, past):
    channel, catalogue = taught(name).channel, logs.full_catalogue().set_index("item")

    def scores():
        found = channel.recall(asking(past, "u1"), 160)
        return pd.Series(found.scores, named(past, found)).sort_index()

    before = scores()
    for item in ("i40", "i79"):
        logs.describe(past, item, **catalogue.loc[item].to_dict())
    assert scores().equals(before)
    assert channel._late(past) is None
    logs.describe(past, "i159", price=1)
    moved = scores() - before
    assert moved.index[moved.abs() > 1e-4].tolist() == ["i159"]
    assert abs(moved["i159"]) < before.std()
    with patch.object(type(channel), "_embedded", side_effect=AssertionError):
        happen(past, ("other", "i3"))
        np.testing.assert_allclose(scores(), before + moved, atol=1e-5)
    logs.describe(past, "i159", price=10)
    assert scores().equals(before)
