"""What a log's actions are called, and which of them are predicted."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.errors import InputError, unknown
from slatewise.data import impression_rows, names
from slatewise.data.table import Column, Table

MOST_ACTIONS = 100
MOST_LABELS = 8


def renamed(action: Column, renames: dict[str, str]) -> Column:
    encoded = pc.dictionary_encode(action)
    renamed = [names.renamed(name, renames) for name in encoded.dictionary.to_pylist()]
    return pa.array(renamed, pa.string()).take(encoded.indices)


def not_amounts(action: Column, values: Column | None) -> dict[str, str]:
    """Other names for the actions that are only named like amounts. Live events are renamed too."""
    actions = sorted(pc.unique(action).to_pylist())
    shown = names.Meaning.SHOWN in map(names.meaning, actions)
    valued = pc.unique(action.filter(values.is_valid())).to_pylist() if shown and values is not None else []
    return {name: f"{name} event" for name in actions if names.is_measure(name) and name not in valued}


def with_interest(events: Any, notes: list[str]) -> Any:
    """Where impressions lead only to amounts, such as watch times, the larger half of those show interest."""
    actions = pc.unique(events["action"]).to_pylist()
    measures = sorted(filter(names.is_measure, actions))
    if not measures or names.Meaning.WANTED in map(names.meaning, actions):
        return events
    measured = events.filter(pc.equal(events["action"], measures[0]))
    if (middle := pc.quantile(measured["value"])[0].as_py()) is not None:
        notes.append(f"{measures[0]} of {middle:g} or more is taken as a sign of interest")
        measured = measured.filter(pc.greater_equal(measured["value"], middle))
    interest = impression_rows.named(measured, names.DEFAULT_ACTION)
    return pa.concat_tables([events, interest])


def labels_among_actions(table: Table, events: Any, chosen: list[str]) -> list[str]:
    """The actions the user named; else, where impressions are logged, the commonest that follow them."""
    counts = {row["values"]: row["counts"] for row in pc.value_counts(events["action"]).to_pylist()}
    if len(counts) > MOST_ACTIONS:
        mend = "If it does not name actions, pass --column action= to do without one"
        raise InputError(f"{table.name}: the action column has {len(counts):,} different values. {mend}.")
    outcomes: dict[str, str] = {}
    for action in sorted(counts, key=lambda action: (-counts[action], action)):
        if names.meaning(action) != names.Meaning.SHOWN:
            outcomes.setdefault(names.stem(action), action)
    for label in chosen:
        if names.stem(label) not in outcomes:
            raise unknown("action", label, outcomes.values())
    has_impressions = any(names.meaning(action) == names.Meaning.SHOWN for action in counts)
    return chosen or (list(outcomes.values())[:MOST_LABELS] if has_impressions else [])
