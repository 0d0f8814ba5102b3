"""What a shop knows of its items and users, as Arrow tables. Tastes, allure and quality stay hidden."""

from typing import Any

import numpy as np
import pyarrow as pa

from slatewise.core.arrays import Ints
from slatewise.core.units import DAY, SECOND
from slatewise.simulator import words
from slatewise.simulator.goods import Goods
from slatewise.simulator.people import People
from slatewise.simulator.visits import START

PICTURES = "images"


def _dawn(days: Ints) -> Any:
    return pa.array((START + days * DAY) // SECOND, pa.timestamp("s"))


def items_on(day: int, goods: Goods, items: Ints) -> Any:
    traits = {
        "category": np.take(words.CATEGORIES, goods.category[items]),
        "brand": np.take(words.BRANDS, goods.brand[items]),
        "colour": np.take(list(words.COLOURS), goods.colour[items]),
        "style": np.take(words.STYLES, goods.style[items]),
    }
    templates = [words.TITLES[kind] for kind in goods.type[items]]
    titles = [
        options[wording % len(options)].format(**dict(zip(traits, own, strict=True)))
        for options, wording, *own in zip(templates, goods.wording[items], *traits.values(), strict=True)
    ]
    return pa.table(
        {
            "item": goods.ids[items],
            "type": np.take(words.TYPES, goods.type[items]),
            "title": pa.array(titles, pa.string()),
            **traits,
            "product": pa.array(goods.ids[goods.product[items]], mask=goods.is_product[items]),
            "price": pa.array(goods.price(items, day), from_pandas=True),
            "latitude": goods.place[items, 0],
            "longitude": goods.place[items, 1],
            "image": pa.array([f"{PICTURES}/{item}.png" for item in goods.ids[items]], pa.string()),
            "released": _dawn(goods.released[items]),
        }
    )


def item_history(goods: Goods, days: int) -> Any:
    """A row for each item when it is first listed, and another whenever its price changes."""
    listings = [np.flatnonzero(goods.released <= 0), *(goods.changed(day) for day in range(1, days))]
    return pa.concat_tables(
        items_on(day, goods, items).append_column("valid_from", _dawn(np.full(len(items), day)))
        for day, items in enumerate(listings)
    )


def users_table(people: People, users: Ints) -> Any:
    city, home = np.take(list(words.CITIES), people.city[users]), people.home[users]
    return pa.table({"user": people.ids[users], "city": city, "latitude": home[:, 0], "longitude": home[:, 1]})


def triples(goods: Goods, items: Ints) -> Any:
    """The knowledge graph. Only here can one read which group owns a brand."""
    products, content = items[goods.is_product[items]], items[~goods.is_product[items]]
    relations = {
        "is_a": (goods.ids[products], np.take(words.CATEGORIES, goods.category[products])),
        "made_by": (goods.ids[products], np.take(words.BRANDS, goods.brand[products])),
        "sold_in": (goods.ids[products], np.take(list(words.CITIES), goods.city[products])),
        "about": (goods.ids[content], goods.ids[goods.product[content]]),
        "part_of": (words.CATEGORIES, np.repeat(list(words.DEPARTMENTS), words.PER_DEPARTMENT)),
        "owned_by": (words.BRANDS, np.take(words.GROUPS, goods.owners)),
    }
    return pa.concat_tables(
        pa.table({"head": heads, "relation": pa.repeat(relation, len(heads)), "tail": tails})
        for relation, (heads, tails) in relations.items()
    )
