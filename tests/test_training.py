"""Training is honest: nothing leaks, probabilities are true, and every stage earns its place."""

import tomllib

import logs
import numpy as np
import pandas as pd
import pytest
from logs import items_of, train

import slatewise as sw
from slatewise.features.computing import compute
from slatewise.metrics.probabilities import auc

ASKED = [f"u{number}" for number in range(30)] + ["stranger"]


def feeds(model):
    return model.recommend_for(ASKED).to_pylist()


def ndcg(model, system, segment="all"):
    return model.report["lists"]["systems"][system][segment]["ndcg"]["value"]


@pytest.fixture(scope="module")
def clicks():
    return train(logs.impression_rows(), logs.catalogue())


def test_the_funnel_beats_its_baselines_and_stages_only_lose_items(shop):
    assert ndcg(shop, "funnel") > 2 * max(ndcg(shop, "most popular ever"), ndcg(shop, "most popular of late"))
    surviving = [stage["wanted_surviving"]["value"] for stage in shop.report["lists"]["stages"].values()]
    assert surviving == sorted(surviving, reverse=True)
    assert surviving[-1] == shop.report["lists"]["systems"]["funnel"]["all"]["recall"]["value"]


def test_the_test_window_plays_no_part_in_any_choice():
    events = logs.purchases().sort_values("time")
    last = len(events) // 10
    altered = events.assign(item=[*events.item[:-last], *events.item[-last:][::-1]])
    first, second = (train(log, logs.catalogue()).report for log in (events, altered))
    assert (first["choices"], first["validation"]) == (second["choices"], second["validation"])
    assert first["lists"] != second["lists"]


def test_row_order_does_not_matter(shop):
    shuffled = logs.purchases().sample(frac=1, random_state=1), logs.catalogue().sample(frac=1, random_state=1)
    assert feeds(train(*shuffled, ranker="gbdt", repeats=False)) == feeds(shop)


def test_the_written_config_gives_the_same_model(shop, shop_directory):
    config = shop_directory / "slatewise.toml"
    again = sw.train(sw.load(logs.purchases(), logs.catalogue()), config, progress=False)
    assert feeds(again) == feeds(shop)
    assert tomllib.loads(again.trained.documents["slatewise.toml"]) == tomllib.loads(config.read_text())


def test_a_setting_the_user_gave_is_not_tuned():
    given = {"use": "item-cf", "half_life_events": 0.7, "weight": 0.3}
    chosen = train(logs.purchases(), recall=[given, "popular"], ranker="none").report["choices"]
    assert given.items() <= chosen["recall"][0].items()
    assert chosen["ranker"] == {"use": "none"}


def test_repeats_come_back_only_where_the_log_has_them():
    events = logs.purchases()
    for log, expected in ((events, True), (events.drop_duplicates(["user", "item"]), False)):
        model = train(log, ranker="none")
        assert bool(set(items_of(model.recommend("u1", 30))) & set(log.item[log.user == "u1"])) == expected
        assert model.report["choices"]["repeats"] == expected


def test_a_log_with_no_times_holds_out_each_users_last_row():
    model = train(logs.purchases(each=10).drop(columns="time"))
    assert model.report["windows"][-1]["events"] == model.report["lists"]["requests"]["warm"] == 400
    assert logs.share_in(1, items_of(model.recommend("u1"))) >= 0.8


def test_cold_users_are_their_own_segment():
    newcomers = pd.DataFrame({"user": [f"n{n}" for n in range(600)], "item": "i0", "time": logs.START + 101 * logs.DAY})
    model = train(pd.concat([logs.purchases(), newcomers]), ranker="none")
    assert model.report["lists"]["requests"]["cold"] == 600
    assert ndcg(model, "funnel", "cold") > ndcg(model, "fresh alone", "cold")


def test_impressions_teach_taste_and_scene(clicks):
    later = logs.impression_rows(seed=1).drop(columns="time")
    chances = clicks.score(later).to_pandas()
    assert list(chances) == ["click", "like"]
    assert auc(chances.click.to_numpy(), later.click.to_numpy()) > 0.72
    assert chances.mean().tolist() == pytest.approx(later[["click", "like"]].mean().tolist(), rel=0.12)
    assert chances.click[later.device == "phone"].mean() > 1.5 * chances.click[later.device == "desk"].mean()
    assert logs.share_in(3, items_of(clicks.recommend("u3"))) >= 0.8


def test_with_no_attributes_the_ranker_still_knows_taste_from_the_channels():
    assert (
        logs.share_in(3, items_of(train(logs.impression_rows(6_000), effort="standard", ranker="gbdt").recommend("u3")))
        >= 0.8
    )


def test_a_row_scores_the_same_alone_in_a_table_and_in_a_feed(clicks):
    feed = clicks.recommend("u3", context={"device": "phone"})
    rows = pd.DataFrame({"user": "u3", "item": items_of(feed), "device": "phone"})
    mixed = pd.concat([rows[::-1], rows.assign(user="nobody", item="nothing", device="watch")])
    chances = clicks.score(mixed).to_pandas()
    assert chances[:10].sum(axis=1).tolist()[::-1] == pytest.approx([pick.score for pick in feed], rel=1e-5)
    assert clicks.score(rows[:1]).to_pylist()[0] == pytest.approx(chances.iloc[9].to_dict())
    assert ((chances > 0) & (chances < 1)).all().all()


def test_an_outcome_column_is_not_used_and_random_labels_give_chance():
    events = logs.impression_rows(8_000, signal=False)
    report = train(events.assign(copy=events.click, play_time=events.click * 30), labels="click", ranker="gbdt").report
    assert {"copy", "play_time", "like"} <= set(report["data"]["events"]["left_out"])
    assert report["probabilities"]["click"]["gbdt"]["auc"]["value"] == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("ranker", ["gbdt", "wide-deep"])
def test_sampled_negatives_leave_the_probabilities_true(ranker):
    model = train(logs.impression_rows(12_000, rate=0.02), labels="click", ranker={"use": ranker, "negatives": 9})
    chances = model.score(logs.impression_rows(seed=1).drop(columns="time"))["click"].to_numpy()
    assert chances.mean() == pytest.approx(0.02, rel=0.15)


def test_with_no_impressions_chances_add_up_to_what_a_user_will_choose():
    events = logs.purchases(each=30)
    # Dealt out afresh within each group, or a user's count so far would tell how many events they have left.
    numbers = events.user.str[1:].astype(int) % 4 + 4 * np.random.default_rng(0).integers(0, 100, len(events))
    events = events.assign(user="u" + numbers.astype(str))
    window = events.sort_values("time")[-len(events) // 10 :].groupby("user").item.nunique().mean()
    everything = pd.DataFrame({"user": events.user.unique()}).merge(logs.catalogue().item, how="cross")
    chances = train(events, ranker="gbdt").score(everything)["interaction"].to_numpy()
    assert chances.sum() / 400 == pytest.approx(window, rel=0.2)


def test_a_ranker_that_adds_nothing_is_dropped():
    unlearnable = {"use": "gbdt", "trees": 1, "leaves": 2}
    model = train(logs.purchases(), ranker=unlearnable)
    assert model.funnel.ranks, "one that was asked for stays"
    assert any("kept as asked" in note for note in model.report["notes"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("slatewise.training.study.recipe_of", lambda *_: sw.rank.trees.Gbdt(trees=1, leaves=2))
        assert train(logs.purchases()).report["choices"]["ranker"] == {"use": "none"}


def test_value_weights_the_labels():
    model = train(logs.impression_rows(), value={"click": 0, "like": 5})
    feed = model.recommend("u1", 1, explain=True)
    assert feed[0].score == pytest.approx(5 * feed.explanation["items"][feed[0].item]["p(like)"])


def test_an_event_stream_predicts_its_actions():
    rows = logs.impression_rows().assign(request_id=lambda rows: rows.index // 5)
    acted = [rows[rows[name] == 1].assign(action=name, time=rows.time + 9) for name in ("click", "like")]
    report = train(pd.concat([rows.assign(action="impression"), *acted]).drop(columns=["click", "like"])).report
    assert list(report["probabilities"]) == ["click", "like"]
    assert 0.6 < report["probabilities"]["click"][report["ranker"]]["auc"]["value"] < 0.85


@pytest.mark.parametrize("rows", [1, 2, 5, 30, 200])
@pytest.mark.parametrize("log", ["purchases", "untimed", "impressions", "all clicks"])
def test_tiny_logs_give_a_model_that_answers(rows, log):
    events = logs.purchases() if log in ("purchases", "untimed") else logs.impression_rows(100, rate=0.3)
    events = events.drop(columns="time") if log == "untimed" else events
    events = events[:rows].assign(click=1, like=1) if log == "all clicks" else events[:rows].copy()
    if log == "impressions":
        events.loc[0, "click"] = 1
    assert set(items_of(train(events).recommend("stranger"))) <= set(events.item)
    assert len(train(events).recommend("stranger")) == min(10, events.item.nunique())


@pytest.mark.parametrize(
    ("events", "settings", "message"),
    [
        (logs.impression_rows(50).assign(click=0, like=0), {}, "never 1"),
        (logs.purchases(2), {"ranker": "gbdt"}, "too few events"),
        (logs.purchases(2), {"ranker": "gdbt"}, 'Did you mean "gbdt"'),
        (logs.purchases(2), {"ranker": {"use": "gbdt", "leafs": 3}}, "leafs: unknown key"),
        (logs.purchases(2), {"recall": "popular,popular"}, "twice"),
        (logs.purchases(2), {"recall": "similar-content"}, "needs an item table"),
        (logs.purchases(2), {"recall": "nowhere:Thing"}, "Cannot import"),
        (logs.purchases(2), {"filters": "os:getcwd"}, "subclass of Filter"),
        (logs.purchases(2), {"value": {"like": 2}}, 'no label to value "like"'),
        (logs.purchases(2), {"efort": "quick"}, "efort: unknown key"),
    ],
)
def test_what_cannot_be_trained_gets_a_plain_message(events, settings, message):
    with pytest.raises(sw.InputError, match=message):
        train(events, **settings)


@pytest.mark.parametrize("ranker", ["gbdt", "wide-deep"])
def test_dirty_numbers_reach_no_score(ranker):
    events = logs.purchases()
    dirt = np.resize([np.nan, np.inf, 1e12, -np.inf, 1e300, 3], len(events))
    model = train(events.assign(price=dirt, rating=dirt), logs.catalogue().assign(size=dirt[:160]), ranker=ranker)
    assert np.isfinite(model.recommend_for(ASKED)["score"].to_numpy()).all()
    assert not model.recommend("u1").notes


def test_a_clicked_row_stamped_with_its_clicks_time_does_not_give_the_label_away():
    events = logs.impression_rows(8_000, signal=False).drop(columns="like")
    late = events.assign(time=events.time + events.click * np.random.default_rng(0).integers(3, 60, len(events)))
    assert train(late, ranker="gbdt").report["probabilities"]["click"]["gbdt"]["auc"]["value"] < 0.55


@pytest.mark.parametrize("form", ["clicks logged first", "no times"])
def test_a_stream_with_no_request_ids_keeps_its_click_rate(form):
    rows = logs.impression_rows(signal=False)
    clicked = rows[rows.click == 1].assign(action="click", time=rows.time + (2 if form == "no times" else -2))
    stream = pd.concat([rows.assign(action="impression"), clicked]).drop(columns=["click", "like"]).sort_values("time")
    model = train(stream.drop(columns="time") if form == "no times" else stream, ranker="gbdt")
    assert model.score(rows.drop(columns="time"))["click"].to_numpy().mean() == pytest.approx(0.15, rel=0.15)
    assert model.report["probabilities"]["click"]["gbdt"]["auc"]["value"] < 0.56


def test_clicks_without_impressions_leave_the_crowds_rates_alone(clicks):
    model = sw.Recommender(clicks.trained)
    model.observe_many({"user": f"c{number}", "item": "i5", "action": "click"} for number in range(300))
    rates = []
    for past in (clicks.past, model.past):
        item = sw.Candidates.from_lists([{past.items.code("i5"): 0}])
        rates.append(compute(logs.asking(past, "u1"), item, model.funnel.ranker.plan).columns["item:click rate"])
    assert rates[0] == pytest.approx(rates[1])


def test_trees_give_probabilities_that_compare_between_users():
    keen = logs.purchases(200, each=60, seed=1).assign(user=lambda rows: "k" + rows.user)
    model = train(pd.concat([logs.purchases(each=10), keen]), ranker="gbdt")
    own_items = logs.catalogue().item[: logs.PER_GROUP]
    users = (pd.DataFrame({"user": [f"{kind}{n}" for n in range(0, 200, 4)]}) for kind in ("ku", "u"))
    often, seldom = (model.score(some.merge(own_items, how="cross"))["interaction"].to_numpy().mean() for some in users)
    assert often > 1.5 * seldom


def test_a_ranker_works_out_only_the_features_that_it_is_given():
    def ranker(*features):
        return logs.train(
            logs.purchases(), recall="popular", ranker={"use": "gbdt", "features": features}
        ).funnel.ranker

    narrow = ranker("popularity", "distance")
    assert narrow.plan.only == ["popularity", "distance"]
    assert {name.partition(":")[0] for name in narrow.numbers} == {"item"}
    with pytest.raises(sw.InputError, match='no features in "distance"'):
        ranker("distance")
