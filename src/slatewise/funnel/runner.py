"""The funnel: recall, filter, pre-rank, rank, arrange. Only the runner merges, cuts, times and records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slatewise.core.arrays import Mask, lookup
from slatewise.core.candidates import Candidates
from slatewise.core.progress import SILENT, Progress
from slatewise.core.ragged import Sparse, offsets_of
from slatewise.core.stages import Arranger, Filter, Scorer, Source
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.funnel import calls
from slatewise.funnel.filters import Available, NotExcluded
from slatewise.funnel.merging import BEST_PLACE, merge
from slatewise.funnel.trace import Trace
from slatewise.rank.blend import Blend
from slatewise.rank.ranker import Ranker

FALLBACK = "fallback"  # the channel of last resort: the whole catalogue, by popularity
FALLBACK_WEIGHT = 0.002
SEATS = 3  # each channel's best few always reach the ranker, so a new item gets a hearing
SWEEP = 2_000_000  # candidates filtered at once by the fallback
ALWAYS_ON = (Available(), NotExcluded())


@dataclass(frozen=True)
class Funnel:
    sources: Sequence[Source]
    depth: int  # asked of each source
    shortlist: int  # given to the ranker
    repeats: bool  # whether items a user has had may come back
    filters: Sequence[Filter] = ()
    ranker: Ranker | None = None
    ranks: bool = False  # whether the ranker orders feeds, or only gives probabilities
    scorers: Sequence[Scorer] = ()
    arrangers: Sequence[Arranger] = ()

    @property
    def searches(self) -> bool:
        """Whether any source reads a request's query."""
        return any("query" in source.needs for source in self.sources)

    def fitted(self, past: Past, progress: Progress = SILENT) -> Self:
        """With every stage but the ranker fitted on the past."""
        return replace(
            self,
            sources=[source.fitted(past) for source in progress.track(self.sources, "Fitting the channels")],
            filters=[rule.fitted(past) for rule in self.filters],
            scorers=[scorer.fitted(past) for scorer in self.scorers],
            arrangers=[arranger.fitted(past) for arranger in self.arrangers],
        )

    def run(self, context: Context, k: int, trace: Trace | None = None) -> Candidates:
        """Up to `k` items for each request, in the order to show them."""
        trace = trace or Trace()
        candidates = self.shortlisted(context, k, trace)
        for scorer in [self.ranker, *self.scorers] if self.ranker and self.ranks else self.scorers:
            with trace.step(scorer.title):
                candidates = calls.scored(scorer, context, candidates)
        candidates = trace.stages["ranked"] = candidates.best(max(self.shortlist, k) if self.arrangers else k)
        for arranger in self.arrangers:
            with trace.step(arranger.title):
                candidates = calls.arranged(arranger, context, candidates)
        trace.stages["shown"] = candidates.where(candidates.places < k)
        return trace.stages["shown"]

    def shortlisted(self, context: Context, k: int, trace: Trace) -> Candidates:
        """The candidates for the ranker, scored by the blend of the channels."""
        self.recall(context, self.sources, max(self.depth, k), trace)
        admitted = self._admitted(context, trace)
        if (short := admitted.lengths < k).any():
            trace.channels[FALLBACK] = self._fallback(context, short, max(self.shortlist, k), trace)
            admitted = self._admitted(context, trace)
        with trace.step("blend", essential=True):
            weights = {source.title: source.say for source in self.sources}
            blended = admitted.scored(Blend(weights=weights | {FALLBACK: FALLBACK_WEIGHT}).score(context, admitted))
            seats = min(SEATS, self.shortlist // (2 * len(trace.channels)))
            trace.stages["filtered"] = blended
            priority = np.where(blended.columns[BEST_PLACE] <= seats, np.float32(np.inf), blended.scores)
            trace.stages["shortlisted"] = blended.best(max(self.shortlist, k), by=priority)
        return trace.stages["shortlisted"]

    def recall(self, context: Context, sources: Sequence[Source], depth: int, trace: Trace) -> None:
        """Leave each source's list, best first, in `trace.channels`."""
        nothing = Candidates(*Sparse.empty(len(context)))
        for source in sources:
            trace.channels[source.title] = nothing
            with trace.step(source.title):
                trace.channels[source.title] = calls.recalled(source, context, depth)
        trace.channels[FALLBACK] = nothing

    def _keep(self, context: Context, candidates: Candidates, trace: Trace) -> Mask:
        keep = np.ones(len(candidates), np.bool_)
        for rule in (*ALWAYS_ON, *self.filters):
            # Showing what must not be shown is worse than failing.
            with trace.step(rule.title, essential=True):
                kept = calls.kept(rule, context, candidates)
                trace.dropped[rule.title] = keep & ~kept
                keep &= kept
        return keep

    def _admitted(self, context: Context, trace: Trace) -> Candidates:
        with trace.step("merge", essential=True):
            recalled = trace.stages["recalled"] = merge(trace.channels, len(context.past.items))
        return recalled.where(self._keep(context, recalled, trace))

    def _fallback(self, context: Context, short: Mask, k: int, trace: Trace) -> Candidates:
        """The most popular of all that the filters admit, so that a narrow filter still finds its items."""
        past, requests = context.past, np.flatnonzero(short)
        items, found = np.arange(len(past.items)), Sparse.empty(len(context))
        for part in np.array_split(requests, 1 + len(requests) * len(items) // SWEEP):
            lengths = len(items) * np.isin(np.arange(len(context)), part)
            everything = Candidates(*Sparse.of(offsets_of(lengths), np.tile(items, len(part))))
            admitted = everything.where(self._keep(context, everything, trace))
            counts = past.tally("engaged", context.requests.times[admitted.owners], {"item": admitted.items})
            found = found.beside(admitted.scored({"score": counts.sum(axis=1)}).best(k).sparse)
        return Candidates(*found)

    def described(self, context: Context, items: Candidates, impressions: bool) -> tuple[Candidates, Mask]:
        """The caller's own items with the columns that recall would have left on them.

        Also marks those beyond what the ranker learnt from: with no impressions, all that miss the shortlist.
        """
        trace = Trace()
        if impressions:
            self.recall(context, [source for source in self.sources if source.personal], self.depth, trace)
            known, remote = merge(trace.channels, len(context.past.items)), np.zeros(len(items), np.bool_)
        else:
            remote = ~items.among(self.shortlisted(context, 1, trace).sparse)
            known = trace.stages["filtered"]
        places = items.positions_in(known.sparse)
        columns = {
            name: lookup(column, places, 0 if name == "blend" else np.nan) for name, column in known.columns.items()
        }
        return Candidates(items.offsets, items.items, items.scores, columns), remote
