"""Would another model have done better? It answers the served requests again, and is judged by the logged rewards."""

from typing import Any

import numpy as np

from slatewise.core.arrays import Array
from slatewise.core.errors import InputError
from slatewise.core.progress import Progress
from slatewise.core.settings import Value
from slatewise.core.units import DAY
from slatewise.data.served import Page
from slatewise.experiments.replay import Replay, Slots
from slatewise.funnel.recommender import Recommender
from slatewise.metrics import intervals
from slatewise.metrics.off_policy import Decisions
from slatewise.simulator.live import MARK

FORMAT = 1
LEAST_SUPPORT = 0.9  # of the other model's slots hold an item that exploration could have put there
LEAST_REWARDS = 30  # effective ones, for a normal interval to hold


def estimate(
    served: Recommender, other: Recommender, days: float = 7, value: Value | None = None, *, progress: bool = True
) -> dict[str, Any]:
    """The value of a page under `other`, on the requests that `served` has had in its last `days` of exploring."""
    other.check_feeds()
    if not (ranker := other.funnel.ranker):
        raise InputError("The other model had too little to validate on, so it has no value. Train it on a longer log.")
    ranker = ranker if value is None else ranker.revalued(value, other.past)
    pages, replay = _pages(served, other, days), Replay(other, ranker, served.journal)
    found = replay.slots(pages, Progress(progress))
    counts = np.bincount(found.slots)
    for slot in np.flatnonzero((np.bincount(found.slots, found.supported) < counts / 2) & (counts > len(pages) / 2)):
        cause = f"exploration could seldom have put the other model's item in slot {slot}"
        raise _refusal(cause, "Keep the pins, raise among, or run an A/B test")
    users = np.unique([page.get("user", page["request_id"]) for page in pages], return_inverse=True)[1]
    about = {"format": FORMAT, "simulated": served.journal.holds(f"={MARK}"), "value": ranker.goal}
    return about | judged(_decisions(found), users, float(found.supported.sum() / (counts.sum() + replay.beyond)))


def _decisions(found: Slots) -> Decisions:
    """A slot whose item exploration could not have shown counts as it was served, and so as no change."""
    weights = np.where(found.supported, found.same / found.propensities, 1)
    scales = np.bincount(found.slots, found.rewards) / np.bincount(found.slots, found.predicted).clip(1e-30)
    predicted, expected = (scales[found.slots] * own * found.supported for own in (found.predicted, found.theirs))
    return Decisions(found.pages, found.slots, found.rewards, weights, predicted, expected)


def _refusal(cause: str, mend: str) -> InputError:
    return InputError(f"The log cannot support an estimate: {cause}. {mend}.")


def judged(decisions: Decisions, users: Array, support: float) -> dict[str, Any]:
    """The estimates with their intervals, or a refusal."""
    if support < LEAST_SUPPORT:
        cause = f"only {support:.0%} of the other model's slots hold an item that exploration could have put there"
        raise _refusal(cause, "Raise among under [explore], or run an A/B test")
    if (effective := decisions.effective_rewards) < LEAST_REWARDS:
        cause = f"once weighted, its rewards count as {effective:.0f}, and {LEAST_REWARDS} are needed"
        raise _refusal(cause, "Take more days, or explore on more pages")
    earned = decisions.by_page(decisions.rewards)
    estimates = {
        name: {"value": intervals.mean(terms, users), "change": intervals.mean(terms - earned, users)}
        for name, terms in decisions.terms().items()
    }
    counts = {"pages": len(users), "support": round(support, 4), "effective_rewards": round(effective, 1)}
    return counts | {"served": intervals.mean(earned, users), "estimates": estimates}


def _pages(served: Recommender, other: Recommender, days: float) -> list[Page]:
    """Later pages of a feed depend on the earlier ones, which the other model would not have served."""
    pages = [page for page in served.served if "pool" in page and page["items"] and not page["items"][0]["slot"]]
    if not pages:
        raise InputError(
            "No page was served while exploring, so none has propensities. Train with --explore 0.05, and serve."
        )
    since = max(page["as_of"] for page in pages) - days * DAY
    pages = [page for page in pages if page["as_of"] >= max(since, other.past.trained_until * other.past.timed)]
    if not pages or (not other.past.timed and len(other.past.events.base) > len(served.past.events.base)):
        raise InputError(
            "The other model's log covers these pages, so it would know their clicks. Train it on an earlier one."
        )
    return sorted(pages, key=lambda page: page["position"])
