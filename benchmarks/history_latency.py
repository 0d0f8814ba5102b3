"""How long each history encoder takes to rank 100 candidates, for users with short and long generated histories.

    .venv/bin/python benchmarks/history_latency.py [RANKER ...]

The ranker's time includes working out its features and reading the history. Each is the median of 200 requests.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

import slatewise as sw
from slatewise.core.registry import built_ins
from slatewise.models.sequential import Sequential

ITEMS, CATEGORIES, USERS, PAGES, SIZE = 20_000, 100, 500, 4_000, 10
LENGTHS, START, SPAN = (100, 10_000, 50_000), 1_700_000_000, 100 * 86_400
RANKERS = {"dnn": {"use": "dnn"}} | {
    name: {"use": name} for name, kind in built_ins("rank").items() if issubclass(kind, Sequential)
}
RANKERS["sim, soft"] = {"use": "sim", "search": "soft"}


def data() -> sw.Dataset:
    """Random pages of one category each. A user for each length has that many clicks, and some pages."""
    random = np.random.default_rng(0)
    users, times = (
        random.choice([*LENGTHS, *range(1_000_000, 1_000_000 + USERS)], PAGES),
        random.integers(SPAN, size=PAGES),
    )
    items = random.integers(CATEGORIES, size=(PAGES, 1)) + CATEGORIES * random.integers(
        ITEMS // CATEGORIES, size=(PAGES, SIZE)
    )
    shown = np.stack([users.repeat(SIZE), items.ravel(), times.repeat(SIZE)])
    clicked = shown[:, (random.random(shown.shape[1]) < 0.1) & (shown[0] > max(LENGTHS))]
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


def main() -> None:
    given = data()
    print(
        "| Milliseconds: the ranker, and the whole feed | "
        + " | ".join(f"{length:,} events" for length in LENGTHS)
        + " | 10,000 over 100 |"
    )
    print("|---" * (len(LENGTHS) + 2) + "|")
    for title in sys.argv[1:] or RANKERS:
        with tempfile.TemporaryDirectory() as folder:
            ranker = RANKERS[title] | {"epochs": 1, "negatives": 1}
            sw.train(given, ranker=ranker, recall="popular,item-cf", repeats=True, effort="quick", progress=False).save(
                Path(folder, "m")
            )
            model, runs = sw.open(Path(folder, "m")), {length: [] for length in LENGTHS}
            model.warm_up()
            for _ in range(200):
                for length, own in runs.items():
                    started = time.perf_counter()
                    explanation = model.recommend(length, explain=True).explanation
                    own.append((explanation["milliseconds"][ranker["use"]], 1_000 * (time.perf_counter() - started)))
                    assert explanation["stages"]["shortlisted"] == 100
            model.close()
        medians = [[*map(median, zip(*own, strict=True))] for own in runs.values()]
        cells = " | ".join(f"{alone:.1f}, {whole:.1f}" for alone, whole in medians)
        print(f"| {title} | {cells} | {medians[1][0] / medians[0][0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
