"""Small generated logs with planted patterns, and ways to look inside what was made of them."""

import numpy as np
import pandas as pd

import slatewise as sw
from slatewise.core.requests import Requests
from slatewise.core.units import SECOND
from slatewise.data.journal import Entry
from slatewise.features.building import past_of
from slatewise.features.context import Context
from slatewise.features.updates import apply

START = 1_300_000_000  # in 2011, so every live event meets an old log
DAY = 86_400
GROUPS, PER_GROUP = 4, 40
COLOURS = ["red", "green", "blue", "black"]


def group_of(item):
    return int(item[1:]) // PER_GROUP


def catalogue():
    numbers = np.arange(GROUPS * PER_GROUP)
    colours = np.array(COLOURS)[numbers // PER_GROUP]
    return pd.DataFrame(
        {
            "item": [f"i{number}" for number in numbers],
            "title": [f"{colour} thing no{number}" for colour, number in zip(colours, numbers, strict=True)],
            "category": colours,
            "tags": np.where(numbers % 2, "odd|thing", "even|thing"),
            "price": 1.0 + numbers % 10,
        }
    )


def pictured_catalogue():
    """Each group's images lean along an axis of its own."""
    axes = np.eye(8)[:GROUPS].repeat(PER_GROUP, axis=0)
    images = axes + 0.1 * np.random.default_rng(0).standard_normal(axes.shape)
    return catalogue().assign(image_embedding=images.round(3).tolist())


def full_catalogue():
    """Each group also has a town, hundreds of kilometres from the next."""
    items = pictured_catalogue()
    latitudes, longitudes = (
        5 * (np.arange(len(items)) // PER_GROUP) + np.random.default_rng(0).random((2, len(items))) / 20
    )
    return items.assign(latitude=latitudes, longitude=longitudes)


def happen(past, *pairs):
    """Live clicks by these users on these items."""
    bodies = [{"user": user, "item": item, "action": "click", "time": past.now + SECOND} for user, item in pairs]
    apply(past, [Entry("", "event", body) for body in bodies])


def describe(past, item, **attributes):
    apply(past, [Entry("", "item", {"item": item, "time": past.now + SECOND, "attributes": attributes})])


def purchases(users=400, each=14, seed=0):
    """User `uN` mostly buys in group `N % 4`, and within it the lower numbers."""
    random = np.random.default_rng(seed)
    user = np.arange(users).repeat(each)
    group = np.where(random.random(len(user)) < 0.92, user % GROUPS, random.integers(0, GROUPS, len(user)))
    item = group * PER_GROUP + (PER_GROUP * random.random(len(user)) ** 1.7).astype(int)
    return pd.DataFrame(
        {
            "user": [f"u{number}" for number in user],
            "item": [f"i{number}" for number in item],
            "time": START + random.integers(0, 100 * DAY, len(user)),
            "country": np.where(user % 2, "Peru", "Kenya"),
        }
    )


def impression_rows(pages=3_000, size=5, rate=0.15, signal=True, seed=0):
    """Random pages. Clicks are likelier in the user's own group and on phones; a few lead to a like."""
    random = np.random.default_rng(seed)
    user, time = random.integers(0, 200, pages).repeat(size), random.integers(0, 60 * DAY, pages).repeat(size)
    item, phone = random.integers(0, GROUPS * PER_GROUP, pages * size), (random.random(pages) < 0.5).repeat(size)
    pull = np.where(item // PER_GROUP == user % GROUPS, 6, 1) * np.where(phone, 2, 1) if signal else np.ones(len(item))
    click = random.random(len(item)) < rate * pull / pull.mean()
    return pd.DataFrame(
        {
            "user": [f"u{number}" for number in user],
            "item": [f"i{number}" for number in item],
            "time": START + time,
            "device": np.where(phone, "phone", "desk"),
            "click": click.astype(int),
            "like": (click & (random.random(len(item)) < 0.4)).astype(int),
        }
    )


def searches(**options):
    """Purchases, each made under a query for "thing" or for its item's colour."""
    rows = purchases(**options)
    colours = np.array(COLOURS)[[group_of(item) for item in rows.item]]
    return rows.assign(query=np.where(rows.time % 2, "thing", colours))


TYPES = ["product", "article", "video"]


def mixed_catalogue():
    """Item `iN` has type `N % 3`. Content is about the product just before it."""
    numbers = np.arange(GROUPS * PER_GROUP)
    about = np.where(numbers % 3, [f"i{number - number % 3}" for number in numbers], None)
    return catalogue().assign(type=np.array(TYPES)[numbers % 3], product=about)


def mixed_pages(chance, pages=3_000, size=6, shares=(1 / 3,) * 3, seed=0):
    """Searches for a colour. `chance(rows)` gives click rates from user, group, slot, type and previous type."""
    random = np.random.default_rng(seed)
    page = np.arange(pages).repeat(size)
    rows = pd.DataFrame({"slot": np.tile(np.arange(size), pages), "type": random.choice(3, len(page), p=shares)})
    rows["user"], rows["group"] = random.integers(0, 90, pages)[page], random.integers(0, GROUPS, pages)[page]
    rows["previous"] = rows.type.shift(fill_value=-1).where(rows.slot > 0, -1)
    first = -(-rows.group * PER_GROUP // 3) * 3
    item = first + 3 * ((random.integers(0, 12, pages)[page] + rows.slot) % 12) + rows.type
    return pd.DataFrame(
        {
            "user": [f"u{number}" for number in rows.user],
            "item": [f"i{number}" for number in item],
            "time": START + 600 * page,
            "request_id": page,
            "slot": rows.slot,
            "query": np.array(COLOURS)[rows.group],
            "click": (random.random(len(rows)) < chance(rows)).astype(int),
        }
    )


def train(events, items=None, labels=(), **settings):
    return sw.train(sw.load(events, items, labels=labels), progress=False, **{"effort": "quick"} | settings)


def past_from(rows, items=None, users=None, columns=("user", "item", "time"), **reading):
    events = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, columns=list(columns))
    return past_of(sw.load(events, items, users, **reading))


def asking(past, *users, time=None, repeats=True, query=""):
    times = np.full(len(users), past.now if time is None else time)
    return Context(past, Requests(past.users.codes(users), times, queries=np.full(len(users), query, object)), repeats)


def named(past, candidates, request=0):
    return past.items.decode(candidates.of_requests(np.array([request])).items)


def items_of(feed):
    return [pick.item for pick in feed]


def share_in(group, items):
    return np.mean([group_of(item) == group for item in items])
