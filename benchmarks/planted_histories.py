"""What each history encoder's mechanism is worth where its signal decides the click, and where that is switched off.

    .venv/bin/python benchmarks/planted_histories.py [WORLD ...]

All data is generated. Each user has a history and then one page, and the last fifth of the users are held out. With
the signal off, clicks are shuffled. Networks get nothing but items, their attributes and the history.
"""

import sys

import numpy as np
import pandas as pd
from histories import NoTriangles

import slatewise as sw
from slatewise.core.registry import build, spec_of
from slatewise.features.building import past_of
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Asked, Examples, FeatureTable
from slatewise.metrics.probabilities import auc
from slatewise.nn.preset import Preset
from slatewise.rank.ranker import Lesson

USERS, PAGE, ITEMS, START, TURN = 5_000, 8, 1_200, 1_700_000_000, 1_000  # a user's turn lasts so many seconds
NUMBERS = np.arange(ITEMS)
random = np.random.default_rng(0)


def items(count: int) -> np.ndarray:
    return random.integers(ITEMS, size=(USERS, count))


def within(categories: np.ndarray, count: int) -> np.ndarray:
    """A random item in each, where item `n` is in category `n % count`."""
    return categories + count * random.integers(ITEMS // count, size=categories.shape)


def half_from(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where(
        random.random(others.shape) < 0.5,
        np.take_along_axis(some, random.integers(some.shape[1], size=others.shape), 1),
        others,
    )


def among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (values[:, :, None] == others[:, None]).any(axis=2)


def several() -> tuple:
    """Any of forty categories that the user has clicked, out of two hundred."""
    history = items(40)
    page = half_from(history, items(PAGE))
    return history, {}, {"category": NUMBERS % 200}, page, among(page % 200, history % 200)


def latest() -> tuple:
    """The category of one of the last three clicks."""
    history, page = items(30), items(PAGE)
    return history, {}, {"category": NUMBERS % 12}, page, among(page % 12, history[:, -3:] % 12)


def lasting() -> tuple:
    """One of four categories, which the user clicked until a hundred events ago."""
    liked, page = random.integers(4, size=(USERS, 1)), within(random.integers(4, size=(USERS, PAGE)), 12)
    history = within(np.hstack([liked.repeat(40, axis=1), random.integers(4, 12, size=(USERS, 100))]), 12)
    return history, {}, {"category": NUMBERS % 12}, page, page % 12 == liked


def prices() -> tuple:
    """Odd items, if the user's clicks were made at sale prices; else even ones."""
    thrifty, page = random.random((USERS, 1)) < 0.5, items(PAGE)
    price = np.where(thrifty, 5, 10) + random.random((USERS, 10))
    return items(10), {"price": price}, {"category": NUMBERS % 12}, page, page % 2 == thrifty


def kits() -> tuple:
    """An item of the kit that the user clicked some of. Only other users' clicks tell which go together."""
    kit = random.integers(300, size=(USERS, 1))
    history, page = within(kit.repeat(3, axis=1), 300), half_from(within(kit.repeat(4, axis=1), 300), items(PAGE))
    return history, {}, {"category": NUMBERS // 300}, page, page % 300 == kit


def passed_over() -> tuple:
    """A colour that was not on the user's last page."""
    history, page = items(4), items(PAGE)
    events = {"action": np.tile(["impression"] * 3 + ["click"], (USERS, 1)), "request_id": 0 * history}
    return history, events, {"category": 0 * NUMBERS, "colour": NUMBERS % 8}, page, ~among(page % 8, history[:, :3] % 8)


def led_back() -> tuple:
    """The colour of that item on an older page whose style the user then came back to."""
    older, style, page = within(np.tile(np.arange(4), (USERS, 1)), 4), random.integers(4, size=(USERS, 1)), items(PAGE)
    history, colours = np.hstack([older, within(style, 4)]), NUMBERS // 4 % 3
    events = {
        "action": np.tile(["impression"] * 4 + ["click"], (USERS, 1)),
        "request_id": np.tile([0] * 4 + [1], (USERS, 1)),
    }
    catalogue = {"category": 0 * NUMBERS, "style": NUMBERS % 4, "colour": colours}
    return history, events, catalogue, page, colours[page] == colours[np.take_along_axis(older, style, axis=1)]


def looks() -> tuple:
    """An item that looks like one of the user's three clicks. There are 150 looks, and only images show them."""
    history = items(3)
    images = random.standard_normal((150, 32))[NUMBERS % 150] + random.standard_normal((ITEMS, 32)) / 3
    page = half_from(within(history % 150, 150), items(PAGE))
    catalogue = {"image_embedding": [" ".join(map(str, own)) for own in images]}
    return history, {}, catalogue, page, among(page % 150, history % 150)


WORLDS = {
    several: {"pooling": {}, "din": {}},
    latest: {"pooling": {}, "cnn": {}, "gru": {}, "bst": {}, "dien": {}},
    lasting: {
        "sim, 50 events": {"length": 50},
        "sim": {},
        "sim, soft": {"search": "soft"},
        "mimn, 50 events": {"length": 50},
        "mimn": {},
    },
    prices: {"trans2d, no price": {"attributes": ["category"]}, "trans2d": {}},
    kits: {"tgin, no triangles": spec_of(NoTriangles(), only_given=True), "tgin": {}},
    passed_over: {"racp, clicks only": {"unclicked": False}, "racp": {}},
    led_back: {"racp, no backtracking": {"backtracking": False}, "racp": {}},
    looks: {"din": {}, "dicm": {}},
}


def lessons(world) -> list[tuple[Lesson, Examples]]:
    """With the signal and without: a lesson, and the held-out users."""
    history, columns, catalogue, page, clicks = world()
    users, steps = np.indices(history.shape)
    columns |= {"user": users, "item": history, "time": START + TURN * users + steps}
    table = pd.DataFrame(
        {"item": NUMBERS}
        | {
            name: own if isinstance(own, list) else np.char.add(name, own.astype(str))
            for name, own in catalogue.items()
        }
    )
    past = past_of(sw.load(pd.DataFrame({name: own.ravel() for name, own in columns.items()}), table))
    asking, times = past.users.codes(map(str, range(USERS))), (START + TURN * np.arange(1, USERS + 1) - 1) * 1_000_000
    asked = Asked(past, asking, times, np.full(USERS, -1), past.items.codes(map(str, page.ravel())))
    features = FeatureTable(PAGE * np.arange(USERS + 1), {}, {}, asked=asked)
    tenths = np.arange(page.size) * 10 // page.size
    made = []
    for labels in (clicks, random.permuted(clicks)):
        examples = Examples(features, labels.reshape(-1, 1).astype(np.float32))
        plan = FeaturePlan.of(past, ["click"], True, [])
        made.append(
            (
                Lesson(examples.where(tenths < 7), examples.where(tenths == 7), plan, {"click": 1}),
                examples.where(tenths > 7),
            )
        )
    return made


def main() -> None:
    print("| Signal | Ranker | AUC, planted | Off |\n|---|---|---|---|")
    for world in (world for world in WORLDS if world.__name__ in sys.argv[1:] or len(sys.argv) == 1):
        both = lessons(world)
        for title, settings in WORLDS[world].items():
            preset, aucs = build(Preset, {"use": title.partition(",")[0], "epochs": 8, **settings}), []
            for lesson, held_out in both:
                trainer, encoder, _ = preset.taught(lesson)
                aucs.append(auc(trainer.predict(encoder.encode(held_out.features))[:, 0], held_out.labels[:, 0]))
            print(f"| {world.__name__} | {title} | {aucs[0]:.3f} | {aucs[1]:.3f} |", flush=True)


if __name__ == "__main__":
    main()
