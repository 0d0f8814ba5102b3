"""Items whose words match the query's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from slatewise.core.arrays import Array, Arrays, Codes, Floats, Ints, Mask, found_in
from slatewise.core.ragged import Sparse, lengths_of, owners_of
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.text import terms
from slatewise.recall.search import Matches, Search, documents


class Postings(NamedTuple):
    keys: Ints  # of the terms, sorted
    holders: Sparse  # for each term, its items and what it adds to their scores

    def matches(self, queries: Sequence[Ints], width: int) -> tuple[Floats, Mask]:
        asked = Sparse.from_rows([found_in(self.keys, query) for query in queries])
        hits = self.holders.rows(asked.indices)
        cells = owners_of(asked.offsets)[owners_of(hits.offsets)] * width + hits.indices
        scores, held = (
            np.bincount(cells, each, len(queries) * width).reshape(-1, width) for each in (hits.values, None)
        )
        return scores.astype(np.float32), held == lengths_of(asked.offsets)[:, None]


def _numbered(texts: list[str]) -> tuple[Ints, Sparse]:
    """The distinct terms, and each text as places among them."""
    lists = [terms(text) for text in texts]
    keys = np.unique(np.concatenate([np.zeros(0, np.int64), *lists]))
    return keys, Sparse.from_rows([keys.searchsorted(own) for own in lists])


class Bm25(Search):
    """BM25 over items' titles, tags and categories, in any script."""

    name = "query"
    paper = "Robertson and Zaragoza, 2009"

    k1: float = Field(1.2, ge=0, description="How long a repeated word goes on adding to the score.")
    b: float = Field(0.75, ge=0, le=1, description="How far long descriptions are discounted.")
    cut: float = Field(0.5, ge=0, lt=1)
    popularity: float = Field(1, ge=0, description="The most chosen item's score is multiplied by one plus this.")

    def fit(self, past: Past) -> Arrays:
        from bm25s import BM25

        items = past.catalogue()
        keys, texts = _numbered(documents(past, items))
        holders = Sparse.empty(0)
        if len(keys):
            lists = [own.tolist() for own in np.split(texts.indices, texts.offsets[1:-1])]
            index = BM25(self.k1, self.b, method="lucene").build_index_from_ids(list(range(len(keys))), lists, False)
            holders = Sparse.of(index["indptr"], items[index["indices"]], index["data"])
        sizes = np.array([len(items), len(texts.indices)])
        everything = np.arange(len(past.items), dtype=np.int32)
        chosen = np.log1p(past.tally("engaged", np.full(len(everything), past.now), {"item": everything})[:, 3])
        leads = 1 + np.float32(self.popularity) * chosen / max(chosen.max(initial=0), 1)
        return {
            "keys": keys,
            "leads": leads,
            "sizes": sizes,
            "fitted": np.array([past.now]),
            **holders.arrays("holders"),
        }

    def matches(self, context: Context, rows: Ints) -> Matches:
        queries, leads = [np.unique(terms(context.queries[row])) for row in rows], self.learned["leads"]
        scores, complete = self._postings.matches(queries, len(context.past.items))
        items, late = self.unfitted(context.past, self._late)
        if len(items):
            scores[:, items], complete[:, items] = late.matches(queries, len(items))
        scores[:, : len(leads)] *= leads
        return Matches(scores, complete)

    @property
    def _postings(self) -> Postings:
        return Postings(self.learned["keys"], Sparse.named("holders", self.learned))

    def _late(self, items: Codes, texts: list[str]) -> tuple[Codes, Postings]:
        """The library cannot add to an index, so later items are weighed here, on the fitted index's scale."""
        (keys, numbered), (count, length), fitted = _numbered(texts), self.learned["sizes"], self._postings
        counts = csr_array((numbered.values, (numbered.indices, owners_of(numbered.offsets))), (len(keys), len(items)))
        held = Sparse.from_scipy(counts)
        places = found_in(fitted.keys, keys)
        holders: Array = np.where(places < 0, 0, fitted.holders.offsets[places + 1] - fitted.holders.offsets[places])
        rarity = np.log1p((count - holders + 0.5) / (holders + 0.5))[owners_of(held.offsets)]
        verbosity = lengths_of(numbered.offsets)[held.indices] * max(count, 1) / max(length, 1)
        weights = rarity * held.values / (held.values + self.k1 * (1 - self.b + self.b * verbosity))
        return items, Postings(keys, Sparse.of(held.offsets, held.indices, weights))
