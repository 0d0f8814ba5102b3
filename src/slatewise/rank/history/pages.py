"""RACP's reader: a user's last pages in the category at hand, with all that they showed and what was clicked."""

from typing import Literal

import numpy as np

from slatewise.core.arrays import (
    Arrays,
    Codes,
    Doubles,
    Floats,
    Ints,
    Mask,
    as_codes,
    compiled,
    lookup,
    pair_keys,
)
from slatewise.core.ragged import owners_of
from slatewise.core.units import SECOND
from slatewise.features.history import Histories
from slatewise.features.labels import ATTRIBUTION
from slatewise.features.past import NO_PAGE, Past
from slatewise.features.responses import SLOTS
from slatewise.features.table import Asked
from slatewise.features.trails import Trails
from slatewise.rank.history.events import by_group, grouped_by
from slatewise.rank.history.reader import Reader
from slatewise.rank.history.recalled import Read
from slatewise.rank.history.traits import Coder

LEAST_SHOWN = 5  # impressions under a query, for it to have a category
TOGETHER = SECOND // 2  # live events that bring no time are stamped a microsecond apart

Columns = tuple[Ints, Ints, Codes, Floats, Mask, Mask]  # of events: page, time, item, slot, is shown, is a click


def query_categories(past: Past, category: str) -> Codes:
    """For each query, the category that it was shown most, or -1. Clicks play no part, so no label can leak."""
    shown = past.history(None, np.array([past.now]), "shown")
    codes = past.field(f"item.{category}", shown)
    known = (shown["query"] >= 0) & (codes >= 0)
    pairs, counts = np.unique(pair_keys(shown["query"], codes)[known], return_counts=True)
    pairs = pairs[counts >= LEAST_SHOWN][counts[counts >= LEAST_SHOWN].argsort(kind="stable")]
    categories = np.full(len(past.queries), -1, np.int32)
    categories[pairs >> 32] = pairs & 0xFFFFFFFF  # of repeated places, the last is written
    return categories


@compiled
def _place(event: int, click: bool, columns: Columns, held: Ints, sizes: Ints) -> tuple[int, int]:
    """An event's page among those so far, or -1; and its item's slot there, or the first free one.

    Impressions with no request id are one page if they came together. A click that names no known page belongs to
    its item's latest impression.
    """
    pages, times, items, _, _, _ = columns
    found, latest = (-1, 0), ATTRIBUTION
    for page in range(len(held) - 1, -1, -1):
        named, after = pages[held[page, 0]], times[event] - times[held[page, 0]]
        same = named == pages[event] and (named != NO_PAGE or (not click and abs(after) < TOGETHER))
        if same or (click and -TOGETHER < after < latest):
            slot = 0
            while slot < sizes[page] and items[held[page, slot]] != items[event]:
                slot += 1
            if same:
                return page, slot
            if slot < sizes[page]:
                found, latest = (page, slot), after
    return found


@compiled
def _paged(start: int, stop: int, columns: Columns, size: int) -> tuple[Ints, Mask]:
    """A span of events as `[pages, size]` events, with -1 for none, oldest first; and which were clicked.

    A click whose impression was not logged stands for it. On a full page it displaces the last unclicked item.
    """
    held, sizes = np.full((stop - start, size), -1), np.zeros(stop - start, np.int64)
    clicked, count = np.zeros((stop - start, size), np.bool_), 0
    shown, clicks = start + np.flatnonzero(columns[4][start:stop]), start + np.flatnonzero(columns[5][start:stop])
    for click, events in ((False, shown[np.argsort(columns[3][shown], kind="mergesort")]), (True, clicks)):
        for event in events:
            page, slot = _place(int(event), click, columns, held[:count], sizes)
            if page < 0:
                page, count = count, count + 1
            if slot == sizes[page] < size:
                held[page, slot], sizes[page] = event, slot + 1
            elif slot == size:
                if not click or clicked[page].all():
                    continue
                slot = np.flatnonzero(~clicked[page])[-1]
                held[page, slot] = event
            clicked[page, slot] |= click
    order = np.argsort(held[:count, 0])
    return held[order], clicked[order]


@compiled
def _category(page: Ints, asked_for: Codes, categories: Codes) -> int:
    """Its query's, or else its items' commonest."""
    best, most = asked_for[page[0]], 0
    for event in page if best < 0 else page[:0]:
        alike = 0
        for other in page:
            alike += event >= 0 and other >= 0 and categories[other] == categories[event]
        if alike > most:
            best, most = categories[event], alike
    return int(best)


@compiled
def _chosen(
    spans: Ints,
    wanted: Codes,
    columns: Columns,
    asked_for: Codes,
    categories: Codes,
    held: Ints,
    clicked: Mask,
) -> None:
    """Fill `[groups, pages, size]` with each group's latest pages of its category, newest first."""
    for group in range(len(spans)):
        if group == 0 or (spans[group] != spans[group - 1]).any():
            pages, clicks = _paged(spans[group, 0], spans[group, 1], columns, held.shape[2])
            kinds = [_category(page, asked_for, categories) for page in pages]
        count = 0
        for page in range(len(pages) - 1, -1, -1):
            if kinds[page] == wanted[group] and count < held.shape[1]:
                held[group, count], clicked[group, count], count = pages[page], clicks[page], count + 1


class Pages(Reader):
    """The category at hand is the query's. With no query, or a new one, it is each candidate's own."""

    axes = dict.fromkeys(("items", "present", "numbers"), ("groups", "pages", "slots")) | {
        "topics": ("groups", "pages"),
        "groups": ("candidates",),
    }

    kind: Literal["pages"] = "pages"
    category: str
    length: int  # events, with impressions, that are looked through
    pages: int
    size: int
    price: str | None = None  # the item column
    unclicked: bool
    queries: bool  # whether the network embeds them

    @staticmethod
    def numbers(traits: int) -> int:
        """Clicked, the page's clicks and the slot; how many share each attribute; ranks by sales and by price."""
        return 3 + (traits - 1) + 2

    def read(self, asked: Asked, offsets: Ints, coder: Coder) -> Read:
        past, owners, of_query = asked.past, owners_of(offsets), coder.learned["history/categories"]
        own = as_codes(past.item_values(self.category, asked.items, asked.times[owners]))
        wanted = lookup(of_query, asked.queries, -1)[owners]
        wanted = np.where(wanted >= 0, wanted, own).astype(np.int32)
        firsts, groups = grouped_by(owners, wanted)
        events, starts, stops = Trails.of(past, asked.users, asked.times, self.length, "any")
        shown = (events.signal("shown") > 0) & self.unclicked
        stood = np.nan_to_num(events["slot"]).clip(0, SLOTS)
        columns = events["page"], events["time"], events.items, stood, shown, events.engaged
        held = np.full((len(firsts), self.pages, self.size), -1)
        clicked, spans = np.zeros(held.shape, np.bool_), np.stack([starts, stops], axis=1)[owners[firsts]]
        kinds = lookup(of_query, events["query"], -1).astype(np.int32), past.field(f"item.{self.category}", events)
        _chosen(spans, wanted[firsts], columns, *kinds, held, clicked)
        used = np.unique(held[held >= 0])
        held = np.where(held >= 0, used.searchsorted(held), -1)
        (rows, amounts), depths = self._described(past, events, used, coder), np.log1p(stood[used])
        queries = np.append(events["query"][used], -1)

        def arrays(some: Ints) -> Arrays:
            there = held[some] >= 0
            pages, slots = (max(int(there.any(axis=axes).sum()), 1) for axes in ((0, 2), (0, 1)))
            places, present = held[some, :pages, :slots], there[:, :pages, :slots].astype(np.float32)
            numbers = np.zeros((len(some) * pages, slots, self.numbers(rows.shape[1])), np.float32)
            clicks = clicked[some, :pages, :slots].reshape(-1, slots)
            _context(places.reshape(-1, slots), clicks, rows, depths, amounts, numbers)
            about = {f"item.{self.category}": wanted[firsts[some], None].repeat(pages, axis=1)}
            about |= {"query": queries[places[:, :, 0]]} if self.queries else {}
            topics = np.stack([coder.encoder.rows_of(name, codes) for name, codes in about.items()], axis=2)
            return {
                "items": rows[places],
                "present": present,
                "numbers": numbers.reshape(*places.shape, -1),
                "topics": topics,
            }

        return by_group(arrays, groups, (held[:, :, 0] >= 0).sum(axis=1) * self.size, offsets)

    def _described(self, past: Past, events: Histories, used: Ints, coder: Coder) -> tuple[Codes, Doubles]:
        """Rows of the table, and sales and prices, as they were when each item was shown."""
        items, times = events.items[used], events["time"][used]
        sales = past.tally("engaged", times, {"item": items})[:, -1]
        prices = past.item_values(self.price, items, times + 1) if self.price else np.zeros(len(used))
        amounts = np.stack([sales, prices], axis=1)
        return coder.rows(past, items, times + 1), amounts


@compiled
def _context(places: Ints, clicked: Mask, rows: Codes, depths: Floats, amounts: Doubles, numbers: Floats) -> None:
    """Fill `[pages, slots, numbers]` with how each item stood among the others of its page."""
    traits = rows.shape[1]
    for page in range(len(places)):
        size, clicks = np.count_nonzero(places[page] >= 0), np.log1p(np.count_nonzero(clicked[page]))
        for slot in range(size):
            own, ours = numbers[page, slot], places[page, slot]
            own[0], own[1], own[2] = clicked[page, slot], clicks, depths[ours]
            for other in places[page, :size]:
                for trait in range(1, traits):
                    own[2 + trait] += (rows[ours, trait] == rows[other, trait]) / size
                for amount in range(amounts.shape[1]):
                    own[2 + traits + amount] += (amounts[ours, amount] > amounts[other, amount]) / size
