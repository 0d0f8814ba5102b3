"""Taking another model through a live log, and asking it again for the pages that were served."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Array, lookup
from slatewise.core.candidates import Candidates
from slatewise.core.progress import Progress
from slatewise.core.ragged import Sparse
from slatewise.data.journal import Entry, Journal
from slatewise.data.names import DEFAULT_ACTION, Meaning, is_measure, meaning
from slatewise.data.served import Page
from slatewise.features.computing import compute
from slatewise.features.context import Context
from slatewise.features.superseded import still_news
from slatewise.features.updates import apply
from slatewise.funnel.answering import context_of, filtered
from slatewise.funnel.feeds import Ask
from slatewise.funnel.recommender import Recommender
from slatewise.rank.ranker import Ranker
from slatewise.rank.value import label_named

BATCH = 256
ASKED = ("user", "query", "context", "filter", "value", "exclude", "k")


class Slots(NamedTuple):
    """A row for each served slot. The other model's item there is "theirs"."""

    pages: Array
    slots: Array
    same: Array
    supported: Array  # whether exploration could have put theirs there
    propensities: Array
    rewards: Array
    predicted: Array  # by the other model's ranker, for the served item
    theirs: Array  # the same for theirs


def outcomes(entries: Sequence[Entry], labels: list[str]) -> dict[tuple[str, str], list[float]]:
    """By page and item, each label's value."""
    found: dict[tuple[str, str], list[float]] = {}
    for event in (entry.body for entry in entries if entry.kind == "event" and "page" in entry.body):
        own = found.setdefault((event["request_id"], event["item"]), [0.0] * len(labels))
        interest = DEFAULT_ACTION if meaning(event["action"]) == Meaning.WANTED else ""
        for label in filter(None, {label_named(name, labels) for name in (event["action"], interest)}):
            place = labels.index(label)
            own[place] = own[place] + event.get("value", 0) if is_measure(label) else 1
    return found


def _reaches(page: Page, slot: int, item: str) -> bool:
    if item not in page["pool"]:
        return False
    byte, bit = divmod(page["pool"].index(item), 8)
    return bool(bytes.fromhex(page["reach"][slot])[byte] & 128 >> bit)


class Replay:
    """`ranker` is the other model's, with the value that rewards are counted in."""

    def __init__(self, other: Recommender, ranker: Ranker, journal: Journal) -> None:
        self.funnel, self.ranker, self.past = other.funnel, ranker, other.trained.past()
        pieces = journal.after(other.trained.covered(journal)[0])
        numbered = {position: entry for _, entries in pieces for position, entry in entries.items()}
        self.positions, self.entries = list(numbered), list(numbered.values())
        self.outcomes = outcomes(self.entries, list(ranker.value))
        self.beyond = 0  # slots that it filled after the served page had ended

    def slots(self, pages: Sequence[Page], progress: Progress) -> Slots:
        """The pages are in order of their positions in the live log."""
        parts, read = [], 0
        for batch, seen in progress.track(list(self._batches(pages)), "Answering again"):
            apply(self.past, still_news(self.past, self.entries[read:seen]))
            read, alike = seen, defaultdict(list)
            for row in batch:
                alike[repr([pages[row].get(name) for name in ("k", "filter", "value")])].append(row)
            parts += [self._answered([pages[row] for row in rows], np.array(rows)) for rows in alike.values()]
        return Slots(*map(np.concatenate, zip(*parts, strict=True)))

    def _batches(self, pages: Sequence[Page]) -> Iterator[tuple[range, int]]:
        """Pages to answer together, and how many entries the first could see. None misses an event of its own user."""
        seen = np.searchsorted(self.positions, [page["position"] for page in pages], "right").tolist()
        start, active = 0, set[str]()
        for row in range(1, len(pages)):
            active.update(entry.body.get("user", "") for entry in self.entries[seen[row - 1] : seen[row]])
            if row - start == BATCH or pages[row].get("user") in active:
                yield range(start, row), seen[start]
                start, active = row, set()
        yield range(start, len(pages)), seen[start]

    def _answered(self, pages: list[Page], numbers: Array) -> Slots:
        past, asks = self.past, [Ask(**{name: page[name] for name in ASKED if name in page}) for page in pages]
        context = context_of(asks, self.funnel, past, "", int(numbers[0]), served=False)[0]
        funnel = self.funnel.revalued(asks[0].value, past) if asks[0].value and self.funnel.ranks else self.funnel
        answers = filtered(funnel, asks[0].filter or {}).run(context, asks[0].k)
        ours = Candidates(
            *Sparse.from_rows([past.items.codes(pick["item"] for pick in page["items"]) for page in pages])
        )
        self.beyond += int((answers.lengths - ours.lengths).clip(0).sum())
        filled = ours.places < answers.lengths[ours.owners]
        theirs = lookup(answers.items, np.where(filled, answers.offsets[ours.owners] + ours.places, -1), -1)
        picks = [(page, pick) for page in pages for pick in page["items"]]
        supported = [
            item < 0 or _reaches(page, pick["slot"], past.items.names[item])
            for (page, pick), item in zip(picks, theirs.tolist(), strict=True)
        ]
        nothing = [0.0] * len(self.ranker.value)
        labels = np.array([self.outcomes.get((page["request_id"], pick["item"]), nothing) for page, pick in picks])
        return Slots(
            pages=numbers[ours.owners],
            slots=ours.places,
            same=(ours.items == theirs) & filled,
            supported=np.array(supported),
            propensities=np.array([pick["propensity"] for _, pick in picks]),
            rewards=self._worth(context, ours, labels) * labels.any(axis=1),
            predicted=self._predicted(context, ours),
            theirs=self._predicted(context, Candidates(*Sparse.of(ours.offsets, theirs))) * filled,
        )

    def _worth(self, context: Context, items: Candidates, chances: Array) -> Array:
        return self.ranker.worth(chances, lambda name: context.item_values(items, name))

    def _predicted(self, context: Context, items: Candidates) -> Array:
        described, remote = self.funnel.described(context, items, self.ranker.plan.impressions)
        chances = self.ranker.chances(compute(context, described, self.ranker.plan), remote)
        return self._worth(context, items, chances).clip(0)
