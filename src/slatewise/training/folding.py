"""A model's training log and all that has happened since, as one data set."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.core.arrays import Array
from slatewise.core.units import spoken
from slatewise.data import names
from slatewise.data.catalogue import Catalogue
from slatewise.data.dataset import Dataset
from slatewise.data.events import in_canonical_order
from slatewise.data.journal import Entry
from slatewise.data.names import IMPRESSION, SCENE
from slatewise.data.served import Page
from slatewise.data.vocabulary import Vocabulary
from slatewise.features import checkpoint
from slatewise.features.domain import Domain
from slatewise.features.past import NO_PAGE, Past
from slatewise.features.updates import apply, page_number
from slatewise.funnel.live import Live


def has_impressions(past: Past) -> bool:
    """Whether the training log does. Retraining keeps to its kind."""
    return bool(past.signal("shown", past.events.base).any())


def folded(model: Live, data: Dataset) -> tuple[Dataset, int]:
    """Also the last position among the pages that it covers. Their impressions are left in the model's past."""
    past, reached = model.past, model.trained.covered(model.journal)[1]
    sent = {page for rows in past.events.live for page in rows["page"][past.signal("shown", rows) > 0].tolist()}
    if has_impressions(past):
        for last, pages in model.served.after(reached):
            apply(past, [entry for page in _unreported(pages, sent) for entry in _impressions(page)])
            reached = last
    else:
        reached = model.served.last
    checkpoint.merge_live(past)
    added = _events(past)
    events = in_canonical_order(pa.concat_tables([data.events, *added], promote_options="permissive"))
    scene = {name: own.kind for name, own in past.scene.items() if SCENE + name in events.column_names}
    items, users = (_catalogue(getattr(data, f"{role}s"), past, role, events[role]) for role in ("item", "user"))
    summary = data.summary | {"events": _summary(data, events, sum(map(len, added)))}
    return replace(data, events=events, scene=scene, items=items, users=users, summary=summary), reached


def _unreported(pages: list[Page], sent: set[int]) -> list[Page]:
    """The pages to take as seen. While a shop reports impressions for most pages, the rest were not seen."""
    pages = [page for page in pages if "user" in page and not page.get("unshown")]
    silent = [page for page in pages if page_number(page) not in sent]
    return silent if 2 * len(silent) > len(pages) else []


def _impressions(page: Page) -> Iterator[Entry]:
    """Dated as of what the request could see, so that its features come out as they were."""
    common = {name: page[name] for name in ("user", "request_id", "query", "context") if name in page}
    for pick in (pick for pick in page["items"] if pick["sources"]):  # one with none is not in the catalogue
        shown = {"item": pick["item"], "slot": pick["slot"], "action": IMPRESSION, "time": page["as_of"]}
        yield Entry("", "event", common | shown)


def _names(vocabulary: Vocabulary, codes: Array) -> Any:
    return pa.array(vocabulary.names, pa.string()).take(pa.array(codes, mask=codes < 0))


def _values(domain: Domain, encoded: Array) -> Any:
    if domain.numeric:
        return pa.array(encoded, pa.float64(), from_pandas=True)
    return _names(domain.values, np.nan_to_num(encoded, nan=-1).astype(np.int64))


def _events(past: Past) -> list[Any]:
    tables, logged_slots, impressions = [], past.events.base["slot"], has_impressions(past)
    first_slot = float(np.fmin.reduce(logged_slots) == 1)  # many logs count from 1
    for rows in past.events.live:
        columns = {name: _names(getattr(past, f"{name}s"), rows[name]) for name in ("user", "item", "action")}
        optional = {
            "request": pa.array(rows["page"], mask=rows["page"] == NO_PAGE).cast(pa.string()),
            "query": _names(past.queries, rows["query"]),
            "value": _values(Domain("number"), rows["value"].astype(np.float64)),
            "slot": _values(Domain("number"), rows["slot"].astype(np.float64) + first_slot),
            **{SCENE + name: _values(domain, rows[SCENE + name]) for name, domain in past.scene.items()},
        }
        columns |= {name: own for name, own in optional.items() if own.null_count < len(own)}
        tables.append(
            pa.table(columns | {"time": rows["time"]}).filter(impressions | (past.signal("shown", rows) == 0))
        )
    return tables


def _catalogue(before: Catalogue, past: Past, role: str, logged: Any) -> Catalogue:
    """An item that is listed is always on offer, so one that came live is listed only if it has no event."""
    (entities, attributes), kinds, statements = past.entities(role), dict(before.kinds), dict(before.statements)
    stated = [pa.array([], pa.string())]
    for name, attribute in attributes.items():
        for rows in attribute.changes.live:
            values = _values(attribute.domain, rows["value"])
            table = pa.table({"id": _names(entities, rows["entity"]), "time": rows["time"], "value": values})
            if names.plain(name) in names.IMAGES and name not in past.vectors and not attribute.domain.numeric:
                # A path that came over HTTP must never be opened, as it would be by an encoder that is added later.
                table = table.filter(pc.match_substring_regex(values, "^https?://").fill_null(True))
            earlier = [statements[name]] if name in statements else []
            kinds[name] = attribute.domain.kind
            statements[name] = pa.concat_tables([*earlier, table], promote_options="permissive").combine_chunks()
            stated.append(table["id"].combine_chunks())
    if role == "item":  # one that was added with no attribute, and has had no event
        stated.append(pa.array(entities.names[len(past.listed) :], pa.string()))
    added = pa.concat_arrays([own.cast(pa.string()) for own in stated])
    added = added.filter(pc.invert(pc.is_in(added, pc.unique(logged))))
    ids = pc.unique(pa.concat_arrays([before.ids.cast(pa.string()), added]))  # which keeps their order
    vectors = {name: np.pad(own, [(0, len(ids) - len(own)), (0, 0)]) for name, own in before.vectors.items()}
    return Catalogue(ids, kinds, statements, vectors)


def _summary(data: Dataset, events: Any, added: int) -> dict[str, Any]:
    before, times = data.summary["events"], events["time"].to_numpy()
    live, span = before.get("live", 0) + added, f"from {spoken(times[0])} to {spoken(times[-1])} UTC" * data.timed
    notes = [note for note in before["notes"] if not note.startswith(("from ", "with "))]
    actions = {name: names.meaning(name).value for name in sorted(pc.unique(events["action"]).to_pylist())}
    notes.append(f"with {live:,} events from the live logs {span}".strip())
    return dict(before) | {"live": live, "notes": notes, "actions": actions}
