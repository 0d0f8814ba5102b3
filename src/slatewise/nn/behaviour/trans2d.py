"""Trans2D (Singer et al., 2022): attention over events and their attributes at once."""

from collections.abc import Collection
from typing import Literal

import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.encoder import HistoryEncoder, Tensors, off_grid, on_grid
from slatewise.nn.behaviour.extractors import small_table
from slatewise.nn.inputs import Inputs, Shape
from slatewise.rank.history.events import GAPS

Score = Literal["cells", "events", "attributes"]  # the paper's AF, AI and AC
MOST_ACTIONS = 32  # that are told apart
SCORES: tuple[Score, ...] = ("cells", "events", "attributes")


class Linear2d(nn.Module):
    """A linear layer on `[..., attributes, size]` with weights of its own for each attribute."""

    def __init__(self, attributes: int, before: int, after: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(attributes, before, after) / before**0.5)
        self.bias = nn.Parameter(torch.zeros(attributes, after))

    def forward(self, values: Tensor) -> Tensor:
        made = (values.flatten(0, -3).transpose(0, 1) @ self.weight).transpose(0, 1) + self.bias
        return made.reshape(*values.shape[:-1], -1)


class Trans2d(HistoryEncoder):
    """One block, over the events with the candidate as a last row. Only that row's output is used, or worked out."""

    def __init__(self, shape: Shape, span: int, heads: int, scores: Collection[Score], dropout: float) -> None:
        super().__init__(shape, span)
        count, width, self.heads = shape.traits + 1, shape.width, heads
        self.ages, self.now = small_table(GAPS, width), nn.Parameter(torch.zeros(width))
        self.actions = small_table(MOST_ACTIONS + 1, width)
        self.queries, self.keys, self.values = (Linear2d(count, width, heads * width) for _ in range(3))
        self.alphas = nn.Parameter(torch.ones(3))
        self.used = nn.Buffer(torch.tensor([float(s in scores) for s in SCORES]))
        self.merge = nn.Sequential(Linear2d(count, heads * width, width), nn.Dropout(dropout))
        self.feed = nn.Sequential(
            Linear2d(count, width, width), nn.ReLU(), Linear2d(count, width, width), nn.Dropout(dropout)
        )
        self.first, self.second = nn.LayerNorm([count, width]), nn.LayerNorm([count, width])
        self.output = nn.Linear(width, self.size)

    def _projected(self, rows: Tensor) -> list[Tensor]:
        """Queries, keys and values, each `[requests, heads, rows, attributes, width]`."""
        layers = self.queries, self.keys, self.values
        return [layer(rows).unflatten(3, (self.heads, -1)).permute(0, 3, 1, 2, 4) for layer in layers]

    def attention(self, events: Tensor, present: Tensor, asking: Tensor) -> tuple[Tensor, Tensor]:
        """For each of the candidates' attributes: its weights `[requests, heads, most, attributes, cells]`, and what
        it reads. The cells are each attribute's events in turn, and then the candidate's own attributes."""
        (past_queries, keys, values), (queries, own_keys, own_values) = self._projected(events), self._projected(asking)
        of_cells, of_events, of_attributes = (self.alphas * self.used / self.shape.width**0.5).unbind()
        count, there = self.shape.traits + 1, present[:, None, :, None, None]
        with_own = queries @ own_keys.transpose(3, 4)  # [requests, heads, most, attributes, attributes]
        with_events = (
            of_events * queries.flatten(3) @ keys.flatten(3).transpose(2, 3) + (present[:, None, None] - 1) * 1e9
        )
        past_queries, keys, values = (each.transpose(2, 3) for each in (past_queries * there, keys, values))
        summed = past_queries.flatten(3) @ keys.flatten(3).transpose(2, 3)
        with_attributes = of_attributes * (summed[:, :, None] + with_own)

        # A one-hot column for each attribute lets the product that gives the first score add the third.
        marks = torch.eye(count)[:, None].expand(*keys.shape[:-1], count)
        left, right = torch.cat([of_cells * queries, with_attributes], dim=4), torch.cat([keys, marks], dim=4)
        scores = (left.flatten(2, 3) @ right.flatten(2, 3).transpose(2, 3)).view(*queries.shape[:-1], count, -1)
        own = of_cells * with_own + with_attributes + of_events * (queries * own_keys).sum(dim=(3, 4), keepdim=True)
        weights = torch.cat([(scores + with_events[:, :, :, None, None]).flatten(4), own], dim=4).softmax(dim=4)
        past, own = weights.split([count * present.shape[1], count], dim=4)
        return weights, (past.flatten(2, 3) @ values.flatten(2, 3)).view_as(queries) + own @ own_values

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        circumstance = self.ages(recalled["recent_gaps"]) + self.actions(recalled["recent_actions"])
        events = torch.cat([recalled["recent_events"], circumstance[:, :, None]], dim=2)
        traits = inputs.candidate_vectors[:, : self.shape.traits].float()
        rows = torch.cat([traits, self.now.expand(traits.shape[0], 1, -1)], dim=1)
        read = self.attention(events, recalled["recent_present"], on_grid(rows, recalled))[1]
        rows = self.first(rows + self.merge(off_grid(read.permute(0, 2, 3, 1, 4).flatten(3), recalled)))
        return [self.output(self.second(rows + self.feed(rows)).mean(dim=1))]
