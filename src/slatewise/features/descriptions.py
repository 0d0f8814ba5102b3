"""Features that say who is asking, in what scene, and what the item is."""

from collections.abc import Iterator
from itertools import chain
from textwrap import shorten

import numpy as np

from slatewise.core.arrays import Array, Codes, Doubles, as_codes, lookup
from slatewise.core.candidates import Candidates
from slatewise.core.units import DAY, HOUR
from slatewise.data import names
from slatewise.features import places
from slatewise.features.context import Context
from slatewise.features.domain import Domain
from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan

Features = Iterator[tuple[str, Array]]

TAG_SLOTS = 2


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
    """Kilometres from the request's place to the item's; and from home to each of the two."""
    past = context.past
    if not (fields := places.of_items(past, plan.item_attributes)):
        return
    there = np.array([context.item_values(candidates, name) for name in fields])
    yield "distance", places.kilometres(places.of_requests(context, fields)[:, candidates.owners], there)
    if places.coordinates(past.scene) and (home := places.homes(context, plan.user_attributes)) is not None:
        yield "item from home", places.kilometres(home[:, candidates.owners], there)
        yield "user from home", places.kilometres(home, places.of_requests(context, fields))[candidates.owners]


def title_column(past: Past) -> str | None:
    attributes = ((name, own) for name, own in past.item_attributes.items() if names.describes(name))
    return next(
        (name for name, own in attributes if own.domain.kind == "text" or names.plain(name) in names.TEXT), None
    )


def captions(past: Past, items: Codes) -> list[str]:
    """How to name each item to a person: its id, and its title or else its last category."""
    kinds = {name: own.domain.kind for name, own in past.item_attributes.items() if names.describes(name)}
    title = title_column(past)
    titles = [title] if title else [name for name, kind in kinds.items() if kind in ("category", "tags")][-1:]
    texts = map(str, past.attribute(items, titles[0])) if titles else [""] * len(items)
    pairs = zip(past.items.decode(items), texts, strict=True)
    return [item if text in item else f"{item} ({shorten(text, 70, placeholder='…')})" for item, text in pairs]
