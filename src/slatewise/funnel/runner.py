"""The funnel: recall, filter, pre-rank, rank, arrange. No stage merges, cuts, times or records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slatewise.core.arrays import Mask, lookup
from slatewise.core.candidates import COMPLETE, Candidates
from slatewise.core.errors import InputError
from slatewise.core.progress import SILENT, Progress
from slatewise.core.requests import Requests
from slatewise.core.selection import leaders
from slatewise.core.settings import Value
from slatewise.core.stages import Arranger, Filter, Scorer, Source
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.funnel import calls
from slatewise.funnel.gathering import ALWAYS_ON, FALLBACK, GIVEN, Gathering
from slatewise.funnel.merging import BEST_PLACE, merge
from slatewise.funnel.trace import Trace
from slatewise.page.layout import Layout
from slatewise.page.placing import Placing
from slatewise.rank.blend import Blend
from slatewise.rank.ranker import Ranker

FALLBACK_WEIGHT = 0.002
COMPLETE_LEAD = np.float32(200)  # at a cut, over the arcsinh of any score
SEATS = 3  # each channel's best few always reach the ranker, so a new item gets a hearing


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
    longlist: int = 0  # given to the pre-ranker, and what the ranker was taught on; 0 where that is the shortlist
    preranker: Ranker | None = None
    placing: Placing | None = None

    @property
    def searches(self) -> bool:
        """Whether any source reads a request's query."""
        return any(source.searches for source in self.sources)

    @property
    def layout(self) -> Layout | None:
        last = self.arrangers[-1] if self.arrangers else None
        return last if isinstance(last, Layout) else None

    def fitted(self, past: Past, progress: Progress = SILENT) -> Self:
        """With every stage but the rankers fitted on the past."""
        sources = progress.track(self.sources, "Fitting the channels") if self.sources else ()
        return replace(
            self,
            sources=[source.fitted(past) for source in sources],
            filters=[rule.fitted(past) for rule in self.filters],
            scorers=[scorer.fitted(past) for scorer in self.scorers],
            arrangers=[arranger.fitted(past) for arranger in self.arrangers],
        )

    def revalued(self, value: Value, past: Past) -> Self:
        """With both rankers pursuing another value."""
        if not (self.ranker and self.ranks):
            raise InputError(
                "No ranker orders this model's feeds, so a value has nothing to weigh. Train with --ranker."
            )
        ranker = self.ranker.revalued(value, past)
        return replace(self, ranker=ranker, preranker=self.preranker and self.preranker.pursuing(ranker))

    def run(self, context: Context, k: int, trace: Trace | None = None) -> Candidates:
        """Up to `k` items for each request, in the order to show them."""
        trace = trace or Trace()
        spare = len(self.placing.rules.pins) if self.placing else 0  # an item that is pinned later is held back
        candidates = self.shortlisted(context, k + spare, trace)
        if self.ranker and self.ranks:
            with trace.step(self.ranker.title):
                candidates = self._ranked(self.ranker, context, candidates, trace.searched)
        for scorer in self.scorers:
            with trace.step(scorer.title):
                candidates = calls.scored(scorer, context, candidates)
        candidates = trace.ordered = _in_order(candidates)
        whole = self.arrangers or self.placing
        candidates = ordered = trace.stages["ranked"] = candidates if whole else candidates.where(candidates.places < k)
        for arranger in self.arrangers:
            with trace.step(arranger.title):
                candidates = calls.arranged(arranger, context, candidates, k)
                ordered = ordered if arranger is self.layout else candidates
        if self.placing and len(context):
            with trace.step(self.placing.title, essential=True):
                candidates = self._placed(
                    self.placing, context, candidates.where(candidates.places < k), ordered, k, trace
                )
        trace.stages["shown"] = candidates.where(candidates.places < k)
        return trace.stages["shown"]

    def _placed(
        self, placing: Placing, context: Context, page: Candidates, ordered: Candidates, k: int, trace: Trace
    ) -> Candidates:
        def admitted(extras: Candidates) -> Candidates:
            for rule in (*ALWAYS_ON, *self.filters):
                extras = extras.where(calls.kept(rule, context, extras))
            return extras

        for mark, extras in placing.extras(context, k, admitted).items():
            ordered = ordered.followed_by(extras)
            ordered = ordered.scored({f"{mark} rank": np.where(ordered.among(extras.sparse), 1, np.nan)})
        page, trace.draws = placing.placed(context, page, ordered, k, self.layout)
        return page

    def try_out(self, past: Past) -> None:
        """Answer a feed and a search, failing if any stage does. That builds every index that requests read."""
        users = past.events.base["user"][-1:].repeat(2)
        queries = np.array(["", (past.queries.names or ["any"])[0]], object)
        requests = Requests(users, np.full(2, past.now), dict.fromkeys(past.scene, np.full(2, np.nan)), queries=queries)
        replace(self, ranks=True).run(Context(past, requests, self.repeats), 1)

    @staticmethod
    def _ranked(ranker: Ranker, context: Context, candidates: Candidates, searched: Mask) -> Candidates:
        """A ranker that never saw a query would put a popular poor match first, so there the blend stands."""
        if ranker.plan.queries or not searched.any():
            return calls.scored(ranker, context, candidates)
        ranked = candidates if searched.all() else calls.scored(ranker, context, candidates)
        return ranked.scored({"score": np.where(searched[ranked.owners], candidates.scores, ranked.scores)})

    def longlisted(self, context: Context, k: int, trace: Trace) -> Candidates:
        """The best by the blend of the channels, with its scores."""
        size = max(self.longlist, self.shortlist, k)
        gathering = Gathering(context, self.sources, max(self.depth, k), trace)
        if (given := context.requests.given) is None:
            admitted, spare = gathering.admitted(self.filters, k, size, self.layout), FALLBACK
        else:
            admitted, spare = gathering.only(given, self.filters), GIVEN
        with trace.step("blend", essential=True):
            weights = {source.title: source.say for source in self.sources}
            blended = admitted.scored(Blend(weights=weights | {spare: FALLBACK_WEIGHT}).score(context, admitted))
            trace.stages["filtered"] = blended
            return self.cut(context, blended, size, k, trace)

    def shortlisted(self, context: Context, k: int, trace: Trace) -> Candidates:
        """The candidates for the ranker, scored by the pre-ranker if there is one."""
        candidates, size = self.longlisted(context, k, trace), max(self.shortlist, k)
        if self.longlist:
            trace.stages["longlisted"] = candidates
            if self.preranker:
                with trace.step(self.preranker.title):
                    scored = self._ranked(self.preranker, context, candidates, trace.searched)
                    candidates = replace(candidates, scores=scored.scores)
            candidates = self.cut(context, candidates, size, k, trace)
        trace.stages["shortlisted"] = candidates
        return candidates

    def cut(self, context: Context, candidates: Candidates, size: int, k: int, trace: Trace) -> Candidates:
        """The highest scores. Each channel's best few come before those, and then complete matches."""
        seats, lead = min(SEATS, self.shortlist // (2 * len(trace.channels))), candidates.scores
        if COMPLETE in candidates.columns:
            lead = np.arcsinh(lead) + COMPLETE_LEAD * candidates.columns[COMPLETE]
        best = candidates.best(size, by=np.where(candidates.columns[BEST_PLACE] <= seats, np.float32(np.inf), lead))
        if not self.layout:
            return best
        ahead = leaders(candidates.offsets, candidates.items, lead, context.types(candidates), k)
        return candidates.where(candidates.among(best.sparse) | ahead)  # a layout may want a whole page of any type

    def described(self, context: Context, items: Candidates, impressions: bool) -> tuple[Candidates, Mask]:
        """The caller's own items with the columns that recall would have left on them.

        Also marks those beyond what the ranker learnt from: with no impressions, all that the blend cuts.
        """
        trace = Trace()
        if impressions:
            Gathering(context, [source for source in self.sources if source.personal], self.depth, trace)
            known, remote = merge(trace.channels, len(context.past.items)), np.zeros(len(items), np.bool_)
        else:
            remote = ~items.among(self.longlisted(context, 1, trace).sparse)
            known = trace.stages["filtered"]
        places = items.positions_in(known.sparse)
        columns = {
            name: lookup(column, places, 0 if name == "blend" else np.nan) for name, column in known.columns.items()
        }
        return Candidates(items.offsets, items.items, items.scores, columns), remote


def _in_order(candidates: Candidates) -> Candidates:
    """By score; but whatever the user likes, what holds every word they typed comes first."""
    ranked = candidates.best(int(candidates.lengths.max(initial=0)))
    if COMPLETE not in ranked.columns:
        return ranked
    return ranked.take(ranked.offsets, np.lexsort([~ranked.columns[COMPLETE], ranked.owners]))
