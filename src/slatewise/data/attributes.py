"""Columns that describe an item, a user or a scene, and the kind of value each holds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Doubles
from slatewise.core.errors import InputError
from slatewise.core.units import SECOND
from slatewise.data import names
from slatewise.data.cells import (
    as_flags,
    as_numbers,
    as_text,
    distinct_cells,
    is_number,
    numbers_if_any,
    share_matching,
)
from slatewise.data.table import Column, Table
from slatewise.data.times import MISSING, as_times, holds_dates

Kind = Literal["number", "time", "category", "tags", "text"]
NUMERIC: tuple[Kind, ...] = ("number", "time")  # a time is held as seconds since 1970

ABSURD = 1e12  # no price, rating or quantity is this large
TAG_COMMAS = r"\s*[,;]\s*"  # what separates tags where there are no bars
_CATEGORY_WORDS = {"id", "code", "type", "category", "zip", "zipcode", "postcode", "tab", "store", "site"}


@dataclass(frozen=True)
class Described:
    """A column in its clean form: floats with null for numbers and times, text for the rest."""

    kind: Kind
    values: Column
    unusable: int = 0  # cells that held an infinite or absurd number, and now hold none


def sane(numbers: Doubles, limit: float = np.inf) -> Described:
    unusable = np.abs(numbers) >= limit
    return Described("number", pa.array(numbers, mask=unusable | np.isnan(numbers)), int(unusable.sum()))


def describe(table: Table, name: str, time_format: str | None = None, kind: Kind | None = None) -> Described:
    """Read a column as the given kind, or as the kind that its name and cells suggest."""
    column, plain = table.columns[name], names.plain(name)
    if plain == "hidden":
        return sane(as_flags(table, name))
    kind = kind or _kind(table, name)
    if kind == "number" and _is_true_or_false(column):
        return sane(as_flags(table, name))
    if kind == "number":
        return sane(as_numbers(table, name), ABSURD if plain in names.ROLES["price"][0] else np.inf)
    if kind == "time":
        try:
            times = as_times(table, name)
        except InputError:
            if not time_format:
                raise
            times = as_times(table, name, time_format)
        return Described("time", pa.array(times / SECOND, mask=times == MISSING))
    text = as_text(column)
    if kind == "tags" and not pc.any(pc.match_substring(text, "|")).as_py():
        text = pc.replace_substring_regex(text, TAG_COMMAS, "|")
    return Described(kind, text)


def feature_kind(table: Table, name: str) -> Kind:
    """For a column of lone rows, whose text has no affinity to feed, and where a stray word must not cost a number."""
    if (kind := _kind(table, name)) not in ("text", "category"):
        return kind
    cells = distinct_cells(table.columns[name])[0].drop_null()
    numbers = share_matching(cells, r"^-?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?$")
    coded = _CATEGORY_WORDS.intersection(names.words(name)[-1:])
    return "number" if len(cells) > 20 and numbers > 0.95 and not coded else "category"


def _is_true_or_false(column: Column) -> bool:
    return not is_number(column) and share_matching(distinct_cells(column)[0], "(?i)^(true|false)$") == 1


def _kind(table: Table, name: str) -> Kind:
    column, plain = table.columns[name], names.plain(name)
    cells = distinct_cells(column)[0].drop_null()
    if holds_dates(column) or (
        plain in names.CREATED and share_matching(cells, r"^(\d{5}|\d{8}|\d{10}|\d{13})$") > 0.9
    ):
        return "time"
    if plain in names.TEXT:
        return "text"
    if plain in names.TAGS or share_matching(cells, r"\|") > 0.05:
        return "tags"
    if _is_true_or_false(column) or (plain in names.ROLES["price"][0] and share_matching(cells, r"\d") > 0.5):
        return "number"
    coded = _CATEGORY_WORDS.intersection(names.words(name)[-1:]) or share_matching(cells, r"^0\d+$")
    if len(cells) and not coded and not isinstance(numbers_if_any(table, name), int):
        return "number"
    return "text" if share_matching(cells, r"\S+ \S+ \S") > 0.5 and len(cells) > len(column) / 2 else "category"
