"""How much each effort tries."""

from dataclasses import dataclass

from slatewise.core.settings import Effort


@dataclass(frozen=True)
class Budget:
    windows: int  # the last is the test, the one before validates, and the rest teach the ranker
    tuning: int  # validation requests on which channels are tuned
    lists: int  # recalled lists with a wanted item, from each window
    impressions: int  # from the whole log
    tested: int  # requests
    rankers: tuple[str, ...]
    refits: bool  # whether costly channels are fitted more than once to tune them
    ease_items: int
    examples: int  # that a learnt channel goes through, over all its epochs


BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(3, 600, 1_000, 200_000, 2_000, ("gbdt",), False, 3_000, 1_000_000),
    "standard": Budget(5, 2_500, 3_000, 1_000_000, 8_000, ("gbdt", "wide-deep"), True, 8_000, 4_000_000),
    "thorough": Budget(7, 8_000, 6_000, 3_000_000, 30_000, ("gbdt", "wide-deep", "lr"), True, 14_000, 20_000_000),
}
