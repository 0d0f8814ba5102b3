"""How a ranker learns: scalings, crosses, optimisers, losses, sampling, position, calibration and search."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from lessons import PLAN, VALUE, examples, lesson, predictions, prepared, rows
from lightgbm import Booster
from scipy.optimize import minimize
from torch.testing import assert_close

from slatewise.core.arrays import sorted_order
from slatewise.core.errors import InputError
from slatewise.core.registry import build
from slatewise.features.table import Examples
from slatewise.metrics.probabilities import auc, log_losses
from slatewise.models.interaction import Dnn, LogisticRegression, WideDeep
from slatewise.models.leaves import GbdtLr
from slatewise.models.objectives import Esmm, SharedBottom
from slatewise.models.searched import Enas
from slatewise.nn import losses
from slatewise.nn.cells import Cell
from slatewise.nn.embedding import Table
from slatewise.nn.pareto import pareto_weights
from slatewise.rank.baseline import Baseline
from slatewise.rank.encoding import Encoder, Style
from slatewise.rank.logistic import logit, sigmoid
from slatewise.rank.ranker import Learner, Lesson
from slatewise.rank.trees import Gbdt
from slatewise.training.calibration import calibrated
from slatewise.training.sampling import thinned, weighted

ONE = {"click": 1.0}


def scaled(values, **style):
    table = rows({"price": values}, np.zeros(len(values))).features
    return Encoder.fit(table, Style(**style)).encode(table).candidate.numbers


def test_a_cdf_survives_any_rising_transform_and_min_max_does_not():
    values = np.random.default_rng(0).lognormal(0, 1, 5_000)
    np.testing.assert_allclose(scaled(values, scaling="cdf"), scaled(np.log(values), scaling="cdf"), atol=0.04)
    np.testing.assert_allclose(scaled(values, scaling="cdf")[values.argsort(), 0], np.linspace(-1, 1, 5_000), atol=0.07)
    shares = (values - values.min()) / np.ptp(values)
    np.testing.assert_allclose(scaled(values, scaling="min-max")[:, 0], 2 * shares - 1, atol=1e-5)


def test_standardising_is_not_ruined_by_one_wild_value():
    values = np.append(np.random.default_rng(0).normal(50, 5, 5_000), [1e30, np.inf])
    np.testing.assert_allclose(scaled(values, scaling="standard")[:-2, 0], np.arcsinh(values[:-2] / 5 - 10), atol=0.06)
    assert np.isfinite(scaled(values, scaling="standard")).all()


def test_powers_are_of_the_scaled_value_and_leave_a_blank_blank():
    inputs = (scaled(np.array([0, 25, 100, np.nan]), scaling="min-max", powers=True) + 1) / 2
    np.testing.assert_allclose(inputs, [[0, 0, 0], [0.25, 0.0625, 0.5], [1, 1, 1], [-0.5] * 3], atol=1e-6)


def near_home(count, seed):
    """Distance matters one way when both are at home or both away, and the other way when not."""
    random = np.random.default_rng(seed)
    item, user, distance = random.uniform(0, 20, (3, count))
    happened = ((item < 10) ^ (user < 10) ^ (distance < 10)) ^ (random.random(count) < 0.05)
    return rows({"item from home": item, "user from home": user, "distance": distance}, happened)


def test_a_cross_of_three_cut_numbers_reaches_both_parts():
    given, held_out = Lesson(near_home(8_000, 0), near_home(1_000, 1), PLAN, ONE), near_home(2_000, 2)
    for preset, finds in ((LogisticRegression(), True), (LogisticRegression(crosses=[]), False)):
        assert (auc(predictions(preset, given, held_out)[:, 0], held_out.labels[:, 0]) > 0.9) == finds
    encoder = WideDeep(cuts={"distance": [10]}).encoder(held_out.features)
    assert WideDeep().shape(encoder, 1).candidate_fields == 1
    assert len(np.unique(encoder.encode(held_out.features).candidate.rows[:, 0])) == 8


REFERENCES = {
    "adam": lambda weights: torch.optim.SparseAdam(weights, 0.01),
    "adagrad": lambda weights: torch.optim.Adagrad(weights, 0.01, eps=1e-8),
    "momentum": lambda weights: torch.optim.SGD(weights, 0.01, 0.9),
    "sgd": lambda weights: torch.optim.SGD(weights, 0.01),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_the_table_steps_as_torch_does(name):
    random, size = np.random.default_rng(0), 2 if name == "momentum" else 30  # which in torch moves untouched rows too
    table = Table(size, 4, 1, random, optimiser=name)
    reference = torch.nn.Embedding.from_pretrained(torch.tensor(table.weights), freeze=False, sparse=name == "adam")
    optimiser = REFERENCES[name](reference.parameters())
    for _ in range(6):
        used = random.integers(0, size, (5, 3), np.int32)
        vectors, linear = (random.standard_normal(shape, np.float32) for shape in ((5, 2, 4), (5, 1)))
        table.step([(used, vectors, linear)], 0.01)
        found = reference(torch.from_numpy(used))
        optimiser.zero_grad()
        ((found[:, :2, :4] * torch.tensor(vectors)).sum() + (found[:, :, 4] * torch.tensor(linear)).sum()).backward()
        optimiser.step()
    np.testing.assert_allclose(table.weights, reference.weight.detach(), atol=1e-5)


def test_a_rare_value_learns_more_slowly():
    table, both = Table(2, 1, 0, np.random.default_rng(0), spread=0), np.array([[0], [1]], np.int32)
    table.suit(90, 0, both.repeat([10, 810], axis=0))
    table.step([(both, np.ones((2, 1, 1), np.float32), np.ones((2, 0), np.float32))], 0.01)
    assert table.weights[1] / table.weights[0] == pytest.approx(9)


@pytest.mark.parametrize(
    "settings",
    [{"optimiser": name} for name in ("sgd", "momentum", "adagrad")]
    + [{"loss": name} for name in ("squared-error", "bpr", "softmax")]
    + [{"scaling": "min-max", "powers": True}, {"batch": 50_000, "epochs": 60, "learning_rate": 0.01}],
    ids=str,
)
def test_every_way_of_training_finds_the_planted_patterns(settings):
    held_out = examples(1_000, seed=2)
    logits = predictions(WideDeep(hidden=(32, 16), **settings), lesson(), held_out)
    assert min(auc(*pair) for pair in zip(logits.T, held_out.labels.T, strict=True)) > 0.8


def targets(labels, lists):
    labels = torch.tensor(labels, dtype=torch.float32)[:, None]
    return losses.Targets(labels.clamp(min=0), (labels >= 0).float(), torch.tensor(lists))


def test_squared_error_stalls_on_a_confident_mistake_and_cross_entropy_does_not():
    logits = torch.tensor([[-8.0]], requires_grad=True)
    chance = logits.sigmoid()
    slopes = [
        torch.autograd.grad(loss(logits, targets([1], [0])).sum(), logits)[0]
        for loss in (losses.cross_entropy, losses.squared_error)
    ]
    assert_close(slopes, [chance - 1, 2 * (chance - 1) * chance * (1 - chance)])


def test_losses_within_lists_equal_their_equations_and_pass_over_unknown_labels():
    logits, given = (
        torch.tensor([[1.0], [0], [2], [9], [5], [4], [3]]),
        targets([1, 0, 0, -1, 0, 1, 0], [0, 0, 0, 0, 1, 1, 2]),
    )
    pairs = -torch.tensor([1.0 - 0, 1 - 2, 4 - 5]).sigmoid().log().sum()
    lists = -logits[:3].log_softmax(0)[0] - logits[4:6].log_softmax(0)[1]
    for moved in (logits, logits + 7 * given.lists[:, None]):
        assert_close(losses.bpr(moved, given, np.random.default_rng(0)), pairs[None] / 7)
        assert_close(losses.softmax(moved, given), lists / 7)


@pytest.mark.parametrize("loss", ["bpr", "softmax"])
def test_pages_of_one_item_are_listed_so_that_a_users_counts_give_no_label_away(loss):
    def visits(seed):
        random = np.random.default_rng(seed)
        clicks = random.random((1_000, 8)) < random.beta(1, 2, (1_000, 1))
        so_far = (clicks.cumsum(axis=1) - clicks + 1) / (np.arange(8) + 3)
        given = rows({"user:click rate": so_far.ravel()}, clicks.ravel())
        users = {"user": np.arange(1_000 * seed, 1_000 * seed + 1_000, dtype=np.int32).repeat(8)}
        return replace(given, features=replace(given.features, request=users))

    logits = predictions(Dnn(loss=loss, hidden=(16,)), Lesson(visits(0), visits(1), PLAN, ONE), visits(2))
    assert auc(logits[:, 0], visits(2).labels[:, 0]) > 0.66


def test_sampling_raises_every_labels_odds_by_one_factor():
    random = np.random.default_rng(0)
    whole = rows({"y": np.zeros(400_000)}, random.random((400_000, 2)) < [0.02, 0.005])
    kept = thinned(whole, 9, ["click", "like"], 0)
    assert kept.labels.any(axis=1).mean() == pytest.approx(0.1, abs=0.002)
    rate = 9 * whole.labels.any(axis=1).mean() / (1 - whole.labels.any(axis=1).mean())
    np.testing.assert_allclose(sigmoid(logit(kept.rates) + np.log(rate)), whole.rates, rtol=0.02)


def test_a_weight_counts_for_every_label_and_a_price_for_its_own():
    given = rows({"item.price": np.array([np.e**2 - 1, 5, 5])}, [[1, 1], [1, 0], [0, 0]])
    np.testing.assert_allclose(weighted(given, {"buy": 5}, ["click", "buy"]).weights, [[5, 5], [1, 1], [1, 1]])
    np.testing.assert_allclose(weighted(given, {"buy": "price"}, ["click", "buy"]).weights, [[1, 2], [1, 1], [1, 1]])


@pytest.mark.parametrize("name", ["gbdt", "gbdt-lr", "lr"])
def test_weights_and_unknown_labels_reach_the_loss(name):
    kind = np.arange(6_000) % 3
    given = rows({"kind": kind, "y": np.arange(6_000.0) % 2}, kind == 0, weights=np.ones((6_000, 1), np.float32))
    lying = replace(given, labels=1 - given.labels, weights=0 * given.weights)
    ranker, _ = build(Learner, {"use": name}).learn(Lesson(Examples.joined([given, lying, lying]), given, PLAN, ONE))
    assert auc(ranker.logits(given.features)[:, 0], kind == 0) == 1


def placed(count, seed):
    """The old system put promoted items first. They are no better, and the first slots are clicked more."""
    random = np.random.default_rng(seed)
    promoted, good = random.integers(0, 2, (2, count))
    slots = np.where(random.random(count) < np.where(promoted, 0.8, 0.2), 1, 6)
    clicks = random.random(count) < sigmoid(good - 1 - 2.0 * (slots == 6))
    return rows({"promoted": promoted, "good": good}, clicks, slots=slots)


@pytest.mark.parametrize("name", ["gbdt", "wide-deep"])
def test_the_position_term_takes_what_the_slot_earned_and_is_not_served(name):
    asked = rows({"promoted": np.array([0, 1, 0]), "good": np.array([0, 0, 1])}, np.zeros(3)).features
    for known, promotion in ((True, 0), (False, 1.1)):
        given = (each if known else replace(each, slots=None) for each in (placed(40_000, 0), placed(10_000, 1)))
        plain, promoted, good = build(Learner, {"use": name}).learn(Lesson(*given, PLAN, ONE))[0].logits(asked)[:, 0]
        assert (promoted - plain, good - plain) == pytest.approx((promotion, 1), abs=0.25)


def test_isotonic_calibration_mends_a_bend_that_platt_cannot_and_keeps_the_order():
    random = np.random.default_rng(0)
    said = random.uniform(0.02, 0.98, 40_000)
    true = np.where(said < 0.5, 0.05, 0.6) + 0.05 * said
    sample = rows({"item:click rate": said}, random.random(len(said)) < true)
    ranker = Baseline(model="rate", plan=PLAN, value=ONE)
    straight, bent = (calibrated(ranker, sample, bends).chances(sample.features)[:, 0] for bends in (False, True))
    assert np.abs(bent - true).mean() < 0.3 * np.abs(straight - true).mean()
    assert (np.diff(bent[said.argsort()][::100]) > 0).all()


def test_gbdt_lr_keeps_the_trees_leaves_and_weighs_them_anew():
    trees, leaves = (kind(trees=20, learning_rate=0.01).learn(lesson())[0] for kind in (Gbdt, GbdtLr))
    held_out = examples(1_000, seed=2)
    places = (
        Booster(model_str=ranker.models(0)[0]).predict(ranker.matrix(held_out.features), pred_leaf=True)
        for ranker in (trees, leaves)
    )
    np.testing.assert_array_equal(*places)
    before, after = (
        log_losses(ranker.chances(held_out.features), held_out.labels).mean() for ranker in (trees, leaves)
    )
    assert after < 0.8 * before, "twenty timid trees are underfitted, and the regression is not"


def test_pareto_weights_for_two_losses_follow_the_closed_form():
    for first, second in np.random.default_rng(0).normal(size=(30, 2, 3)):
        gradients, free = np.stack([first, second]), (second - first) @ second / ((first - second) ** 2).sum()
        weights = pareto_weights(gradients @ gradients.T, np.array([0.3, 0.2]))
        assert weights == pytest.approx([np.clip(free, 0.3, 0.8), 1 - np.clip(free, 0.3, 0.8)], abs=1e-6)


def test_pareto_weights_for_more_losses_are_the_optimum():
    least = np.array([0.1, 0, 0.25, 0.05])
    for gradients in np.random.default_rng(0).normal(0.5, 1, (30, 4, 6)):
        gram, whole = gradients @ gradients.T, {"type": "eq", "fun": lambda weights: weights.sum() - 1}
        best = minimize(
            lambda w, gram=gram: w @ gram @ w,
            least + 0.15,
            bounds=[(c, 1) for c in least],
            constraints=whole,
            tol=1e-12,
        )
        assert pareto_weights(gram, least) == pytest.approx(best.x, abs=1e-4)


def test_a_labels_bound_buys_it_a_narrow_networks_attention():
    held_out, found = examples(1_000, seed=2), []
    for label in VALUE:
        logits = predictions(SharedBottom(hidden=(16, 2), epochs=4, pareto={label: 0.999}), lesson(), held_out)
        found.append(log_losses(sigmoid(logits), held_out.labels).mean(axis=0))
    assert found[0][0] < found[1][0]
    assert found[1][1] < found[0][1]


def test_esmm_reads_the_chain_from_the_labels():
    draws = np.random.default_rng(0).random((2, 3_000))
    given = rows({"y": draws[0]}, np.column_stack([draws[0] < 0.05, draws[0] < 0.5, draws[1] < 0.1, draws[0] < 0.2]))
    settled = Esmm().settled(Lesson(given, None, PLAN, dict.fromkeys(["buy", "click", "hide", "cart"], 1.0)))
    assert settled.follows == {"cart": "click", "buy": "cart"}
    with pytest.raises(InputError, match="after itself"):
        Esmm(follows={"buy": "click", "click": "buy"}).check(["buy", "click"])


def test_an_operator_that_is_not_sampled_is_not_moved():
    trainer, _, data = prepared(Enas(nodes=2))
    (cell,) = (block for block in trainer.network.blocks if isinstance(block, Cell))
    for structure in ([("mlp", 0, 0), ("cross", 0, 0)], [("bilinear", 0, 0), ("inner", 1, 0)]):
        cell.structure, before = structure, {name: weight.clone() for name, weight in cell.named_parameters()}
        trainer.run(data, np.arange(500), 256)
    moved = {
        ".".join(name.split(".")[:2]) for name, weight in cell.named_parameters() if (weight != before[name]).any()
    }
    assert moved == {"weights.1 bilinear", "weights.2 inner", "outputs.2 inner", "fields.summaries"}


def test_the_controller_moves_to_the_one_operator_that_can_cross():
    found, controller = Enas(nodes=1, operators=["skip", "sum", "hadamard"], search_epochs=6).searched(lesson())
    assert found == [("hadamard", 0, 0)]
    assert np.mean([structure == found for structure in controller(200)[0]]) > 0.8


def test_an_order_by_leading_columns_first_is_the_full_one():
    columns = list(np.random.default_rng(0).integers(0, 4, (6, 500)))
    np.testing.assert_array_equal(sorted_order(columns, 3), np.lexsort(columns))
