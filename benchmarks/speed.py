"""Times each network's training beside deepctr-torch and torch-rechub, in one run, on generated click data.

    .venv/bin/python benchmarks/speed.py
    .venv/bin/python benchmarks/speed.py --others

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
NUMBERS, CATEGORIES, HELD_OUT = 13, 26, 40_000
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17179869184", "MALLOC_TOP_PAD_": "268435456"}
MAIN = ("wide-deep", "deepfm")
BOTH = ("dcn", "dcn-v2", "autoint", "fibinet", "shared-bottom", "mmoe", "ple", "esmm")
OFFERED = {"deepctr-torch": (*MAIN, *BOTH, "lr", "dnn", "fm", "xdeepfm"), "torch-rechub": (*MAIN, *BOTH, "ffm")}
OTHERS = ("lr", "dnn", "fm", "ffm", "xdeepfm", *BOTH)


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
    random, total, size = np.random.default_rng(1), rows + HELD_OUT, ids // CATEGORIES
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
    after = labels * (random.random(total) < 1 / (1 + np.exp(1 - 3 * effects[:, -1])))  # a second label, as a purchase
    both = np.stack([labels, after], axis=1).astype(np.float32)
    np.savez(path, categories=categories, numbers=numbers, labels=both, size=size, rows=rows)
    return labels[rows:]


def contenders(name: str) -> list[tuple[str, str]]:
    modes = ("as shipped", "tuned") if name in MAIN else ("tuned",)
    peers = [(library, mode) for library, offered in OFFERED.items() if name in offered for mode in modes]
    ceilings = [("perceptron alone", "fp32"), ("perceptron alone", "bf16")] if name == MAIN[0] else []
    return [*peers, ("slatewise", "fp32"), ("slatewise", "auto"), *ceilings]


def contend(script: str, library: str, name: str, mode: str, data: Path, answers: Path) -> dict[str, float]:
    python = install_peers() if library in OFFERED else sys.executable
    environment = os.environ | (ALLOCATOR if mode == "tuned" or library == "perceptron alone" else {})
    if library != "slatewise":  # importing Slatewise set this, and it is no part of a peer
        del environment["GOMP_SPINCOUNT"]
    command = [python, HERE / script, library, name, mode, data, answers]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def race(name: str, data: Path, labels: np.ndarray, rounds: int) -> None:
    speeds, aucs, answers = {contender: [] for contender in contenders(name)}, {}, data.with_name("answers.npy")
    for turn in range(rounds):
        for library, mode in speeds:
            if not (turn and mode == "as shipped"):  # far behind, and slow to run
                figures = contend("speed_contenders.py", library, name, mode, data, answers)
                speeds[library, mode].append(figures["rows_per_second"])
                aucs[library, mode] = auc(np.load(answers), labels)
    best_peer = max(median(runs) for (library, _), runs in speeds.items() if library in OFFERED)
    for (library, mode), runs in speeds.items():
        figures = f"{median(runs):,.0f} | {min(runs):,.0f} to {max(runs):,.0f} | {median(runs) / best_peer:.2f}x"
        print(f"| {name} | {library}, {mode} | {figures} | {aucs[library, mode]:.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--others", nargs="*", choices=OTHERS, help="time these briefly, or all but the main two")
    parser.add_argument("--ids", type=int, nargs="+")
    parser.add_argument("--batches", type=int, help="of 4,096 rows")
    parser.add_argument("--rounds", type=int)
    given = parser.parse_args()
    usual = (MAIN, [100_000, 2_000_000], 100, 3) if given.others is None else (given.others or OTHERS, [100_000], 16, 1)
    names, sizes, batches, rounds = usual
    for ids in given.ids or sizes:
        print(
            f"\n| {ids:,} ids | | Rows a second | Range | Against the best peer | Held-out AUC |\n" + "|---" * 6 + "|"
        )
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch, "clicks.npz")
            labels = write_clicks(data, 4_096 * (given.batches or batches), ids)
            for name in names:
                race(name, data, labels, given.rounds or rounds)


if __name__ == "__main__":
    main()
