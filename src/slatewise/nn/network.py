"""The one network: any history encoder, blocks, and a head that turns their sum into a logit for each label."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from slatewise.features.responses import SLOTS
from slatewise.nn.behaviour.encoder import HistoryEncoder, Tensors
from slatewise.nn.blocks import Wide
from slatewise.nn.heads import Head
from slatewise.nn.inputs import Inputs

POSITION_PACE = 20  # a few weights must travel far, before the rest of the network explains their effect away


class Network(nn.Module):
    """It starts from each label's base rate.

    Every block ends in a linear layer and every head begins with one, so the blocks' last layers serve as the
    head's first: their sum is one layer over all that the blocks made.
    """

    def __init__(
        self,
        history: HistoryEncoder | None,
        blocks: Sequence[nn.Module],
        head: Head,
        rates: Tensor,
        positions: bool = False,
    ) -> None:
        super().__init__()
        self.history, self.blocks, self.head = history, nn.ModuleList(blocks), head
        self.base = nn.Parameter(head.start(rates))
        self.positions = nn.Parameter(torch.zeros(SLOTS + 1, len(rates))) if positions else None

    def forward(self, inputs: Inputs, recalled: Tensors | None = None) -> Tensor:
        if self.history:
            inputs = self.history(inputs, recalled)
        logits: Tensor = self.base
        made = []
        for block in self.blocks:
            if isinstance(block, Wide):
                logits = logits + block(inputs)
            else:
                made.append(block(inputs))
        if made:
            logits = logits + self.head(sum(made[1:], made[0])).float()
        return self.head.finish(logits)

    def at_slots(self, logits: Tensor, slots: Tensor) -> Tensor:
        """With the effect of where each item stood (Zhao et al., 2019). Only training knows that, and adds it."""
        return logits if self.positions is None else logits + POSITION_PACE * self.positions.index_select(0, slots)
