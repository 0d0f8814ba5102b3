"""Training the towers of `dssm`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize

from slatewise.core.arrays import Arrays, Codes, Ints, group_numbers, nested
from slatewise.core.batches import in_batches
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse
from slatewise.features.past import Past
from slatewise.features.text import trigrams
from slatewise.nn.bags import summed
from slatewise.nn.blocks import layers
from slatewise.nn.embedding import Table
from slatewise.nn.export import dense_arrays
from slatewise.nn.trainer import Loss, Trainer, seeded
from slatewise.recall.dssm import ITEM, QUERY, TASTE, Dssm, bags
from slatewise.recall.search import documents

MOST_CLICKS = 300_000  # the latest
MOST_TRIGRAMS = 100_000  # the commonest
STRANGERS = 3  # one click in this many loses its user, so that a query means something on its own
BATCH = 1_024


class Clicks(NamedTuple):
    requests: Sparse  # rows of the table: the query's trigrams, and the user's
    items: Codes


class Towers(Trainer[Clicks]):
    """The softmax of cosines, over a clicked item and random ones that the whole batch shares."""

    network: nn.ModuleDict

    def __init__(self, stage: Dssm, rows: int, items: Sparse, catalogue: Codes) -> None:
        self.stage, self.items, self.catalogue, self.random = stage, items, catalogue, np.random.default_rng(0)
        towers = nn.ModuleDict({side: layers(stage.hidden, nn.Tanh) for side in ("request", "item")})
        table = Table(rows, stage.hidden[0], 0, self.random, spread=0.1)
        # The towers start out alike, so a trigram that no logged query had still matches itself.
        towers["item"].load_state_dict(towers["request"].state_dict())
        sides = table.weights.reshape(3, rows // 3, stage.hidden[0])
        sides[ITEM], sides[TASTE] = sides[QUERY], 0
        super().__init__(towers, table, stage.learning_rate)

    def size(self, data: Clicks) -> int:
        return len(data.items)

    def losses(self, data: Clicks, order: Ints, batch_size: int) -> Iterator[Loss]:
        random = self.random if self.network.training else np.random.default_rng(0)
        for batch in np.array_split(order, -(-len(order) // batch_size)):
            clicked, others = data.items[batch], random.choice(self.catalogue, self.stage.negatives)
            requests, asked = summed(self.table, data.requests.rows(batch))
            items, described = summed(self.table, self.items.rows(np.concatenate([clicked, others])))
            requests = normalize(self.network["request"](requests))
            positive, negative = normalize(self.network["item"](items)).split([len(batch), len(others)])
            rivals = (requests @ negative.T).masked_fill(torch.from_numpy(clicked[:, None] == others), -torch.inf)
            cosines = torch.cat([(requests * positive).sum(dim=1, keepdim=True), rivals], dim=1)
            first = torch.zeros(len(batch), dtype=torch.int64)
            yield Loss(cross_entropy(self.stage.sharpness * cosines, first), len(batch), [asked, described])


def _shifted(lists: Sparse, side: int, trigram_count: int) -> Sparse:
    return lists._replace(indices=lists.indices + np.int32(side * trigram_count))


def _commonest_trigrams(texts: list[str]) -> Ints:
    keys, counts = np.unique(np.concatenate([np.zeros(0, np.int64), *map(trigrams, set(texts))]), return_counts=True)
    return np.sort(keys[(-counts).argsort(kind="stable")[:MOST_TRIGRAMS]])


def dssm(stage: Dssm, past: Past) -> Arrays:
    events, catalogue = past.engagements(), past.catalogue()
    # A click, its cart and its purchase are one choice.
    rows = np.unique(group_numbers([events["query"], events.items, events.owners]), return_index=True)[1]
    rows = rows[events["query"][rows] >= 0]
    rows = rows[events["time"][rows].argsort(kind="stable")][-MOST_CLICKS:]
    queries, users = past.queries.decode(events["query"][rows]), events.owners[rows].astype(np.int32)
    texts = np.full(len(past.items), "", object)
    texts[catalogue] = documents(past, catalogue)
    keys = _commonest_trigrams([*queries, *texts])

    items = Candidates(*bags(keys, texts.tolist()))
    rarity = np.log((len(catalogue) + 1) / (np.bincount(items.items, minlength=len(keys)) + 1)).clip(0)
    learned = {"keys": keys, "fitted": np.array([past.now]), "rarity": rarity}
    learned |= items.scored({"score": items.scores * rarity[items.items]}).sparse.arrays("telling")
    asked = bags(keys, queries)
    learned["asked"] = np.bincount(asked.indices, minlength=len(keys)) > 0
    reading = stage.changed(learned=learned)
    parts = in_batches(
        lambda some: reading.tastes(past, users[some], events["time"][rows[some]]), len(rows), size=4_096
    )
    tastes = Sparse.joined(parts)
    tastes = tastes.rows(np.where(np.arange(len(rows)) % STRANGERS, np.arange(len(rows)), -1))
    requests = _shifted(asked, QUERY, len(keys)).beside(_shifted(tastes, TASTE, len(keys)))

    with seeded(0):
        towers = Towers(stage, 3 * len(keys), _shifted(items.sparse, ITEM, len(keys)), catalogue)
        if len(keys):
            clicked = events.items[rows]
            towers.fit_holding_out(
                lambda some: Clicks(requests.rows(some), clicked[some]), len(rows), stage.epochs, BATCH
            )
    learned["table"] = towers.table.weights.reshape(3, len(keys), stage.hidden[0])
    for side, tower in towers.network.items():
        learned |= nested(side, dense_arrays(tower))
    return learned | {"vectors": stage.changed(learned=learned).embed_items(texts.tolist())}
