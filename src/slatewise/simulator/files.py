"""A world's log and catalogues, as the files that `train` takes."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from slatewise.core.arrays import Ints
from slatewise.core.errors import InputError
from slatewise.core.progress import SILENT, Progress
from slatewise.simulator import tables
from slatewise.simulator.blueprint import FILE, Blueprint
from slatewise.simulator.pictures import picture
from slatewise.simulator.policies import old_system, oracle
from slatewise.simulator.response import Minds
from slatewise.simulator.visits import Visits
from slatewise.simulator.world import ACTIONS, World

TABLES = ("events.csv", "items.csv", "users.csv", "triples.csv")
JUDGED = 300  # requests on which the ceiling is worked out


def write_tables(plan: Blueprint, folder: Path, progress: Progress = SILENT) -> tuple[World, dict[str, int]]:
    """Live the days of the log. Returns the world as they left it, and how often each action happened."""
    world, counts = World(plan), dict.fromkeys(ACTIONS, 0)
    with (folder / "events.csv").open("wb") as file:
        for _ in progress.track(range(plan.days), "Simulating"):
            if rounds := [world.events(lived) for lived in world.live(1)]:
                events = pa.concat_tables(rounds).sort_by("time")
                csv.write_csv(events, file, csv.WriteOptions(include_header=not file.tell(), quoting_style="none"))
                for row in events["action"].value_counts().to_pylist():
                    counts[row["values"]] += row["counts"]
    csv.write_csv(tables.item_history(world.goods, plan.days), folder / "items.csv")
    joined = np.flatnonzero(world.people.joined < plan.days)
    csv.write_csv(tables.users_table(world.people, joined), folder / "users.csv")
    return world, counts


def simulate(
    path: str | PathLike[str], size: str = "small", seed: int = 0, off: Sequence[str] = (), *, progress: bool = True
) -> dict[str, Any]:
    """Write a simulated marketplace's files into a folder, and return what its world.json says."""
    return write_world(Blueprint.sized(size, seed, off), Path(path), Progress(progress))


def write_world(plan: Blueprint, folder: Path, progress: Progress = SILENT) -> dict[str, Any]:
    _claim(folder, plan)
    world, counts = write_tables(plan, folder, progress)
    listed = np.flatnonzero(world.goods.released < plan.days)
    csv.write_csv(tables.triples(world.goods, listed), folder / "triples.csv")
    for item in progress.track(listed.tolist(), "Drawing"):
        picture(world.goods, item).save(folder / tables.PICTURES / f"{world.goods.ids[item]}.png")
    about = {"blueprint": plan.model_dump(), "events": counts, "clicks_per_page": _clicks_per_page(world)}
    (folder / FILE).write_text(json.dumps(about, indent=1))
    return about


def _claim(folder: Path, plan: Blueprint) -> None:
    """Another world's files may be replaced, but nobody's own events.csv."""
    if (folder / FILE).exists():
        Blueprint.read(folder)
    elif clashes := [name for name in (*TABLES, tables.PICTURES) if (folder / name).exists()]:
        raise InputError(f"{folder / clashes[0]} is not a simulated world's, and would be lost. Choose another -o.")
    try:
        (folder / tables.PICTURES).mkdir(parents=True, exist_ok=True)
        (folder / FILE).write_text(json.dumps({"blueprint": plan.model_dump()}))
    except OSError as error:
        raise InputError(f"{folder} cannot be written to: {error.strerror}. Choose another with -o.") from None


def _clicks_per_page(world: World) -> dict[str, float]:
    """The clicks to be expected of the old system's pages and of the oracle's, on the requests that come next."""
    clicks: dict[str, list[float]] = {"old system": [], "ceiling": []}

    def judged(minds: Minds, visits: Visits) -> Ints:
        few = visits.take(np.arange(min(len(visits), JUDGED - len(clicks["ceiling"]))))
        for name, policy in (("old system", old_system), ("ceiling", oracle)):
            clicks[name] += minds.click_chances(few, policy(minds, few)).sum(axis=1).tolist()
        return old_system(minds, visits)

    for _ in world.live(7, judged):
        if len(clicks["ceiling"]) == JUDGED:
            break
    return {name: round(sum(values) / max(len(values), 1), 3) for name, values in clicks.items()}
