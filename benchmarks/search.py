"""Times search pages under each layout, through Python, on a simulated marketplace.

    .venv/bin/python benchmarks/search.py [--size medium]

The layouts take turns on each request, so that they share the machine's noise. "Added" is the whole request against
the same one with no layout, which includes the wider shortlist that a layout asks for.
"""

import argparse
import random
import time
from collections import defaultdict

import numpy as np

import slatewise as sw
from slatewise.experiments.simulated import logged
from slatewise.funnel.arms import Arms
from slatewise.funnel.trained import Trained
from slatewise.simulator.blueprint import Blueprint

LAYOUTS = ("none", "fixed", "imab", "thompson", "pmdnn")
REQUESTS = 1_000


def timed(model, user, query):
    """Milliseconds for the whole request, and for the layout's own step."""
    started = time.perf_counter()
    steps = model.recommend(user, query=query, explain=True).explanation["milliseconds"]
    return 1_000 * (time.perf_counter() - started), sum(steps.get(layout, 0) for layout in LAYOUTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", default="medium")
    data = logged(Blueprint.sized(parser.parse_args().size, seed=1))[1]
    experiment = {"name": "layouts", "arms": {name: {"layout": name} for name in LAYOUTS}}
    trained = sw.train(data, effort="quick", experiment=experiment, progress=False).trained
    past, models = trained.past(), {}
    for name, funnel in trained.arms().funnels.items():  # each as a model of its own, with no experiment
        models[name] = sw.Recommender(Trained.of(funnel, Arms(), past, data, trained.documents, trained.given))
        models[name].warm_up()
    random.seed(0)
    for kind in ("search", "feed"):
        times = defaultdict(list)
        for user in random.choices(past.users.names, k=REQUESTS):
            query = random.choice(past.queries.names) if kind == "search" else None
            for name in random.sample(LAYOUTS, len(LAYOUTS)):
                times[name].append(timed(models[name], user, query))
        print(f"SIMULATED {kind} of 10, milliseconds")
        for name in LAYOUTS:
            (whole, own), plain = np.array(times[name]).T, np.array(times["none"])[:, 0]
            step = "p50 {:.2f}, p99 {:.2f}".format(*np.percentile(own, [50, 99]))
            print(f"  {name:<10}request {np.median(whole):.2f}, added {np.median(whole - plain):.2f}; its step {step}")


if __name__ == "__main__":
    main()
