"""Towers that read events in order. None lets an event change the state before it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from slatewise.nn.behaviour.encoder import shares
from slatewise.nn.behaviour.recurrence import Gru
from slatewise.nn.recall.parts import Dropout, Seen, Sizes, Towers, Words, added, with_one
from slatewise.recall.learnt import sequences


class Gru4Rec(Towers):
    """With the paper's constrained embedding: an item has one vector as input and as output."""

    def __init__(self, stage: sequences.Gru4Rec, sizes: Sizes) -> None:
        super().__init__(sizes, stage.width + 1)
        self.gru, self.dropout = Gru(stage.width, 2), Dropout(sizes.dropout)

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        return (own := added(fields))[:, :-1], own

    def requests(self, seen: Seen) -> Tensor:
        states = self.gru.states(self.dropout(seen.events), torch.ones_like(seen.events[:, :, 0]))
        return with_one(self.dropout(seen.at(states)))[:, :, None]


class Caser(Towers):
    """An item's row is its vector as an event, then its output weights for the filters and the user, and a bias."""

    spread = 0.03

    def __init__(self, stage: sequences.Caser, sizes: Sizes) -> None:
        super().__init__(sizes, 3 * stage.width + 1)
        self.width, self.window, self.dropout = stage.width, stage.window, Dropout(sizes.dropout)
        heights = range(1, stage.window + 1)
        self.horizontal = nn.ModuleList(nn.Linear(height * stage.width, stage.filters) for height in heights)
        self.vertical = nn.Parameter(torch.rand(4, stage.window))
        self.output = nn.Linear(stage.window * stage.filters + 4 * stage.width, stage.width)

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        events, vectors = added(fields).split([self.width, 2 * self.width + 1], dim=1)
        return events, vectors

    def requests(self, seen: Seen) -> Tensor:
        """Filters run once along the whole list, and each moment takes the strongest within its window."""
        padded, count = nn.functional.pad(seen.events, (0, 0, self.window, 0)), seen.events.shape[1]

        def run(values: Tensor, length: int) -> Tensor:
            """`[lists, moments, length, size]`: the rows that start at each moment's window."""
            places = (seen.reach[:, :, None] + torch.arange(length)).flatten(1)[:, :, None]
            return torch.unflatten(values.gather(1, places.expand(-1, -1, values.shape[2])), 1, (-1, length))

        found = [(self.vertical @ run(padded, self.window)).flatten(2)]
        for height, filters in enumerate(self.horizontal, 1):
            starts = self.window - height + 1
            stacked = torch.cat([padded.narrow(1, step, count + starts) for step in range(height)], dim=2)
            found.append(run(filters(stacked), starts).amax(dim=2).relu())
        short = self.output(self.dropout(torch.cat(found, dim=2))).relu()
        return with_one(torch.cat([short, seen.profile[:, :, 0, : self.width]], dim=2))[:, :, None]


class CausalBlock(nn.Module):
    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.first = nn.LayerNorm(size)
        self.second = nn.LayerNorm(size)
        self.dropout = Dropout(dropout)
        self.entering, self.leaving = nn.Linear(size, 3 * size), nn.Linear(size, size)
        self.feed = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size))

    def forward(self, states: Tensor) -> Tensor:
        parts = torch.unflatten(self.entering(self.first(states)), 2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries, keys, values = parts.unbind()
        read = scaled_dot_product_attention(queries, keys, values, is_causal=True)
        states = states + self.dropout(self.leaving(read.transpose(1, 2).flatten(2)))
        return states + self.dropout(self.feed(self.second(states)))  # type: ignore[no-any-return]


class SasRec(Towers):
    spread = 0.03

    def __init__(self, stage: sequences.SasRec, sizes: Sizes) -> None:
        super().__init__(sizes, stage.width)
        self.places, self.dropout = nn.Parameter(torch.zeros(stage.length, stage.width)), Dropout(sizes.dropout)
        blocks = (CausalBlock(stage.width, stage.heads, sizes.dropout) for _ in range(stage.depth))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(stage.width))

    def requests(self, seen: Seen) -> Tensor:
        places = self.places.index_select(0, torch.arange(seen.events.shape[1]))
        return seen.at(self.blocks(self.dropout(seen.events * self.columns**0.5 + places)))[:, :, None]


class Lstur(Towers):
    """An item is its title, read by filters and attention, plus its other fields.

    For "con", an item's vector is twice as long, and its second half is a projection of the first.
    """

    def __init__(self, stage: sequences.Lstur, sizes: Sizes) -> None:
        super().__init__(sizes, stage.width)
        self.title = Words(stage.width, attends=True) if sizes.words else None
        self.gru, self.dropout = Gru(stage.width, 2), Dropout(sizes.dropout)
        self.lasting = nn.Linear(stage.width, stage.width, bias=False) if stage.form == "con" else None

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        rest, words = fields.split([self.sizes.fields - self.sizes.words, self.sizes.words], dim=1)
        own = added(rest) + self.title(words) if self.title else added(rest)
        return own, torch.cat([own, self.lasting(own)], dim=1) if self.lasting else own

    def requests(self, seen: Seen) -> Tensor:
        users, present = seen.profile[:, :, 0], torch.ones_like(seen.events[:, :, 0])
        if self.lasting:
            return torch.cat([seen.at(self.gru.states(self.dropout(seen.events), present)), users], dim=2)[:, :, None]
        states = self.gru.states(self.dropout(seen.events), present, users[:, 0])
        return (seen.at(states) + users[:, :1] * (seen.reach == 0)[:, :, None])[:, :, None]


class Lsamn(Towers):
    """An item's row is its vector as an event, then its output weights for the long and short terms, and a bias."""

    def __init__(self, stage: sequences.Lsamn, sizes: Sizes) -> None:
        super().__init__(sizes, 3 * (width := stage.width) + 1)
        self.width, self.gru, self.dropout = width, Gru(width, 2), Dropout(sizes.dropout)
        self.within = nn.Sequential(nn.Linear(width, width), nn.Sigmoid(), nn.Linear(width, 1, False))
        self.long, self.short = nn.Linear(width, width), nn.Linear(width, width)
        self.of_long, self.of_short = nn.Linear(2 * width, width), nn.Linear(2 * width, width)
        self.between = nn.Linear(width, 1, False)

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        events, vectors = added(fields).split([self.width, 2 * self.width + 1], dim=1)
        return events, vectors

    def requests(self, seen: Seen) -> Tensor:
        """A moment's last basket may be unfinished, so the GRU takes one more step from the baskets before it."""
        events, steps = self.dropout(seen.events), torch.arange(seen.events.shape[1])
        together = seen.baskets[:, :, None] == seen.baskets[:, None]
        so_far = (together & (steps[:, None] >= steps)).float()
        baskets = shares(self.within(events).transpose(1, 2), so_far) @ events
        sizes = so_far.sum(dim=2)
        finished = self.gru.states(baskets, (sizes == together.float().sum(dim=2)).float())
        last, before = seen.at(baskets), seen.at(finished, seen.reach - seen.at(sizes[:, :, None])[:, :, 0].long())
        state = self.gru.step(before, last)
        long, short = self.long(seen.profile[:, :, 0, : self.width]).tanh(), self.short(state).tanh()
        judged = [self.of_long(torch.cat([long, last], dim=2)), self.of_short(torch.cat([short, last], dim=2))]
        weights = self.between(torch.stack(judged, dim=2).tanh()).softmax(dim=2)
        return with_one((weights * torch.stack([long, short], dim=2)).flatten(2))[:, :, None]
