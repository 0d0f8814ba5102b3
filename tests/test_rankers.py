"""The contract of every registered ranker, and the mechanisms of the neural engine."""

import numpy as np
import pytest
import torch

from slatewise.core.ragged import offsets_of, owners_of
from slatewise.core.registry import build, built_ins, spec_of
from slatewise.core.stages import Scorer
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Examples, FeatureTable
from slatewise.metrics.probabilities import auc
from slatewise.models.interaction import LogisticRegression, WideDeep
from slatewise.nn.blocks import SplitLinear
from slatewise.nn.embedding import Table
from slatewise.nn.export import export
from slatewise.nn.preset import Preset
from slatewise.rank.encoding import Encoder
from slatewise.rank.network import Exported
from slatewise.rank.ranker import Lesson

EMPTY = dict.fromkeys(["recall", "actions", "item_attributes", "user_attributes", "scene", "groups", "amounts"], ())
PLAN = FeaturePlan(impressions=True, valued=False, history=1, settings=[], **EMPTY)
VALUE = {"crossed": 1.0, "curved": 1.0}
PRESETS = [name for name, learner in built_ins("rank").items() if issubclass(learner, Preset)]


def examples(requests, seed=0):
    """One label follows a cross of two categories, the other a product of two numbers."""
    random = np.random.default_rng(seed)
    offsets = offsets_of(random.integers(1, 8, requests))
    owners, count = owners_of(offsets), offsets[-1]
    scene, kind = random.integers(0, 4, requests, np.int32), random.integers(0, 4, count, np.int32)
    x, y = random.normal(size=requests).astype(np.float32), random.normal(size=count).astype(np.float32)
    noise = random.choice(np.array([np.nan, np.inf, 1e30, 0, 1], np.float32), count)
    chances = np.where(np.stack([scene[owners] == kind, x[owners] * y > 0], axis=1), 0.9, 0.1)
    table = FeatureTable(offsets, {"scene.tab": scene, "x": x}, {"kind": kind, "y": y, "noise": noise})
    return Examples(table, (random.random((count, 2)) < chances).astype(np.float32))


def taught(learner, seed=0):
    return learner.learn(Lesson(examples(2_000), examples(300, seed=1), PLAN, VALUE, seed=seed))[0]


def aucs(ranker):
    held_out = examples(1_000, seed=2)
    return [auc(*pair) for pair in zip(ranker.logits(held_out.features).T, held_out.labels.T, strict=True)]


@pytest.fixture(scope="module", params=built_ins("rank"))
def learnt(request):
    learner = built_ins("rank")[request.param]()
    return learner, taught(learner)


def test_it_finds_a_planted_cross(learnt):
    assert aucs(learnt[1])[0] > 0.8


def test_only_the_linear_model_misses_a_product_of_numbers(learnt):
    learner, ranker = learnt
    assert aucs(ranker)[1] < 0.55 if learner.name == "lr" else aucs(ranker)[1] > 0.85


def test_the_same_seed_gives_the_same_ranker_and_it_survives_storage(learnt):
    learner, ranker = learnt
    again = taught(learner)
    stored = build(Scorer, spec_of(again) | {"learned": again.learned})
    np.testing.assert_array_equal(stored.logits(examples(50).features), ranker.logits(examples(50).features))


def test_scores_do_not_depend_on_the_rest_of_the_batch(learnt):
    ranker, table = learnt[1], examples(1_500, seed=3).features
    together = ranker.chances(table)
    for keep in (np.arange(len(table)) == 7, np.arange(len(table)) % 3 == 0, np.zeros(len(table), bool)):
        np.testing.assert_allclose(ranker.chances(table.where(keep)), together[keep], atol=1e-6)


def test_unknown_and_missing_values_get_finite_scores(learnt):
    codes, numbers = np.array([-1, 999], np.int32), np.array([np.nan, -np.inf], np.float32)
    table = FeatureTable(
        np.arange(3), {"scene.tab": codes, "x": numbers}, {"kind": codes, "y": numbers, "noise": numbers}
    )
    assert np.isfinite(learnt[1].logits(table)).all()


def prepared(preset):
    data = examples(500)
    encoder = preset.encoder(data.features)
    trainer = preset.trainer(preset.shape(encoder, 2), encoder.size, data.labels, np.random.default_rng(0))
    return trainer, encoder, (encoder.encode(data.features), data.labels)


@pytest.mark.parametrize("name", PRESETS)
def test_every_parameter_is_trained_and_the_export_equals_torch_at_other_shapes(name):
    trainer, encoder, data = prepared(built_ins("rank")[name](precision="fp32"))
    weights = [*trainer.network.parameters(), torch.from_numpy(trainer.table.weights).T]
    before = [weight.clone() for weight in weights]
    trainer.run(data, np.arange(500), 256)
    assert all((old != new).any() for old, new in zip(before, weights, strict=True))
    assert (before[-1] != weights[-1]).any(dim=1).all(), "each column of the table"
    graph = np.frombuffer(export(trainer.network, trainer.shape), np.uint8)
    learned = encoder.learned | {"graph": graph, "table": trainer.table.weights}
    exported = Exported(model=name, plan=PLAN, value=VALUE, sides=encoder.sides, learned=learned)
    one = examples(1).features
    for table in (one.where(np.arange(len(one)) == 0), one, examples(2_000, seed=5).features):
        np.testing.assert_allclose(exported.logits(table), trainer.predict(encoder.encode(table)), atol=1e-5)


def test_without_its_crosses_the_wide_part_misses_the_cross():
    assert aucs(taught(LogisticRegression(crosses=[])))[0] < 0.55


def test_bf16_learns_as_well_as_fp32():
    half, full = (aucs(taught(WideDeep(precision=precision, epochs=3))) for precision in ("bf16", "fp32"))
    assert half == pytest.approx(full, abs=0.015)


def test_early_stopping_keeps_the_best_state():
    trainer, _, (encoded, labels) = prepared(WideDeep(precision="fp32"))
    once, *_ = prepared(WideDeep(precision="fp32"))
    opposite = encoded, 1 - labels  # on which every step of learning does harm
    assert trainer.fit((encoded, labels), opposite, 20, 32, np.random.default_rng(0)) == 1
    once.fit((encoded, labels), None, 1, 32, np.random.default_rng(0))
    np.testing.assert_array_equal(trainer.predict(encoded), once.predict(encoded))


def test_the_split_layer_equals_a_plain_one_on_flat_rows():
    trainer, _, (encoded, _) = prepared(WideDeep())
    inputs, layer = trainer.inputs(encoded), SplitLinear(trainer.shape, 8)
    parts = {name: getattr(inputs, name).flatten(1) for name in layer.weights}
    flat = torch.cat([part[inputs.owners] if "request" in name else part for name, part in parts.items()], dim=1)
    torch.testing.assert_close(layer(inputs), flat @ torch.cat(list(layer.weights.values()), dim=1).T + layer.bias)


def test_the_table_steps_as_torchs_sparse_adam_does():
    random = np.random.default_rng(0)
    table = Table(30, 4, 1, random)
    reference = torch.nn.Embedding.from_pretrained(torch.tensor(table.weights), freeze=False, sparse=True)
    optimiser = torch.optim.SparseAdam(reference.parameters(), 0.01)
    for _ in range(6):
        rows = random.integers(0, 30, (5, 3), np.int32)
        vectors, linear = (random.standard_normal(shape, np.float32) for shape in ((5, 2, 4), (5, 1)))
        table.step([(rows, vectors, linear)], 0.01)
        found = reference(torch.from_numpy(rows))
        optimiser.zero_grad()
        loss = (found[:, :2, :4] * torch.tensor(vectors)).sum() + (found[:, :, 4] * torch.tensor(linear)).sum()
        loss.backward()
        optimiser.step()
    np.testing.assert_allclose(table.weights, reference.weight.detach(), atol=1e-5)


def test_numbers_are_scaled_by_their_distribution():
    values = np.random.default_rng(0).lognormal(0, 3, 5_000).astype(np.float32)
    table = FeatureTable(np.array([0, len(values)]), {}, {"price": values})
    scaled = Encoder.fit(table, [], buckets=False).encode(table).candidate.numbers[:, 0]
    np.testing.assert_allclose(scaled[values.argsort()], np.linspace(-1, 1, len(values)), atol=0.07)
