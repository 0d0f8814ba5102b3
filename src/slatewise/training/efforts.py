"""How much each effort tries."""

from dataclasses import dataclass
from typing import Any

from slatewise.core.settings import Effort

TREES = {"use": "gbdt", "feature_share": 0.3}  # many features say much the same
QUICK_TREES = TREES | {"learning_rate": 0.1, "leaves": 15}
LIST_NETWORK = {  # small, since a few thousand lists are all it has, and steady, since each list is noisy
    "use": "dnn",
    "hidden": (64, 32),
    "width": 4,
    "buckets": False,
    "loss": "softmax",
    "anchor": 0.03,
    "learning_rate": 0.003,
    "batch": 1_600,
    "epochs": 6,
    "steady": True,
}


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
    hasty: bool  # whether trees are few and small, and alone on impressions
    channel_trials: int  # of several settings at once, after each has been tried alone
    blend_trials: int
    ranker_trials: int
    sequences: bool  # whether a sequence model is tried where order matters

    def ranker(self, impressions: bool, labels: int) -> dict[str, Any]:
        """The one to try where none is named. With several labels, a rare one learns from the common ones."""
        if impressions and self.hasty:
            return QUICK_TREES
        network = {"use": "mmoe" if labels > 1 else "wide-deep"} if impressions else LIST_NETWORK
        return {"use": "ensemble", "members": [QUICK_TREES if self.hasty else TREES, network]}


BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(3, 600, 1_000, 100_000, 2_000, False, 3_000, 1_000_000, True, 0, 0, 0, False),
    "standard": Budget(5, 2_500, 3_000, 1_000_000, 8_000, True, 8_000, 4_000_000, False, 3, 30, 0, False),
    "thorough": Budget(7, 8_000, 6_000, 3_000_000, 30_000, True, 14_000, 20_000_000, False, 10, 120, 5, True),
}
