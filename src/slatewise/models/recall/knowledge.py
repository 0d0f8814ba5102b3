"""Training the channels that learn from a knowledge graph."""

import numpy as np
import torch
from torch import Tensor

from slatewise.core.arrays import Arrays, Codes, Ints, Mask
from slatewise.core.ragged import Sparse, grouped, lengths_of, owners_of, places_of
from slatewise.features.past import Past
from slatewise.models.recall.catalogue import for_folding
from slatewise.models.recall.choices import Choices
from slatewise.models.recall.contrast import Compared, Contrast, Lists
from slatewise.models.recall.towers import lists_of
from slatewise.nn.bags import read
from slatewise.nn.behaviour.encoder import Tensors, picked
from slatewise.nn.embedding import Table
from slatewise.nn.export import export
from slatewise.nn.recall import knowledge as networks
from slatewise.nn.recall.scores import against
from slatewise.nn.trainer import seeded
from slatewise.rank.history.recalled import padded
from slatewise.recall.learnt.folded import Kgat
from slatewise.recall.learnt.ripplenet import RippleNet, ripples

LINKED = 50  # of a user's latest choices are edges
TRIPLES = 1_024  # in a batch
RUN = 4  # choices in a row, which share the ripples from before the first


class Propagating(Contrast):
    """Nodes are the items, the other entities, and then the users. Each step takes both of KGAT's losses."""

    stage: Kgat
    network: networks.Kgat
    patience = 60

    def __init__(self, stage: Kgat, past: Past, chosen: Choices) -> None:
        self.knowledge, events, random = stage.edges(past), chosen.events, np.random.default_rng(stage.seed)
        self.users = len(self.knowledge.offsets) - 2 + (events.lengths > 0).cumsum()[events.owners]
        self.nodes = np.arange(self.users[-1] + 1, dtype=np.int32)
        network = networks.Kgat(int(self.knowledge.values.max(initial=-1)) + 3, stage.width, stage.hidden)
        super().__init__(
            stage, chosen, chosen.counts(len(past.items)), network, Table(len(self.nodes), stage.width, 0, random, 0.1)
        )
        self.link(chosen.learning)

    def link(self, part: Mask) -> None:
        events, known = self.chosen.events, self.knowledge
        rows = np.flatnonzero(part & (events.lengths[events.owners] - events.places <= LINKED))
        users, items, chose = self.users[rows], events.items[rows], np.full(len(rows), len(self.network.relations) - 2)
        self.heads = np.concatenate([owners_of(known.offsets), users, items])
        order = self.heads.argsort(kind="stable")
        tails = np.concatenate([known.indices, items, users])
        relations = np.concatenate([known.values, chose, chose + 1])
        self.edges = Sparse.of(grouped(self.heads, len(self.nodes)), tails[order], relations[order])
        self.heads = self.heads[order]
        self._attend()

    def _attend(self) -> None:
        self.weighted = self.network.attention(torch.from_numpy(self.table.weights), self.edges)

    def run(self, data: Lists, order: Ints, batch_size: int) -> None:
        super().run(data, order, batch_size)
        self._attend()

    def compared(self, lists: Lists, items: Codes, shared: int) -> Compared:
        (nodes, lookup), network, count = read(self.table, self.nodes), self.network, len(lists.rows)
        distinct, places = np.unique(np.append(items, self.users[lists.rows]), return_inverse=True)
        vectors = network.joined(network(nodes, self.weighted), torch.from_numpy(distinct))
        scores = against(picked(vectors, torch.from_numpy(places[-count:])), vectors, places[:-count], shared)
        edges = self.random.integers(len(self.heads), size=TRIPLES)
        ends = np.stack([self.heads[edges], self.edges.indices[edges], self.random.choice(self.nodes, TRIPLES)])
        heads, tails, others = picked(nodes, torch.from_numpy(ends))
        extra = network.translation_loss(heads, torch.from_numpy(self.edges.values[edges]).long(), tails, others)
        squares = vectors[:, : self.stage.width].square().sum() / count
        return Compared(scores, [lookup], self.stage.translation * extra + self.stage.regularisation * squares)


def kgat(stage: Kgat, past: Past) -> Arrays:
    chosen = Choices.of(stage, past)
    if not chosen.learning.any():
        return {}
    with seeded(stage.seed):
        trainer = Propagating(stage, past, chosen)
        trainer.learn(*(Lists.singly(np.flatnonzero(part)) for part in (chosen.learning, chosen.held)))
    trainer.link(chosen.learning | chosen.held)
    linked = lengths_of(trainer.edges.offsets)[: len(past.items)] > 0
    items = np.flatnonzero(linked | (chosen.counts(len(past.items)) > 0))
    with torch.no_grad():
        layers = trainer.network(torch.from_numpy(trainer.table.weights), trainer.weighted)
        vectors = trainer.network.joined(layers, torch.from_numpy(items)).numpy()
    return for_folding({"items": items.astype(np.int32), "events": vectors, "vectors": vectors}, past)


class Rippling(Contrast):
    stage: RippleNet
    network: networks.RippleNet
    judged = 300

    def __init__(self, stage: RippleNet, past: Past, chosen: Choices, edges: Sparse) -> None:
        self.edges, network = edges, networks.RippleNet(int(edges.values.max()) + 1, stage.width)
        table = Table(len(edges.offsets) - 1, stage.width, 0, np.random.default_rng(stage.seed), 0.1)
        super().__init__(stage, chosen, chosen.counts(len(past.items)), network, table)

    def compared(self, lists: Lists, items: Codes, shared: int) -> Compared:
        chosen, stage, firsts, count = self.chosen, self.stage, lists.rows[lists.offsets[:-1]], len(lists.rows)
        stops, salt = chosen.moments[firsts], int(self.random.integers(1 << 20)) * self.network.training
        seeds = np.maximum(stops - stage.length, chosen.firsts[firsts]), stops, chosen.events.items
        heads, kinds, tails = ripples(*seeds, *self.edges, stage.hops, stage.size, salt)
        grid = padded(lists.offsets[:-1], lists.offsets[1:])[0]
        wanted = [heads, tails, np.hstack([items[grid], np.tile(items[count:], (len(grid), 1))])]
        needed = np.zeros(len(self.table.weights), np.bool_)
        for rows in wanted:
            needed[rows] = True
        (vectors, lookup), places = read(self.table, np.flatnonzero(needed).astype(np.int32)), needed.cumsum() - 1
        near, far, candidates = (picked(vectors, torch.from_numpy(places[rows])) for rows in wanted)
        keys = self.network.keys(near, relations := torch.from_numpy(kinds).long())
        own, others = self.network(keys, relations, far, candidates).split([grid.shape[1], shared], dim=1)
        owners = torch.from_numpy(owners_of(lists.offsets))
        scores = torch.cat([own[owners, places_of(lists.offsets), None], others.index_select(0, owners)], dim=1)
        return Compared(scores, [lookup], stage.reconstruction * self.network.reconstruction_loss(keys, relations, far))


def ripplenet(stage: RippleNet, past: Past) -> Arrays:
    chosen, edges = Choices.of(stage, past), stage.edges(past)
    informed = chosen.moments > chosen.firsts
    if not ((chosen.learning & informed).any() and len(edges.indices)):
        return {}
    with seeded(stage.seed):
        trainer = Rippling(stage, past, chosen, edges)
        trainer.learn(*(lists_of(chosen, part & informed, RUN) for part in (chosen.learning, chosen.held)))
    network, triples = trainer.network, torch.zeros(0, stage.hops, stage.size, stage.width)

    def scores(inputs: Tensors) -> Tensor:
        keys = network.keys(inputs["heads"], inputs["relations"])
        return network.forward(keys, inputs["relations"], inputs["tails"], inputs["candidates"])

    like = {"heads": triples, "tails": triples, "relations": triples[..., 0].long(), "candidates": triples[:, 0]}
    axes = dict.fromkeys(like, ("requests",)) | {"candidates": ("requests", "candidates")}
    return {"graph": export(network, scores, like, axes), "table": trainer.table.weights, **edges.arrays("edges")}
