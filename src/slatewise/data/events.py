"""The three shapes of log, as one table of events.

Interactions have a row for each thing done. Impression rows have a row for each item shown, and a column for
each outcome: they become an impression, and an event for each outcome that happened. An event stream names
its actions, and is taken as it is. Labelled rows with no user or item are impression rows that all have the same.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Array, Ints, sorted_order
from slatewise.core.errors import InputError, quoted
from slatewise.core.settings import DataSettings
from slatewise.core.units import DAY, spoken, wall_time
from slatewise.data import actions, impression_rows, names, row_order
from slatewise.data.actions import MOST_LABELS
from slatewise.data.attributes import ABSURD, Described, Kind, describe, sane
from slatewise.data.cells import as_numbers, as_text, mask_of
from slatewise.data.label_columns import LabelColumns, unlabelled
from slatewise.data.names import SCENE
from slatewise.data.roles import IDS, Roles, assign_roles
from slatewise.data.scenes import read_scene
from slatewise.data.table import Column, Table
from slatewise.data.times import MISSING, as_times
from slatewise.data.vocabulary import ranks

FOR_SCORING = "the model will score rows and have no feeds; for those, pass --column user=NAME --column item=NAME"
ROWS = "rows with no user or item"


@dataclass(frozen=True)
class EventLog:
    events: Any  # Arrow: user, item, time, action, value, quantity, request, slot, session, query, scene.*
    scene: dict[str, Kind]
    labels: list[str]  # the actions to predict
    timed: bool
    item_rows: tuple[Column, Ints, dict[str, Described]]  # what the rows say about their items, and when
    summary: dict[str, Any]
    renames: dict[str, str]  # of actions, beside those that the user asked for


def read_times(table: Table, columns: list[str], time_format: str | None) -> Ints:
    """The time of each row, from one column or from a date and a time of day."""
    name = " ".join(columns)
    if len(columns) > 1:
        date, clock = (table.columns[part] for part in columns)
        date = date.cast(pa.date32(), safe=False) if pa.types.is_timestamp(date.type) else date
        joined = pc.binary_join_element_wise(as_text(date), as_text(clock), " ")
        table = replace(table, columns={name: joined})
    return as_times(table, name, time_format)


def read_events(table: Table, settings: DataSettings) -> EventLog:
    roles = assign_roles(table, settings.columns, settings.labels)
    table, times = _usable_rows(table, roles, settings.time_format)
    text = {role: as_text(table.columns[roles[role]]) for role in names.ROLES if role in roles}
    text |= dict.fromkeys(IDS if roles.rows else (), pa.repeat(names.NOBODY, len(table)))
    numeric = [role for role in ("value", "quantity", "slot", "weight", "propensity", "price") if role in roles]
    numbers = {role: sane(as_numbers(table, roles[role]), ABSURD) for role in numeric}
    if "weight" in roles and (negative := as_numbers(table, roles["weight"]) < 0).any():
        raise table.error(int(negative.argmax()), f'"{roles["weight"]}" is negative. Weigh each row by 0 or more.')
    if "propensity" in roles and (wrong := np.abs(as_numbers(table, roles["propensity"]) - 0.5) > 0.5).any():
        raise table.error(int(wrong.argmax()), f'"{roles["propensity"]}" is no probability. Give one from 0 to 1.')
    notes: list[str] = []
    outcomes, left_out = LabelColumns.read(table, roles.labels, notes), dict(roles.left_out)
    scene = read_scene(table, roles, outcomes.happened, settings, left_out)
    attributes = {name: describe(table, name, settings.time_format) for name in roles.all("attribute")}
    if "price" in numbers:
        attributes["price"] = numbers["price"]

    action = actions.renamed(text.get("action", pa.repeat(names.DEFAULT_ACTION, len(table))), settings.actions)
    renames = actions.not_amounts(action, numbers["value"].values if "value" in numbers else None)
    action, chosen = actions.renamed(action, renames), [names.renamed(label, renames) for label in settings.labels]
    notes += [f"{name} is read as a sign of interest: an amount needs impressions and values" for name in renames]
    if roles.rows:
        numbered = [name for name, described in scene.items() if described.kind == "number"]
        notes += [f"of the features, these are numbers: {', '.join(numbered) or 'none'}", FOR_SCORING]
        text["request"] = pa.array(np.arange(len(table))).cast(pa.string())
    if "time" in roles:
        notes.append(f"from {spoken(times.min())} to {spoken(times.max())} UTC")
    elif roles.rows:
        times = row_order.of_lone_rows(outcomes.high, len(table), notes)
    else:
        values = {roles["value"]: as_numbers(table, roles["value"])} if "value" in roles else {}
        times = _row_times(text, values | outcomes.flags | outcomes.sizes, action, notes)
    columns = {"user": text["user"], "item": text["item"], "time": times, "action": action}
    columns |= {"value": pa.nulls(len(table), pa.float64())} if outcomes.amounts else {}
    columns |= {role: numbers[role].values for role in numeric if role != "price"}
    columns |= {role: text[role] for role in ("request", "session", "query") if role in text}
    rows = pa.table(columns | {SCENE + name: described.values for name, described in scene.items()})
    amounts, streamed = {label: own.values for label, own in outcomes.amounts.items()}, "action" in roles
    if streamed or not roles.labels:
        events = pa.concat_tables([rows, *impression_rows.measured(rows, amounts)])
        labels = actions.labels_among_actions(table, events, chosen)
    else:
        events, labels = impression_rows.as_events(rows, outcomes.flags, amounts, notes), roles.labels
    events = events if roles.rows else actions.with_interest(events, notes)
    if len({names.stem(label) for label in labels}) < len(labels) or len(labels) > MOST_LABELS:
        raise InputError(f"Choose up to {MOST_LABELS} distinct labels with --label, not {quoted(labels)}.")

    used = {role: [name for name in roles.all(role) if name not in left_out] for role in roles.columns}
    unusable = {roles[role]: numbers[role].unusable for role in numeric}
    unusable |= {name: described.unusable for name, described in (scene | outcomes.amounts).items()}
    shape = "event stream" if streamed else "impression rows" if roles.labels else "interactions"
    summary = table.account() | {
        "shape": ROWS if roles.rows else shape,
        "columns": {role: chosen for role, chosen in used.items() if chosen},
        "labels": labels,
        "actions": {name: names.meaning(name).value for name in sorted(pc.unique(events["action"]).to_pylist())},
        "notes": notes,
        "left_out": left_out,
        "unusable_cells": {name: count for name, count in unusable.items() if count},
    }
    kinds = {name: described.kind for name, described in scene.items()}
    item_rows = text["item"], times, attributes
    return EventLog(in_canonical_order(events), kinds, labels, "time" in roles, item_rows, summary, renames)


def _usable_rows(table: Table, roles: Roles, time_format: str | None) -> tuple[Table, Ints]:
    for role in ("user", "item", "action"):
        if role in roles:
            table = table.without(mask_of(as_text(table.columns[roles[role]]).is_null()), f"no {role}")
    if roles.rows:
        table = table.without(unlabelled(table, roles.labels), "no label")
    if "quantity" in roles:
        quantities = as_numbers(table, roles["quantity"])
        table = table.without(quantities < 0, "a negative quantity (a return)")
        if not roles.labels and "action" not in roles:  # elsewhere it is what a view or an impression has
            table = table.without(quantities[~(quantities < 0)] == 0, "a quantity of zero")
    times = np.zeros(len(table), np.int64)
    if "time" in roles:
        times = read_times(table, roles.all("time"), time_format)
        table, times = table.without(times == MISSING, "no time"), times[times != MISSING]
        # A few rows from a wrong clock would put "now" far ahead. A log that is mostly there is a simulation.
        future = times > wall_time() + DAY
        if future.sum() <= max(len(times) // 100, 1) < len(times):
            table, times = table.without(future, "a time in the future"), times[~future]
    if not len(table):
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in table.dropped.items())
        found = f"All its rows were dropped: {reasons}" if reasons else "It has a header and no rows"
        raise InputError(f"{table.name} holds no events. {found}. Each row needs a user and an item.")
    return table, times


def _row_times(text: dict[str, Column], others: dict[str, Array], action: Column, notes: list[str]) -> Ints:
    users, order = ranks(text["user"]), np.arange(len(action))
    shown_names = [name for name in pc.unique(action).to_pylist() if names.meaning(name) == names.Meaning.SHOWN]
    if "request" in text:
        pages: Array = ranks(text["request"])
    elif shown_names:
        pages = row_order.implied_pages(users, mask_of(pc.is_in(action, pa.array(shown_names))))
    else:
        pages = np.full(len(users), -1)
        if key := row_order.sorted_by(users, text["item"], others):
            notes.append(f"each user's rows are sorted by {key}, not by time, so they are taken in a random order")
            order = np.random.default_rng(0).permutation(order)
    return row_order.as_times(users, pages, order)


def in_canonical_order(events: Any) -> Any:
    """By time, with ties in an order that does not depend on the file's."""
    first = ["time", "user", "item", "action"]
    order = first + [name for name in events.column_names if name not in first]
    keys = [events[name].to_numpy() if name == "time" else ranks(events[name]) for name in order]
    return events.take(sorted_order(keys[::-1], len(first))).combine_chunks()
