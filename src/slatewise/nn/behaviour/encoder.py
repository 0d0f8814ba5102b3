"""What every history encoder has in common."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from slatewise.core.arrays import Floats, Ints
from slatewise.nn.inputs import Inputs, Shape
from slatewise.rank.history.recalled import Read

Tensors = Mapping[str, Tensor]


def on_grid(values: Tensor, recalled: Tensors) -> Tensor:
    """`[candidates, ...]` as `[requests, most, ...]`, so that one product pairs them with their request's events."""
    return picked(values, recalled["grid"])


def off_grid(values: Tensor, recalled: Tensors) -> Tensor:
    return values.flatten(0, 1).index_select(0, recalled["ungrid"])


def picked(values: Tensor, places: Tensor) -> Tensor:
    """`values[places]`, with a far faster gradient."""
    return values.index_select(0, places.flatten()).view(*places.shape, *values.shape[1:])


def shares(scores: Tensor, present: Tensor) -> Tensor:
    """A softmax over the last axis that leaves out padding, and is all zeros where there is nothing else."""
    return (scores + (present - 1) * 1e9).softmax(dim=-1) * present


def mean_of(values: Tensor, present: Tensor) -> Tensor:
    """Of `[..., count, size]`, over what is `[..., count]` present."""
    return (values * present[..., None]).sum(dim=-2) / present.sum(dim=-1, keepdim=True).clamp(min=1)


class HistoryEncoder(nn.Module):
    """It adds to each candidate's fields its interests, and their products with the candidate's own vector.

    An event or a candidate is a vector of `size`: its traits' embeddings, projected unless they are that long already.
    """

    regularisation: float = 0

    def __init__(self, shape: Shape, span: int) -> None:
        super().__init__()
        self.shape, self.size = shape, span * shape.width
        flat = shape.traits * shape.width
        self.projection = nn.Identity() if flat == self.size else nn.Linear(flat, self.size, bias=False)

    def embedded(self, traits: Tensor) -> Tensor:
        """`[..., traits, width]` as `[..., size]`."""
        vectors: Tensor = self.projection(traits.flatten(-2))
        return vectors

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        """Each `[candidates, size]`, as the targets are."""
        raise NotImplementedError

    def prepare(self, reads: Mapping[str, Read], requests: Ints, table: Floats) -> None:
        """Work out ahead, with the weights as they are, whatever these requests will need."""

    def side_loss(self, loss_of: Callable[[Tensor], Tensor]) -> Tensor | float:
        """What its last training batch adds to the loss. `loss_of` judges logits of its own against the labels."""
        return 0

    def forward(self, inputs: Inputs, recalled: Tensors) -> Inputs:
        vectors = inputs.candidate_vectors
        with torch.autocast("cpu", enabled=False):  # its many tiny products are slower in bf16
            targets = self.embedded(vectors[:, : self.shape.traits].float())
            interests = self.interests(inputs, recalled, targets)
            added = torch.cat([*interests, *(interest * targets for interest in interests)], dim=1)
        added = added.to(vectors.dtype).unflatten(1, (-1, self.shape.width))
        return inputs._replace(candidate_vectors=torch.cat([vectors, added], dim=1))
