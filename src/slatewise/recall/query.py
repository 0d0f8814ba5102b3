"""Items whose words match the query's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from slatewise.core.arrays import Array, Arrays, Codes, Floats, Ints, found_in
from slatewise.core.ragged import Sparse, lengths_of, owners_of
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.text import terms
from slatewise.recall.search import Search, documents


class Postings(NamedTuple):
    keys: Ints  # of the terms, sorted
    holders: Sparse  # for each term, its items and what it adds to their scores

    def scores(self, queries: Sequence[Ints], width: int, all_words: bool) -> Floats:
        asked = Sparse.from_rows([found_in(self.keys, query) for query in queries])
        hits = self.holders.rows(asked.indices)
        cells = owners_of(asked.offsets)[owners_of(hits.offsets)] * width + hits.indices
        scores = np.bincount(cells, hits.values, len(queries) * width).astype(np.float32).reshape(-1, width)
        if all_words:
            scores *= np.bincount(cells, minlength=scores.size).reshape(-1, width) == lengths_of(asked.offsets)[:, None]
        return scores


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
    all_words: bool = Field(False, description="Whether a match must hold every word; it must beside dssm.")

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
        return {"keys": keys, "sizes": sizes, "fitted": np.array([past.now]), **holders.arrays("holders")}

    def matches(self, context: Context, rows: Ints) -> Floats:
        queries, width = [np.unique(terms(context.queries[row])) for row in rows], len(context.past.items)
        scores = self._postings.scores(queries, width, self.all_words)
        items, late = self.unfitted(context.past, self._late)
        if len(items):
            scores[:, items] = late.scores(queries, len(items), self.all_words)
        return scores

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
