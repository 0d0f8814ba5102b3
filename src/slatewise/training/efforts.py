"""How much each effort tries."""

from dataclasses import dataclass
from typing import Any

from slatewise.core.settings import NONE, Effort

TREES = {"use": "gbdt"}
LIST_NETWORK = {"use": "dnn", "hidden": (64, 32), "width": 4, "loss": "softmax", "buckets": False, "scaling": "cdf"}
CLICK_NETWORK = {"use": "wide-deep"}


@dataclass(frozen=True)
class Budget:
    windows: int  # the last is the test, the one before validates, and the rest teach the ranker
    tuning: int  # validation requests on which channels are tuned
    lists: int  # recalled lists with a wanted item, from each window
    impressions: int  # from the whole log
    tested: int  # requests
    refits: bool  # whether costly channels are fitted more than once to tune them
    ease_items: int
    examples: int  # that a learnt channel goes through, over all its epochs
    networks: bool  # whether one is trained beside the trees
    channel_trials: int  # of several settings at once, after each has been tried alone
    blend_trials: int
    ranker_trials: int
    sequences: bool  # whether a sequence model is tried where order matters

    def ranker(self, impressions: bool) -> dict[str, Any]:
        """The one to try where none is named. Trees alone lean on the blend, having seen little."""
        if not self.networks:
            return TREES if impressions else {"use": "ensemble", "members": [TREES, NONE]}
        return {"use": "ensemble", "members": [TREES, CLICK_NETWORK if impressions else LIST_NETWORK]}


BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(3, 600, 1_000, 200_000, 2_000, False, 3_000, 1_000_000, False, 0, 0, 0, False),
    "standard": Budget(5, 2_500, 3_000, 1_000_000, 8_000, True, 8_000, 4_000_000, True, 3, 30, 0, False),
    "thorough": Budget(7, 8_000, 6_000, 3_000_000, 30_000, True, 14_000, 20_000_000, True, 10, 120, 5, True),
}
