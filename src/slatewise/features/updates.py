"""Bringing a Past up to date with the live log. The result depends only on the entries and their order."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from itertools import groupby
from typing import Any

import numpy as np

from slatewise.core.arrays import Codes, Ints, lookup
from slatewise.core.units import NEVER
from slatewise.data.attributes import Kind
from slatewise.data.journal import Entry
from slatewise.data.names import LATITUDE, LONGITUDE, SCENE, TAGS, TEXT, plain, usual
from slatewise.features.attribute import Attribute, changes
from slatewise.features.domain import Domain
from slatewise.features.past import NO_PAGE, NO_QUERY, Past
from slatewise.features.text import normal

Body = dict[str, Any]


def apply(past: Past, entries: Iterable[Entry]) -> None:
    for kind, run in groupby(entries, lambda entry: entry.kind):
        bodies = [entry.body for entry in run]
        if kind == "event":
            _add_events(past, bodies)
        elif kind == "erasure":
            for body in bodies:
                past.users.forget(body["user"])
        else:
            _add_changes(past, kind, bodies)


def spelled(name: str, known: Mapping[str, object]) -> str:
    """A name as the training data spelled it, whatever its case and spacing here."""
    if name in known:
        return name
    spellings = next((own for own in (LATITUDE, LONGITUDE) if plain(name) in own), {plain(name)})
    return next((other for other in known if plain(other) in spellings), usual(name))


def _encoded(domain: Domain, value: Any) -> float:
    """Entries are checked on arrival, but against the model of that day: a misfit now is a missing value."""
    try:
        return domain.encode(value, add=True)
    except ValueError:
        return np.nan


def page_number(event: Body) -> int:
    """A number for the page, below those of the training log. Hashing keeps no table of request ids."""
    if "request_id" not in event:
        return NO_PAGE
    digest = blake2b(f"{event['user']}\0{event['request_id']}".encode(), digest_size=7).digest()
    return NO_PAGE - 1 - int.from_bytes(digest)


def _add_events(past: Past, events: list[Body]) -> None:
    vocabularies = {"user": past.users, "item": past.items, "action": past.actions}
    columns: dict[str, Any] = {
        name: np.array([vocabulary.add(event[name]) for event in events], np.int32)
        for name, vocabulary in vocabularies.items()
    }
    columns["time"] = times = np.array([event["time"] for event in events], np.int64)
    columns["page"] = np.array([page_number(event) for event in events], np.int64)
    queries = (normal(event["query"]) if "query" in event else "" for event in events)
    columns["query"] = np.array([past.queries.add(query) if query else NO_QUERY for query in queries], np.int32)
    for name in ("value", "slot"):
        columns[name] = np.array([event.get(name, np.nan) for event in events], np.float32)
    scenes = [{spelled(name, past.scene): v for name, v in event.get("context", {}).items()} for event in events]
    for name, domain in past.scene.items():
        columns[SCENE + name] = np.array([_encoded(domain, scene.get(name)) for scene in scenes], np.float64)
    past.clock = past.clock.after(times)
    past.events.append(columns)
    past.now = max(past.now, int(times.max()) + 1)
    _debut(past, columns["item"], times)


def _add_changes(past: Past, role: str, bodies: list[Body]) -> None:
    """A change takes effect on arrival, and does not move the clock."""
    entities, attributes = past.entities(role)
    first_new, times = len(entities), past.now + np.arange(len(bodies))
    codes = np.array([entities.add(body[role]) for body in bodies], np.int32)
    stated = defaultdict(list)
    for row, body in enumerate(bodies):
        for given, value in body["attributes"].items():
            name = spelled(given, attributes)
            if name not in attributes and value is not None:
                attributes[name] = Attribute.empty(Domain(kind_of(name, value)))
            if name in attributes:
                stated[name].append((row, _encoded(attributes[name].domain, value)))
    for name, pairs in stated.items():
        rows, values = (np.array(part) for part in zip(*pairs, strict=True))
        attributes[name].changes.append(changes(codes[rows], times[rows], values.astype(np.float64)))
    past.now += len(bodies)
    if role == "item":
        _debut(past, codes[codes >= first_new], times[codes >= first_new])
        if any(not attributes[name].domain.numeric or plain(name) in LATITUDE | LONGITUDE for name in stated):
            past.memos = {}


def kind_of(name: str, value: Any) -> Kind:
    """The kind of an attribute that training did not see."""
    if name == "type":
        return "category"
    if isinstance(value, int | float) or name == "hidden":
        return "number"
    if isinstance(value, list) or "|" in value or plain(name) in TAGS:
        return "tags"
    return "text" if plain(name) in TEXT else "category"


def _debut(past: Past, items: Codes, times: Ints) -> None:
    if (times < lookup(past.debuts, items, NEVER)).any():
        debuts = np.concatenate([past.debuts, np.full(len(past.items) - len(past.debuts), NEVER)])
        np.minimum.at(debuts, items, times)
        past.debuts, past.memos = debuts, {}
