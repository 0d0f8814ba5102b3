"""The last word on a page: pinned items, limits within a window, and exploration. Slots keep a layout's types."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Codes, Doubles, Ints, as_codes, lookup
from slatewise.core.candidates import COMPLETE, Candidates
from slatewise.core.errors import unknown
from slatewise.core.ragged import Sparse, offsets_of
from slatewise.core.settings import Exploration, Rules
from slatewise.core.stages import Stage
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.updates import spelled
from slatewise.page.layout import Layout
from slatewise.page.spacing import FREE, Limits, filled, turns

PINNED, NEW, EXPLORED = MARKS = "pinned", "new", "explored"  # which stand among a pick's sources


class Board(NamedTuple):
    """One request. Rows are its candidates and then its earlier pages' items, whose last fill the first slots."""

    order: Ints  # of the rows that may fill a free slot
    given: Ints  # by slot: a row, or FREE
    wanted: Codes  # by slot: the layout's type, or FREE
    limits: Limits
    first: int  # of this page's slots
    pool: Ints  # the rows that exploration draws from, beside those of the usual page


class Placing(Stage):
    name = stage = "placing"

    rules: Rules = Rules()
    explore: Exploration = Exploration()

    def lacks(self, past: Past) -> str | None:
        usable = {name: own for name, own in past.item_attributes.items() if own.domain.kind == "category"}
        for rule in (rule for rule in self.rules.spacing if spelled(rule.by, usable) not in usable):
            raise unknown("item column of categories to space by", rule.by, usable)
        missing = [item for item in self.rules.pins.values() if past.items.code(item) < 0]
        return f'the item "{missing[0]}" in the log or the item table, to pin it' if missing else None

    def explores(self, context: Context) -> bool:
        """What is not logged could teach nothing."""
        return context.requests.served and self.explore.share > 0

    def _pinned(self, context: Context, k: int) -> Codes:
        """`[requests, k]` items. A search has none."""
        pinned, slots = np.full((len(context), k), FREE, np.int32), context.first_slots[:, None] + np.arange(k)
        for slot, item in self.rules.pins.items():
            pinned[(slots == slot) & ~context.searching[:, None]] = context.past.items.code(item)
        return pinned

    def extras(self, context: Context, k: int) -> dict[str, Candidates]:
        """What a feed may show though no channel found it, by its mark. The filters have yet to pass it."""
        past, found = context.past, {}
        if self.rules.pins:
            pinned = self._pinned(context, k)
            found[PINNED] = Sparse.of(offsets_of((pinned >= 0).sum(axis=1)), pinned[pinned >= 0])
        if self.explores(context) and self.explore.newest and past.timed:
            if "newest" not in past.memos:
                past.memos["newest"] = (-past.debuts).argsort(kind="stable")[:1_000]
            newest = Sparse.from_rows([past.memos["newest"][: self.explore.newest]])
            found[NEW] = newest.rows(np.where(context.searching, -1, 0))
        return {name: Candidates(*lists) for name, lists in found.items()}

    def boards(self, context: Context, page: Candidates, ranked: Candidates, k: int) -> Iterator[Board]:
        past, spacing, pinned = context.past, self.rules.spacing, self._pinned(context, k)
        known = Candidates(*ranked.sparse.beside(context.requests.earlier or Sparse.empty(len(context))))
        mosts, windows = (np.array([getattr(rule, name) for rule in spacing], np.int64) for name in ("most", "window"))
        values = np.empty((len(spacing), len(known)), np.int32)
        for number, rule in enumerate(spacing):
            values[number] = as_codes(context.item_values(known, spelled(rule.by, past.item_attributes)))
        types, laid = context.types(known), context.types(page)
        held = np.isin(ranked.items, past.items.codes(self.rules.pins.values())) & ~context.searching[ranked.owners]
        complete = ranked.columns.get(COMPLETE, np.ones(len(ranked), np.bool_))
        new = ~np.isnan(ranked.columns.get(f"{NEW} rank", np.full(len(ranked), np.nan)))
        for request in range(len(context)):
            own, both, shown = (slice(*lists.offsets[request : request + 2]) for lists in (ranked, known, page))
            before = np.arange(own.stop - own.start, both.stop - both.start)[-int(windows.max(initial=1)) :]
            slots, rows = np.nonzero(pinned[request, :, None] == ranked.items[own])
            given, wanted = (
                np.full(len(before) + k, FREE),
                np.full(len(before) + k, len(types) + types.max(initial=0) + 1, np.int32),
            )
            given[: len(before)], given[len(before) + slots] = before, rows
            wanted[len(before) :][: shown.stop - shown.start] = laid[shown]  # a page that the layout ended stays short
            order = np.flatnonzero(~held[own])
            able = order[complete[own][order] >= complete[own][order].max(initial=False)]
            limits = Limits(types[both], np.ascontiguousarray(values[:, both]), mosts, windows)
            yield Board(
                order, given, wanted, limits, len(before), np.append(able[: self.explore.among], able[new[own][able]])
            )

    def drawn(
        self, board: Board, layout: Layout | None, random: np.random.Generator | None
    ) -> tuple[Ints, Doubles, Ints, bool]:
        """The page's rows and their propensities, the pool, and whether it explored."""
        free = np.full_like(board.wanted, FREE)
        usual = chosen = filled(board.order, board.given, board.wanted if layout else free, board.limits)
        chances, pool, explored = np.ones(len(usual)), usual[:0], False
        if random and len(board.order):
            pool = np.union1d(usual[(board.given == FREE) & (usual != FREE)], board.pool)
            wanted = board.wanted if layout and layout.binds else free
            others = turns(random.permutation(pool), board.order, board.given, wanted, board.limits)
            if explored := random.random() < self.explore.share:
                chosen = others[random.integers(len(others))]
            chances = (1 - self.explore.share) * (chosen == usual) + self.explore.share * (others == chosen).mean(
                axis=0
            )
        slots = board.first + np.flatnonzero(chosen[board.first :] != FREE)
        return chosen[slots], chances[slots], pool, explored

    def placed(
        self, context: Context, page: Candidates, ranked: Candidates, k: int, layout: Layout | None
    ) -> tuple[Candidates, Candidates]:
        """The final page, and the items that exploration drew from. `ranked` ends with the extras."""
        random = context.random if self.explores(context) else None
        rows, chances, pools, explored = zip(
            *(self.drawn(own, layout, random) for own in self.boards(context, page, ranked, k)), strict=True
        )

        def taken(lists: tuple[Ints, ...]) -> Candidates:
            lengths = np.array([len(own) for own in lists], np.int64)
            return ranked.take(offsets_of(lengths), np.concatenate(lists) + ranked.offsets[:-1].repeat(lengths))

        final, columns = taken(rows), dict[str, Doubles]()
        drawn = np.array(explored)[final.owners]
        if layout and "probability" in page.columns:
            laid = (final.places < page.lengths[final.owners]) & (layout.binds | ~drawn)
            columns["probability"] = lookup(
                page.columns["probability"], np.where(laid, page.offsets[final.owners] + final.places, -1), 1
            )
        if random:
            columns |= {"propensity": np.concatenate(chances), f"{EXPLORED} rank": np.where(drawn, 1, np.nan)}
        return final.scored(columns), taken(pools)
