"""Pins, spacing and exploration."""

from collections import Counter

import logs
import numpy as np
import pytest
from logs import items_of

from slatewise.funnel.feeds import Ask

PLAIN = {"recall": "popular,item-cf,query", "ranker": "none", "repeats": True}
SPACED = {"spacing": [{"by": "category", "most": 2, "window": 5}]}


def shop(**settings):
    return logs.train(logs.purchases(), logs.mixed_catalogue(), **PLAIN | settings)


def most_alike(items, window=5):
    return max(max(Counter(map(logs.group_of, items[start : start + window])).values()) for start in range(len(items)))


def test_spacing_holds_across_pages_around_a_pin_and_under_a_layout():
    template = {"use": "fixed", "template": ["video", "product"]}
    model = shop(rules=SPACED | {"pins": {3: "i79"}}, layout=template, depth=160, shortlist=160)
    first = model.recommend("u1", 6)
    picks = [*first, *model.recommend("u1", 6, cursor=first.cursor)]
    assert most_alike(items_of(shop(layout=template).recommend("u1", 12))) > 2 == most_alike(items_of(picks))
    assert [pick.type for pick in picks if pick.slot != 3] == [
        ["video", "product"][slot % 2] for slot in range(12) if slot != 3
    ]
    assert (picks[3].item, picks[3].sources[-1], len(set(items_of(picks)))) == ("i79", "pinned", 12)


def test_spacing_gives_way_rather_than_cut_a_page_short():
    assert len(shop(rules=SPACED).recommend("u1", filter={"category": "red"})) == 10


def test_a_pin_yields_to_filters_and_searches_and_is_shown_only_in_its_slot():
    plain = items_of(shop().recommend("u1", 5))
    model = shop(rules={"pins": {0: "i159", 2: plain[0]}}, shortlist=10)
    assert items_of(model.recommend("u1", 5)) == ["i159", plain[1], plain[0], *plain[2:4]]
    assert model.recommend_for(["u1"], 5)["item"].to_pylist() == items_of(model.recommend("u1", 5))
    for options in ({"exclude": ["i159"]}, {"filter": {"category": "red"}}, {"query": "red"}):
        assert "i159" not in items_of(feed := model.recommend("u1", 5, **options))
        assert len(feed) == 5
    assert len(shop(rules={"pins": {25: plain[0]}}, shortlist=10).recommend("u1", 20)) == 20
    assert plain[0] not in items_of(shop(rules={"pins": {8: plain[0]}}).recommend("u1", filter={"title": "nothing"}))
    model.update_items([{"item": "i159", "hidden": True}])
    assert items_of(model.recommend("u1", 2)) == plain[1:3]
    assert len(model.recommend("u1", filter={"category": "none"})) == 0


@pytest.mark.parametrize(
    "settings",
    [{}, {"rules": SPACED | {"pins": {1: "i7"}}, "layout": {"use": "fixed", "template": ["video", "product"]}}],
)
def test_a_propensity_is_the_chance_of_its_item_in_its_slot(settings):
    """If it is, the weights of each pair that can occur average 1."""
    model, weights, count = shop(explore={"share": 0.5, "among": 8, "newest": 0}, **settings), Counter(), 4_000
    for feed in model.answer([Ask(user="u1", k=4)] * count):
        assert len(set(items_of(feed))) == 4
        assert not settings or (feed[1].item, feed[0].type, feed[3].type) == ("i7", "video", "product")
        weights.update({(pick.slot, pick.item): 1 / pick.propensity / count for pick in feed})
    if settings:  # a rule may keep an item out of a slot under some shuffles
        assert max(weights.values()) < 1.3
        assert all(
            weights[pick.slot, pick.item] == pytest.approx(1, abs=0.1) for pick in shop(**settings).recommend("u1", 4)
        )
    else:
        np.testing.assert_allclose(list(weights.values()), [1] * 32, atol=0.25)


def test_exploration_shows_new_items_but_never_in_a_search_or_a_table():
    untouched = logs.mixed_catalogue().assign(
        item=lambda rows: rows.item.where(rows.index < 155, "unsold " + rows.item)
    )
    model = logs.train(logs.purchases(), untouched, **PLAIN, explore={"share": 0.3, "among": 10, "newest": 1})
    model.update_items([{"item": "launch", "title": "unheard"}])
    feeds = model.answer([Ask(user="u1")] * 400)
    explored = [feed for feed in feeds if "explored" in feed[0].sources]
    assert len(explored) / 400 == pytest.approx(0.3, abs=0.08)
    assert ["new", "explored"] in [pick.sources[-2:] for feed in explored for pick in feed if pick.item == "launch"]
    usual = next(items_of(feed) for feed in feeds if feed not in explored)
    assert model.recommend_for(["u1"])["item"].to_pylist() == usual
    assert all(logs.share_in(0, items_of(feed)) == 1 for feed in model.answer([Ask(user="u1", query="red")] * 50))
    assert set(next(iter(model.served))["pool"]) == {*usual, "launch"}
