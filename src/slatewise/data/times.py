"""Cells as times. A time with no zone is taken as UTC."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Doubles, Ints, Mask
from slatewise.core.errors import InputError
from slatewise.core.units import ALWAYS, DAY, SECOND
from slatewise.data.cells import distinct_cells, is_number, mask_of, numbers_if_any, share_matching
from slatewise.data.names import words
from slatewise.data.table import Column, Table

MISSING = ALWAYS
EARLIEST, LATEST = -62_135_596_800 * SECOND, 253_402_300_799 * SECOND  # the years 1 and 9999
SPREADSHEET_DAYS = (32_874, 73_051)  # 1990 to 2100, as spreadsheets count days
SPREADSHEET_EPOCH = 25_569

_SIZES, _SCALES = np.array([1e11, 1e14, 1e17]), np.array([1e6, 1e3, 1, 1e-3])
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w{1,9}[-/. ]\d{4}|[A-Z][a-z]+ \d\d?, \d{4})([T ].*)?$"
_NUMBER = r"^-?(\d+|\d{1,3}([ ,.]\d{3})+)([.,]\d+)?([eE]\+?\d+)?$"
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?)?$"
_EPOCH = r"^1\d{9}(\d{3})?(\.\d+)?$"
_WHOLE_DAYS = {"day", "date", "week", "month", "year"}
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%A %B %d %Y")
_DAY_FIRST = ("%d %m %y", "%d %m %Y")
_MONTH_FIRST = ("%m %d %y", "%m %d %Y")


def from_numbers(numbers: Doubles) -> Ints:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, each told by its size."""
    scaled = np.rint(numbers * _SCALES[_SIZES.searchsorted(np.abs(numbers), "right")])
    return np.where((scaled >= EARLIEST) & (scaled <= LATEST), scaled, MISSING).astype(np.int64)


def as_times(table: Table, name: str, time_format: str | None = None) -> Ints:
    """The column in microseconds, with MISSING for blanks."""
    column = table.columns[name]
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        stamps = column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
        return np.asarray(stamps.cast(pa.int64()).fill_null(MISSING), np.int64)
    cells, rows = distinct_cells(column)
    present = mask_of(cells.is_valid())
    if time_format:
        times = _parse(cells, "try_strptime(cell, ?)", time_format)
    elif share_matching(cells, _COMPACT) == 1:
        times = _parse(cells, "try_strptime(rpad(if(len(cell) = 6, cell || '01', cell), 14, '0'), '%Y%m%d%H%M%S')")
    elif is_number(column) or share_matching(cells, _NUMBER) > 0.5:
        return _counted(table, name)
    else:
        times = _written(table, cells, rows)
    _refuse(table, name, (present & (times == MISSING))[rows])
    return np.asarray(times[rows], np.int64)


def holds_dates(column: Column) -> bool:
    """Whether the cells are dates by their type, or nearly all look like dates."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return True
    return not is_number(column) and share_matching(distinct_cells(column)[0], _DATE) > 0.9


def holds_epochs(column: Column) -> bool:
    """Whether the cells could be seconds or milliseconds since 1970, in this century."""
    return share_matching(distinct_cells(column[:10_000])[0], _EPOCH) > 0.9


def is_small_numbers(column: Column) -> bool:
    return share_matching(distinct_cells(column[:10_000])[0], r"^\d{1,7}([.,]\d*)?$") == 1


def is_clock_only(column: Column) -> bool:
    """Whether the cells are times of day with no date."""
    if is_number(column):
        return False
    return share_matching(distinct_cells(column[:1000])[0], r"(?i)^\d{1,2}:\d\d(:[\d.]+)?( ?[ap]m)?$") == 1


def _refuse(table: Table, name: str, unread: Mask) -> None:
    if unread.any():
        row = int(unread.argmax())
        mend = 'Correct it, or pass --time-format, such as "%d/%m/%Y %H:%M"'
        raise table.error(row, f'"{table.columns[name][row]}" in "{name}" is not a time. {mend}.')


def _counted(table: Table, name: str) -> Ints:
    numbers = numbers_if_any(table, name)
    if isinstance(numbers, int):
        _refuse(table, name, np.arange(len(table)) == numbers)
    numbers = np.asarray(numbers)
    present = ~np.isnan(numbers)
    first, last = SPREADSHEET_DAYS
    if ((numbers[present] >= first) & (numbers[present] <= last)).all():
        numbers = np.round((numbers - SPREADSHEET_EPOCH) * (DAY / SECOND))
    elif _WHOLE_DAYS.intersection(words(name)) and (np.abs(numbers[present]) < first).all():
        numbers = numbers * (DAY / SECOND)
    times = from_numbers(numbers)
    _refuse(table, name, present & (times == MISSING))
    return times


def _written(table: Table, cells: Column, rows: Ints) -> Ints:
    """ISO 8601 where it fits; otherwise the one order of day and month that fits every cell."""
    iso = pc.replace_substring_regex(cells, r" ([+-]\d\d:?\d\d)$", r"\1")
    times = _parse(iso, r"if(regexp_matches(cell, '^\d{4}'), try_cast(cell AS TIMESTAMPTZ), NULL)")
    unread = np.flatnonzero((times == MISSING) & mask_of(cells.is_valid()))
    if not len(unread):
        return times
    spaced = pc.replace_substring_regex(cells.take(unread), r"^(\w+)[-/., ]+(\w+)[-/., ]+(\w+),?", r"\1 \2 \3")
    spaced = pc.replace_substring_regex(spaced, r",| (UTC|GMT)$", "")

    def under(dates: tuple[str, ...]) -> Ints:
        formats = [date + clock for date in (*dates, "%Y %m %d", *_NAMED_MONTHS) for clock in _CLOCKS]
        return _parse(spaced, "try_strptime(cell, ?)", formats)

    day_first, month_first = under(_DAY_FIRST), under(_MONTH_FIRST)
    if (day_first != MISSING).all() and (month_first != MISSING).all() and (day_first != month_first).any():
        cell = int(unread[(day_first != month_first).argmax()])
        mend = 'Pass --time-format, such as "%d/%m/%Y" or "%m/%d/%Y %H:%M"'
        raise table.error(int((rows == cell).argmax()), f'"{cells[cell]}" may be day or month first. {mend}.')
    times[unread] = max(day_first, month_first, key=lambda read: np.count_nonzero(read != MISSING))
    return times


@cache
def _engine() -> Any:
    import duckdb  # only text that holds dates needs it, and a server never does

    engine = duckdb.connect(config={"autoinstall_known_extensions": False})
    engine.execute("SET GLOBAL TimeZone = 'UTC'")
    return engine


def _parse(cells: Column, expression: str, *arguments: object) -> Ints:
    import duckdb

    with _engine().cursor() as cursor:
        cursor.register("cells", pa.table({"cell": cells}))
        query = f"SELECT coalesce(epoch_us({expression}), {MISSING}) AS time FROM cells"
        try:
            times = cursor.execute(query, arguments).fetchnumpy()["time"]
        except duckdb.Error as error:
            raise InputError(f"--time-format is not usable: {str(error).splitlines()[0]}") from None
    return np.where((times >= EARLIEST) & (times <= LATEST), times, MISSING)
