"""TGIN (Jiang et al., 2022): each item stands for the triangles around it in the graph of co-clicks."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.attention import Attention
from slatewise.nn.behaviour.dien import next_event_loss
from slatewise.nn.behaviour.encoder import HistoryEncoder, Tensors, mean_of, off_grid, on_grid, picked, shares
from slatewise.nn.behaviour.extractors import small_table
from slatewise.nn.inputs import Inputs, Shape

PLACE = 2  # the width of a position's embedding


class Order(nn.Module):
    """All that is done with the triangles of one order."""

    def __init__(self, size: int, heads: int, length: int) -> None:
        super().__init__()
        self.within, self.across, self.along = nn.Linear(size, size), Attention(size, heads), Attention(size, heads)
        self.places = small_table(length, PLACE)
        self.asking = nn.Linear(size, size)
        self.keys = nn.Linear(size + PLACE, size)

    def around(self, corners: Tensor, found: Tensor) -> Tensor:
        """`[items, size]`, from the means of each item's triangles' corners."""
        triangles = self.within(corners)
        return mean_of(triangles + self.across(triangles, triangles, found[:, None]), found)

    def states(self, events: Tensor) -> Tensor:
        """No event attends to a later one, and so none to padding."""
        steps = torch.arange(events.shape[1])
        states: Tensor = events + self.along(events, events, (steps[:, None] >= steps).to(events.dtype)[None])
        return states

    def pooled(self, states: Tensor, present: Tensor, targets: Tensor) -> Tensor:
        since = (present.sum(dim=1, keepdim=True) - present.cumsum(dim=1)).long()
        keys = nn.functional.leaky_relu(self.keys(torch.cat([states, self.places(since)], dim=2)))
        return shares(self.asking(targets) @ keys.transpose(1, 2) / keys.shape[2] ** 0.5, present[:, None]) @ states


class Tgin(HistoryEncoder):
    def __init__(self, shape: Shape, span: int, orders: int, heads: int, length: int, auxiliary: float) -> None:
        super().__init__(shape, span)
        self.orders = nn.ModuleList(Order(self.size, heads, length) for _ in range(orders))
        self.auxiliary, self._loss, fields = auxiliary, torch.zeros(()), shape.request_fields * shape.width
        self.profile = nn.Linear(fields, 2 * self.size, False) if fields and orders > 1 else None
        self.usual = nn.Parameter(torch.zeros(2 * self.size)) if orders > 1 else None

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        events, present = self.embedded(recalled["recent_events"]), recalled["recent_present"]
        corners, made, losses = self.embedded(recalled["graph_rows"]), [], []
        for number, order in enumerate(self.orders):
            assert isinstance(order, Order)
            triangles = sum(picked(corners, corner) for corner in recalled["graph_corners"][:, number].unbind(dim=2))
            around = order.around(torch.as_tensor(triangles) / 3, recalled["graph_found"][:, number])
            states = order.states(events + picked(around, recalled["graph_around_events"]))
            asking = targets + picked(around, recalled["graph_around_candidates"])
            made.append(
                torch.cat([off_grid(order.pooled(states, present, on_grid(asking, recalled)), recalled), asking], dim=1)
            )
            losses += [next_event_loss(states, events, present)] if self.training and self.auxiliary else []
        if losses:
            self._loss = torch.stack(losses).mean()
        return list(self._fused(inputs, torch.stack(made, dim=1)).chunk(2, dim=1))

    def _fused(self, inputs: Inputs, orders: Tensor) -> Tensor:
        """`[candidates, orders, size]` under attention, with the user's profile as the query."""
        query: Tensor | None = self.usual
        if query is None:
            return orders[:, 0]
        if self.profile:
            query = query + inputs.to_candidates(self.profile(inputs.request_vectors.flatten(1).float()))[:, None]
        return ((orders * query).sum(dim=2).softmax(dim=1)[:, :, None] * orders).sum(dim=1)

    def side_loss(self, loss_of: Callable[[Tensor], Tensor]) -> Tensor:
        return self.auxiliary * self._loss
