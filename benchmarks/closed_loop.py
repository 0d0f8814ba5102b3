"""Simulated shoppers drive a real server through serving, feedback, retraining and a swap, round after round.

    .venv/bin/python benchmarks/closed_loop.py [ROUNDS]

Beside it, a copy of the same world with the same luck is served by the first model, which hears the same kind of
feedback but is never retrained.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from local_server import served

import slatewise as sw
from slatewise.experiments.simulated import InProcess, logged
from slatewise.metrics import intervals
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.live import OverHttp, Shop, play
from slatewise.simulator.world import World
from slatewise.training.report import shown

PLAN, DAYS = Blueprint(seed=1, users=1_500, items=2_400, days=10), 4


def played(world: World, shop: Shop) -> np.ndarray:
    """For each user, their clicks and the slots that they were served."""
    totals = np.zeros((2, PLAN.users))
    for lived in play(world, shop, DAYS):
        clicked = lived.response.clicked
        totals[:, lived.visits.users] += clicked.sum(axis=1), np.full(len(clicked), clicked.shape[1])
    return totals


def main(directory: Path, rounds: int) -> None:
    world, data = logged(PLAN)
    first, twin = sw.train(data, effort="quick", progress=False), World.after_log(PLAN)
    first.save(directory)
    print("| Round | Never retrained | Retrained | Change | The next version |\n" + "|---" * 5 + "|")
    with served(directory) as (url, _):
        for number in range(1, rounds + 1):
            both = [played(twin, InProcess(first))]
            with closing(OverHttp(url)) as server:
                both.append(played(world, server))
            frozen, renewed = (clicks.sum() / slots.sum() for clicks, slots in both)
            # By the delta method, paired by user.
            shares = [
                (clicks - rate * slots) / clicks.mean()
                for (clicks, slots), rate in zip(both, (frozen, renewed), strict=True)
            ]
            change = intervals.estimate(renewed / frozen - 1, np.std(shares[1] - shares[0]) / np.sqrt(PLAN.users))
            version = sw.retrain(directory, progress=False)["version"] if number < rounds else None
            with closing(OverHttp(url)) as server:
                while version and server.call("GET", "/healthz")["model"] != version:
                    time.sleep(0.1)
            outcome = "swapped in" if version else "refused" * (number < rounds)
            print(f"| {number} | {frozen:.2%} | {renewed:.2%} | {shown(change, '+.1%')} | {outcome} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "shop"), int([*sys.argv, 4][1]))
