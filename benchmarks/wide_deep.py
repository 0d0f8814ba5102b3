"""Times Wide & Deep training beside deepctr-torch and torch-rechub, in one run, on generated click data.

    .venv/bin/python benchmarks/wide_deep.py

The peers are installed into .venv-peers. Each contender trains one epoch in a process of its own, in turn, and
the rounds are interleaved so that a slow spell of the machine falls on all alike.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from slatewise.metrics.probabilities import auc

HERE = Path(__file__).parent
PEERS = HERE.parent / ".venv-peers"
NUMBERS, CATEGORIES, HELD_OUT = 13, 26, 100_000
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17179869184", "MALLOC_TOP_PAD_": "268435456"}
CONTENDERS = [
    ("deepctr-torch", "as shipped"),
    ("deepctr-torch", "tuned"),
    ("torch-rechub", "as shipped"),
    ("torch-rechub", "tuned"),
    ("slatewise", "fp32"),
    ("slatewise", "auto"),
]


def install_peers() -> Path:
    python = PEERS / "bin/python"
    if not (PEERS / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        files = ["-c", HERE.parent / "constraints.txt", "-r", HERE / "peers.txt"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *files], check=True)
        (PEERS / "installed").touch()
    return python


def write_clicks(path: Path, rows: int, ids: int) -> np.ndarray:
    """Criteo-shaped rows: Zipf categories, with single effects and pairwise ones. Returns the held-out labels."""
    random, total, size = np.random.default_rng(0), rows + HELD_OUT, ids // CATEGORIES
    weights = np.arange(1, size + 1) ** -1.05
    categories = np.stack(
        [random.permutation(size)[random.choice(size, total, p=weights / weights.sum())] for _ in range(CATEGORIES)],
        axis=1,
    )
    numbers = random.random((total, NUMBERS), np.float32)
    effects = random.normal(0, 0.3, (CATEGORIES, size))[np.arange(CATEGORIES), categories]
    pairs = 4 * (effects[:, 0:8:2] * effects[:, 1:8:2]).sum(axis=1)
    logits = effects.sum(axis=1) + pairs + (numbers - 0.5) @ random.normal(0, 0.7, NUMBERS) - 1.5
    labels = (random.random(total) < 1 / (1 + np.exp(-logits))).astype(np.float32)
    np.savez(path, categories=categories, numbers=numbers, labels=labels, size=size, rows=rows)
    return labels[rows:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", type=int, nargs="+", default=[100_000, 2_000_000])
    parser.add_argument("--batches", type=int, default=200, help="of 4,096 rows")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, peers = parser.parse_args(), install_peers()
    for ids in arguments.ids:
        speeds, aucs = {contender: [] for contender in CONTENDERS}, {}
        with tempfile.TemporaryDirectory() as scratch:
            data, answers = Path(scratch, "clicks.npz"), Path(scratch, "answers.npy")
            labels = write_clicks(data, 4_096 * arguments.batches, ids)
            for name, mode in CONTENDERS * arguments.rounds:
                python = sys.executable if name == "slatewise" else peers
                command = [python, HERE / "wide_deep_contenders.py", name, mode, data, answers]
                environment = os.environ | (ALLOCATOR if mode == "tuned" else {})
                if name != "slatewise":  # importing Slatewise set this, and it is no part of a peer
                    del environment["GOMP_SPINCOUNT"]
                done = subprocess.run(command, env=environment, capture_output=True, text=True)
                if done.returncode:
                    sys.exit(done.stderr)
                speeds[name, mode].append(json.loads(done.stdout.splitlines()[-1])["rows_per_second"])
                aucs[name, mode] = auc(np.load(answers), labels)
        best_peer = max(median(runs) for (name, _), runs in speeds.items() if name != "slatewise")
        print(
            f"\n| {ids:,} ids | Rows a second | Range | Against the best peer | Held-out AUC |\n|---|---|---|---|---|"
        )
        for (name, mode), runs in speeds.items():
            figures = f"{median(runs):,.0f} | {min(runs):,.0f} to {max(runs):,.0f} | {median(runs) / best_peer:.2f}x"
            print(f"| {name}, {mode} | {figures} | {aucs[name, mode]:.4f} |", flush=True)


if __name__ == "__main__":
    main()
