"""Checking live events and changes against the model, and making them entries for its journal."""

import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from slatewise.core.errors import InputError
from slatewise.core.units import DAY, spoken
from slatewise.data.catalogue import MOST_ATTRIBUTES
from slatewise.data.journal import Entry
from slatewise.data.live import Change, Event
from slatewise.data.names import plain
from slatewise.features.domain import Domain
from slatewise.features.past import Past
from slatewise.features.updates import spelled

MOST_ACTIONS = 1_000  # distinct names; more means that something else is being sent as the action


def _ids(count: int) -> list[str]:
    """Ids for entries that bring none. They rise with time, which keeps the journal's index compact."""
    start = f"~{time.time_ns():x}{secrets.token_hex(4)}"
    return [f"{start}{number:x}" for number in range(count)]


def _check(values: Mapping[str, Any], domains: Mapping[str, Domain], place: str) -> None:
    for given, value in values.items():
        if domain := domains.get(spelled(given, domains)):
            try:
                domain.encode(value)
            except ValueError:
                raise InputError(f"{place}.{given}: this holds a {domain.kind}. Send one, or null.") from None


def event_entries(events: Sequence[Event], past: Past) -> list[Entry]:
    now = max(time.time_ns() // 1_000, past.now)
    if len({event.action for event in events}.union(past.actions.names)) > MOST_ACTIONS:
        raise InputError(f"action: a model takes at most {MOST_ACTIONS:,} different ones. Use names such as click.")
    entries = []
    for number, (event, made_up) in enumerate(zip(events, _ids(len(events)), strict=True)):
        body = event.model_dump(exclude_none=True, exclude={"id"})
        body.setdefault("time", now + number)
        if body["time"] > now + DAY:  # one event from a wrong clock would put "now" beyond every real one
            raise InputError(f"{number}.time: {spoken(body['time'])} is in the future. Correct it, or leave it out.")
        _check(event.context or {}, past.scene, f"{number}.context")
        entries.append(Entry(f"={event.id}" if event.id else made_up, "event", body))
    return entries


def change_entries(changes: Sequence[Change], role: Literal["item", "user"], past: Past) -> list[Entry]:
    attributes = past.item_attributes if role == "item" else past.user_attributes
    domains = {name: attribute.domain for name, attribute in attributes.items()}
    domains.setdefault("hidden", Domain("number"))
    entries, names, now = [], {plain(name) for name in domains}, time.time_ns() // 1_000
    for number, (change, made_up) in enumerate(zip(changes, _ids(len(changes)), strict=True)):
        values = change.model_dump(exclude_unset=True, exclude={str(role)})
        _check(values, domains, str(number))
        names.update(plain(name) for name in values)
        entries.append(Entry(made_up, role, {role: getattr(change, role), "time": now, "attributes": values}))
    if len(names) > max(MOST_ATTRIBUTES, len(domains)):
        raise InputError(f"{role}s can have at most {MOST_ATTRIBUTES} attributes. Send fewer new names.")
    return entries
