"""The mechanism of each learnt channel."""

from itertools import combinations
from unittest.mock import patch

import logs
import numpy as np
import pandas as pd
import pytest
import torch
from channels import brief, full_past, teach, without_exports
from logs import asking, happen, named, past_from

import slatewise as sw
from slatewise.core.ragged import Sparse
from slatewise.models.recall.catalogue import without_ids
from slatewise.models.recall.choices import Choices
from slatewise.models.recall.contrast import Lists
from slatewise.models.recall.graphs import most_visited
from slatewise.nn.node2vec import Walker, undirected
from slatewise.nn.recall import graphs, interests, knowledge, losses, pooled, sequences
from slatewise.nn.recall.parts import Seen, Sizes
from slatewise.nn.recall.scores import against
from slatewise.nn.trainer import seeded
from slatewise.recall.learnt.ripplenet import ripples


@pytest.fixture(autouse=True)
def _seeded():
    with seeded(0):
        yield


def trainer_of(name, past=None, **settings):
    with without_exports():
        return teach(brief(name, **settings), past or full_past()).trainer


def scores_after(trainer, rows):
    """Of every item, just before each of these choices."""
    trainer.network.eval()
    items = np.append(trainer.targets(rows), np.arange(len(trainer.catalogue.known), dtype=np.int32))
    return trainer.compared(Lists.singly(rows), items, len(items) - len(rows)).scores.detach().numpy()[:, 1:]


def request(network, events, baskets=None, profile=None):
    """`[interests, size]`, after all the events."""
    profile = torch.zeros(network.sizes.profile, network.columns) if profile is None else profile
    baskets = torch.arange(len(events)) if baskets is None else torch.tensor(baskets)
    seen = Seen(events[None], torch.tensor([[len(events)]]), baskets[None], profile[None, None])
    return network.eval().requests(seen)[0, 0].detach()


def close(first, second):
    return torch.allclose(first, second, atol=1e-5)


def test_shared_scoring_and_its_softmax_have_the_gradients_of_their_equations():
    asking, vectors = torch.randn(3, 4, requires_grad=True), torch.randn(7, 4, requires_grad=True)
    chosen, shared, own = [0, 1, 1], [2, 0, 3, 3], [[4, 5], [6, 0], [5, 5]]
    columns = torch.tensor([[chosen[row], *shared, *own[row]] for row in range(3)])
    slow = -(asking @ vectors.T).gather(1, columns).log_softmax(dim=1)[:, 0]
    fast = losses.softmax(against(asking, vectors, np.concatenate([chosen, shared, *own]), len(shared)))
    weights = torch.tensor([1.0, 2, 0.5])
    assert close(fast, slow)
    assert all(map(close, *(torch.autograd.grad(weights @ each, [asking, vectors]) for each in (fast, slow))))


def test_an_item_in_every_twentieth_batch_is_given_that_chance_and_a_change_is_followed():
    frequencies, chances = losses.Frequencies(2), []
    for gap, steps in ((20, 2_000), (5, 4_000)):
        for step in range(1, steps + 1):
            frequencies.update(np.array([0] if step % gap else [0, 1]))
        chances.append(np.exp(frequencies.log_chances(np.arange(2))))
    np.testing.assert_allclose(chances, [[1, 0.05], [1, 0.2]], rtol=0.01)


def test_without_its_correction_two_tower_punishes_popular_items():
    past = past_from(logs.purchases(users=1_200, each=6))

    def agreement(correction):
        trainer = trainer_of("two-tower", past, correction=correction, batch=64, epochs=3)
        scores = scores_after(trainer, np.flatnonzero(trainer.chosen.held)).max(axis=0)
        return np.corrcoef(scores, np.log1p(trainer.chosen.counts(len(scores))))[0, 1]

    assert agreement(True) > max(agreement(False) + 0.3, 0.5)


def test_fm_as_two_vectors_differs_from_the_whole_machine_by_a_constant():
    network = pooled.Fm(brief("fm-recall", width=4), Sizes(3, 0, 0, 2))
    items, profile, events = torch.randn(6, 3, 13), torch.randn(2, 13), torch.randn(2, 8)
    asking = [*profile[:, :4], *events[:, :4] / 2, events[-1, 4:]]
    whole = [own[:, 12].sum() + sum(a @ b for a, b in combinations([*asking, *own[:, :4]], 2)) for own in items]
    gaps = network.items(items)[1] @ request(network, events, profile=profile)[0] - torch.stack(whole)
    assert gaps.std() < 1e-4


def test_ffm_as_two_vectors_gives_each_pair_of_fields_its_own_vectors():
    network = pooled.Ffm(brief("ffm-recall", width=4), Sizes(2, 0, 0, 2))
    items, profile, events = torch.randn(6, 2, network.columns), torch.randn(2, network.columns), torch.randn(2, 16)
    asking = torch.stack([events[:, :8].mean(dim=0), events[-1, 8:], profile[1, :8]]).view(3, 2, 4)  # towards items'

    def whole(item):
        outward, inward = item[:, :12].view(2, 3, 4), item[:, 12:20].view(2, 2, 4)
        across = sum(asking[ours, theirs] @ outward[theirs, ours] for ours in range(3) for theirs in range(2))
        return across + inward[0, 1] @ inward[1, 0] + item[:, -1].sum()

    found = network.items(items)[1] @ request(network, events, profile=profile)[0]
    assert close(found, torch.stack([whole(item) for item in items]))


@pytest.mark.parametrize("name", ["bpr-max", "top1-max"])
def test_easy_negatives_dilute_bpr_and_not_the_max_losses(name):
    def pull(loss, easy):
        scores = torch.tensor([[0.5, 1.0, 0.2] + [-15.0] * easy], requires_grad=True)
        return torch.autograd.grad(losses.LOSSES[loss](scores).sum(), scores)[0][0, 0].item()

    assert pull(name, 1_000) == pytest.approx(pull(name, 0), rel=0.01)
    assert abs(pull("bpr", 1_000)) < abs(pull("bpr", 0)) / 100


def test_bpr_max_equals_its_equation():
    weights, beaten = np.exp([1, 0.2]) / np.exp([1, 0.2]).sum(), 1 / (1 + np.exp([0.5, -0.3]))
    expected = -np.log(weights @ beaten) + losses.SCORE_REGULARISATION * weights @ [1, 0.04]
    assert losses.bpr_max(torch.tensor([[0.5, 1.0, 0.2]])).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["gru4rec", "caser", "sasrec", "lstur", "youtube-dnn"])
def test_only_sequences_learn_what_the_order_alone_tells(name):
    """Users have the same two items. What comes next depends on which was first."""
    pairs = [(f"a{number % 4}", f"b{number % 4}")[:: 1 if number % 8 < 4 else -1] for number in range(800)]
    rows = [
        (f"u{user}", item, time) for user, own in enumerate(pairs) for time, item in enumerate([*own, "".join(own)])
    ]
    trainer = trainer_of(
        name, past_from(rows), epochs=10, dropout=0, learning_rate=0.02, **({"ahead": 1} if name == "caser" else {})
    )
    lasts = trainer.chosen.events.offsets[1:] - 1
    scores, outcomes = scores_after(trainer, lasts), np.unique(trainer.targets(lasts))
    right = np.mean(outcomes[scores[:, outcomes].argmax(axis=1)] == trainer.targets(lasts))
    assert right <= 0.5 if name == "youtube-dnn" else right == 1


def test_caser_sees_only_its_window():
    network, events = sequences.Caser(brief("caser", window=3), Sizes(1, 0, 0)), torch.randn(6, 16)
    assert close(request(network, events), request(network, events[-3:]))
    assert not close(request(network, events), request(network, events[-2:]))


def test_routing_equals_its_equations():
    votes, logits = torch.randn(5, 4), torch.randn(3, 5)
    fast = interests.routed(votes[None, None], logits[None, :, None], torch.ones(1, 1, 5))[0, :, 0]
    for _ in range(3):
        sums = logits.softmax(dim=0) @ votes
        capsules = torch.stack([own * own.norm() / (1 + own.norm() ** 2) for own in sums])
        logits = logits + capsules @ votes.T
    assert close(fast, capsules)


def test_mind_has_as_many_interests_as_the_logarithm_of_its_events():
    network = interests.Mind(brief("mind"), Sizes(1, 0, 0))
    counts = [len(request(network, torch.randn(events, 16)).unique(dim=0)) for events in (1, 3, 4, 8, 50)]
    assert counts == [1, 1, 2, 3, 4]


@pytest.fixture(scope="module")
def two_topics():
    """Each user buys in two groups."""
    halves = [logs.purchases(users=600, each=8, seed=seed) for seed in (0, 1)]
    halves[1]["user"] = "u" + pd.Series(np.random.default_rng(0).permutation(600).repeat(8)).astype(str)
    return pd.concat(halves)


@pytest.mark.parametrize("name", ["mind", "comirec", "comirec, routing"])
def test_a_history_of_two_topics_retrieves_both_by_different_interests(name, two_topics):
    past = past_from(two_topics, logs.catalogue())
    channel = brief(name, epochs=10).fitted(past)
    happen(past, *(("both", f"i{first + number}") for number in range(4) for first in (0, 80)))
    context = asking(past, "both")
    found = channel.recall(context, 20)
    groups = np.array([logs.group_of(item) for item in named(past, found)])
    assert min(np.mean(groups == 0), np.mean(groups == 2)) >= 0.25
    vectors = channel.learned["index/vectors"][channel.learned["rows"][found.items]]
    nearest = (vectors @ channel.queries(context)[0].T).argmax(axis=1)
    assert np.bincount(nearest[groups == 0]).argmax() != np.bincount(nearest[groups == 2]).argmax()
    if name == "comirec":
        assert {logs.group_of(item) for item in named(past, channel.changed(variety=100).recall(context, 40))[:3]} > {
            0,
            2,
        }


def test_a_user_loses_their_whole_vector_or_none_of_it():
    bags = Sparse.of(np.arange(0, 2_001, 2), np.tile([3, 12], 1_000))
    weights = without_ids(bags, range(10), 0.5, np.random.default_rng(0)).values.reshape(-1, 2)
    assert (set(weights[:, 0]), set(weights[:, 1])) == ({0, 1}, {1})
    assert weights[:, 0].mean() == pytest.approx(0.5, abs=0.05)


def test_lstur_starts_its_gru_from_the_user_or_puts_them_side_by_side():
    events, user = torch.randn(4, 16), torch.randn(1, 16)
    ini, con = (sequences.Lstur(brief("lstur", form=form), Sizes(1, 0, 0)) for form in ("ini", "con"))
    state = user
    for event in events:
        state = ini.gru.step(state, event[None])
    assert close(request(ini, events, profile=user), state)
    assert close(request(con, events, profile=user), torch.cat([request(con, events)[:, :16], user], dim=1))


def test_lsamn_minds_the_order_of_baskets_and_not_the_order_within_one():
    network, events = sequences.Lsamn(brief("lsamn"), Sizes(1, 0, 0)), torch.randn(6, 16)

    def after(*order):
        return request(network, events[list(order)], [0, 0, 1, 1, 2, 2])

    assert close(after(0, 1, 2, 3, 4, 5), after(1, 0, 3, 2, 5, 4))
    assert not close(after(0, 1, 2, 3, 4, 5), after(2, 3, 0, 1, 4, 5))


def test_a_sage_layer_equals_its_equation():
    network, fields = graphs.Sage(brief("graphsage", neighbours=[2]), Sizes(1, 0, 0)), torch.randn(3, 1, 16)
    hop = graphs.Hop(torch.tensor([0]), Sparse.of([0, 2], [1, 2], [0.5, 0.5]))
    own = torch.nn.functional.normalize(fields[:, 0])
    expected = network.layers[0](torch.cat([own[0], own[1:].mean(dim=0)]))
    assert close(network.convolved(fields, [hop])[0], expected / expected.norm())


def test_a_much_visited_item_is_a_neighbour_though_no_edge_leads_to_it():
    spokes = np.arange(1, 11)
    graph = undirected(np.append(spokes, spokes), np.repeat([0, 11], 10), 12)
    visited = most_visited(Walker(graph, np.random.default_rng(0)))
    assert visited.indices[0] == 11
    assert 11 not in graph.rows(np.array([0])).indices


def test_pinsage_adds_a_hard_negative_each_epoch():
    trainer, counts = trainer_of("pinsage", epochs=1), []
    rows = np.flatnonzero(trainer.chosen.held)
    for trainer.rounds in (0, 2, 4, 100):
        counts.append((hard := trainer.own_negatives(rows, trainer.targets(rows))).shape[1])
    assert counts == [0, 1, 2, 4]
    assert (hard != trainer.targets(rows)[:, None]).any()


def test_cdl_is_an_autoencoders_code_plus_an_offset():
    taught, untaught = (trainer_of("cdl", reconstruction=weight) for weight in (1, 0))
    items = np.arange(160, dtype=np.int32)

    def error(trainer):
        bags, clean = trainer.catalogue.bags_of(items), torch.zeros(160, 1_001)
        clean[
            np.arange(160).repeat(np.diff(bags.offsets[:: trainer.catalogue.each])), trainer.outputs[bags.indices]
        ] = 1
        return trainer.network.reconstruction(trainer.catalogue.fields(items)[0], clean[:, :-1])

    assert error(taught) < error(untaught) / 2
    fields = taught.catalogue.fields(items)[0]
    assert close(taught.network.items(fields)[1] - taught.network.code(fields), fields[:, 0])


def test_kgat_attends_by_its_equation_and_so_by_the_relation():
    network, nodes = knowledge.Kgat(2, 4, [4]), torch.randn(3, 4)

    def attention(*relations):
        return network.attention(nodes, Sparse.of([0, 2, 2, 2], [1, 2], relations)).values

    spaces, moves = network.spaces.detach(), network.relations.detach()
    scores = [nodes[1 + kind] @ spaces[kind] @ (nodes[0] @ spaces[kind] + moves[kind]).tanh() for kind in (0, 1)]
    np.testing.assert_allclose(attention(0, 1), torch.stack(scores).softmax(dim=0), atol=1e-6)
    assert not np.allclose(attention(0, 1), attention(0, 0), atol=1e-3)


def test_ripples_spread_from_tails_and_answer_each_candidate_differently():
    edges = Sparse.of([0, 2, 3, 4, 4, 4], [1, 2, 3, 4], [0, 1, 0, 1])
    heads, kinds, tails = ripples(np.array([0]), np.array([1]), np.zeros(1, np.int32), *edges, 2, 8, 0)
    assert [set(zip(*hop, strict=True)) for hop in zip(heads[0], tails[0], strict=True)] == [
        {(0, 1), (0, 2)},
        {(1, 3), (2, 4)},
    ]
    network, table, candidates = knowledge.RippleNet(2, 4), torch.randn(5, 4), torch.randn(3, 4)
    relations = torch.from_numpy(kinds).long()
    scores = network(network.keys(table[heads], relations), relations, table[tails], candidates[None])[0]
    users = []
    for query in candidates:
        responses = []
        for near, kind, far in zip(heads[0], kinds[0], tails[0], strict=True):
            chances = torch.einsum("i,tij,tj->t", query, network.relations[kind], table[near]).softmax(dim=0)
            responses.append(query := chances @ table[far])
        users.append(sum(responses))
    assert close(scores, (torch.stack(users) * candidates).sum(dim=1))
    assert not close(users[0], users[1])


@pytest.fixture
def bought():
    """Everyone clicks the same six things in any order, and goes on to buy only "i5" or the dearer "i4"."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{item}", logs.START + 100 * (10 * user + place) + step, action)
        for user in range(300)
        for place, item in enumerate(random.permutation(6)[:4])
        for step, action in enumerate(["click", "purchase"][: 1 + (item >= 4)])
    ]
    items = pd.DataFrame({"item": [f"i{number}" for number in range(6)], "price": [1, 1, 1, 1, 50, 2]})
    return pd.DataFrame(rows, columns=["user", "item", "time", "action"]), items


def test_a_choice_weighs_what_it_was_worth_under_the_rankers_value(bought):
    past = past_from(*bought)

    def weights(value):
        chosen = Choices.of(brief("bpr", value=value), past)
        totals = np.bincount(chosen.events.items, chosen.weights) / np.bincount(chosen.events.items, chosen.weights > 0)
        return totals / totals[0]

    np.testing.assert_allclose(weights(None), 1)
    np.testing.assert_allclose(weights({"click": 1, "purchase": 4}), [1, 1, 1, 1, 5, 5], rtol=1e-5)
    np.testing.assert_allclose(weights("click + purchase * price"), [1, 1, 1, 1, 51, 3], rtol=1e-5)


def test_recall_leans_to_what_the_value_prizes(bought):
    with without_exports(), patch.object(Choices, "of", side_effect=Choices.of) as weighed:
        logs.train(*bought, ["click", "purchase"], recall="bpr", ranker="none", value={"purchase": 9})
    assert all(call.args[0].value == {"click": 1, "purchase": 9} for call in weighed.call_args_list or [None])
    trainer = trainer_of("youtube-dnn", past_from(*bought), value="click + purchase * price")
    assert scores_after(trainer, trainer.chosen.events.offsets[:-1] + 1).mean(axis=0).argsort()[-2:].tolist() == [5, 4]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("kgat", "kgat channel needs a knowledge graph given with --triples"),
        ("multimodal", "multimodal channel needs an item table"),
        ("nearby", 'needs item columns "latitude" and "longitude"'),
        ("picture-search", "needs an item column of image paths"),
        ({"use": "two-tower", "attributes": ["colour"]}, '"colour"'),
        ({"use": "sasrec", "heads": 5}, "5 heads do not divide"),
    ],
)
def test_a_missing_input_is_named(spec, message):
    with pytest.raises(sw.InputError, match=message):
        logs.train(logs.purchases(), recall=[spec])


def test_an_arm_with_another_value_keeps_the_channels_tuning(bought):
    arms = {"same": {}, "dear": {"value": "click + purchase * price"}}
    settings = {"recall": [{"use": "bpr", "epochs": 2}, "popular"], "experiment": {"name": "value", "arms": arms}}
    (same, _), (dear, _) = (
        own.sources for own in logs.train(*bought, ["click", "purchase"], **settings).arms.funnels.values()
    )
    assert same.model_dump() == dear.model_dump()
    assert not np.array_equal(same.learned["events"], dear.learned["events"])
