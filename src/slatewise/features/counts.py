"""Features that say how everyone has responded: decayed counts and rates by item, category and scene."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, Ints, as_codes
from slatewise.core.candidates import Candidates
from slatewise.core.units import HOUR
from slatewise.features.context import Context
from slatewise.features.descriptions import Features
from slatewise.features.plan import FeaturePlan
from slatewise.features.timeline import HALF_LIVES

PRIOR = 20  # observations' worth of trust in the wider rate
DAILY, WEEKLY, MONTHLY, HALF_YEARLY, EVER = 0, 1, 2, 3, -1  # columns of a tally

Kinds = Callable[[], dict[str, Codes]]  # each candidate's categories, by field


def shrunk(total: Array, count: Array, prior: Array | float, weight: float = PRIOR) -> Floats:
    """`total / count`, drawn towards the prior where the count is small."""
    return np.asarray((total + weight * prior) / (count + weight), np.float32)


def rate(happened: Array, shown: Array, prior: Array | float, weight: float = PRIOR) -> Floats:
    """An action whose impression was not logged must still have had one."""
    return shrunk(happened, np.maximum(shown, happened), prior, weight)


class Overall(NamedTuple):
    """Everyone's response to impressions, for each request."""

    until: Ints  # the request's time, or soon after the last impression: clicks alone would inflate every rate
    rates: dict[str, Floats]  # by action; empty where the model has no impressions
    means: dict[str, Floats]  # by measure, for each impression

    @classmethod
    def of(cls, context: Context, plan: FeaturePlan) -> "Overall":
        past, times = context.past, context.requests.times
        if not plan.impressions:
            return cls(times, {}, {})
        last, until = past.history(None, times, "shown", 1), times.copy()
        until[last.owners] = np.minimum(times[last.owners], last["time"] + HOUR)
        shown = past.tally("shown", until, {})[:, EVER]
        happened = {action: past.tally(f"action:{action}", until, {})[:, EVER] for action in plan.actions}
        means = {name: shrunk(past.tally(f"value:{name}", until, {})[:, EVER], shown, 0, 1) for name in plan.measures}
        return cls(until, {action: rate(count, shown, 0.5, 1) for action, count in happened.items()}, means)


class Crowd(NamedTuple):
    """Everyone's signs of interest, `[candidates, half-lives]`."""

    own: Floats  # in the candidate
    total: Floats  # in any item
    shares: Floats

    @classmethod
    def of(cls, context: Context, candidates: Candidates, signal: str = "engaged") -> "Crowd":
        past, owners, times = context.past, candidates.owners, context.requests.times
        own, total = (
            past.tally(signal, times[owners], {"item": candidates.items}),
            past.tally(signal, times, {})[owners],
        )
        return cls(own, total, own / (total + 1))


def popularity(context: Context, candidates: Candidates, plan: FeaturePlan, crowd: Crowd) -> Features:
    """Shares rather than counts, so that they mean the same as the log grows or traffic pauses."""
    past, owners, times = context.past, candidates.owners, context.requests.times

    def of_item(signal: str) -> Floats:
        return past.tally(signal, times[owners], {"item": candidates.items})

    own, total, shares = crowd
    yield "item:count", own[:, EVER]
    yield "item:share", shares[:, EVER]
    if past.timed:
        for column, half_life in enumerate(HALF_LIVES[:EVER]):
            yield f"item:share {half_life:.0f}d", shares[:, column]
        yield "item:trend 1d/7d", shares[:, DAILY] / (shares[:, WEEKLY] + 1e-7)
        yield "item:trend 7d/30d", shares[:, WEEKLY] / (shares[:, MONTHLY] + 1e-7)
        yield "item:trend 30d/ever", shares[:, MONTHLY] / (shares[:, EVER] + 1e-7)
    if plan.visits:  # newcomers take the classics, and those who come back have had them
        new = Crowd.of(context, candidates, "first day")
        returning = (own - new.own).clip(0) / ((total - new.total).clip(0) + 1)
        for column in (WEEKLY, MONTHLY, HALF_YEARLY):
            yield f"item:share {HALF_LIVES[column]:.0f}d of returning users", returning[:, column]
        yield "item:share that went to newcomers", (new.own[:, HALF_YEARLY] + 1) / (own[:, HALF_YEARLY] + 2)
    if plan.valued:
        total, count = (past.tally(signal, times, {})[owners, EVER] for signal in ("value", "valued"))
        yield "item:mean value", shrunk(of_item("value")[:, EVER], of_item("valued")[:, EVER], total / (count + 1))
    for action in () if plan.impressions else plan.actions:
        yield f"item:{action} share", of_item(f"action:{action}")[:, EVER] / (own[:, EVER] + 1)


def rates(context: Context, candidates: Candidates, plan: FeaturePlan, everyone: Overall, kinds: Kinds) -> Features:
    """How often impressions of this item, of its kind, and in this scene led to each action."""
    if not plan.impressions:
        return
    past, owners = context.past, candidates.owners
    times, overall = everyone.until[owners], {action: usual[owners] for action, usual in everyone.rates.items()}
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
        for measure, usual in everyone.means.items():
            total = past.tally(f"value:{measure}", times, keys)[:, EVER]
            yield f"{name}:{measure} mean", shrunk(total, shown[:, EVER], usual[owners])

    yield from by({"item": candidates.items}, overall)
    for field, codes in kinds().items():
        yield from by({field: codes}, overall)
    if plan.queries:
        query = {"query": context.query_codes[owners]}
        yield from by(query, overall)
        yield from by(query | {"item": candidates.items}, found["item"])
    for name in plan.settings:
        scene = {f"scene.{name}": context.codes(f"scene.{name}")[owners]}
        yield from by(scene, overall)
        yield from by(scene | {"item": candidates.items}, found[f"scene.{name}"])


def kinds_of(context: Context, candidates: Candidates, plan: FeaturePlan) -> dict[str, Codes]:
    names = [name for name in plan.groups if context.past.item_attributes[name].domain.kind != "text"]
    return {f"item.{name}": as_codes(context.item_values(candidates, name)) for name in names}


def query_shares(context: Context, candidates: Candidates, plan: FeaturePlan, kinds: Kinds) -> Features:
    """How much of what was chosen under this query went to this item, and to its kind."""
    if not plan.queries:
        return
    past, owners, times = context.past, candidates.owners, context.requests.times
    chosen = past.tally("engaged", times, {"query": context.query_codes})[owners, EVER]
    yield "query:count", chosen
    for field, codes in ({"item": candidates.items} | kinds()).items():
        own = past.tally("engaged", times[owners], {"query": context.query_codes[owners], field: codes})[:, EVER]
        yield f"query x {field}:share", own / (chosen + 1)
