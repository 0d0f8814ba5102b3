"""How much of what the ranker would put first survives each cut before it."""

from typing import Any

import numpy as np

from slatewise.core.candidates import Candidates
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.funnel import calls
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace
from slatewise.metrics import intervals
from slatewise.metrics.lists import survival
from slatewise.training.backtest import Backtest

TOP = 10
BATCH = 32  # requests, each with all that it recalled


def survivors(funnel: Funnel, context: Context) -> dict[str, tuple[Candidates, Candidates]]:
    """For each cut, what it kept, and the ranker's top among what entered it."""
    assert funnel.ranker
    trace = Trace()
    kept = funnel.shortlisted(context, TOP, trace)
    ranked = calls.scored(funnel.ranker, context, trace.stages["filtered"])
    if not funnel.longlist:
        return {"shortlisted": (kept, ranked.best(TOP))}
    longlist = trace.stages["longlisted"]
    top = ranked.where(ranked.among(longlist.sparse)).best(TOP)
    by_blend = funnel.cut(context, longlist, funnel.shortlist, TOP, trace)
    return {"longlisted": (longlist, ranked.best(TOP)), "shortlisted": (kept, top), "by the blend": (by_blend, top)}


def shares_surviving(funnel: Funnel, backtest: Backtest, outcomes: Outcomes) -> dict[str, Any]:
    """For each cut, a share for each request; NaN for one with no candidates."""

    def shares(context: Context, _: Outcomes) -> dict[str, Any]:
        with np.errstate(invalid="ignore"):
            return {cut: survival(kept, top) for cut, (kept, top) in survivors(funnel, context).items()}

    batches = backtest.each(outcomes, shares, size=BATCH)
    return {cut: np.concatenate([batch[cut] for batch in batches]) for cut in batches[0]}


def consistency(funnel: Funnel, backtest: Backtest, most: int) -> dict[str, Any]:
    outcomes, results = backtest.choices.first(most), {}
    for cut, shares in shares_surviving(funnel, backtest, outcomes).items():
        answered = ~np.isnan(shares)
        results[cut] = {"surviving": intervals.mean(shares[answered], outcomes.requests.users[answered])}
    return results
