"""RippleNet. Its user vector depends on the candidate, so it scores a shortlist rather than search an index."""

from functools import cached_property

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Arrays, Codes, Floats, Ints, compiled, nested, within
from slatewise.core.candidates import Candidates
from slatewise.core.graph import Graph
from slatewise.core.ragged import Sparse
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.recall.knowledge import KgExpand, Knowing
from slatewise.recall.learnt.base import Contrasted, LossName
from slatewise.recall.popular import Popular


@compiled
def ripples(
    starts: Ints,
    stops: Ints,
    seeds: Codes,
    offsets: Ints,
    tails: Codes,
    relations: Floats,
    hops: int,
    size: int,
    salt: int,
) -> Codes:
    """`[3, requests, hops, size]` heads, relations and tails, with -1 for none. Heads take turns, the latest first."""
    found = np.full((3, len(starts), hops, size), -1, np.int32)
    for request in range(len(starts)):
        heads = seeds[starts[request] : stops[request]][::-1].copy()
        for hop in range(hops):
            heads = heads[offsets[heads + 1] > offsets[heads]]
            if not len(heads):
                break
            for place in range(size):
                head = heads[place % len(heads)]
                lot = ((head + 7_919 * (place + size * hop) + salt) * 2_654_435_761 >> 11) & 0x7FFFFFFF
                edge = offsets[head] + lot % (offsets[head + 1] - offsets[head])
                found[0, request, hop, place], found[1, request, hop, place] = head, relations[edge]
                found[2, request, hop, place] = tails[edge]
            heads = found[2, request, hop].copy()
    return found


class RippleNet(Contrasted, Knowing):
    """Scores a shortlist by how each candidate answers to the triples that ripple out from the user's items."""

    name = "ripplenet"
    paper = "Wang et al., 2018"
    teacher = "slatewise.models.recall.knowledge:ripplenet"

    width: int = Field(16, ge=2, le=64)
    hops: int = Field(2, ge=1, le=4)
    size: int = Field(32, ge=1, le=256, description="The triples sampled for each hop.")
    length: int = Field(16, ge=1, le=256, description="How many of a user's latest items it starts from.")
    shortlist: int = Field(200, ge=1, le=5_000, description="Asked of kg-expand, and as many again of popular.")
    reconstruction: float = Field(0.01, ge=0, description="The weight of the loss on the triples themselves.")
    loss: LossName = "logistic"
    negatives: int = Field(32, ge=1, le=1_024)
    skew: float = Field(0, ge=0, le=1)
    learning_rate: float = Field(0.02, gt=0, le=1)

    def _finder(self, learned: Arrays) -> tuple[KgExpand, Popular]:
        expanding = KgExpand(attributes=self.attributes, learned=within("expanding", learned))
        return expanding, Popular(half_life_days=180, learned=within("popular", learned))

    def fit(self, past: Past) -> Arrays:
        if not (learned := super().fit(past)):
            return {}
        expanding, popular = self._finder({})
        return learned | nested("expanding", expanding.fit(past)) | nested("popular", popular.fit(past))

    @cached_property
    def _parts(self) -> tuple[Graph, tuple[KgExpand, Popular]]:
        return Graph(self.learned["graph"]), self._finder(self.learned)

    def recall(self, context: Context, k: int) -> Candidates:
        if not (self.learned and len(context)):
            return Candidates(*Sparse.empty(len(context)))
        (graph, finders), table, count = self._parts, self.learned["table"], self.learned["expanding/sizes"][0]
        first, second = (finder.recall(context, max(self.shortlist, k)).sparse for finder in finders)
        latest = context.latest("engaged", self.length)
        seeds, edges = Candidates(*latest.sparse).where(latest.items < count), Sparse.named("edges", self.learned)
        spans = seeds.offsets[:-1], seeds.offsets[1:], seeds.items
        heads, relations, tails = ripples(*spans, *edges, self.hops, self.size, 0)
        found = Candidates(*first.beside(second))
        found = found.where(found.last_of_each & (found.items < count) & (heads[:, 0, 0] >= 0)[found.owners])
        grid = np.zeros((len(context), found.lengths.max(initial=1)), np.int32)
        grid[found.owners, found.places] = found.items
        inputs = {"heads": table[heads], "tails": table[tails], "candidates": table[grid]}
        scores = graph(inputs | {"relations": relations.astype(np.int64)})
        return found.scored({"score": scores[found.owners, found.places]}).best(k)
