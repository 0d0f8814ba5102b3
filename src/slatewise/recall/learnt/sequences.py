"""Channels that read a user's events in order, or find several interests in them."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from slatewise.core.arrays import Ints, as_codes, count_within, pair_keys
from slatewise.core.candidates import Candidates
from slatewise.core.errors import check_heads
from slatewise.core.units import HOUR
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.learnt.base import LossName, item_columns
from slatewise.recall.learnt.towers import Tower


class Sequence(Tower):
    needs: ClassVar[tuple[str, ...]] = ("histories",)

    attributes: list[str] | None = Field([], description="The item columns that it reads beside the id.")


class Gru4Rec(Sequence):
    """The state of a GRU, learnt by a loss that attends to the strongest negatives."""

    name = "gru4rec"
    paper = "Hidasi and Karatzoglou, 2018"
    network = "slatewise.nn.recall.sequences:Gru4Rec"

    loss: LossName = "bpr-max"
    negatives: int = Field(256, ge=1, le=16_384)
    learning_rate: float = Field(0.003, gt=0, le=1)


class Caser(Sequence):
    """Filters along and across the user's last few items, beside the user's own vector."""

    name = "caser"
    paper = "Tang and Wang, 2018"
    network = "slatewise.nn.recall.sequences:Caser"
    user_ids = True

    window: int = Field(5, ge=1, le=20, description="The last items that the filters see.")
    ahead: int = Field(2, ge=1, le=20, description="The next items that each window predicts.")
    filters: int = Field(16, ge=1, le=128, description="Horizontal ones, of each height.")


class SasRec(Sequence):
    """Causal self-attention over the user's latest items."""

    name = "sasrec"
    paper = "Kang and McAuley, 2018"
    network = "slatewise.nn.recall.sequences:SasRec"

    batch: int = Field(512, ge=1, le=65_536)
    learning_rate: float = Field(0.003, gt=0, le=1)
    depth: int = Field(2, ge=1, le=8)
    heads: int = Field(2, ge=1, le=16)

    @model_validator(mode="after")
    def _heads_divide_a_vector(self) -> Self:
        check_heads(self.heads, self.width)
        return self


class Mind(Sequence):
    """Several interests, found by routing the user's items to capsules. Each is searched for."""

    name = "mind"
    paper = "Li et al., 2019"
    network = "slatewise.nn.recall.interests:Mind"
    profiled = True

    interests: int = Field(4, ge=1, le=16, description="The most; a short history has fewer.")


class ComiRec(Sequence):
    """Several interests, by attention or by routing, merged with a say for variety."""

    name = "comirec"
    paper = "Cen et al., 2020"
    network = "slatewise.nn.recall.interests:ComiRec"

    interests: int = Field(4, ge=1, le=16)
    extractor: Literal["attention", "routing"] = "attention"
    variety: float = Field(0, ge=0, description="Taken off a score for each better item of the same category.")
    category: str | None = Field(None, description="The item column for that; by default, the first.")

    def lacks(self, past: Past) -> str | None:
        uncategorised = self.variety and not self._categories(past)
        return 'an item column such as "category", for its variety' if uncategorised else super().lacks(past)

    def _categories(self, past: Past) -> list[str]:
        return item_columns(past, [self.category] if self.category else None, "category", "tags")

    def recall(self, context: Context, k: int) -> Candidates:
        """Choosing greedily is the same as charging each item for those before it in its category."""
        if not self.variety:
            return super().recall(context, k)
        found = super().recall(context, k * self.interests)
        kinds = as_codes(context.item_values(found, self._categories(context.past)[0]))
        charges = self.variety * count_within(pair_keys(found.owners, kinds)) * (kinds >= 0)
        return found.scored({"score": found.scores - charges}).best(k)


class Lstur(Sequence):
    """The user's own vector for the long term and a GRU for the short, over items read by their titles."""

    name = "lstur"
    paper = "An et al., 2019"
    network = "slatewise.nn.recall.sequences:Lstur"
    user_ids, words, passed_over = True, 12, 4

    attributes: list[str] | None = Field(None, description="The item columns that it reads; by default, the first few.")
    form: Literal["ini", "con"] = Field("ini", description="Start the GRU from the user, or put the two side by side.")


class Lsamn(Sequence):
    """Attention within each day's basket, a GRU over baskets, and attention between that and the user."""

    name = "lsamn"
    paper = "LSAMN, MDM 2019"
    network = "slatewise.nn.recall.sequences:Lsamn"
    user_ids = True

    basket_hours: float = Field(24, ge=0.001, le=10_000)

    def baskets(self, past: Past, times: Ints) -> Ints:
        return np.asarray(times // round(self.basket_hours * HOUR)) if past.timed else times
