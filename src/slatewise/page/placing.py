"""The last word on a page: pinned items, limits within a window, and exploration. Slots keep a layout's types."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Codes, Doubles, Ints, Mask, as_codes, lookup
from slatewise.core.candidates import COMPLETE, Candidates
from slatewise.core.errors import unknown
from slatewise.core.ragged import Sparse, offsets_of
from slatewise.core.settings import Exploration, Rules
from slatewise.core.stages import Stage
from slatewise.core.units import NEVER
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.updates import spelled
from slatewise.page.layout import Layout
from slatewise.page.spacing import FREE, Limits, filled, turns

PINNED, NEW, EXPLORED = MARKS = "pinned", "new", "explored"  # which stand among a pick's sources
LONGEST_EXPLORED = 100  # page, since the work grows with the cube of its length
ENDED = -2  # the type of a slot after the layout has ended the page, which no item has
NEWEST = 200  # items, among which those that the filters admit are looked for


class Board(NamedTuple):
    """One request. Rows are its candidates and then its earlier pages' items, whose last fill the first slots."""

    order: Ints  # of the rows that may fill a free slot
    given: Ints  # by slot: a row, or FREE
    wanted: Codes  # by slot: the layout's type, or FREE
    limits: Limits
    first: int  # of this page's slots
    pool: Ints  # the rows that exploration draws from, beside those of the usual page
    partial: Ints  # the rows that match only part of a query, if others match all of it


class Drawn(NamedTuple):
    rows: Ints
    propensities: Doubles
    explored: bool
    pool: Ints  # rows
    reach: Mask  # [slots, pool]: which could have stood where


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

    def explores(self, context: Context, k: int) -> bool:
        """What is not logged could teach nothing."""
        return context.requests.served and self.explore.share > 0 and k <= LONGEST_EXPLORED

    def _pinned(self, context: Context, k: int) -> Codes:
        """`[requests, k]` items. A search has none."""
        pinned, slots = np.full((len(context), k), FREE, np.int32), context.first_slots[:, None] + np.arange(k)
        for slot, item in self.rules.pins.items():
            pinned[(slots == slot) & ~context.searching[:, None]] = context.past.items.code(item)
        return pinned

    def extras(self, context: Context, k: int, admitted: Callable[[Candidates], Candidates]) -> dict[str, Candidates]:
        """What a feed may show though no channel found it, by its mark."""
        past, found = context.past, {}
        if self.rules.pins:
            pinned = self._pinned(context, k)
            found[PINNED] = admitted(Candidates(*Sparse.of(offsets_of((pinned >= 0).sum(axis=1)), pinned[pinned >= 0])))
        if self.explores(context, k) and self.explore.newest and past.timed:
            if "newest" not in past.memos:
                dated = np.flatnonzero(past.debuts < NEVER)
                past.memos["newest"] = Sparse.from_rows([dated[(-past.debuts[dated]).argsort(kind="stable")[:NEWEST]]])
            newest = admitted(Candidates(*past.memos["newest"].rows(np.where(context.searching, -1, 0))))
            found[NEW] = newest.where(newest.places < self.explore.newest)
        return found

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
            given = np.full(len(before) + k, FREE)
            wanted = np.full(len(before) + k, ENDED, np.int32)
            given[: len(before)], given[len(before) + slots] = before, rows
            wanted[len(before) :][: shown.stop - shown.start] = laid[shown]
            order = np.flatnonzero(~held[own])
            able = order[complete[own][order] >= complete[own][order].max(initial=False)]
            limits = Limits(types[both], np.ascontiguousarray(values[:, both]), mosts, windows)
            pool = np.append(able[: self.explore.among], able[new[own][able]])
            yield Board(
                order, given, wanted, limits, len(before), pool, order[~complete[own][order] & complete[own].any()]
            )

    def drawn(self, board: Board, layout: Layout | None, random: np.random.Generator | None) -> Drawn:
        """A page that holds both complete and partial matches keeps its order."""
        free, share = np.full_like(board.wanted, FREE), self.explore.share
        usual = chosen = filled(board.order, board.given, board.wanted if layout else free, board.limits)
        others, explored = usual[None], False
        if random and len(board.order) and not (len(board.partial) and np.isin(usual, board.partial).any()):
            pool = np.union1d(usual[(board.given == FREE) & (usual != FREE)], board.pool)
            wanted = board.wanted if layout and layout.binds else free
            others = turns(random.permutation(pool), board.order, board.given, wanted, board.limits)
            if explored := random.random() < share:
                chosen = others[random.integers(len(others))]
        chances = (1 - share) * (chosen == usual) + share * (others == chosen).mean(axis=0)
        stranded = (board.given != FREE) & ((chosen == FREE).cumsum() > 0)  # a pin beyond the page's end
        slots = board.first + np.flatnonzero(((chosen != FREE) & ~stranded)[board.first :])
        reach = np.zeros((len(usual), len(board.limits.types) + 1), np.bool_)
        reach[np.arange(len(usual)), others] = reach[np.arange(len(usual)), usual if share < 1 else chosen] = True
        pool = np.flatnonzero(reach[slots, :-1].any(axis=0))
        return Drawn(chosen[slots], chances[slots], explored, pool, reach[slots][:, pool])

    def placed(
        self, context: Context, page: Candidates, ranked: Candidates, k: int, layout: Layout | None
    ) -> tuple[Candidates, list[Drawn]]:
        """The final page; and if it explores, each draw with items for its pool. `ranked` ends with the extras."""
        random = context.random if self.explores(context, k) else None
        draws = [self.drawn(board, layout, random) for board in self.boards(context, page, ranked, k)]
        (rows, chances, explored, *_), starts = zip(*draws, strict=True), ranked.offsets[:-1]
        lengths = np.array([len(own) for own in rows], np.int64)
        final, columns = ranked.take(offsets_of(lengths), np.concatenate(rows) + starts.repeat(lengths)), {}
        drawn = np.array(explored)[final.owners]
        if layout and "probability" in page.columns:
            laid = (final.places < page.lengths[final.owners]) & (layout.binds | ~drawn)
            slots = np.where(laid, page.offsets[final.owners] + final.places, -1)
            columns["probability"] = lookup(page.columns["probability"], slots, 1)
        if not random:
            return final.scored(columns), []
        columns |= {"propensity": np.concatenate(chances), f"{EXPLORED} rank": np.where(drawn, 1, np.nan)}
        pools = [own._replace(pool=ranked.items[start + own.pool]) for own, start in zip(draws, starts, strict=True)]
        return final.scored(columns), pools
