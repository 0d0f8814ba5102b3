"""Cells as text, numbers and yes-or-no flags."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Doubles, Mask
from slatewise.data.table import Column, Table

BLANKS = pa.array(
    ["", "na", "n/a", "#n/a", "#div/0!", "#value!", "#ref!", "nan", "nat", "null", "none", "\\n", "-", "?"]
)
YES = ("1", "true", "yes", "y", "t")
NO = ("0", "-1", "false", "no", "n", "f")

_EXPONENT = r"(e[+-]?\d+)?"
_DECIMAL_POINT = rf"^[+-]?(inf(inity)?|((\d+|[1-9]\d{{0,2}}(,\d{{3}})+)(\.\d*)?|\.\d+){_EXPONENT})$"
_DECIMAL_COMMA = rf"^[+-]?(inf(inity)?|((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT})$"


def mask_of(column: Column) -> Mask:
    return np.asarray(column.fill_null(False).to_numpy(zero_copy_only=False), np.bool_)


def is_number(column: Column) -> bool:
    kind = column.type
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def as_text(column: Column) -> Column:
    """Text, with null for an empty cell. The integer 7, the float 7.0 and the text "7" come out equal."""
    if pa.types.is_floating(column.type):
        values = column.to_numpy(zero_copy_only=False)
        whole = (values == np.floor(values)) & (np.abs(values) < 2**63)
        integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(whole, integers, pa.array(values, from_pandas=True).cast(pa.string()))
    text = column.cast(pa.string())
    return pc.if_else(pc.is_in(text, pa.array(["", "\\N"])), None, text)


def distinct_cells(column: Column) -> tuple[Column, Any]:
    """The distinct cells, trimmed and with null for the spellings of nothing, and each row's index in them."""
    encoded = pc.dictionary_encode(as_text(column).fill_null(""))
    cells = pc.utf8_trim_whitespace(encoded.dictionary)
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), BLANKS), None, cells), encoded.indices.to_numpy()


def blank_cells(column: Column) -> Mask:
    cells, rows = distinct_cells(column)
    return np.asarray(mask_of(cells.is_null())[rows])


def share_matching(cells: Column, pattern: str) -> float:
    """Of the cells that are not null; 0 if all are."""
    return float(pc.mean(pc.match_substring_regex(cells, pattern)).as_py() or 0)


def numbers_if_any(table: Table, name: str) -> Doubles | int:
    """The column as numbers with NaN for blanks, or else the first row that is not a number."""
    column = table.columns[name]
    if is_number(column):
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), np.float64)
    written, rows = distinct_cells(column)
    cells = pc.replace_substring_regex(pc.utf8_lower(written), r"[\p{Sc}\x{a0}\x{202f}%' ]", "")
    cells = pc.replace_substring_regex(cells, r"^(?:\((.*)\)|\x{2212}(.*)|(.*\d)-)$", r"-\1\2\3")
    blank = mask_of(cells.is_null())
    point, comma = (
        mask_of(pc.match_substring_regex(cells, pattern)) | blank for pattern in (_DECIMAL_POINT, _DECIMAL_COMMA)
    )
    if not point.all() and not comma.all():
        return int((~max(point, comma, key=np.count_nonzero))[rows].argmax())
    if point.all() and comma.all():
        # Only cells such as 1,234 or 1.234 are left to tell the decimal mark by.
        doubtful = mask_of(pc.match_substring(cells, "." if table.semicolons else ","))
        if doubtful.any():
            cause = "may have a decimal mark or a thousands separator. Save it without thousands separators"
            cell = written[int(doubtful.argmax())]
            raise table.error(int(doubtful[rows].argmax()), f'"{cell}" in "{name}" {cause}.')
    if comma.all() and (table.semicolons or not point.all()):
        cells = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    numbers = pc.replace_substring_regex(cells, r"^\+|,", "").cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False)[rows], np.float64)


def as_numbers(table: Table, name: str) -> Doubles:
    numbers = numbers_if_any(table, name)
    if isinstance(numbers, int):
        cell = table.columns[name][numbers]
        mend = f"Correct it; or, in training, leave the column out with --column ignore={name}"
        raise table.error(numbers, f'"{cell}" in "{name}" is not a number. {mend}.')
    return numbers


def _flag_cells(column: Column) -> tuple[Column, Any]:
    cells, rows = distinct_cells(column)
    return pc.replace_substring_regex(pc.utf8_lower(cells), r"[.,]0+$", ""), rows


def as_flags(table: Table, name: str, mend: str = "Write 1 or 0") -> Doubles:
    """The column as 1, 0, and NaN for blanks."""
    cells, rows = _flag_cells(table.columns[name])
    yes, no = (mask_of(pc.is_in(cells, pa.array(spellings))) for spellings in (YES, NO))
    if (other := ~(yes | no | mask_of(cells.is_null()))).any():
        row = int(other[rows].argmax())
        raise table.error(row, f'"{table.columns[name][row]}" in "{name}" is neither yes nor no. {mend}.')
    return np.asarray(np.select([yes, no], [1.0, 0.0], np.nan)[rows], np.float64)


def is_mostly_flags(column: Column) -> bool:
    """Judged on most rows, so that one stray cell is reported rather than changing what the column means."""
    cells, rows = _flag_cells(column)
    flags, present = mask_of(pc.is_in(cells, pa.array(YES + NO))), mask_of(cells.is_valid())
    return bool(flags[rows].sum() > present[rows].sum() / 2)


def as_outcomes(table: Table, name: str) -> Mask:
    """Where a label happened. It holds flags, or counts that are mostly 0 or 1; a blank is a no."""
    counts = numbers_if_any(table, name)
    counted = not isinstance(counts, int) and is_mostly_flags(table.columns[name])
    mend = f'Write 1 or 0; or, to predict an amount, name the column like "{name}_amount" or "watch_time"'
    return np.asarray(counts if counted else as_flags(table, name, mend)) > 0
