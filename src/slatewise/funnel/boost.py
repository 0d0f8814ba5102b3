"""Giving some items a lead."""

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse
from slatewise.core.requests import Requests
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.funnel.filters import Conditions, Where
from slatewise.page.composer import Reranker


class Boost(Reranker):
    """Multiplies the scores of the items that meet the conditions. A negative score is divided instead."""

    name = "boost"
    rescores = True

    top: int = Field(1_000, ge=2, le=1_000)
    where: Conditions = Field(min_length=1)
    factor: float = Field(gt=0, le=1e6, description="Below 1 it buries them.")

    def lacks(self, past: Past) -> str | None:
        """Conditions that do not fit the catalogue are refused here, rather than once training is over."""
        nobody = Context(past, Requests(np.zeros(0, np.int32), np.zeros(0, np.int64)))
        Where(conditions=self.where).keep(nobody, Candidates(*Sparse.empty(0)))
        return None

    def priorities(self, context: Context, head: Candidates, k: int) -> Array:
        met = Where(conditions=self.where).keep(context, head)
        return np.asarray(head.scores * self.factor ** (met * np.sign(head.scores, dtype=np.float64)))
