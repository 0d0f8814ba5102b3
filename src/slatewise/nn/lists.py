"""Networks and losses over whole lists: `[lists, count, size]` items, best first, of which `present` are real."""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from slatewise.nn.behaviour.attention import Attention
from slatewise.nn.behaviour.recurrence import Gru

ABSENT = -1e4


class Block(nn.Module):
    """A Transformer's, with no mask but for padding."""

    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention, self.first, self.second = Attention(size, heads), nn.LayerNorm(size), nn.LayerNorm(size)
        self.feed = nn.Sequential(nn.Linear(size, 2 * size), nn.ReLU(), nn.Linear(2 * size, size))
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        states = self.first(states + self.dropout(self.attention(states, states, present[:, None])))
        return self.second(states + self.dropout(self.feed(states)))  # type: ignore[no-any-return]


class Prm(nn.Module):
    def __init__(self, features: int, longest: int, size: int, depth: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.entering, self.ranks = nn.Linear(features, size), nn.Parameter(0.02 * torch.randn(longest, size))
        self.blocks = nn.ModuleList(Block(size, heads, dropout) for _ in range(depth))
        self.output = nn.Linear(size, 1, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, items: Tensor, present: Tensor) -> Tensor:
        states = self.entering(items) + self.ranks.index_select(0, torch.arange(items.shape[1]))
        for block in self.blocks:
            states = block(states, present)
        return self.output(states)[:, :, 0]  # type: ignore[no-any-return]


class Dlcm(nn.Module):
    def __init__(self, features: int, size: int, units: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second, self.dropout = nn.Linear(features, size), nn.Linear(size, size), nn.Dropout(dropout)
        self.entering, self.gru = nn.Linear(features + size, size), Gru(size)
        self.matching, self.output = nn.Linear(size, units * size), nn.Linear(units, 1, bias=False)
        nn.init.zeros_(self.output.weight)

    def read(self, items: Tensor, present: Tensor) -> Tensor:
        """The GRU's state after each item. That after the first is its last."""
        abstract = elu(self.second(elu(self.first(items))))
        entering = self.dropout(self.entering(torch.cat([items, abstract], dim=2)))
        return self.gru.states(entering.flip(1), present.flip(1)).flip(1)

    def forward(self, items: Tensor, present: Tensor) -> Tensor:
        states = self.read(items, present)
        wanted = torch.unflatten(self.matching(states[:, 0]).tanh(), 1, (self.gru.size, -1))
        return self.output(states @ wanted)[:, :, 0]  # type: ignore[no-any-return]


class Changes(nn.Module):
    """What to add to each item's lead, which is its last number. One weight softens or sharpens all the leads,
    so that the network is not spent on that."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.sharpness = network, nn.Parameter(torch.zeros(()))

    def forward(self, items: Tensor, present: Tensor) -> Tensor:
        return self.network(items, present) + ((10 * self.sharpness).exp() - 1) * items[:, :, -1]  # type: ignore[no-any-return]


def softmax(scores: Tensor, gains: Tensor) -> Tensor:
    """Like the others it gives a number for each list, and takes padding as `ABSENT` scores with no gain."""
    return -(gains * scores.log_softmax(dim=1)).sum(dim=1)


def attention_rank(scores: Tensor, gains: Tensor) -> Tensor:
    wanted, chances = gains.masked_fill(gains <= 0, ABSENT).softmax(dim=1), scores.log_softmax(dim=1)
    return -(wanted * chances + (1 - wanted) * (1 + 1e-6 - chances.exp()).log()).sum(dim=1)


def listmle(scores: Tensor, gains: Tensor) -> Tensor:
    """Equal gains are put in a random order, and items with none are in no order at all."""
    order = (gains + 1e-6 * torch.rand_like(gains)).argsort(dim=1)
    rising = scores.gather(1, order)
    return ((rising.logcumsumexp(dim=1) - rising) * (gains.gather(1, order) > 0)).sum(dim=1)


LOSSES = {"softmax": softmax, "attention-rank": attention_rank, "listmle": listmle}
