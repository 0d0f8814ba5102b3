"""Any file or data frame as a Table."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from slatewise.core.errors import InputError
from slatewise.data.cells import is_number
from slatewise.data.delimited import open_text, read_delimited
from slatewise.data.names import HEADINGS, plain
from slatewise.data.table import Table

Source = Any  # a path, or a pandas, Polars or Arrow frame

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
FORMATS = "CSV or TSV (also gzipped), Parquet or JSON Lines"


def read_table(
    source: Source, title: str, encoding: str = "utf-8", headings: Iterable[str] = (), whole: bool = False
) -> Table:
    """`headings` are column names the user gave. With `whole`, no row may be dropped."""
    if not isinstance(source, str | os.PathLike):
        return _from_frame(source, title)
    path = Path(source)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path of the {title}.")
    if suffix in (".xlsx", ".xls", ".ods", ".zip") or (path.is_dir() and suffix != ".parquet"):
        raise InputError(f"{path} cannot be read as it is. Give the {title} as one file of {FORMATS}.")
    try:
        if suffix in (".parquet", ".pq"):
            return _from_frame(pq.read_table(path), path.name)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return _from_json_lines(path, encoding)
        return read_delimited(path, encoding, HEADINGS | {plain(name) for name in headings}, whole)
    except LookupError:
        raise InputError(f'There is no encoding "{encoding}". Try --encoding utf-16 or cp1252.') from None
    except (UnicodeError, OSError, pa.ArrowException) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            mend = "Pass --encoding: cp1252 for Windows' Western files, utf-16 for Excel's Unicode text"
            raise InputError(f"{path.name} is not {encoding} text. {mend}.") from None
        raise InputError(f"{path.name} cannot be read: {error}. It should be {FORMATS}.") from None


def _from_frame(frame: Any, name: str) -> Table:
    try:
        arrow = _from_pandas(frame) if hasattr(frame, "select_dtypes") else pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"The {name} must be a path or a data frame with distinct column names: {error}") from None
    columns = {}
    for heading, column in zip(arrow.column_names, arrow.columns, strict=True):
        if pa.types.is_dictionary(column.type) and pa.types.is_primitive(column.type.value_type):
            column = column.cast(column.type.value_type)
        if pa.types.is_floating(getattr(column.type, "value_type", pa.null())):  # vectors, which are long
            lists = (
                column[start : start + 2_048].cast(pa.list_(pa.string())) for start in range(0, len(column), 2_048)
            )
            pieces = (piece for own in lists for piece in pc.binary_join(own, "|").cast(pa.large_string()).chunks)
            column = pa.chunked_array(list(pieces), pa.large_string())
        if column.type not in _TEXT and not (pa.types.is_primitive(column.type) or is_number(column)):
            column = pa.chunked_array([[_cell_text(cell) for cell in column.to_pylist()]], pa.string())
        columns[heading] = column.combine_chunks()
    return Table(name, columns, np.arange(len(arrow)))


def _from_pandas(frame: Any) -> Any:
    """Its object columns may mix numbers and text, and its periods and intervals mean nothing to Arrow."""
    frame = frame.copy(deep=False)
    for place, kind in enumerate(frame.dtypes):
        if kind.name.startswith(("object", "category", "period", "interval")):
            frame.isetitem(place, frame.iloc[:, place].astype(object).map(_cell_text, na_action="ignore"))
    return pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))


def _cell_text(value: Any) -> str | None:
    """A list becomes `a|b` tags."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    if isinstance(value, list | tuple | np.ndarray):
        return "|".join(str(part) for part in value)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _from_json_lines(path: Path, encoding: str) -> Table:
    # Numbers stay as written, so that long ids lose no digits.
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode
    rows, lines = [], []
    with open_text(path, encoding) as text:
        for number, line in enumerate(text, 1):
            if not line.strip():
                continue
            try:
                rows.append({**decode(line)})
            except (json.JSONDecodeError, TypeError, RecursionError):
                cause = "not a JSON object. Write one object on each line"
                raise InputError(f"{path.name}, line {number}: {cause}.") from None
            lines.append(number)
    if not rows:
        raise InputError(f"{path.name} is empty. It needs a JSON object on each line.")
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: pa.array([_cell_text(row.get(name)) for row in rows], pa.string()) for name in names}
    return Table(path.name, columns, np.array(lines, np.int64), lambda line: f"line {line}")
