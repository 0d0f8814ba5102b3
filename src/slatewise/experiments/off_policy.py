"""Would another model have done better? It answers the served requests again, and is judged by the logged rewards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from slatewise.core.arrays import Array, Doubles
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError
from slatewise.core.progress import Progress
from slatewise.core.ragged import Sparse
from slatewise.core.settings import Value
from slatewise.core.units import DAY
from slatewise.data.journal import Entry
from slatewise.data.names import DEFAULT_ACTION, Meaning, is_measure, meaning
from slatewise.data.served import Page
from slatewise.features.computing import compute
from slatewise.features.superseded import still_news
from slatewise.features.updates import apply
from slatewise.funnel.answering import context_of, filtered
from slatewise.funnel.feeds import Ask
from slatewise.funnel.recommender import Recommender
from slatewise.metrics import intervals
from slatewise.metrics.off_policy import Decisions
from slatewise.rank.value import label_named
from slatewise.simulator.live import MARK

FORMAT = 1
BATCH = 256
LEAST_SUPPORT = 0.9  # of the other model's slots hold an item that exploration could have put there
LEAST_REWARDS = 30  # effective ones, for a normal interval to hold
ASKED = ("user", "query", "context", "filter", "value", "exclude", "k")


class Slots(NamedTuple):
    """Of some served pages. The other model's item in each is "theirs"."""

    slots: Array
    same: Array
    supported: Array
    propensities: Array
    rewards: Array
    logged: Array  # the worth that the other model's ranker gives the served item
    theirs: Array


def estimate(
    served: Recommender, other: Recommender, days: float = 7, value: Value | None = None, *, progress: bool = True
) -> dict[str, Any]:
    """The value of a page under `other`, on the requests that `served` has had in its last `days` of exploring."""
    other.check_feeds()
    pages, (positions, entries) = _pages(served, other, days), served.journal.numbered(0)
    replay = Replay(other, value, entries)
    batches = list(_batches(pages, np.array(positions), entries))
    parts = [replay.slots(*batch) for batch in Progress(progress).track(batches, "Answering again")]
    found, owners = (
        Slots(*map(np.concatenate, zip(*parts, strict=True))),
        np.arange(len(pages)).repeat([len(page["items"]) for page in pages]),
    )
    scales = np.bincount(found.slots, found.rewards) / np.bincount(found.slots, found.logged).clip(1e-30)
    # A slot whose item exploration could not have shown counts as it was served, and so as no change.
    weights = np.where(found.supported, found.same / found.propensities, 1)
    predicted, expected = (scales[found.slots] * own * found.supported for own in (found.logged, found.theirs))
    decisions, counts = (
        Decisions(owners, found.slots, found.rewards, weights, predicted, expected),
        np.bincount(found.slots),
    )
    for slot in np.flatnonzero((np.bincount(found.slots, found.supported) < counts / 2) & (counts > len(pages) / 2)):
        cause = f"exploration could seldom have put the other model's item in slot {slot}"
        raise InputError(
            f"The log cannot support an estimate: {cause}. Keep the pins, raise among, or run an A/B test."
        )
    users = np.unique([page.get("user", page["request_id"]) for page in pages], return_inverse=True)[1]
    about = {"format": FORMAT, "simulated": served.journal.holds(f"={MARK}"), "value": replay.ranker.goal}
    return about | judged(decisions, users, float(found.supported.sum() / (len(owners) + replay.beyond)))


def judged(decisions: Decisions, users: Array, support: float) -> dict[str, Any]:
    """The estimates with their intervals, or a refusal."""
    if support < LEAST_SUPPORT:
        cause = f"only {support:.0%} of the other model's slots hold an item that exploration could have put there"
        raise InputError(
            f"The log cannot support an estimate: {cause}. Raise among under [explore], or run an A/B test."
        )
    if (effective := decisions.effective_rewards) < LEAST_REWARDS:
        cause = f"once weighted, its rewards count as {effective:.0f}, and {LEAST_REWARDS} are needed"
        raise InputError(f"The log cannot support an estimate: {cause}. Take more days, or explore on more pages.")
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


def _batches(pages: Sequence[Page], positions: Array, entries: Sequence[Entry]) -> Iterator[tuple[Sequence[Page], int]]:
    """Pages to answer together, and how many entries the first could see. None misses an event of its own user."""
    seen, start, active = positions.searchsorted([page["position"] for page in pages], "right"), 0, set[str]()
    for row in range(1, len(pages) + 1):
        active.update(
            entry.body["user"]
            for entry in entries[seen[row - 1] : seen[min(row, len(pages) - 1)]]
            if "user" in entry.body
        )
        if row == len(pages) or row - start == BATCH or pages[row].get("user") in active:
            yield pages[start:row], int(seen[start])
            start, active = row, set()


def _bit(bits: str, place: int) -> bool:
    return bool(bytes.fromhex(bits)[place // 8] & 128 >> place % 8)


class Replay:
    """The other model, taken through the live log."""

    def __init__(self, other: Recommender, value: Value | None, entries: Sequence[Entry]) -> None:
        self.funnel, self.past, self.entries, self.read = other.funnel, other.trained.past(), entries, 0
        self.beyond = 0  # slots that it fills after the served page has ended
        if not (ranker := other.funnel.ranker):
            raise InputError(
                "The other model had too little to validate on, so it has no labels to value. Train it on a longer log."
            )
        self.ranker = ranker if value is None else ranker.revalued(value, self.past)
        self.random, self.outcomes = (
            np.random.default_rng(0),
            defaultdict[tuple[str, str], Doubles](lambda: np.zeros(len(ranker.value))),
        )
        for event in (entry.body for entry in entries if entry.kind == "event" and "page" in entry.body):
            interest = DEFAULT_ACTION if meaning(event["action"]) == Meaning.WANTED else ""
            for label in {label_named(name, ranker.value) for name in (event["action"], interest)} - {None}:
                labels, place = self.outcomes[event["request_id"], event["item"]], list(ranker.value).index(str(label))
                labels[place] = labels[place] + event.get("value", 0) if is_measure(str(label)) else 1

    def slots(self, pages: Sequence[Page], seen: int) -> Slots:
        apply(self.past, still_news(self.past, list(self.entries[self.read : seen])))
        self.read, alike = seen, defaultdict(list)
        for row, page in enumerate(pages):
            alike[page["k"], repr((page.get("filter"), page.get("value")))].append(row)
        parts = [self._slots([pages[row] for row in rows]) for rows in alike.values()]
        owners = np.concatenate(
            [np.repeat(rows, [len(pages[row]["items"]) for row in rows]) for rows in alike.values()]
        )
        return Slots(*(np.concatenate(column)[owners.argsort(kind="stable")] for column in zip(*parts, strict=True)))

    def _slots(self, pages: list[Page]) -> Slots:
        past, asks = self.past, [Ask(**{name: page[name] for name in ASKED if name in page}) for page in pages]
        context = context_of(asks, self.funnel, past, "", int(self.random.integers(2**62)), served=False)[0]
        funnel = self.funnel.revalued(asks[0].value, past) if asks[0].value and self.funnel.ranks else self.funnel
        theirs = filtered(funnel, asks[0].filter or {}).run(context, asks[0].k)
        ours = Candidates(
            *Sparse.from_rows([past.items.codes(pick["item"] for pick in page["items"]) for page in pages])
        )
        there = ours.places < theirs.lengths[ours.owners]
        rivals = Candidates(
            ours.offsets,
            np.where(
                there, np.append(theirs.items, -1)[np.where(there, theirs.offsets[ours.owners] + ours.places, -1)], -1
            ).astype(np.int32),
            ours.scores,
        )
        picks, same = [(page, pick) for page in pages for pick in page["items"]], (ours.items == rivals.items) & there
        names = [past.items.names[item] if item >= 0 else "" for item in rivals.items.tolist()]
        self.beyond += int((theirs.lengths - ours.lengths).clip(0).sum())
        reached = [
            item in page["pool"] and _bit(reach, page["pool"].index(item))
            for (page, reach), item in zip(((page, own) for page in pages for own in page["reach"]), names, strict=True)
        ]
        nothing = np.zeros(len(self.ranker.value))
        labels = np.array(
            [self.outcomes.get((page["request_id"], pick["item"]), nothing) for page, pick in picks], np.float32
        )

        def worth(items: Candidates, chances: Array) -> Array:
            return self.ranker.worth(chances, lambda name: context.item_values(items, name))

        def predicted(items: Candidates) -> Array:
            described, remote = self.funnel.described(context, items, self.ranker.plan.impressions)
            return worth(items, self.ranker.chances(compute(context, described, self.ranker.plan), remote)).clip(0)

        both = predicted(Candidates(*ours.sparse.beside(rivals.sparse)))
        first = 2 * ours.offsets[ours.owners] + ours.places
        return Slots(
            ours.places,
            same,
            ~there | np.array(reached),
            np.array([pick["propensity"] for _, pick in picks]),
            worth(ours, labels) * labels.any(axis=1),
            both[first],
            both[first + ours.lengths[ours.owners]] * there,
        )
