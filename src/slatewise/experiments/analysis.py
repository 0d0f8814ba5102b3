"""Comparing arms. Users are dealt out, not pages, so the user is the unit of every interval."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import chdtrc

from slatewise.core.arrays import Array, Mask
from slatewise.core.errors import InputError
from slatewise.experiments.activity import Activity, read_activity
from slatewise.funnel.arms import BUCKETS, bucket_ends
from slatewise.funnel.recommender import Recommender
from slatewise.metrics.intervals import Estimate, estimate, ratio
from slatewise.simulator.live import MARK

FORMAT = 1
LEAST_USERS = 10  # who contribute to a rate in each arm, for its error to be trusted
MISMATCH = 0.001  # the p-value below which the arms' sizes are not what their shares promise


def experiment(model: Recommender) -> dict[str, Any]:
    """The results so far of the model's experiment, from the pages it served and the events it was sent."""
    if not model.arms.shares:
        raise InputError("This model has no experiment. Add [experiment] with its arms to the config, and train.")
    activity, left_out = read_activity(model)
    about = {"name": model.arms.experiment, "simulated": model.journal.holds(f"={MARK}"), "left_out": left_out}
    return {"format": FORMAT, **about} | compare(activity, model.arms.shares)


def compare(activity: Activity, shares: Mapping[str, float]) -> dict[str, Any]:
    """Each arm's totals and rates, and its lifts over the first arm."""
    members = {name: activity.arms == place for place, name in enumerate(shares)}
    control, rates = next(iter(members.values())), _rates(activity)
    arms = {
        name: {
            "totals": {total: _total(values[rows]) for total, values in _totals(activity).items()},
            "rates": {rate: estimate(*ratio(tops[rows], bottoms[rows])) for rate, (tops, bottoms) in rates.items()},
            "lifts": {} if rows is control else {rate: _lift(*parts, rows, control) for rate, parts in rates.items()},
        }
        for name, rows in members.items()
    }
    sizes = np.array([rows.sum() for rows in members.values()])
    return {"arms": arms, "sample_ratio": _sample_ratio(sizes, shares)}


def _total(values: Array) -> float:
    total = round(float(values.sum()), 2)
    return int(total) if total.is_integer() else total


def _totals(activity: Activity) -> dict[str, Array]:
    return {
        "pv": activity.displays,
        "pv_click": activity.clicks,
        "uv": np.ones(len(activity.arms)),
        "uv_click": activity.clicks > 0,
        "purchases": activity.purchases,
        "revenue": activity.revenue,
    }


def _rates(activity: Activity) -> dict[str, tuple[Array, Array]]:
    """Arms may differ in size, so totals are compared for each user."""
    users = np.ones(len(activity.arms))
    return {
        "pv_per_user": (activity.displays, users),
        "pv_click_per_user": (activity.clicks, users),
        "uv_ctr": (activity.clicks > 0, users),
        "ctr": (activity.clicks, activity.displays),
        "conversion": (activity.purchases > 0, users),
        "revenue_per_user": (activity.revenue, users),
    }


def _lift(tops: Array, bottoms: Array, rows: Mask, control: Mask) -> Estimate:
    """The relative change. Its interval is symmetric in logs, which suits skewed amounts such as revenue."""
    (ours, our_error), (theirs, their_error) = (ratio(tops[some], bottoms[some]) for some in (rows, control))
    if not (ours > 0 and theirs > 0):
        return estimate(ours / theirs - 1 if theirs > 0 else math.nan, math.nan)
    enough = min(np.count_nonzero(tops[some]) for some in (rows, control)) >= LEAST_USERS
    error = math.hypot(our_error / ours, their_error / theirs) if enough else math.nan
    return estimate(math.log(ours / theirs), error, math.expm1)


def _sample_ratio(sizes: Array, shares: Mapping[str, float]) -> dict[str, Any]:
    """Pearson's test. A mismatch means that users went missing unevenly, and then no lift can be trusted."""
    expected = sizes.sum() * np.diff([0, *bucket_ends(shares.values())]) / BUCKETS
    p_value = float(chdtrc(len(sizes) - 1, ((sizes - expected) ** 2 / expected).sum())) if sizes.any() else 1.0
    return {"p_value": p_value, "mismatch": p_value < MISMATCH}


def differs(lift: Estimate) -> bool:
    """Whether the interval leaves out zero."""
    return lift["low"] is not None and lift["high"] is not None and not lift["low"] <= 0 <= lift["high"]
