"""A small generated shop, for the demo: shoppers with a few tastes view, cart and buy."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from slatewise.core.units import DAY, SECOND

AISLES = {
    "kitchen": ("mug", "teapot", "skillet", "knife", "apron"),
    "garden": ("trowel", "planter", "hose", "lantern", "bench"),
    "running": ("trainers", "vest", "bottle", "socks", "watch"),
    "music": ("headphones", "record", "speaker", "ukulele", "metronome"),
    "office": ("notebook", "pen", "lamp", "chair", "folder"),
    "pets": ("lead", "bowl", "collar", "basket", "brush"),
    "camping": ("tent", "stove", "torch", "hammock", "compass"),
    "bath": ("towel", "soap", "mirror", "robe", "sponge"),
}
STYLES = ("classic", "compact", "deluxe", "bamboo", "steel", "vintage", "travel", "eco", "bright", "soft")
COUNTRIES = ("France", "Japan", "Kenya", "Peru")
START = 1_735_689_600 * SECOND  # 2025-01-01
DAYS = 120


def write_shop(folder: Path, shoppers: int = 1_500, seed: int = 0) -> tuple[Path, Path]:
    """Write events.csv and items.csv, and return their paths."""
    random = np.random.default_rng(seed)
    goods = [(aisle, thing, style) for aisle, things in AISLES.items() for thing in things for style in STYLES]
    aisles, styles = np.arange(len(goods)) // (len(goods) // len(AISLES)), np.arange(len(goods)) % len(STYLES)
    appeal, peaks = random.normal(0, 0.8, len(goods)), random.uniform(0, DAYS, len(goods))
    tastes = random.dirichlet(np.full(len(AISLES), 0.25), shoppers)
    style_tastes = random.normal(0, 1, (shoppers, len(STYLES)))

    # A visit stays in one aisle, and looks at a few goods there: favourites, and what is in season.
    visitors = np.arange(shoppers).repeat(1 + random.poisson(random.gamma(2, 2.5, shoppers)))
    days = random.uniform(0, DAYS, len(visitors))
    visited = (tastes[visitors].cumsum(axis=1) < random.random((len(visitors), 1))).sum(axis=1)
    pull = appeal + style_tastes[visitors][:, styles] + 1.5 * np.exp(-(((days[:, None] - peaks) / 15) ** 2))
    pull += 6 * (aisles == visited[:, None]) + random.gumbel(size=pull.shape)
    visits, places = np.nonzero(np.arange(6) <= random.integers(0, 6, (len(visitors), 1)))
    viewed = (-pull).argsort(axis=1)[visits, places]

    # Each view may go on to the cart, and then to a purchase.
    views, steps = np.nonzero(random.random((len(visits), 1)) < np.array([1, 0.25, 0.12]))
    users = visitors[visits[views]]
    times = START + (days[visits[views]] * DAY).astype(np.int64) + (90 * places[views] + 20 * steps) * SECOND
    ids = np.array([f"sku-{number:03}" for number in range(len(goods))])
    events = pa.table(
        {
            "user": [f"shopper-{user}" for user in users],
            "item": ids[viewed[views]],
            "action": np.array(["view", "cart", "purchase"])[steps],
            "time": pa.array(times // SECOND, pa.timestamp("s")),
            "country": np.array(COUNTRIES)[users % len(COUNTRIES)],
        }
    )
    items = pa.table(
        {
            "item": ids,
            "title": [f"{style} {thing}".capitalize() for _, thing, style in goods],
            "category": [aisle for aisle, _, _ in goods],
            "price": random.lognormal(3, 0.6, len(goods)).round(2),
        }
    )
    folder.mkdir(parents=True, exist_ok=True)
    csv.write_csv(events.sort_by("time"), folder / "events.csv")
    csv.write_csv(items, folder / "items.csv")
    return folder / "events.csv", folder / "items.csv"
