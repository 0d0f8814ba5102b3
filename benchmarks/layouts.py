"""Compares the layouts on simulated shoppers, with personal taste for content types switched on and off.

    .venv/bin/python benchmarks/layouts.py [--seeds 1 2 3 4] [--size medium] [--days 3]

One funnel is trained for each world. Each layout then serves its own copy of that world, which has the same
visitors and the same luck, and the figures are read from its live log as `slatewise experiment` reads them.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from multiprocessing import get_context

import numpy as np
from scipy.stats import sem, t

import slatewise as sw
from slatewise.core.batches import cores
from slatewise.experiments.activity import Activity
from slatewise.experiments.analysis import compare
from slatewise.experiments.simulated import InProcess, logged
from slatewise.funnel.arms import Arms
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.live import play
from slatewise.simulator.policies import old_system, oracle

LAYOUTS = {
    "fixed": "fixed",
    "imab": "imab",
    "thompson": "thompson",
    "pmdnn": "pmdnn",
    "pmdnn, no previous slot": {"use": "pmdnn", "previous": False},
    "pmdnn, no cross-domain": {"use": "pmdnn", "cross_domain": False},
    "pmdnn, no habits": {"use": "pmdnn", "habits": False},
    "no layout": "none",
}
POLICIES = {"the log's old system": old_system, "ceiling": oracle}
WORLDS = {"Personal taste for types on": [], "Personal taste for types off": ["type-taste"]}
TOTALS = ("pv", "pv_click", "uv", "uv_click")


def served(trained, world, name, days):
    model = sw.Recommender(trained, seed=world.plan.seed)
    model.arms = Arms(model.arms.experiment, {name: 1}, {name: model.arms.funnels[name]})
    for _ in play(deepcopy(world), InProcess(model), days):
        pass
    assert name in model.past.responses, "the bandits must have learnt from this arm's pages"
    return sw.experiment(model)["arms"][name]["totals"]


def activity_under(world, policy, days):
    displays, clicks, purchases, revenue = np.zeros((4, world.plan.users))
    for lived in deepcopy(world).live(days, policy):
        displays[lived.visits.users] += (lived.page >= 0).sum(axis=1)
        clicks[lived.visits.users] += lived.response.clicked.sum(axis=1)
        purchases[lived.visits.users] += lived.response.bought.sum(axis=1)
        prices = world.goods.price(lived.page, lived.visits.day)
        revenue[lived.visits.users] += np.where(lived.response.bought, prices, 0).sum(axis=1)
    came = displays > 0
    return Activity(np.zeros(came.sum(), int), displays[came], clicks[came], purchases[came], revenue[came])


def without_a_model(world, policy, days):
    return compare(activity_under(world, policy, days), {"all": 1})["arms"]["all"]["totals"]


def one_world(plan, days, layouts=LAYOUTS):
    world, data = logged(plan)
    experiment = {"name": "layouts", "arms": {name: {"layout": layout} for name, layout in layouts.items()}}
    trained = sw.train(
        data, effort="quick", seed=plan.seed, layout="none", experiment=experiment, progress=False
    ).trained
    totals = {name: served(trained, world, name, days) for name in layouts}
    totals |= {name: without_a_model(world, policy, days) for name, policy in POLICIES.items()}
    print(f"Seed {plan.seed}, off: {', '.join(plan.off) or 'nothing'}", file=sys.stderr)
    return totals


def change(ours, theirs):
    """The mean over seeds, with its 95% interval."""
    changes = 100 * (ours / theirs - 1)
    margin = f" ± {t.ppf(0.975, len(changes) - 1) * sem(changes):.1f}" if len(changes) > 1 else ""
    return f"{changes.mean():+.1f}%{margin}" if changes.any() else ""


def table(runs):
    figures = {
        name: {total: np.array([run[name][total] for run in runs]) for total in runs[0][name]} for name in runs[0]
    }
    print("| Layout | pv | pv click | uv | uv click | uv CTR | pv click v. imab | uv click v. imab | Revenue v. imab |")
    print("|---" * 9 + "|")
    for name, own in figures.items():
        cells = [f"{own[total].mean():,.0f}" for total in TOTALS] + [f"{(own['uv_click'] / own['uv']).mean():.1%}"]
        cells += [change(own[total], figures["imab"][total]) for total in ("pv_click", "uv_click", "revenue")]
        print(f"| {name} | {' | '.join(cells)} |")
    for name in [name for name in figures if name.startswith("pmdnn,")]:
        changes = (
            f"{total} {change(figures[name][total], figures['pmdnn'][total])}" for total in ("pv_click", "uv_click")
        )
        print(f"{name}, over pmdnn: {', '.join(changes).replace('_', ' ')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4])
    parser.add_argument("--size", default="medium")
    parser.add_argument("--days", type=int, default=3)
    options = parser.parse_args()
    with ProcessPoolExecutor(min(cores(), 4), get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = {
            title: [
                pool.submit(one_world, Blueprint.sized(options.size, seed, off), options.days) for seed in options.seeds
            ]
            for title, off in WORLDS.items()
        }
        for title, pending in runs.items():
            results = [run.result() for run in pending]
            print(f"\n{title}. SIMULATED: {options.size} world, {options.days} days, mean of {len(results)} seeds\n")
            table(results)


if __name__ == "__main__":
    main()
