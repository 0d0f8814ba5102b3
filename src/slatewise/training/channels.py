"""Choosing the channels' settings and their weights in the blend, on the validation window."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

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
from slatewise.training.backtest import Backtest

DEEP = 50
WEIGHTS = (0, 0.05, 0.15, 0.4, 1, 2.5)
LEAST_GAIN = 1.002  # a smaller one is noise, and the setting stays as it was


def merit(lists: Candidates, wanted: Candidates) -> float:
    """NDCG summed over requests, at the top of the page and deeper: a channel serves both."""
    best = lists.best(DEEP)
    return float(sum(accuracy(best, wanted, k)["ndcg"].sum() for k in (10, DEEP)))


def tuned(source: Source, backtest: Backtest, outcomes: Outcomes, refits: bool) -> Source:
    """The source, fitted, with the best of its choices for each setting that the user left open."""
    past = backtest.before
    batches = backtest.each(outcomes, lambda context, part: (context, part.wanted))

    def measured(candidate: Source) -> float:
        def one(numbers: Any) -> float:
            context, wanted = batches[numbers[0]]
            return merit(calls.recalled(candidate, context, DEEP), wanted)

        return sum(in_batches(one, len(batches), size=1))

    refitting = source.fit_choices(past) if refits or not source.costly else {}
    choices: Mapping[str, Sequence[Any]] = {**source.choices(past), **refitting}
    best = source.fitted(past)
    record = measured(best)
    for name, values in choices.items():
        if name not in source.model_fields_set:
            for value in [value for value in values if value != getattr(best, name)]:
                candidate = best.changed(**{name: value})
                candidate = candidate.fitted(past) if name in refitting else candidate
                if (result := measured(candidate)) > record * LEAST_GAIN:
                    best, record = candidate, result
    return best


def weighted(funnel: Funnel, backtest: Backtest, outcomes: Outcomes) -> list[Source]:
    """The sources with blend weights, climbed one at a time from the best single channel."""

    def votes(context: Context, part: Outcomes) -> tuple[Candidates, Any, Candidates]:
        trace = Trace()
        funnel.longlisted(context, 1, trace)
        recalled = trace.stages["filtered"]
        cast = np.stack([vote(recalled, source.title) for source in funnel.sources])
        near = cast.max(axis=0) > 0.1  # the rest could not reach the top under any weights
        return Candidates(*recalled.sparse).where(near), cast[:, near], part.wanted

    batches = backtest.each(outcomes, votes)

    def measured(weights: list[float]) -> float:
        floored = np.maximum(weights, [source.least_weight for source in funnel.sources]).astype(np.float32)
        return sum(merit(lists.scored({"score": floored @ cast}), wanted) for lists, cast, wanted in batches)

    given = [source.weight for source in funnel.sources]
    free = [number for number, weight in enumerate(given) if weight is None]
    if not free:
        return list(funnel.sources)
    best = max((_with([weight or 0 for weight in given], number, 1) for number in free), key=measured)
    record = measured(best)
    for number in free * 2:
        for value in WEIGHTS:
            if (result := measured(trial := _with(best, number, value))) > record * LEAST_GAIN:
                best, record = trial, result
    return [source.changed(weight=weight) for source, weight in zip(funnel.sources, best, strict=True)]


def _with(weights: list[float], number: int, value: float) -> list[float]:
    return [*weights[:number], value, *weights[number + 1 :]]
