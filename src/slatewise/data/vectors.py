"""Item columns that hold a vector in each cell, such as `[0.1, -0.3]`, `0.1 -0.3` or a list in Parquet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Floats
from slatewise.core.errors import InputError
from slatewise.data import names
from slatewise.data.cells import BLANKS, mask_of, share_matching
from slatewise.data.table import Column, Table

LONGEST_LIST = 4_096
AT_ONCE = 2_048  # cells
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_GAP = r"(?:\s*[|,;]\s*|\s+)"


def _bare(column: Column) -> Column:
    text = pc.utf8_trim(column.cast(pa.large_string()), "[](){} \t\r\n")
    return pc.if_else(pc.is_in(pc.utf8_lower(text), BLANKS.cast(pa.large_string())), None, text)


def _sample(column: Column) -> Column:
    return _bare(column.cast(pa.large_string()).drop_null()[:1_000])


def holds_vectors(table: Table, name: str) -> bool:
    return names.is_vector(name) and share_matching(_sample(table.columns[name]), f"^{_NUMBER}{_GAP}{_NUMBER}") > 0.5


def _usual_width(text: Column) -> int:
    return int(np.bincount(pc.list_value_length(pc.split_pattern_regex(text.drop_null(), _GAP)).to_numpy()).argmax())


def as_vectors(column: Column, width: int) -> Floats | int:
    """`[cells, width]`, with zeros for a blank; or else the first row that is no such vector."""
    text = _bare(column)
    lists, present = pc.split_pattern_regex(text, _GAP), mask_of(text.is_valid())
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    wrong = present & ((lengths != width) | ~mask_of(pc.match_substring_regex(text, f"^{_NUMBER}({_GAP}{_NUMBER})*$")))
    vectors = np.zeros((len(column), width), np.float32)
    if not wrong.any():
        vectors[present] = lists.flatten().cast(pa.float32()).to_numpy().reshape(-1, width)
        wrong = ~(np.abs(vectors) < 1e15).all(axis=1)
    return int(wrong.argmax()) if wrong.any() else vectors


def read_vectors(table: Table, name: str) -> Floats:
    """In pieces, since the text of a vector is many times its size."""
    cells, pieces = table.columns[name], []
    width = _usual_width(_sample(cells))
    if width > LONGEST_LIST:
        raise InputError(f'"{name}" in {table.name} has {width:,} numbers. Keep at most {LONGEST_LIST:,}.')
    for start in range(0, len(cells), AT_ONCE):
        if isinstance(piece := as_vectors(cells[start : start + AT_ONCE], width), int):
            mend = "Give every item the same count of finite numbers, written out in full, or leave the cell empty"
            raise table.error(start + piece, f'"{name}" is not a vector like the others. {mend}.')
        pieces.append(piece)
    return np.concatenate(pieces)
