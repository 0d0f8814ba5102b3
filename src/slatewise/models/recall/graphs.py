"""Training the channels that learn from the graph of items chosen close together."""

import numpy as np
import torch
from torch import Tensor

from slatewise.core.arrays import Arrays, Codes, Ints, lookup
from slatewise.core.candidates import Candidates
from slatewise.core.dense import unit
from slatewise.core.ragged import Sparse, identity, lengths_of, offsets_of, spans
from slatewise.features.past import Past
from slatewise.models.recall.catalogue import Catalogue, for_folding
from slatewise.models.recall.choices import Choices, weighed
from slatewise.models.recall.contrast import Compared, Contrast, Lists
from slatewise.nn.node2vec import Walker, co_clicks, node2vec
from slatewise.nn.recall.graphs import Hop, Sage
from slatewise.nn.recall.scores import against
from slatewise.nn.trainer import CHECKS, Lookup, seeded
from slatewise.recall.learnt.folded import GraphSage, Node2vec, PinSage
from slatewise.recall.spreading import spread

WALKS, STEPS = 80, 3  # from each item, to find those that it visits most
VISITED = 100  # that are kept. The later half are its hard negatives.
ISOLATION = 0.1  # of the time, an item is learnt from without its neighbours, as a new one is served


def walked(stage: Node2vec, past: Past) -> Arrays:
    events = past.engagements()
    graph = co_clicks(events, len(past.items), weighed(stage.value, past, events)[0])
    if not len(items := np.flatnonzero(lengths_of(graph.offsets)).astype(np.int32)):
        return {}
    vectors = unit(node2vec(graph, stage.width, stage.p, stage.q, np.random.default_rng(stage.seed))[items])
    return for_folding({"items": items, "events": vectors, "vectors": vectors}, past)


def most_visited(walker: Walker) -> Sparse:
    """For each node, the others that short walks from it visit most, with their visits."""
    linked, parts = lengths_of(walker.graph.offsets) > 0, []
    for nodes in np.array_split(np.arange(len(linked)), 1 + len(linked) // 4_096):
        paths = walker.walks(nodes[linked[nodes]].repeat(WALKS), 1 + STEPS)[:, 1:]
        visits = Sparse.of(offsets_of(linked[nodes] * WALKS * STEPS), paths.ravel())
        parts.append(
            spread(visits, identity(len(linked)), len(linked), VISITED, Sparse.of(np.arange(len(nodes) + 1), nodes))
        )
    return Sparse.joined(parts)


class Convolving(Contrast):
    """GraphSAGE pairs an item with one that a walk from it reaches, and PinSage with the one chosen before it."""

    stage: GraphSage
    network: Sage

    def __init__(self, stage: GraphSage, past: Past, chosen: Choices) -> None:
        counts = chosen.counts(len(past.items))
        self.catalogue, self.rounds = Catalogue(stage, past, counts), 0
        super().__init__(stage, chosen, counts, self.catalogue.network, self.catalogue.table)
        self.link(chosen.weights * ~chosen.held)

    def link(self, weights: np.ndarray) -> None:
        self.walker = Walker(co_clicks(self.chosen.events, len(self.catalogue.known), weights), self.random)
        self.linked = lengths_of(self.walker.graph.offsets) > 0
        self.visited = most_visited(self.walker) if isinstance(self.stage, PinSage) else None

    def _neighbours(self, nodes: Codes, count: int, random: np.random.Generator) -> Sparse:
        linked = self.linked[nodes] & (random.random(len(nodes)) >= ISOLATION * self.network.training)
        if self.visited is None:
            self.walker.random = random
            ends = self.walker.walks(nodes[linked].repeat(count), 2)[:, 1]
            return Sparse.of(offsets_of(linked * count), ends, np.full(len(ends), 1 / count))
        starts = self.visited.offsets[nodes]
        offsets, places = spans(starts, starts + linked * np.minimum(self.visited.offsets[nodes + 1] - starts, count))
        near = Candidates(offsets, self.visited.indices[places], self.visited.values[places])
        return Sparse.of(offsets, near.items, near.scores / np.bincount(near.owners, near.scores)[near.owners])

    def embedded(self, nodes: Codes) -> tuple[Tensor, Lookup]:
        """Of distinct items. Each node that a layer needs is worked out once."""
        hops, training = [], self.network.training
        for count in self.stage.neighbours:
            near = self._neighbours(
                nodes, count if training else 4 * count, self.random if training else np.random.default_rng(0)
            )
            needed = np.zeros(len(self.linked), np.bool_)
            needed[nodes] = needed[near.indices] = True
            places = needed.cumsum() - 1
            hops.append(
                Hop(torch.from_numpy(places[nodes]), Sparse.of(near.offsets, places[near.indices], near.values))
            )
            nodes = np.flatnonzero(needed).astype(np.int32)
        fields, lookup = self.catalogue.fields(nodes)
        return self.network.convolved(fields, hops[::-1]), lookup

    def _anchors(self, rows: Ints) -> Codes:
        events = self.chosen.events
        anchors = events.items[self.chosen.moments[rows] - 1]
        if self.visited is None and self.network.training:
            walking = np.flatnonzero(self.linked[events.items[rows]])
            paths = self.walker.walks(events.items[rows[walking]], 3)
            anchors[walking] = paths[np.arange(len(walking)), self.random.integers(1, 3, len(walking))]
        return anchors

    def run(self, data: Lists, order: Ints, batch_size: int) -> None:
        super().run(data, order, batch_size)
        self.rounds += 1

    def own_negatives(self, rows: Ints, targets: Codes) -> Codes:
        if not (self.visited and isinstance(self.stage, PinSage)):
            return super().own_negatives(rows, targets)
        anchors, count = self._anchors(rows)[:, None], min(self.rounds // CHECKS, self.stage.hard)
        places = self.visited.offsets[anchors] + self.random.integers(VISITED // 2, VISITED, (len(rows), count))
        hard = lookup(self.visited.indices, np.where(places < self.visited.offsets[anchors + 1], places, -1), -1)
        return np.where(hard < 0, targets[:, None], hard)

    def compared(self, lists: Lists, items: Codes, shared: int) -> Compared:
        distinct, places = np.unique(np.append(items, self._anchors(lists.rows)), return_inverse=True)
        vectors, lookup = self.embedded(distinct)
        asking = vectors.index_select(0, torch.from_numpy(places[len(items) :])) / self.stage.temperature
        return Compared(against(asking, vectors, places[: len(items)], shared), [lookup])


def convolved(stage: GraphSage, past: Past) -> Arrays:
    chosen = Choices.of(stage, past)
    lessons, held = (np.flatnonzero(part & (chosen.moments > chosen.firsts)) for part in (chosen.learning, chosen.held))
    if not len(lessons):
        return {}
    with seeded(stage.seed):
        trainer = Convolving(stage, past, chosen)
        trainer.learn(Lists.singly(lessons), Lists.singly(held))
    trainer.link(chosen.weights)

    def embed(items: Codes) -> tuple[Tensor, Tensor]:
        vectors = trainer.embedded(items)[0]
        return vectors, vectors

    return for_folding(trainer.catalogue.stored(embed), past)
