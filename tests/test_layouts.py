"""The contract of every registered layout, then the mechanism of each."""

import shutil
from collections import Counter
from dataclasses import replace
from functools import cache

import logs
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from logs import TYPES, asking, items_of, past_from, train
from servers import kill, serving

import slatewise as sw
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse
from slatewise.core.registry import build, built_ins, spec_of
from slatewise.core.settings import Settings
from slatewise.core.units import DAY
from slatewise.data.journal import Entry
from slatewise.features.content_types import type_names
from slatewise.features.context import Context
from slatewise.features.responses import CLICKS, DISPLAYS, Responses
from slatewise.features.updates import apply
from slatewise.nn.node2vec import Walker, node2vec, undirected
from slatewise.page.bandits import Imab, Thompson
from slatewise.page.fixed import Fixed
from slatewise.page.pmdnn import Pmdnn

EVERYTHING = [f"i{number}" for number in range(160)]


def personal(rows):
    return np.where(rows.type == rows.user % 3, 0.3, 0.1)


def past_of(chance, **options):
    return past_from(logs.mixed_pages(chance, **options), logs.mixed_catalogue())


@cache
def fitted(name):
    past = past_of(personal)
    return built_ins("layout")[name]().fitted(past), past


def laid_out(layout, past, users, k=6, items=EVERYTHING, query="red", seed=0):
    context, codes = asking(past, *users, query=query), past.items.codes(items)
    lists = Candidates(*Sparse.from_rows([codes] * len(users)))
    names = np.array([f"{user} {seed} {number}" for number, user in enumerate(users)], object)  # each with own lots
    return layout.lay_out(Context(past, replace(context.requests, names=names), seed=seed), lists, k)


def types(past, pages):
    """`[pages, slots]`."""
    return past.attribute(pages.items, "type").reshape(len(pages.lengths), -1)


def shares(layout, past, user="u0", query="red"):
    """For each slot, how often it has each type."""
    pages = np.concatenate([types(past, laid_out(layout, past, [user] * 100, query=query, seed=n)) for n in range(20)])
    return pd.DataFrame({name: (pages == name).mean(axis=0) for name in TYPES})


@pytest.fixture(params=built_ins("layout"))
def name(request):
    return request.param


@pytest.mark.parametrize("name", built_ins("layout"))
@given(
    stock=st.lists(st.integers(0, 8), min_size=3, max_size=3),
    least=st.lists(st.integers(0, 3), min_size=3, max_size=3),
    above=st.lists(st.integers(0, 9), min_size=3, max_size=3),
    pins=st.dictionaries(st.integers(0, 11), st.sampled_from(TYPES), max_size=3),
    k=st.integers(1, 12),
)
def test_rules_hold_as_far_as_the_items_allow(name, stock, least, above, pins, k):
    (layout, past), most = fitted(name), np.add(least, above)
    assume(all(count <= most[TYPES.index(kind)] for kind, count in Counter(pins.values()).items()))
    rules = {"least": dict(zip(TYPES, least, strict=True)), "most": dict(zip(TYPES, most.tolist(), strict=True))}
    items = [f"i{3 * place + kind}" for place in range(8) for kind in range(3) if place < stock[kind]]
    pages = laid_out(layout.changed(pins=pins, **rules), past, ["u1", "stranger"], k, items)
    room = dict(zip(TYPES, np.minimum(stock, most), strict=True))
    for request in range(2):
        shown = logs.named(past, pages, request)
        kinds = [TYPES[int(item[1:]) % 3] for item in shown]
        assert len(shown) == min(k, sum(room.values()))
        pinned = Counter()
        for slot, kind in sorted(pins.items()):
            if slot < len(shown) and pinned[kind] < room[kind]:
                pinned[kind] += 1
                assert kinds[slot] == kind
        owed = {kind: max(min(rules["least"][kind], room[kind]), pinned[kind]) for kind in TYPES}
        for number, kind in enumerate(TYPES):
            own = [item for item, its in zip(shown, kinds, strict=True) if its == kind]
            assert own == [f"i{3 * place + number}" for place in range(len(own))], "the type's best, in order"
            assert len(own) <= room[kind]
            assert len(own) >= owed[kind] or sum(owed.values()) > len(shown)


def test_logged_probabilities_match_how_often_each_choice_was_shown(name):
    layout, past = fitted(name)
    layout = layout.changed(least={"article": 2}, most={"video": 2}, pins={3: "product"})
    batches = [laid_out(layout, past, ["u1"] * 50, seed=seed) for seed in range(200)]
    kinds = np.concatenate([types(past, pages) for pages in batches])
    logged = np.concatenate([pages.columns["probability"] for pages in batches]).reshape(kinds.shape)
    assert (logged[:, 3] == 1).all()
    checked = 0
    for slot in range(6):
        rows = pd.DataFrame({"before": map(" ".join, kinds[:, :slot]), "kind": kinds[:, slot], "p": logged[:, slot]})
        for _, pages in rows.groupby("before"):
            for _, chosen in pages.groupby("kind") if len(pages) > 500 else ():
                checked += 1
                assert chosen.p.mean() == pytest.approx(len(chosen) / len(pages), abs=0.02 + 1.5 / len(pages) ** 0.5)
    assert checked >= 6


def test_a_layout_is_repeatable_survives_storage_and_reads_nothing_after_its_cut_off(name):
    layout, past = fitted(name)
    stored = build(sw.Arranger, spec_of(layout.changed(pins={1: "video"})) | {"learned": layout.learned})
    first, second = (laid_out(own, past, ["u1", "u2"]) for own in (stored, layout.changed(pins={1: "video"})))
    assert first.items.tolist() == second.items.tolist()
    rows, cutoff = logs.mixed_pages(personal, pages=1_000), logs.START + 600 * 700
    altered = rows.assign(click=rows.click.where(rows.time < cutoff, 1 - rows.click))
    learnt = [layout.fit(past_from(log, logs.mixed_catalogue()).until(cutoff * 10**6)) for log in (rows, altered)]
    np.testing.assert_equal(*learnt)


def test_a_layout_can_be_fitted_on_nothing_and_takes_types_that_arrive_later(name):
    past = past_from([("u", "i0", 10)], logs.mixed_catalogue())
    for layout in (fitted(name)[0].fitted(past.until(0)), fitted(name)[0].fitted(past)):
        apply(
            past,
            [
                Entry("", "item", {"item": "ad", "attributes": {"type": "ad"}}),
                Entry("", "item", {"item": "bare", "attributes": {}}),
            ],
        )
        assert sorted(logs.named(past, laid_out(layout, past, ["u"], 9, ["ad", "bare", "i1"]))) == ["ad", "bare", "i1"]
        assert len(laid_out(layout, past, ["u"], items=[])) == len(laid_out(layout, past, [])) == 0


def test_a_template_repeats_and_gives_way_to_the_best_item_left():
    past = fitted("fixed")[1]
    layout = Fixed(template=["video", "*", "product"]).fitted(past)
    page = laid_out(layout, past, ["u"], 7, ["i1", "i4", "i0", "i3", "i7", "i2", "i6"])
    assert logs.named(past, page) == ["i2", "i1", "i0", "i4", "i3", "i6", "i7"]


def test_the_usual_template_gives_types_slots_as_they_have_had_clicks():
    past = past_of(lambda rows: np.choose(rows.type, [0.6, 0.1, 0.3]))
    (page,) = types(past, laid_out(Fixed().fitted(past), past, ["u"], 10))
    assert (Counter(page), page[:2].tolist()) == ({"product": 6, "video": 3, "article": 1}, ["product", "video"])


def with_counts(layout, past, **counts):
    history = Responses(np.zeros((5, 50, 4, 2)), float(past.clock.days(np.array([past.now]))[0]))
    for kind, displays_and_clicks in counts.items():
        history.totals[:, :, type_names(past).index(kind)] = displays_and_clicks
    return layout.changed(
        learned=fitted("imab")[0].learned | {"totals": history.totals, "day": np.array([history.day])},
        most={"video": 0},
    )


def test_on_the_papers_counts_imab_is_almost_uniform_and_thompson_is_sure():
    past, counts = fitted("imab")[1], {"article": (1_731_732, 230_592), "product": (73_540, 5_460)}
    for layout, chance in ((Imab(), 0.515), (Thompson(prior_displays=1e7), 1)):
        pages = laid_out(with_counts(layout, past, **counts), past, ["u"] * 50, 1)
        assert pages.columns["probability"][types(past, pages)[:, 0] == "article"] == pytest.approx(chance, abs=0.001)


@pytest.mark.parametrize("first_slot", [0, 1])
def test_the_prior_is_each_slots_own_and_ignores_pages_of_one_type(first_slot):
    rows = logs.mixed_pages(lambda rows: np.where(rows.type == rows.slot % 3, 0.3, 0.1))
    products = logs.mixed_pages(lambda rows: 0.9, shares=(1, 0, 0)).eval("request_id = request_id + 5000")
    past = past_from(pd.concat([rows, products]).eval(f"slot = slot + {first_slot}"), logs.mixed_catalogue())
    assert shares(Thompson().fitted(past), past).idxmax(axis=1).tolist() == TYPES * 2


def test_a_live_display_counts_ten_times_in_imab_and_thompson_forgets():
    past = past_of(personal, pages=10)
    today, context = past.clock.days(np.array([past.now])), asking(past, "u")
    past.responses[""] = live = Responses()
    article = np.array([type_names(past).index("article")])
    for outcome in (DISPLAYS, DISPLAYS, DISPLAYS, CLICKS):
        live.add(outcome, today - 7, np.array([0]), article)
    imab = with_counts(Imab(), past, article=(100, 20))
    assert [part[0, article[0]] for part in imab.posteriors(context, 1)] == [30, 100]
    assert imab.counts(context, 1, 7)[1][0, article[0]] == pytest.approx([1.5, 0.5])

    rows = logs.mixed_pages(lambda rows: np.where(rows.type == (rows.index > 0.8 * len(rows)), 0.4, 0.1))
    past = past_from(rows, logs.mixed_catalogue())
    best = [shares(Thompson(half_life_days=days).fitted(past), past).mean().idxmax() for days in (0, 1)]
    assert best == ["product", "article"]


@pytest.fixture(scope="module")
def bandit_directory(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bandit")
    rows = logs.mixed_pages(lambda rows: np.where(rows.type == 0, 0.15, 0.1), pages=300)
    train(rows, logs.mixed_catalogue(), recall="popular,query", ranker="none", layout="thompson").save(folder)
    return folder


@pytest.fixture
def bandit(bandit_directory, tmp_path):
    return shutil.copytree(bandit_directory, tmp_path / "bandit")


def totals(model):
    model.catch_up()
    return model.past.responses[""].at(model.past.clock.days(np.array([model.past.now]))[0], 4)


def test_clicks_alone_move_a_served_bandit_and_its_state_outlives_a_crash(bandit):
    def visit(client, number):
        page = client.post("/v1/recommend", json={"user": f"v{number}", "k": 2}).json()
        clicks = [{"user": f"v{number}", "item": pick["item"]} for pick in page["items"] if pick["type"] == "video"]
        named = [click | {"request_id": page["request_id"]} for click in clicks] if number % 2 else clicks
        client.post("/v1/events", json=[*named, *(click | {"action": "like"} for click in named)]).raise_for_status()
        return len(clicks)

    videos = []
    for half in (range(500), range(500, 1_000)):
        with serving(bandit, "--workers", "2") as client:
            client.headers["connection"] = "close"
            videos += [visit(client, number) for number in half]
            kill(client.process)
    assert sum(videos[:5]) < 10
    assert sum(videos[500:600]) >= 195
    assert totals(sw.open(bandit))[-1].sum(axis=(0, 1)).tolist() == [2_000, sum(videos)]


def test_a_bandits_state_is_the_same_however_it_was_caught_up_with(bandit):
    model = sw.open(bandit)
    for day in range(12):
        feed = model.recommend(f"v{day}")
        model.observe(f"v{day}", feed[day % 10].item, time=model.past.now + DAY // 2, request_id=feed.request_id)
        model.recommend(filter={"type": "video"})
    assert totals(model)[-1].sum(axis=(0, 1)).tolist() == [120, 12]
    np.testing.assert_allclose(totals(sw.open(bandit)), totals(model))


def test_pages_that_a_newer_log_covers_are_not_counted_twice(bandit):
    sw.open(bandit).recommend("v")
    rows = logs.mixed_pages(personal, pages=400)
    train(rows, logs.mixed_catalogue(), recall="popular", ranker="none", layout="imab").save(bandit)
    model = sw.open(bandit)
    model.recommend("v", 3)
    assert totals(model)[-1].sum() == 3


def test_an_event_takes_slot_query_and_context_from_its_page(bandit):
    model = sw.open(bandit)
    feed = model.recommend("v", query="Green ")
    model.observe_many([{"user": "v", "item": feed[3].item}, {"user": "w", "item": feed[3].item}])
    model.catch_up()
    history = asking(model.past, "v", "w").history
    np.testing.assert_equal([history["slot"], history["query"]], [[3, np.nan], [model.past.queries.code("green"), -1]])


def test_pmdnn_follows_each_users_taste_even_a_newcomers():
    layout, past = fitted("pmdnn")[0], past_of(personal)
    right = [shares(layout, past, f"u{user}").mean().idxmax() == TYPES[user % 3] for user in range(30)]
    assert np.mean(right) >= 0.9
    assert shares(layout, past, "stranger", "never typed").mean().between(0.15, 0.55).all()
    clicks = [{"user": "new", "item": f"i{3 * n + 1}", "action": "click", "time": past.now} for n in range(8)]
    apply(past, [Entry("", "event", click) for click in clicks])
    assert shares(layout, past, "new").article.min() > 0.5


def test_the_graph_alone_can_carry_taste():
    past = past_of(lambda rows: np.where(rows.type == rows.user % 3, 0.5, 0.02))
    layout = Pmdnn(habits=False).fitted(past)
    assert [shares(layout, past, f"u{user}").mean().idxmax() for user in range(6)] == TYPES * 2


def test_pmdnn_follows_the_query_and_the_words_of_an_unseen_one():
    past = past_of(lambda rows: np.where(rows.type == rows.group % 3, 0.3, 0.05))
    layout = Pmdnn().fitted(past)
    asked = ["red", "green", "blue", "greens", "bright blue"]
    assert [shares(layout, past, query=query).mean().idxmax() for query in asked] == [*TYPES, *TYPES[1:]]


def test_only_the_previous_slot_matters_and_it_carries_across_pages():
    past = past_of(lambda rows: np.where(rows.type == (rows.previous + 1) % 3, 0.4, 0.05))
    layout = Pmdnn(temperature=0).fitted(past)
    assert types(past, laid_out(layout, past, ["u1"])).tolist() == [TYPES * 2]
    soft = layout.changed(temperature=1, learned=layout.learned)
    pages = [laid_out(soft.changed(pins={0: first, 1: "video"}), past, ["u1"], 3) for first in TYPES]
    assert len({page.columns["probability"][2] for page in pages}) == 1
    requests = replace(asking(past, "u1").requests, earlier=Sparse.from_rows([past.items.codes(["i2", "i0"])]))
    page = layout.lay_out(Context(past, requests), Candidates(*Sparse.from_rows([np.arange(160)])), 2)
    assert types(past, page).tolist() == [["article", "video"]]
    blind = Pmdnn(temperature=0, previous=False).fitted(past)
    assert len(set(types(past, laid_out(blind, past, ["u1"]))[0, 1:])) == 1


def test_pmdnn_learns_what_is_liked_and_not_what_the_old_system_showed():
    past = past_of(lambda rows: np.choose(rows.type, [0.15, 0.4, 0.15]), shares=(0.8, 0.1, 0.1))
    assert shares(Pmdnn().fitted(past), past).mean().idxmax() == "article"


def test_the_favourite_product_decides_the_first_slot():
    """Just before each search, the user looks at i0, which has only an article, or at i3, which has only a video."""
    items = logs.mixed_catalogue().assign(product=lambda rows: rows.item.map({"i1": "i0", "i5": "i3"}))
    rows = logs.mixed_pages(lambda rows: np.where((rows.slot == 0) & (rows.type == 1 + rows.user % 2), 0.9, 0.03))
    rows = rows.assign(tab="all", click=rows.click * rows.item.map(lambda item: int(item[1:]) % 3 > 0))
    browsing = rows[rows.slot == 0].eval("request_id = request_id + 5000\ntime = time - 60\nclick = 1")
    browsing = browsing.assign(tab="products", item=np.where(browsing.user.str[1:].astype(int) % 2, "i3", "i0"))
    past = past_from(pd.concat([rows, browsing]), items)
    layouts = [Pmdnn(habits=False, temperature=0, cross_domain=cross).fitted(past) for cross in (True, False)]
    looks = {"a": [("i0", 5), ("i0", 5), ("i3", 5)], "b": [("i3", 90), ("i0", 2)]}
    for user, seen in looks.items():
        bodies = [{"user": user, "item": item, "value": dwell, "context": {"tab": "products"}} for item, dwell in seen]
        apply(past, [Entry("", "event", body | {"action": "click", "time": past.now}) for body in bodies])
    crossed, apart = (types(past, laid_out(layout, past, ["a", "b"], 1))[:, 0].tolist() for layout in layouts)
    assert crossed == ["article", "video"]
    assert apart[0] == apart[1]


def test_walks_are_biased_as_in_the_paper():
    graph = undirected(np.array([0, 1, 1, 1, 0]), np.array([1, 2, 3, 3, 2]), 4)  # 1-3 counts twice
    paths = Walker(graph, np.random.default_rng(0), 0.5, 4).walks(np.zeros(40_000, np.int64))
    onward = np.bincount(paths[paths[:, 1] == 1, 2], minlength=4)
    assert onward / onward.sum() == pytest.approx(np.array([2, 0, 1, 2 / 4]) / 3.5, abs=0.01)


def test_node2vec_puts_a_community_together():
    ends = np.random.default_rng(0).integers(0, 50, (2, 600)) + 50 * (np.arange(600) % 2)
    vectors = node2vec(undirected(*np.append(ends, [[0], [50]], axis=1), 100), 16, 1, 1, np.random.default_rng(0))
    centred = vectors - vectors.mean(axis=0)
    assert ((centred @ centred[1] > 0) == (np.arange(100) < 50)).all()


def test_no_cut_leaves_a_layout_without_a_type():
    items = logs.catalogue().assign(type=lambda rows: np.where(rows.index >= 155, "video", "product"))
    layout = {"use": "fixed", "template": ["product"], "least": {"video": 3}, "most": {"product": 4}}
    model = train(logs.purchases(), items, recall="item-cf,query", ranker="none", depth=10, shortlist=10, layout=layout)
    first = model.recommend("u0", 6)
    assert [pick.type for pick in first] == ["product"] * 3 + ["video"] * 3
    rest = model.recommend("u0", cursor=first.cursor)
    assert [(pick.slot, pick.type) for pick in rest][3:] == [(9, "product"), (10, "video"), (11, "video")]
    assert len(model.recommend("u0", cursor=rest.cursor)) == 4
    assert [pick.type for pick in model.recommend("u0", query="red")] == ["product"] * 4
    assert len(model.recommend("u0", filter={"Type": "product"})) == 10


def test_types_alone_do_not_bring_a_layout_and_mistakes_are_named():
    assert train(logs.purchases(), logs.mixed_catalogue(), ranker="none").funnel.layout is None
    mistakes = {
        'Did you mean "video"': {"use": "fixed", "pins": {0: "vidoe"}},
        "above its most": {"use": "imab", "least": {"video": 3}, "most": {"video": 2}},
        "than its most allows": {"use": "imab", "pins": {0: "video"}, "most": {"video": 0}},
        "takes no settings": {"use": "none", "least": {"video": 1}},
        "slot column": "pmdnn",
    }
    for message, layout in mistakes.items():
        with pytest.raises(sw.InputError, match=message):
            train(logs.purchases(), logs.mixed_catalogue(), layout=layout)


def test_a_search_over_http_is_mixed_personal_and_the_same_everywhere(market, tmp_path):
    directory = shutil.copytree(market / "shop", tmp_path / "shop")
    model = sw.open(directory)
    users = [user for user in model.past.users.names if model.arms.of(user) == "learnt"][:30]
    with serving(directory) as client:
        pages = [client.post("/v1/recommend", json={"user": user, "query": "dress"}).json()["items"] for user in users]
    assert np.mean([len({pick["type"] for pick in page}) > 1 for page in pages]) > 0.9
    assert len({tuple(pick["type"] for pick in page) for page in pages}) > 25
    served = [pick["item"] for page in pages for pick in page]
    assert np.mean(model.past.attribute(model.past.items.codes(served), "category") == "dress") > 0.9
    assert served == model.recommend_for(users, query="dress")["item"].to_pylist()
    assert served[:10] == items_of(model.recommend(users[0], query="DRESS"))


@pytest.mark.parametrize("query", [None, "thing"])
def test_rules_hold_under_a_filter_that_leaves_only_obscure_items_of_a_type(query):
    videos = pd.DataFrame({"item": [f"v{n:03}" for n in range(300)], "title": "a thing on video", "type": "video"})
    items = pd.concat([logs.catalogue().assign(type="product"), videos])
    items["shop"] = np.where(items.item.between("v000", "v295"), "b", "a")
    rules = {"least": {"video": 3}, "pins": {0: "video"}}
    model = train(logs.purchases(), items, recall="item-cf,query", ranker="none", depth=20, layout=rules)
    kinds = [pick.type for pick in model.recommend("u0", query=query, filter={"shop": "a"})]
    assert (kinds[0], kinds.count("video") >= 3, len(kinds)) == ("video", True, 10)


def test_a_new_type_gets_a_slot_only_where_the_ranker_would_show_its_item(name):
    layout, past = fitted(name)[0], past_of(personal)
    apply(past, [Entry("", "item", {"item": "new", "attributes": {"type": "podcast"}})])
    layout = layout.changed(template=["*"]).fitted(past.until(past.now - 1)) if name == "fixed" else layout
    for items, shown in ((["new", *EVERYTHING], True), ([*EVERYTHING, "new"], False)):
        assert ("podcast" in types(past, laid_out(layout, past, ["u1"] * 50, items=items))) == shown


def test_another_layout_keeps_the_rules():
    settings = Settings().overridden(layout={"use": "thompson", "draws": 9, "most": {"video": 0}})
    arms = {"a": {"layout": {"use": "fixed", "pins": {1: "article"}}}, "b": {"layout": {"least": {"article": 9}}}}
    assert settings.overridden(layout="imab").layout == {"use": "imab", "most": {"video": 0}}
    assert settings.overridden(layout="none").layout == {"use": "none"}
    data = sw.load(logs.purchases(), logs.mixed_catalogue())
    model = sw.train(data, settings, ranker="none", progress=False, experiment={"name": "x", "arms": arms})
    fixed, thompson = (funnel.layout for funnel in model.arms.funnels.values())
    assert (fixed.most, fixed.pins) == ({"video": 0}, {1: "article"})
    assert (thompson.most, thompson.least, thompson.draws) == ({"video": 0}, {"article": 9}, 9)


def test_a_users_layout_gets_the_rules(tmp_path):
    layout = {"use": "plugins:VideosFirst", "most": {"video": 2}}
    train(logs.purchases(), logs.mixed_catalogue(), ranker="none", layout=layout).save(tmp_path)
    assert [pick.type == "video" for pick in sw.open(tmp_path).recommend("u1", 4)] == [True, True, False, False]


def test_thompson_does_not_mistake_a_better_ranker_for_a_better_type():
    """Articles were best under the old system. Only products were tried since, at three times its rate."""
    past = past_of(personal, pages=10)
    layout = with_counts(Thompson(), past, product=(10_000, 500), article=(10_000, 1_000))
    past.responses[""] = Responses(
        with_counts(layout, past, product=(2_000, 300)).learned["totals"], layout.learned["day"][0]
    )
    assert shares(layout, past).article.min() > 0.9
