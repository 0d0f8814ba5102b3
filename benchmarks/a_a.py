"""A/A tests on simulated shoppers: how often do two identical arms seem to differ?

    .venv/bin/python benchmarks/a_a.py [--worlds 10] [--deals 400]

Each world is lived under its old system. Its users are then dealt to two arms many times, each under a new
experiment name, and the arms are compared as `slatewise experiment` compares them.
"""

import argparse
from collections import Counter

import numpy as np
from layouts import activity_under

from slatewise.experiments.analysis import compare, differs
from slatewise.funnel.arms import Arms
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.policies import old_system
from slatewise.simulator.world import World

HALVES = {"a": 1, "b": 1}


def differs_by_display(activity):
    """The usual mistake: a test of CTR that takes every display as independent."""
    displays, clicks = (np.bincount(activity.arms, values) for values in (activity.displays, activity.clicks))
    rates = clicks / displays
    return abs(rates[0] - rates[1]) > 1.96 * np.sqrt((rates * (1 - rates) / displays).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--worlds", type=int, default=10)
    parser.add_argument("--deals", type=int, default=400)
    options, flagged = parser.parse_args(), Counter()
    for seed in range(options.worlds):
        activity = activity_under(World(Blueprint.sized("medium", seed)), old_system, 7)
        for deal in range(options.deals):
            arms = Arms(f"{seed} {deal}", HALVES)
            dealt = activity._replace(
                arms=np.array([arms.of(str(user)) == "b" for user in range(len(activity.arms))], int)
            )
            results = compare(dealt, HALVES)
            flagged.update({rate: int(differs(lift)) for rate, lift in results["arms"]["b"]["lifts"].items()})
            flagged["sample ratio, at p < 0.05"] += results["sample_ratio"]["p_value"] < 0.05
            flagged["ctr, with displays as the unit"] += differs_by_display(dealt)
    tests = options.worlds * options.deals
    print(f"SIMULATED: the share of {tests:,} A/A tests that flag a difference")
    for name, count in flagged.items():
        print(f"  {name:<32}{count / tests:.1%}")


if __name__ == "__main__":
    main()
