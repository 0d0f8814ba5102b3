"""Making a Past from a data set, and taking it to and from plain arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from slatewise.core.arrays import Array, Arrays, Codes, Floats, lookup, nested, pair_keys, within
from slatewise.core.units import ALWAYS, NEVER, SECOND, wall_time
from slatewise.data import names
from slatewise.data.attributes import NUMERIC, Kind
from slatewise.data.catalogue import Catalogue
from slatewise.data.dataset import Dataset
from slatewise.data.names import SCENE
from slatewise.data.table import Column
from slatewise.data.vocabulary import Vocabulary, ranks
from slatewise.features.attribute import Attribute, changes
from slatewise.features.clock import Clock
from slatewise.features.domain import Domain
from slatewise.features.log import Log, Segment
from slatewise.features.past import NO_PAGE, NO_QUERY, Past
from slatewise.features.places import coordinates
from slatewise.features.text import normal
from slatewise.features.vectors import Vectors

ATTRIBUTES = ("item_attributes", "user_attributes")
PLACE = ("latitude", "longitude")
VOCABULARIES = ("users", "items", "actions", "queries")


def past_of(data: Dataset) -> Past:
    events = data.events
    users = Vocabulary.of(events["user"], data.users.ids)
    items = Vocabulary.of(events["item"], data.items.ids)
    actions = Vocabulary.of(events["action"])
    scene = {name: _domain(kind, events[SCENE + name]) for name, kind in data.scene.items()}

    def optional(name: str, kind: Any) -> Column:
        return events[name] if name in events.column_names else pa.nulls(len(events), kind)

    times, user_codes = np.array(events["time"]), users.encode(events["user"])
    typed = optional("query", pa.string())
    spellings = Vocabulary.of(typed)
    spelt = [normal(query) for query in spellings.names]
    queries = Vocabulary(sorted(set(spelt) - {""}))
    requests = ranks(optional("request", pa.string()))
    columns = {
        "user": user_codes,
        "item": items.encode(events["item"]),
        "action": actions.encode(events["action"]),
        "time": times,
        "page": np.where(requests < 0, NO_PAGE, pair_keys(user_codes, requests)),
        "query": lookup(queries.codes(spelt), spellings.encode(typed), NO_QUERY),
        **{name: np.array(optional(name, pa.float64()), np.float32) for name in ("value", "slot")},
        **{
            name: np.array(events[name], np.float32) for name in ("weight", "propensity") if name in events.column_names
        },
        **{SCENE + name: domain.encode_column(events[SCENE + name]) for name, domain in scene.items()},
    }
    # Tables may be newer than the log. What they date ahead of today is in force from today.
    latest = max(int(times[-1]), wall_time()) if data.timed else int(times[-1])
    user_attributes = _attributes(data.users, users, latest)
    item_attributes = _attributes(data.items, items, latest)
    if coordinates({name: own.domain for name, own in item_attributes.items()}) and not coordinates(scene):
        for name in PLACE:  # so that a request can say where it is, though no logged event did
            scene[name], columns[SCENE + name] = Domain("number"), np.full(len(times), np.nan)
    debuts, listed = np.full(len(items), NEVER), np.zeros(len(items), np.bool_)
    listed[items.encode(data.items.ids)] = True
    np.minimum.at(debuts, columns["item"], times)
    for name, attribute in item_attributes.items():
        if data.timed and attribute.domain.kind == "time" and names.plain(name) in names.CREATED:
            dated = np.flatnonzero(~np.isnan(attribute.initial))
            # One dated after the log ends is on offer from then: "now" must not wait for it.
            created = np.minimum(attribute.initial[dated] * SECOND, times[-1]).astype(np.int64)
            debuts[dated], listed[dated] = np.minimum(debuts[dated], created), False
    stated = (attribute.changes.base["time"] for attribute in (*item_attributes.values(), *user_attributes.values()))
    now = int(np.concatenate([times[-1:], *stated]).max()) + 1
    return Past(
        users=users,
        items=items,
        actions=actions,
        queries=queries,
        events=Log(Segment(columns)),
        item_attributes=item_attributes,
        user_attributes=user_attributes,
        scene=scene,
        debuts=debuts,
        listed=listed,
        clock=Clock.starting(times[0]).after(times),
        now=now,
        trained_until=now,
        tables_until=now,
        timed=data.timed,
        vectors={name: _supplied(name, own, data.items.ids, items) for name, own in data.items.vectors.items()},
        triples=_triples(data.triples, items),
    )


def _supplied(name: str, table: Floats, ids: Column, items: Vocabulary) -> Vectors:
    rows = np.full(len(items), -1, np.int32)
    rows[items.encode(ids)] = np.where(table.any(axis=1), np.arange(len(table)), -1)
    return Vectors(name, table, rows)


def _triples(table: Any, items: Vocabulary) -> Codes:
    nodes = Vocabulary.of(table["head"], table["tail"])
    as_items = items.codes(nodes.names) if len(nodes) else np.zeros(0, np.int32)
    numbers = np.where(as_items < 0, len(items) + (as_items < 0).cumsum() - 1, as_items)
    columns = numbers[nodes.encode(table["head"])], ranks(table["relation"]), numbers[nodes.encode(table["tail"])]
    return np.unique(np.stack(columns, axis=1), axis=0).astype(np.int32)


def _domain(kind: Kind, values: Column) -> Domain:
    return Domain(kind, None if kind in NUMERIC else Vocabulary.of(values))


def _attributes(catalogue: Catalogue, entities: Vocabulary, latest: int) -> dict[str, Attribute]:
    attributes = {}
    for name, kind in catalogue.kinds.items():
        stated = catalogue.statements[name]
        domain = _domain(kind, stated["value"])
        codes, times = entities.encode(stated["id"]), stated["time"].to_numpy()
        values, later = domain.encode_column(stated["value"]), times != ALWAYS
        initial = np.full(len(entities), np.nan)
        initial[codes[~later]] = values[~later]
        segment = Segment(changes(codes[later], np.minimum(times[later], latest), values[later]))
        attributes[name] = Attribute(domain, initial, Log(segment))
    return attributes


def taken_apart(past: Past) -> tuple[dict[str, Any], Arrays]:
    """A past with nothing live in it yet, as JSON and arrays that its later growth does not touch."""

    def plain(domain: Domain) -> dict[str, Any]:
        return {"kind": domain.kind, "values": list(domain.values.names)}

    about: dict[str, Any] = {name: list(getattr(past, name).names) for name in VOCABULARIES}
    about |= {"now": past.now, "timed": past.timed}
    about["scene"] = {name: plain(domain) for name, domain in past.scene.items()}
    arrays: Arrays = {"debuts": past.debuts, "listed": past.listed}
    arrays |= nested("clock", past.clock._asdict()) | nested("events", past.events.base.arrays())
    for group in ATTRIBUTES:
        about[group] = {name: plain(attribute.domain) for name, attribute in getattr(past, group).items()}
        for number, attribute in enumerate(getattr(past, group).values()):
            arrays |= nested(f"{group}/{number}", {"initial": attribute.initial, **attribute.changes.base.arrays()})
    about["vectors"] = []
    for number, vectors in enumerate(past.vectors.values()):
        described, own = vectors.taken_apart()
        about["vectors"].append(described)
        arrays |= nested(f"vectors/{number}", own)
    return about, arrays


def put_together(about: Mapping[str, Any], arrays: Mapping[str, Array]) -> Past:
    def domain(plain: Mapping[str, Any]) -> Domain:
        return Domain(plain["kind"], Vocabulary(plain["values"]))

    parts: dict[str, Any] = {name: Vocabulary(about[name]) for name in VOCABULARIES}
    for group in ATTRIBUTES:
        parts[group] = {}
        for number, (name, plain) in enumerate(about[group].items()):
            own = within(f"{group}/{number}", arrays)
            parts[group][name] = Attribute(domain(plain), own["initial"], Log(Segment.from_arrays(own)))
    return Past(
        **parts,
        events=Log(Segment.from_arrays(within("events", arrays))),
        scene={name: domain(plain) for name, plain in about["scene"].items()},
        debuts=arrays["debuts"],
        listed=arrays["listed"],
        clock=Clock(**within("clock", arrays)),
        now=about["now"],
        trained_until=about["now"],
        tables_until=about.get("tables_until", about["now"]),
        timed=about["timed"],
        vectors={
            own["column"]: Vectors.put_together(own, within(f"vectors/{number}", arrays))
            for number, own in enumerate(about["vectors"])
        },
    )
