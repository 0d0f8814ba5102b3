"""Gathering a batch's candidates: asking the channels, filtering, and going back for more where too few are left."""

from collections.abc import Sequence

import numpy as np

from slatewise.core.arrays import Array, Ints, Mask
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, offsets_of
from slatewise.core.selection import leaders
from slatewise.core.stages import Filter, Source
from slatewise.features.content_types import type_count, types_of
from slatewise.features.context import Context
from slatewise.funnel import calls
from slatewise.funnel.filters import Available, NotExcluded
from slatewise.funnel.merging import merge
from slatewise.funnel.trace import Trace

FALLBACK = "fallback"  # the channel of last resort: what the filters admit, by popularity
SWEEP = 2_000_000  # candidates filtered at once by the fallback
ALWAYS_ON = (Available(), NotExcluded())
UNMATCHED = "not matching the query"


class Gathering:
    """Each source's list is left in `trace.channels`, best first."""

    def __init__(self, context: Context, sources: Sequence[Source], depth: int, trace: Trace) -> None:
        self.context, self.sources, self.depth, self.trace = context, sources, depth, trace
        nothing = Candidates(*Sparse.empty(len(context)))
        for source in sources:
            trace.channels[source.title] = nothing
            with trace.step(source.title):
                trace.channels[source.title] = calls.recalled(source, context, depth)
        trace.channels[FALLBACK] = nothing

    def admitted(self, filters: Sequence[Filter], k: int, spare: int, reserve: Array | None) -> Candidates:
        """At least `k` for each feed if the catalogue has them, and `k` of each type if the reserve has.

        A search gets only what matches it. If nothing does, it is answered as a feed.
        """
        self.filters, context, trace = (*ALWAYS_ON, *filters), self.context, self.trace
        found = self._filtered()
        if self._searched_deeper(np.where(trace.searched, found.lengths, 0) < k):
            found = self._filtered()
        short, extra = (found.lengths < k) & ~trace.searched, Sparse.empty(len(context))
        if short.any():
            extra = self._most_popular(short, np.arange(len(context.past.items)), spare, by_type=reserve is not None)
        if reserve is not None and (lacking := self._lacks_a_type(found, reserve, k) & ~short & ~trace.searched).any():
            extra = extra.beside(self._most_popular(lacking, reserve, k, by_type=True))
        if not len(extra.indices):
            return found
        trace.channels[FALLBACK] = Candidates(*extra)
        return self._filtered()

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
        keep, trace.searched = self._keep(recalled), np.zeros(len(context), np.bool_)
        ranks = [recalled.columns[f"{source.title} rank"] for source in self.sources if source.searches]
        if ranks and context.searching.any():
            matching = ~np.isnan(ranks).all(axis=0)
            any_match = np.bincount(recalled.owners, keep & matching, len(context)) > 0
            trace.searched = context.searching & (any_match | (context.first_slots > 0))  # later pages just end
            trace.dropped[UNMATCHED] = keep & ~matching & trace.searched[recalled.owners]
            keep &= ~trace.dropped[UNMATCHED]
        return recalled.where(keep)

    def _searched_deeper(self, short: Mask) -> bool:
        """Ask for every match where the filters left too few of a full list. Returns whether any was."""
        context, channels, asked = self.context, self.trace.channels, False
        for source in [source for source in self.sources if source.searches] if context.searching.any() else ():
            rows = np.flatnonzero(short & context.searching & (channels[source.title].lengths == self.depth))
            if len(rows):
                asked, places = True, np.arange(len(context))
                places[rows] = len(context) + np.arange(len(rows))
                with self.trace.step(source.title):
                    some = Context(context.past, context.requests.take(rows), context.repeats)
                    lists = [channels[source.title], calls.recalled(source, some, len(context.past.items))]
                    channels[source.title] = Candidates(*Sparse.joined([own.sparse for own in lists]).rows(places))
        return asked

    def _lacks_a_type(self, found: Candidates, reserve: Array, k: int) -> Mask:
        if self.trace.searched.all():
            return ~self.trace.searched
        context, kinds = self.context, type_count(self.context.past)
        counts = np.bincount(found.owners * kinds + context.types(found), minlength=len(context) * kinds)
        could_be = np.bincount(types_of(context.past, reserve), minlength=kinds)
        return np.asarray((counts.reshape(-1, kinds) < np.minimum(could_be, k)).any(axis=1))

    def _most_popular(self, requests: Mask, items: Ints, k: int, by_type: bool) -> Sparse:
        """Of the items that the filters admit, so that a narrow filter still finds its own."""
        context, rows = self.context, np.flatnonzero(requests)
        found, dropped = Sparse.empty(len(context)), dict(self.trace.dropped)
        for part in np.array_split(rows, 1 + len(rows) * len(items) // SWEEP):
            lengths = np.zeros(len(context), np.int64)
            lengths[part] = len(items)
            everything = Candidates(*Sparse.of(offsets_of(lengths), np.tile(items, len(part))))
            kept = everything.where(self._keep(everything))
            counts = context.past.tally("engaged", context.requests.times[kept.owners], {"item": kept.items})
            kept = kept.scored({"score": counts.sum(axis=1)})
            if by_type:
                kept = kept.where(leaders(*kept.sparse, context.types(kept), k))
            found = found.beside(kept.best(len(items) if by_type else k).sparse)
        self.trace.dropped = dropped
        return found
