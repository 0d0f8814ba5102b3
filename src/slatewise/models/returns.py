"""What followed each step of a user, in the long run."""

from slatewise.core.arrays import Array, Doubles, compiled


@compiled
def returns(owners: Array, days: Doubles, rewards: Array, discount: float) -> Array:
    """Each event's reward, and its user's later ones, discounted by the days until them."""
    totals = rewards.copy()
    for row in range(len(totals) - 2, -1, -1):
        if owners[row] == owners[row + 1] and discount:
            totals[row] += discount ** (days[row + 1] - days[row]) * totals[row + 1]
    return totals
