"""Content types, such as product, article and video, as numbers from 0. Items with no type have 0."""

import numpy as np

from slatewise.core.arrays import Codes, Ints, as_codes
from slatewise.data.names import DEFAULTS
from slatewise.features.past import Past

UNTYPED = str(DEFAULTS["type"])


def _typed(past: Past) -> bool:
    return "type" in past.item_attributes and not past.item_attributes["type"].domain.numeric


def type_count(past: Past) -> int:
    return 1 + (len(past.item_attributes["type"].domain.values) if _typed(past) else 0)


def type_names(past: Past) -> list[str]:
    """By number. A type that arrives live takes the next number."""
    return [UNTYPED, *(past.item_attributes["type"].domain.values.names if _typed(past) else ())]


def type_number(past: Past, name: str) -> int:
    """-1 for an unknown type."""
    if name == UNTYPED:
        return 0
    code = past.item_attributes["type"].domain.values.code(name) if _typed(past) else -1
    return code + 1 if code >= 0 else -1


def types_of(past: Past, items: Codes, times: Ints | None = None) -> Codes:
    if not _typed(past):
        return np.zeros(len(items), np.int32)
    codes = as_codes(past.item_values("type", items, times))
    return np.where(codes == past.item_attributes["type"].domain.values.code(UNTYPED), 0, codes + 1).astype(np.int32)
