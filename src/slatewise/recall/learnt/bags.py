"""Items, users and scenes as bags of rows of an embedding table: ids, categories, tags, words and bins of numbers."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from slatewise.core.arrays import Array, Arrays, Codes, Doubles, Floats, Ints, as_codes, found_in, lookup, pair_keys
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, lengths_of, offsets_of
from slatewise.features.domain import Domain
from slatewise.features.past import Past
from slatewise.features.vectors import centred

BINS = 16
LEAST = 2  # uses, for a token to get a row
ID = "id"  # the first field

Reading = Callable[[str], tuple[Domain | None, Array]]  # from a field's name to its values; ids have no domain


def of_items(past: Past, items: Codes, times: Ints | None = None) -> Reading:
    def read(field: str) -> tuple[Domain | None, Array]:
        name = field.removeprefix("item.")
        return (
            (None, items) if field == ID else (past.item_attributes[name].domain, past.item_values(name, items, times))
        )

    return read


def of_requests(past: Past, users: Codes, times: Ints, scene: Callable[[str], Doubles]) -> Reading:
    def read(field: str) -> tuple[Domain | None, Array]:
        owner, _, name = field.partition(".")
        if owner == "scene":
            return past.scene[name], scene(name)
        return (past.user_attributes[name].domain, past.user_values(name, users, times)) if name else (None, users)

    return read


def _tokens(domain: Domain | None, values: Array, cuts: Doubles) -> Sparse:
    if domain and not domain.numeric:
        return domain.members().rows(as_codes(values))
    codes = np.where(np.isnan(values), -1, cuts.searchsorted(values)) if domain else values
    return Sparse.of(offsets_of(codes >= 0), codes[codes >= 0])


class Lexicon(NamedTuple):
    """A token's row is its place among the keys, so those of ids come first."""

    fields: Array  # their names
    keys: Ints  # pairs of a field's number and a token, sorted
    cuts: Doubles  # [fields, BINS - 1]

    @classmethod
    def fit(cls, fields: Sequence[str], read: Reading, ids: Codes) -> "Lexicon":
        """Only these `ids` get rows."""
        keys, cuts = [np.unique(ids).astype(np.int64)], np.zeros((1 + len(fields), BINS - 1))
        for number, (domain, values) in enumerate(map(read, fields), 1):
            if domain and domain.numeric and len(finite := values[np.isfinite(values)]):
                cuts[number] = np.quantile(finite, np.arange(1, BINS) / BINS)
            common = np.flatnonzero(np.bincount(_tokens(domain, values, cuts[number]).indices) >= LEAST)
            keys.append(pair_keys(np.full(len(common), number), common))
        return cls(np.array([ID, *fields]), np.concatenate(keys), cuts)

    @property
    def ids(self) -> int:
        """How many rows are of ids."""
        return int(self.keys.searchsorted(1 << 32))

    def apart(self, read: Reading) -> list[Sparse]:
        """For each field, a bag for each thing that is read. A bag has about unit length."""
        bags = []
        for number, field in enumerate(self.fields.tolist()):
            tokens = _tokens(*read(field), self.cuts[number])
            rows = found_in(self.keys, (number << 32) + tokens.indices.astype(np.int64))
            known = Candidates(*Sparse.of(tokens.offsets, rows)).where(rows >= 0)
            bags.append(Sparse.of(known.offsets, known.items, known.lengths[known.owners] ** -0.5))
        return bags


def interleaved(fields: Sequence[Sparse]) -> Sparse:
    """With the first thing's bags first, then the second's."""
    count = len(fields[0].offsets) - 1
    return Sparse.joined(fields).rows(np.arange(len(fields) * count).reshape(len(fields), count).T.ravel())


class Description(NamedTuple):
    """How a channel reads an item."""

    lexicon: Lexicon
    layout: Ints  # whether the fields stay apart, and how many of the first text's words follow them, one by one
    columns: Array  # that have vectors
    centre: Floats  # of those, side by side

    @classmethod
    def named(cls, arrays: Arrays) -> "Description":
        return cls(Lexicon(*(arrays[name] for name in Lexicon._fields)), *(arrays[name] for name in cls._fields[1:]))

    def arrays(self) -> Arrays:
        return self.lexicon._asdict() | {name: getattr(self, name) for name in self._fields[1:]}

    @property
    def attributes(self) -> list[str]:
        return [name.removeprefix("item.") for name in self.lexicon.fields[1:].tolist()]

    @property
    def bags_each(self) -> int:
        apart, words = self.layout.tolist()
        return int((len(self.lexicon.fields) if apart else 1) + words)

    def bags(self, past: Past, items: Codes, times: Ints | None = None) -> Sparse:
        fields, (apart, count) = self.lexicon.apart(of_items(past, items, times)), self.layout.tolist()
        words = []
        if count:
            kinds = [past.item_attributes[name].domain.kind for name in self.attributes]
            text = fields.pop(1 + kinds.index("text"))
            for place in range(count):
                held = lengths_of(text.offsets) > place
                words.append(Sparse.of(offsets_of(held), lookup(text.indices, text.offsets[:-1][held] + place, 0)))
        return interleaved([*(fields if apart else [reduce(Sparse.beside, fields)]), *words])

    def dense(self, past: Past, items: Codes, times: Ints | None = None) -> Floats:
        """`[items, numbers]`."""
        parts, start = [np.zeros((len(items), 0), np.float32)], 0
        for name in self.columns.tolist():
            vectors = past.vectors[name].at(past, items, times)
            parts.append(centred(vectors, self.centre[start : (start := start + vectors.shape[1])]))
        return np.concatenate(parts, axis=1)
