"""DIEN (Zhou et al., 2019): a GRU extracts an interest at each event, and another follows those near the candidate."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from slatewise.nn.behaviour.encoder import HistoryEncoder, Tensors, off_grid, on_grid, picked, shares
from slatewise.nn.behaviour.recurrence import Gru
from slatewise.nn.inputs import Inputs, Shape


def next_event_loss(states: Tensor, events: Tensor, present: Tensor) -> Tensor:
    """Each state must tell the next event from a random one of the batch. Summed over time, averaged over requests."""
    real = present.flatten().nonzero()[:, 0]
    if not len(real):
        return states.new_zeros(())
    others = picked(events.flatten(0, 1), real[torch.randint(len(real), present[:, 1:].shape)])
    right, wrong = ((states[:, :-1] * each).sum(dim=2) for each in (events[:, 1:], others))
    return ((softplus(-right) + softplus(wrong)) * present[:, 1:]).sum() / len(states)


class Dien(HistoryEncoder):
    def __init__(self, shape: Shape, span: int, auxiliary: float) -> None:
        super().__init__(shape, span)
        self.auxiliary, self.extracting, self.evolving = auxiliary, Gru(self.size), Gru(self.size, 0.2)
        self.likeness, self._loss = nn.Parameter(torch.eye(self.size)), torch.zeros(())

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        events, present = self.embedded(recalled["recent_events"]), recalled["recent_present"]
        states = self.extracting.states(events, present)
        if self.training and self.auxiliary:
            self._loss = next_event_loss(states, events, present)
        attention = shares(on_grid(targets @ self.likeness, recalled) @ states.transpose(1, 2), present[:, None])
        return [off_grid(self.evolving.last(states, attention), recalled)]

    def side_loss(self, loss_of: Callable[[Tensor], Tensor]) -> Tensor:
        return self.auxiliary * self._loss
