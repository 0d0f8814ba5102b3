"""Trains with no flags on each of a referee's tasks, and lets the referee score the answers.

    .venv/bin/python benchmarks/quality.py PATH/referee.py [--seeds 0 1 2] [--effort standard]

The referee splits public data and scores without any of Slatewise's code.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

TASKS = ("retail", "groceries", "ml-1m", "beauty", "kuairand")
LABELS = ("is_click", "long_view", "is_like")  # of kuairand
SLATEWISE = [sys.executable, "-m", "slatewise"]


def timed(*command: object) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(output.read())
    return time.perf_counter() - started, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def measure(referee: Path, folder: Path, seed: int, effort: str) -> dict[str, float]:
    model, ask, answer = folder / f"model-{seed}", folder / "ask.csv", folder / "answer.csv"
    flags = ["--items", folder / "items.csv", "--seed", seed, "--effort", effort]
    rows = (folder / "users.csv").exists()  # the task that asks for probabilities
    if rows:
        flags += ["--users", folder / "users.csv", *(f"--label={label}" for label in LABELS)]
    seconds, memory = timed(*SLATEWISE, "train", folder / "events.csv", "-o", model, *flags)
    answering, _ = timed(*SLATEWISE, *(["score", model] if rows else ["recommend", model, "--for"]), ask, "-o", answer)
    scores = json.loads(subprocess.check_output([sys.executable, referee, "score", folder, answer]))
    return scores | {"train seconds": seconds, "train GB": memory, "answer seconds": answering}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("referee", type=Path)
    parser.add_argument("--tasks", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--effort", default="standard")
    arguments = parser.parse_args()
    for task in arguments.tasks:
        with tempfile.TemporaryDirectory() as folder:
            timed(sys.executable, arguments.referee, "prepare", task, folder)
            runs = [measure(arguments.referee, Path(folder), seed, arguments.effort) for seed in arguments.seeds]
        print(task)
        for name in runs[0]:
            values = [run[name] for run in runs]
            print(f"  {name:<28}{mean(values):10.4f}   ({min(values):.4f} to {max(values):.4f})", flush=True)


if __name__ == "__main__":
    main()
