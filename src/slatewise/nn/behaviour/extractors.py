"""The plain ways to sum up a history: a mean, convolutions, a GRU and a Transformer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.attention import TransformerBlock
from slatewise.nn.behaviour.encoder import HistoryEncoder, Tensors, mean_of, off_grid, on_grid
from slatewise.nn.behaviour.recurrence import Gru
from slatewise.nn.inputs import Inputs, Shape
from slatewise.rank.history.events import GAPS


def small_table(rows: int, size: int) -> nn.Embedding:
    """For an event's age, place or action. It starts about as spread as the traits that it stands beside."""
    table = nn.Embedding(rows, size)
    nn.init.normal_(table.weight, std=0.02)
    return table


class Mean(HistoryEncoder):
    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        traits = recalled["recent_events"]
        means = mean_of(traits.flatten(2), recalled["recent_present"])
        return [inputs.to_candidates(self.projection(means))]


class Convolutions(HistoryEncoder):
    """Filters over runs of consecutive events, each kept at its strongest."""

    def __init__(self, shape: Shape, span: int, windows: Sequence[int]) -> None:
        super().__init__(shape, span)
        self.filters = nn.ModuleList(nn.Conv1d(self.size, self.size, window, bias=False) for window in windows)
        self.windows, self.output = windows, nn.Linear(len(windows) * self.size, self.size)

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        events, present = self.embedded(recalled["recent_events"]).transpose(1, 2), recalled["recent_present"][:, None]
        strongest = [
            (own(nn.functional.pad(events, (window - 1, 0))).relu() * present).amax(dim=2)
            for own, window in zip(self.filters, self.windows, strict=True)
        ]
        return [inputs.to_candidates(self.output(torch.cat(strongest, dim=1)))]


class LastState(HistoryEncoder):
    def __init__(self, shape: Shape, span: int, length: int) -> None:
        super().__init__(shape, span)
        self.gru = Gru(self.size, length / 2)

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        last = self.gru.last(self.embedded(recalled["recent_events"]), recalled["recent_present"][:, None])
        return [inputs.to_candidates(last[:, 0])]


class Transformer(HistoryEncoder):
    """BST: events, placed by their age, attend to each other, and the candidate to them through the same blocks.

    Unlike in the paper, events do not attend to the candidate, so that a request's history is encoded only once.
    """

    def __init__(self, shape: Shape, span: int, heads: int, depth: int) -> None:
        super().__init__(shape, span)
        self.ages = small_table(GAPS, self.size)
        self.blocks = nn.ModuleList(TransformerBlock(self.size, heads) for _ in range(depth))

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        events = self.embedded(recalled["recent_events"]) + self.ages(recalled["recent_gaps"])
        present = recalled["recent_present"]
        asking, allowed = on_grid(targets, recalled), present[:, None]
        for block in self.blocks:
            events = block(events, events, allowed)
            asking = block(asking, events, allowed)
        return [off_grid(asking, recalled), inputs.to_candidates(mean_of(events, present))]
