"""The settings that every learnt channel has."""

from typing import Literal

from pydantic import Field

from slatewise.core.errors import InputError, unknown
from slatewise.core.settings import Value
from slatewise.core.stages import Source
from slatewise.data import names
from slatewise.features.past import Past
from slatewise.features.updates import spelled

LossName = Literal["softmax", "bpr", "bpr-max", "top1-max", "logistic", "hinge"]


def item_columns(past: Past, given: list[str] | None, *kinds: str) -> list[str]:
    """Those that are named, or all of these kinds. A column that has vectors is of the kind "vector" as well."""
    usable = [
        name
        for name, own in past.item_attributes.items()
        if own.domain.kind in kinds and name != "hidden" and names.describes(name)
    ]
    usable = list(dict.fromkeys([*(past.vectors if "vector" in kinds else ()), *usable]))
    chosen = usable if given is None else [spelled(name, dict.fromkeys(usable)) for name in given]
    for name in (name for name in chosen if name not in usable):
        if name in past.item_attributes or name in past.vectors:
            raise InputError(f'This channel cannot read "{name}". Name item columns that hold {" or ".join(kinds)}.')
        raise unknown("item column", name, usable)
    return list(dict.fromkeys(chosen))


class Learnt(Source):
    usual = False
    costly = True

    width: int = Field(64, ge=2, le=512)
    seed: int = Field(0, ge=0, lt=2**31)
    value: Value | None = Field(None, exclude=True, description="The ranker's, by which each choice is weighted.")


class Contrasted(Learnt):
    """It learns by telling each chosen item apart from negatives."""

    epochs: int = Field(40, ge=1, description="The most; validation decides.")
    examples: int = Field(4_000_000, ge=1, description="The most that are learnt from, over all the epochs.")
    batch: int = Field(2_048, ge=1, le=65_536, description="The most; a small log gets smaller batches.")
    learning_rate: float = Field(0.005, gt=0, le=1)
    loss: LossName = "softmax"
    negatives: int = Field(512, ge=1, le=16_384, description="Other items, which a whole batch shares.")
    skew: float = Field(0.5, ge=0, le=1, description="Negatives are drawn by this power of their counts.")
    margin: float = Field(1, gt=0, description="Of the hinge loss.")
