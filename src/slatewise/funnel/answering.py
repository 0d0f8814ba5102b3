"""From callers' requests, through a funnel, to their feeds."""

import base64
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from slatewise.core.arrays import Arrays
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError
from slatewise.core.ragged import Sparse
from slatewise.core.requests import Requests
from slatewise.core.units import wall_time
from slatewise.data.names import DEFAULTS, usual
from slatewise.features.context import Context
from slatewise.features.imagining import after_clicks
from slatewise.features.past import Past
from slatewise.features.updates import spelled
from slatewise.funnel.explaining import Story
from slatewise.funnel.feeds import MOST_EXCLUDED, Alike, Ask, Feed, Ids, Pick, Ranking, Supposing
from slatewise.funnel.filters import Where
from slatewise.funnel.gathering import FALLBACK
from slatewise.funnel.listwise import Taught
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace
from slatewise.page.placing import MARKS

COLD, NO_MATCH = "cold user", "no match"
OVERLOADED, UNKNOWN = "overloaded", "unknown item"
_SHOWN = TypeAdapter(Ids)


@dataclass(frozen=True)
class Answers:
    feeds: list[Feed]
    details: list[dict[str, Any]]  # for each feed, what the log of pages keeps beside it
    trace: Trace


def context_of(
    asks: Sequence[Ask], funnel: Funnel, past: Past, arm: str, seed: int, served: bool = True
) -> tuple[Context, list[list[str]], list[list[str]]]:
    """Also each request's notes, and the items of its earlier pages."""
    earlier = [_shown_before(ask.cursor) for ask in asks]
    notes: list[list[str]] = [[] for _ in asks]
    requests = Requests(
        users=past.users.codes(ask.user for ask in asks),
        times=np.full(len(asks), past.now),
        scene=_scenes(asks, past, notes),
        exclude=Sparse.from_rows(
            [past.items.codes([*(a.exclude or ()), *s]) for a, s in zip(asks, earlier, strict=True)]
        ),
        queries=np.array([ask.query or "" for ask in asks], object),
        earlier=Sparse.from_rows([past.items.codes(items) for items in earlier]),
        names=np.array([ask.user or "" for ask in asks], object),
        arm=arm,
        served=served,
    )
    return Context(past, requests, funnel.repeats, seed), notes, earlier


def answer(
    asks: Sequence[Ask], funnel: Funnel, past: Past, version: str, arm: str = "", seed: int = 0, served: bool = True
) -> Answers:
    """The requests must have the same `k` and filter. One that is not `plain` must be alone."""
    (context, notes, earlier), k = context_of(asks, funnel, past, arm, seed, served), asks[0].k
    funnel, context = _suited(asks[0], filtered(funnel, asks[0].filter or {}), context, notes[0])
    trace = Trace(strict=False)
    shown = funnel.run(context, min(k, len(asks[0].items)) if isinstance(asks[0], Ranking) else k, trace)
    picks = _picks(shown, context, [*trace.channels, *(mark for mark in MARKS if f"{mark} rank" in shown.columns)])
    ranked = trace.stages["ranked"]
    warm, feeds = context.history.totals(context.history.engaged) > 0, []
    for row, (ask, own) in enumerate(zip(asks, notes, strict=True)):
        page = picks[shown.offsets[row] : shown.offsets[row + 1]]
        if isinstance(ask, Ranking) and not funnel.filters:
            page += _unknown(ask, past, earlier[row], len(page))
        unmatched = funnel.searches and context.searching[row] and not trace.searched[row]
        marks = {
            COLD: not warm[row],
            "query not used": context.searching[row] and not funnel.searches,
            NO_MATCH: unmatched,
            "partial match": trace.partial[row],
            FALLBACK: any(pick.sources == [FALLBACK] for pick in page),
        }
        own += [*(mark for mark, applies in marks.items() if applies), *(f"{name} failed" for name in trace.failed)]
        so_far = [*earlier[row], *(pick.item for pick in page)]
        held_back = bool(funnel.layout) and 0 < len(page) < ranked.lengths[row]  # by a limit on some type
        more = (len(page) == k or held_back) and len(so_far) <= MOST_EXCLUDED and not unmatched
        cursor = base64.urlsafe_b64encode(_SHOWN.dump_json(so_far)).decode() if more else None
        explanation = Story(funnel, context, trace).told(ask.named) if ask.explain else None
        request_id = f"{wall_time():014x}{secrets.token_hex(9)}"  # rising, which keeps their index compact
        feeds.append(Feed(request_id, page, cursor, version, own, arm or None, explanation))
    types = context.types(ranked)
    mixed = np.bincount(ranked.owners, types != types[ranked.offsets[ranked.owners]], len(asks)) > 0
    details: list[dict[str, Any]] = [{"mixed": own} for own in mixed.tolist()]  # of types to choose among
    if isinstance(asks[0], Alike) or (isinstance(asks[0], Ranking) and "k" not in asks[0].model_fields_set):
        details = [{"mixed": False, "unshown": True}]  # no feed's page: the caller may show only its top
    for ask, logged, draw in zip(asks, details, trace.draws, strict=False):
        logged |= ask.model_dump(include={"k", "exclude"}, exclude_none=True) | {"pool": past.items.decode(draw.pool)}
        logged["reach"] = [bits.tobytes().hex() for bits in np.packbits(draw.reach, axis=1)]  # by slot, over the pool
    return Answers(feeds, details, trace)


def is_plain(ask: Ask) -> bool:
    """Whether it can go down the funnel with others."""
    return type(ask) is Ask and not ask.explain


def hurried(funnel: Funnel) -> Funnel:
    """Without the models that cost most. Filters, layouts and rules all hold."""
    arrangers = [stage for stage in funnel.arrangers if not isinstance(stage, Taught)]
    return replace(funnel, ranks=False, preranker=None, arrangers=arrangers)


def _suited(ask: Ask, funnel: Funnel, context: Context, notes: list[str]) -> tuple[Funnel, Context]:
    if not isinstance(ask, Ranking | Supposing):
        return funnel, context
    items = context.past.items.codes(dict.fromkeys(ask.items) if isinstance(ask, Ranking) else ask.clicks)
    notes += [UNKNOWN] if (items < 0).any() else []
    if isinstance(ask, Ranking):  # the caller has chosen these, even if the user has had them
        requests = replace(context.requests, given=Sparse.from_rows([items[items >= 0]]))
        whole = replace(funnel, shortlist=len(items), longlist=0, preranker=None, placing=None)
        return whole, Context(context.past, requests, True, context.seed)
    if isinstance(ask, Alike):
        sources = [source for source in funnel.sources if source.personal and not source.searches]
        funnel = replace(funnel, sources=sources, ranks=False, preranker=None, scorers=(), arrangers=(), placing=None)
    return funnel, after_clicks(context, items)


def _unknown(ask: Ranking, past: Past, earlier: list[str], listed: int) -> list[Pick]:
    """The caller's items of which nothing is known come last, in their order."""
    barred = {*(ask.exclude or ()), *earlier}
    items = [item for item in dict.fromkeys(ask.items) if past.items.code(item) < 0 and item not in barred]
    slots = range(len(earlier) + listed, len(earlier) + ask.k)
    return [Pick(item, 0.0, str(DEFAULTS["type"]), slot, [], 1.0) for item, slot in zip(items, slots, strict=False)]


def filtered(funnel: Funnel, conditions: dict[str, Any]) -> Funnel:
    """A request for one type has nothing to mix, and the layout's limit on that type is not meant for it."""
    if not conditions:
        return funnel
    types: Any = next((wanted for name, wanted in conditions.items() if usual(name) == "type"), [])
    if funnel.layout and (not isinstance(types, list) or len(types) == 1):
        funnel = replace(funnel, arrangers=funnel.arrangers[:-1])
    return replace(funnel, filters=[*funnel.filters, Where(conditions=conditions)])


def _shown_before(cursor: str | None) -> list[str]:
    """A cursor holds the items shown so far, so any worker can go on from it, whatever happened in between."""
    try:
        return _SHOWN.validate_json(base64.urlsafe_b64decode(cursor)) if cursor else []
    except ValueError:
        raise InputError("cursor: not one that a reply gave. Send it unchanged, or leave it out.") from None


def _scenes(asks: Sequence[Ask], past: Past, notes: list[list[str]]) -> Arrays:
    scenes: Arrays = {}
    for row, ask in enumerate(asks):
        for key, value in (ask.context or {}).items():
            domain = past.scene.get(name := spelled(key, past.scene))
            try:
                encoded = domain.encode(value) if domain else -1
            except ValueError:
                raise InputError(f'context.{key}: "{value}" is not a {past.scene[name].kind}.') from None
            if not domain or (encoded == -1 and not domain.numeric):
                notes[row].append(f"unknown {key}")
            if domain:
                scenes.setdefault(name, np.full(len(asks), np.nan))[row] = encoded
    return scenes


def _picks(shown: Candidates, context: Context, channels: list[str]) -> list[Pick]:
    past = context.past
    found = ~np.isnan([shown.columns[f"{channel} rank"] for channel in channels]).T
    types = context.attribute(shown, "type") if "type" in past.item_attributes else [""] * len(shown)
    columns = (
        past.items.decode(shown.items),
        shown.scores.tolist(),
        [str(kind or DEFAULTS["type"]) for kind in types],
        (context.first_slots[shown.owners] + shown.places).tolist(),
        [[name for name, hit in zip(channels, hits, strict=True) if hit] for hits in found.tolist()],
        shown.columns.get("probability", np.ones(len(shown))).tolist(),
        shown.columns["propensity"].tolist() if "propensity" in shown.columns else [None] * len(shown),
    )
    return list(map(Pick, *columns))
