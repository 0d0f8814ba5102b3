"""Items as vectors: those that the user supplied, or those that a pretrained encoder made of one column."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from slatewise.core.arrays import Arrays, Codes, Floats, Ints, as_codes, lookup, nested, within
from slatewise.core.dense import unit
from slatewise.data import names
from slatewise.data.vectors import as_vectors
from slatewise.features.pretrained import AnyEncoder, ImageEncoder, Pretrained, TextEncoder

if TYPE_CHECKING:
    from slatewise.features.past import Past


@dataclass
class Vectors:
    """An encoder's table has a row for each distinct value of the column. A supplied one has `rows`, by item."""

    column: str
    table: Floats
    rows: Codes = field(default_factory=lambda: np.zeros(0, np.int32))
    encoder: Pretrained | None = None
    queries: TextEncoder | None = None  # puts words in the same space
    unread: set[int] = field(default_factory=set)  # the values that arrived live, and could not be encoded
    _later: dict[int, Floats] = field(default_factory=dict)  # rows for the values that arrived live

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    def attribute(self, past: "Past") -> str | None:
        return next((name for name in past.item_attributes if names.plain(name) == names.plain(self.column)), None)

    def codes(self, past: "Past", items: Codes, times: Ints | None = None) -> Codes:
        """Equal for items that share a text or an image, and -1 for none."""
        own, name = lookup(self.rows, items, -1), self.attribute(past)
        if name is None:
            return own
        stated = as_codes(past.item_values(name, items, times))
        return stated if self.encoder else np.where(stated < 0, own, stated + len(self.table))

    def of(self, past: "Past", codes: Codes) -> Floats:
        """`[codes, width]`, with zeros for none."""
        vectors, stored = np.zeros((len(codes), self.width), np.float32), (codes >= 0) & (codes < len(self.table))
        vectors[stored] = self.table[codes[stored]]
        if len(live := np.flatnonzero(codes >= len(self.table))):
            self._take_in(past, sorted(set(codes[live].tolist()) - self._later.keys()))
            live = live[[code in self._later for code in codes[live].tolist()]]
            vectors[live] = np.reshape([self._later[code] for code in codes[live].tolist()], (-1, self.width))
        return vectors

    def at(self, past: "Past", items: Codes, times: Ints | None = None) -> Floats:
        return self.of(past, self.codes(past, items, times))

    def _take_in(self, past: "Past", codes: list[int]) -> None:
        """An image that cannot be read is tried again when it is next wanted, since its file may be on its way."""
        if not codes:
            return
        values = past.item_attributes[str(self.attribute(past))].domain.values.names
        cells = [values[code - len(self.table) * (not self.encoder)] for code in codes]
        made = self.encoder.encode(cells) if self.encoder else as_vectors(pa.array(cells, pa.string()), self.width)
        for code, vector in zip(codes, map(self.parsed, cells) if isinstance(made, int) else made, strict=True):
            if self.encoder and vector is not None and not vector.any():
                self.unread.add(code)
            else:
                self._later[code] = np.zeros(self.width, np.float32) if vector is None else vector
                self.unread.discard(code)

    def parsed(self, cell: str) -> Floats | None:
        vectors = as_vectors(pa.array([cell]), self.width)
        return None if isinstance(vectors, int) else vectors[0]

    def taken_apart(self) -> tuple[dict[str, Any], Arrays]:
        about: dict[str, Any] = {"column": self.column}
        arrays: Arrays = {"table": self.table, "rows": self.rows}
        for role in ("encoder", "queries"):
            if own := getattr(self, role):
                about[role] = own.model_dump()
                arrays |= nested(role, own.learned)
        return about, arrays

    @classmethod
    def put_together(cls, about: dict[str, Any], arrays: Arrays) -> "Vectors":
        encoders: dict[str, Any] = {
            role: TypeAdapter(AnyEncoder).validate_python(about[role] | {"learned": within(role, arrays)})
            for role in about.keys() - {"column"}
        }
        return cls(about["column"], arrays["table"], arrays["rows"], **encoders)


def pictures_of(past: "Past") -> Vectors | None:
    """The vectors of images: an encoder's, or else supplied ones, first those named for images."""

    def fitness(own: Vectors) -> tuple[bool, bool]:
        return isinstance(own.encoder, ImageEncoder), not names.IMAGES.isdisjoint(names.words(own.column))

    usable = [own for own in past.vectors.values() if not isinstance(own.encoder, TextEncoder)]
    return max(usable, key=fitness, default=None)


def centre_of(vectors: Floats) -> Floats:
    return np.asarray(unit(vectors).sum(axis=0) / max(vectors.any(axis=1).sum(), 1), np.float32)


def centred(vectors: Floats, centre: Floats) -> Floats:
    """A pretrained model's vectors all lean one way, which hides how they differ. Missing ones stay zeros."""
    return np.asarray(unit(unit(vectors) - centre) * vectors.any(axis=1, keepdims=True))
