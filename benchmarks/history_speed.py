"""Times DIN and DIEN beside deepctr-torch and torch-rechub, in one run, on generated histories.

    .venv/bin/python benchmarks/history_speed.py

100,000 items in 1,000 categories, 50 events for each request, and batches of 4,096. Each contender trains one epoch
in a process of its own on two threads, and then scores 500 candidates for one user on one thread.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from speed import contend

from slatewise.metrics.probabilities import auc

ITEMS, CATEGORIES, EVENTS, INTERESTS, HELD_OUT = 100_000, 1_000, 50, 5, 10_000
PEERS = {"din": ("deepctr-torch", "torch-rechub"), "dien": ("deepctr-torch",)}


def write_histories(path: Path, rows: int, candidates: int) -> np.ndarray:
    """Item `n` is in category `n % 1000`. Clicks favour good categories, and those that the history holds."""
    random, requests = np.random.default_rng(1), -(-(rows + HELD_OUT) // candidates)

    def zipf(size: int, *shape: int) -> np.ndarray:
        weights = np.arange(1, size + 1) ** -1.05
        return random.choice(size, shape, p=weights / weights.sum())

    def items(count: int, share: float) -> np.ndarray:
        own = np.take_along_axis(interests, random.integers(INTERESTS, size=(requests, count)), axis=1)
        categories = np.where(random.random(own.shape) < share, own, zipf(CATEGORIES, *own.shape))
        return categories + CATEGORIES * zipf(ITEMS // CATEGORIES, *own.shape)

    interests = zipf(CATEGORIES, requests, INTERESTS)
    histories, offered = items(EVENTS, 0.7), items(candidates, 0.3)
    matches = (offered[:, :, None] % CATEGORIES == histories[:, None] % CATEGORIES).sum(axis=2)
    logits = np.log1p(matches) + random.normal(0, 0.5, CATEGORIES)[offered % CATEGORIES] - 2
    labels = (random.random(logits.shape) < 1 / (1 + np.exp(-logits))).astype(np.float32).ravel()
    rows -= rows % candidates
    np.savez(path, histories=histories, offered=offered, labels=labels, rows=rows, items=ITEMS, categories=CATEGORIES)
    return labels[rows:]


def race(name: str, candidates: int, batches: int, rounds: int, folder: Path) -> None:
    data, answers = folder / "histories.npz", folder / "answers.npy"
    labels = write_histories(data, 4_096 * batches, candidates)
    runs = {
        each: [] for each in [*((peer, "tuned") for peer in PEERS[name]), ("slatewise", "fp32"), ("slatewise", "auto")]
    }
    for _ in range(rounds):
        for (library, mode), own in runs.items():
            own.append(contend("history_contenders.py", library, name, mode, data, answers))
            own[-1]["auc"] = auc(np.load(answers), labels)
    medians = {each: {key: median(run[key] for run in own) for key in own[0]} for each, own in runs.items()}
    peer = medians["deepctr-torch", "tuned"]
    for (library, mode), own in medians.items():
        training = f"{own['rows_per_second']:,.0f} | {own['rows_per_second'] / peer['rows_per_second']:.1f}x"
        scoring = f"{own['milliseconds']:.2f} | {peer['milliseconds'] / own['milliseconds']:.1f}x"
        print(f"| {name} | {candidates} | {library}, {mode} | {training} | {own['auc']:.3f} | {scoring} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--batches", type=int, default=30, help="of 4,096 rows")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print(
        "| | Candidates | | Rows a second | Against deepctr-torch | AUC | Scoring, ms | Against it |\n"
        + "|---" * 8
        + "|"
    )
    for name in given.models:
        for candidates in (10, 1):
            with tempfile.TemporaryDirectory() as scratch:
                race(name, candidates, given.batches, given.rounds, Path(scratch))


if __name__ == "__main__":
    main()
