"""A request as a caller writes it, and the feed that answers it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from slatewise.core.settings import Value
from slatewise.data.live import Id, Query, Scene
from slatewise.funnel.filters import Conditions

MOST_ITEMS = 1_000  # in one feed
MOST_EXCLUDED = 10_000  # by name, and again by paging
MOST_EXPLAINED = 100

Ids = Annotated[list[Id], Field(max_length=MOST_EXCLUDED)]


class Listing(BaseModel):
    """What any request for a list may say."""

    model_config = ConfigDict(extra="forbid")

    k: int = Field(10, ge=1, le=MOST_ITEMS)
    filter: Conditions | None = Field(None, description='As in {"brand": ["a", "b"], "price": {"max": 20}}.')
    exclude: Ids | None = None
    cursor: str | None = Field(None, description="From the last reply, to get the page that follows it.")


class Ask(Listing):
    user: Id | None = Field(None, description="Leave it out for a visitor of whom nothing is known.")
    query: Query | None = Field(None, description="Makes the feed a page of search results.")
    context: Scene | None = Field(None, description="Values of the log's context columns, such as the country.")
    value: Value | None = Field(None, description='For this request, as in "click + 5 * purchase" or {"click": 1}.')
    explain: Annotated[list[Id], Field(max_length=MOST_EXPLAINED)] | bool = Field(
        False, description="Say why each item is shown; and for a list of items, also where each was lost."
    )

    @property
    def named(self) -> list[str]:
        return [] if isinstance(self.explain, bool) else self.explain


class Ranking(Ask):
    """For the caller's own candidates."""

    items: Annotated[list[Id], Field(min_length=1, max_length=MOST_ITEMS)]
    k: int = Field(MOST_ITEMS, ge=1, le=MOST_ITEMS, description="All of them by default.")


class Supposing(Ask):
    """For the feed that a user would get after some clicks, which are not recorded."""

    clicks: Annotated[list[Id], Field(max_length=MOST_EXPLAINED)] = []


class Alike(Supposing):
    """For what the personal channels alone make of one click."""


class Similar(Listing):
    item: Id

    def ask(self) -> Alike:
        ask = Alike(k=self.k, filter=self.filter, cursor=self.cursor, clicks=[self.item])
        return ask.model_copy(update={"exclude": [self.item, *(self.exclude or ())]})


@dataclass(frozen=True)
class Pick:
    item: str
    score: float
    type: str
    slot: int  # from 0, counted across pages
    sources: list[str]
    probability: float  # with which the layout gave the slot this type
    propensity: float | None = None  # with which exploration left or put this item in this slot


@dataclass(frozen=True)
class Feed:
    """The items to show, in order. It can be iterated and indexed like a list of them."""

    request_id: str
    items: list[Pick]
    cursor: str | None  # None on the last page
    model: str
    notes: list[str]  # whatever made this answer less than the model's best
    arm: str | None = None  # of the experiment
    explanation: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[Pick]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]
