"""The sequence channels under the papers' protocol, and SASRec's speed beside RecTools.

    .venv/bin/python benchmarks/sequences.py beauty FOLDER [NAME ...]
    .venv/bin/python benchmarks/sequences.py next FOLDER NAME ...    any channels, on a million examples
    .venv/bin/python benchmarks/sequences.py speed FOLDER

FOLDER holds the referee's task of that name, or else its ml-1m. Each user's last item is the test, and all
items but the user's own are ranked. On Beauty the item before it is not trained on, though it is in the history.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import polars as pl
from speed import ALLOCATOR, HERE, install_peers

import slatewise as sw
from slatewise.core.batches import in_batches
from slatewise.core.registry import build
from slatewise.core.requests import Requests
from slatewise.features.building import past_of

IS_LAST = pl.int_range(pl.len()).over("user") == pl.len().over("user") - 1
PEER_SETTINGS = [  # loss, negatives, learning rate, batch
    ("as shipped", "softmax", 1, 0.001, 128),
    ("tuned", "softmax", 1, 0.005, 64),
    ("tuned", "sampled_softmax", 64, 0.005, 64),
]
PEER_EPOCHS = 20
EXAMPLES = (250_000, 500_000, 1_000_000, 1_500_000, 2_000_000, 3_000_000)


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """With each event's place in its user's sequence as its time."""
    return events.select("user", "item", time=1_000_000_000 + pl.int_range(pl.len()).over("user"))


def figures(channel: sw.Source, past: sw.Past, truth: pl.DataFrame) -> tuple[float, float, float]:
    """HR@10, NDCG@10 and its standard error."""
    users, items = past.users.codes(truth["user"]), past.items.codes(truth["item"])

    def gains(rows: np.ndarray) -> np.ndarray:
        found = channel.recall(sw.Context(past, Requests(users[rows], np.full(len(rows), past.now)), False), 10)
        hits = found.items == items[rows][found.owners]
        return np.bincount(found.owners, hits / np.log2(2 + found.places), len(rows))

    each = np.concatenate(in_batches(gains, len(users)))
    return (each > 0).mean(), each.mean(), each.std() / len(each) ** 0.5


def beauty(folder: Path, names: list[str]) -> None:
    events, truth = (pl.read_csv(folder / f"{name}.csv", infer_schema=False) for name in ("events", "truth"))
    events = in_order(events).with_columns(time=pl.when(IS_LAST).then(1_100_000_000).otherwise("time"))
    past = past_of(sw.load(events, folder / "items.csv"))
    entries = {name: {"use": name} for name in ("gru4rec", "caser", "sasrec")}
    entries["gru4rec, TOP1-max"] = {"use": "gru4rec", "loss": "top1-max"}
    entries["sasrec, with tags"] = {"use": "sasrec", "attributes": ["tags"]}
    print("| | HR@10 | NDCG@10 | Training, s |\n" + "|---" * 4 + "|")
    for title in names or entries:
        started = perf_counter()
        channel = build(sw.Source, entries[title]).fitted(past.until(past.now - 1))
        seconds, (hits, ndcg, error) = perf_counter() - started, figures(channel, past, truth)
        print(f"| {title} | {hits:.4f} | {ndcg:.4f} ± {1.96 * error:.4f} | {seconds:.0f} |", flush=True)


def last_held_out(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    events = in_order(pl.read_csv(folder / "events.csv", infer_schema=False)).filter(pl.len().over("user") >= 3)
    return events.filter(~IS_LAST), events.filter(IS_LAST)


def next_item(folder: Path, names: list[str]) -> None:
    train, truth = last_held_out(folder)
    past = past_of(sw.load(train, folder / "items.csv"))
    for name in ("popular", *names):
        own = {"half_life_days": 0} if name == "popular" else {} if name == "kg-expand" else {"examples": 1_000_000}
        _, ndcg, error = figures(build(sw.Source, {"use": name} | own).fitted(past), past, truth)
        print(f"| {name} | {ndcg:.3f} ± {1.96 * error:.3f} |", flush=True)


def speed(folder: Path) -> None:
    """Ours is the whole of `fit`: reading the log's histories, early stopping, and the export."""
    train, truth = last_held_out(folder)
    past, curves = past_of(sw.load(train)), {}
    build(sw.Source, {"use": "sasrec", "examples": 5_000}).fit(past)  # as the peer's imports, compiling is not timed

    def ours(examples: int) -> tuple[float, float]:
        started = perf_counter()
        channel = build(sw.Source, {"use": "sasrec", "examples": examples}).fitted(past)
        return perf_counter() - started, figures(channel, past, truth)[1]

    with tempfile.TemporaryDirectory() as scratch:
        train.write_csv(f"{scratch}/train.csv")
        truth.write_csv(f"{scratch}/truth.csv")
        for number, (mode, *settings) in enumerate(PEER_SETTINGS):
            environment = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
            command = [install_peers(), HERE / "sequence_peer.py", scratch, mode, *settings, PEER_EPOCHS]
            done = subprocess.run(
                list(map(str, command)),
                env=environment | (ALLOCATOR if mode == "tuned" else {}),
                stdout=subprocess.PIPE,
                check=True,
            )
            curves[f"RecTools {mode}, {settings[0]}"] = json.loads(done.stdout.splitlines()[-1])
            curves.setdefault("Slatewise", []).extend(map(ours, EXAMPLES[number :: len(PEER_SETTINGS)]))
    for name, curve in curves.items():
        curve.sort()
        pace = "" if name == "Slatewise" else f" ({median(np.diff([time for time, _ in curve])):.1f} s an epoch)"
        print(f"{name}{pace}: " + ", ".join(f"{ndcg:.4f} at {time:.1f} s" for time, ndcg in curve))
    best = max(ndcg for name, curve in curves.items() if name != "Slatewise" for _, ndcg in curve)
    for share in (0.9, 0.97, 1):
        times = {
            name: next((time for time, ndcg in curve if ndcg >= share * best), np.inf) for name, curve in curves.items()
        }
        own, peer = times.pop("Slatewise"), min(times.values())
        print(f"NDCG@10 {share * best:.4f}: {own:.1f} s against {peer:.1f} s, {peer / own:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("board", choices=["beauty", "next", "speed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    given = parser.parse_args()
    if given.board == "speed":
        speed(given.folder)
    else:
        {"beauty": beauty, "next": next_item}[given.board](given.folder, given.names)


if __name__ == "__main__":
    main()
