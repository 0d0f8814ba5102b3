"""What each mechanism is worth where its signal is planted, and where that is switched off. All data is generated.

.venv/bin/python benchmarks/planted.py
"""

import numpy as np
import pandas as pd

import slatewise as sw
from slatewise.core.registry import built_ins
from slatewise.metrics.probabilities import auc
from slatewise.rank.logistic import sigmoid

ROWS, FIELDS, VALUES = 40_000, 6, 20
HEADS = ("shared-bottom", "mmoe", "ple", "esmm")


def fields(seed: int) -> tuple[pd.DataFrame, np.ndarray, np.random.Generator]:
    """Categories, and a hidden number for each row's value of each: `[fields, rows]`."""
    hidden, random = np.random.default_rng(0).normal(size=(FIELDS, VALUES)), np.random.default_rng(seed)
    hidden = (hidden - hidden.mean(axis=1, keepdims=True)) / hidden.std(axis=1, keepdims=True)
    codes = random.integers(0, VALUES, (FIELDS, ROWS))
    table = pd.DataFrame({f"c{field}": np.char.add("v", own.astype(str)) for field, own in enumerate(codes)})
    return table, np.take_along_axis(hidden, codes, axis=1), random


def interactions(seed: int, on: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """Three pairs of fields multiply."""
    table, hidden, random = fields(seed)
    clicks = random.random(ROWS) < sigmoid(
        0.3 * hidden.sum(axis=0) + on * 0.6 * (hidden[::2] * hidden[1::2]).sum(axis=0) - 1
    )
    return table.assign(click=clicks), clicks


def funnel(seed: int, on: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """A rare purchase follows a click, and so shares its causes; or else is as rare and has nothing to do with it."""
    table, hidden, random = fields(seed)
    clicks, others = (
        random.random(ROWS) < sigmoid(first * second + third * fourth - 2)
        for first, second, third, fourth in (hidden[:4], hidden[[0, 2, 1, 5]])
    )
    purchases = (clicks if on else others) & (random.random(ROWS) < sigmoid(hidden[4] - 3))
    return table.assign(click=clicks, purchase=purchases), purchases


def position(seed: int, on: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """The old system placed items by something that does not matter. The truth is the click in the first slot."""
    table, hidden, random = fields(seed)
    slots, appeal = np.digitize(hidden[0] + random.normal(0, 0.5, ROWS), np.linspace(-2, 2, 9)), hidden[1] / 2
    clicks, first = random.random(ROWS) < sigmoid([appeal - on * 0.35 * slots, appeal])
    return table.assign(slot=slots, click=clicks), first


def main() -> None:
    placed = {
        f"{name}, position {on}": {"use": name, "position": on} for name in ("gbdt", "dnn") for on in (False, True)
    }
    entries = {
        interactions: {
            name: name
            for name, kind in built_ins("rank").items()
            if name not in (*HEADS, "ensemble") and not kind.needs
        },
        funnel: {name: name for name in ("gbdt", "dnn", *HEADS)},
        position: placed,
    }
    for world, rankers in entries.items():
        print(f"\n| AUC, {world.__name__} | Planted | Off |\n|---|---|---|")
        worlds = [(sw.load(world(1, on)[0]), *world(2, on)) for on in (True, False)]
        for title, ranker in rankers.items():
            aucs = [
                auc(sw.train(data, ranker=ranker, progress=False).score(asked)[data.labels[-1]].to_numpy(), truth)
                for data, asked, truth in worlds
            ]
            print(f"| {title} | {aucs[0]:.3f} | {aucs[1]:.3f} |", flush=True)


if __name__ == "__main__":
    main()
