"""What the most similar users chose."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.personal import Personal, who_had_what
from slatewise.recall.spreading import spread

LONGEST = 300  # users kept for an item, and items for a user, which bounds the cost of a request


class UserCF(Personal):
    """The items of the user's nearest neighbours by cosine, where a shared rare item counts more."""

    name = "user-cf"
    paper = "Resnick et al., 1994"

    neighbours: int = Field(100, ge=1)
    memory_days: float = Field(180, gt=0, description="The half-life of a neighbour's choice.")

    def fit_choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        return {"memory_days": (30, 180)} if past.timed else {}

    def fit(self, past: Past) -> Arrays:
        had = who_had_what(past, self.memory_days)
        rarity = 1 / np.log2(2 + np.bincount(had.indices, minlength=had.shape[1]))
        lengths = np.sqrt(1 + (had * had).sum(axis=1))
        owners = (had * rarity[None, :] / lengths[:, None]).T
        learned: Arrays = {}
        for name, matrix in (("owners", owners), ("items", had)):
            learned |= Candidates(*Sparse.from_scipy(matrix)).best(LONGEST).sparse.arrays(name)
        return learned

    def recall(self, context: Context, k: int) -> Candidates:
        past, owners = context.past, Sparse.named("owners", self.learned)
        themselves = Sparse.of(np.arange(len(context) + 1), context.requests.users)
        similar = spread(self.profile(context), owners, len(past.users), self.neighbours, themselves)
        items = Sparse.named("items", self.learned)
        return Candidates(*spread(similar, items, len(past.items), k, context.excluded))
