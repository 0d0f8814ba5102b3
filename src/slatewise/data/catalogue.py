"""Item and user tables, as statements: this id had this value from this time on."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Array, Floats, Ints, run_starts
from slatewise.core.errors import InputError, quoted
from slatewise.core.settings import DataSettings
from slatewise.core.units import ALWAYS
from slatewise.data import names
from slatewise.data.attributes import Described, Kind, describe
from slatewise.data.cells import as_text, mask_of
from slatewise.data.roles import missing
from slatewise.data.table import Column, Table
from slatewise.data.times import as_times
from slatewise.data.vectors import holds_vectors, read_vectors
from slatewise.data.vocabulary import ranks

MOST_ATTRIBUTES = 200


@dataclass(frozen=True)
class Catalogue:
    ids: Column = field(default_factory=lambda: pa.array([], pa.string()))  # those listed in the user's table
    kinds: dict[str, Kind] = field(default_factory=dict)
    statements: dict[str, Any] = field(default_factory=dict)  # Arrow, for each attribute: id, time, value
    vectors: dict[str, Floats] = field(default_factory=dict)  # by column: a row for each of the ids

    def stating(self, ids: Column, times: Ints, attributes: dict[str, Described]) -> Self:
        """With what these rows say, keeping only the rows that change a value."""
        kinds, statements = dict(self.kinds), dict(self.statements)
        for given, described in attributes.items():
            # The last price paid must not replace the price in the catalogue.
            name = f"{given} in events" if names.plain(given) in map(names.plain, self.kinds) else given
            kinds[name] = described.kind
            rows = pa.table({"id": ids, "time": times, "value": described.values}).drop_null()
            entities, values = ranks(rows["id"]), ranks(rows["value"])
            order = np.lexsort([values, rows["time"].to_numpy(), entities])
            statements[name] = rows.take(order[run_starts(entities[order], values[order])]).combine_chunks()
        return replace(self, kinds=kinds, statements=statements)


def read_catalogue(
    table: Table, role: str, event_column: str, logged: Column, settings: DataSettings
) -> tuple[Catalogue, dict[str, Any]]:
    """Read the table of a role ("item" or "user"), whose ids in the event log are `logged`."""

    usual = [table.find(event_column), *(name for tier in (*names.ROLES[role], ["id"]) for name in table.named(tier))]
    matches = {
        name: float(pc.mean(pc.is_in(logged, as_text(table.columns[name]))).as_py())
        for name in dict.fromkeys(filter(None, usual))
    }
    if not matches:
        raise missing(table, role, f'Call it "{event_column}" as in the events, "{role}" or "id"')
    key, matched = max(matches.items(), key=lambda match: match[1])
    table = table.without(mask_of(as_text(table.columns[key]).is_null()), f"no {role}")
    codes = ranks(as_text(table.columns[key]))
    first_rows = np.unique(codes, return_index=True)[1]
    times = np.full(len(table), ALWAYS)
    dated = table.named(names.CHANGED)[:1] if len(first_rows) < len(table) else []
    if dated:  # several rows for one id are its history; the earliest holds from the start
        times = as_times(table, dated[0], settings.time_format)
        earliest = np.full(len(first_rows), times.max())
        np.minimum.at(earliest, codes, times)
        times = np.where(times == earliest[codes], ALWAYS, times)
    else:
        table = table.without(~np.isin(np.arange(len(table)), first_rows), f"{role} listed before")
        times = times[: len(table)]
    ids = as_text(table.columns[key])
    if not matched:
        ours, theirs = (quoted(pc.unique(column)[:3].to_pylist()) for column in (ids, logged))
        found = f'"{key}" holds {ours}, while the events hold {theirs}'
        raise InputError(f"No {role} in {table.name} is in the events: {found}. Use the same ids in both.")
    skipped = {key, *dated, *(table.find(name) for name in settings.columns.get("ignore", ()))}
    columns = [name for name in table.columns if name not in skipped]
    vectors = {name: read_vectors(table, name) for name in columns if role == "item" and holds_vectors(table, name)}
    columns = [name for name in columns if name not in vectors]
    if len(columns) > MOST_ATTRIBUTES:
        raise InputError(f"{table.name} has {len(columns)} attributes. Keep at most {MOST_ATTRIBUTES}.")
    attributes = {names.usual(name): describe(table, name, settings.time_format) for name in columns}
    attributes = {name: column for name, column in attributes.items() if column.values.null_count < len(table)}
    distinct = pc.unique(ids)
    vectors = {name: _latest(own, pc.index_in(ids, distinct).to_numpy(), times) for name, own in vectors.items()}
    catalogue = Catalogue(distinct, vectors=vectors).stating(ids, times, attributes)
    unusable = {name: column.unusable for name, column in attributes.items() if column.unusable}
    kinds = catalogue.kinds | dict.fromkeys(vectors, "vector")
    summary = {"id": key, "attributes": kinds, "matched": matched, "unusable_cells": unusable}
    return catalogue, table.account() | summary


def _latest(vectors: Floats, entities: Array, times: Ints) -> Floats:
    """Each entity's last vector that is not blank."""
    order = np.lexsort([~times, ~vectors.any(axis=1), entities])
    return vectors[order[run_starts(entities[order])]]
