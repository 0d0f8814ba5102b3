"""Blocks that multiply features with each other. Each ends in a linear layer to `[candidates, outputs]`.

Several put the candidates on the last axis, since products and sums along a short one are slow.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from slatewise.nn.blocks import Fields, SplitLinear, flattened, layers
from slatewise.nn.inputs import Inputs, Shape

Sharing = Literal["all", "field", "pair"]


def _candidates_last(fields: Tensor) -> Tensor:
    """`[candidates, fields, width]` as `[fields, width, candidates]`."""
    return fields.flatten(1).T.contiguous().view(fields.shape[1], fields.shape[2], -1)


class Summed(nn.Module):
    """`[candidates, size]` added up. With several outputs each weighs the terms in its own way, starting from 1."""

    def __init__(self, size: int, outputs: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(size, outputs)) if outputs > 1 else None

    def forward(self, terms: Tensor) -> Tensor:
        return terms.sum(dim=1, keepdim=True) if self.weights is None else terms @ self.weights


class _Moments(torch.autograd.Function):
    """Of `[count, fields * width]`: the sums of the vectors and of their squares, by a product with stacked identities.

    Sums and broadcasts over so short an axis as the width are several times slower.
    """

    @staticmethod
    def forward(context: Any, flat: Tensor, stacked: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(flat, stacked)
        return flat @ stacked, (flat * flat) @ stacked

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (flat, stacked), (of_sums, of_squares) = context.saved_tensors, gradients
        return (of_sums @ stacked.T).addcmul_(flat, 2 * of_squares @ stacked.T), None


class Factorization(nn.Module):
    """The inner products of all pairs of fields, as half of the square of the sum less the sum of squares."""

    def __init__(self, shape: Shape, summaries: int) -> None:
        super().__init__()
        self.fields, self.total = Fields(shape, summaries), Summed(shape.width, shape.outputs)
        self.identities = nn.Buffer(torch.eye(shape.width).repeat(self.fields.count, 1))

    def forward(self, inputs: Inputs) -> Tensor:
        sums = squares = torch.zeros(())
        for name, vectors in self.fields.apart(inputs):
            stacked = self.identities[: vectors.shape[1] * vectors.shape[2]].to(vectors.dtype)
            moments = _Moments.apply(vectors.flatten(1), stacked)  # type: ignore[no-untyped-call]
            own_sums, own_squares = map(inputs.to_candidates, moments) if "request" in name else moments
            sums, squares = sums + own_sums.float(), squares + own_squares.float()
        logits: Tensor = self.total((sums.square() - squares) / 2)
        return logits


class FieldAware(nn.Module):
    """Each field has a vector for every other field, and a pair multiplies the two that are meant for each other."""

    piece = 512

    def __init__(self, shape: Shape, summaries: int) -> None:
        super().__init__()
        self.fields = Fields(shape, summaries)
        count = self.fields.count
        self.total = Summed(shape.width // count, shape.outputs)
        firsts, seconds = torch.triu_indices(count, count, 1)
        self.ours, self.theirs = nn.Buffer(firsts * count + seconds), nn.Buffer(seconds * count + firsts)

    def forward(self, inputs: Inputs) -> Tensor:
        vectors = _candidates_last(self.fields(inputs)).flatten(0, 1).unflatten(0, (self.fields.count**2, -1))
        logits: Tensor = self.total(
            (vectors.index_select(0, self.ours) * vectors.index_select(0, self.theirs)).sum(0).T
        )
        return logits


class VectorCross(nn.Module):
    """DCN's layers, `x' = x0 (x · w) + b + x`, and a linear layer on the last.

    Each `x` is a multiple of `x0` plus the biases so far. So one product of `x0` with every `w` is all the work,
    and no layer's `[candidates, flat]` is ever made.
    """

    def __init__(self, shape: Shape, depth: int) -> None:
        super().__init__()
        self.depth, self.products = depth, SplitLinear(shape, depth + shape.outputs, bias=False)
        self.biases = nn.Parameter(torch.zeros(depth, shape.flat))

    def forward(self, inputs: Inputs) -> Tensor:
        products: Tensor = self.products(inputs).float()
        weights, so_far = torch.cat(list(self.products.weights.values()), dim=1), self.biases.cumsum(dim=0)
        multiple = 1 + products[:, :1]
        for layer in range(1, self.depth):
            multiple = multiple * (1 + products[:, layer : layer + 1]) + (weights[layer] * so_far[layer - 1]).sum()
        return multiple * products[:, self.depth :] + (weights[self.depth :] * so_far[-1]).sum(dim=1)


class MatrixCross(nn.Module):
    """DCN V2's layers, `x' = x0 * (W x + b) + x`, then any hidden layers. With a `rank`, `W` is two thin matrices."""

    def __init__(self, shape: Shape, depth: int, rank: int, hidden: Sequence[int], dropout: float) -> None:
        super().__init__()
        size, sizes = shape.flat, [*hidden, shape.outputs]

        def matrix() -> nn.Module:
            return nn.Sequential(nn.Linear(size, rank, False), nn.Linear(rank, size)) if rank else nn.Linear(size, size)

        self.shape, self.matrices = shape, nn.ModuleList(matrix() for _ in range(depth))
        self.rest = nn.Sequential(nn.Linear(size, sizes[0]), layers(sizes, dropout=dropout))

    def forward(self, inputs: Inputs) -> Tensor:
        crossed = first = flattened(inputs, self.shape)
        for matrix in self.matrices:
            crossed = torch.addcmul(crossed, first, matrix(crossed))
        logits: Tensor = self.rest(crossed)
        return logits


class Compressed(nn.Module):
    """xDeepFM's CIN: each map mixes the products of the last layer's maps with the fields, and is summed over width."""

    piece = 256

    def __init__(self, shape: Shape, summaries: int, maps: Sequence[int]) -> None:
        super().__init__()
        self.fields = Fields(shape, summaries)
        sizes = zip([self.fields.count, *maps], maps, strict=False)
        self.mixes = nn.ModuleList(nn.Linear(before * self.fields.count, after, False) for before, after in sizes)
        self.output = nn.Linear(sum(maps), shape.outputs)

    def forward(self, inputs: Inputs) -> Tensor:
        plain = self.fields(inputs)
        maps = fields = _candidates_last(plain)
        *inner, last = self.mixes
        pooled = []
        for mix in inner:
            products = (maps[:, None] * fields).flatten(0, 1).flatten(1)  # [maps * fields, width * candidates]
            maps = (mix.get_parameter("weight") @ products).unflatten(1, (fields.shape[1], -1))
            pooled.append(maps.sum(dim=1).T)
        # Only the sum of the last maps is used, so that is taken before the mixing.
        with torch.autocast("cpu", enabled=False):  # tiny matrices are slower in bf16
            products = maps.permute(2, 0, 1).float().contiguous() @ plain.transpose(1, 2).float()
        pooled.append(last(products.flatten(1)))
        logits: Tensor = self.output(torch.cat(pooled, dim=1))
        return logits


class FieldAttention(nn.Module):
    """AutoInt's layer on `[candidates, fields, width]`: plain inner products, a projected residual, no positions."""

    def __init__(self, width: int, heads: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.projections = nn.ModuleList(nn.Linear(width, heads * size, False) for _ in range(4))

    def forward(self, fields: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):  # tiny matrices are slower in bf16
            fields = fields.float()
            *weights, residual = (projection.get_parameter("weight") for projection in self.projections)
            heads = []
            for queries, keys, values in zip(*(weight.split(self.size) for weight in weights), strict=True):
                products = (fields @ (queries.T @ keys)) @ fields.transpose(1, 2)
                heads.append(products.softmax(dim=2) @ (fields @ values.T))
            return torch.relu(torch.cat(heads, dim=2) + fields @ residual.T)


class SelfAttention(nn.Module):
    piece = 1_024

    def __init__(self, shape: Shape, summaries: int, depth: int, heads: int, size: int) -> None:
        super().__init__()
        self.fields, widths = Fields(shape, summaries), [shape.width] + [heads * size] * (depth - 1)
        self.layers = nn.Sequential(*(FieldAttention(width, heads, size) for width in widths))
        self.output = nn.Linear(self.fields.count * heads * size, shape.outputs)

    def forward(self, inputs: Inputs) -> Tensor:
        logits: Tensor = self.output(self.layers(self.fields(inputs)).flatten(1))
        return logits


class Excitation(nn.Module):
    """SENET: a weight for each field, `[candidates, fields]`, from the means of all the fields."""

    def __init__(self, fields: int, reduction: int = 3) -> None:
        super().__init__()
        narrow = max(fields // reduction, 1)
        self.layers = nn.Sequential(nn.Linear(fields, narrow), nn.ReLU(), nn.Linear(narrow, fields), nn.ReLU())
        for bias in (parameter for parameter in self.parameters() if parameter.dim() == 1):
            nn.init.ones_(bias)  # or a ReLU would shut half the fields off for good

    def forward(self, fields: Tensor) -> Tensor:
        weights: Tensor = self.layers(fields.mean(dim=2))
        return weights


class Bilinear(nn.Module):
    """FiBiNET: `(v_i W) * v_j` for each pair of fields, raw and rescaled by SENET, then layers over all of those.

    Both use the same `W`, so a rescaled pair is the raw one times its fields' two weights.
    """

    piece = 512

    def __init__(self, shape: Shape, summaries: int, sharing: Sharing, hidden: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.fields, self.sharing = Fields(shape, summaries), sharing
        count, width = self.fields.count, shape.width
        firsts, seconds = torch.triu_indices(count, count, 1)
        self.firsts, self.seconds, self.excitation = nn.Buffer(firsts), nn.Buffer(seconds), Excitation(count)
        matrices = {"all": 1, "field": count, "pair": len(firsts)}[sharing]
        self.matrices = nn.Parameter(torch.randn(matrices, width, width) / width**0.5)
        self.raw, self.rescaled = (nn.Linear(len(firsts) * width, hidden[0]).weight for _ in range(2))
        numbers = shape._replace(request_fields=0, candidate_fields=0)
        self.numbers = SplitLinear(numbers, hidden[0]) if numbers.flat else None
        self.bias = None if self.numbers else nn.Parameter(torch.zeros(hidden[0]))
        self.rest = layers([*hidden, shape.outputs], dropout=dropout)

    def pairs(self, fields: Tensor) -> Tensor:
        """`[pairs, width, candidates]`, from `[fields, width, candidates]`."""
        if self.sharing == "pair":
            left = self.matrices @ fields.index_select(0, self.firsts)
        else:
            left = (self.matrices @ fields).index_select(0, self.firsts)
        return left * fields.index_select(0, self.seconds)

    def forward(self, inputs: Inputs) -> Tensor:
        fields = self.fields(inputs)
        pairs, weights = self.pairs(_candidates_last(fields)), self.excitation(fields).T.contiguous()
        both = weights.index_select(0, self.firsts) * weights.index_select(0, self.seconds)
        first = (self.raw @ pairs.flatten(0, 1) + self.rescaled @ (pairs * both[:, None]).flatten(0, 1)).T
        logits: Tensor = self.rest(first + (self.numbers(inputs) if self.numbers else self.bias))
        return logits
