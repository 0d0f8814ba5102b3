"""Each history encoder equals a slow loop written from its paper's equations, or shows that paper's behaviour."""

from itertools import combinations, product

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from slatewise.core.ragged import Sparse
from slatewise.nn.behaviour import dicm, dien, din, extractors, mimn, racp, sim, tgin, trans2d, triangles
from slatewise.nn.behaviour.recurrence import Gru
from slatewise.nn.blocks import Dice
from slatewise.nn.embedding import Table
from slatewise.nn.inputs import Inputs, Shape
from slatewise.nn.node2vec import undirected

SHAPE = Shape(1, 0, 2, 0, 4, 1, 1, traits=2)
SIZE, OWNERS, LENGTHS = 8, torch.tensor([0, 0, 1, 2, 2, 2]), torch.tensor([5, 0, 3])
PRESENT = (torch.arange(5) < LENGTHS[:, None]).float()
GRID = {"grid": torch.tensor([[0, 1, 0], [2, 0, 0], [3, 4, 5]]), "ungrid": torch.tensor([0, 1, 3, 6, 7, 8])}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def stirred(module):
    for weight in module.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    return module


def given():
    inputs = Inputs(OWNERS, torch.randn(3, 1, 4), None, None, torch.randn(6, 2, 4), None, None)
    trail = {"events": torch.randn(3, 5, 2, 4), "present": PRESENT, "gaps": torch.randint(9, (3, 5))}
    trail["actions"] = torch.randint(3, (3, 5))
    return inputs, GRID | {f"{name}_{part}": own for name in ("recent", "long") for part, own in trail.items()}


def interests(encoder, inputs, recalled):
    return torch.cat(encoder.interests(inputs, recalled, inputs.candidate_vectors.flatten(1)), dim=1)


ENCODERS = {
    "pooling": lambda: extractors.Mean(SHAPE, 2),
    "cnn": lambda: extractors.Convolutions(SHAPE, 2, (1, 3)),
    "gru": lambda: extractors.LastState(SHAPE, 2, 4),
    "bst": lambda: extractors.Transformer(SHAPE, 2, 2, 2),
    "din": lambda: din.Din(SHAPE, 2, 6),
    "dien": lambda: dien.Dien(SHAPE, 2, 1),
    "soft sim": lambda: sim.SoftSim(SHAPE, 2, 1, 2, True, 4),
    "trans2d": lambda: trans2d.Trans2d(SHAPE, 2, 2, trans2d.SCORES, 0),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_padding_changes_nothing_and_only_some_encoders_see_order(name):
    encoder, (inputs, recalled) = stirred(ENCODERS[name]()).eval(), given()
    usual, events = interests(encoder, inputs, recalled), recalled["recent_events"]
    noisy = torch.where(PRESENT[:, :, None, None] > 0, events, 9 * torch.randn_like(events))
    assert_close(interests(encoder, inputs, recalled | {"recent_events": noisy, "long_events": noisy}), usual)
    backwards = interests(encoder, inputs, recalled | {"recent_events": events.flip(1), "long_events": events.flip(1)})
    assert torch.allclose(backwards[:2], usual[:2], atol=1e-5) == (name in ("pooling", "din"))


def dice(values, alpha, mean, variance):
    gates = ((values - mean) / (variance + 1e-8).sqrt()).sigmoid()
    return gates * values + (1 - gates) * alpha * values


def test_dice_uses_the_batchs_moments_in_training_and_their_averages_after():
    layer, values = stirred(Dice(3)), 2 + torch.randn(500, 3)
    assert_close(layer(values), dice(values, layer.alpha, values.mean(0), values.var(0, correction=0)))
    assert_close(layer.eval()(values[:1]), dice(values[:1], layer.alpha, values.mean(0), values.var(0)))


@pytest.mark.parametrize("training", [True, False])
def test_dins_compiled_attention_and_its_gradients_equal_the_equations(training):
    unit = stirred(din.ActivationUnit(SIZE, 6)).train(training)
    unit.dice.mean += 0.3
    events, targets = torch.randn(3, 5, SIZE, requires_grad=True), torch.randn(6, SIZE, requires_grad=True)
    pairs = [(candidate, event) for candidate in range(6) for event in range(LENGTHS[OWNERS[candidate]])]
    keys, queries = torch.stack([events[OWNERS[c], e] for c, e in pairs]), targets[[c for c, _ in pairs]]
    sums = queries @ unit.of_target + keys @ unit.of_event + (queries * keys) @ unit.of_product + unit.bias
    moments = (sums.mean(0), sums.var(0, correction=0)) if training else (unit.dice.mean, unit.dice.variance)
    weights = dice(sums, unit.dice.alpha, *moments) @ unit.output[:-1] + unit.output[-1]
    slow = torch.zeros(6, SIZE).index_add(0, torch.tensor([c for c, _ in pairs]), weights[:, None] * keys)
    fast = unit(events, PRESENT, targets, OWNERS, GRID)
    pull = torch.randn(6, SIZE)
    leaves = [events, targets, *unit.parameters()]
    assert_close(fast, slow, atol=2e-4, rtol=1e-4)
    assert_close(*(torch.autograd.grad((own * pull).sum(), leaves) for own in (fast, slow)), atol=1e-3, rtol=1e-3)
    assert_close((unit.dice.mean, unit.dice.variance), moments)


def test_din_has_no_softmax_so_a_repeated_history_doubles_its_interest():
    encoder, (inputs, recalled) = stirred(ENCODERS["din"]()).eval(), given()
    twice = {"recent_events": recalled["recent_events"].repeat(1, 2, 1, 1), "recent_present": torch.ones(3, 10)}
    assert_close(interests(encoder, inputs, recalled | twice)[:2], 2 * interests(encoder, inputs, recalled)[:2])


def test_regularisation_charges_only_the_batchs_rows_and_rare_ones_more():
    table = Table(3, 2, 1, np.random.default_rng(0), optimiser="sgd")
    table.suit(0, 0, np.array([[0], [1], [1], [1], [1], [2]], np.int32))
    table.weights[:] = 1
    table.step(
        [(np.array([[0], [1], [1]], np.int32), np.zeros((3, 1, 2), np.float32), np.zeros((3, 1), np.float32))],
        0.1,
        0,
        1,
    )
    np.testing.assert_allclose(table.weights, [[0.8, 0.8, 1], [0.95, 0.95, 1], [1, 1, 1]])


def test_augru_follows_its_equations_and_a_step_with_no_attention_changes_nothing():
    gru, events, attention = stirred(Gru(SIZE)), torch.randn(1, 4, SIZE), torch.tensor([0.3, 0.7, 0, 0.2])
    state = torch.zeros(SIZE)
    for event, weight in zip(events[0], attention, strict=True):
        entering, recurring = gru.entering(event).chunk(3), gru.recurring(state).chunk(3)
        reset, update = (entering[0] + recurring[0]).sigmoid(), weight * (entering[1] + recurring[1]).sigmoid()
        state = (1 - update) * state + update * (entering[2] + reset * recurring[2]).tanh()
    assert_close(gru.last(events, attention[None, None])[0, 0], state)
    assert torch.equal(*(gru.last(events[:, :steps], attention[None, None, :steps]) for steps in (2, 3)))


def test_the_auxiliary_loss_sums_over_real_next_events_and_trains_the_first_gru_alone():
    assert dien.next_event_loss(torch.zeros(3, 5, 2), torch.ones(3, 5, 2), PRESENT) == pytest.approx(
        6 * 2 * np.log(2) / 3
    )
    events, present = torch.randn(200, 5, 30) / 2, torch.ones(200, 5)
    assert dien.next_event_loss(events.roll(-1, 1), events, present) < 0.7 * dien.next_event_loss(
        events, events, present
    )
    encoder = ENCODERS["dien"]()
    interests(encoder, *given())
    encoder.side_loss(None).backward()
    assert {name.split(".")[0] for name, own in encoder.named_parameters() if own.grad is not None} == {"extracting"}


def test_soft_search_picks_real_events_by_score_and_learns_only_through_its_own_ranker():
    encoder, (inputs, recalled) = sim.SoftSim(SHAPE, 2, 0, 2, False, 2), given()
    targets = inputs.candidate_vectors.flatten(1)
    events = torch.where(PRESENT[:, :, None] > 0, -torch.rand(3, 5, 1) * targets[[0, 2, 3], None], 0)
    found, present = encoder.found(events, recalled, targets, OWNERS)
    assert present.sum(dim=1).tolist() == [2, 2, 0, 2, 2, 2], "padding scores 0, above all the real ones"
    assert_close((found[3] @ targets[3]).sort().values, (events[2, :3] @ targets[3]).sort().values[1:])
    interests(encoder, inputs, recalled).sum().backward()
    assert encoder.searching.grad is None
    encoder.side_loss(torch.sum).backward()
    assert encoder.searching.grad.any()


def test_mimns_step_follows_its_equations():
    encoder = stirred(mimn.Mimn(SHAPE, 2, 3, 1, 1))
    state, event = torch.rand(1, sum(encoder.parts)), torch.randn(1, 1, 2, 4)
    after = encoder.advanced({"state": state, "events": event, "present": torch.ones(1, 1)})[0]
    memory, channels, control, read, use = state[0].split(encoder.parts)
    memory, channels, event = memory.view(3, SIZE), channels.view(3, SIZE).clone(), event.flatten()
    control = encoder.controller(torch.cat([event, read]), control)
    *keys, erase, add = encoder.heads(control).split([SIZE + 1, SIZE + 1, SIZE, SIZE])
    reading, writing = (
        (torch.cosine_similarity(key[:-1], memory) * (1 + key[-1].exp().log1p())).softmax(0) for key in keys
    )
    writing = writing @ encoder.transfer(use / use.sum().clamp(min=1)).view(3, 3).softmax(dim=1)
    written = (1 - writing.outer(erase.sigmoid())) * memory + writing.outer(add.tanh())
    channels[reading.argmax()] = encoder.induction(
        torch.cat([written[reading.argmax()], event]), channels[reading.argmax()].clone()
    )
    assert_close(after, torch.cat([written.flatten(), channels.flatten(), control, reading @ memory, use + writing]))


def test_mimns_regulariser_evens_out_the_use_of_its_slots():
    encoder, (inputs, recalled) = stirred(mimn.Mimn(SHAPE, 2, 3, 1, 1)), given()
    recalled |= {f"memory_{part}": recalled[f"recent_{part}"] for part in ("events", "present")}
    recalled["memory_state"] = torch.zeros(3, sum(encoder.parts))
    optimiser = torch.optim.Adam(encoder.transfer.parameters(), 0.2)
    losses = []
    for _ in range(30):
        interests(encoder, inputs, recalled)
        losses.append(encoder.side_loss(None))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 10


def test_trans2d_equals_its_three_scores_under_one_softmax():
    encoder, events, asking = stirred(ENCODERS["trans2d"]()), torch.randn(3, 5, 3, 4), torch.randn(3, 2, 3, 4)
    read = encoder.attention(events, PRESENT, asking)[1]
    for request, candidate, head, ours in product(range(3), range(2), range(2), range(3)):
        rows = torch.cat([events[request, : LENGTHS[request]], asking[request, candidate][None]])
        q, k, v = (
            (torch.einsum("ijd,jde->ije", rows, layer.weight) + layer.bias).chunk(2, dim=2)[head]
            for layer in (encoder.queries, encoder.keys, encoder.values)
        )
        cells = k @ q[-1, ours]
        by_event = (k * q[-1]).sum(dim=(1, 2))
        by_attribute = (k * q[:, ours, None]).sum(dim=(0, 2))
        scores = encoder.alphas[0] * cells + encoder.alphas[1] * by_event[:, None] + encoder.alphas[2] * by_attribute
        assert_close(
            read[request, head, candidate, ours],
            (scores.flatten() / 2).softmax(0) @ v.flatten(0, 1),
            atol=1e-4,
            rtol=1e-4,
        )


def test_with_the_event_score_alone_an_events_attributes_weigh_the_same():
    encoder = stirred(trans2d.Trans2d(SHAPE, 2, 2, ["events"], 0))
    weights = encoder.attention(torch.randn(3, 5, 3, 4), PRESENT, torch.randn(3, 2, 3, 4))[0][..., :15].unflatten(
        4, (3, 5)
    )
    assert_close(weights, weights[..., :1, :].expand_as(weights))
    assert weights[0].std(dim=-1).min() > 0


def mined(edges, keywords=None, orders=3, most=10):
    count = 1 + np.max(edges)
    words = Sparse.from_rows(keywords or [[item] for item in range(count)])
    found = triangles.triangles(undirected(*np.transpose(edges), count), words, orders, most)
    return [[[set(corners) for corners in order.tolist() if corners[0] >= 0] for order in item] for item in found]


def test_a_tree_has_no_triangles_and_an_order_is_the_distance_to_the_nearest_corner():
    assert not any(order for item in mined([(0, 1), (0, 2), (1, 3), (1, 4), (2, 5)]) for order in item)
    found, only = mined([(0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (4, 5)]), [{0, 1, 2}]
    assert found == [[only, [], []]] * 3 + [[[], only, []], [[], [], only], [[], [], []]]


def test_of_two_top_triangles_with_the_same_keywords_only_one_is_chosen():
    edges = [
        edge
        for corners, times in [((0, 1, 2), 9), ((0, 3, 4), 8), ((0, 5, 6), 1)]
        for edge in [*combinations(corners, 2)] * times
    ]
    assert mined(edges, most=2)[0][0] == [{0, 1, 2}, {0, 3, 4}]
    assert mined(edges, [[0], [1], [2], [1], [2], [3], [4]], most=2)[0][0] == [{0, 1, 2}, {0, 5, 6}]


def test_the_greedy_choice_is_the_one_that_most_raises_the_determinant():
    random = np.random.default_rng(0)
    words = [random.choice(12, 2, replace=False) for _ in range(20)]
    corners = random.integers(20, size=(9, 3), dtype=np.int32)
    relevance, sets = random.uniform(0.8, 1, 9), [{word for corner in own for word in words[corner]} for own in corners]
    quality = np.exp(4.5 * relevance / relevance.max())
    kernel, chosen = np.outer(quality, quality) * [[len(a & b) / len(a | b) for b in sets] for a in sets], []
    for _ in range(5):
        chosen.append(max(range(9), key=lambda one: np.linalg.det(kernel[np.ix_(*[[*chosen, one]] * 2)])))
    assert triangles.diverse(relevance, corners, Sparse.from_rows(words), np.zeros(12, np.int64), 5).tolist() == chosen


def test_tgin_ignores_the_order_of_triangles_and_no_event_sees_a_later_one():
    order, corners, events = stirred(tgin.Order(SIZE, 2, 5)), torch.randn(3, 5, SIZE), torch.randn(3, 5, SIZE)
    assert_close(order.around(corners, PRESENT), order.around(corners.flip(1), PRESENT.flip(1)))
    assert not order.around(corners, PRESENT)[1].any()
    assert_close(order.states(events)[:, :3], order.states(events[:, :3]))


@pytest.mark.parametrize("backtracking", [True, False])
def test_racps_newest_page_changes_attention_in_older_ones_and_never_the_reverse(backtracking):
    encoder = stirred(racp.Racp(SHAPE, 2, (16, 8), 3, backtracking))
    queries, items, present = torch.randn(6, SIZE), torch.randn(3, 6, 4, SIZE), torch.ones(3, 6, 4)

    def changed(page):
        edited = items.index_add(0, torch.tensor([page]), torch.randn(1, 6, 4, SIZE))
        return (
            (encoder.pages(queries, edited, present) != encoder.pages(queries, items, present)).any(dim=(0, 2)).tolist()
        )

    assert changed(0) == [True, backtracking, backtracking]
    assert changed(2) == [False, False, True]


def test_dicm_embeds_each_distinct_image_once_for_the_same_gradients_and_minds_those_clicked():
    encoder, (inputs, recalled) = dicm.Dicm(SHAPE, 2, 6, (7,), (5,)), given()
    images, events, candidates = torch.randn(4, 6), torch.randint(3, (3, 5)), torch.full((6,), 3)

    def found(*pictures):
        names = ("pictures_vectors", "pictures_of_events", "pictures_of_candidates")
        return interests(encoder, inputs, recalled | dict(zip(names, pictures, strict=True)))

    once = found(images, events, candidates)
    naive = found(images[torch.cat([events.flatten(), candidates])], torch.arange(15).view(3, 5), torch.arange(15, 21))
    assert_close(*(torch.autograd.grad(own.square().sum(), list(encoder.parameters())) for own in (once, naive)))
    moved = (found(images, (events + 1) % 3, candidates) - once).abs().amax(dim=1) > 1e-4
    assert moved.tolist() == (LENGTHS[OWNERS] > 0).tolist()
