"""`slateq` and `reinforce` against their simpler forms, in simulated worlds with and without the long-term effect.

    .venv/bin/python benchmarks/policies.py on|off [SEED ...]

With the effect on, the quality of what a user clicks changes how often they come back. Each funnel plays its own
copy of a world, with the same luck. A return is a user's clicks, plus five for each purchase.
"""

import sys

import numpy as np

import slatewise as sw
from slatewise.experiments.simulated import InProcess, logged
from slatewise.funnel.arms import Arms
from slatewise.funnel.recommender import Recommender
from slatewise.metrics import intervals
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.live import Bodies, play
from slatewise.simulator.world import World
from slatewise.training.report import shown

DAYS = 14
SLATES = {"myopic": {"discount": 0}, "SARSA": {}, "Q-learning": {"learning": "q-learning"}}
POLICIES = {"uncorrected": {"correction": False}, "K = 1": {"slate": 1}, "K = 16": {}}
ARMS = {f"slateq, {title}": {"reranker": {"use": "slateq", **own}} for title, own in SLATES.items()} | {
    "the ranker": {}
}
ARMS |= {
    f"reinforce, {title}": {"recall": [{"use": "reinforce", **own}], "ranker": "none"}
    for title, own in POLICIES.items()
}


class Shop(InProcess):
    """A model with no search channel answers every request with its feed."""

    def pages(self, asks: Bodies) -> list[tuple[str, list[str]]]:
        return super().pages(asks if self.model.funnel.searches else [ask | {"query": None} for ask in asks])


def played(plan: Blueprint) -> dict[str, np.ndarray]:
    """By arm, each user's return and pages."""
    settings = {"recall": "popular,item-cf,query", "layout": "none", "value": {"click": 1, "cart": 0, "purchase": 5}}
    experiment = {"name": "policies", "arms": ARMS}
    trained = sw.train(logged(plan)[1], effort="quick", progress=False, experiment=experiment, **settings).trained
    totals = {}
    for title, funnel in trained.arms().funnels.items():
        model, totals[title] = Recommender(trained, seed=0), np.zeros((2, plan.users))
        model.funnel, model.arms = funnel, Arms()
        for lived in play(World.after_log(plan), Shop(model), DAYS):
            rewards = (lived.response.clicked + 5 * lived.response.bought).sum(axis=1)
            totals[title][:, lived.visits.users] += rewards, np.ones(len(rewards))
    print(plan.seed, {title: own.mean(axis=1).round(2).tolist() for title, own in totals.items()}, flush=True)
    return totals


def main() -> None:
    if sys.argv[1:2] not in (["on"], ["off"]):
        sys.exit(__doc__)
    off, seeds = ("satisfaction",) * (sys.argv[1] == "off"), map(int, sys.argv[2:] or "123")
    worlds = [played(Blueprint(seed=seed, users=1_500, items=2_400, days=40, off=off)) for seed in seeds]
    print("| | Return | Against the simplest | By world | Pages |\n" + "|---" * 5 + "|")
    for title in ARMS:
        simplest = "reinforce, uncorrected" if title.startswith("reinforce") else "slateq, myopic"
        (returns, pages), (others, _) = (np.hstack([world[name] for world in worlds]) for name in (title, simplest))
        each = ", ".join(f"{world[title][0].sum() / world[simplest][0].sum() - 1:+.1%}" for world in worlds)
        change = shown(intervals.mean((returns - others) / others.mean()), "+.1%")
        print(f"| {title} | {returns.mean():.2f} | {change} | {each} | {pages.mean():.2f} |")


if __name__ == "__main__":
    main()
