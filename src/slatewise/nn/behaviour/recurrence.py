"""Loops over a history, which export as loops too."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch._higher_order_ops.scan import scan

Step = Callable[..., tuple[Tensor, Tensor]]  # from a state and one slice of each sequence, to the state and an output


def scanned(step: Step, state: Tensor, *sequences: Tensor) -> tuple[Tensor, Tensor]:
    """The last state, and the outputs stacked. Sequences have time as their first axis."""
    if torch.compiler.is_exporting():

        def traced(state: Tensor, slices: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
            after, output = step(state, *slices)
            return after.clone(), output.clone()  # scan refuses results that share memory

        last, outputs = scan(traced, state, sequences)
        return last, outputs
    made = []
    for slices in zip(*(sequence.unbind() for sequence in sequences), strict=True):
        state, output = step(state, *slices)
        made.append(output)
    return state, torch.stack(made)


class Gru(nn.Module):
    """A GRU whose update gate is scaled at each step: by attention, as in AUGRU, or by 0 to pass over padding.

    States are `[size, runs, requests]`, since work along a short last axis is slow.
    """

    def __init__(self, size: int, horizon: float = 1) -> None:
        """It starts as a moving mean of its inputs over about `horizon` steps, which is already worth something."""
        super().__init__()
        self.size, self.entering, self.recurring = size, nn.Linear(size, 3 * size), nn.Linear(size, 3 * size, False)
        with torch.no_grad():
            self.recurring.weight *= 0.3
            self.entering.weight[2 * size :] = torch.eye(size)
            self.entering.bias[:] = torch.tensor([0, -math.log(horizon), 0]).repeat_interleave(size)

    def _next(self, state: Tensor, event: Tensor, weight: Tensor | float) -> Tensor:
        size, entering = self.size, torch.addmm(self.entering.bias[:, None], self.entering.weight, event.T)
        gates, proposal = entering[:, None].split(2 * size)
        own_gates, own_proposal = (self.recurring.weight @ state.flatten(1)).view(-1, *state.shape[1:]).split(2 * size)
        reset, update = (gates + own_gates).sigmoid().split(size)
        return torch.addcmul(state, weight * update, torch.addcmul(proposal, reset, own_proposal).tanh() - state)

    def _run(self, events: Tensor, weights: Tensor, every: bool, start: Tensor | None = None) -> tuple[Tensor, Tensor]:
        def step(state: Tensor, event: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
            state = self._next(state, event, weight)
            return state, state.flatten(1).T if every else weight.detach()

        first = events.new_zeros(self.size, weights.shape[1], weights.shape[0])
        first = first if start is None else first + start.T.contiguous()[:, None]
        return scanned(step, first, events.transpose(0, 1), weights.permute(2, 1, 0).contiguous())

    def step(self, states: Tensor, events: Tensor) -> Tensor:
        """One, from each of `[..., size]`."""
        after = self._next(states.flatten(0, -2).T[:, None], events.flatten(0, -2), 1)
        return after[:, 0].T.reshape(states.shape)

    def states(self, events: Tensor, present: Tensor, start: Tensor | None = None) -> Tensor:
        """After each of `[requests, events, size]`, in that shape."""
        return self._run(events, present[:, None], True, start)[1].transpose(0, 1)

    def last(self, events: Tensor, weights: Tensor) -> Tensor:
        """`[requests, runs, size]`: one run through a request's events for each row of `[requests, runs, events]`."""
        return self._run(events, weights, every=False)[0].permute(2, 1, 0)
