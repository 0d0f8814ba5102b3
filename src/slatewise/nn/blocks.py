"""The basic blocks. Each turns `Inputs` into `[candidates, outputs]`, and a network adds them up."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from slatewise.core.errors import InputError
from slatewise.nn.inputs import Inputs, Shape

Relu = partial(nn.ReLU, inplace=True)


class Wide(nn.Module):
    """A weight for each category, cross and bucket, and one for each number. It speaks to the labels directly."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.request = nn.Parameter(torch.zeros(shape.request_numbers, shape.labels))
        self.candidate = nn.Parameter(torch.zeros(shape.candidate_numbers, shape.labels))

    def forward(self, inputs: Inputs) -> Tensor:
        request, candidate = inputs.request_linear, inputs.candidate_linear
        with torch.autocast("cpu", enabled=False):  # a product this thin costs less than its conversion
            if len(self.request):
                request = torch.addmm(request, inputs.request_numbers, self.request)
            if len(self.candidate):
                candidate = torch.addmm(candidate, inputs.candidate_numbers, self.candidate)
        return inputs.to_candidates(request) + candidate


class SplitLinear(nn.Module):
    """A linear layer on `[request; candidate]` that multiplies the request's part once and joins nothing."""

    def __init__(self, shape: Shape, size: int, bias: bool = True) -> None:
        super().__init__()
        whole = nn.Linear(shape.flat, size)
        parts = zip(shape.parts, whole.weight.detach().split(list(shape.parts.values()), dim=1), strict=True)
        self.weights = nn.ParameterDict({name: part.contiguous() for name, part in parts})
        self.bias = whole.bias if bias else nn.Buffer(torch.zeros(size))

    def forward(self, inputs: Inputs) -> Tensor:
        total: Tensor = self.bias
        for side in ("request", "candidate"):
            for name, weight in self.weights.items():
                if name.startswith(side):
                    total = torch.addmm(total, getattr(inputs, name).flatten(1), weight.T)
            if side == "request" and total.dim() == 2:
                total = inputs.to_candidates(total)
        return total


def layers(sizes: Sequence[int], activation: Callable[[], nn.Module] = Relu, dropout: float = 0) -> nn.Sequential:
    """An activation and then a linear layer, from each size to the next."""
    stack = nn.Sequential()
    for before, after in pairwise(sizes):
        stack.extend([activation(), *([nn.Dropout(dropout)] if dropout else []), nn.Linear(before, after)])
    return stack


class Dice(nn.Module):
    """DIN's activation on `[count, size]`: `p s + (1 - p) alpha s`, where `p` is the sigmoid of `s` standardised.

    Training standardises by the batch's moments, and serving by their moving averages.
    """

    EPSILON, PACE = 1e-8, 0.05

    def __init__(self, size: int) -> None:
        super().__init__()
        self.alpha, self.batches = nn.Parameter(torch.zeros(size)), 0
        self.mean, self.variance = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))

    def pace(self) -> float:
        """How far this batch moves the averages. The first replaces them."""
        self.batches += 1
        return max(1 / self.batches, self.PACE)

    def forward(self, values: Tensor) -> Tensor:
        learns = self.training and len(values) > 1
        pace = self.pace() if learns else 0.0
        gates = batch_norm(values, self.mean, self.variance, None, None, learns, pace, self.EPSILON).sigmoid()
        alpha = self.alpha.to(values.dtype)
        return values * torch.addcmul(alpha, gates, 1 - alpha)


class Perceptron(nn.Module):
    """Layers with ReLU, or Dice, over all the embeddings and numbers."""

    def __init__(self, shape: Shape, hidden: Sequence[int], dropout: float = 0, dice: bool = False) -> None:
        super().__init__()
        self.first = SplitLinear(shape, hidden[0])
        activation = map(Dice, hidden).__next__ if dice else Relu
        self.rest = layers([*hidden, shape.outputs], activation, dropout)

    def forward(self, inputs: Inputs) -> Tensor:
        logits: Tensor = self.rest(self.first(inputs))
        return logits


def joined(inputs: Inputs, parts: Sequence[tuple[str, Tensor]]) -> Tensor:
    """Tensors side by side, `[candidates, ...]`. Each is named for its side, as in "request_numbers"."""
    kind = inputs.candidate_vectors.dtype
    spread = [inputs.to_candidates(part.to(kind)) if "request" in name else part.to(kind) for name, part in parts]
    return torch.cat(spread, dim=1) if len(spread) > 1 else spread[0]


def flattened(inputs: Inputs, shape: Shape) -> Tensor:
    """All the embeddings and numbers, `[candidates, shape.flat]`."""
    return joined(inputs, [(name, getattr(inputs, name).flatten(1)) for name in shape.parts])


class Fields(nn.Module):
    """Every field's vector, `[candidates, count, width]`, for the blocks that make fields interact.

    A field for each number would make those blocks many times dearer, so a side's numbers are projected together
    into `summaries` fields.
    """

    def __init__(self, shape: Shape, summaries: int) -> None:
        super().__init__()
        self.shape, numbers = shape, {name: size for name, size in shape.parts.items() if "numbers" in name}
        self.names = [name for name in shape.parts if name not in numbers or summaries]
        self.summaries = nn.ModuleDict(
            {name: nn.Linear(size, summaries * shape.width) for name, size in numbers.items() if summaries}
        )
        self.count = self.counted(shape, summaries)
        if self.count < 2:
            raise InputError("This ranker makes features interact, and the data has only one. Choose another.")

    @staticmethod
    def counted(shape: Shape, summaries: int) -> int:
        sides = bool(shape.request_numbers) + bool(shape.candidate_numbers)
        return shape.request_fields + shape.candidate_fields + shape.interests + summaries * sides

    def apart(self, inputs: Inputs) -> list[tuple[str, Tensor]]:
        """The fields as `joined` takes them, with the request's still `[requests, fields, width]`."""
        parts = {name: getattr(inputs, name) for name in self.names}
        for name, layer in self.summaries.items():
            pace = 0.5 / self.shape.parts[name] ** 0.5  # or a summary of many numbers would outgrow the embeddings
            parts[name] = (pace * layer(parts[name])).unflatten(1, (-1, self.shape.width))
        return list(parts.items())

    def forward(self, inputs: Inputs) -> Tensor:
        return joined(inputs, self.apart(inputs))
