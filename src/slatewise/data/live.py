"""What arrives while a model is in use: events, and changes to items and users."""

from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictStr, WithJsonSchema

from slatewise.core.units import EPOCH
from slatewise.data.attributes import ABSURD
from slatewise.data.catalogue import MOST_ATTRIBUTES
from slatewise.data.names import DEFAULT_ACTION
from slatewise.data.times import EARLIEST, LATEST, MISSING, from_numbers
from slatewise.data.vectors import LONGEST_LIST

KEY, ADMIN_KEY = "SLATEWISE_KEY", "SLATEWISE_ADMIN_KEY"  # the variables that hold a server's keys
LONGEST_ID = 1_000
LONGEST_QUERY = 1_000
LONGEST_TEXT = 20_000


def _decimal_string(value: Any) -> Any:
    return str(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def as_time(value: Any) -> int:
    """ISO 8601 text, a datetime, or a number since 1970, in microseconds."""
    if isinstance(value, str):
        value = float(value) if value.replace(".", "", 1).isdigit() else datetime.fromisoformat(value)
    if isinstance(value, datetime):
        since = (value.replace(tzinfo=value.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
        return min(max(since, EARLIEST), LATEST)
    if isinstance(value, int | float | np.integer) and not isinstance(value, bool) and -1e30 < value < 1e30:
        time = int(from_numbers(np.array([float(value)]))[0])
        if time != MISSING:
            return time
    raise ValueError("give a time as ISO 8601 text, or as seconds or milliseconds since 1970")


Name = Annotated[StrictStr, Field(min_length=1, max_length=LONGEST_ID)]
Id = Annotated[Name, BeforeValidator(_decimal_string), WithJsonSchema({"type": ["string", "integer"]})]
Time = Annotated[int, BeforeValidator(as_time), WithJsonSchema({"type": ["string", "number"]})]
Number = Annotated[float, Field(strict=True, gt=-1e30, lt=1e30)]
Text = Annotated[StrictStr, Field(max_length=LONGEST_TEXT)]
Query = Annotated[str, Field(max_length=LONGEST_QUERY)]
Integer = Annotated[int, Field(strict=True, gt=-(10**30), lt=10**30)]
Scalar = Number | Integer | StrictBool | Text
Value = Scalar | Annotated[list[Scalar], Field(max_length=LONGEST_LIST)] | None
Scene = Annotated[dict[Name, Scalar | None], Field(max_length=MOST_ATTRIBUTES)]


class Event(BaseModel):
    """Something a user did, or was shown."""

    model_config = ConfigDict(extra="forbid")

    id: Id | None = Field(None, description="Send one, and a retry is counted once.")
    user: Id
    item: Id
    action: Annotated[Id, BeforeValidator(lambda name: DEFAULT_ACTION if name is None else name)] = DEFAULT_ACTION
    time: Time | None = Field(None, description="When it happened; by default, when it arrives.")
    request_id: Id | None = Field(None, description="Of the page it was on, which supplies slot, query and context.")
    slot: int | None = Field(None, ge=0, lt=2**24)
    value: float | None = Field(None, gt=-ABSURD, lt=ABSURD)
    query: Query | None = None
    context: Scene | None = None


class Change(BaseModel):
    """New values for some attributes. The others stay as they are, and null clears one."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Name, Value] = Field(init=False)


class ItemChange(Change):
    item: Id
    hidden: bool | None = None


class UserChange(Change):
    user: Id
