"""Heads: how several labels share what a network's blocks made. Each maps `[candidates, size]` to logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from slatewise.nn.blocks import layers


class Head(nn.Module):
    """The plainest head: the blocks give the logits themselves."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size  # of what it asks of the blocks, before any activation

    def start(self, rates: Tensor) -> Tensor:
        """The logits that `finish` turns into these rates."""
        return torch.logit(rates, 1e-6)

    def forward(self, made: Tensor) -> Tensor:
        return made

    def finish(self, logits: Tensor) -> Tensor:
        return logits


class Abreast(nn.Module):
    """Perceptrons of one shape, each on its own input. It returns their last layers before any activation."""

    def __init__(self, count: int, sizes: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.stacks = nn.ModuleList(layers(sizes, nn.ReLU, dropout) for _ in range(count))

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [stack(own) for stack, own in zip(self.stacks, inputs, strict=True)]


def mixed(experts: Sequence[Tensor], gate: Tensor) -> Tensor:
    """The mean of the experts, each `[candidates, size]`, under the softmax of `gate [candidates, experts]`."""
    shares = gate.softmax(dim=1).to(experts[0].dtype).split(1, dim=1)
    total: Tensor = experts[0] * shares[0]
    for expert, share in zip(experts[1:], shares[1:], strict=True):
        total = torch.addcmul(total, expert, share)
    return total


class SharedBottom(Head):
    """Layers that all labels share, then a tower for each (Caruana, 1997)."""

    def __init__(self, labels: int, hidden: Sequence[int], tower: Sequence[int], dropout: float) -> None:
        super().__init__(hidden[0])
        self.bottom = layers(hidden, dropout=dropout)
        self.towers = Abreast(labels, [hidden[-1], *tower, 1], dropout)

    def forward(self, made: Tensor) -> Tensor:
        return torch.cat(self.towers([self.bottom(made)] * len(self.towers.stacks)), dim=1)


class Mixture(nn.Module):
    """One level of experts. Each route mixes some of them, by a softmax gate of its own."""

    def __init__(self, experts: int, routes: Sequence[Sequence[int]], hidden: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.routes, self.experts = routes, Abreast(experts, hidden, dropout)
        self.sizes = [hidden[0]] * experts + [len(route) for route in routes]  # of the experts' and gates' inputs

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        count = len(self.experts.stacks)
        experts = [expert.relu() for expert in self.experts(inputs[:count])]
        gated = zip(self.routes, inputs[count:], strict=True)
        return [mixed([experts[number] for number in route], gate) for route, gate in gated]


class Extraction(Head):
    """Levels of gated experts (PLE; Tang et al., 2020). One level with no private experts is MMoE (Ma et al., 2018).

    A label mixes the shared experts with its own. Below the last level, one more route mixes all the experts, and
    feeds the next level's shared ones.
    """

    def __init__(
        self,
        labels: int,
        shared: int,
        private: int,
        levels: int,
        hidden: Sequence[int],
        tower: Sequence[int],
        dropout: float,
    ) -> None:
        experts = shared + labels * private
        own = [[*range(shared), *range(shared + n * private, shared + (n + 1) * private)] for n in range(labels)]
        routes = [[*own, list(range(experts))]] * (levels - 1) + [own]
        mixtures = [Mixture(experts, some, hidden, dropout) for some in routes]
        super().__init__(sum(mixtures[0].sizes))
        self.levels = nn.ModuleList(mixtures)
        self.feeds = [labels] * shared + [n for n in range(labels) for _ in range(private)] + list(range(labels + 1))
        self.entries = nn.ModuleList(
            nn.ModuleList(nn.Linear(hidden[-1], size) for size in mixture.sizes) for mixture in mixtures[1:]
        )
        self.sizes, self.towers = mixtures[0].sizes, Abreast(labels, [hidden[-1], *tower, 1], dropout)

    def forward(self, made: Tensor) -> Tensor:
        first, *later = self.levels
        routed = first(made.split(self.sizes, dim=1))
        for level, entries in zip(later, self.entries, strict=True):
            routed = level([entry(routed[feed]) for entry, feed in zip(entries.children(), self.feeds, strict=False)])
        return torch.cat(self.towers(routed), dim=1)


class EntireSpace(Head):
    """A tower for each label, where one that follows another gives its chance after that one (ESMM; Ma et al., 2018).

    The network's output is the product down the chain, so a purchase tower learns from every impression.
    `parents` holds the label that each follows, or None.
    """

    def __init__(self, parents: Sequence[int | None], hidden: Sequence[int], dropout: float) -> None:
        super().__init__(len(parents) * hidden[0])
        self.parents, self.towers = parents, Abreast(len(parents), [*hidden, 1], dropout)

    def start(self, rates: Tensor) -> Tensor:
        given = torch.stack([rates.new_ones(()) if parent is None else rates[parent] for parent in self.parents])
        return super().start((rates / given.clamp(min=1e-6)).clamp(max=0.99))

    def forward(self, made: Tensor) -> Tensor:
        return torch.cat(self.towers(made.chunk(len(self.parents), dim=1)), dim=1)

    def finish(self, logits: Tensor) -> Tensor:
        steps = logits.unbind(dim=1)

        def whole(label: int) -> Tensor:
            """The odds of a product of two chances are `1 / ((1 + e^-a)(1 + e^-b) - 1)`."""
            if (parent := self.parents[label]) is None:
                return steps[label]
            before, step = whole(parent), steps[label]
            return -torch.stack([-before, -step, -before - step]).logsumexp(dim=0)

        return torch.stack([whole(label) for label in range(len(steps))], dim=1)
