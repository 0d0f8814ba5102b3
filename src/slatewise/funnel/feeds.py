"""One request as a caller writes it, and the feed that answers it."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any
from uuid import uuid4

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError
from slatewise.core.ragged import Sparse
from slatewise.core.requests import Requests
from slatewise.data.live import Id, Scene
from slatewise.data.names import DEFAULTS
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.updates import spelled
from slatewise.funnel.filters import Conditions, Where
from slatewise.funnel.runner import FALLBACK, Funnel
from slatewise.funnel.trace import Trace

COLD = "cold user"
MOST_ITEMS = 1_000  # in one feed
MOST_EXCLUDED = 10_000  # by name, and again by paging

Ids = Annotated[list[Id], Field(max_length=MOST_EXCLUDED)]
_SHOWN = TypeAdapter(Ids)


class Ask(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: Id | None = Field(None, description="Leave it out for a visitor of whom nothing is known.")
    k: int = Field(10, ge=1, le=MOST_ITEMS)
    query: str | None = Field(None, max_length=1_000)
    context: Scene | None = Field(None, description="Values of the log's context columns, such as the country.")
    filter: Conditions | None = Field(None, description='As in {"brand": ["a", "b"], "price": {"max": 20}}.')
    exclude: Ids | None = None
    cursor: str | None = Field(None, description="From the last reply, to get the page that follows it.")
    explain: bool = False


@dataclass(frozen=True)
class Pick:
    item: str
    score: float
    type: str
    slot: int  # from 0, counted across pages
    sources: list[str]


@dataclass(frozen=True)
class Feed:
    """The items to show, in order. It can be iterated and indexed like a list of them."""

    request_id: str
    items: list[Pick]
    cursor: str | None  # None on the last page
    model: str
    notes: list[str]  # whatever made this answer less than the model's best
    explanation: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[Pick]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]


def answer(ask: Ask, funnel: Funnel, past: Past, version: str) -> tuple[Feed, Trace]:
    notes: list[str] = []
    earlier = _shown_before(ask.cursor)
    excluded = past.items.codes([*(ask.exclude or ()), *earlier])
    requests = Requests(
        users=past.users.codes([ask.user]),
        times=np.array([past.now]),
        scene=_scene(ask.context or {}, past, notes),
        exclude=Sparse.of(np.array([0, len(excluded)]), excluded),
        query=ask.query,
    )
    if ask.filter:
        funnel = replace(funnel, filters=[*funnel.filters, Where(conditions=ask.filter)])
    context, trace = Context(past, requests, funnel.repeats), Trace(strict=False)
    shown = funnel.run(context, ask.k, trace)
    picks = _picks(shown, context, list(trace.channels), len(earlier))
    if not context.history.engaged.any():
        notes.append(COLD)
    if ask.query and not funnel.searches:
        notes.append("query not used")
    if any(pick.sources == [FALLBACK] for pick in picks):
        notes.append(FALLBACK)
    notes += [f"{name} failed" for name in trace.failed]
    so_far = [*earlier, *(pick.item for pick in picks)]
    more = len(picks) == ask.k and len(so_far) <= MOST_EXCLUDED
    cursor = base64.urlsafe_b64encode(_SHOWN.dump_json(so_far)).decode() if more else None
    explanation = _explanation(shown, picks, trace) if ask.explain else None
    return Feed(uuid4().hex, picks, cursor, version, notes, explanation), trace


def _shown_before(cursor: str | None) -> list[str]:
    """A cursor holds the items shown so far, so any worker can go on from it, whatever happened in between."""
    try:
        return _SHOWN.validate_json(base64.urlsafe_b64decode(cursor)) if cursor else []
    except ValueError:
        raise InputError("cursor: not one that a reply gave. Send it unchanged, or leave it out.") from None


def _scene(given: dict[str, Any], past: Past, notes: list[str]) -> dict[str, Any]:
    scene = {}
    for key, value in given.items():
        domain = past.scene.get(name := spelled(key, past.scene))
        try:
            encoded = domain.encode(value) if domain else -1
        except ValueError:
            raise InputError(f'context.{key}: "{value}" is not a {past.scene[name].kind}.') from None
        if not domain or (encoded == -1 and not domain.numeric):
            notes.append(f"unknown {key}")
        if domain:
            scene[name] = np.array([encoded], np.float64)
    return scene


def _picks(shown: Candidates, context: Context, channels: list[str], first_slot: int) -> list[Pick]:
    past = context.past
    found = ~np.isnan([shown.columns[f"{channel} rank"] for channel in channels]).T
    types = context.attribute(shown, "type") if "type" in past.item_attributes else [""] * len(shown)
    rows = zip(past.items.decode(shown.items), shown.scores.tolist(), types, found.tolist(), strict=True)
    return [
        Pick(
            item,
            score,
            str(kind or DEFAULTS["type"]),
            slot,
            [name for name, hit in zip(channels, hits, strict=True) if hit],
        )
        for slot, (item, score, kind, hits) in enumerate(rows, first_slot)
    ]


def _explanation(shown: Candidates, picks: list[Pick], trace: Trace) -> dict[str, Any]:
    def columns(row: int) -> dict[str, float]:
        return {name: float(column[row]) for name, column in shown.columns.items() if np.isfinite(column[row])}

    return {
        "channels": {name: len(found) for name, found in trace.channels.items()},
        "stages": {name: len(left) for name, left in trace.stages.items()},
        "dropped": {name: int(mask.sum()) for name, mask in trace.dropped.items()},
        "milliseconds": {name: round(1_000 * seconds, 3) for name, seconds in trace.seconds.items()},
        "items": {pick.item: columns(row) for row, pick in enumerate(picks)},
    }
