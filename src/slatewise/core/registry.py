"""Finding parts by name. Built-ins are discovered, so adding one touches only its own file."""

import importlib
import inspect
import pkgutil
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import ValidationError

from slatewise.core.errors import InputError, invalid, unknown
from slatewise.core.stages import Part

Kind = TypeVar("Kind", bound=Part)

# Where the built-ins of each stage live. Only learners, which training alone needs, bring in torch.
HOMES = {
    "recall": ("slatewise.recall", "slatewise.recall.learnt"),
    "filter": ("slatewise.funnel",),
    "scorer": ("slatewise.rank",),
    "prerank": ("slatewise.models",),
    "rank": ("slatewise.rank", "slatewise.models"),
    "arranger": ("slatewise.page", "slatewise.funnel"),
    "rerank": ("slatewise.page", "slatewise.funnel"),
    "placing": ("slatewise.page",),
    "layout": ("slatewise.page",),
}


@cache
def built_ins(stage: str) -> dict[str, type[Part]]:
    found = {}
    for home in HOMES[stage]:
        for module in pkgutil.iter_modules(importlib.import_module(home).__path__, f"{home}."):
            for _, part in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
                stages = [vars(base).get("stage") for base in part.__mro__]  # a layout is also an arranger
                if issubclass(part, Part) and vars(part).get("name") and stage in stages:
                    found[part.name] = part
    return dict(sorted(found.items()))


def find(kind: type[Kind], use: str) -> type[Kind]:
    """The class that a built-in's name, or a path such as "shop.filters:InStock", stands for."""
    found: object
    if ":" in use:
        try:
            found = pkgutil.resolve_name(use)
        except (ImportError, AttributeError, ValueError) as error:
            mend = "Write it as package.module:Class, installed or under the working directory"
            raise InputError(f'Cannot import "{use}": {error}. {mend}.') from error
    elif (found := built_ins(kind.stage).get(use)) is None:
        raise unknown(f"{kind.stage} stage", use, [*built_ins(kind.stage), "package.module:Class"])
    if not (inspect.isclass(found) and issubclass(found, kind)) or inspect.isabstract(found):
        raise InputError(f'"{use}" must be a subclass of {kind.__name__} that implements its methods.')
    return found


def build(kind: type[Kind], spec: Mapping[str, Any]) -> Kind:
    """A part from `{"use": name, **settings}`."""
    settings = dict(spec)
    use = settings.pop("use")
    try:
        return find(kind, use)(**settings)
    except ValidationError as error:
        raise invalid(f'Settings of "{use}"', error) from None


def spec_of(part: Part, only_given: bool = False) -> dict[str, Any]:
    """The inverse of `build`."""
    kind = type(part)
    built_in = kind.__module__.startswith("slatewise.")
    use = kind.name if built_in else f"{kind.__module__}:{kind.__qualname__}"
    return {"use": use, **part.model_dump(exclude_none=True, exclude_unset=only_given)}
