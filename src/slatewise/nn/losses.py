"""A ranker's losses. Each gives one number for each label, `[labels]`."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from slatewise.core.ragged import grouped

LossName = Literal["cross-entropy", "squared-error", "bpr", "softmax"]
BY_LIST = ("bpr", "softmax")


class Targets(NamedTuple):
    labels: Tensor  # [candidates, labels], from 0 to 1
    weights: Tensor  # [candidates, labels], 0 where the label is not known
    lists: Tensor  # [candidates]: the list of each, from 0 and never falling
    gains: Tensor | None = None  # [candidates]: how much each counts as a positive of a softmax; 1 by default


def cross_entropy(logits: Tensor, targets: Targets) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets.labels, targets.weights, reduction="none").mean(dim=0)


def squared_error(logits: Tensor, targets: Targets) -> Tensor:
    return (targets.weights * (logits.sigmoid() - targets.labels).square()).mean(dim=0)


def bpr(logits: Tensor, targets: Targets, random: np.random.Generator) -> Tensor:
    """`-log sigmoid(positive - negative)` (Rendle et al., 2009). Each negative meets a random positive of its list."""
    lists, losses = targets.lists.numpy(), []
    for scores, labels, weights in zip(logits.T, targets.labels.T.numpy(), targets.weights.T, strict=True):
        known = weights.numpy() > 0
        positives = np.flatnonzero(known & (labels > 0.5))
        offsets = grouped(lists[positives], int(lists[-1]) + 1)
        starts, counts = offsets[lists], np.diff(offsets)[lists]
        negatives = np.flatnonzero(known & (labels <= 0.5) & (counts > 0))
        rivals = positives[starts[negatives] + random.integers(counts[negatives])]
        losses.append((weights[rivals] * softplus(scores[negatives] - scores[rivals])).sum() / len(lists))
    return torch.stack(losses)


def softmax(logits: Tensor, targets: Targets) -> Tensor:
    """The cross-entropy of each list's softmax with its positives (Cao et al., 2007)."""
    lists, known = targets.lists, targets.weights > 0
    empty, places = logits.new_zeros(int(lists[-1]) + 1, logits.shape[1]), lists[:, None].expand_as(logits)
    logits = logits.masked_fill(~known, -1e4)
    logits = logits - empty.scatter_reduce(0, places, logits.detach(), "amax", include_self=False)[lists]
    surprise = empty.index_add(0, lists, logits.exp()).log().index_select(0, lists) - logits
    surprise = surprise if targets.gains is None else surprise * targets.gains[:, None]
    return (targets.weights * targets.labels * surprise).mean(dim=0)


def losses_of(name: LossName, anchor: float, logits: Tensor, targets: Targets, random: np.random.Generator) -> Tensor:
    """A loss within lists leaves each list's level free, so `anchor` times the cross-entropy is added to hold it."""
    if name not in BY_LIST:
        return cross_entropy(logits, targets) if name == "cross-entropy" else squared_error(logits, targets)
    within = bpr(logits, targets, random) if name == "bpr" else softmax(logits, targets)
    return within + anchor * cross_entropy(logits, targets)
