"""Leaderboards of the history encoders.

    .venv/bin/python benchmarks/histories.py simulator [EFFECT ...]    each defining ablation, its effect on and off
    .venv/bin/python benchmarks/histories.py real FOLDER [NAME ...]    all but racp and dicm, against pooling
    .venv/bin/python benchmarks/histories.py lengths FOLDER PLOT       sim, mimn and trans2d at 50, 200 and 1,000 events

For `real`, FOLDER holds events.csv and items.csv. For `lengths` it holds the Complete Journey's transactions.parquet
and products.parquet.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib import rc_context
from matplotlib.figure import Figure

import slatewise as sw
from slatewise.cli.comparisons import show
from slatewise.core.progress import SILENT
from slatewise.core.registry import built_ins
from slatewise.core.settings import Settings
from slatewise.models.sequential import Sequential
from slatewise.models.surroundings import Tgin
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.files import write_tables
from slatewise.training.comparison import leaderboard
from slatewise.training.report import shown
from slatewise.training.study import Study


class NoTriangles(Tgin):
    def mined(self, features, encoder):
        learned = super().mined(features, encoder)
        return learned | {"corners": np.full_like(learned["corners"], -1)}


LENGTHS = (50, 200, 1_000)
LOOKS = ["category", "colour"]
ABLATIONS = [  # an effect, and a ranker without and with the mechanism that should find it
    ("several-interests", "attention", {"use": "pooling"}, {"use": "din"}),
    ("drift", "evolving interests", {"use": "pooling"}, {"use": "dien"}),
    ("returning-interests", "sim's long history", {"use": "sim", "length": 20}, {"use": "sim"}),
    ("returning-interests", "mimn's long history", {"use": "mimn", "length": 20}, {"use": "mimn"}),
    (
        "price-drops",
        "prices",
        {"use": "trans2d", "attributes": LOOKS},
        {"use": "trans2d", "attributes": [*LOOKS, "price"]},
    ),
    ("kits", "triangles", {"use": f"{__name__}:NoTriangles"}, {"use": "tgin"}),
    ("fatigue", "unclicked items", {"use": "racp", "unclicked": False}, {"use": "racp"}),
    ("fatigue", "backtracking", {"use": "racp", "backtracking": False}, {"use": "racp"}),
]


def simulator(effects: list[str]) -> None:
    """Rankers get no counts of the user's own, so all that they know of one comes through the encoder."""
    common = {"features": ["id", "attributes", "scene", "query"], "epochs": 4}
    settings = Settings(recall="popular", layout="none")
    print("| Effect | | Mechanism | AUC without | With | Change |\n" + "|---" * 6 + "|")
    for off in [None, *effects]:
        with tempfile.TemporaryDirectory() as folder:
            write_tables(
                Blueprint(users=800, items=2_400, days=100, visits=0.5, off=[off] if off else []), Path(folder)
            )
            study = Study(sw.load(f"{folder}/events.csv", f"{folder}/items.csv", labels="click"), settings, SILENT)
        for effect, mechanism, *pair in (each for each in ABLATIONS if each[0] in ([off] if off else effects)):
            entries = {title: settings.overridden(ranker=spec | common) for title, spec in zip("ab", pair, strict=True)}
            without, full = sorted(leaderboard(study, "ranker", entries)["rows"], key=lambda row: row["name"])
            aucs = " | ".join(f"{row['figures']['AUC click']['value']:.4f}" for row in (without, full))
            change = shown(full["changes"]["AUC click"], "+.4f")
            print(f"| {effect} | {'off' if off else 'on'} | {mechanism} | {aucs} | {change} |", flush=True)


def real(folder: Path, only: list[str], bare: bool) -> None:
    names = [name for name, kind in built_ins("rank").items() if issubclass(kind, Sequential)]
    names = [name for name in names if name not in ("racp", "dicm")]
    common = {"epochs": 6, "negatives": 20} | ({"features": ["id", "attributes", "popularity"]} if bare else {})
    entries = {name: {"use": name, **common} for name in ("pooling", "dnn", *names)}
    entries["sim, soft"] = entries["sim"] | {"search": "soft"}
    entries |= {"dien, auxiliary 1": entries["dien"] | {"auxiliary": 1}} if bare else {"gbdt": {"use": "gbdt"}}
    entries = {title: entries[title] for title in ("pooling", *(only or entries))}
    show(sw.compare(sw.load(folder / "events.csv", folder / "items.csv"), ranker=entries), as_json=False)


def lengths(folder: Path, plot: Path) -> None:
    price = pl.when(pl.col("quantity") > 0).then(pl.col("sales_value") / pl.col("quantity"))
    events = pl.read_parquet(folder / "transactions.parquet").select(
        user="household_id", item="product_id", time="transaction_timestamp", price=price
    )
    items = pl.read_parquet(folder / "products.parquet").select(
        "department", item="product_id", category="product_category"
    )
    names = "pooling", "sim", "mimn", "trans2d"
    entries = {f"{name} {length}": {"use": name, "length": length, "epochs": 4} for name in names for length in LENGTHS}
    board = sw.compare(sw.load(events, items), ranker=entries, effort="quick")
    show(board, as_json=False)
    rows, figure = {row["name"]: row for row in board["rows"]}, Figure((9, 3.6), layout="constrained")
    quality, latency = figure.subplots(1, 2)
    for number, (name, marker) in enumerate(zip(names, "os^D", strict=True)):
        own = [rows[f"{name} {length}"] for length in LENGTHS]
        changes, highs = ([row["changes"]["NDCG@10"][part] for row in own] for part in ("value", "high"))
        errors = np.subtract(highs, changes)
        quality.errorbar(
            np.multiply(LENGTHS, 1.05 ** (number - 1.5)), changes, errors, marker=marker, capsize=3, label=name
        )
        latency.plot(LENGTHS, [row["milliseconds"] for row in own], marker=marker)
    quality.set(title="NDCG@10 less pooling's at 50, with 95% intervals")
    latency.set(title="Milliseconds to rank 100 candidates", ylim=0)
    for axes in (quality, latency):
        axes.set(xscale="log", xlabel="Events read, at most", xticks=LENGTHS, xticklabels=map(str, LENGTHS))
        axes.minorticks_off()
    figure.legend(loc="outside right center")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(plot, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("board", choices=["simulator", "real", "lengths"])
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--bare", action="store_true", help="with no features of the user but their history")
    given = parser.parse_args()
    if given.board == "simulator":
        simulator(given.arguments or list(dict.fromkeys(effect for effect, *_ in ABLATIONS)))
    elif given.board == "real":
        real(Path(given.arguments[0]), given.arguments[1:], given.bare)
    else:
        lengths(*map(Path, given.arguments))


if __name__ == "__main__":
    main()
