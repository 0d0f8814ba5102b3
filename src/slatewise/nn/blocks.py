"""Interaction blocks. Each turns `Inputs` into logits `[candidates, outputs]`, and a network adds them up."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from slatewise.nn.inputs import Inputs, Shape


class Wide(nn.Module):
    """A weight for each category, cross and bucket, and one for each number."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.request = nn.Parameter(torch.zeros(shape.request_numbers, shape.outputs))
        self.candidate = nn.Parameter(torch.zeros(shape.candidate_numbers, shape.outputs))

    def forward(self, inputs: Inputs) -> Tensor:
        request, candidate = inputs.request_linear, inputs.candidate_linear
        if len(self.request):
            request = request + inputs.request_numbers @ self.request
        if len(self.candidate):
            candidate = candidate + inputs.candidate_numbers @ self.candidate
        return inputs.to_candidates(request) + candidate


class SplitLinear(nn.Module):
    """A linear layer on `[request; candidate]` that multiplies the request's part once and joins nothing."""

    def __init__(self, shape: Shape, size: int) -> None:
        super().__init__()
        widths = {
            "candidate_vectors": shape.candidate_fields * shape.width,
            "candidate_numbers": shape.candidate_numbers,
            "request_vectors": shape.request_fields * shape.width,
            "request_numbers": shape.request_numbers,
        }
        whole = nn.Linear(sum(widths.values()), size)
        parts = zip(widths, whole.weight.detach().split(list(widths.values()), dim=1), strict=True)
        self.weights = nn.ParameterDict({name: part.contiguous() for name, part in parts if part.numel()})
        self.bias = whole.bias

    def forward(self, inputs: Inputs) -> Tensor:
        total: Tensor = self.bias
        for side in ("request", "candidate"):
            for name, weight in self.weights.items():
                if name.startswith(side):
                    total = torch.addmm(total, getattr(inputs, name).flatten(1), weight.T)
            if side == "request" and total.dim() == 2:
                total = inputs.to_candidates(total)
        return total


def layers(sizes: Sequence[int], activation: Callable[[], nn.Module], dropout: float = 0) -> nn.Sequential:
    """An activation and then a linear layer, from each size to the next."""
    stack = nn.Sequential()
    for before, after in pairwise(sizes):
        stack.extend([activation(), *([nn.Dropout(dropout)] if dropout else []), nn.Linear(before, after)])
    return stack


class Perceptron(nn.Module):
    """Layers with ReLU over all the embeddings and numbers."""

    def __init__(self, shape: Shape, hidden: Sequence[int], dropout: float = 0) -> None:
        super().__init__()
        self.first = SplitLinear(shape, hidden[0])
        self.rest = layers([*hidden, shape.outputs], partial(nn.ReLU, inplace=True), dropout)

    def forward(self, inputs: Inputs) -> Tensor:
        logits: Tensor = self.rest(self.first(inputs))
        return logits


class Network(nn.Module):
    """The sum of its blocks' logits, starting from each label's base rate."""

    def __init__(self, blocks: Sequence[nn.Module], base: Tensor) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.base = nn.Parameter(base)

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs, logits = Inputs(*tensors), self.base.float()
        for block in self.blocks:
            logits = logits + block(inputs).float()
        return logits
