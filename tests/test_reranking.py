"""Re-rankers: their mechanisms, and their place in the funnel."""

from itertools import combinations

import logs
import numpy as np
import pandas as pd
import pytest
import torch
from logs import items_of
from servers import serving
from torch.testing import assert_close

import slatewise as sw
from slatewise.core.candidates import COMPLETE, Candidates
from slatewise.core.registry import build, built_ins
from slatewise.features.likeness import likenesses
from slatewise.funnel.listwise import Taught
from slatewise.funnel.recommender import Recommender
from slatewise.nn import lists
from slatewise.nn.trainer import seeded
from slatewise.page.diversity import OWN_PART, greedy
from slatewise.page.slates import slate_priorities

SPECS = {name: {"use": name} for name in built_ins("rerank")}
SPECS["boost"] |= {"where": {"tags": "odd"}, "factor": 3}
SPECS["slateq"] |= {"learning": "q-learning", "top": 10}


@pytest.fixture(autouse=True)
def _seeded():
    with seeded(0):
        yield


def odd_ones_out(count, random):
    """`[count, 5]` item numbers: one of its own colour, and then four of another."""
    colours = random.random((count, 4)).argsort(axis=1)[:, [0, 1, 1, 1, 1]]
    return 40 * colours + random.random((count, 40)).argsort(axis=1)[:, :5]


def compared_pages(pages=4_000):
    """The odd one out is clicked, which nothing about an item alone can tell."""
    items = odd_ones_out(pages, np.random.default_rng(0)).ravel()
    rows = logs.impression_rows(pages, size=5).drop(columns="like")
    return rows.assign(item=np.char.add("i", items.astype(str)), click=(np.arange(len(items)) % 5 == 0).astype(int))


@pytest.fixture(scope="module")
def every_reranker():
    arms = {"plain": {}} | {name: {"reranker": spec} for name, spec in SPECS.items()}
    settings = {"recall": "popular,query", "repeats": True, "experiment": {"name": "all", "arms": arms}}
    return logs.train(compared_pages(), logs.catalogue(), ["click"], **settings).trained


def scored(past, *lists_of_items):
    return Candidates.from_lists(
        [{past.items.code(item): 1 - place / 100 for place, item in enumerate(own)} for own in lists_of_items]
    )


@pytest.mark.parametrize("name", SPECS)
def test_each_gives_an_order_whatever_its_batch_and_keeps_complete_matches_first(name, every_reranker):
    past, (reranker,) = every_reranker.past(), every_reranker.arms().funnels[name].arrangers
    users, given = ["u1", "stranger", "u2", "u3"], [past.items.names[::2], past.items.names[:7], [], ["i1"]]
    candidates = scored(past, *given)
    candidates = candidates.scored({COMPLETE: candidates.places < 2, "p(click)": candidates.scores / 2})
    for column in ("query score", "query rank", "query share of best"):
        candidates = candidates.scored({column: np.full(len(candidates), np.nan)})
    together = reranker.lay_out(logs.asking(past, *users), candidates, 5)
    for row, (user, items) in enumerate(zip(users, given, strict=True)):
        alone = logs.named(past, reranker.lay_out(logs.asking(past, user), candidates.of_requests(np.array([row])), 5))
        assert alone == logs.named(past, together, row)
        assert (set(alone[:2]), sorted(alone), alone[reranker.top :]) == (
            set(items[:2]),
            sorted(items),
            items[reranker.top :],
        )


def test_each_is_saved_and_answers_over_http(every_reranker, tmp_path):
    (model := Recommender(every_reranker)).save(tmp_path / "shop")
    with serving(tmp_path / "shop") as client:
        for name in SPECS:
            user = next(f"u{number}" for number in range(200) if model.arms.of(f"u{number}") == name)
            for query in (None, "red"):
                reply = client.post("/v1/recommend", json={"user": user, "query": query, "explain": True}).json()
                assert (reply["notes"], name in reply["explanation"]["milliseconds"]) == ([], True)
                assert [pick["item"] for pick in reply["items"]] == items_of(model.recommend(user, query=query))


@pytest.mark.parametrize("name", ["prm", "dlcm"])
def test_a_list_wise_network_finds_the_odd_one_out(name, every_reranker):
    past, funnel = every_reranker.past(), every_reranker.arms().funnels[name]
    given = np.char.add("i", odd_ones_out(100, np.random.default_rng(1)).astype(str))
    context = logs.asking(past, *["u1"] * len(given))
    candidates = funnel.described(context, scored(past, *given.tolist()), True)[0]
    ranked = candidates.scored(funnel.ranker.score(context, candidates)).best(5)
    before, after = (
        np.mean(past.items.decode(own.items[::5]) == given[:, 0])
        for own in (ranked, funnel.arrangers[0].lay_out(context, ranked, 5))
    )
    assert before < 0.6 < 0.8 < after


def test_the_rankers_features_are_read_and_not_worked_out_again(every_reranker, monkeypatch):
    monkeypatch.setattr("slatewise.features.computing.compute", None)
    past, funnels = every_reranker.past(), every_reranker.arms().funnels
    learnt = [funnel for funnel in funnels.values() if any(isinstance(own, Taught) for own in funnel.arrangers)]
    assert [len(funnel.run(logs.asking(past, "u1"), 5)) for funnel in learnt] == [5, 5, 5]


def stirred(network):
    for weight in network.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    return network.eval()


@pytest.mark.parametrize("network", [lambda: lists.Prm(3, 9, 8, 2, 2, 0), lambda: lists.Dlcm(3, 8, 2, 0)])
def test_one_item_moves_the_gap_between_two_others_and_padding_moves_nothing(network):
    network, items, present = stirred(network()), torch.randn(1, 7, 3), (torch.arange(7) < 5).float()[None]
    scores = network(items, present)[0, :5]
    assert_close(network(items[:, :5], present[:, :5])[0], scores)
    items[0, 0] += 1
    assert (network(items, present)[0, 1:5] - scores[1:]).std() > 1e-3


def test_dlcm_reads_the_best_item_last():
    network, items, present = stirred(lists.Dlcm(3, 8, 2, 0)), torch.randn(1, 5, 3), torch.ones(1, 5)
    changed = network.read(torch.cat([items[:, :1] + 1, items[:, 1:]], dim=1), present) != network.read(items, present)
    assert changed[0].any(dim=1).tolist() == [True, False, False, False, False]


def test_list_losses_equal_their_equations():
    scores, gains = torch.tensor([[0.5, -1, 2, lists.ABSENT]]), torch.tensor([[2.0, 0, 1, 0]])
    chances, wanted = scores[0, :3].softmax(dim=0), torch.tensor([np.e**2, 0, np.e]) / (np.e**2 + np.e)
    expected = -(wanted * chances.log() + (1 - wanted) * (1 - chances).log()).sum()
    assert_close(lists.attention_rank(scores, gains)[0], expected, atol=1e-4, rtol=0)
    assert_close(lists.listmle(scores, gains)[0], -(chances[0] * chances[2] / chances[1:].sum()).log())


@pytest.mark.parametrize("by_volume", [False, True])
def test_greedy_choices_equal_their_definitions(by_volume):
    random = np.random.default_rng(0)
    vectors, relevance, chosen = random.normal(size=(12, 5)), random.random(12), []
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    likeness = vectors @ vectors.T
    kernel = (1 - OWN_PART) * likeness + OWN_PART * np.eye(12)

    def gain(item):
        both = [*chosen, item]
        novelty = (
            np.linalg.slogdet(kernel[np.ix_(both, both)])[1] if by_volume else -max(likeness[item, chosen], default=0)
        )
        return 0.6 * relevance[item] + 0.4 * novelty

    for _ in range(12):
        chosen.append(max(set(range(12)) - set(chosen), key=gain))
    assert (
        greedy(relevance.astype(np.float32), likeness.astype(np.float32), 0.4, by_volume).argsort().tolist() == chosen
    )


def test_likeness_is_the_mean_of_the_columns_cosines():
    past = logs.past_from(logs.purchases(), logs.catalogue())
    (found,) = likenesses(logs.asking(past, "u1"), scored(past, ["i0", "i1", "i40"]), ["category", "tags"])
    np.testing.assert_allclose(found, [[1, 0.75, 0.5], [0.75, 1, 0.25], [0.5, 0.25, 1]], atol=1e-6)


@pytest.mark.parametrize("name", ["mmr", "dpp"])
def test_diversity_brings_other_kinds_forward_and_none_keeps_the_order(name):
    past = logs.past_from(logs.purchases(), logs.catalogue())
    given = ["i0", "i1", "i2", "i40", "i41", "i80"]

    def order(diversity):
        stage = build(sw.Arranger, {"use": name, "diversity": diversity, "by": ["category"]}).fitted(past)
        return logs.named(past, stage.lay_out(logs.asking(past, "u1"), scored(past, given), 3))

    assert (order(0), order(0.5)[:3]) == (given, ["i0", "i40", "i80"])


def test_a_boost_lifts_negative_scores_too():
    past = logs.past_from(logs.purchases(), logs.catalogue())
    given = Candidates.from_lists([dict(zip(past.items.codes(["i0", "i1", "i2", "i3"]), [3, 2, -1, -2], strict=True))])
    boosted = build(sw.Arranger, SPECS["boost"]).lay_out(logs.asking(past, "u1"), given, 4)
    assert logs.named(past, boosted) == ["i1", "i0", "i3", "i2"]
    np.testing.assert_allclose(boosted.scores, [6, 3, -2 / 3, -1], rtol=1e-6)


def slate(appeals, values, nothing, k, method):
    count = len(appeals)
    priorities, (worth,) = slate_priorities(
        np.array([0, count]), np.array(appeals), np.array(values), np.full(count, nothing), k, method
    )
    return (-priorities).argsort()[:k], worth


def test_top_k_misses_the_best_slate_and_exact_never_does():
    assert [
        slate([1.0, 100], [1, 0.02], 0.0, 1, method)[1] for method in ("top-k", "greedy", "exact")
    ] == pytest.approx([2 / 101, 0.5, 0.5])
    random = np.random.default_rng(0)
    for _ in range(50):
        appeals, values = random.lognormal(size=7), random.normal(size=7)

        def worth(items, appeals=appeals, values=values):
            return (0.3 + appeals[items] @ values[items]) / (1 + appeals[items].sum())

        for method in ("top-k", "greedy", "exact"):
            chosen, found = slate(appeals, values, 0.3, 3, method)
            assert found == pytest.approx(worth(chosen))
        assert found == pytest.approx(max(worth(list(own)) for own in combinations(range(7), 3)))


def baited():
    """Red things draw twice the clicks, and drive whoever takes one away for good."""
    random, rows = np.random.default_rng(0), []
    for user in range(2_500):
        for day in range(first := random.integers(50), min(first + 12, 60)):
            page = random.choice(80, 3, replace=False)
            appeals = np.append(np.where(page < 40, 1, 0.5), 1)
            taken, time = random.choice(4, p=appeals / appeals.sum()), logs.START + day * logs.DAY + user
            rows += [(f"u{user}", f"i{item}", time, int(place == taken)) for place, item in enumerate(page)]
            if taken < 3 and page[taken] < 40:
                break
    return pd.DataFrame(rows, columns=["user", "item", "time", "click"])


def test_slateq_gives_up_clicks_now_for_users_who_stay():
    arms = {str(discount): {"reranker": {"use": "slateq", "discount": discount, "top": 80}} for discount in (0, 0.9)}
    model = logs.train(
        baited(), logs.catalogue()[:80], ["click"], recall="popular", experiment={"name": "bait", "arms": arms}
    )
    myopic, patient = (
        logs.named(model.past, own.run(logs.asking(model.past, "new"), 3)) for own in model.arms.funnels.values()
    )
    assert (logs.share_in(0, myopic), logs.share_in(0, patient)) == (1, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reranker": "prm", "ranker": "none"}, "prm reorders a ranker's lists"),
        ({"reranker": "slateq"}, "slateq re-ranker needs a log of impressions"),
        ({"reranker": {"use": "mmr", "by": ["price"]}}, '"price"'),
        ({"reranker": {"use": "boost", "where": {"colour": "red"}, "factor": 2}}, '"colour"'),
        ({"rules": {"spacing": [{"by": "seller"}]}}, '"seller"'),
        ({"rules": {"pins": {0: "gone"}}}, 'need the item "gone"'),
        ({"rules": {"pins": {0: "i1", 3: "i1"}}}, "pinned to two slots"),
        ({"reranker": "mmr,dpp"}, "dpp would undo the work of mmr"),
        ({"explore": 5}, "explore"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(sw.InputError, match=message):
        logs.train(logs.purchases(), logs.catalogue(), **settings)


def test_a_chain_learns_from_recalled_lists_and_trains_again_from_its_own_config(tmp_path):
    model = logs.train(
        logs.purchases(),
        logs.catalogue(),
        recall="popular,item-cf",
        reranker=[{"use": "dlcm", "epochs": 1, "loss": "listmle"}, "dpp"],
    )
    model.save(tmp_path)
    again = sw.train(sw.load(logs.purchases(), logs.catalogue()), tmp_path / "slatewise.toml", progress=False)
    assert [own.title for own in again.funnel.arrangers] == ["dlcm", "dpp"]
    assert items_of(again.recommend("u1")) == items_of(model.recommend("u1"))
