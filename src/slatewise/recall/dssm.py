"""Items whose meaning matches the query's, for this user."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from slatewise.core.arrays import Array, Codes, Floats, Ints, found_in, within
from slatewise.core.candidates import Candidates
from slatewise.core.dense import forward, products, unit, weighted_sums
from slatewise.core.ragged import Sparse, lengths_of, owners_of
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.text import trigrams
from slatewise.recall.search import Matches, Search
from slatewise.recall.spreading import spread

QUERY, TASTE, ITEM = range(3)  # each has its own rows of the first layer
LEAST_CLICKS = 200
FAMILIAR = 0.5  # of a query's trigrams must have been in logged queries, or it would be matched on noise
TASTE_TRIGRAMS = 64


def bags(keys: Ints, texts: Sequence[str]) -> Sparse:
    """Each text's known trigrams, as a vector of about unit length."""
    places = {text: found_in(keys, trigrams(text)) for text in set(texts)}
    lists = Candidates(*Sparse.from_rows([places[text] for text in texts]))
    weights = 1 / np.sqrt(lists.lengths[lists.owners])
    return lists.scored({"score": weights}).where(lists.items >= 0).sparse


class Dssm(Search):
    """Two towers over letter trigrams: one reads the query and the user's latest items, the other an item."""

    name = "dssm"
    needs = ("query", "item attributes", "logged queries")
    paper = "Huang et al., 2013"
    teacher = "slatewise.models.recall.dssm:dssm"

    hidden: Annotated[tuple[PositiveInt, ...], Field(min_length=2)] = (128, 128, 64)
    sharpness: float = Field(10, gt=0, le=40, description="What the cosine is multiplied by in the softmax.")
    negatives: int = Field(256, ge=1, description="Random items that each batch of clicks is told apart from.")
    history: int = Field(30, ge=0, description="The user's latest items that are read; 0 for no personalising.")
    epochs: int = Field(6, ge=1, description="The most; validation decides.")
    learning_rate: float = Field(0.003, gt=0)
    margin: float = Field(0.4, gt=0, description="A match's cosine with the query is within this of the best one.")

    def lacks(self, past: Past) -> str | None:
        few = np.count_nonzero(past.engagements()["query"] >= 0) < LEAST_CLICKS
        return f"a query column, with {LEAST_CLICKS} clicks or more under queries" if few else super().lacks(past)

    def tastes(self, past: Past, users: Codes, times: Ints) -> Sparse:
        """The trigrams that weigh most in each user's latest items, rare ones counting more."""
        latest, rarity = past.history(users, times, "engaged", self.history), self.learned["rarity"]
        shares = Sparse.of(latest.offsets, latest.items, 1 / (1 + latest.lengths[latest.owners]))
        return spread(shares, Sparse.named("telling", self.learned), len(rarity), TASTE_TRIGRAMS)

    def _summed(self, side: int, lists: Sparse) -> Array:
        return weighted_sums(*lists, self.learned["table"][side])

    def embed_items(self, texts: Sequence[str]) -> Floats:
        """An item with no known trigram gets a zero vector."""
        lists = bags(self.learned["keys"], texts)
        vectors = forward(within("item", self.learned), np.tanh(self._summed(ITEM, lists)), np.tanh)
        return np.asarray(unit(vectors) * (lengths_of(lists.offsets) > 0)[:, None])

    def embed_requests(self, queries: Sparse, tastes: Sparse) -> Floats:
        first = np.tanh(self._summed(QUERY, queries) + self._summed(TASTE, tastes))
        return unit(forward(within("request", self.learned), first, np.tanh))

    def _cosines(self, past: Past, asked: Floats) -> Floats:
        known = self.learned["vectors"]
        cosines = np.zeros((len(asked), len(past.items)), np.float32)
        cosines[:, : len(known)] = products(asked, known)
        items, vectors = self.unfitted(past, lambda items, texts: (items, self.embed_items(texts)))
        cosines[:, items] = products(asked, vectors)
        return cosines

    def matches(self, context: Context, rows: Ints) -> Matches:
        """The query alone says what matches, and the user only orders it: no taste makes a tent a dress."""
        past, requests = context.past, context.requests
        queries = bags(self.learned["keys"], [context.queries[row] for row in rows])
        tastes = self.tastes(past, requests.users[rows], requests.times[rows])
        asked = self.embed_requests(Sparse.joined([queries, queries]), Sparse.joined([Sparse.empty(len(rows)), tastes]))
        plain, personal = np.split(self._cosines(past, asked), 2)
        plain[plain == 0] = -np.inf  # items with no vector
        matching = plain > plain.max(axis=1, keepdims=True) - self.margin
        logged = queries.values**2 * self.learned["asked"][queries.indices]
        familiar = np.bincount(owners_of(queries.offsets), logged, len(rows)) >= FAMILIAR - 1e-3
        return Matches(np.asarray(np.exp(self.sharpness * (personal - 1)) * (matching & familiar[:, None]), np.float32))
