"""How long a stage takes for one request."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from slatewise.core.candidates import Candidates
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.training.backtest import Backtest

TIMED = 16  # requests

Asked = tuple[Context, Candidates]


def lone_requests(backtest: Backtest, outcomes: Outcomes, candidates: Callable[[Context], Candidates]) -> list[Asked]:
    """A few requests, each in a batch of its own as when serving."""
    return backtest.each(outcomes.first(TIMED), lambda context, _: (context, candidates(context)), size=1)


def milliseconds(works: Sequence[Callable[[Context, Candidates], object]], asked: Sequence[Asked]) -> list[float]:
    """Each work's mean time for a request, with nothing read beforehand. Of three turns, the best counts.

    Requests are moved to the present, as served ones are: a user's running state only serves those.
    """
    seconds = np.empty((3, len(asked), len(works)))
    for turn, row, column in np.ndindex(seconds.shape):
        context, candidates = asked[row]
        requests = replace(context.requests, times=np.full(len(context), context.past.now))
        started = perf_counter()
        works[column](Context(context.past, requests, context.repeats), candidates)
        seconds[turn, row, column] = perf_counter() - started
    return list(map(float, 1_000 * seconds.min(axis=0).mean(axis=0)))
