"""What the built-in arrangers have in common."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array, Ints
from slatewise.core.candidates import COMPLETE, Candidates
from slatewise.core.stages import Arranger
from slatewise.features.context import Context


class Composer(Arranger):
    """An arranger that is told the page's length, and may change scores or add columns."""

    @abstractmethod
    def lay_out(self, context: Context, candidates: Candidates, k: int) -> Candidates: ...

    def arrange(self, context: Context, candidates: Candidates) -> Ints:
        numbered = candidates.scored({"row": np.arange(len(candidates))})
        return self.lay_out(context, numbered, int(candidates.lengths.max(initial=1))).columns["row"]


class Reranker(Composer):
    """Reorders the first candidates of each list. The rest follow as they were."""

    stage = "rerank"
    rescores: ClassVar[bool] = False  # whether its priorities are scores, which later stages should go by

    top: int = Field(50, ge=2, le=1_000, description="How many candidates it reorders.")

    @abstractmethod
    def priorities(self, context: Context, head: Candidates, k: int) -> Array:
        """The highest goes first."""

    def lay_out(self, context: Context, candidates: Candidates, k: int) -> Candidates:
        if not (ahead := candidates.places < self.top).any():
            return candidates
        priorities = np.zeros(len(candidates))
        priorities[ahead] = self.priorities(context, candidates.where(ahead), k)
        if not np.isfinite(priorities).all():
            raise ValueError(f"{self.title} gave a priority that is not a finite number")
        if self.rescores:
            candidates = candidates.scored({"score": np.where(ahead, priorities, candidates.scores)})
        partial = ~candidates.columns.get(COMPLETE, np.ones(len(candidates), np.bool_))
        return candidates.take(candidates.offsets, np.lexsort([-priorities, ~ahead, partial, candidates.owners]))
