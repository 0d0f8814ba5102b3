"""A log with its item and user tables, read and clean."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from slatewise.core.errors import InputError, too_new
from slatewise.core.files import replacing
from slatewise.core.settings import DataSettings
from slatewise.data.attributes import Kind
from slatewise.data.catalogue import Catalogue, read_catalogue
from slatewise.data.events import ROWS, read_events
from slatewise.data.reading import Source, read_table
from slatewise.data.triples import HEADINGS, no_triples, read_triples

FORMAT = 2  # which added vectors, triples and the folder of images


@dataclass(frozen=True)
class Dataset:
    events: Any  # Arrow, in time order
    items: Catalogue
    users: Catalogue
    scene: dict[str, Kind]
    labels: list[str]
    timed: bool
    settings: DataSettings  # with every column's role spelled out
    summary: dict[str, Any]  # what was understood, and what was dropped
    triples: Any = field(default_factory=no_triples)  # Arrow: head, relation, tail
    folder: str = "."  # that the paths of items' images start from

    @property
    def rows(self) -> bool:
        """Whether it is a table of labelled rows, with no user or item."""
        return bool(self.summary["events"]["shape"] == ROWS)

    def save(self, folder: Path) -> None:
        """As Parquet files that any tool can read."""
        folder.mkdir()
        pq.write_table(self.events, folder / "events.parquet", compression="zstd")
        for role, catalogue in (("items", self.items), ("users", self.users)):
            vectors = {
                name: pa.FixedSizeListArray.from_arrays(own.ravel(), own.shape[1])
                for name, own in catalogue.vectors.items()
            }
            pq.write_table(pa.table({"id": catalogue.ids, **vectors}), folder / f"{role}.parquet")
            for number, name in enumerate(catalogue.kinds):
                pq.write_table(catalogue.statements[name], folder / f"{role}-{number}.parquet")
        if len(self.triples):
            pq.write_table(self.triples, folder / "triples.parquet")
        about = {name: getattr(self, name) for name in ("scene", "labels", "timed", "summary", "folder")}
        about |= {"items": self.items.kinds, "users": self.users.kinds, "settings": self.settings.model_dump()}
        (folder / "log.json").write_text(json.dumps({"format": FORMAT, **about}, indent=1))

    @classmethod
    def open(cls, folder: Path) -> Self:
        about = json.loads((folder / "log.json").read_text())
        if about.pop("format") > FORMAT:
            raise too_new(folder)
        for role in ("items", "users"):
            kinds = about[role]
            files = {name: folder / f"{role}-{number}.parquet" for number, name in enumerate(kinds)}
            listed = pq.read_table(folder / f"{role}.parquet")
            vectors = {
                name: np.array(pc.list_flatten(listed[name])).reshape(len(listed), -1)
                for name in listed.column_names[1:]
            }
            statements = {name: pq.read_table(file) for name, file in files.items()}
            about[role] = Catalogue(listed["id"].combine_chunks(), kinds, statements, vectors)
        if (folder / "triples.parquet").exists():
            about["triples"] = pq.read_table(folder / "triples.parquet")
        about["settings"] = DataSettings(**about["settings"])
        return cls(events=pq.read_table(folder / "events.parquet"), **about)

    def describe(self) -> list[str]:
        """What was understood, in lines for a person."""
        lines = []
        for role, part in self.summary.items():
            lines.append(f"{part['file']}: {part['rows_read']:,} rows read, {part['rows_used']:,} used")
            lines += [f"  dropped {count:,}: {reason}" for reason, count in part["dropped"].items()]
            if role == "events":
                roles = {**part["columns"], "labels": part["labels"]}
                lines.append(f"  read as {part['shape']}" + ("" if self.timed else ", in row order"))
                lines += [f"  {role}: {', '.join(columns)}" for role, columns in roles.items() if columns]
                if part["shape"] == "event stream":
                    lines.append("  actions: " + ", ".join(f"{name} ({its})" for name, its in part["actions"].items()))
                lines += [f"  {note}" for note in part["notes"]]
                lines += [f"  left out {name}: {why}" for name, why in part["left_out"].items()]
            else:
                lines.append(f"  {part['matched']:.1%} of events match a row by {part['id']}")
                for kind in dict.fromkeys(part["attributes"].values()):
                    named = [name for name, its in part["attributes"].items() if its == kind]
                    lines.append(f"  {kind}: {', '.join(named)}")
            for name, count in part["unusable_cells"].items():
                lines.append(f"  {count:,} infinite or absurd values in {name} count as missing")
        return lines


def erase_users(folder: Path, users: Collection[str]) -> None:
    """From the files that `Dataset.save` wrote."""
    for path in (folder / "events.parquet", *folder.glob("users*.parquet")):
        table = pq.read_table(path)
        theirs = pc.is_in(table["user" if path.stem == "events" else "id"], pa.array(list(users), pa.string()))
        with replacing(path) as draft:
            pq.write_table(table.filter(pc.invert(theirs)), draft, compression="zstd")


def load(
    events: Source,
    items: Source | None = None,
    users: Source | None = None,
    *,
    triples: Source | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    labels: str | Sequence[str] = (),
    actions: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    time_format: str | None = None,
) -> Dataset:
    """Read an event log and, optionally, tables of items and users: each a path or a data frame.

    `triples` is a knowledge graph, with columns head, relation and tail.
    `columns` gives roles to columns whose names are not the usual ones, as in `{"item": "StockCode"}`.
    `labels` names the outcome columns, or the actions, to predict. `actions` renames those that would be
    misread, as in `{"seen": "impression"}`.
    """
    given = {"columns": columns or {}, "labels": labels, "actions": actions or {}}
    settings = DataSettings.checked("Reading", given | {"encoding": encoding, "time_format": time_format})
    headings = [*settings.labels, *(name for names in settings.columns.values() for name in names if name)]
    table = read_table(events, "events", encoding, headings)
    others = {
        role: read_table(source, f"{role}s", encoding, headings)
        for role, source in (("item", items), ("user", users))
        if source is not None
    }
    # A column to ignore may stand in any of the tables.
    elsewhere = [
        name
        for name in settings.columns.get("ignore", ())
        if not table.find(name) and any(other.find(name) for other in others.values())
    ]
    here = [name for name in settings.columns.get("ignore", ()) if name not in elsewhere]
    log = read_events(table, settings.model_copy(update={"columns": settings.columns | {"ignore": here}}))
    summary, roles = {"events": log.summary}, log.summary["columns"]
    catalogues = {"item": Catalogue(), "user": Catalogue()}
    if log.summary["shape"] == ROWS:
        if others or triples is not None:
            mend = "Name both with --column user=NAME and --column item=NAME"
            raise InputError(f"{table.name} has no user and item columns to join other tables by. {mend}.")
        roles = roles | {"user": [], "item": []}
    for role, other in others.items():
        read = read_catalogue(other, role, roles[role][0], log.events[role], settings)
        catalogues[role], summary[f"{role}s"] = read
    graph = no_triples()
    if triples is not None:
        graph, summary["triples"] = read_triples(read_table(triples, "triples", encoding, HEADINGS), log.events["item"])
    resolved = {"columns": roles | settings.columns, "labels": log.labels, "actions": settings.actions | log.renames}
    return Dataset(
        events=log.events,
        items=catalogues["item"].stating(*log.item_rows),
        users=catalogues["user"],
        scene=log.scene,
        labels=log.labels,
        timed=log.timed,
        settings=settings.model_copy(update=resolved),
        summary=summary,
        triples=graph,
        folder=str(Path(items).absolute().parent if isinstance(items, str | PathLike) else Path.cwd()),
    )
