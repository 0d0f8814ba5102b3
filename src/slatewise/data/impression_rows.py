"""Rows with label columns, as events: an impression for each row, and an action for each label that happened."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Array, Ints, Mask, count_within, group_numbers
from slatewise.core.units import HOUR
from slatewise.data.cells import is_number, mask_of
from slatewise.data.names import IMPRESSION, SCENE
from slatewise.data.table import Column
from slatewise.data.vocabulary import ranks

LONGEST_WAIT = HOUR  # between a page and a row that was stamped with the time of its click


def reveals(values: Column, happened: Mask) -> bool:
    """Whether a column's few values, or its being above zero, tell nearly every outcome, as no forecast does."""
    groups = ranks(values) + 1
    if groups.max() >= len(groups) / 10 - 1:
        if not is_number(values):
            return False
        groups = mask_of(pc.greater(values, 0)).astype(np.int32)
    rows, positives = np.bincount(groups), np.bincount(groups, happened)
    errors = np.minimum(positives, rows - positives).sum()
    return bool(len(rows) < len(groups) / 10 and errors < 0.02 * min(happened.sum(), (~happened).sum()))


def with_column(table: Any, name: str, values: Any) -> Any:
    return table.set_column(table.column_names.index(name), name, values)


def as_events(rows: Any, flags: dict[str, Mask], amounts: dict[str, Column], notes: list[str]) -> Any:
    shown_at = rows["time"].to_numpy()
    if "request" not in rows.column_names:
        users = ranks(rows["user"])
        shown_at = _page_times(users, shown_at, sum(flags.values(), np.zeros(len(rows))) > 0, notes)
        # Rows of one user, time and scene are a page. An item that stands twice was on two pages.
        moment: list[Array] = [
            users,
            shown_at,
            *(ranks(rows[name]) for name in rows.column_names if name.startswith(SCENE)),
        ]
        shown = group_numbers([*moment, ranks(rows["item"])])
        outcomes: list[Array] = [*map(ranks, amounts.values()), *flags.values()]
        order, again = np.lexsort([*outcomes, shown]), np.empty(len(rows), np.int64)
        again[order] = count_within(shown[order])
        rows = rows.append_column("request", pa.array(group_numbers([*moment, again])).cast(pa.string()))
    parts = {IMPRESSION: with_column(rows, "time", pa.array(shown_at))}
    parts |= {label: rows.filter(happened) for label, happened in flags.items()}
    return pa.concat_tables([*(named(part, name) for name, part in parts.items()), *measured(rows, amounts)])


def measured(rows: Any, amounts: dict[str, Column]) -> list[Any]:
    """For each amount, an event with that value wherever it is above zero."""
    return [named(with_column(rows, "value", own).filter(pc.greater(own, 0)), name) for name, own in amounts.items()]


def named(rows: Any, action: str) -> Any:
    return with_column(rows, "action", pa.repeat(action, len(rows)))


def _page_times(users: Array, times: Ints, acted: Mask, notes: list[str]) -> Ints:
    """When each row was shown.

    Some logs stamp a clicked row with the time of its click, so it alone seems to come just after a page, and
    that would give the label away. They show it: unclicked rows share their times, and clicked ones do not.
    """
    moments = group_numbers([times, users])
    passed_over = np.bincount(moments, ~acted)[moments]
    if acted.all() or not acted.any():
        return times
    with_unclicked, with_another = np.mean(passed_over[acted] > 0), np.mean(passed_over[~acted] > 1)
    if with_another < 0.3 or with_unclicked > with_another / 4:
        return times
    notes.append("rows with an outcome carry its time, so each is taken as shown with the page before it")
    order = moments.argsort(kind="stable")
    pages = np.empty(len(times), np.int64)
    pages[order] = order[np.maximum.accumulate(np.where(passed_over[order] > 0, np.arange(len(times)), 0))]
    return np.where((users[pages] == users) & (times - times[pages] <= LONGEST_WAIT), times[pages], times)
