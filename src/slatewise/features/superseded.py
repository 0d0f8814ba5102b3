"""The live log outlasts retraining, so a newer training log or table may already cover some of its entries."""

from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np

from slatewise.core.arrays import lookup
from slatewise.core.units import MINUTE
from slatewise.data.journal import Entry
from slatewise.data.names import DEFAULT_ACTION, Meaning, meaning, stem
from slatewise.features.log import Log
from slatewise.features.past import Past
from slatewise.features.updates import spelled

SAME_MOMENT = MINUTE  # a shop's export and its calls to the server stamp one event a little differently
NEARBY = 500  # of a user's events, searched for the twin of a live one


def trained_values(past: Past, role: str, body: dict[str, Any]) -> dict[str, Any]:
    """What the training table says about the attributes that a change names."""
    entities, attributes = past.entities(role)
    code, values = entities.codes([body[role]]), {}
    for given in body["attributes"]:
        if role == "item" and (own := past.vectors.get(spelled(given, past.vectors))) and not own.encoder:
            if (row := lookup(own.rows, code, -1)[0]) >= 0:
                values[given] = blake2b(own.table[row].tobytes(), digest_size=8).hexdigest()
        elif attribute := attributes.get(spelled(given, attributes)):
            encoded = attribute.at(code, np.array([past.tables_until]))
            if not np.isnan(encoded[0]):
                values[given] = attribute.domain.decode(encoded).tolist()[0]
    return values


def still_news(past: Past, entries: list[Entry]) -> list[Entry]:
    """Without the events that the training log holds, and the changes that its tables have since overtaken."""
    return [
        _not_overtaken(past, entry) if entry.kind in ("item", "user") else entry
        for entry in entries
        if entry.kind != "event" or not _in_training_log(past, entry.body)
    ]


def _not_overtaken(past: Past, change: Entry) -> Entry:
    """A change holds for as long as the table says what it said when the change was made."""
    then, now = change.body["replaces"], trained_values(past, change.kind, change.body)
    kept = {name: value for name, value in change.body["attributes"].items() if now.get(name) in (None, then.get(name))}
    return change._replace(body=change.body | {"attributes": kept})


def _in_training_log(past: Past, event: dict[str, Any]) -> bool:
    if event["time"] > past.tables_until + SAME_MOMENT or not past.timed:
        return False
    trained, until = replace(past, events=Log(past.events.base)), np.array([event["time"] + SAME_MOMENT])
    near = trained.history(past.users.codes([event["user"]]), until, limit=NEARBY)
    twins = (near.items == past.items.code(event["item"])) & (near["time"] >= event["time"] - SAME_MOMENT)
    same = {stem(event["action"])} | ({DEFAULT_ACTION} if meaning(event["action"]) == Meaning.WANTED else set())
    return any(stem(action) in same for action in past.actions.decode(near["action"][twins]))
