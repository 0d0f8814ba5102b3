"""What decides a world: its seed, its size, and which effects are switched off."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self, get_args

from pydantic import Field

from slatewise.core.errors import InputError, unknown
from slatewise.core.settings import Section

Effect = Literal[
    "several-interests",
    "drift",
    "returning-interests",
    "type-taste",
    "boredom",
    "price-drops",
    "distance",
    "position-bias",
    "comparison",
    "clickbait",
    "satisfaction",
    "kits",
    "fatigue",
    "brand-groups",
    "looks",
]
EFFECTS: tuple[Effect, ...] = get_args(Effect)

SIZES = {
    "small": {"users": 1_000, "items": 2_400, "days": 40},
    "medium": {"users": 6_000, "items": 4_800, "days": 60},
    "large": {"users": 30_000, "items": 24_000, "days": 90},
}
FILE = "world.json"
FUTURE = 60  # days that can be played after the log


class Blueprint(Section):
    format: Literal[1] = 1
    seed: int = Field(0, ge=0, lt=2**31)
    users: int = Field(ge=1, le=1_000_000)
    items: int = Field(ge=2_400, le=1_000_000, description="Enough to fill a page from any category and type.")
    days: int = Field(ge=1, le=600, description="In the log.")
    visits: float = Field(0.25, gt=0, le=3, description="For each user and day, on average.")
    off: tuple[Effect, ...] = ()

    @classmethod
    def sized(cls, size: str = "small", seed: int = 0, off: Sequence[str] = ()) -> Self:
        if size not in SIZES:
            raise unknown("size", size, SIZES)
        for effect in off:
            if effect not in EFFECTS:
                raise unknown("effect", effect, EFFECTS)
        return cls.checked("World", SIZES[size] | {"seed": seed, "off": list(off)})

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.checked(str(folder / FILE), json.loads((folder / FILE).read_bytes())["blueprint"])
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{folder} holds no simulated world. Name a folder that simulate wrote.") from None

    def on(self, effect: Effect) -> bool:
        return effect not in self.off
