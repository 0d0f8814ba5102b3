"""Everything that `slatewise.toml` can say. What it leaves out is chosen on validation data."""

import re
import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    field_serializer,
    model_validator,
)

from slatewise.core.errors import InputError, invalid
from slatewise.core.registry import spec_of
from slatewise.core.stages import Part

CONFIG = "slatewise.toml"
PREAMBLE = "# Every choice that training made. Edit it and pass it to --config; what you delete is chosen again.\n"
USUAL = "usual"
RULES = ("least", "most", "pins")


def written(choices: dict[str, Any]) -> str:
    return PREAMBLE + tomli_w.dumps(choices)


def _as_spec(value: Any) -> Any:
    if isinstance(value, Part):
        return spec_of(value, only_given=True)
    if isinstance(value, dict) and not isinstance(value.get("use"), str):
        raise ValueError('say which stage with use = "name"')
    return {"use": value} if isinstance(value, str) else value


Spec = Annotated[dict[str, Any], BeforeValidator(_as_spec)]  # "als", or {"use": "als", "factors": 32}
Specs = Annotated[
    list[Spec], BeforeValidator(lambda value: re.split(r"\s*,\s*", value) if isinstance(value, str) else value)
]
LayoutSpec = Annotated[  # rules alone are for whichever layout is chosen
    Spec, BeforeValidator(lambda value: {"use": USUAL} | value if isinstance(value, dict) else value)
]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Effort = Literal["quick", "standard", "thorough"]
NONE = {"use": "none"}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def checked(cls, subject: str, values: Any) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise invalid(subject, error) from None


class DataSettings(Section):
    """How to read the files."""

    encoding: str = "utf-8"
    time_format: str | None = None
    columns: dict[str, Names] = {}
    labels: Names = []
    actions: dict[str, Annotated[str, Field(min_length=1)]] = {}  # the log's own names, and what to read them as


class Encoders(Section):
    """Pretrained models that turn items' text and images into vectors: each a name on the hub, or a folder."""

    text: Annotated[str, Field(min_length=1)] | None = None
    image: Annotated[str, Field(min_length=1)] | None = None
    folder: str | None = None  # that the paths of images start from; by default, the item table's own


class Noise(Section):
    """Which impressions are kept from the ranker."""

    duplicates: bool = True
    bots: bool = True
    accidents: bool = True
    least: dict[str, FiniteFloat] = {}  # by amount, such as watch time: a click with less of it is an accident


class Spacing(Section):
    by: str = Field(description="An item column of categories.")
    most: int = Field(1, ge=1, description="Items with the same value...")
    window: int = Field(3, ge=2, le=100, description="...among this many slots in a row.")


class Rules(Section):
    """What every final page obeys."""

    spacing: list[Spacing] = Field([], max_length=10)
    pins: dict[Annotated[int, Field(ge=0, le=10_000)], Annotated[str, Field(coerce_numbers_to_str=True)]] = {}

    @field_serializer("pins")
    def _with_text_keys(self, pins: dict[int, str]) -> dict[str, str]:
        return {str(slot): item for slot, item in pins.items()}

    @model_validator(mode="after")
    def _pins_differ(self) -> Self:
        if len(set(self.pins.values())) < len(self.pins):
            raise ValueError("an item is pinned to two slots. Keep one")
        return self


class Exploration(Section):
    share: float = Field(0, ge=0, le=1, description="Of the served pages are drawn at random.")
    among: int = Field(30, ge=2, le=200, description="The best candidates, that those are drawn from.")
    newest: int = Field(5, ge=0, le=100, description="The newest items, that a feed's are also drawn from.")


Explore = Annotated[  # a share alone will do
    Exploration, BeforeValidator(lambda value: {"share": value} if isinstance(value, int | float) else value)
]
Chain = Annotated[Specs, BeforeValidator(lambda value: [value] if isinstance(value, dict | Part) else value)]
Depth = Annotated[int, Field(ge=1, le=10_000)]
Value = Annotated[str, Field(max_length=300)] | dict[str, FiniteFloat]  # a formula, or weights by label
Title = Annotated[str, Field(min_length=1, max_length=100)]


class Arm(Section):
    """A variant of the funnel: what it does not name, it has in common with the rest of the config."""

    share: FiniteFloat = Field(1, gt=0, description="Of the users, against the other arms' shares.")
    depth: Depth | None = None
    shortlist: Depth | None = None
    recall: Specs | None = None
    filters: Specs | None = None
    preranker: Spec | None = None
    ranker: Spec | None = None
    value: Value | None = None
    scorers: Specs | None = None
    reranker: Chain | None = None
    layout: LayoutSpec | None = None
    rules: Rules | None = None
    explore: Explore | None = None


class Experiment(Section):
    """An A/B test. The first arm is the control, and a new name deals the users out anew."""

    name: Title
    arms: dict[Title, Arm] = Field(min_length=2, max_length=20)


class Settings(Section):
    """How to build the funnel."""

    format: Literal[1] = 1
    effort: Effort = "standard"
    seed: int = Field(0, ge=0, lt=2**31)
    repeats: bool | None = None
    depth: Depth = 200
    longlist: Depth = 500
    shortlist: Depth = 100
    data: DataSettings = DataSettings()
    encoders: Encoders | None = None
    recall: Specs | None = None
    filters: Specs = []
    preranker: Spec = NONE
    ranker: Spec | None = None
    value: Value | None = None
    wait_days: dict[str, Annotated[float, Field(ge=0, le=365)]] = {}
    noise: Noise = Noise()
    scorers: Specs = []
    reranker: Chain = []
    layout: LayoutSpec | None = None
    rules: Rules = Rules()
    explore: Explore = Exploration()
    experiment: Experiment | None = None

    @classmethod
    def read(cls, path: str | PathLike[str] | None) -> Self:
        if path is None:
            return cls()
        try:
            values = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path of the config.") from None
        except ValueError as error:
            raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
        return cls.checked(str(path), values)

    def overridden(self, **overrides: Any) -> Self:
        """With each override that is not None in place. Another layout keeps the rules, unless it has its own."""
        given = {name: value for name, value in overrides.items() if value is not None}
        if isinstance(share := given.get("explore"), int | float):
            given["explore"] = self.explore.model_dump() | {"share": share}
        changed = self.checked("Settings", self.model_dump() | given)
        if not self.layout or not changed.layout or changed.layout["use"] == NONE["use"]:
            return changed
        own = {name: value for name, value in changed.layout.items() if value != USUAL}
        kept = {name: value for name, value in self.layout.items() if (name in RULES and value) or "use" not in own}
        return changed.model_copy(update={"layout": kept | own})
