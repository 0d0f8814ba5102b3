"""What each user of an experiment was served, and did."""

from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Array, Doubles, Ints
from slatewise.data import names
from slatewise.features.labels import SLACK
from slatewise.funnel.feedback import Body, is_click
from slatewise.funnel.recommender import Recommender


class Activity(NamedTuple):
    """A row for each user."""

    arms: Ints  # places among the experiment's arms
    displays: Doubles  # items served
    clicks: Doubles  # of those, how many drew a sign of interest
    purchases: Doubles
    revenue: Doubles


def read_activity(model: Recommender) -> tuple[Activity, int]:
    """A user takes part from their first page on. Any purchase after that counts, wherever it was made.

    Also returns how many users are left out, having been served by more than one arm or by one that is gone.
    """
    experiment, places = model.arms.experiment, {name: place for place, name in enumerate(model.arms.shares)}
    rows: dict[str, int] = {}
    arms: list[int] = []
    firsts, displays = [], []
    for page in model.served:
        if page.get("experiment") == experiment:
            row, arm = rows.setdefault(page["user"], len(rows)), places.get(page["arm"], -1)
            if row == len(arms):
                firsts.append(page["time"])
                arms.append(arm)
                displays.append(0)
            displays[row] += len(page["items"])
            arms[row] = arm if arms[row] == arm else -1

    clicked, bought = set(), []
    for entry in model.journal:
        event = entry.body
        if entry.kind == "event" and event["user"] in rows:
            row = rows[event["user"]]
            if on_page := is_click(event) and event["page"].get("experiment") == experiment:
                clicked.add((row, event["request_id"], event["item"]))
            afterwards = min(event.get("arrived", 0), event["time"] + SLACK) >= firsts[row]
            if names.is_purchase(event["action"]) and (on_page or afterwards):
                bought.append(event)

    buyers = np.array([rows[event["user"]] for event in bought], np.int64)
    columns: tuple[Array, ...] = (
        np.array(arms, np.int64),
        np.array(displays, np.float64),
        np.bincount([row for row, *_ in clicked], minlength=len(rows)).astype(np.float64),
        np.bincount(buyers, minlength=len(rows)).astype(np.float64),
        np.bincount(buyers, _amounts(model, bought), len(rows)).astype(np.float64),
    )
    kept = columns[0] >= 0
    return Activity._make(column[kept] for column in columns), int((~kept).sum())


def _amounts(model: Recommender, purchases: list[Body]) -> Doubles:
    """Each purchase's value, or else its item's price at the time."""
    model.catch_up()
    past, amounts = model.past, np.array([event.get("value", np.nan) for event in purchases], np.float64)
    for name, attribute in past.item_attributes.items():
        if names.plain(name) in names.ROLES["price"][0] and attribute.domain.kind == "number":
            items = past.items.codes(event["item"] for event in purchases)
            prices = past.item_values(name, items, np.array([event["time"] + 1 for event in purchases], np.int64))
            amounts = np.where(np.isnan(amounts), prices, amounts)
    return np.nan_to_num(amounts)
