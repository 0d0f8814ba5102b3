"""Layouts choose each slot's content type. The slots of a type are then filled with its best items, in order."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, field_serializer, model_validator

from slatewise.core.arrays import Array, Arrays, Codes, Ints, lookup
from slatewise.core.candidates import COMPLETE, Candidates
from slatewise.core.errors import unknown
from slatewise.core.selection import leaders
from slatewise.features.content_types import type_count, type_names, type_number, types_of
from slatewise.features.context import Context
from slatewise.features.pages import NO_TYPE
from slatewise.features.past import Past
from slatewise.page.composer import Composer
from slatewise.page.filling import FREE, fill

MOST_TYPES = 32
RESERVE = 100  # popular items kept of each type
USUAL_PAGE = 10
UNLIMITED = 10**6
Count = Annotated[NonNegativeInt, Field(le=UNLIMITED)]


class Preferences(NamedTuple):
    """A slot's type is drawn from the softmax of `values / temperature`, averaged over the draws.

    `values` is `[requests, slots, previous types, draws, types]`. The previous type's entry is its number plus
    one, and the first slot of a feed takes entry 0. Along the first three axes, the last entry stands for all
    later ones.
    """

    values: Array
    temperature: float = 0  # 0 takes the highest
    steady: bool = False  # whether a repeated request draws the same lots, until its user's next event


class Layout(Composer):
    """Holds the rules, which every layout obeys."""

    stage = "layout"
    needs: ClassVar[tuple[str, ...]] = ("content types",)
    follows_clicks: ClassVar[bool] = False  # whether it reads `past.responses`

    least: dict[str, Count] = Field({}, description="Items of a type on each page, as far as there are any.")
    most: dict[str, Count] = Field({}, description="The page ends early rather than hold more.")
    pins: dict[Count, str] = Field({}, description="The type of a slot, counted from 0 across pages.")

    @field_serializer("pins")
    def _with_text_keys(self, pins: dict[int, str]) -> dict[str, str]:
        return {str(slot): name for slot, name in pins.items()}

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        for name, least in self.least.items():
            if least > self.most.get(name, least):
                raise ValueError(f'least of "{name}" is above its most. Lower it')
        for name, count in Counter(name for slot, name in self.pins.items() if slot < USUAL_PAGE).items():
            if count > self.most.get(name, count):
                raise ValueError(f'more slots are pinned to "{name}" than its most allows. Raise it')
        return self

    @property
    def binds(self) -> bool:
        """Whether its types are a rule, which holds on explored pages too, rather than a guess at clicks."""
        return bool(self.least or self.most or self.pins)

    def named_types(self) -> Iterable[str]:
        return [*self.least, *self.most, *self.pins.values()]

    def lacks(self, past: Past) -> str | None:
        if not 1 < type_count(past) <= MOST_TYPES + 1:
            return f'an item table with up to {MOST_TYPES} content types, in a column that you have named "type"'
        for name in self.named_types():
            if type_number(past, name) < 0:
                raise unknown("content type", name, type_names(past))
        return None

    def fitted(self, past: Past) -> Self:
        items = past.catalogue()
        chosen = past.tally("engaged", np.full(len(items), past.now), {"item": items})[:, 2].copy()
        reserve = items[leaders(np.array([0, len(items)]), items, chosen, types_of(past, items), RESERVE)]
        named = np.array([type_number(past, name) for name in self.named_types()], np.int32)
        learned: Arrays = self.fit(past) | {"reserve": reserve, "types": np.union1d(types_of(past, items), named)}
        return self.changed(learned=learned)

    @property
    def reserve(self) -> Codes:
        """The popular items of each type, for a feed whose channels found too few of one."""
        return np.asarray(self.learned["reserve"])

    def required(self, context: Context, k: int) -> Ints:
        """`[requests, types]`: how many of each type the rules ask of each page."""
        counts = np.zeros((len(context), type_count(context.past)), np.int64)
        for slot, name in self.pins.items():
            on_page = (context.first_slots <= slot) & (slot < context.first_slots + k)
            counts[:, type_number(context.past, name)] += on_page
        return np.maximum(counts, np.minimum(self._by_type(context.past, self.least, 0), k))

    @staticmethod
    def _by_type(past: Past, given: dict[str, int], otherwise: int) -> Ints:
        limits = np.full(type_count(past), otherwise)
        limits[[type_number(past, name) for name in given]] = list(given.values())
        return limits

    @abstractmethod
    def prefer(self, context: Context, slots: int) -> Preferences:
        """How much each type is wanted in each of the first `slots` slots."""

    def lay_out(self, context: Context, candidates: Candidates, k: int) -> Candidates:
        """Each request's page, with a column "probability": that of the slot's type, given the slots before it."""
        if not len(candidates):
            return candidates.scored({"probability": np.zeros(0)})
        past, first_slots, kinds = context.past, context.first_slots, type_count(context.past)
        slots = int(first_slots.max(initial=0)) + k
        values, temperature, steady = self.prefer(context, slots)
        if values.ndim != 5 or values.shape[-1] != kinds or not values.size or not (values < np.inf).all():
            raise ValueError(f"{self.title} must give finite preferences on five axes, the last of {kinds} types")
        before = np.full(len(context), NO_TYPE, np.int32)
        if first_slots.any() and (earlier := context.requests.earlier):
            last = lookup(earlier.indices, earlier.offsets[1:] - 1, -1)
            before = np.where(first_slots > 0, types_of(past, last, context.requests.times), before)
        # A type that came after fitting, or the lack of one, may be a slip. Its items must earn their place.
        types, familiar = context.types(candidates), np.zeros(kinds, np.bool_)
        familiar[self.learned["types"]] = True
        if not (keep := familiar[types] | (candidates.places < k)).all():
            candidates, types = candidates.where(keep), types[keep]
        pins = np.full(slots, FREE)
        for slot, name in self.pins.items():
            pins[slot : slot + 1] = type_number(past, name)
        offsets, rows, probabilities = fill(
            candidates.offsets,
            types,
            candidates.columns.get(COMPLETE, np.zeros(len(candidates), np.bool_)),
            first_slots,
            before,
            np.ascontiguousarray(values, np.float32),
            float(temperature),
            self._by_type(past, self.least, 0),
            self._by_type(past, self.most, UNLIMITED),
            pins,
            context.steady_lots(k) if steady else context.random.random((len(context), k)),
        )
        return candidates.take(offsets, rows).scored({"probability": probabilities})
