"""The built-in filters."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Doubles, Mask, as_codes
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError, unknown
from slatewise.core.ragged import owners_of
from slatewise.core.settings import Section
from slatewise.core.stages import Filter
from slatewise.data.catalogue import MOST_ATTRIBUTES
from slatewise.data.live import Name, Number, Scalar, Text
from slatewise.data.names import DEFAULTS
from slatewise.features.attribute import Attribute
from slatewise.features.context import Context
from slatewise.features.domain import Domain
from slatewise.features.updates import kind_of, spelled


class Available(Filter):
    """Drops items that are hidden, or do not exist yet. It is always on."""

    name = "available"

    def keep(self, context: Context, candidates: Candidates) -> Mask:
        keep = context.past.on_offer(candidates.items, context.requests.times[candidates.owners])
        if "hidden" in context.past.item_attributes:
            keep &= context.item_values(candidates, "hidden") != 1
        return keep


class NotExcluded(Filter):
    """Drops what the request excludes, what the user disliked, and unwanted repeats. It is always on."""

    name = "not-excluded"

    def keep(self, context: Context, candidates: Candidates) -> Mask:
        return ~candidates.among(context.excluded)


class Range(Section):
    """Both ends are included."""

    min: Number | Text | None = None
    max: Number | Text | None = None


Condition = Scalar | Annotated[list[Scalar], Field(max_length=10_000)] | Range
Conditions = Annotated[dict[Name, Condition], Field(max_length=MOST_ATTRIBUTES)]


class Where(Filter):
    """Keeps the items whose attributes meet every condition: a value, any of a list, or a range."""

    name = "where"

    conditions: Conditions

    def keep(self, context: Context, candidates: Candidates) -> Mask:
        keep = np.ones(len(candidates), np.bool_)
        for given, condition in self.conditions.items():
            name = spelled(given, context.past.item_attributes)
            if name not in context.past.item_attributes and name not in DEFAULTS:
                raise unknown("item attribute", name, [*context.past.item_attributes, *DEFAULTS])
            attribute = context.past.item_attributes.get(name) or Attribute.empty(Domain(kind_of(name, "")))
            domain, values = attribute.domain, attribute.at(candidates.items, context.requests.times[candidates.owners])
            try:
                listed = condition if isinstance(condition, list) else [condition]
                by_default = name in DEFAULTS and DEFAULTS[name] in listed
                keep &= _meets(domain, values, condition) | (np.isnan(values) & by_default)
            except ValueError:
                mend = "Use {min, max} only with numbers and times, and give values of the attribute's kind"
                raise InputError(f'The filter does not fit "{name}", which holds {domain.kind}. {mend}.') from None
        return keep


def _meets(domain: Domain, values: Doubles, condition: Any) -> Mask:
    if isinstance(condition, Range):
        if not domain.numeric:
            raise ValueError
        low, high = domain.encode(condition.min), domain.encode(condition.max)
        return np.asarray(~(np.isnan(values) | (values < low) | (values > high)))
    wanted = condition if isinstance(condition, list) else [condition]
    if domain.kind != "tags":
        return np.isin(values, [domain.encode(value) for value in wanted])
    tags = domain.members().rows(as_codes(values))
    tagged = np.isin(tags.indices, domain.tokens.codes(str(value) for value in wanted))
    return np.asarray(np.bincount(owners_of(tags.offsets), tagged, len(values)) > 0)
