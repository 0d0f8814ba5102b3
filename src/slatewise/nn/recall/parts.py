"""What the networks of learnt channels are given, and have in common."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.encoder import shares


class Sizes(NamedTuple):
    fields: int  # of an item, its words and its vectors' projection included
    words: int  # the last of those fields
    dense: int  # numbers in an item's vectors
    profile: int = 1  # fields of the request, the first of which is the user's id
    dropout: float = 0


class Seen(NamedTuple):
    """Lists of events, each asked about at several moments. Serving asks only at the end."""

    events: Tensor  # [lists, events, size], oldest first
    reach: Tensor  # [lists, moments]: how many of the events came before each
    baskets: Tensor  # [lists, events]: equal for those that belong together
    profile: Tensor  # [lists, moments, fields, columns]

    def at(self, states: Tensor, reach: Tensor | None = None) -> Tensor:
        """From the state after each event, that at each moment; zeros before the first."""
        reach = (self.reach if reach is None else reach)[:, :, None]
        return states.gather(1, (reach - 1).clamp(min=0).expand(-1, -1, states.shape[2])) * (reach > 0)

    def mean(self, values: Tensor) -> Tensor:
        """Over the events before each moment."""
        return self.at(values.cumsum(dim=1)) / self.reach.clamp(min=1)[:, :, None]

    @property
    def visible(self) -> Tensor:
        """`[lists, moments, events]`."""
        return (torch.arange(self.events.shape[1]) < self.reach[:, :, None]).float()


@cache
def _lots(rate: float, count: int) -> Tensor:
    return torch.from_numpy((np.random.default_rng(0).random(2 * count, np.float32) >= rate) / np.float32(1 - rate))


class Dropout(nn.Module):
    """Its masks are stretches of one long draw: on a processor, drawing each would cost more than a layer."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return values
        count = max(1 << values.numel().bit_length(), 1 << 19)
        start = int(torch.randint(count, ()))
        return values * _lots(self.rate, count)[start : start + values.numel()].view(values.shape)


class Words(nn.Module):
    """Filters over each three words in a row, pooled by attention or else at their strongest."""

    def __init__(self, size: int, attends: bool) -> None:
        super().__init__()
        self.filters = nn.Linear(3 * size, size)
        self.attention = nn.Sequential(nn.Linear(size, 16), nn.Tanh(), nn.Linear(16, 1, False)) if attends else None

    def forward(self, words: Tensor) -> Tensor:
        present, padded = (words[:, :, 0] != 0).float(), nn.functional.pad(words, (0, 0, 1, 1))
        read: Tensor = self.filters(torch.cat([padded[:, :-2], words, padded[:, 2:]], dim=2)).relu()
        if self.attention is None:
            return (read * present[:, :, None]).amax(dim=1)
        return (shares(self.attention(read)[:, :, 0], present)[:, :, None] * read).sum(dim=1)


class ItemTower(nn.Module):
    """A row of the embedding table has `columns` numbers. By default an item is the sum of its fields."""

    spread = 0.1  # of the table's first values

    def __init__(self, sizes: Sizes, columns: int) -> None:
        super().__init__()
        self.sizes, self.columns = sizes, columns
        self.projection = nn.Linear(sizes.dense, columns, bias=False) if sizes.dense else None
        if self.projection:
            nn.init.normal_(self.projection.weight, std=self.spread)
        self.anchor = nn.Parameter(torch.zeros(0))  # an optimiser refuses a network with no weights of its own

    def described(self, fields: Tensor, dense: Tensor) -> Tensor:
        """`[items, fields, columns]`, with the vectors' projection as the second field."""
        if self.projection is None:
            return fields
        return torch.cat([fields[:, :1], self.projection(dense)[:, None], fields[:, 1:]], dim=1)

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        """Each as an event and as a candidate."""
        vectors = added(fields)
        return vectors, vectors


class Towers(ItemTower):
    def requests(self, seen: Seen) -> Tensor:
        """`[lists, moments, interests, size]`. A score is the largest product of an interest and the item."""
        raise NotImplementedError


def added(fields: Tensor) -> Tensor:
    return fields.squeeze(1) if fields.shape[1] == 1 else fields.sum(dim=1)


def with_one(vectors: Tensor) -> Tensor:
    """To meet the item's bias, which is its last number."""
    return nn.functional.pad(vectors, (0, 1), value=1.0)
