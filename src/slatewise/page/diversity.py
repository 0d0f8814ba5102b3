"""Re-rankers that trade relevance for variety."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array, Floats, Ints, compiled
from slatewise.core.candidates import Candidates
from slatewise.core.errors import unknown
from slatewise.features.context import Context
from slatewise.features.likeness import likenesses, usual_columns
from slatewise.features.past import Past
from slatewise.features.updates import spelled
from slatewise.page.composer import Reranker

OWN_PART = 0.05  # of an item is like no other, so that equal items can still be ordered once each kind has had a turn


@compiled
def greedy(relevance: Floats, likeness: Floats, diversity: float, by_volume: bool) -> Ints:
    """Each item's place. The next is the best in relevance less its likeness to the nearest before it; or, `by_volume`,
    plus the log of what it adds to their determinant, which a growing Cholesky factor gives (Chen et al., 2018)."""
    count = len(relevance)
    places, factor = np.full(count, -1), np.zeros((count, count))
    novelty, residuals = np.zeros(count), np.ones(count)
    for place in range(count):
        best = np.argmax(np.where(places < 0, (1 - diversity) * relevance + diversity * novelty, -np.inf))
        places[best] = place
        for item in np.flatnonzero(places < 0):
            if by_volume:
                along = (1 - OWN_PART) * likeness[best, item]
                for earlier in range(place):
                    along -= factor[best, earlier] * factor[item, earlier]
                factor[item, place] = along / np.sqrt(residuals[best])
                residuals[item] = max(residuals[item] - factor[item, place] ** 2, 1e-9)
                novelty[item] = np.log(residuals[item])
            else:
                novelty[item] = min(novelty[item] if place else 1, -likeness[best, item])
    return places


class Diverse(Reranker):
    needs: ClassVar[tuple[str, ...]] = ("item attributes",)
    by_volume: ClassVar[bool]

    diversity: float = Field(0.3, ge=0, lt=1, description="Its weight against relevance; 0 keeps the order.")
    by: list[str] | None = Field(None, min_length=1, description="The item columns in which items should differ.")

    def columns(self, past: Past) -> list[str]:
        usable = dict.fromkeys(
            [*past.vectors, *(n for n, own in past.item_attributes.items() if not own.domain.numeric)]
        )
        for name in (name for name in self.by or () if spelled(name, usable) not in usable):
            raise unknown("item column of categories, tags, text or vectors", name, usable)
        return [spelled(name, usable) for name in self.by] if self.by else usual_columns(past)

    def lacks(self, past: Past) -> str | None:
        return None if self.columns(past) else "an item table with categories, tags, text or vectors"

    def fit(self, past: Past) -> dict[str, Array]:
        return {"columns": np.array(self.columns(past))}

    def priorities(self, context: Context, head: Candidates, k: int) -> Array:
        """Relevance is a score's share of the list's largest, since a value has no unit."""
        each = zip(
            np.split(head.scores, head.offsets[1:-1]),
            likenesses(context, head, self.learned["columns"].tolist()),
            strict=True,
        )
        places = [
            greedy(
                scores / (np.abs(scores).max(initial=0) + np.float32(1e-30)),
                likeness,
                float(self.diversity),
                self.by_volume,
            )
            for scores, likeness in each
        ]
        return -np.concatenate(places)


class Mmr(Diverse):
    """Maximal marginal relevance: each item is charged its likeness to the nearest one before it."""

    name = "mmr"
    paper = "Carbonell and Goldstein, 1998"
    by_volume = False


class Dpp(Diverse):
    """A determinantal point process: each item is credited with what it adds to the volume of those before it."""

    name = "dpp"
    paper = "Chen, Zhang and Zhou, 2018"
    by_volume = True
