"""Several objectives, from the log to the feed: late labels, amounts, noise, and a value that can change."""

import tomllib

import logs
import numpy as np
import pandas as pd
import pytest
from logs import DAY, items_of, train

import slatewise as sw
from slatewise.core.settings import Noise
from slatewise.rank.value import parsed
from slatewise.training.logged import Logged


@pytest.fixture(scope="module")
def opposed():
    """Cheap items are clicked more, and dear ones bought more."""
    rows, random = logs.impression_rows(5_000, signal=False), np.random.default_rng(1)
    dear = rows.item.str[1:].astype(int) % 10 >= 5
    rows["click"] = (random.random(len(rows)) < np.where(dear, 0.15, 0.4)).astype(int)
    rows["purchase"] = rows.click * (random.random(len(rows)) < np.where(dear, 0.8, 0.02))
    arms = {"usual": {}, "own": {"value": "click"}}
    return train(
        rows.drop(columns="like"),
        logs.catalogue(),
        ranker={"use": "esmm", "body": "deepfm"},
        value="click",
        experiment={"name": "values", "arms": arms},
    )


def dear_share(feed):
    return np.mean([int(item[1:]) % 10 >= 5 for item in items_of(feed)])


def user_in(model, arm):
    return next(user for user in model.past.users.names if model.arms.of(user) == arm)


def test_a_requests_value_reorders_its_feed_and_no_other(opposed):
    assert dear_share(opposed.recommend("u1")) == 0
    assert dear_share(opposed.recommend("u1", value="click + 5 x purchase")) == 1
    assert dear_share(opposed.recommend("u1", value={"click": 0, "purchase": 1})) == 1
    assert dear_share(opposed.recommend("u1")) == 0


def test_a_formula_reads_an_items_numbers(opposed):
    feed = opposed.recommend("u1", 1, value="Purchase * price ^ 2 - click / 4", explain=True)
    chances, price = feed.explanation["items"][feed[0].item], 1 + int(feed[0].item[1:]) % 10
    assert feed[0].score == pytest.approx(chances["p(purchase)"] * price**2 - chances["p(click)"] / 4)


def test_revalue_publishes_a_version_and_keeps_live_events_and_an_arms_own_value(opposed, cli, tmp_path):
    opposed.save(tmp_path / "shop")
    sw.open(tmp_path / "shop").observe("u1", "i1", "click")
    assert cli("revalue", "shop", "click + 5 * purchase").returncode == 0
    model = sw.open(tmp_path / "shop")
    assert [dear_share(model.recommend(user_in(model, arm))) for arm in ("usual", "own")] == [1, 0]
    assert (model.stats()["live_events"], model.trained.version != opposed.trained.version) == (1, True)
    assert tomllib.loads((tmp_path / "shop" / "slatewise.toml").read_text())["value"] == "click + 5 * purchase"
    refused = cli("revalue", "shop", "click + 5 * purchse")
    assert (refused.returncode, 'Did you mean "purchase"' in refused.stderr) == (2, True)


def test_the_written_config_holds_the_chain_that_was_found(opposed):
    assert opposed.report["choices"]["ranker"]["follows"] == {"purchase": "click"}


@pytest.mark.parametrize(
    "text",
    ["", "5", "click +", "click(1)", "click.real", "[click]", "'a' * click", "click # 5", "click < 1", "1j * click"],
)
def test_only_arithmetic_is_a_formula(text):
    with pytest.raises(sw.InputError, match="is not a formula"):
        parsed(text)


def test_a_formula_never_gives_a_score_that_is_not_finite():
    values = parsed("return / click + 9 ^ 9 ^ 9 * click").evaluate(lambda name: np.array([0.0, 1.0]))
    assert np.isfinite(values.astype(np.float32)).all()


def late_purchases(delay_days, request_ids=True):
    """A tenth of the impressions lead to a purchase, which is logged only if it comes before the log ends."""
    rows, random = logs.impression_rows(6_000, signal=False).drop(columns=["click", "like"]), np.random.default_rng(1)
    rows = rows.assign(request_id=rows.index // 5) if request_ids else rows
    bought = rows[random.random(len(rows)) < 0.1]
    bought = bought.assign(action="purchase", time=bought.time + random.integers(1, delay_days * DAY, len(bought)))
    return pd.concat([rows.assign(action="impression"), bought[bought.time < rows.time.max()]])


def mean_chance(model):
    return model.score(logs.impression_rows(500, seed=1).drop(columns="time"))["purchase"].to_numpy().mean()


def test_a_late_label_is_waited_for_so_its_rate_is_true():
    waited, hasty = (train(late_purchases(3), ranker="none", wait_days=days) for days in ({}, {"purchase": 0}))
    assert waited.report["choices"]["wait_days"]["purchase"] == pytest.approx(2.8, abs=0.2)
    assert mean_chance(waited) == pytest.approx(0.1, rel=0.06)
    assert mean_chance(hasty) < 0.085


def test_a_wait_finds_impressions_further_back_than_a_day():
    model = train(late_purchases(3, request_ids=False), ranker="none")
    assert mean_chance(model) == pytest.approx(0.1, rel=0.08)
    with pytest.raises(sw.InputError, match="nothing to measure"):
        train(late_purchases(3), wait_days={"purchase": 30})


def test_late_labels_in_the_test_window_play_no_part_in_any_choice():
    events = late_purchases(3).sort_values("time")
    last = len(events) // 11
    altered = events.assign(item=[*events.item[:-last], *events.item[-last:][::-1]])
    first, second = (train(log, ranker="gbdt").report for log in (events, altered))
    assert (first["choices"], first["validation"]) == (second["choices"], second["validation"])


def watched(seed=0):
    """Seconds, with a mean of 60 on a phone and 10 elsewhere, and half of them 0."""
    rows, random = logs.impression_rows(4_000, seed=seed).drop(columns="like"), np.random.default_rng(seed + 1)
    seconds = random.exponential(np.where(rows.device == "phone", 120, 20)) * random.integers(0, 2, len(rows))
    return rows.assign(watch_time=seconds.round(1))


@pytest.mark.parametrize(
    ("ranker", "labels"), [("gbdt", ["watch_time"]), ({"use": "mmoe", "negatives": 2}, ["click", "watch_time"])]
)
def test_an_amount_is_predicted_as_its_mean(ranker, labels):
    model, asked = train(watched(), labels=labels, ranker=ranker), watched(1).drop(columns="time")
    predicted = model.score(asked).to_pandas().watch_time.groupby(asked.device).mean()
    assert predicted.to_dict() == pytest.approx({"phone": 60, "desk": 10}, rel=0.25)
    assert predicted.mean() == pytest.approx(35, rel=0.1)
    assert model.report["amounts"]["watch_time"][model.report["ranker"]]["explained"]["value"] > 0.05
    assert "How well watch_time is predicted" in model.trained.documents["report.html"]
    assert len(model.recommend("u1")) == 10


def test_a_stream_may_hold_an_amount_in_a_column():
    rows = watched().assign(request_id=lambda rows: rows.index // 5)
    clicks = rows[rows.click == 1].assign(action="click", time=rows.time + 5)
    stream = pd.concat([rows.assign(action="impression", watch_time=None), clicks]).drop(columns="click")
    predicted = train(stream, labels=["click", "watch_time"]).score(watched(1).drop(columns="time")).to_pandas()
    assert predicted.mean().tolist() == pytest.approx([0.15, clicks.watch_time.sum() / len(rows)], rel=0.2)


def test_an_amount_is_no_sign_of_interest():
    past = logs.past_from(watched(), labels=["click", "watch_time"])
    assert len(past.engagements()) == watched().click.sum()


def test_only_a_valued_action_beside_impressions_is_an_amount():
    events = logs.purchases(50).assign(action=np.resize(["watch_time"] * 9 + ["like"], 700), value=30)
    model = train(events, ranker="none")
    model.observe("visitor", "i1", "watch_time", value=5)
    assert model.recommend("visitor").notes == []
    assert len(model.past.engagements()) == 701
    rows = logs.impression_rows(50).assign(played_30_seconds=np.resize(["yes", "no"], 250))
    assert len(logs.past_from(rows, labels="played_30_seconds").engagements()) == 125


def test_a_value_keeps_a_ranker_and_an_arm_may_rank_the_whole_longlist():
    assert train(logs.impression_rows(signal=False), value="like").funnel.ranks
    arms = {"all": {"shortlist": 500}, "cut": {"preranker": "two-tower"}}
    assert train(logs.impression_rows(600), experiment={"name": "cuts", "arms": arms}).arms.funnels["cut"].preranker


def removed(events, labels=("click",), **noise):
    past = logs.past_from(events, labels=labels)
    return Logged.of(past, past.now, list(labels), {}, Noise(**noise)).removed


def test_duplicates_and_bots_are_removed_and_counted():
    rows = logs.impression_rows(2_000).drop_duplicates(["user", "item", "time"])
    clicker = rows[:150].assign(user="clicker", click=1)
    crawler = rows[:1_900].assign(user="crawler", click=0, time=logs.START // 3_600 * 3_600 + np.arange(1_900))
    scroller = rows[:150].assign(user="scroller", time=logs.START + np.arange(150) / 100)
    assert removed(pd.concat([rows, scroller])) == {}
    noisy = pd.concat([rows, rows[:40], clicker, crawler])
    assert removed(noisy) == {"duplicates": 40, "shown to bots": 2_050}
    assert removed(noisy, duplicates=False, bots=False) == {}
    assert removed(rows.assign(time=rows.time // DAY * DAY)) == {}, "an item may well be shown twice on one date"


def test_accidental_clicks_are_too_fast_or_too_brief():
    rows = logs.impression_rows(1_000).drop_duplicates(["user", "item", "time"])
    clicks = rows[rows.click == 1].assign(action="click")

    def stream(delays):
        events = pd.concat([rows.assign(action="impression"), clicks.assign(time=clicks.time + delays)])
        return events.drop(columns=["click", "like"])

    assert removed(stream(np.where(np.arange(len(clicks)) < 20, 0.1, 5))) == {"accidental clicks": 20}
    assert removed(stream(0.1)) == {}, "then it is how the log is stamped"
    brief = rows.assign(dwell=np.where(np.arange(len(rows)) % 2, 1, 30))
    expected = {"accidental clicks": ((brief.click == 1) & (brief.dwell == 1)).sum()}
    assert removed(brief, ("click", "dwell"), least={"dwell": 2}) == expected


def test_a_weight_column_makes_rows_count_more():
    rows = logs.impression_rows(4_000, signal=False, rate=0.2)
    model = train(rows.assign(sample_weight=np.where(rows.click, 4, 1)), labels="click", ranker="gbdt")
    assert model.score(rows.drop(columns="time"))["click"].to_numpy().mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ranker": {"use": "mmoe", "body": "gbdt"}}, "nothing for mmoe to build on"),
        ({"ranker": {"use": "mmoe", "body": "ple"}}, "ple and mmoe do the same job"),
        ({"ranker": {"use": "mmoe", "body": {"use": "dcn", "epochs": 3}}}, "not to its body"),
        ({"ranker": {"use": "dnn", "pareto": {"click": 0.7, "like": 0.7}}}, "more than 1"),
        ({"ranker": {"use": "dnn", "weights": {"cart": 2}}}, 'no label to weigh "cart"'),
        ({"ranker": {"use": "dnn", "batch": 60_000}}, "50000"),
        ({"ranker": {"use": "enas", "structure": [["mlp", 0, 1]]}}, "can read only"),
        ({"value": "click * price"}, 'no label or item number to value "price"'),
        ({"value": "click / 0"}, "the same for every item"),
        ({"wait_days": {"cart": 1}}, "no label to wait for"),
        ({"ranker": {"use": "deepfm", "optimiser": "sgd", "learning_rate": 1e4}}, "Lower its learning_rate"),
        ({"preranker": "cold", "ranker": "none"}, "learns from the ranker"),
        ({"preranker": "cold", "longlist": 50}, "Make longlist the larger"),
    ],
)
def test_settings_that_do_not_fit_get_a_plain_message(settings, message):
    with pytest.raises(sw.InputError, match=message):
        train(logs.impression_rows(300), **settings)
