"""The same types in the same slots for everyone."""

from collections.abc import Iterable

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays
from slatewise.features.content_types import type_count, type_number, types_of
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.page.layout import Layout, Preferences

ANY = "*"
LENGTH = 10  # of a template that is not given


class Fixed(Layout):
    """A template of types, repeated down the page."""

    name = "fixed"

    template: list[str] | None = Field(
        None,
        min_length=1,
        description='"*" takes the best item of any type. By default, types get slots as they have had clicks.',
    )

    @property
    def binds(self) -> bool:
        return super().binds or self.template != [ANY]

    def named_types(self) -> Iterable[str]:
        return [*super().named_types(), *(name for name in self.template or () if name != ANY)]

    def fit(self, past: Past) -> Arrays:
        if self.template:
            return {"template": np.array([-1 if name == ANY else type_number(past, name) for name in self.template])}
        chosen, kinds = past.engagements(), type_count(past)
        clicks = np.bincount(types_of(past, chosen.items), minlength=kinds)
        votes = clicks + (np.bincount(types_of(past, past.catalogue()), minlength=kinds) > 0)
        # Sainte-Laguë's rule keeps every start of the template in proportion, and so spreads each type out.
        quotients = votes[:, None] / (2 * np.arange(LENGTH) + 1)
        return {"template": (-quotients).argsort(axis=None, kind="stable")[:LENGTH] // LENGTH}

    def prefer(self, context: Context, slots: int) -> Preferences:
        wanted = np.resize(self.learned["template"], slots)[:, None] == np.arange(type_count(context.past))
        return Preferences(wanted[None, :, None, None])
