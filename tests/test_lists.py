"""Ranking the caller's own items, similar items, and trial clicks."""

import logs
import pytest
from logs import items_of

import slatewise as sw
from slatewise.funnel.recommender import Recommender


def test_the_callers_items_come_back_all_and_in_the_order_of_a_feed(shop):
    best = items_of(shop.recommend("u1", 5))
    ranked = shop.rank("u1", ["i159", *best[::-1], "i159"])
    assert items_of(ranked) == [*best, "i159"]
    assert [pick.score for pick in ranked][:5] == [pick.score for pick in shop.recommend("u1", 5)]
    assert items_of(shop.rank("u2", ["i41", "i81"])) == items_of(shop.rank("u1", ["i41", "i81"]))[::-1]


def test_ranking_keeps_what_the_user_had_and_drops_only_what_may_not_be_shown(shop):
    had = logs.purchases().query("user == 'u1'").item.iloc[0]
    shop.update_items([{"item": "i2", "hidden": True}])
    assert set(items_of(shop.rank("u1", [had, "i2", "i3", "i4"], exclude=["i3"]))) == {had, "i4"}
    assert items_of(shop.rank("u1", ["i1", "i41", "new"], filter={"category": "red"})) == ["i1"]
    assert set(items_of(shop.rank("u1", ["i1", "i41"], query="red"))) == {"i1", "i41"}


def test_unknown_items_are_ranked_last_and_marked_and_pages_have_no_gap(shop):
    items = ["x", "i1", "y", "i41", "z"]
    first = shop.rank("u1", items, k=3)
    rest = shop.rank("u1", items, k=3, cursor=first.cursor)
    assert items_of(first) + items_of(rest) == ["i41", "i1", "x", "y", "z"]
    assert [pick.slot for pick in rest] == [3, 4]
    assert "unknown item" in first.notes
    assert items_of(shop.rank(None, ["x"])) == ["x"]


def test_similar_items_are_of_its_group_even_for_a_new_item(shop):
    shop.update_items([{"item": "new", "title": "blue thing", "category": "blue"}])
    for item in ("i85", "new"):
        alike = items_of(shop.similar(item))
        assert item not in alike
        assert logs.share_in(2, [own for own in alike if own != "new"]) >= 0.8
    assert {"unknown item", "fallback"} <= set(shop.similar("nothing").notes)
    assert logs.share_in(0, items_of(shop.similar("i85", filter={"category": "red"}))) == 1


@pytest.mark.parametrize("user", ["stranger", "u1"])
def test_trial_clicks_give_the_feed_that_real_ones_would_and_leave_no_mark(shop, trained_shop, user):
    before, real = items_of(shop.explain(user)), Recommender(trained_shop)
    supposed = items_of(
        shop.explain(user, clicks=(clicks := [f"i{81 + n}" for n in range(2 if user == "stranger" else 20)]))
    )
    real.observe_many({"user": user, "item": item, "time": real.past.now + n} for n, item in enumerate(clicks))
    assert len(set(supposed) & set(items_of(real.recommend(user)))) >= 9
    assert supposed != before == items_of(shop.explain(user))
    assert not list(shop.journal) + list(shop.served)


def test_one_bad_request_in_a_batch_logs_no_page(shop):
    with pytest.raises(sw.InputError):
        shop.answer([sw.funnel.feeds.Ask(user="u1"), sw.funnel.feeds.Ask(filter={"size": 1})])
    assert not list(shop.served)
