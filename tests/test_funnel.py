"""A trained model in use: live events, filters, paging and plug-ins."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import apsw
import logs
import numpy as np
import pandas as pd
import plugins
import pytest
from logs import items_of, share_in, train

import slatewise as sw

USERS = [f"u{number}" for number in range(40)]


def test_opposite_users_get_different_lists_and_fallbacks_are_counted(shop):
    assert share_in(0, items_of(shop.recommend("u0"))) >= 0.9
    assert share_in(1, items_of(shop.recommend("u1"))) >= 0.9
    assert shop.recommend("stranger").notes == shop.recommend().notes == ["cold user"]
    assert shop.stats()["fallback_share"] == 0.5


def test_two_clicks_lean_a_new_users_feed(shop):
    assert share_in(2, items_of(shop.recommend("new"))) <= 0.5
    shop.observe("new", "i81", "click")
    shop.observe("new", "i85", "click")
    feed = items_of(shop.recommend("new"))
    assert share_in(2, feed) >= 0.8
    assert not {"i81", "i85"} & set(feed)


def test_an_event_today_with_unknown_everything_harms_no_one(shop):
    before = [items_of(shop.recommend(user)) for user in USERS]
    shop.observe("who", "what", "how", context={"country": "Atlantis", "mood": 3})
    after = [items_of(shop.recommend(user)) for user in USERS]
    assert np.mean([len(set(old) & set(new)) for old, new in zip(before, after, strict=True)]) > 9
    assert not any("what" in feed for feed in after)
    feed = shop.recommend("who", context={"Country": "Mu"}, query="dress")
    assert feed.notes == ["unknown Country", "no match"]
    assert np.isfinite([pick.score for pick in feed]).sum() == 10


def test_a_new_item_can_be_shown_without_retraining(shop):
    shop.update_items([{"item": "new", "title": "green thing", "category": "green", "tags": "odd|thing", "type": "ad"}])
    (pick,) = [pick for pick in shop.recommend("u1", 100) if pick.item == "new"]
    assert {"fresh", "similar-content"} <= set(pick.sources)
    assert pick.type == "ad"


@pytest.mark.parametrize("key", ["hidden", "Hidden"])
def test_a_hidden_item_is_gone_from_every_path_until_it_is_shown_again(shop, key):
    best = shop.recommend("u1")[0].item
    shop.update_items([{"item": best, key: True}])
    assert best not in items_of(shop.recommend("u1", 1_000)) + items_of(shop.recommend("stranger", 1_000))
    assert best not in shop.recommend_for(USERS, 200)["item"].to_pylist()
    shop.update_items([{"item": best, "hidden": False}])
    assert shop.recommend("u1")[0].item == best


def test_a_disliked_item_stays_away_where_others_come_back():
    model = train(logs.purchases(), ranker="none", repeats=True)
    best = model.recommend("u1")[0].item
    model.observe("u1", best, "dislike")
    assert best not in items_of(model.recommend("u1", 200))
    model.observe("u1", best, "purchase")
    assert best in items_of(model.recommend("u1"))


def test_a_narrow_filter_finds_its_three_among_ten_thousand(shop):
    shop.update_items([{"item": f"x{n}", "aisle": "rare" if n in (5, 50, 500) else "plain"} for n in range(10_000)])
    feed = shop.recommend("u1", filter={"aisle": "rare"})
    assert sorted(items_of(feed)) == ["x5", "x50", "x500"]
    assert "fallback" in feed.notes


def test_filters_by_value_list_tag_and_range(shop):
    conditions = {"Category": ["red", "blue", "plaid"], "tags": "odd", "price": {"min": 2, "max": 4}}
    expected = logs.catalogue().query("category in ('red', 'blue') and price in (2, 4)").item
    assert sorted(items_of(shop.recommend(k=100, filter=conditions))) == sorted(expected)
    assert not shop.recommend(filter={"category": "plaid"})


def test_paging_has_no_repeat_and_no_gap_with_clicks_between(shop):
    pages, cursor, excluded = [], None, [f"i{number}" for number in range(25, 160)]
    for _ in range(3):
        feed = shop.recommend("new", exclude=excluded, cursor=cursor)
        shop.observe("new", feed[0].item)
        pages, cursor = [*pages, feed], feed.cursor
    assert ([len(page) for page in pages], cursor) == ([10, 10, 5], None)
    assert {pick.item for page in pages for pick in page} == {f"i{number}" for number in range(25)}
    assert [pick.slot for page in pages for pick in page] == list(range(25))


def test_an_event_id_counts_once(shop):
    event = {"id": 1, "user": "new", "item": "i1"}
    assert [shop.observe_many([event, event]), shop.observe_many([event | {"id": "1"}])] == [1, 0]
    assert shop.stats()["live_events"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda shop: shop.recommend("u1", k=0), "k: .*greater"),
        (lambda shop: shop.recommend(1.5), "user"),
        (lambda shop: shop.recommend("u1", colour="red"), "colour: unknown key"),
        (lambda shop: shop.recommend("u1", cursor="abc"), "cursor"),
        (lambda shop: shop.recommend("u1", filter={"prise": 1}), 'Did you mean "price"'),
        (lambda shop: shop.recommend("u1", filter={"category": {"min": 1}}), "does not fit"),
        (lambda shop: shop.recommend("u1", query="\ud800"), "query"),
        (lambda shop: shop.observe("u1", "i1", query="x" * 1_001), "query"),
        (lambda shop: shop.observe("u1", ""), "item"),
        (lambda shop: shop.observe("u1", "i1", time="2999-01-01"), "in the future"),
        (lambda shop: shop.observe("u1", "i1", time="yesterday"), "time"),
        (lambda shop: shop.observe_many([{"user": "u", "item": "i1"}, {"user": "u"}]), r"1\.item"),
        (lambda shop: shop.update_items([{"item": "i1", "price": "cheap"}]), "price: this holds a number"),
        (lambda shop: shop.update_items([{"item": "i1", "Hidden": "maybe"}]), "(?i)hidden"),
        (lambda shop: shop.update_items([{"item": "i1", "price": float("nan")}]), "price"),
        (lambda shop: shop.score(pd.DataFrame({"user": ["u1"]})), "no item column"),
    ],
)
def test_bad_calls_are_refused_and_record_nothing(shop, call, message):
    with pytest.raises(sw.InputError, match=message):
        call(shop)
    assert not list(shop.journal)


def test_empty_tables_get_empty_answers(shop):
    assert len(shop.recommend_for([])) == len(shop.score(pd.DataFrame({"user": [], "item": []}))) == 0


def test_threads_can_share_a_model(shop):
    def visit(number):
        shop.observe(f"t{number}", f"i{number}")
        return items_of(shop.recommend(f"t{number}"))

    with ThreadPoolExecutor(8) as pool:
        feeds = list(pool.map(visit, range(100)))
    assert all(len(feed) == 10 and f"i{number}" not in feed for number, feed in enumerate(feeds))
    assert shop.stats()["live_events"] == 100


def test_a_users_stages_are_fitted_saved_and_run(tmp_path):
    stages = {"filters": [plugins.Affordable(most=3)], "scorers": "plugins:ByPrice", "layout": "plugins:Reversed"}
    train(logs.purchases(), logs.catalogue(), recall="plugins:Cheapest", ranker="none", **stages).save(tmp_path)
    feed = sw.open(tmp_path).recommend(k=48)
    assert [pick.score for pick in feed] == [1] * 16 + [2] * 16 + [3] * 16
    assert feed[0].sources == ["cheapest"]


def test_a_users_network_block_is_trained_and_exported():
    model = train(logs.purchases(), logs.catalogue(), ranker="plugins:Gated")
    assert model.report["choices"]["ranker"]["use"] == "plugins:Gated"
    assert share_in(1, items_of(model.recommend("u1"))) >= 0.8


@pytest.mark.parametrize("role", ["sources", "scorers", "arrangers"])
def test_a_failed_stage_degrades_the_answer_and_is_counted(shop, role):
    healthy = items_of(shop.recommend("u1"))
    shop.funnel = replace(shop.funnel, **{role: [*getattr(shop.funnel, role), plugins.Broken()]})
    feed = shop.recommend("u1")
    assert (items_of(feed), feed.notes, shop.stats()["failures"]) == (healthy, ["Broken failed"], {"Broken": 1})


def test_a_failed_filter_fails_the_request(shop):
    shop.funnel = replace(shop.funnel, filters=[plugins.Broken()])
    with pytest.raises(RuntimeError, match="down"):
        shop.recommend("u1")


def test_an_explanation_accounts_for_every_candidate(shop):
    feed = shop.recommend("u1", filter={"tags": "odd"}, explain=True)
    stages, dropped = feed.explanation["stages"], feed.explanation["dropped"]
    assert stages["recalled"] - sum(dropped.values()) == stages["filtered"]
    assert dropped["where"] > 0
    assert all(f"{source} rank" in feed.explanation["items"][feed[0].item] for source in feed[0].sources)


def test_impressions_do_not_move_a_ranker_that_learnt_without_them():
    model = train(logs.purchases(each=40), ranker="gbdt")
    before, last = model.recommend("u1", 100), model.past.now - 1
    model.observe_many({"user": "u1", "item": pick.item, "action": "impression", "time": last} for pick in before)
    assert model.recommend("u1", 100).items == before.items


@pytest.mark.parametrize("ranker", ["none", "gbdt"])
def test_bare_new_items_do_not_take_over_a_strangers_feed(ranker):
    model = train(logs.purchases(each=60), ranker=ranker)
    model.update_items({"item": f"x{number}"} for number in range(12))
    model.observe("someone", "mistyped")
    assert set(items_of(model.recommend())) <= set(logs.purchases(each=60).item.value_counts().index[:30])


def test_one_fast_clock_does_not_move_now(shop):
    shop.observe("early", "i1", time=time.time() + 80_000)
    shop.observe("other", "i1")
    shop.catch_up()
    assert shop.past.now / 1e6 < time.time() + 1


@pytest.mark.parametrize("action", ["click", "like"])
def test_a_dislike_wins_over_interest_at_the_same_moment(action):
    past = logs.past_from([("u", "a", 5, action), ("u", "a", 5, "dislike")], columns=("user", "item", "time", "action"))
    assert logs.asking(past, "u").excluded.indices.tolist() == [0]


def test_catalogue_rows_dated_after_the_log_are_in_force_and_give_way_to_changes():
    late = logs.START + 200 * logs.DAY
    items = pd.DataFrame({"item": ["i0", "i0", "i1", "i1"], "updated_at": [1, late] * 2, "hidden": [0, 1, 1, 0]})
    model = train(logs.purchases(), items, ranker="none")
    assert {"i0", "i1"} & set(items_of(model.recommend(k=200))) == {"i1"}
    model.update_items([{"item": "i1", "hidden": True}])
    model.observe("someone", "i5")
    assert not {"i0", "i1"} & set(items_of(model.recommend(k=200)))


def test_filters_know_default_values_and_tags_written_with_commas(shop):
    assert len(shop.recommend(filter={"hidden": False, "type": "item"})) == 10
    shop.update_items([{"item": "i0", "hidden": True}, {"item": "i1", "type": 5, "tags": "gift, sale"}])
    assert len(shop.recommend(k=200, filter={"hidden": False, "type": "item"})) == 158
    assert [(pick.item, pick.type) for pick in shop.recommend(filter={"tags": "sale"})] == [("i1", "5")]
    with pytest.raises(sw.InputError, match=r"1\.size"):
        shop.update_items([{"item": "i1", "size": 38}, {"item": "i2", "size": "XL"}])


def test_a_page_that_cannot_be_logged_is_still_served_and_is_counted(shop, monkeypatch):
    def full(_):
        raise apsw.FullError("database or disk is full")

    monkeypatch.setattr(shop.served, "append", full)
    assert (len(shop.recommend("u1")), shop.stats()["failures"]) == (10, {"page log": 1})
