"""Each block equals a slow loop written from its paper's equation, and shows that paper's behaviour."""

from itertools import combinations, product

import pytest
import torch
from torch.testing import assert_close

from slatewise.nn import heads, interactions
from slatewise.nn.blocks import flattened
from slatewise.nn.inputs import Inputs, Shape

SHAPE = Shape(2, 3, 3, 2, 4, 1, 1)
FIELDS = 5


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def given(shape=SHAPE):
    return Inputs(
        torch.tensor([0, 0, 1, 2, 2, 2]),
        torch.randn(3, shape.request_fields, shape.width, requires_grad=True),
        torch.zeros(3, 1),
        torch.randn(3, shape.request_numbers),
        torch.randn(6, shape.candidate_fields, shape.width, requires_grad=True),
        torch.zeros(6, 1),
        torch.randn(6, shape.candidate_numbers),
    )


def fields_of(inputs):
    return torch.cat([inputs.request_vectors[inputs.owners], inputs.candidate_vectors], dim=1)


def test_fm_is_the_sum_of_every_pairs_inner_product_and_so_is_its_gradient():
    inputs = given()
    ours, fields = interactions.Factorization(SHAPE, 0)(inputs)[:, 0], fields_of(inputs)
    slow = sum((fields[:, i] * fields[:, j]).sum(dim=1) for i, j in combinations(range(FIELDS), 2))
    assert_close(ours, slow)
    leaves, weights = [inputs.request_vectors, inputs.candidate_vectors], torch.randn(6)
    assert_close(torch.autograd.grad(ours @ weights, leaves), torch.autograd.grad(slow @ weights, leaves))


def test_ffm_multiplies_the_vectors_that_two_fields_keep_for_each_other():
    shape = SHAPE._replace(width=FIELDS * 2)
    inputs = given(shape)
    vectors = fields_of(inputs).view(6, FIELDS, FIELDS, 2)
    slow = sum((vectors[:, i, j] * vectors[:, j, i]).sum(dim=1) for i, j in combinations(range(FIELDS), 2))
    assert_close(interactions.FieldAware(shape, 0)(inputs)[:, 0], slow)


def test_dcn_equals_its_recurrence():
    inputs, block = given(), interactions.VectorCross(SHAPE._replace(outputs=2), 3)
    torch.nn.init.normal_(block.biases)
    weights = torch.cat(list(block.products.weights.values()), dim=1)
    crossed = first = torch.cat(
        [
            getattr(inputs, name).flatten(1)[inputs.owners if "request" in name else ...]
            for name in block.products.weights
        ],
        dim=1,
    )
    for layer in range(3):
        crossed = first * (crossed @ weights[layer])[:, None] + block.biases[layer] + crossed
    assert_close(block(inputs), crossed @ weights[3:].T)


def test_dcn_v2_equals_its_recurrence():
    inputs, block = given(), interactions.MatrixCross(SHAPE, 2, 0, (), 0)
    crossed = first = flattened(inputs, SHAPE)
    for matrix in block.matrices:
        crossed = first * (crossed @ matrix.weight.T + matrix.bias) + crossed
    assert_close(block(inputs), block.rest(crossed))


def test_cin_equals_its_sum_over_maps_and_fields():
    inputs, block = given(), interactions.Compressed(SHAPE, 0, (3, 2, 2))
    fields, pooled = fields_of(inputs), []
    maps = fields
    for mix in block.mixes:
        weights, pairs = mix.weight.view(-1, maps.shape[1], FIELDS), [*product(range(maps.shape[1]), range(FIELDS))]
        maps = torch.stack([sum(own[i, j] * maps[:, i] * fields[:, j] for i, j in pairs) for own in weights], dim=1)
        pooled.append(maps.sum(dim=2))
    assert_close(block(inputs), block.output(torch.cat(pooled, dim=1)))


def test_autoint_attends_by_plain_inner_products_and_knows_no_positions():
    fields, layer = torch.randn(6, FIELDS, 4), interactions.FieldAttention(4, 2, 3)
    queries, keys, values, residual = (projection(fields) for projection in layer.projections)
    slow = torch.zeros(6, FIELDS, 6)
    for row, field, head in product(range(6), range(FIELDS), (slice(0, 3), slice(3, 6))):
        slow[row, field, head] = (keys[row, :, head] @ queries[row, field, head]).softmax(0) @ values[row, :, head]
    assert_close(layer(fields), (slow + residual).relu())
    order = torch.randperm(FIELDS)
    assert_close(layer(fields[:, order]), layer(fields)[:, order])


@pytest.mark.parametrize("sharing", ["all", "field", "pair"])
def test_fibinet_takes_bilinear_products_of_raw_and_rescaled_fields(sharing):
    inputs, block = given(), interactions.Bilinear(SHAPE, 0, sharing, (8,), 0)

    def pairs(fields):
        made = []
        for pair, (i, j) in enumerate(combinations(range(FIELDS), 2)):
            made.append(fields[:, i] @ block.matrices[{"all": 0, "field": i, "pair": pair}[sharing]].T * fields[:, j])
        return torch.cat(made, dim=1)

    raw = fields_of(inputs)
    rescaled = raw * block.excitation.layers(raw.mean(dim=2))[:, :, None]
    first = pairs(raw) @ block.raw.T + pairs(rescaled) @ block.rescaled.T + block.numbers(inputs)
    assert_close(block(inputs), block.rest(first))


def test_mmoe_mixes_its_experts_by_one_gate_for_each_label():
    head = heads.Extraction(2, 3, 0, 1, (5, 4), (3,), 0)
    made = torch.randn(6, head.size)
    experts = [stack(made[:, 5 * n : 5 * n + 5]).relu() for n, stack in enumerate(head.levels[0].experts.stacks)]
    for label, tower in enumerate(head.towers.stacks):
        gate = made[:, 15 + 3 * label : 18 + 3 * label].softmax(dim=1)
        assert_close(head(made)[:, [label]], tower(sum(gate[:, [n]] * experts[n] for n in range(3))))


@pytest.mark.parametrize(("levels", "reached"), [(1, False), (2, True)])
def test_ple_shares_a_private_expert_only_through_the_next_levels_shared_ones(levels, reached):
    head = heads.Extraction(2, 1, 1, levels, (16,), (16,), 0)
    made = torch.randn(50, head.size, requires_grad=True)
    shared, own, others = torch.autograd.grad(head(made)[:, 0].sum(), made)[0][:, :48].chunk(3, dim=1)
    assert (shared.any(), own.any(), others.any()) == (True, True, reached)


def test_esmm_multiplies_chances_down_the_chain_and_starts_at_the_rates():
    head, logits = heads.EntireSpace([None, 2, 0], (4,), 0), torch.randn(6, 3) * 4
    click, purchase, cart = logits.sigmoid().T
    assert_close(head.finish(logits).sigmoid(), torch.stack([click, click * cart * purchase, click * cart], dim=1))
    rates = torch.tensor([0.2, 0.01, 0.05])
    assert_close(head.finish(head.start(rates)[None]).sigmoid()[0], rates)
    assert head.finish(torch.tensor([[90.0, 90, 90], [-90, -90, -90]])).isfinite().all()
