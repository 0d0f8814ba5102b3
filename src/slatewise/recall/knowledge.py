"""The knowledge graph, and the channel that follows its edges."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from slatewise.core.arrays import Array, Arrays, as_codes
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, grouped, lengths_of, owners_of
from slatewise.core.stages import Source
from slatewise.data import names
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.learnt.base import item_columns
from slatewise.recall.personal import Personal
from slatewise.recall.spreading import spread

LONGEST = 1_000  # edges kept for a node
FRONT = 100  # nodes that each hop goes on from


class Knowing(Source):
    needs: ClassVar[tuple[str, ...]] = ("triples or item attributes",)

    attributes: list[str] | None = Field(
        None, description="The item columns that make edges; by default, categories and tags if there are no triples."
    )

    def _linking(self, past: Past) -> list[str]:
        given = [] if self.attributes is None and len(past.triples) else self.attributes
        return item_columns(past, given, "category", "tags")

    def lacks(self, past: Past) -> str | None:
        bare = not (len(past.triples) or self._linking(past))
        return "a knowledge graph given with --triples, or an item table with categories or tags" if bare else None

    def edges(self, past: Past) -> Sparse:
        """Each node's tails, with their relations as the values. Items keep their codes, and other nodes follow.

        Relation `r` runs backwards as `r + 1`. A node that is no item and has one edge links nothing, and is left out.
        """
        items, count, parts = past.catalogue(), len(past.items), [past.triples.astype(np.int64)]
        nodes, relations = past.triples[:, ::2].max(initial=count - 1) + 1, past.triples[:, 1].max(initial=-1) + 1
        for relation, name in enumerate(self._linking(past), relations):
            domain = past.item_attributes[name].domain
            own = domain.members().rows(as_codes(past.item_values(name, items)))
            linked = past.items.codes(domain.tokens.names) if names.plain(name) in names.LINKS else -1
            tails = np.where(linked >= 0, linked, nodes + np.arange(len(domain.tokens)))[own.indices]
            parts.append(np.stack([items[owners_of(own.offsets)], np.full(len(tails), relation), tails], axis=1))
            nodes += len(domain.tokens)
        triples, exists = np.concatenate(parts), np.arange(nodes) >= count
        exists[items] = True
        triples = triples[exists[triples[:, ::2]].all(axis=1)]
        kept = (np.bincount(triples[:, ::2].ravel(), minlength=nodes) > 1) | (np.arange(nodes) < count)
        firsts, kinds, seconds = triples[kept[triples[:, ::2]].all(axis=1)].T
        heads, tails = ((kept.cumsum() - 1)[np.concatenate(ends)] for ends in ([firsts, seconds], [seconds, firsts]))
        order = heads.argsort(kind="stable")
        return Sparse.of(grouped(heads, int(kept.sum())), tails[order], np.append(2 * kinds, 2 * kinds + 1)[order])


class KgExpand(Knowing, Personal):
    """The items a few edges from the user's in the knowledge graph. A link that few items share counts more."""

    name = "kg-expand"
    usual = False

    hops: int = Field(2, ge=1, le=4, description="Two reach the items that share an entity with the user's.")
    damping: float = Field(0.5, ge=0, le=1, description="The power of a node's edges that its weight is divided by.")
    popularity: float = Field(0.5, ge=0, le=4, description="The power of an item's count in its score.")

    def choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        return {"hops": (2, 4), **super().choices(past)}

    def fit_choices(self, past: Past) -> Mapping[str, tuple[Any, ...]]:
        return {"popularity": (0.25, 0.5, 1, 2), "damping": (0.25, 0.5, 1)}

    def fit(self, past: Past) -> Arrays:
        edges, count = self.edges(past), len(past.items)
        chosen = past.tally("engaged", np.full(count, past.now), {"item": np.arange(count, dtype=np.int32)})[:, 3]
        leads, degrees = ((1 + chosen) / (1 + chosen.mean())) ** self.popularity, lengths_of(edges.offsets)
        weights = degrees[owners_of(edges.offsets)] ** -float(self.damping)
        matrix = csr_array((weights, edges.indices, edges.offsets), (len(degrees), len(degrees)))
        matrix.sum_duplicates()
        learned: Arrays = {"sizes": np.array([count, len(degrees)])}
        for name, own in (("onward", matrix), ("arriving", matrix[:, :count] * leads[None, :])):
            learned |= Candidates(*Sparse.from_scipy(own)).best(LONGEST).sparse.arrays(name)
        return learned

    def recall(self, context: Context, k: int) -> Candidates:
        (count, nodes), profile = self.learned["sizes"].tolist(), self.profile(context)
        front = reached = Candidates(*profile).where(profile.indices < count).sparse  # later codes mean other nodes
        for _ in range(self.hops - 1):
            front = _shares(spread(front, Sparse.named("onward", self.learned), nodes, FRONT), front)
            reached = reached.beside(front)
        return Candidates(*spread(reached, Sparse.named("arriving", self.learned), count, k, context.excluded))


def _shares(front: Sparse, before: Sparse) -> Sparse:
    """Scaled so that each hop weighs half as much as the one before."""

    def totals(lists: Sparse) -> Array:
        return np.bincount(owners_of(lists.offsets), lists.values, len(lists.offsets) - 1)

    scales = totals(before) / (2 * totals(front) + 1e-30)
    return Sparse.of(front.offsets, front.indices, front.values * scales[owners_of(front.offsets)])
