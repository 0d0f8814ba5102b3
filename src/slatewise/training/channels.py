"""Choosing the channels, their settings and their weights in the blend, on the validation window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slatewise.core.arrays import Floats, Ints
from slatewise.core.batches import in_batches
from slatewise.core.candidates import Candidates
from slatewise.core.stages import Source
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.funnel import calls
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace
from slatewise.metrics.lists import accuracy
from slatewise.rank.blend import vote
from slatewise.recall.popular import Popular
from slatewise.training.backtest import Backtest
from slatewise.training.efforts import Budget
from slatewise.training.evaluation import K, baselines
from slatewise.training.search import Point, Search

DEEP = 50
WEIGHTS = (0, 0.05, 0.15, 0.4, 1, 2.5)
IDLE = 0.5  # of the blend's merit: a channel with less, and no weight, is not worth a costly fit


def merit(lists: Candidates, outcomes: Outcomes, depths: Sequence[int] = (K, DEEP)) -> float:
    """NDCG summed over requests, at the top of the page and deeper: a channel serves both."""
    best = lists.best(max(depths))
    return float(sum(accuracy(best, outcomes.wanted, k)["ndcg"] @ outcomes.says for k in depths))


@dataclass(frozen=True)
class Tuning:
    backtest: Backtest
    budget: Budget
    seed: int

    @cached_property
    def outcomes(self) -> Outcomes:
        return self.backtest.lessons.first(self.budget.tuning)

    @cached_property
    def _batches(self) -> list[tuple[Context, Outcomes]]:
        return self.backtest.each(self.outcomes, lambda context, part: (context, part))

    def _merit_of(self, source: Source) -> float:
        def one(numbers: Ints) -> float:
            context, part = self._batches[numbers[0]]
            return merit(calls.recalled(source, context, DEEP), part)

        return sum(in_batches(one, len(self._batches), size=1))

    def tuned(self, source: Source) -> Source:
        """The source, fitted, with the best of its choices for each setting that the user left open."""
        past = self.backtest.before
        refitting = source.fit_choices(past) if self.budget.refits or not source.costly else {}
        choices = {**source.choices(past), **refitting}
        choices = {name: values for name, values in choices.items() if name not in source.model_fields_set}
        start = {name: getattr(source, name) for name in choices}
        fits: list[tuple[Point, Source]] = []

        def at(point: Point) -> Source:
            own = {name: value for name, value in point.items() if name in refitting}
            if not any(own == done for done, _ in fits):
                fits.append((own, source.changed(**point).fitted(past)))
            return next(fitted for done, fitted in fits if own == done).changed(**point)

        if not choices:
            return at(start)
        search = Search(start, choices, lambda point: self._merit_of(at(point)))
        search.sweep()
        search.explore(self.budget.channel_trials, self.seed, [name for name in choices if name not in refitting])
        return at(search.best)

    def blended(self, funnel: Funnel, optional: Sequence[str], notes: list[str]) -> Funnel:
        """With weights, searched from the best single channel. `optional` channels may be dropped or overruled."""
        blend, given = self._blend(funnel), {source.title: source.weight for source in funnel.sources}
        if not (free := [name for name, weight in given.items() if weight is None]):
            return funnel
        fixed = {name: weight or 0 for name, weight in given.items()}
        start = max((fixed | {name: 1} for name in free), key=blend.merit)
        search = Search(start, dict.fromkeys(free, WEIGHTS), blend.merit)
        search.sweep()
        search.explore(self.budget.blend_trials, self.seed)
        search.sweep()
        sources, weights = [], search.best
        for source in funnel.sources:
            idle = source.costly and source.title in optional and not weights[source.title]
            if idle and self._merit_of(source) < IDLE * search.measured(weights):
                notes.append(f"The {source.title} channel is dropped: it is costly, and added nothing on validation.")
            else:
                sources.append(source.changed(weight=weights[source.title]))
        funnel = replace(funnel, sources=sources)
        return self._no_worse(funnel, notes) if Popular.name in optional and len(free) == len(given) else funnel

    def _no_worse(self, funnel: Funnel, notes: list[str]) -> Funnel:
        """Than plain popularity, at the top of a feed."""
        feeds = self.outcomes.take(np.flatnonzero(np.asarray(self.outcomes.requests.queries) == ""))

        def top(rival: Funnel) -> float:
            return sum(self.backtest.each(feeds, lambda context, part: merit(rival.run(context, K), part, [K])))

        plain = {top(rival): rival.sources[0] for rival in baselines(funnel, self.backtest.before).values()}
        if max(plain) <= top(funnel):
            return funnel
        notes.append("No blend of the channels beat plain popularity on validation, so that leads the blend.")
        leader = plain[max(plain)].changed(weight=1)
        others = [own if own.searches else own.changed(weight=0) for own in funnel.sources]
        return replace(funnel, sources=[leader if own.title == leader.title else own for own in others])

    def _blend(self, funnel: Funnel) -> "_Votes":
        def votes(context: Context, part: Outcomes) -> tuple[Candidates, Floats, Outcomes]:
            trace = Trace()
            funnel.longlisted(context, 1, trace)
            recalled = trace.stages["filtered"]
            cast = np.stack([vote(recalled, source.title) for source in funnel.sources])
            near = cast.max(axis=0) > 0.1  # the rest could not reach the top under any weights
            return Candidates(*recalled.sparse).where(near), cast[:, near], part

        return _Votes(funnel.sources, self.backtest.each(self.outcomes, votes))


@dataclass(frozen=True)
class _Votes:
    sources: Sequence[Source]
    batches: list[tuple[Candidates, Floats, Outcomes]]

    def merit(self, weights: Point) -> float:
        floored = np.array([max(weights[source.title], source.least_weight) for source in self.sources], np.float32)
        return sum(merit(lists.scored({"score": floored @ cast}), part) for lists, cast, part in self.batches)
