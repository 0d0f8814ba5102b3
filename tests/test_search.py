"""The search channels, and what a query does to the funnel."""

import logs
import numpy as np
import pandas as pd
import pytest
import torch
from logs import asking, items_of, named, past_from, share_in, train

from slatewise.core.dense import forward, relu
from slatewise.data.journal import Entry
from slatewise.features.text import trigrams
from slatewise.features.updates import apply
from slatewise.nn.blocks import layers
from slatewise.nn.export import dense_arrays
from slatewise.recall.dssm import Dssm
from slatewise.recall.newcomers import newcomers
from slatewise.recall.query import Bm25

TITLES = {
    "red": "Red summer dress",
    "long": "Blue dress with long sleeves and a red belt",
    "mug": "Red mug",
    "cafe": "Café table",
    "skirt": "红色连衣裙",
    "shirt": "男士衬衣",
    "phone": "华为Mate60手机",
    "tea": "हिन्दी किताब",
    "kana": "ガラスのコップ",
    "lodz": "Women's Łódź Wi-Fi كِتَاب",
    "code": "C++ primer",
}


@pytest.fixture
def titled():
    return past_from([("u", "red", 1)], pd.DataFrame({"item": TITLES.keys(), "title": TITLES.values()}))


def found(channel, past, query, user="nobody", k=10):
    return named(past, channel.recall(asking(past, user, query=query), k))


@pytest.mark.parametrize(
    ("query", "items"),
    [
        ("DRESSES", ["red", "long"]),
        ("cafe", ["cafe"]),
        ("连衣裙", ["skirt"]),
        ("我想买红色的裙子", ["skirt"]),
        ("\uff4d\uff41\uff54\uff45\uff16\uff10", ["phone"]),
        ("手机", ["phone"]),
        ("किताब", ["tea"]),
        ("コップ", ["kana"]),
        ("'; DROP TABLE* (", ["cafe"]),
        *((query, ["lodz"]) for query in ("lodz women", "wifi", "wi-fi", "كتاب")),
        ("mate 60", ["phone"]),
        ("c++", ["code"]),
        ("c", []),
        ("?!", []),
        ("", []),
    ],
)
def test_bm25_finds_words_however_they_are_written(titled, query, items):
    assert found(Bm25().fitted(titled), titled, query) == items


def test_bm25_equals_its_formula_for_fitted_items_and_later_ones(titled):
    fitted = Bm25(cut=0, popularity=0).fitted(titled)
    apply(titled, [Entry("", "item", {"item": "twin", "attributes": {"title": TITLES["red"]}})])
    result = fitted.recall(asking(titled, "u", query="red dress"), 10)
    scores, mean = dict(zip(named(titled, result), result.scores, strict=True)), fitted.learned["sizes"][1] / 11

    def weight(holders, length):
        return np.log(1 + (11 - holders + 0.5) / (holders + 0.5)) / (1 + 1.2 * (0.25 + 0.75 * length / mean))

    both = weight(3, 3) + weight(2, 3)
    assert scores == pytest.approx(
        {"red": both, "twin": both, "long": weight(3, 9) + weight(2, 9), "mug": weight(3, 2)}
    )
    assert result.columns["complete"].tolist() == [True, True, True, False]


def test_an_item_described_anew_is_found_by_its_new_words_alone(titled):
    fitted = Bm25().fitted(titled)
    apply(titled, [Entry("", "item", {"item": "mug", "attributes": {"title": "Teapot"}})])
    assert (found(fitted, titled, "teapots"), found(fitted, titled, "mug")) == (["mug"], [])


def test_a_channel_keeps_room_for_a_type_that_matches_less_well():
    rows = [(f"p{n}", "dress", "product") for n in range(60)] + [("v", "dress on test", "video")]
    past = past_from([("u", "v", 1)], pd.DataFrame(rows, columns=["item", "title", "type"]))
    assert found(Bm25(popularity=0).fitted(past), past, "dress")[-1] == "v"


@pytest.fixture(scope="module")
def learnt():
    """Users search for their group by a word that is in no title."""
    rows = logs.searches()
    past = past_from(rows.replace({"query": {"red": "crimson", "blue": "azure"}}), logs.catalogue())
    return Dssm().fitted(past), past


def test_dssm_learns_synonyms_and_forgives_typing_where_bm25_cannot(learnt):
    dssm, past = learnt
    assert found(Bm25().fitted(past), past, "crimson") == []
    for query, group in (("crimson", 0), ("crimsn", 0), ("azure", 2), ("greeen", 1)):
        assert share_in(group, found(dssm, past, query)) == 1
    assert found(dssm, past, "qwxyz") == []
    assert len(trigrams("dress")) == 5
    assert len(set(trigrams("dress")) & set(trigrams("address"))) == 4


def test_dssm_orders_by_the_user_but_matches_by_the_query(learnt):
    dssm, past = learnt
    assert [share_in(group, found(dssm, past, "thing", f"u{group}")) for group in range(4)] == [1] * 4
    assert share_in(2, found(dssm, past, "azure", "u1", 30)) == 1
    impersonal = Dssm(history=0).fitted(past)
    assert found(impersonal, past, "thing", "u1") == found(impersonal, past, "thing", "u2") != []


def test_dssm_finds_an_item_added_after_fitting(learnt):
    dssm, past = learnt[0], past_from(logs.searches(), logs.catalogue())
    apply(past, [Entry("", "item", {"item": "new", "attributes": {"title": "blue thing", "category": "blue"}})])
    assert "new" in found(dssm, past, "azure", k=50)
    assert "new" not in found(dssm, past, "crimson", k=50)


def test_a_served_stack_of_layers_equals_torch():
    stack, inputs = torch.nn.Sequential(torch.nn.Linear(7, 5), layers([5, 4, 3], torch.nn.ReLU, 0.5)), torch.randn(9, 7)
    np.testing.assert_allclose(
        forward(dense_arrays(stack), inputs.numpy(), relu), stack.eval()(inputs).detach(), atol=1e-6
    )


def test_a_shop_with_no_logged_queries_can_be_searched_best_match_first(shop):
    feed = shop.recommend("u1", 100, query="Blue")
    assert (len(feed), share_in(2, items_of(feed)), feed.notes, feed.cursor) == (40, 1, [], None)
    assert shop.recommend("u1", query="blue no119")[0].item == "i119"
    assert share_in(1, items_of(shop.recommend("u1", query="thing"))) >= 0.8
    table = shop.recommend_for(["u1", "u2"], 100, query="blue").to_pandas()
    assert table[table.user == "u1"].item.tolist() == items_of(feed)


def test_a_search_finds_what_the_user_has_had_but_not_what_they_disliked(shop):
    shop.observe_many([{"user": "new", "item": "i7"}, {"user": "new", "item": "i8", "action": "dislike"}])
    assert {"i7", "i8"} & set(items_of(shop.recommend("new", 100, query="red"))) == {"i7"}
    assert not {"i7", "i8"} & set(items_of(shop.recommend("new", 200)))


def test_search_pages_end_with_the_matches_and_no_match_is_a_marked_feed(shop):
    first = shop.recommend("u1", 40, query="blue")
    assert not shop.recommend("u1", 40, query="blue", cursor=first.cursor)
    feed = shop.recommend("stranger", query="submarine")
    assert (feed.items, feed.notes, feed.cursor) == (shop.recommend().items, ["cold user", "no match"], None)
    assert shop.recommend("u1", query="  ").notes == []


def test_a_narrow_filter_finds_its_matches_beyond_the_depth(shop):
    shop.update_items({"item": f"x{n}", "title": "lamp", "aisle": "rare" if n > 996 else "plain"} for n in range(1_000))
    shop.update_items([{"item": "i0", "aisle": "rare"}])
    assert sorted(items_of(shop.recommend("u1", query="lamp", filter={"aisle": "rare"}))) == ["x997", "x998", "x999"]


def test_a_query_is_marked_where_nothing_searches():
    assert train(logs.purchases(), ranker="none").recommend("u1", query="red").notes == ["query not used"]


def test_the_query_reaches_a_ranker_of_impressions():
    rows = logs.impression_rows(signal=False).drop(columns="like")
    rows["query"] = np.where(rows.time % 2, "Cheap", "dear")
    cheap = rows.item.str[-1].astype(int) < 5
    rows["click"] = (
        np.random.default_rng(0).random(len(rows)) < np.where(cheap == (rows.time % 2 == 1), 0.4, 0.05)
    ) * 1
    model = train(rows, logs.catalogue(), ranker="gbdt", recall="popular")
    asked = pd.DataFrame({"user": "u1", "item": ["i0", "i0", "i9", "i9"], "query": ["cheap ", "dear"] * 2})
    chances = np.array(model.score(asked)["click"])
    assert (chances > 0.25).tolist() == [True, False, False, True]


def test_a_log_of_queries_with_no_impressions_teaches_and_reports_search():
    model = train(logs.searches(), logs.catalogue(), ranker="gbdt")
    lists = model.report["lists"]["systems"]
    assert lists["most popular ever"]["search"]["ndcg_behind_funnel"]["low"] > 0.05
    assert share_in(3, items_of(model.recommend("u1", query="black"))) == 1


def test_among_equal_matches_the_chosen_come_first_and_a_long_title_is_never_cut():
    titles = {"short": "kettle", "hit": "steel kettle", "long": "a kettle " + "and much else " * 9, "other": "mug"}
    items = pd.DataFrame({"item": titles.keys(), "title": titles.values()})
    past = past_from([(f"u{number}", "hit", number) for number in range(20)], items)
    assert found(Bm25().fitted(past), past, "kettle") == ["hit", "short", "long"]


@pytest.mark.parametrize("layout", ["none", "imab"])
def test_what_holds_every_word_comes_first_and_strange_words_lose_no_search(layout):
    model = train(logs.searches(), logs.mixed_catalogue(), ranker="gbdt", layout=layout)
    for number in range(0, 160, 8):
        title = f"{logs.COLOURS[number // 40]} thing no{number}"
        assert [model.recommend("u1", query=query)[0].item for query in (f"no{number}", title)] == [f"i{number}"] * 2
    feed = model.recommend("u1", query="cheap red gifts please")
    assert (share_in(0, items_of(feed)), feed.notes) == (1, ["partial match"])
    model.update_items([{"item": "new", "title": "warm blanket", "type": "video"}])
    assert items_of(model.recommend("u1", query="warm blankets for a sofa")) == ["new"]


def test_a_search_that_matches_nothing_repeats_nothing_and_the_command_says_so(shop, shop_directory, cli):
    assert set(items_of(shop.recommend("u1", 160, query="submarine"))) == set(items_of(shop.recommend("u1", 160)))
    assert "Nothing matches" in cli("recommend", shop_directory, "--user", "u1", "--query", "submarine").stderr


def test_a_catalogue_sent_again_unchanged_is_not_indexed_again(titled):
    fitted = titled.now
    bodies = [{"item": item, "attributes": {"title": title}} for item, title in (TITLES | {"mug": "Jug"}).items()]
    apply(titled, [Entry("", "item", body) for body in bodies])
    assert titled.items.decode(newcomers(titled, fitted, ["title"]).items) == ["mug"]
