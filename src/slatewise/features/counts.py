"""Features that say how everyone has responded: decayed counts and rates by item, category and scene."""

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, Ints, as_codes
from slatewise.core.candidates import Candidates
from slatewise.core.units import HOUR
from slatewise.features.context import Context
from slatewise.features.descriptions import Features
from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan
from slatewise.features.timeline import HALF_LIVES

PRIOR = 20  # observations' worth of trust in the wider rate
DAILY, WEEKLY, MONTHLY, EVER = 0, 1, 2, -1  # columns of a tally


def shrunk(total: Array, count: Array, prior: Array | float, weight: float = PRIOR) -> Floats:
    """`total / count`, drawn towards the prior where the count is small."""
    return np.asarray((total + weight * prior) / (count + weight), np.float32)


def rate(happened: Array, shown: Array, prior: Array | float, weight: float = PRIOR) -> Floats:
    """An action whose impression was not logged must still have had one."""
    return shrunk(happened, np.maximum(shown, happened), prior, weight)


def rated_until(context: Context) -> Ints:
    """Each request's time, or soon after the last impression: clicks alone would inflate every rate."""
    times = context.requests.times
    last = context.past.history(None, times, "shown", 1)
    until = times.copy()
    until[last.owners] = np.minimum(times[last.owners], last["time"] + HOUR)
    return until


def overall_rate(past: Past, times: Ints, action: str) -> Floats:
    """How often impressions have led to the action."""
    signals = f"action:{action}", "shown"
    happened, shown = (past.tally(signal, times, {})[:, EVER] for signal in signals)
    return rate(happened, shown, 0.5, 1)


def popularity(context: Context, candidates: Candidates, plan: FeaturePlan) -> Features:
    """Shares rather than counts, so that they mean the same as the log grows or traffic pauses."""
    past, owners, times = context.past, candidates.owners, context.requests.times

    def of_item(signal: str) -> Floats:
        return past.tally(signal, times[owners], {"item": candidates.items})

    own = of_item("engaged")
    shares = own / (past.tally("engaged", times, {})[owners] + 1)
    yield "item:count", own[:, EVER]
    yield "item:share", shares[:, EVER]
    if past.timed:
        for column, half_life in enumerate(HALF_LIVES[:EVER]):
            yield f"item:share {half_life:.0f}d", shares[:, column]
        yield "item:trend 1d/7d", shares[:, DAILY] / (shares[:, WEEKLY] + 1e-7)
        yield "item:trend 7d/30d", shares[:, WEEKLY] / (shares[:, MONTHLY] + 1e-7)
        yield "item:trend 30d/ever", shares[:, MONTHLY] / (shares[:, EVER] + 1e-7)
    if plan.valued:
        total, count = (past.tally(signal, times, {})[owners, EVER] for signal in ("value", "valued"))
        yield ("item:mean value", shrunk(of_item("value")[:, EVER], of_item("valued")[:, EVER], total / (count + 1)))
    for action in () if plan.impressions else plan.actions:
        yield f"item:{action} share", of_item(f"action:{action}")[:, EVER] / (own[:, EVER] + 1)


def rates(context: Context, candidates: Candidates, plan: FeaturePlan) -> Features:
    """How often impressions of this item, of its kind, and in this scene led to each action."""
    if not plan.impressions:
        return
    past, owners = context.past, candidates.owners
    until = rated_until(context)
    times = until[owners]
    overall = {action: overall_rate(past, until, action)[owners] for action in plan.actions}
    found: dict[str, dict[str, Floats]] = {}

    def by(keys: dict[str, Codes], priors: dict[str, Floats]) -> Features:
        name = " x ".join(keys)
        shown = past.tally("shown", times, keys)
        found[name] = {}
        yield f"{name}:shown", shown[:, MONTHLY]
        for action in plan.actions:
            happened = past.tally(f"action:{action}", times, keys)
            found[name][action] = lasting = rate(happened[:, EVER], shown[:, EVER], priors[action])
            yield f"{name}:{action} rate", lasting
            if past.timed and name == "item":
                yield f"{name}:{action} rate 1d", rate(happened[:, DAILY], shown[:, DAILY], lasting)

    yield from by({"item": candidates.items}, overall)
    for name in plan.groups:
        if past.item_attributes[name].domain.kind != "text":
            yield from by({f"item.{name}": as_codes(context.item_values(candidates, name))}, overall)
    for name in plan.settings:
        scene = {f"scene.{name}": context.codes(f"scene.{name}")[owners]}
        yield from by(scene, overall)
        yield from by(scene | {"item": candidates.items}, found[f"scene.{name}"])
