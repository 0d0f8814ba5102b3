"""Towers that give a request several vectors."""

import torch
from torch import Tensor, nn

from slatewise.nn.behaviour.encoder import shares
from slatewise.nn.recall.parts import Dropout, Seen, Sizes, Towers
from slatewise.nn.recall.pooled import perceptron
from slatewise.recall.learnt import sequences

ROUNDS = 3
GAIN = 4  # of votes, whose agreement would otherwise be too faint to outweigh the first logits
REACH = 4  # a squashed vector is shorter than 1, which would leave its scores too flat


def routed(votes: Tensor, logits: Tensor, visible: Tensor) -> Tensor:
    """`[lists, interests, moments, size]`, from `[lists, interests or 1, events, size]` votes.

    Each event shares itself among the interests, starting from `[lists, interests, moments, events]` logits. Only the
    last round has a gradient.
    """

    def capsules(votes: Tensor, logits: Tensor) -> Tensor:
        sums = (logits.softmax(dim=1) * visible[:, None]) @ votes
        squares = sums.square().sum(dim=3, keepdim=True)
        return sums * (squares + 1e-9).sqrt() / (1 + squares)

    for _ in range(ROUNDS - 1):
        logits = logits + capsules(votes.detach(), logits) @ votes.detach().transpose(2, 3)
    return capsules(votes, logits)


class Mind(Towers):
    """The logits start at random, but always the same. From zeros, one shared matrix would give equal interests."""

    def __init__(self, stage: sequences.Mind, sizes: Sizes) -> None:
        super().__init__(sizes, width := stage.width)
        self.shared, self.dropout = nn.Linear(width, width, bias=False), Dropout(sizes.dropout)
        self.logits = nn.Buffer(torch.randn(stage.interests, 1, stage.length))
        self.layers = perceptron(2 * width, width, width)
        nn.init.eye_(self.shared.weight)

    def requests(self, seen: Seen) -> Tensor:
        numbers = torch.arange(len(self.logits))[:, None]
        active = ((numbers == 0) | (2 ** (numbers + 1) <= seen.reach[:, None])).float()[..., None]  # log2 of the events
        logits = self.logits.index_select(2, torch.arange(seen.events.shape[1])) + (active - 1) * 1e4
        found = routed(GAIN * self.shared(self.dropout(seen.events))[:, None], logits, seen.visible)
        found = (found * active + found[:, :1] * (1 - active)).transpose(1, 2)
        profile = seen.profile.sum(dim=2, keepdim=True).expand_as(found)
        return REACH * found + self.layers(torch.cat([found, profile], dim=3))  # type: ignore[no-any-return]


class ComiRec(Towers):
    def __init__(self, stage: sequences.ComiRec, sizes: Sizes) -> None:
        super().__init__(sizes, width := stage.width)
        self.dropout, self.routes = Dropout(sizes.dropout), stage.extractor == "routing"
        if self.routes:  # a matrix for each position and interest
            noise = torch.randn(stage.length, width, stage.interests * width) / width**0.5
            self.matrices = nn.Parameter(torch.eye(width).repeat(1, stage.interests) + 0.3 * noise)
        else:
            self.places = nn.Parameter(torch.zeros(stage.length, width))
            self.scores = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, stage.interests, False))

    def requests(self, seen: Seen) -> Tensor:
        events: Tensor = self.dropout(seen.events)
        steps, visible = torch.arange(events.shape[1]), seen.visible
        if self.routes:
            votes = events.transpose(0, 1) @ self.matrices.index_select(0, steps)
            votes = torch.unflatten(votes, 2, (-1, self.columns)).permute(1, 2, 0, 3)
            return REACH * routed(votes, torch.zeros_like(votes[:, :, None, :, 0]), visible).transpose(1, 2)
        scores = self.scores(events + self.places.index_select(0, steps)).transpose(1, 2)
        return REACH * (shares(scores[:, :, None], visible[:, None]) @ events[:, None]).transpose(1, 2)
