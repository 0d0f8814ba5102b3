"""Where requests and items are. Places are `[2, count]` latitudes and longitudes, with NaN for none."""

from collections.abc import Iterable, Mapping

import numpy as np

from slatewise.core.arrays import Doubles, lookup
from slatewise.data import names
from slatewise.features.context import Context
from slatewise.features.domain import Domain
from slatewise.features.past import Past

EARTH_RADIUS = 6_371  # km
LATEST = 5  # of a user's items, among which one with a place is looked for


def coordinates(domains: Mapping[str, Domain]) -> list[str]:
    """The names of a latitude and a longitude, or none."""
    numbers = {names.plain(name): name for name, domain in domains.items() if domain.kind == "number"}
    found = [
        [numbers[name] for name in sorted(usual) if name in numbers] for usual in (names.LATITUDE, names.LONGITUDE)
    ]
    return [spellings[0] for spellings in found] if all(found) else []


def of_items(past: Past, attributes: Iterable[str] | None = None) -> list[str]:
    """The item columns that hold a place."""
    return coordinates({name: past.item_attributes[name].domain for name in attributes or past.item_attributes})


def homes(context: Context, attributes: Iterable[str]) -> Doubles | None:
    fields = coordinates({name: context.past.user_attributes[name].domain for name in attributes})
    return np.array([context.values(f"user.{name}") for name in fields]) if fields else None


def of_requests(context: Context, fields: list[str]) -> Doubles:
    """Each request's own place, or else its user's last; or their home; or that of their latest item."""
    past, requests, places = context.past, context.requests, np.full((2, len(context)), np.nan)

    def fill(others: Doubles | None) -> bool:
        unknown = np.isnan(places).any(axis=0)
        if others is not None:
            places[:, unknown] = others[:, unknown]
        return not np.isnan(places).any()

    scene = coordinates(past.scene)
    if fill(np.array([context.scene(name) for name in scene]) if scene else None):
        return places
    if not fill(homes(context, past.user_attributes)):
        latest = past.history(requests.users, requests.times, "engaged", LATEST)
        visited = np.array([latest.attribute(name) for name in fields])
        last, placed = np.full(len(context), -1), np.flatnonzero(~np.isnan(visited).any(axis=0))
        np.maximum.at(last, latest.owners[placed], placed)
        fill(np.array([lookup(degrees, last, np.nan) for degrees in visited]))
    return places


def on_globe(places: Doubles) -> Doubles:
    """`[count, 3]`, in kilometres from the centre of the Earth."""
    north, east = np.radians(places)
    axes = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return np.stack([EARTH_RADIUS * axis for axis in axes], axis=1)


def kilometres(starts: Doubles, ends: Doubles) -> Doubles:
    chords = np.linalg.norm(on_globe(starts) - on_globe(ends), axis=1)
    return np.asarray(2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1)))
