"""DIN (Zhou et al., 2018): each candidate weighs the events in its own way."""

import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.activation import FusedAttention
from slatewise.nn.behaviour.encoder import HistoryEncoder, Tensors, off_grid, on_grid
from slatewise.nn.behaviour.recurrence import scanned
from slatewise.nn.blocks import Dice
from slatewise.nn.inputs import Inputs, Shape


class ActivationUnit(nn.Module):
    """`sum_j a(e_j, t) e_j`, where `a = output · Dice(W [t; e_j; t * e_j] + b)`.

    There is no softmax, so the total weight says how strong an interest is.
    """

    def __init__(self, size: int, hidden: int, start: float = 0.1) -> None:
        """At first every event weighs about `start`."""
        super().__init__()
        whole = nn.Linear(3 * size, hidden).weight.detach().T.split(size)
        self.of_target, self.of_event, self.of_product = (nn.Parameter(part.contiguous()) for part in whole)
        self.bias, self.dice = nn.Parameter(torch.zeros(hidden)), Dice(hidden)
        self.output = nn.Parameter(torch.cat([nn.Linear(hidden, 1).weight.detach()[0], torch.full((1,), start)]))

    def forward(self, events: Tensor, present: Tensor, targets: Tensor, owners: Tensor, recalled: Tensors) -> Tensor:
        """`[requests, events, size]` pooled for each of `[candidates, size]`."""
        if torch.compiler.is_exporting():
            return off_grid(self.settled(events, present, on_grid(targets, recalled)), recalled)
        given = events, targets, torch.addmm(self.bias, targets, self.of_target)
        weights = self.of_event, self.of_product, self.dice.alpha, self.output
        pooled: Tensor = FusedAttention.apply(self.dice, owners, present.sum(dim=1).long(), *given, *weights)  # type: ignore[no-untyped-call]
        return pooled

    def settled(self, events: Tensor, present: Tensor, targets: Tensor) -> Tensor:
        """For `[requests, most, size]` targets, with Dice's averages folded into the layers.

        For one event the first layer is a matrix on `[t; 1]`. Events are taken one at a time, to stay in the cache.
        With `z = (s - mean) * scale`, Dice is linear in `z`, in `sigmoid(z)` and in their product.
        """
        dice, output = self.dice, self.output[:-1]
        scale, gated, kept = (dice.variance + Dice.EPSILON).rsqrt(), output * (1 - dice.alpha), output * dice.alpha
        across = torch.cat([targets, torch.ones_like(targets[:, :, :1])], dim=2).transpose(1, 2)
        by_product = (gated / scale)[None]
        by_gate = (gated * dice.mean)[None]
        alone = events @ self.of_event + self.bias
        level = ((alone - dice.mean) * scale).transpose(0, 1)[..., None]
        matrices = torch.cat(
            [(self.of_product * scale).T * events.transpose(0, 1)[:, :, None] + (self.of_target * scale).T, level],
            dim=3,
        )

        def step(state: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
            gates = (standard := matrix @ across).sigmoid()
            return state, by_product @ (standard * gates) + by_gate @ gates

        curved = scanned(step, events.new_zeros(1), matrices)[1][:, :, 0].transpose(0, 1)
        straight = torch.cat(
            [events * (self.of_product @ kept) + self.of_target @ kept, alone @ kept[:, None] + self.output[-1]], dim=2
        )
        return (curved + straight @ across).transpose(1, 2) @ (events * present[:, :, None])


class Din(HistoryEncoder):
    def __init__(self, shape: Shape, span: int, hidden: int) -> None:
        super().__init__(shape, span)
        self.unit = ActivationUnit(self.size, hidden)

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        events = self.embedded(recalled["recent_events"])
        return [self.unit(events, recalled["recent_present"], targets, inputs.owners, recalled)]
