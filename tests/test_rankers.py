"""The contract of every registered ranker, and the mechanisms of the neural engine."""

import json

import numpy as np
import pytest
import torch
from lessons import PLAN, VALUE, aucs, examples, lesson, past, predictions, prepared, taught

from slatewise.core.registry import build, built_ins, spec_of
from slatewise.core.stages import Scorer
from slatewise.features.table import Asked, FeatureTable
from slatewise.models.interaction import LogisticRegression, WideDeep
from slatewise.models.sequential import Sequential
from slatewise.nn.blocks import SplitLinear
from slatewise.nn.preset import Preset
from slatewise.rank.ranker import Learner, Lesson

LEARNERS = [name for name, recipe in built_ins("rank").items() if issubclass(recipe, Learner)]
PRESETS = [name for name, learner in built_ins("rank").items() if issubclass(learner, Preset)]


BRIEF = {"epochs": 3, "learning_rate": 0.004, "batch": 128, "length": 8}  # for the slow ones, which read histories


@pytest.fixture(scope="module", params=LEARNERS)
def learnt(request):
    """The learner, its ranker, and for a network the trainer and encoder that it was exported from."""
    kind = built_ins("rank")[request.param]
    learner = kind(**BRIEF) if issubclass(kind, Sequential) else kind()
    if not isinstance(learner, Preset):
        return learner, taught(learner), None
    learner = learner.settled(lesson())
    trainer, encoder, _ = learner.taught(lesson())
    return learner, learner.exported(trainer, encoder, lesson()), (trainer, encoder)


def test_it_finds_a_planted_cross(learnt):
    assert aucs(learnt[1])[0] > 0.8


def test_only_the_linear_model_misses_a_product_of_numbers(learnt):
    learner, ranker, _ = learnt
    least = 0.75 if learner.name in ("fm", "ffm") else 0.85  # which have the product, but nothing to take its sign
    assert aucs(ranker)[1] < 0.55 if learner.name == "lr" else aucs(ranker)[1] > least


def test_it_survives_storage_and_an_export_equals_torch_at_other_shapes(learnt):
    _, ranker, source = learnt
    stored = build(Scorer, json.loads(json.dumps(spec_of(ranker))) | {"learned": ranker.learned})
    np.testing.assert_array_equal(stored.logits(examples(50).features), ranker.logits(examples(50).features))
    if source:
        assert_exported(ranker, *source)


def assert_exported(ranker, trainer, encoder):
    trainer.bf16, one = False, examples(1).features
    for table in (one.where(np.arange(len(one)) == 0), one, examples(1_000, seed=5).features):
        np.testing.assert_allclose(ranker.logits(table), trainer.predict(encoder.encode(table)), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("name", LEARNERS)
def test_the_same_seed_gives_the_same_ranker(name):
    learner, given = built_ins("rank")[name](), Lesson(examples(200), examples(50, seed=1), PLAN, VALUE, [1] * 4)

    def logits():
        if isinstance(learner, Preset):
            return predictions(learner, given, given.validation)
        return learner.learn(given)[0].logits(given.validation.features)

    np.testing.assert_array_equal(logits(), logits())


def test_scores_do_not_depend_on_the_rest_of_the_batch(learnt):
    ranker, table = learnt[1], examples(1_500, seed=3).features
    together = ranker.chances(table)
    for keep in (np.arange(len(table)) == 7, np.arange(len(table)) % 3 == 0, np.zeros(len(table), bool)):
        np.testing.assert_allclose(ranker.chances(table.where(keep)), together[keep], atol=3e-6)


def test_unknown_and_missing_values_get_finite_scores(learnt):
    codes, numbers = np.array([-1, 999], np.int32), np.array([np.nan, -np.inf], np.float32)
    strangers = Asked(past(), codes, np.full(2, past().now), codes, codes)
    sides = {"scene.tab": codes, "x": numbers}, {"kind": codes, "y": numbers, "noise": numbers}
    table = FeatureTable(np.arange(3), *sides, asked=strangers)
    assert np.isfinite(learnt[1].logits(table)).all()


VARIANTS = [
    {"use": "enas", "structure": [["hadamard", 0, 0], ["inner", 0, 1], ["bilinear", 1, 0], ["senet", 2, 3]]},
    {"use": "enas", "structure": [["cross", 0, 0], ["attention", 0, 1], ["mlp", 0, 0], ["sum", 2, 3], ["skip", 0, 0]]},
    {"use": "dcn-v2", "stacked": True, "rank": 0, "optimiser": "adagrad", "powers": True},
    {"use": "fibinet", "sharing": "pair", "optimiser": "momentum"},
    {"use": "ple", "body": "xdeepfm", "loss": "bpr"},
    {"use": "esmm", "body": "ffm", "follows": {"curved": "crossed"}, "pareto": {"curved": 0.3, "crossed": 0.3}},
    {"use": "mmoe", "body": {"use": "sim", "search": "soft", "found": 3, "body": "deepfm"}, "loss": "softmax"},
    {"use": "mimn", "body": "ffm", "span": 1, "length": 9, "unrolled": 4, "induced": 2},
]


@pytest.mark.parametrize("spec", [{"use": name} for name in PRESETS if name != "enas"] + VARIANTS, ids=str)
def test_every_parameter_is_trained_and_a_variant_exports_too(spec):
    preset = build(Learner, spec | {"precision": "fp32"})
    trainer, encoder, data = prepared(preset)
    weights = [*trainer.network.parameters(), torch.from_numpy(trainer.table.weights[:, : trainer.shape.width]).T]
    before = [weight.clone() for weight in weights]
    trainer.run(data, np.arange(500), 256)
    assert all((old != new).any() for old, new in zip(before, weights, strict=True) if old.numel())
    assert (before[-1] != weights[-1]).any(dim=1).all(), "each column of the vectors"
    if spec in VARIANTS:
        trainer.table.weights += np.random.default_rng(0).normal(
            0, 0.2, trainer.table.weights.shape
        )  # so that they tell
        assert_exported(preset.exported(trainer, encoder, Lesson(examples(1), None, PLAN, VALUE)), trainer, encoder)


def test_without_its_crosses_the_wide_part_misses_the_cross():
    assert aucs(taught(LogisticRegression(crosses=[])))[0] < 0.55


def test_bf16_learns_as_well_as_fp32():
    half, full = (aucs(taught(WideDeep(precision=precision, epochs=3))) for precision in ("bf16", "fp32"))
    assert half == pytest.approx(full, abs=0.015)


def test_early_stopping_keeps_the_best_state():
    (trainer, _, data), (once, *_) = (prepared(WideDeep(precision="fp32")) for _ in range(2))
    opposite = data._replace(labels=1 - data.labels)  # on which every step of learning does harm
    assert trainer.fit(data, opposite, 20, 32, np.random.default_rng(0)) == 1
    once.fit(data, None, 1, 32, np.random.default_rng(0))
    np.testing.assert_array_equal(trainer.predict(data.encoded), once.predict(data.encoded))


def test_a_batch_in_pieces_takes_the_step_that_it_would_whole():
    (whole, _, data), (pieced, *_) = (prepared(WideDeep(precision="fp32", optimiser="sgd")) for _ in range(2))
    pieced.piece = 100
    for trainer in (whole, pieced):
        trainer.run(data, np.arange(500), 700)
    np.testing.assert_allclose(pieced.predict(data.encoded), whole.predict(data.encoded), atol=1e-5)


def test_the_split_layer_equals_a_plain_one_on_flat_rows():
    trainer, _, (encoded, *_) = prepared(WideDeep(precision="fp32"))
    inputs, layer = trainer.inputs(encoded), SplitLinear(trainer.shape, 8)
    parts = {name: getattr(inputs, name).flatten(1) for name in layer.weights}
    flat = torch.cat([part[inputs.owners] if "request" in name else part for name, part in parts.items()], dim=1)
    torch.testing.assert_close(layer(inputs), flat @ torch.cat(list(layer.weights.values()), dim=1).T + layer.bias)
