"""Towers that pool a history without regard to its order, but for its last event."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from slatewise.nn.recall.parts import Dropout, Seen, Sizes, Towers, Words, added, with_one
from slatewise.recall.learnt import towers


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs))


class YoutubeDnn(Towers):
    def __init__(self, stage: towers.Tower, sizes: Sizes) -> None:
        super().__init__(sizes, stage.width)
        self.dropout, self.layers = Dropout(sizes.dropout), perceptron(2 * stage.width, 4 * stage.width, stage.width)

    def requests(self, seen: Seen) -> Tensor:
        watched = seen.mean(self.dropout(seen.events))
        return (watched + self.layers(torch.cat([watched, seen.profile.sum(dim=2)], dim=2)))[:, :, None]  # type: ignore[no-any-return]


class TwoTower(Towers):
    """The last event stands where the paper has the video being watched."""

    def __init__(self, stage: towers.TwoTower, sizes: Sizes) -> None:
        super().__init__(sizes, width := stage.width)
        self.temperature, self.dropout = stage.temperature, Dropout(sizes.dropout)
        self.request, self.item = perceptron(3 * width, 2 * width, width), perceptron(width, 2 * width, width)

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        own = added(fields)
        return own, normalize(own + self.item(own))

    def requests(self, seen: Seen) -> Tensor:
        events = self.dropout(seen.events)
        mean, last = seen.mean(events), seen.at(events)
        made = mean + last / 2 + self.request(torch.cat([mean, last, seen.profile.sum(dim=2)], dim=2))
        return normalize(made, dim=2)[:, :, None] / self.temperature


class Fm(Towers):
    """An item's row is its vector as the candidate, its vector in a history, as the last event, and a weight.

    The pairs among a request's own features are left out, since they move all its scores alike.
    """

    spread = 0.05

    def __init__(self, stage: towers.Fm, sizes: Sizes) -> None:
        super().__init__(sizes, 3 * stage.width + 1)
        self.width, self.dropout = stage.width, Dropout(sizes.dropout)

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        own, events, weight = added(fields).split([self.width, 2 * self.width, 1], dim=1)
        pairs = (own.square().sum(dim=1) - fields[:, :, : self.width].square().sum(dim=(1, 2))) / 2
        return events, torch.cat([own, weight + pairs[:, None]], dim=1)

    def requests(self, seen: Seen) -> Tensor:
        pooled, last = self.dropout(seen.events).chunk(2, dim=2)
        return with_one(seen.mean(pooled) + seen.at(last) + seen.profile[..., : self.width].sum(dim=2))[:, :, None]


class Ffm(Towers):
    """A request's fields are its history, its last event and its profile's. Both sides are a block for each pair of
    a request's field and an item's, in that order.

    An item's row has a vector towards each request field; towards each item field; two sets of the latter for when
    it is an event; and a weight. A profile's row starts with a vector towards each item field.
    """

    spread = 0.05

    def __init__(self, stage: towers.Ffm, sizes: Sizes) -> None:
        self.width, asking = stage.width, 1 + sizes.profile  # the user's id is not one
        self.parts = [asking * stage.width, sizes.fields * stage.width, 2 * sizes.fields * stage.width, 1]
        super().__init__(sizes, sum(self.parts))
        self.dropout = Dropout(sizes.dropout)

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        outward, inward, events, weights = fields.split(self.parts, dim=2)
        inward = torch.unflatten(inward, 2, (-1, self.width))
        pairs = ((inward * inward.transpose(1, 2)).sum(dim=3) * torch.ones(2 * [self.sizes.fields]).triu(1)).sum(dim=2)
        blocks = torch.unflatten(outward, 2, (-1, self.width)).transpose(1, 2).flatten(1)
        return events.sum(dim=1), torch.cat([blocks, (weights + pairs[:, :, None]).sum(dim=1)], dim=1)

    def requests(self, seen: Seen) -> Tensor:
        pooled, last = self.dropout(seen.events).chunk(2, dim=2)
        profile = seen.profile[:, :, 1:, : self.parts[1]].flatten(2)
        return with_one(torch.cat([seen.mean(pooled), seen.at(last), profile], dim=2))[:, :, None]


class Marketplace(Towers):
    """A user's keywords are those of their items, beside the items' other content."""

    def __init__(self, stage: towers.Multimodal, sizes: Sizes) -> None:
        super().__init__(sizes, width := stage.width)
        self.words, self.dropout = Words(width, attends=False) if sizes.words else None, Dropout(sizes.dropout)
        self.request = perceptron(2 * width, 2 * width, width)
        self.item = perceptron((1 + bool(sizes.words)) * width, 2 * width, width)

    def items(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        rest, words = fields.split([self.sizes.fields - self.sizes.words, self.sizes.words], dim=1)
        read = torch.cat([added(rest), self.words(words)], dim=1) if self.words else added(rest)
        keywords = added(rest) + words.sum(dim=1) / 2 if self.words else read
        return keywords, normalize(keywords + self.item(read))

    def requests(self, seen: Seen) -> Tensor:
        mean = seen.mean(self.dropout(seen.events))
        return normalize(mean + self.request(torch.cat([mean, seen.profile.sum(dim=2)], dim=2)), dim=2)[:, :, None]
