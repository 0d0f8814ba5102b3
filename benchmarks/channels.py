"""Leaderboards of the recall channels, against all-time popularity.

    .venv/bin/python benchmarks/channels.py all FOLDER [NAME ...]        FOLDER holds events.csv and items.csv
    .venv/bin/python benchmarks/channels.py new-items FOLDER [NAME ...]  the same, with some items' events withheld
    .venv/bin/python benchmarks/channels.py knowledge FOLDER             FOLDER holds ml-100k, as the referee unpacks it
    .venv/bin/python benchmarks/channels.py places FOLDER                FOLDER holds the Foursquare check-ins

All but `new-items` are `compare --recall`: settings are tuned on the validation window, and figures are of the test's.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import slatewise as sw
from slatewise.core.batches import in_batches
from slatewise.core.progress import SILENT
from slatewise.core.ragged import Sparse
from slatewise.core.registry import built_ins
from slatewise.core.requests import Requests
from slatewise.core.settings import Settings
from slatewise.data.journal import Entry
from slatewise.features.building import past_of
from slatewise.features.updates import apply
from slatewise.metrics import intervals
from slatewise.metrics.lists import accuracy
from slatewise.recall.learnt.base import Learnt
from slatewise.training.entrants import HANDED_OVER
from slatewise.training.report import shown
from slatewise.training.study import Study

EVER = {"use": "popular", "half_life_days": 0, "segment": ""}
LEARNT = [name for name, kind in built_ins("recall").items() if issubclass(kind, Learnt)]
FORMS = {"lstur, con": {"use": "lstur", "form": "con"}, "comirec, routing": {"use": "comirec", "extractor": "routing"}}
CONTENT = ("similar-content", "two-tower", "youtube-dnn", "fm-recall", "ffm-recall", "multimodal")
CONTENT += ("lstur", "cdl", "graphsage", "pinsage", "sasrec")


def board(data: sw.Dataset, names: list[str], **settings: object) -> None:
    entries = {"popular, all time": EVER} | {name: FORMS.get(name, {"use": name}) for name in names}
    print("| | Recall@100 | NDCG@10 | Less popularity's | Training, s | ms | Fallback | Tuned |\n" + "|---" * 8 + "|")
    for row in sw.compare(data, recall=entries, progress=False, **settings)["rows"]:
        figures = " | ".join(f"{row['figures'][name]['value']:.3f}" for name in ("recall@100", "NDCG@10"))
        changes = ", ".join(shown(row["changes"][name], "+.3f") for name in ("recall@100", "NDCG@10"))
        tuned = {
            name: row["settings"][name]
            for name in ("popularity", "reach_km", "half_km", "hops")
            if name in row["settings"]
        }
        costs = f"{row['training_seconds']:.1f} | {row['milliseconds']:.2f} | {row['details'][HANDED_OVER]:.0%}"
        print(f"| {row['name']} | {figures} | {changes} | {costs} | {tuned} |")


def new_items(folder: Path, names: list[str]) -> None:
    """A tenth of the items lose their events and their rows, and are added once the channel is fitted.

    Only they are then on offer, to the users who had chosen some. Chance is what a random order would get.
    """
    events, items = (pl.read_csv(folder / f"{name}.csv", infer_schema=False) for name in ("events", "items"))
    new = items.sort("item").sample(fraction=0.1, shuffle=True, seed=0)
    wanted = events.join(new, on="item", how="semi").unique(["user", "item"])
    data = sw.load(events.join(new, on="item", how="anti"), items.join(new, on="item", how="anti"))
    study, past = Study(data, Settings(recall="popular"), SILENT), past_of(data)
    apply(past, [Entry("", "item", {"item": row.pop("item"), "attributes": row}) for row in new.to_dicts()])
    lists = wanted.group_by("user").agg("item").sort("user").sample(fraction=1, shuffle=True, seed=0).head(4_000)
    users, old = past.users.codes(lists["user"]), np.arange(len(study.past.items))
    truth = sw.Candidates.from_lists([dict.fromkeys(past.items.codes(own).tolist(), 1) for own in lists["item"]])
    print(f"| {len(new):,} new items | Recall@100 | NDCG@10 |\n" + "|---" * 3 + "|")

    def row(title: str, recall: Callable[[sw.Context], sw.Candidates]) -> None:
        def some(rows: np.ndarray) -> np.ndarray:
            asked = Requests(users[rows], np.full(len(rows), past.now), exclude=Sparse.from_rows([old] * len(rows)))
            found, own = recall(sw.Context(past, asked)), truth.of_requests(rows)
            return np.stack([accuracy(found, own, 100)["recall"], accuracy(found, own, 10)["ndcg"]])

        each = np.hstack(in_batches(some, len(users), size=64))
        print(f"| {title} | " + " | ".join(shown(intervals.mean(own, users)) for own in each) + " |", flush=True)

    random = np.random.default_rng(0)
    row(
        "chance",
        lambda context: sw.Candidates(
            *Sparse.from_rows([len(old) + random.permutation(len(new))[:100] for _ in range(len(context))])
        ),
    )
    for name in names:
        spec = {"use": name} | ({"attributes": items.columns[1:]} if name == "sasrec" else {})
        (channel,) = study.assembled(Settings(recall=[spec])).sources
        row(name, partial(channel.fitted(study.past).recall, k=100))


def knowledge(folder: Path) -> None:
    def read(suffix: str, *names: str) -> pl.DataFrame:
        return pl.read_csv(folder / f"ml-100k.{suffix}", separator="\t", infer_schema=False, new_columns=names)

    films = dict(read("link", "item", "entity").select("entity", "item").iter_rows())
    triples = read("kg", "head", "relation", "tail").with_columns(pl.col("head", "tail").replace(films))
    data = sw.load(read("inter", "user", "item", "rating", "time"), triples=triples)
    board(data, ["kg-expand", "kgat", "ripplenet", "bpr", "als"])


def places(folder: Path) -> None:
    """Each user's rows are in the order of their first visits, through the three files."""

    def read(part: str, *names: str) -> pl.DataFrame:
        path = folder / f"Foursquare_{part}.txt"
        return pl.read_csv(path, separator="\t", infer_schema=False, has_header=False, new_columns=names)

    events = pl.concat(read(part, "user", "item", "visits").drop("visits") for part in ("train", "tune", "test"))
    board(sw.load(events, read("poi_coos", "item", "latitude", "longitude")), ["nearby", "item-cf", "als"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("board", choices=["all", "new-items", "knowledge", "places"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    given = parser.parse_args()
    if given.board == "all":
        data = sw.load(given.folder / "events.csv", given.folder / "items.csv")
        board(data, given.names or ["item-cf", "ease", "als", "kg-expand", *LEARNT, *FORMS])
    elif given.board == "new-items":
        new_items(given.folder, given.names or list(CONTENT))
    else:
        {"knowledge": knowledge, "places": places}[given.board](given.folder)


if __name__ == "__main__":
    main()
