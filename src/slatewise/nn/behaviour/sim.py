"""SIM (Pi et al., 2020): a search picks a few events of a long history, and the candidate attends to those."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.dien import Dien
from slatewise.nn.behaviour.encoder import Tensors, off_grid, on_grid, picked, shares
from slatewise.nn.behaviour.extractors import small_table
from slatewise.nn.blocks import layers
from slatewise.nn.inputs import Inputs, Shape
from slatewise.rank.history.events import GAPS

AGE = 8  # the width of an age's embedding


class HardSim(Dien):
    """The reader has done the search. DIEN on the latest events is the short-term branch."""

    def __init__(self, shape: Shape, span: int, auxiliary: float, heads: int, gaps: bool) -> None:
        super().__init__(shape, span, auxiliary)
        self.heads, self.ages, size = heads, small_table(GAPS, AGE) if gaps else None, self.size + AGE * gaps
        # A head's key and value matrices are folded into these, so that no event is projected for each head.
        self.asking, self.output = nn.Linear(self.size, heads * size), nn.Linear(heads * size, self.size, False)

    def found(self, events: Tensor, recalled: Tensors, targets: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
        """For each candidate, the events that the search picked, and which of those are not padding."""
        return picked(events, recalled["long_groups"]), picked(recalled["long_present"], recalled["long_groups"])

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        events = self.embedded(recalled["long_events"])
        if self.ages:
            events = torch.cat([events, self.ages(recalled["long_gaps"])], dim=2)
        found, present = self.found(events, recalled, targets, inputs.owners)
        scores = self.asking(targets).unflatten(1, (self.heads, -1)) @ found.transpose(1, 2)
        lasting = self.output((shares(scores, present[:, None]) @ found).flatten(1))
        return [lasting, *super().interests(inputs, recalled, targets)]


class SoftSim(HardSim):
    """It picks the events of highest `(W_b e) · (W_a t)`. Picking passes no gradient, so those scores learn through a
    small ranker of their own, on the events' mean under them."""

    def __init__(self, shape: Shape, span: int, auxiliary: float, heads: int, gaps: bool, most: int) -> None:
        super().__init__(shape, span, auxiliary, heads, gaps)
        self.most, self.searching = most, nn.Parameter(torch.eye(self.size))  # W_a and W_b as one
        self.ranker = nn.Sequential(nn.Linear(3 * self.size, 64), layers([64, shape.labels]))
        self._guess = torch.zeros(())

    def found(self, events: Tensor, recalled: Tensors, targets: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
        plain, present = events[:, :, : self.size], recalled["long_present"]
        scores = on_grid(targets @ self.searching, recalled) @ plain.transpose(1, 2)
        if self.training:
            spread = (present / present.sum(dim=1, keepdim=True).clamp(min=1))[:, :, None]
            pooled = off_grid(scores @ (plain * spread), recalled)
            self._guess = self.ranker(torch.cat([pooled, targets, pooled * targets], dim=1))
        scores, length = off_grid(scores.detach() + (present[:, None] - 1) * 1e9, recalled), present.shape[1]
        places = scores.topk(torch.sym_min(self.most, length), sorted=False).indices + owners[:, None] * length
        return picked(events.flatten(0, 1), places), picked(present.flatten(), places)

    def side_loss(self, loss_of: Callable[[Tensor], Tensor]) -> Tensor:
        return super().side_loss(loss_of) + loss_of(self._guess)
