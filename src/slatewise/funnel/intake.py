"""Checking live events and changes against the model, and making them entries for its journal."""

import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from slatewise.core.errors import InputError
from slatewise.core.units import DAY, spoken, wall_time
from slatewise.data.catalogue import MOST_ATTRIBUTES
from slatewise.data.journal import Entry
from slatewise.data.live import Change, Event
from slatewise.data.names import plain, renamed
from slatewise.features.domain import Domain
from slatewise.features.past import Past
from slatewise.features.pretrained import ImageEncoder
from slatewise.features.superseded import trained_values
from slatewise.features.updates import kind_of, spelled
from slatewise.features.vectors import Vectors

MOST_ACTIONS = 1_000  # distinct names; more means that something else is being sent as the action


def _ids(count: int) -> list[str]:
    """Ids for entries that bring none. They rise with time, which keeps the journal's index compact."""
    start = f"~{time.time_ns():x}{secrets.token_hex(4)}"
    return [f"{start}{number:x}" for number in range(count)]


def erasure_of(user: str) -> Entry:
    return Entry(_ids(1)[0], "erasure", {"user": user, "time": wall_time()})


def check_no_paths(changes: Sequence[Change], past: Past) -> None:
    """An image encoder opens the file that a cell names, so over HTTP such a cell can only stay as it is."""
    for column in (name for name, own in past.vectors.items() if isinstance(own.encoder, ImageEncoder)):
        known = past.item_attributes[column].domain.values
        for number, change in enumerate(changes):
            for given, value in (change.model_extra or {}).items():
                if value and plain(given) == plain(column) and known.code(str(value)) < 0:
                    mend = "Leave it out, and set it with update_items in Python on the server's machine"
                    raise InputError(f"{number}.{given}: no file that is named over HTTP is opened. {mend}.")


def _check(values: Mapping[str, Any], domains: Mapping[str, Domain], place: str) -> None:
    for given, value in values.items():
        if domain := domains.get(spelled(given, domains)):
            try:
                domain.encode(value)
            except ValueError:
                raise InputError(f"{place}.{given}: this holds a {domain.kind}. Send one, or null.") from None


def _check_vectors(values: Mapping[str, Any], known: Mapping[str, Vectors], place: str) -> None:
    for given, value in values.items():
        own, cell = known.get(spelled(given, known)), "|".join(map(str, value)) if isinstance(value, list) else value
        if own and not own.encoder and value is not None and own.parsed(str(cell)) is None:
            raise InputError(f"{place}.{given}: this holds a vector. Send a list of {own.width} numbers.")


def event_entries(events: Sequence[Event], past: Past, renames: Mapping[str, str]) -> list[Entry]:
    """No event is later than its arrival: one fast clock would otherwise put "now" ahead for everyone."""
    now = arrived = wall_time()
    simulated = past.trained_until > now  # a log that ends in the future has only its own events to go by
    now = past.now if simulated else now
    if len({event.action for event in events}.union(past.actions.names)) > MOST_ACTIONS:
        raise InputError(f"action: a model takes at most {MOST_ACTIONS:,} different ones. Use names such as click.")
    entries = []
    for number, (event, made_up) in enumerate(zip(events, _ids(len(events)), strict=True)):
        stated = now + number if event.time is None else event.time
        if stated > now + DAY:
            raise InputError(f"{number}.time: {spoken(stated)} is in the future. Correct it, or leave it out.")
        _check(event.context or {}, past.scene, f"{number}.context")
        body = event.model_dump(exclude_none=True, exclude={"id"}) | {"action": renamed(event.action, renames)}
        body["time"] = stated if simulated else min(stated, now + number)
        body["arrived"] = arrived
        entries.append(Entry(f"={event.id}" if event.id else made_up, "event", body))
    return entries


def change_entries(changes: Sequence[Change], role: Literal["item", "user"], past: Past) -> list[Entry]:
    domains = {name: attribute.domain for name, attribute in past.entities(role)[1].items()}
    entries, most, now = [], max(MOST_ATTRIBUTES, len(domains)), wall_time()
    for number, (change, made_up) in enumerate(zip(changes, _ids(len(changes)), strict=True)):
        values = change.model_dump(exclude_unset=True, exclude={str(role)})
        for given, value in values.items():
            if value is not None and (name := spelled(given, domains)) not in domains:
                domains[name] = Domain(kind_of(name, value))
            if len(domains) > most:
                raise InputError(f"{role}s can have at most {MOST_ATTRIBUTES} attributes. Send fewer new names.")
        _check(values, domains, str(number))
        _check_vectors(values, past.vectors if role == "item" else {}, str(number))
        body = {role: getattr(change, role), "time": now, "attributes": values}
        entries.append(Entry(made_up, role, body | {"replaces": trained_values(past, role, body)}))
    return entries
