"""The network and the loss of top-K off-policy REINFORCE (Chen et al., 2019)."""

import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.recurrence import scanned
from slatewise.nn.recall.parts import Dropout, Seen, Sizes, Towers, added, with_one
from slatewise.recall.learnt.reinforce import Reinforce


class Policy(Towers):
    """An item's row is its vector as an event, a vector and a bias for the policy, and those for the log's."""

    def __init__(self, stage: Reinforce, sizes: Sizes) -> None:
        super().__init__(sizes, 3 * (width := stage.width) + 2)
        self.width, self.dropout = width, Dropout(sizes.dropout)
        self.entering, self.recurring = nn.Linear(width, 3 * width), nn.Linear(width, 2 * width, bias=False)
        with torch.no_grad():
            self.entering.weight[2 * width :], self.entering.bias[2 * width :] = 2 * torch.eye(width), 0

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        events, vectors, _ = added(fields).split([self.width, self.width + 1, self.width + 1], dim=1)
        return events, vectors

    def logged(self, fields: Tensor) -> Tensor:
        return added(fields[:, :, -self.width - 1 :])

    def requests(self, seen: Seen) -> Tensor:
        """The chaos-free cell: `s' = z tanh(s) + i tanh(W u)`."""

        def step(state: Tensor, entering: Tensor) -> tuple[Tensor, Tensor]:
            gates, action = entering.split(2 * self.width, dim=1)
            keep, take = (gates + self.recurring(state)).sigmoid().chunk(2, dim=1)
            state = keep * state.tanh() + take * action.tanh()
            return state, state

        entering = self.entering(self.dropout(seen.events)).transpose(0, 1)
        states = scanned(step, seen.events.new_zeros(seen.events.shape[0], self.width), entering)[1]
        return with_one(seen.at(states.transpose(0, 1)))[:, :, None]


def corrected(surprises: Tensor, logged: Tensor, slate: int, cap: float) -> Tensor:
    """Each action's loss for a return of 1, from `-log` of its chance under the policy, and its chance in the log."""
    chances = (-surprises.detach()).exp()
    return (chances / logged).clamp(max=cap) * slate * (1 - chances).clamp(min=0) ** (slate - 1) * surprises
