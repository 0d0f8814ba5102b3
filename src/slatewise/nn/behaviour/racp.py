"""RACP (Fan et al., 2022): a history of whole pages, read from the newest back."""

import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.encoder import HistoryEncoder, Tensors, shares
from slatewise.nn.behaviour.recurrence import scanned
from slatewise.nn.blocks import SplitLinear, layers
from slatewise.nn.inputs import Inputs, Shape


class Relevance(nn.Module):
    """A perceptron on a query, a key and their product. A score linear in the query would lose it in the softmax."""

    def __init__(self, size: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.of_query, self.of_rest = nn.Linear(size, hidden[0]), nn.Linear(2 * size, hidden[0], False)
        self.rest, self.output = layers(hidden, nn.ReLU), nn.Linear(hidden[-1], 1, False)

    def forward(self, queries: Tensor, keys: Tensor, present: Tensor) -> Tensor:
        """Weights `[candidates, count]`, for `[candidates, size]` on `[candidates, count, size]`."""
        first = self.of_query(queries)[:, None] + self.of_rest(torch.cat([keys, queries[:, None] * keys], dim=2))
        return shares(self.output(self.rest(first).relu())[:, :, 0], present)


class Racp(HistoryEncoder):
    def __init__(self, shape: Shape, span: int, hidden: tuple[int, ...], numbers: int, backtracking: bool) -> None:
        super().__init__(shape, span)
        self.asking = SplitLinear(shape._replace(request_numbers=0, candidate_numbers=0), self.size)
        self.context, self.topics = nn.Linear(numbers, self.size), nn.Linear(shape.width, self.size, False)
        self.context.weight.data *= 0.1  # or at first it would drown the items
        self.context.bias.data *= 0
        self.within, self.across = Relevance(self.size, hidden), Relevance(self.size, hidden)
        self.backtrack = nn.GRUCell(self.size, self.size) if backtracking else None

    def pages(self, queries: Tensor, items: Tensor, present: Tensor) -> Tensor:
        """`[candidates, pages, size]`, from `[pages, candidates, slots, ...]` with the newest page first."""

        def step(query: Tensor, shown: Tensor, there: Tensor) -> tuple[Tensor, Tensor]:
            page = (self.within(query, shown, there)[:, None] @ shown)[:, 0]
            return self.backtrack(page, query) if self.backtrack else query, page

        return scanned(step, queries, items, present)[1].transpose(0, 1)

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        vectors = {name: getattr(inputs, name).float() for name in ("request_vectors", "candidate_vectors")}
        queries, topics = self.asking(inputs._replace(**vectors)), self.topics(recalled["pages_topics"].sum(dim=2))
        items = self.embedded(recalled["pages_items"]) + self.context(recalled["pages_numbers"]) + topics[:, :, None]
        items, present = (
            each.transpose(0, 1).index_select(1, recalled["pages_groups"])
            for each in (items, recalled["pages_present"])
        )
        pages = self.pages(queries, items, present)
        return [(self.across(queries, pages, present[:, :, 0].T)[:, None] @ pages)[:, 0]]
