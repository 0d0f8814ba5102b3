"""A knowledge graph's table. A head or tail that is an item's id stands for that item."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.errors import InputError, quoted
from slatewise.data import names
from slatewise.data.cells import as_text, mask_of
from slatewise.data.table import Column, Table

PARTS = {
    "head": ("head", "subject", "source", "from"),
    "relation": ("relation", "predicate", "relationship", "property"),
    "tail": ("tail", "object", "target", "to"),
}
HEADINGS = [name + ending for usual in PARTS.values() for name in usual for ending in ("", "id")]


def no_triples() -> Any:
    return pa.table({part: pa.array([], pa.string()) for part in PARTS})


def read_triples(table: Table, logged: Column) -> tuple[Any, dict[str, Any]]:
    """`logged` holds the item of each event."""
    columns = {}
    for part, usual in PARTS.items():
        found = [name for name in table.columns if names.plain(name.partition(":")[0]).removesuffix("id") in usual]
        if not found:
            mend = "Start the file with a line that names its columns head, relation and tail"
            raise InputError(f'{table.name} has no "{part}" column among {quoted(table.columns)}. {mend}.')
        columns[part] = min(found, key=lambda name: not names.plain(name).startswith(part))
    for part, name in columns.items():
        table = table.without(mask_of(as_text(table.columns[name]).is_null()), f"no {part}")
    triples = pa.table({part: as_text(table.columns[name]) for part, name in columns.items()})
    ends = pc.unique(pa.chunked_array([*triples["head"].chunks, *triples["tail"].chunks], pa.string()))
    if not (matched := float(pc.mean(pc.is_in(logged, ends)).as_py())):
        ours, theirs = (quoted(pc.unique(column)[:3].to_pylist()) for column in (ends, logged))
        found_there = f"it holds {ours}, while the events hold {theirs}"
        raise InputError(f"No head or tail in {table.name} is an item: {found_there}. Call items by their ids.")
    summary = {"id": " or ".join([columns["head"], columns["tail"]]), "matched": matched}
    return triples, table.account() | summary | {"attributes": {}, "unusable_cells": {}}
