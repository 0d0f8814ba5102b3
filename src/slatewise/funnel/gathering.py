"""Gathering a batch's candidates: asking the channels, filtering, and going back for more where too few are left."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slatewise.core.arrays import Array, Mask, lookup
from slatewise.core.candidates import COMPLETE, Candidates
from slatewise.core.ragged import Sparse, offsets_of
from slatewise.core.selection import leaders
from slatewise.core.stages import Filter, Source
from slatewise.features.content_types import type_count, types_of
from slatewise.features.context import Context
from slatewise.funnel import calls
from slatewise.funnel.filters import Available, NotExcluded
from slatewise.funnel.merging import merge
from slatewise.funnel.trace import Trace
from slatewise.page.layout import Layout

FALLBACK = "fallback"  # the channel of last resort: what the filters admit, by popularity
GIVEN = "given"  # the channel of the caller's own candidates
SWEEP = 2_000_000  # candidates filtered at once by the fallback
DEEPER, DEEPEST = 16, 50_000  # times as many, each time that a channel is asked again; and the most
ALWAYS_ON = (Available(), NotExcluded())
UNMATCHED = "not matching the query"


class Gathering:
    """Each source's list is left in `trace.channels`, best first."""

    def __init__(self, context: Context, sources: Sequence[Source], depth: int, trace: Trace) -> None:
        self.context, self.sources, self.depth, self.trace = context, sources, depth, trace
        self.filters: Sequence[Filter] = ALWAYS_ON
        nothing = Candidates(*Sparse.empty(len(context)))
        for source in sources:
            trace.channels[source.title] = nothing
            with trace.step(source.title):
                trace.channels[source.title] = calls.recalled(source, context, depth)
        trace.channels[FALLBACK] = nothing

    def admitted(self, filters: Sequence[Filter], k: int, spare: int, layout: Layout | None) -> Candidates:
        """At least `k` for each feed, and enough of each type for the layout, if the catalogue has them.

        A search gets only what matches it. If nothing does, it is answered as a feed.
        """
        self.filters, context, trace = (*ALWAYS_ON, *filters), self.context, self.trace
        found, extra = self._filtered(), Sparse.empty(len(context))
        if self._deepened(found, k):
            found = self._filtered()
        required = layout.required(context, k) if layout else 0
        if self._searched_deeper((np.where(trace.searched, found.lengths, 0) < k) | self._lacks(found, required)):
            found = self._filtered()
        if trace.searched.all():
            return found
        short = (found.lengths < k) & ~trace.searched
        if layout:
            stocked = np.bincount(types_of(context.past, layout.reserve), minlength=type_count(context.past))
            if (lacking := self._lacks(found, np.minimum(stocked, k)) & ~short & ~trace.searched).any():
                extra = self._most_popular(lacking, layout.reserve, k, by_type=True)
                found = self._with_fallback(extra)
            short |= self._lacks(found, required) & ~trace.searched
        if short.any():
            swept = self._most_popular(short, np.arange(len(context.past.items)), spare, by_type=bool(layout))
            found = self._with_fallback(_replaced(Candidates(*extra), short, Candidates(*swept)).sparse)
        return found

    def only(self, given: Sparse, filters: Sequence[Filter]) -> Candidates:
        """The given items that the filters admit, with the channels' opinions. A query leaves none of them out."""
        self.filters, context, trace = (*ALWAYS_ON, *filters), self.context, self.trace
        trace.channels[GIVEN] = self._by_popularity(Candidates(*given)).best(len(given.indices))
        recalled = merge(trace.channels, len(context.past.items))
        recalled = trace.stages["recalled"] = recalled.where(recalled.among(given))
        trace.searched = context.searching & any(source.searches for source in self.sources)
        trace.partial = np.zeros(len(context), np.bool_)
        return recalled.scored({COMPLETE: self._matches(recalled)[0]}).where(self._keep(recalled))

    def _by_popularity(self, items: Candidates) -> Candidates:
        context = self.context
        counts = context.past.tally("engaged", context.requests.times[items.owners], {"item": items.items})
        return items.scored({"score": counts.sum(axis=1)})

    def _with_fallback(self, extra: Sparse) -> Candidates:
        self.trace.channels[FALLBACK] = Candidates(*extra)
        return self._filtered()

    def _deepened(self, found: Candidates, k: int) -> bool:
        """Where the filters left a channel too few of a full list, ask it for ever more. Returns whether any was."""
        context, channels, asked = self.context, self.trace.channels, False
        for source in (source for source in self.sources if source.deepens):
            left = np.bincount(found.owners, ~np.isnan(found.columns[f"{source.title} rank"]), len(context))
            starved = (left < k) & (channels[source.title].lengths == self.depth) & ~self.trace.searched
            for row in np.flatnonzero(starved).tolist():
                asked, marked = True, np.arange(len(context)) == row
                with self.trace.step(source.title):
                    lists = self._admitted_from(source, row, k).sparse.rows(marked - 1)
                    channels[source.title] = _replaced(channels[source.title], marked, Candidates(*lists))
        return asked

    def _admitted_from(self, source: Source, request: int, k: int) -> Candidates:
        context, depth = self.context, self.depth
        alone = Context(context.past, context.requests.take(np.array([request])), context.repeats)
        while True:
            depth = min(DEEPER * depth, DEEPEST)
            listed = kept = calls.recalled(source, alone, depth)
            for rule in self.filters:
                kept = kept.where(calls.kept(rule, alone, kept))
            if len(kept) >= k or len(listed) < depth or depth == DEEPEST:
                return kept.best(self.depth)

    def _keep(self, candidates: Candidates) -> Mask:
        keep = np.ones(len(candidates), np.bool_)
        for rule in self.filters:
            # Showing what must not be shown is worse than failing.
            with self.trace.step(rule.title, essential=True):
                kept = calls.kept(rule, self.context, candidates)
                self.trace.dropped[rule.title] = keep & ~kept
                keep &= kept
        return keep

    def _filtered(self) -> Candidates:
        context, trace = self.context, self.trace
        with trace.step("merge", essential=True):
            recalled = trace.stages["recalled"] = merge(trace.channels, len(context.past.items))
        trace.dropped.clear()
        keep = self._keep(recalled)
        trace.searched = trace.partial = np.zeros(len(context), np.bool_)
        if not context.searching.any():
            return recalled.where(keep)
        complete, close, partial = self._matches(recalled) & keep

        def any_of(marked: Mask) -> Mask:
            return np.asarray(np.bincount(recalled.owners, marked, len(context)) > 0)

        # An item with only some of the words is a guess, and is not wanted where a channel knows what was meant.
        matching = complete | close | (partial & ~any_of(close)[recalled.owners])
        if any(source.searches for source in self.sources):
            trace.searched = context.searching & (any_of(matching) | (context.first_slots > 0))  # later pages just end
            trace.partial = any_of(partial) & ~any_of(complete | close)
        trace.dropped[UNMATCHED] = keep & np.where(trace.searched[recalled.owners], ~matching, self._had(recalled))
        return recalled.scored({COMPLETE: complete}).where(keep & ~trace.dropped[UNMATCHED])

    def _matches(self, recalled: Candidates) -> Mask:
        """Three rows: which hold every word, which a channel found by other means, and which hold some words."""
        kinds = np.zeros((3, len(recalled)), np.bool_)
        for found in (self.trace.channels[source.title] for source in self.sources if source.searches):
            places = recalled.positions_in(found.sparse)
            if COMPLETE in found.columns:
                kinds[0] |= lookup(found.columns[COMPLETE], places, False)
            kinds[2 if COMPLETE in found.columns else 1] |= places >= 0
        return kinds

    def _had(self, candidates: Candidates) -> Mask:
        """The unwanted repeats, which a request with a query lets in until it proves to be no search."""
        if self.context.repeats or not self.context.searching.any():
            return np.zeros(len(candidates), np.bool_)
        return candidates.among(self.context.history.sparse)

    def _searched_deeper(self, short: Mask) -> bool:
        """Ask for every match where the filters left too few of a full list. Returns whether any was."""
        context, channels, asked = self.context, self.trace.channels, False
        for source in [source for source in self.sources if source.searches] if context.searching.any() else ():
            if (again := short & context.searching & (channels[source.title].lengths == self.depth)).any():
                asked, queries = True, np.where(again, np.array(context.queries, object), "")
                with self.trace.step(source.title):
                    those = Context(context.past, replace(context.requests, queries=queries), context.repeats)
                    deeper = calls.recalled(source, those, len(context.past.items))
                    channels[source.title] = _replaced(channels[source.title], again, deeper)
        return asked

    def _lacks(self, found: Candidates, wanted: Array | int) -> Mask:
        """Which requests have fewer of some type than is wanted of it."""
        context, kinds = self.context, type_count(self.context.past)
        if not np.any(wanted):
            return np.zeros(len(context), np.bool_)
        counts = np.bincount(found.owners * kinds + context.types(found), minlength=len(context) * kinds)
        return np.asarray((counts.reshape(-1, kinds) < wanted).any(axis=1))

    def _most_popular(self, requests: Mask, items: Array, k: int, by_type: bool) -> Sparse:
        """Of the items that the filters admit, so that a narrow filter still finds its own."""
        context, rows = self.context, np.flatnonzero(requests)
        found, dropped = Sparse.empty(len(context)), dict(self.trace.dropped)
        for part in np.array_split(rows, 1 + len(rows) * len(items) // SWEEP):
            lengths = np.zeros(len(context), np.int64)
            lengths[part] = len(items)
            everything = Candidates(*Sparse.of(offsets_of(lengths), np.tile(items, len(part))))
            kept = self._by_popularity(everything.where(self._keep(everything) & ~self._had(everything)))
            if by_type:
                kept = kept.where(leaders(*kept.sparse, context.types(kept), k))
            found = found.beside(kept.best(len(items) if by_type else k).sparse)
        self.trace.dropped = dropped
        return found


def _replaced(lists: Candidates, requests: Mask, others: Candidates) -> Candidates:
    """With the marked requests' lists taken from the others."""
    columns = {name: np.concatenate([lists.columns[name], column]) for name, column in others.columns.items()}
    both = Candidates(*Sparse.joined([lists.sparse, others.sparse]), columns)
    return both.of_requests(np.arange(len(requests)) + len(requests) * requests)
