"""The values that an attribute can take. In arrays each is one float: the number itself, or a code."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from slatewise.core.arrays import Array, Doubles, as_codes
from slatewise.core.ragged import Sparse, lengths_of, offsets_of
from slatewise.core.units import SECOND
from slatewise.data.attributes import NUMERIC, TAG_COMMAS, Kind
from slatewise.data.live import as_time
from slatewise.data.table import Column
from slatewise.data.vocabulary import Vocabulary

MOST_TOKENS = 50  # of one value; the start of a long description says enough

# Chinese and Japanese are written without spaces, so each character is a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]{2,}")


class Domain:
    def __init__(self, kind: Kind, values: Vocabulary | None = None) -> None:
        self.kind = kind
        self.values = values or Vocabulary()
        self.tokens = Vocabulary()
        self._members = Sparse.empty(0)

    @property
    def numeric(self) -> bool:
        return self.kind in NUMERIC

    def encode_column(self, column: Column) -> Doubles:
        if self.numeric:
            return np.array(column.to_numpy(zero_copy_only=False), np.float64)
        codes = self.values.encode(column)
        for spelt in (r"\1", r"\1.0") if (codes < 0).sum() > column.null_count else ():
            # One blank makes pandas write a whole column of codes as 3.0.
            respelt = pc.replace_substring_regex(column, r"^(-?\d+)(\.0)?$", spelt)
            codes = np.where(codes < 0, self.values.encode(respelt), codes)
        return np.where(codes < 0, np.nan, codes)

    def encode(self, value: Any, add: bool = False) -> float:
        """A JSON value as a float: NaN for none, -1 for an unseen category. ValueError if it cannot be one."""
        if value is None or value == "":
            return np.nan
        if self.kind == "time":
            return as_time(value) / SECOND
        if self.kind == "number":
            if isinstance(value, list) or not np.isfinite(number := float(value)):
                raise ValueError("not a number")
            return number
        text = "|".join(map(_text, value)) if isinstance(value, list) else _text(value)
        if self.kind == "tags" and isinstance(value, str) and "|" not in text and self.values.code(text) < 0:
            text = re.sub(TAG_COMMAS, "|", text)
        return self.values.add(text) if add else self.values.code(text)

    def decode(self, encoded: Array) -> Array:
        """Numbers as they are; anything else as text, with "" for none."""
        if self.numeric:
            return encoded
        names = self.values.names
        return np.array([names[code] if code >= 0 else "" for code in as_codes(encoded).tolist()], object)

    def members(self) -> Sparse:
        """The tokens of each value (its tags, its words, or the category itself), sharing a weight of 1."""
        known = self._members
        fresh = self.values.names[len(known.offsets) - 1 :]
        if fresh:
            lists = [[self.tokens.add(token) for token in self._split(value)] for value in fresh]
            offsets = offsets_of(np.array([len(tokens) for tokens in lists]))
            lengths = lengths_of(offsets)
            self._members = Sparse.of(
                np.concatenate([known.offsets, known.offsets[-1] + offsets[1:]]),
                np.concatenate([known.indices, [token for tokens in lists for token in tokens]]),
                np.concatenate([known.values, 1 / lengths.repeat(lengths)]),
            )
        return self._members

    def _split(self, value: str) -> list[str]:
        if self.kind == "category":
            return [value]
        parts = _WORD.findall(value.casefold()) if self.kind == "text" else map(str.strip, value.split("|"))
        return list(dict.fromkeys(filter(None, parts)))[:MOST_TOKENS]


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
