"""The world, playing against a funnel through the same calls that a shop would make."""

import json
import os
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPException
from typing import Any, Protocol
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa

from slatewise.core.arrays import Ints
from slatewise.core.errors import InputError
from slatewise.data.live import ADMIN_KEY
from slatewise.simulator import tables
from slatewise.simulator.goods import PAGE
from slatewise.simulator.people import NOTHING
from slatewise.simulator.response import Minds
from slatewise.simulator.visits import PRODUCTS, TABS, Visits
from slatewise.simulator.world import Round, World

Bodies = list[dict[str, Any]]
BATCH = 5_000
MARK = "simulated "  # starts every event's id, so that figures from them are never taken for real


class Shop(Protocol):
    """Takes the bodies of the HTTP interface."""

    def pages(self, asks: Bodies) -> list[tuple[str, list[str]]]:
        """For each request, its id and its items."""

    def send(self, kind: str, bodies: Bodies) -> None:
        """Record "events", or changes to "items" or "users"."""


def play(world: World, shop: Shop, days: int) -> Iterator[Round]:
    """Each morning the shop hears of new users, items and prices, and after each round of what was done."""
    world.check_days(days)
    codes = {item: code for code, item in enumerate(world.goods.ids.tolist())}
    request_ids: list[str] = []

    def served(minds: Minds, visits: Visits) -> Ints:
        page, replies = np.full((len(visits), PAGE), NOTHING), shop.pages(asks_of(world, visits))
        request_ids[:] = [request_id for request_id, _ in replies]
        for row, (_, items) in enumerate(replies):
            if strange := [item for item in items if item not in codes]:
                raise InputError(f'The model offered "{strange[0]}", which is not of this world. Train on its files.')
            page[row, : len(items)] = [codes[item] for item in items]
        return page

    for day in range(world.day, world.day + days):
        shop.send("items", _item_changes(world, day))
        shop.send("users", _bodies(tables.users_table(world.people, np.flatnonzero(world.people.joined == day))))
        for lived in world.live(1, served):
            events = world.events(lived, np.array(request_ids, object))
            bodies = _bodies(events.select(["user", "item", "action", "time", "request_id", "value"]))
            shop.send("events", [body | {"id": f"{MARK}{body['request_id']} {row}"} for row, body in enumerate(bodies)])
            yield lived


def asks_of(world: World, visits: Visits) -> Bodies:
    rows = zip(world.people.ids[visits.users].tolist(), visits.queries, visits.tab, visits.place.tolist(), strict=True)
    return [
        {
            "user": user,
            "k": PAGE,
            "query": query or None,
            "context": {"tab": TABS[tab], "latitude": latitude, "longitude": longitude},
            "filter": {"type": "product"} if tab == PRODUCTS else None,
        }
        for user, query, tab, (latitude, longitude) in rows
    ]


def _item_changes(world: World, day: int) -> Bodies:
    items = world.goods.changed(day)
    new = world.goods.released[items] == day
    listed, repriced = (tables.items_on(day, world.goods, part) for part in (items[new], items[~new]))
    return _bodies(listed) + _bodies(repriced.select(["item", "price"]))


def _bodies(table: Any) -> Bodies:
    """With times as seconds since 1970."""
    columns = [column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column for column in table.columns]
    return list(pa.table(columns, table.column_names).to_pylist())


class OverHttp:
    """A running server."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme != "http" or not parts.hostname:
                raise ValueError
            self.url, self._connection = url, HTTPConnection(parts.hostname, parts.port, timeout=60)
        except (ValueError, HTTPException):
            raise InputError(f'"{url}" is not an address such as http://127.0.0.1:8000.') from None

    def call(self, method: str, path: str, body: object = None) -> Any:
        content = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get(ADMIN_KEY, 'none')}"}
        try:
            self._connection.request(method, path, content, headers)
            reply = self._connection.getresponse()
            answer = json.loads(reply.read())
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(f"No Slatewise server answers at {self.url}: {error}. Start it first.") from None
        if reply.status != 200:
            raise InputError(f"{self.url} refused {path}: {answer}")
        return answer

    def pages(self, asks: Bodies) -> list[tuple[str, list[str]]]:
        replies = (self.call("POST", "/v1/recommend", ask) for ask in asks)
        return [(reply["request_id"], [pick["item"] for pick in reply["items"]]) for reply in replies]

    def send(self, kind: str, bodies: Bodies) -> None:
        for start in range(0, len(bodies), BATCH):
            self.call("POST" if kind == "events" else "PUT", f"/v1/{kind}", bodies[start : start + BATCH])

    def close(self) -> None:
        self._connection.close()
