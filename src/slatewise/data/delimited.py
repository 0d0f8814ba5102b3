"""CSV and its relatives. Every cell is read as text, because inference would merge `007` with `7`."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from slatewise.core.errors import InputError, quoted
from slatewise.data.names import plain
from slatewise.data.table import Table

DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # lines
MOST_MALFORMED = 0.1  # beyond this share of rows, the file is not what its header says
BLOCK = 1 << 24  # bytes; also the longest row


def _open_bytes(path: Path) -> Any:
    return pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else "detect")


def open_text(path: Path, encoding: str) -> TextIO:
    """The file's text, decompressed if its name says so."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    return io.TextIOWrapper(_open_bytes(path), codec, newline="")


@dataclass(frozen=True)
class Layout:
    """Where a file's header is, and what separates its cells."""

    path: Path
    encoding: str
    delimiter: str
    header_line: int
    header: list[str]

    def records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row with its first line's number. Slow: it serves only to name a line."""
        csv.field_size_limit(max(BLOCK, csv.field_size_limit()))
        with open_text(self.path, self.encoding) as text:
            reader = csv.reader(islice(text, self.header_line, None), delimiter=self.delimiter, strict=strict)
            line = self.header_line + 1
            try:
                for cells in reader:
                    yield line, cells
                    line = self.header_line + reader.line_num + 1
            except csv.Error:
                cause = "a quotation mark opens a cell and is not closed. Close it, or remove it"
                raise InputError(f"{self.path.name}, line {line}: {cause}.") from None

    def locate(self, row: int) -> str:
        lines = (line for line, cells in self.records() if len(cells) == len(self.header))
        return f"line {next(islice(lines, row, None))}"

    def malformed(self, strict: bool) -> list[int]:
        """The lines that hold something, but not a cell for each column."""
        rows = self.records(strict)
        return [line for line, cells in rows if len(cells) != len(self.header) and "".join(cells).strip()]


def find_layout(path: Path, encoding: str, headings: Collection[str]) -> Layout:
    """The header is the line that, under some delimiter, holds the most familiar names."""
    with open_text(path, encoding) as text:
        lines = list(islice(iter(lambda: text.readline(100_000), ""), HEADER_WITHIN))
    if any("\0" in line for line in lines):
        raise UnicodeError
    options = [
        Layout(path, encoding, delimiter, number, [cell.strip() for cell in cells])
        for number, line in enumerate(lines, 1)
        if line.strip(" \r\n" + DELIMITERS)
        for delimiter in DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    if not options:
        raise InputError(f"{path.name} is empty. It needs a line of column names, then rows.")

    def likelihood(layout: Layout) -> tuple[int, int, int]:
        familiar = {plain(cell) for cell in layout.header if plain(cell) in headings}
        return len(familiar), -layout.header_line, len(layout.header)

    best = max(options, key=likelihood)
    if not likelihood(best)[0] and any(cell.isdigit() for cell in best.header):
        raise InputError(f'{path.name} starts with data. Add a first line of column names, such as "user,item".')
    return best


def read_delimited(path: Path, encoding: str, headings: Collection[str], whole: bool) -> Table:
    """Read the file. With `whole`, a malformed row is an error; otherwise a few are dropped and named."""
    layout = find_layout(path, encoding, headings)
    names = [name or f"column {number}" for number, name in enumerate(layout.header, 1)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path.name} has more than one column named {quoted(twice)}. Rename one.")
    cells, suspect = _cells(layout, names)
    malformed = []
    if suspect or any(pc.any(pc.match_substring(column, "\n")).as_py() for column in cells.columns):
        # An unclosed quotation mark swallows the following rows into one cell, which only a strict pass sees.
        multiline = any("\n" in cell or "\r" in cell for _, row in layout.records() for cell in row)
        malformed = layout.malformed(strict=multiline)
    dropped = {}
    if malformed:
        lines = f"line{'s' * (len(malformed) > 1)} {', '.join(map(str, malformed[:5]))}"
        lines += " and more" * (len(malformed) > 5)
        if whole or len(malformed) > max(1, MOST_MALFORMED * len(cells)):
            mend = f'Give every row one cell for each column, and quote cells that hold "{layout.delimiter}"'
            raise InputError(f"{path.name}, {lines}: not the {len(names)} cells of the header. {mend}.")
        dropped[f"not {len(names)} cells ({lines})"] = len(malformed)
    columns = {name: _trimmed(cells[name]).combine_chunks() for name in names}
    table = Table(path.name, columns, np.arange(len(cells)), layout.locate, dropped, layout.delimiter == ";")
    table = table.without(_rows_equal(table, [""] * len(names)), None)
    return table.without(_rows_equal(table, layout.header), "the header again") if len(names) > 1 else table


def _cells(layout: Layout, names: list[str]) -> tuple[Any, bool]:
    """The well-formed rows, and whether there were others."""
    skipped = []

    def skip(row: Any) -> str:
        skipped.append(row.number)
        return "skip"

    if next(layout.records(), None) is None:
        return pa.table({name: pa.array([], pa.string()) for name in names}), False
    cells = arrow_csv.read_csv(
        _open_bytes(layout.path),
        arrow_csv.ReadOptions(
            use_threads=False,
            block_size=BLOCK,
            skip_rows=layout.header_line,
            column_names=names,
            encoding=layout.encoding.removesuffix("-sig"),
        ),
        arrow_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=skip),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return cells, bool(skipped)


def _trimmed(column: Any) -> Any:
    if pc.any(pc.starts_with(column, ' "')).as_py():  # after a space, the parser takes quotes as text
        column = pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1")
    return pc.utf8_trim_whitespace(column)


def _rows_equal(table: Table, row: list[str]) -> Any:
    same = (pc.equal(column, cell) for column, cell in zip(table.columns.values(), row, strict=True))
    return np.logical_and.reduce([mask.to_numpy(zero_copy_only=False) for mask in same])
