"""Why an item is on the page, and where another was lost."""

from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import logs
import numpy as np
import pytest
from lessons import PLAN, rows

import slatewise as sw
from slatewise.core.settings import Rules
from slatewise.page.placing import Placing
from slatewise.rank.influence import reasons, theme_of
from slatewise.rank.ranker import Ranker

ITEMS = logs.catalogue().item.tolist()


def stages_of(model, user, **options):
    parts = (model.explain(user, part, **options).explanation["fates"] for part in (ITEMS[:80], ITEMS[80:]))
    return {item: fate["stage"] for part in parts for item, fate in part.items()}


def test_the_fates_of_a_whole_catalogue_add_up_to_each_stages_count(shop):
    shop.funnel = replace(shop.funnel, depth=30, shortlist=20)
    feed, stages = shop.explain("u1"), stages_of(shop, "u1")
    had, left = set(logs.purchases().query("user == 'u1'").item), feed.explanation["stages"]
    assert {item for item in stages if stages[item] == "shown"} == set(logs.items_of(feed))
    assert {item for item in stages if stages[item] == "filters"} == had
    lost = {"recall": len(ITEMS) - len(had) - left["filtered"], "blend": left["filtered"] - 20, "ranking": 10}
    assert Counter(stages.values()) == lost | {"filters": len(had), "shown": 10}


def test_a_fate_names_the_cause(shop):
    best, second = logs.items_of(shop.recommend("u1", 2))
    shop.update_items([{"item": best, "hidden": True}])
    fates = shop.explain("u1", [best, second, "no such"], filter={"price": {"min": 99}}).explanation["fates"]
    assert [fate["stage"] for fate in fates.values()] == ["filters", "filters", "catalogue"]
    assert "hidden" in fates[best]["why"]
    assert "where filter" in fates[second]["why"]


def test_the_preranker_and_a_pin_are_blamed_for_what_they_cut(shop):
    shop.funnel = replace(shop.funnel, longlist=60, shortlist=20, preranker=shop.funnel.ranker)
    assert Counter(stages_of(shop, "u1").values())["pre-ranking"] == 40
    last, pinned = shop.recommend("u1")[-1].item, "i159"
    shop.funnel = replace(shop.funnel, placing=Placing(rules=Rules(pins={0: pinned})))
    told = shop.explain("u1", last).explanation
    assert told["fates"][last]["stage"] == "arranging"
    assert told["reasons"][pinned][0].startswith("Placed as")


def test_a_reason_names_an_item_that_the_user_really_chose(shop):
    shop.observe("new", "i41")
    lines = [line for own in shop.explain("new").explanation["reasons"].values() for line in own]
    assert {line for line in lines if "goes with" in line} == {"It goes with i41, which the user chose."}
    assert any(line.startswith("Ranked up for") for line in lines)
    assert not any("goes with" in line for own in shop.explain(None).explanation["reasons"].values() for line in own)


def test_only_the_feature_that_a_ranker_reads_is_a_reason():
    class ByTrend(Ranker):
        def logits(self, features):
            return features.flat("item:trend 1d/7d")[:, None]

    ranker, rising = ByTrend(model="trend", plan=PLAN, value={"click": 1}), np.linspace(-2, 2, 50)
    features = rows({"item:trend 1d/7d": rising, "item.price": rising}, rising).features
    effects = reasons(ranker, replace(features, offsets=np.array([0, 50])))
    assert effects["the item's trend"][0] < -0.2 < 0.2 < effects["the item's trend"][-1]
    assert not effects["the item's price"].any()


def test_every_feature_has_a_theme_in_plain_words(shop):
    context = logs.asking(shop.past, "u1")
    shop.funnel.run(context, 10)
    assert [name for name in context.features.columns if theme_of(name) == name] == []


def test_a_feed_is_explained_though_its_ranker_fails(shop):
    with patch.object(type(shop.funnel.ranker), "logits", side_effect=RuntimeError):
        feed = shop.explain("u1")
    assert feed.notes == ["gbdt failed"]
    assert all(own[0].startswith("Found by") for own in feed.explanation["reasons"].values())


def test_explaining_gives_the_same_feed_and_logs_no_page(shop):
    explained = shop.explain("u1")
    assert shop.stats()["requests"] == len(list(shop.served.after(0))) == 0
    assert explained.items == shop.recommend("u1").items
    with pytest.raises(sw.InputError, match="100"):
        shop.explain("u1", ITEMS)


def test_the_command_explains_in_text_that_cannot_drive_a_terminal(cli, shop_directory):
    model = sw.open(shop_directory)
    best = model.recommend("u1")[0].item
    model.update_items([{"item": best, "title": "\x1b[2J green thing"}])
    printed = cli("recommend", shop_directory, "--user", "u1", "--explain", "--item", "nothing", "-k", 50).stdout
    assert f"{best} ( [2J green thing)" in printed
    assert "Found by" in printed
    assert "nothing: lost at catalogue" in printed
    assert "needs --explain" in cli("recommend", shop_directory, "--user", "u1", "--item", "i1").stderr
