"""The four roles of a funnel. A stage declares its settings as fields, and what it learns as arrays."""

import pkgutil
from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from slatewise.core.arrays import Array, Arrays, Codes, Ints, Mask
from slatewise.core.candidates import Candidates

if TYPE_CHECKING:
    from slatewise.features.context import Context
    from slatewise.features.past import Past


class Part(BaseModel):
    """Anything that a config can name with `use`: a built-in by its name, the user's by import path."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: ClassVar[str] = ""
    stage: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    paper: ClassVar[str | None] = None

    @property
    def title(self) -> str:
        """What reports and replies call it."""
        return self.name or type(self).__name__

    def changed(self, **settings: Any) -> Self:
        """A copy with other settings, and without anything cached from the old ones."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | settings)


class Stage(Part):
    """A part that runs for each request."""

    # The import path of a function `(stage, past)` that does the fitting, where that needs torch: a server
    # imports the stage, and must not import torch with it.
    teacher: ClassVar[str | None] = None

    learned: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)

    def lacks(self, past: "Past") -> str | None:
        """What the data would need for this stage to work, if anything."""
        return None

    def fit(self, past: "Past") -> Arrays:
        """Learn from the past. The arrays are saved with the model, and come back as `self.learned`."""
        return pkgutil.resolve_name(self.teacher)(self, past) if self.teacher else {}

    def fitted(self, past: "Past") -> Self:
        return self.changed(learned=self.fit(past))


class Source(Stage):
    """Finds candidates."""

    stage = "recall"
    personal: ClassVar[bool] = True  # whether its list depends on who asks, or for what
    least_weight: ClassVar[float] = 0.01  # in the blend, so that it can order what the others are silent on
    usual: ClassVar[bool] = True  # whether a built-in is used where the config names no channels
    deepens: ClassVar[bool] = False  # whether it is worth asking for far more, when filters leave too few
    costly: ClassVar[bool] = False  # whether quick training should fit it only once for each window

    weight: float | None = Field(None, ge=0, description="Its say in the blend; tuned when not given.")

    @property
    def say(self) -> float:
        return 1 if self.weight is None else max(self.weight, self.least_weight)

    @property
    def searches(self) -> bool:
        """Whether it finds what a request's query asks for."""
        return "query" in self.needs

    def choices(self, past: "Past") -> Mapping[str, tuple[Any, ...]]:
        """Values worth trying for each setting that acts when a request is answered."""
        return {}

    def fit_choices(self, past: "Past") -> Mapping[str, tuple[Any, ...]]:
        """Values worth trying for each setting that changes what `fit` learns."""
        return {}

    @abstractmethod
    def recall(self, context: "Context", k: int) -> Candidates:
        """Up to `k` scored items for each request. Any in `context.excluded` would be wasted."""

    def ties(self, context: "Context", items: Codes) -> Codes:
        """For a lone request, the item of its history that most leads to each of these, or -1."""
        return np.full(len(items), -1, np.int32)


class Filter(Stage):
    """Says which candidates may be shown."""

    stage = "filter"

    @abstractmethod
    def keep(self, context: "Context", candidates: Candidates) -> Mask: ...


class Scorer(Stage):
    """Gives candidates columns. One named "score" replaces their score."""

    stage = "scorer"

    @abstractmethod
    def score(self, context: "Context", candidates: Candidates) -> Mapping[str, Array]: ...


class Arranger(Stage):
    """Puts each request's candidates, which arrive best first, in their final order."""

    stage = "arranger"

    @abstractmethod
    def arrange(self, context: "Context", candidates: Candidates) -> Ints:
        """Rows of `candidates` in the order to show them. A row left out is not shown."""
