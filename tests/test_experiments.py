"""Dealing users to arms, and reading what they did."""

import json
import shutil
import time
from collections import Counter

import logs
import numpy as np
import pytest
from logs import items_of, train
from servers import serving

import slatewise as sw
from slatewise.experiments.activity import Activity
from slatewise.experiments.analysis import compare, differs
from slatewise.funnel.arms import Arms, bucket
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.world import World

USERS = [f"u{number}" for number in range(20_000)]
HALVES = {"a": 1, "b": 1}


def test_users_are_dealt_by_share_stably_and_anew_for_each_experiment():
    first, second = ([Arms(name, {"a": 1, "b": 3}).of(user) for user in USERS] for name in ("one", "two"))
    assert first.count("a") / len(USERS) == pytest.approx(0.25, abs=0.01)
    assert Counter(zip(first, second, strict=True))["a", "a"] / len(USERS) == pytest.approx(0.0625, abs=0.006)
    assert [bucket("one", "u0"), bucket("one", "商品")] == [568, 6135], "or an upgrade would move users between arms"
    assert Arms("one", HALVES).of(None) == ""


@pytest.fixture(scope="module")
def shoppers():
    """Displays, clicks, purchases and revenue of simulated users, whose pages are far from independent."""
    world = World(Blueprint(users=3_000, items=2_400, days=14))
    totals = np.zeros((4, 3_000))
    for one in world.live(14):
        paid = np.where(one.response.bought, world.goods.price(one.page, one.visits.day), 0)
        totals[:, one.visits.users] += np.sum([one.page >= 0, one.response.clicked, one.response.bought, paid], axis=2)
    return totals[:, totals[0] > 0]


def test_a_a_tests_flag_about_one_in_twenty_where_counting_pages_flags_far_more(shoppers):
    flagged, naive, mismatches = Counter(), 0, []
    for trial in range(1_000):
        arms = np.array([bucket(f"trial {trial}", user) >= 5_000 for user in USERS[: shoppers.shape[1]]], int)
        results = compare(Activity(arms, *shoppers), HALVES)
        flagged.update(rate for rate, lift in results["arms"]["b"]["lifts"].items() if differs(lift))
        mismatches.append(results["sample_ratio"]["p_value"] < 0.05)
        displays, clicks = (np.bincount(arms, values) for values in shoppers[:2])
        rates = clicks / displays
        naive += abs(np.diff(rates)[0]) > 1.96 * np.sqrt((rates * (1 - rates) / displays).sum())
    assert len(flagged) == 6
    assert all(30 <= count <= 72 for count in [*flagged.values(), sum(mismatches)]), flagged
    assert naive > 150


def test_intervals_cover_a_true_lift_and_lost_users_are_noticed(shoppers):
    covered, random = 0, np.random.default_rng(0)
    for _ in range(400):
        arms = (random.random(shoppers.shape[1]) < 0.25) * 1
        displays, clicks, purchases, revenue = shoppers
        results = compare(Activity(arms, displays, clicks * (1 + 0.3 * arms), purchases, revenue), {"a": 3, "b": 1})
        lift = results["arms"]["b"]["lifts"]["ctr"]
        covered += lift["low"] <= 0.3 <= lift["high"]
    assert (covered / 400, differs(lift), results["sample_ratio"]["mismatch"]) == (
        pytest.approx(0.95, abs=0.03),
        True,
        False,
    )
    assert compare(Activity(arms, *shoppers), {"a": 2, "b": 1})["sample_ratio"]["mismatch"]


@pytest.fixture(scope="module")
def trained():
    arms = {
        "as is": {},
        "cheap": {
            "filters": [{"use": "where", "conditions": {"price": {"max": 2}}}],
            "recall": "popular",
            "ranker": "none",
        },
        "linear": {"ranker": "lr", "value": {"interaction": 100}},
    }
    return train(
        logs.purchases(), logs.catalogue(), ranker="gbdt", repeats=False, experiment={"name": "x", "arms": arms}
    ).trained


@pytest.fixture
def model(trained, tmp_path):
    sw.Recommender(trained).save(tmp_path / "shop")
    return sw.open(tmp_path / "shop")


def members(model, arm, count):
    return [user for user in USERS[:400] if model.arms.of(user) == arm][:count]


def test_each_arm_is_its_own_funnel_through_every_interface(model, shop):
    (plain,), (thrifty,), (linear,) = (members(model, arm, 1) for arm in model.arms.shares)
    feeds = [model.recommend(user, explain=True) for user in (plain, thrifty, linear)]
    assert [feed.arm for feed in (*feeds, model.recommend())] == ["as is", "cheap", "linear", None]
    assert feeds[0].items == shop.recommend(plain).items
    assert {item[-1] for item in items_of(feeds[1])} == {"0", "1"}
    assert list(feeds[1].explanation["channels"]) == ["popular", "fallback"]
    assert "lr" in feeds[2].explanation["milliseconds"]
    assert feeds[2][0].score == pytest.approx(100 * feeds[2].explanation["items"][feeds[2][0].item]["p(interaction)"])
    together = model.recommend_for([linear, plain, thrifty])["item"].to_pylist()
    assert together == [item for feed in (feeds[2], *feeds[:2]) for item in items_of(feed)]


def test_the_figures_count_what_they_say(model, cli):
    (keen, idle, buyer), (other,) = members(model, "as is", 3), members(model, "cheap", 1)
    model.observe(idle, "i1", "purchase")  # before their first page
    first, second, *_ = (
        model.recommend(user, k) for user, k in ((keen, 10), (keen, 5), (idle, 3), (buyer, 2), (other, 4))
    )
    on_first = {"user": keen, "item": first[0].item, "request_id": first.request_id}
    model.observe_many([on_first | {"action": action} for action in ("impression", "click", "click", "cart")])
    model.observe_many([on_first | {"action": "Order placed", "value": 20}, {"user": keen, "item": second[1].item}])
    model.observe(keen, first[9].item, "dislike")
    model.observe(buyer, "i159", "purchase")  # never shown, and at its price of 10
    model.observe(keen, first[1].item, "purchase", time=time.time() - 3_600)  # sent late, from before the page
    model.observe("never served", "i1", "purchase")
    results = json.loads(cli("experiment", "shop", "--json").stdout)
    assert results == sw.experiment(model)
    ours = results["arms"]["as is"]
    assert ours["totals"] == {"pv": 20, "pv_click": 2, "uv": 3, "uv_click": 1, "purchases": 2, "revenue": 30}
    rates = [ours["rates"][rate]["value"] for rate in ("uv_ctr", "ctr", "conversion", "revenue_per_user")]
    assert rates == pytest.approx([1 / 3, 0.1, 2 / 3, 10], abs=1e-5)
    assert [results["arms"][arm]["totals"]["pv"] for arm in ("cheap", "linear")] == [4, 0]
    printed = cli("experiment", "shop").stdout
    assert ("33.33%" in printed, "too few users" in printed, "*" in printed.partition("zero")[2]) == (True, True, False)


def test_users_whose_arm_changed_are_left_out_and_another_name_starts_afresh(model, tmp_path):
    before = [model.recommend(user).arm for user in USERS[:60]]
    for name, users in (("x", 60), ("y", 0)):
        train(logs.purchases(), ranker="none", experiment={"name": name, "arms": {"as is": {}, "cheap": {}}}).save(
            tmp_path / "shop"
        )
        model = sw.open(tmp_path / "shop")
        moved = sum(model.recommend(user).arm != arm for user, arm in zip(USERS[:users], before, strict=False))
        results = sw.experiment(model)
        assert (results["left_out"], sum(arm["totals"]["uv"] for arm in results["arms"].values())) == (
            moved,
            users - moved,
        )


def test_an_arms_bandit_learns_from_its_own_pages(tmp_path):
    experiment = {"name": "x", "arms": {"a": {}, "b": {}}}
    model = train(logs.purchases(), logs.mixed_catalogue(), ranker="none", layout="imab", experiment=experiment)
    served = Counter(model.recommend(user, 1).arm for user in USERS[:30])
    model.catch_up()
    assert {arm: counts.totals[-1].sum() for arm, counts in model.past.responses.items()} == {"": 30, **served}
    model.save(tmp_path)
    train(
        logs.purchases(), logs.mixed_catalogue(), ranker="none", layout="imab", experiment=experiment | {"name": "y"}
    ).save(tmp_path)
    renamed = sw.open(tmp_path)
    renamed.catch_up()
    assert list(renamed.past.responses) == [""]


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"layout": "imab"}, 'Arm "b".*type'),
        ({"value": {"like": 2}}, "like"),
        ({"seed": 2}, "unknown key"),
        ({"share": 0}, "share"),
    ],
)
def test_a_mistake_in_an_arm_is_named(arm, message):
    with pytest.raises(sw.InputError, match=message):
        train(logs.purchases(), experiment={"name": "x", "arms": {"a": {}, "b": arm}})


def test_a_world_plays_the_same_in_process_and_over_http(market, cli, tmp_path):
    shutil.copytree(market / "shop", tmp_path / "shop")
    flags = "experiment", "shop", "--world", market / "world", "--days", 2, "--json"
    here = json.loads(cli(*flags).stdout)
    assert sw.experiment(sw.open(tmp_path / "shop"))["arms"]["learnt"]["totals"]["pv"] == 0, "a scratch copy played"
    with serving(tmp_path / "shop") as client:
        there = json.loads(cli(*flags, "--url", client.base_url).stdout)
        again = cli(*flags, "--url", client.base_url)
    assert here == there == json.loads(cli("experiment", "shop", "--json").stdout)
    assert here["simulated"]
    assert (again.returncode, "already holds live events" in again.stderr) == (2, True)
    assert here["arms"]["articles"]["lifts"]["ctr"]["high"] < 0


def test_one_command_simulates_trains_and_compares(cli, tmp_path):
    (tmp_path / "light.toml").write_text('recall = ["popular", "query"]\nranker = "none"')
    printed = cli("experiment", "--layout", "fixed,thompson", "--config", "light.toml", "--days", 2).stdout.splitlines()
    assert printed[0] == 'Experiment "layouts", on simulated users'
    assert printed[1].split()[:9] == ["pv", "pv", "click", "uv", "uv", "click", "uv", "CTR", "CTR"]
    assert [line.split()[0] for line in printed[2:4]] == ["fixed", "thompson"]
    assert printed[-1].startswith("Sample ratio: as planned")
