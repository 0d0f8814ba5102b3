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
from slatewise.data.cells import as_flags, as_numbers, as_text, distinct_cells, numbers_if_any
from slatewise.data.table import Column, Table
from slatewise.data.times import MISSING, as_times

Kind = Literal["number", "time", "category", "tags", "text"]
NUMERIC: tuple[Kind, ...] = ("number", "time")  # a time is held as seconds since 1970

ABSURD = 1e12  # no price, rating or quantity is this large
_CATEGORY_WORDS = {"id", "code", "type", "category", "zip", "zipcode", "postcode", "tab", "store", "site"}
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w{1,9}[-/. ]\d{4}|[A-Z][a-z]+ \d\d?, \d{4})([T ].*)?$"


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
        text = pc.replace_substring_regex(text, r"\s*[,;]\s*", "|")
    return Described(kind, text)


def _kind(table: Table, name: str) -> Kind:
    column, plain = table.columns[name], names.plain(name)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return "time"
    cells = distinct_cells(column)[0].drop_null()

    def share(pattern: str) -> float:
        return float(pc.mean(pc.match_substring_regex(cells, pattern)).as_py() or 0)

    if share(_DATE) > 0.9 or (plain in names.CREATED and share(r"^(\d{10}|\d{13})$") > 0.9):
        return "time"
    if plain in names.TEXT:
        return "text"
    if plain in names.TAGS or share(r"\|") > 0.05:
        return "tags"
    if plain in names.ROLES["price"][0] and share(r"\d") > 0.5:
        return "number"
    coded = _CATEGORY_WORDS.intersection(names.words(name)[-1:]) or share(r"^0\d+$")
    if len(cells) and not coded and not isinstance(numbers_if_any(table, name), int):
        return "number"
    return "text" if share(r"\S+ \S+ \S") > 0.5 and len(cells) > len(column) / 2 else "category"
