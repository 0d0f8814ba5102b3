"""Off-policy estimates against the simulator's truth, and against the obp package.

.venv/bin/python benchmarks/off_policy.py coverage
.venv/bin/python benchmarks/off_policy.py obp FOLDER    FOLDER holds open-bandit, as the referee unpacks it
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from speed import install_peers

import slatewise as sw
from slatewise.core.settings import Exploration
from slatewise.experiments.off_policy import judged
from slatewise.experiments.simulated import logged
from slatewise.funnel.feeds import Ask
from slatewise.metrics.off_policy import ESTIMATORS, Decisions
from slatewise.page.placing import Board, Placing
from slatewise.page.spacing import FREE, Limits
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.goods import PAGE
from slatewise.simulator.live import asks_of

POOL, SHARE, TRIALS = 20, 0.5, 400
OBP = """
import sys, json, numpy as np
from obp.ope import DoublyRobust, InverseProbabilityWeighting as I, SelfNormalizedInverseProbabilityWeighting as S
print(json.dumps([kind().estimate_policy_value(**np.load(sys.argv[1])) for kind in (I, S, DoublyRobust)]))
"""


def coverage(off: tuple[str, ...]) -> None:
    """A model's best candidates for a week's requests are the pools. The other policy takes the first ten, after a
    lead for content. Each trial draws users anew, explores as a server does, and draws their clicks."""
    world, data = logged(Blueprint(seed=1, users=2_500, items=2_400, days=25, off=off))
    settings = {"recall": "popular,item-cf,query", "layout": "none", "value": "click"}
    model, rounds = sw.train(data, effort="quick", progress=False, **settings), []
    codes, random = {item: code for code, item in enumerate(world.goods.ids.tolist())}, np.random.default_rng(0)

    def policy(minds, visits):
        feeds = model.answer([Ask(**ask | {"k": POOL}) for ask in asks_of(world, visits)])
        picks = [[(codes[pick.item], pick.score) for pick in feed] + [(-1, 0)] * (POOL - len(feed)) for feed in feeds]
        items, scores = np.array(picks).transpose(2, 0, 1)
        items, full = items.astype(np.int64), items[:, -1] >= 0
        rounds.append([own[full] for own in (items, scores, minds.appeal(visits, items), visits.tab, visits.users)])
        return items[:, :PAGE]

    list(world.live(7, policy))
    items, scores, appeals, tabs, users = map(np.concatenate, zip(*rounds, strict=True))

    def chances(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        page, appeal = (np.take_along_axis(own[rows], places, axis=1) for own in (items, appeals))
        return world.minds.attention(PAGE) * world.minds.in_company(page, appeal, tabs[rows])

    theirs = (-scores * np.where(world.goods.is_product[items], 1, 2)).argsort(axis=1, kind="stable")[:, :PAGE]
    truth = chances(np.arange(len(items)), theirs).sum(axis=1).mean()
    limits = Limits(np.zeros(POOL, np.int32), np.zeros((0, POOL), np.int32), *np.zeros((2, 0), np.int64))
    board = Board(
        np.arange(POOL), np.full(PAGE, FREE), np.full(PAGE, FREE, np.int32), limits, 0, np.arange(POOL), np.arange(0)
    )
    placing = Placing(explore=Exploration(share=SHARE, among=POOL))
    drawn, propensities = map(
        np.array, zip(*(placing.drawn(board, None, random)[:2] for _ in range(200_000)), strict=True)
    )
    by_user, found = np.split(users.argsort(), np.unique(users, return_counts=True)[1].cumsum()[:-1]), []
    for _ in range(TRIALS):
        sample = [by_user[user] for user in random.integers(len(by_user), size=len(by_user))]
        rows, units = np.concatenate(sample), np.arange(len(sample)).repeat(list(map(len, sample)))
        lots = random.integers(len(drawn), size=len(rows))
        clicks = random.random((len(rows), PAGE)) < chances(rows, drawn[lots])
        weights = (drawn[lots] == theirs[rows]) / propensities[lots]
        ours, others = (np.take_along_axis(scores[rows], own, axis=1) for own in (drawn[lots], theirs[rows]))
        scales = clicks.sum(axis=0) / ours.sum(axis=0)
        columns = *np.indices(clicks.shape), clicks.astype(float), weights, scales * ours, scales * others
        found.append(judged(Decisions(*(own.ravel() for own in columns)), units, 1)["estimates"])
    for name in ESTIMATORS:
        value, low, high = np.array([list(own[name]["value"].values()) for own in found]).T
        covered = np.mean((low < truth) & (truth < high))
        figures = f"{covered:.1%} | {value.mean() / truth - 1:+.1%} | {(high - value).mean() / truth:.1%}"
        print(f"| {'Off' if off else 'On'} | {len(items):,} | {name} | {figures} |", flush=True)


def against_obp(folder: Path) -> None:
    """Each row is one decision. The other policy shows items by the square of their click rates."""
    python = install_peers()
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", "--no-deps", "--ignore-requires-python", "obp==0.5.7"], check=True
    )  # its pins are old
    for path in sorted(folder.rglob("all.csv")):
        rows = pd.read_csv(path)
        items, slots, clicks = rows.item_id.to_numpy(), rows.position.to_numpy() - 1, rows.click.to_numpy()
        rates = (np.bincount(items, clicks) + 0.1) / (np.bincount(items) + 20)
        policy, logged_chances, count = rates**2 / (rates**2).sum(), rows.propensity_score.to_numpy(), len(rows)
        terms = Decisions(
            np.arange(count),
            0 * slots,
            clicks,
            policy[items] / logged_chances,
            rates[items],
            np.full(count, policy @ rates),
        ).terms()
        tables = {"action_dist": policy, "estimated_rewards_by_reg_model": rates}
        tables = {name: np.broadcast_to(own[:, None], (count, len(own), 3)) for name, own in tables.items()}
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, reward=clicks, action=items, position=slots, pscore=logged_chances, **tables)
            theirs = json.loads(
                subprocess.run([python, "-c", OBP, file.name], stdout=subprocess.PIPE, check=True).stdout
            )
        for (name, own), value in zip(terms.items(), theirs, strict=True):
            print(f"{path.relative_to(folder)}, {name}: {own.mean():.12f} against {value:.12f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["coverage"]:
        print("| Neighbours' effects | Pages | Estimator | Covered | Bias | Half-width |\n" + "|---" * 6 + "|")
        coverage(("comparison", "boredom"))
        coverage(())
    elif sys.argv[1:2] == ["obp"]:
        against_obp(Path(sys.argv[2]))
    else:
        sys.exit(__doc__)
