"""What the networks of pre-rankers are made of."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from slatewise.nn.blocks import Perceptron, SplitLinear, flattened, layers
from slatewise.nn.inputs import Inputs, Shape
from slatewise.nn.losses import Targets
from slatewise.nn.ranking import Ranking

LEVEL = 0.05  # how much a whole list's error counts, which changes no order for one label and little for several
SPARSITY = 0.05  # the price of an open gate, as a share of what there is to explain


class Imitation(Ranking):
    """The squared error of each logit against the teacher's, mostly within lists."""

    def each(self, logits: Tensor, targets: Targets, random: np.random.Generator) -> Tensor:
        losses = _errors(logits - targets.labels, targets)
        for gated in (block for block in self.network.blocks if isinstance(block, Gated)):
            losses = losses + SPARSITY * gated.opened.sum() * _errors(targets.labels, targets, level=0)
        return losses


def _errors(errors: Tensor, targets: Targets, level: float = LEVEL) -> Tensor:
    lists, weights = targets.lists, targets.weights
    empty = errors.new_zeros(int(lists[-1]) + 1, errors.shape[1])
    levels = (empty.index_add(0, lists, weights * errors) / empty.index_add(0, lists, weights).clamp(1e-9))[lists]
    return (weights * ((errors - levels).square() + level * levels.square())).sum(dim=0) / weights.sum()


class Gated(nn.Module):
    """COLD's selection: a perceptron whose groups of inputs are each scaled by `sigmoid(W [inputs] + b)`.

    A gate is charged for being open, or the next layer could make up for any size of it.
    """

    def __init__(self, shape: Shape, groups: Mapping[str, Sequence[int]], hidden: Sequence[int]) -> None:
        """`groups` holds, for each dense tensor of `Inputs`, the group of each of its fields or numbers."""
        super().__init__()
        count = 1 + max(group for own in groups.values() for group in own)
        self.shape, self.gates, self.opened = shape, SplitLinear(shape, count), torch.ones(count)
        self.rest = Perceptron(Shape(0, 0, 0, shape.flat, 0, shape.labels, shape.outputs), hidden)
        columns = [np.repeat(groups[name], size // len(groups[name])) for name, size in shape.parts.items()]
        self.members = torch.eye(count)[:, np.concatenate(columns)]  # [groups, inputs]

    def forward(self, inputs: Inputs) -> Tensor:
        gates = self.gates(inputs).sigmoid()
        self.opened = gates.float().mean(dim=0)
        scaled = flattened(inputs, self.shape) * (gates @ self.members)
        logits: Tensor = self.rest(inputs._replace(candidate_numbers=scaled))
        return logits


class Towers(nn.Module):
    """The product of a request's vector and an item's, plus a small perceptron on the channels' opinions.

    The candidate's last `opinions` numbers are those. With `item` set to None, the item's vector is its one field.
    """

    def __init__(self, shape: Shape, opinions: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.size = size = shape.width
        self.opinions = opinions
        request = Shape(0, 0, shape.request_fields, shape.request_numbers, size, 0, shape.outputs * size)
        item = Shape(0, 0, shape.candidate_fields, shape.candidate_numbers - opinions, size, 0, size)
        self.request = Perceptron(request, hidden)
        self.item: Perceptron | None = Perceptron(item, hidden)
        self.channels = nn.Sequential(nn.Linear(opinions, 32), layers([32, shape.outputs])) if opinions else None

    def item_vectors(self, inputs: Inputs) -> Tensor:
        if self.item is None:
            return inputs.candidate_vectors[:, 0]
        own = inputs.candidate_numbers[:, : inputs.candidate_numbers.shape[1] - self.opinions]
        vectors: Tensor = self.item(inputs._replace(candidate_numbers=own))
        return vectors

    def forward(self, inputs: Inputs) -> Tensor:
        alone = inputs._replace(candidate_vectors=inputs.request_vectors, candidate_numbers=inputs.request_numbers)
        requests = inputs.to_candidates(self.request(alone)).unflatten(1, (-1, self.size))
        logits: Tensor = (requests * self.item_vectors(inputs)[:, None]).sum(dim=2)
        if self.channels:
            logits = logits + self.channels(inputs.candidate_numbers[:, -self.opinions :])
        return logits
