"""Features that say who is asking, in what scene, and what the item is."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from slatewise.core.arrays import Array, Doubles, as_codes, lookup
from slatewise.core.candidates import Candidates
from slatewise.core.units import DAY, HOUR
from slatewise.data import names
from slatewise.features.context import Context
from slatewise.features.domain import Domain
from slatewise.features.plan import FeaturePlan

Features = Iterator[tuple[str, Array]]

TAG_SLOTS = 2
EARTH_RADIUS = 6_371  # km


def described(name: str, domain: Domain, values: Doubles) -> Features:
    """Text is left to the affinity features, which compare its words."""
    if domain.numeric:
        yield name, values
    elif domain.kind == "category":
        yield name, as_codes(values)
    elif domain.kind == "tags":
        tags = domain.members().rows(as_codes(values))
        for slot in range(TAG_SLOTS):
            places = tags.offsets[:-1] + slot
            yield f"{name}.{slot + 1}", lookup(tags.indices, np.where(places < tags.offsets[1:], places, -1), -1)


def user_description(context: Context, plan: FeaturePlan) -> Features:
    requests = context.requests
    yield "user", requests.users
    for name in plan.user_attributes:
        domain = context.past.user_attributes[name].domain
        yield from described(f"user.{name}", domain, context.values(f"user.{name}"))


def scene_description(context: Context, plan: FeaturePlan) -> Features:
    for name in plan.scene:
        yield from described(f"scene.{name}", context.past.scene[name], context.scene(name))
    if plan.queries:
        yield "query", np.maximum(context.query_codes, -1)
        yield "query:words", np.array([len(query.split()) for query in context.queries], np.float32)
    # Examples drawn at cut-off times would teach a ranker which cut-off it is, not what mornings are like.
    if plan.impressions:
        yield from _calendar(context)


def _calendar(context: Context) -> Features:
    if context.past.timed:
        yield "scene:hour", context.requests.times // HOUR % 24
        yield "scene:weekday", (context.requests.times // DAY + 3) % 7


def row_description(context: Context, candidates: Candidates, plan: FeaturePlan) -> Features:
    """A row's own columns. A blank stays one: there is no user whose last value it could take."""
    own = (described(name, context.past.scene[name], context.requests.scene[name]) for name in plan.scene)
    yield from ((name, values[candidates.owners]) for name, values in chain(*own, _calendar(context)))


def item_description(context: Context, candidates: Candidates, plan: FeaturePlan) -> Features:
    past = context.past
    for name in plan.item_attributes:
        if (domain := past.item_attributes[name].domain).kind != "text":
            yield from described(f"item.{name}", domain, context.item_values(candidates, name))
    if past.timed:
        yield "item:age", past.item_ages(candidates.items, context.requests.times[candidates.owners])


def distances(context: Context, candidates: Candidates, plan: FeaturePlan) -> Features:
    """Kilometres from the request's place, or else the user's, to the item's; and from home to each of the two."""
    past = context.past

    def of_request(owner: str, domains: Iterable[tuple[str, Domain]]) -> list[Doubles]:
        return [context.values(f"{owner}.{name}")[candidates.owners] for name in _coordinates(domains)]

    if not (fields := _coordinates((name, past.item_attributes[name].domain) for name in plan.item_attributes)):
        return
    there = [context.item_values(candidates, name) for name in fields]
    here = of_request("scene", ((name, past.scene[name]) for name in plan.scene))
    home = of_request("user", ((name, past.user_attributes[name].domain) for name in plan.user_attributes))
    if here or home:
        yield "distance", _kilometres(here or home, there)
    if here and home:
        yield "item from home", _kilometres(home, there)
        yield "user from home", _kilometres(home, here)


def _kilometres(start: list[Doubles], end: list[Doubles]) -> Doubles:
    north, east, its_north, its_east = np.radians([*start, *end])
    across = np.cos(north) * np.cos(its_north) * np.sin((its_east - east) / 2) ** 2
    haversine = np.clip(np.sin((its_north - north) / 2) ** 2 + across, 0, 1)
    return np.asarray(2 * EARTH_RADIUS * np.arcsin(np.sqrt(haversine)))


def _coordinates(domains: Iterable[tuple[str, Domain]]) -> list[str]:
    """The names of a latitude and a longitude, or none."""
    numbers = {names.plain(name): name for name, domain in domains if domain.kind == "number"}
    found = [
        [numbers[name] for name in sorted(usual) if name in numbers] for usual in (names.LATITUDE, names.LONGITUDE)
    ]
    return [spellings[0] for spellings in found] if all(found) else []
