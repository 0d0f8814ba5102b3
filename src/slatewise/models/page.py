"""Networks behind layouts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import nn
from torch.nn.functional import cross_entropy

from slatewise.core.arrays import Array, Arrays, Codes, Floats, Ints, as_codes, lookup, nested
from slatewise.core.batches import in_batches
from slatewise.core.candidates import Candidates
from slatewise.core.dense import unit
from slatewise.core.ragged import Sparse, grouped, owners_of
from slatewise.data import names
from slatewise.features.content_types import type_count, types_of
from slatewise.features.context import Context
from slatewise.features.pages import MixedPages, mixed_pages
from slatewise.features.past import Past
from slatewise.features.responses import SLOTS
from slatewise.features.text import terms
from slatewise.nn.blocks import layers
from slatewise.nn.embedding import Table
from slatewise.nn.export import dense_arrays
from slatewise.nn.node2vec import node2vec, undirected
from slatewise.nn.trainer import Loss, Trainer, seeded
from slatewise.page.pmdnn import Pmdnn

GRAPH_SHARE = 0.4  # of the clicks make the graph; the later ones teach the network, which must not find them there
MOST_CLICKS = 500_000
BATCH = 256
DROPOUT = 0.2


class ClickedSlots(NamedTuple):
    inputs: Floats  # [clicks, inputs]
    exposure: Floats  # [clicks, types]: the log of how often the old system showed each type in such a slot
    types: Ints

    def take(self, rows: Ints) -> "ClickedSlots":
        return ClickedSlots(self.inputs[rows], self.exposure[rows], self.types[rows])


class TypeChoice(Trainer[ClickedSlots]):
    """Cross-entropy on the clicked type.

    A type is clicked more where it was shown more. The paper ignores that, and so would copy the old system's
    template. Here exposure is added to the logits in training, which leaves the network to explain the rest.
    """

    def size(self, data: ClickedSlots) -> int:
        return len(data.types)

    def losses(self, data: ClickedSlots, order: Ints, batch_size: int) -> Iterator[Loss]:
        for batch in np.array_split(order, -(-len(order) // batch_size)):
            inputs, exposure, types = map(torch.from_numpy, data.take(batch))
            yield Loss(cross_entropy(self.forward(inputs) + exposure, types), len(batch))


def pmdnn(stage: Pmdnn, past: Past) -> Arrays:
    pages, kinds = mixed_pages(past), type_count(past)
    clicks = np.flatnonzero(pages.clicked)
    times = pages.requests.times[pages.owners[clicks]]
    cut = int(times[int(GRAPH_SHARE * len(times))]) if len(times) else past.now
    clicks, earlier = clicks[times >= cut][-MOST_CLICKS:], past.until(cut)

    learned = _scenes_apart(past, pages) | {"displayed": np.bincount(pages.types, minlength=kinds) > 0}
    learned |= _graph(stage.changed(learned=learned), earlier) | _related_types(earlier)
    reading = stage.changed(learned=learned)

    def inputs(rows: Ints) -> Floats:
        vectors, opening = reading.inputs(Context(past, pages.requests.take(pages.owners[clicks[rows]])))
        return reading.joined(vectors, pages.previous[clicks[rows]], opening)

    data = np.concatenate(in_batches(inputs, len(clicks), size=4_096)), _exposure(pages, kinds)[clicks]
    examples = ClickedSlots(*data, pages.types[clicks].astype(np.int64))
    with seeded(0):
        first = nn.Linear(examples.inputs.shape[1], stage.hidden[0])
        network = nn.Sequential(first, layers([*stage.hidden, kinds], nn.ReLU, DROPOUT))
        trainer = TypeChoice(network, Table(0, 0, 0, np.random.default_rng(0)), stage.learning_rate)
        trainer.fit_holding_out(examples.take, len(clicks), stage.epochs, BATCH)
    return learned | _related_types(past) | nested("layers", dense_arrays(network))


def _exposure(pages: MixedPages, kinds: int) -> Floats:
    """For each slot of the pages, the log share of each type among slots with its number and previous type."""
    cells = np.minimum(pages.slots, SLOTS - 1) * (kinds + 1) + pages.previous + 1
    counts = np.bincount(cells * kinds + pages.types, minlength=SLOTS * (kinds + 1) * kinds).reshape(-1, kinds) + 1e-3
    return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)[cells])


def _scenes_apart(past: Past, pages: MixedPages) -> Arrays:
    """For each scene category, the values under which many pages were shown and none was mixed."""
    apart = {}
    for number, (name, domain) in enumerate(past.scene.items()):
        if domain.kind == "category":
            codes = as_codes(pages.requests.scene[name]) + 1
            shown, mixed = (
                np.bincount(some, minlength=len(domain.values) + 1) for some in (codes, codes[pages.owners])
            )
            apart[f"apart/{number}"] = ((shown >= 20) & (mixed == 0))[1:]
    return apart


def _means(vectors: Floats, members: Array, groups: Array, count: int) -> Floats:
    totals = csr_array((np.ones(len(members)), (groups, members)), (count, len(vectors))) @ vectors
    return np.asarray(totals / np.bincount(groups, minlength=count).clip(1)[:, None], np.float32)


def _graph(stage: Pmdnn, past: Past) -> Arrays:
    """Vectors for users, queries and items, each linked to the others of its events; and for types and words."""
    everyone = np.arange(len(past.users), dtype=np.int32)
    events = past.history(everyone, np.full(len(everyone), past.now), "engaged", stage.history)
    starts = np.cumsum([0, len(past.users), len(past.items), len(past.queries)])
    usable = ~stage.elsewhere(past, events) | stage.cross_domain
    users, items, queries = events.owners[usable], starts[1] + events.items[usable], events["query"][usable]
    searched = queries >= 0
    asked = starts[2] + queries[searched]
    ends = np.stack([np.concatenate([users, users[searched], asked]), np.concatenate([items, asked, items[searched]])])
    nodes, ends = np.unique(ends, return_inverse=True)
    firsts, seconds = ends.reshape(2, -1)
    vectors = node2vec(undirected(firsts, seconds, len(nodes)), stage.width, stage.p, stage.q, np.random.default_rng(0))
    vectors = unit(vectors - vectors.sum(axis=0) / max(len(nodes), 1))
    rows = np.full(starts[-1], -1, np.int32)
    rows[nodes] = np.arange(len(nodes))
    user_rows, item_rows, query_rows = np.split(rows, starts[1:-1])

    placed, kinds = np.flatnonzero(item_rows >= 0).astype(np.int32), type_count(past)
    by_type = _means(vectors, item_rows[placed], types_of(past, placed), kinds)  # for items that are no node
    known = np.flatnonzero(query_rows >= 0)
    words = [terms(query) for query in past.queries.decode(known)]
    keys, numbers = np.unique(np.concatenate([np.zeros(0, np.int64), *words]), return_inverse=True)
    return {
        "nodes": np.concatenate([vectors, by_type]),
        "user rows": user_rows,
        "item rows": item_rows,
        "query rows": query_rows,
        "type rows": np.arange(len(nodes), len(nodes) + kinds, dtype=np.int32),
        "word keys": keys,
        "words": _means(vectors, query_rows[known].repeat([len(own) for own in words]), numbers, len(keys)),
    }


def _links(past: Past) -> tuple[Codes, Codes]:
    """Pairs of an item and another that it is about, from attributes such as "product" that hold item ids."""
    catalogue, pairs = past.catalogue(), [np.zeros((2, 0), np.int32)]
    for name, attribute in past.item_attributes.items():
        if names.plain(name) in names.LINKS and attribute.domain.kind != "text":
            values = past.item_values(name, catalogue)
            if attribute.domain.numeric:
                owners, subjects = catalogue, past.items.codes(f"{value:.0f}" for value in values)
            else:
                tokens = attribute.domain.members().rows(as_codes(values))
                owners = catalogue[owners_of(tokens.offsets)]
                subjects = past.items.codes(attribute.domain.tokens.names)[tokens.indices]
            pairs.append(np.stack([owners, subjects])[:, (subjects >= 0) & (subjects != owners)])
    content, products = np.concatenate(pairs, axis=1)
    return content, products


def _related_types(past: Past) -> Arrays:
    """For each product, the type of the most chosen content about it; and which types are products."""
    (content, products), kinds = _links(past), type_count(past)
    chosen = past.tally("engaged", np.full(len(content), past.now), {"item": content})[:, -1]
    order = products.argsort(kind="stable")
    best = Candidates(*Sparse.of(grouped(products, len(past.items)), content[order], chosen[order])).best(1)
    related = lookup(types_of(past, best.items), np.where(best.lengths > 0, best.offsets[:-1], -1), -1)
    browsed = np.bincount(types_of(past, products), minlength=kinds) > 0
    return {"related": related, "browsed": browsed if browsed.any() else ~browsed}
