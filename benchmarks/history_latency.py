"""How long each history encoder takes to rank 100 candidates, for users with short and long generated histories.

    .venv/bin/python benchmarks/history_latency.py [RANKER ...] [--clicks]

The ranker's time includes working out its features and reading the history. Each is the median of 200 requests.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa

import slatewise as sw
from slatewise.core.registry import built_ins
from slatewise.models.sequential import Sequential

ITEMS, CATEGORIES, USERS, PAGES, SIZE = 20_000, 100, 500, 8_000, 10
LENGTHS, START, SPAN = (100, 10_000, 50_000), 1_700_000_000, 100 * 86_400
RANKERS = {"dnn": {"use": "dnn"}} | {
    name: {"use": name} for name, kind in built_ins("rank").items() if issubclass(kind, Sequential)
}
RANKERS["sim, soft"] = {"use": "sim", "search": "soft"}


def data(clicks_only: bool) -> sw.Dataset:
    """Random pages of one category each. A user for each length has that many clicks, and some pages."""
    random = np.random.default_rng(0)
    users = random.choice([*LENGTHS, *range(1_000_000, 1_000_000 + USERS)], PAGES)
    times = random.integers(SPAN, size=PAGES)
    items = random.integers(CATEGORIES, size=(PAGES, 1)) + CATEGORIES * random.integers(
        ITEMS // CATEGORIES, size=(PAGES, SIZE)
    )
    shown = np.stack([users.repeat(SIZE), items.ravel(), times.repeat(SIZE)])
    clicked = shown[:, (random.random(shown.shape[1]) < 0.1) & (shown[0] > max(LENGTHS))]
    shown = shown[:, :0] if clicks_only else shown
    long = np.stack([np.repeat(LENGTHS, LENGTHS), *random.integers([[ITEMS], [SPAN]], size=(2, sum(LENGTHS)))])
    user, item, moment = np.hstack([shown, clicked, long])
    action = np.where(np.arange(len(user)) < shown.shape[1], "impression", "click")
    numbers = np.arange(ITEMS)
    names = {
        name: np.char.add(name, (numbers % count).astype(str))
        for name, count in (("category", CATEGORIES), ("brand", 301))
    }
    catalogue = pa.table({"item": numbers, **names, "price": random.lognormal(3, 1, ITEMS)})
    return sw.load(pa.table({"user": user, "item": item, "time": START + moment, "action": action}), catalogue)


def served(title: str, given: sw.Dataset, folder: Path) -> sw.Recommender:
    ranker = RANKERS[title] | {"epochs": 1, "negatives": 1}
    sw.train(given, ranker=ranker, recall="popular,item-cf", repeats=True, effort="quick", progress=False).save(folder)
    model = sw.open(folder)
    model.warm_up()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rankers", nargs="*", default=list(RANKERS))
    parser.add_argument("--clicks", action="store_true", help="from a log with no impressions")
    asked = parser.parse_args()
    given, runs = data(asked.clicks), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        models = {title: served(title, given, Path(folder, title)) for title in asked.rankers}
        for _, title, length, _ in product(range(20), models, LENGTHS, range(10)):  # so a slow spell falls on all alike
            started = time.perf_counter()
            explanation = models[title].recommend(length, explain=True).explanation
            whole = 1_000 * (time.perf_counter() - started)
            runs[title, length].append((explanation["milliseconds"][RANKERS[title]["use"]], whole))
            assert explanation["stages"]["shortlisted"] == 100
    print("| Ranker, whole feed | " + " | ".join(f"{length:,} events" for length in LENGTHS) + " | 10,000 over 100 |")
    print("|---" * (len(LENGTHS) + 2) + "|")
    for title in models:
        medians = [np.median(runs[title, length], axis=0) for length in LENGTHS]
        cells = [f"{alone:.1f}, {whole:.1f}" for alone, whole in medians] + [
            "{:.2f}, {:.2f}".format(*medians[1] / medians[0])
        ]
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
