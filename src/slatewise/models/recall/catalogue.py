"""The catalogue as a channel's network reads it, and the arrays that serving needs of it."""

import pkgutil
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from slatewise.core.arrays import Arrays, Codes, Ints, nested
from slatewise.core.ragged import Sparse, lengths_of
from slatewise.features.past import Past
from slatewise.features.vectors import centre_of
from slatewise.nn.bags import read, summed
from slatewise.nn.behaviour.encoder import Tensors
from slatewise.nn.embedding import Table
from slatewise.nn.export import export
from slatewise.nn.recall.parts import ItemTower, Sizes
from slatewise.nn.trainer import Lookup
from slatewise.recall.learnt.bags import Description, Lexicon, of_items
from slatewise.recall.learnt.embedded import Described

AT_ONCE = 8_192  # items


def without_ids(bags: Sparse, ids: range, rate: float, random: np.random.Generator) -> Sparse:
    """Some lose the whole of their id's row. The rest are not scaled up, so a stranger is like one who lost it."""
    lost = (bags.indices >= ids.start) & (bags.indices < ids.stop) & (random.random(len(bags.indices)) < rate)
    return bags._replace(values=bags.values * ~lost)


class Catalogue:
    """It makes the network and its table, whose first rows are the items' tokens and whose `spare` ones follow."""

    def __init__(
        self, stage: Described, past: Past, counts: Ints, spare: int = 0, profile: int = 1, dropout: float = 0
    ) -> None:
        self.stage, self.past, self.random = stage, past, np.random.default_rng(stage.seed)
        columns, offered = stage.columns(past), past.catalogue()
        dense = [name for name in columns if name in past.vectors]
        texts = [
            name
            for name in columns
            if name in past.item_attributes and past.item_attributes[name].domain.kind == "text"
        ]
        fields = [f"item.{name}" for name in columns if name in texts or name not in dense]
        lexicon = Lexicon.fit(fields, of_items(past, offered), offered[counts[offered] > 0][: None if stage.ids else 0])
        centres = [np.zeros(0, np.float32), *(centre_of(past.vectors[name].at(past, offered)) for name in dense)]
        layout = np.array([stage.apart, stage.words * bool(texts)], np.int64)
        self.description = description = Description(lexicon, layout, np.array(dense, np.str_), np.concatenate(centres))
        everything = np.arange(len(past.items), dtype=np.int32)
        self.bags = description.bags(past, everything)
        self.dense = description.dense(past, everything)
        self.each = description.bags_each
        self.rows, self.described = len(lexicon.keys), bool(dense) or len(lexicon.keys) > lexicon.ids
        self.known = past.on_offer(everything) & (
            (lengths_of(self.bags.offsets[:: self.each]) > 0) | self.dense.any(axis=1)
        )
        sizes = Sizes(self.each + bool(dense), int(layout[1]), self.dense.shape[1], profile, dropout)
        self.network: ItemTower = pkgutil.resolve_name(stage.network)(stage, sizes)
        self.table = Table(self.rows + spare, self.network.columns, 0, self.random, self.network.spread)

    def bags_of(self, items: Codes) -> Sparse:
        return self.bags.rows((self.each * items[:, None].astype(np.int64) + np.arange(self.each)).ravel())

    def fields(self, items: Codes, bags: Sparse | None = None) -> tuple[Tensor, Lookup]:
        """`[items, fields, columns]`, of their own bags by default."""
        bags = self.bags_of(items) if bags is None else bags
        if self.network.training and self.described:
            bags = without_ids(bags, range(self.description.lexicon.ids), self.stage.anonymity, self.random)
        ids_alone = not self.described and len(bags.indices) == len(items) * self.each
        sums, lookup = read(self.table, bags.indices) if ids_alone else summed(self.table, bags)
        return self.network.described(sums.view(len(items), self.each, -1), torch.from_numpy(self.dense[items])), lookup

    def stored(self, embed: Callable[[Codes], tuple[Tensor, Tensor]] | None = None) -> Arrays:
        """`embed` gives items as events and as candidates, where their fields alone do not."""
        self.network.eval()
        items, network = np.flatnonzero(self.known).astype(np.int32), self.network
        embed = embed or (lambda some: network.items(self.fields(some)[0]))
        with torch.no_grad():
            parts = [embed(some) for some in np.array_split(items, 1 + len(items) // AT_ONCE)]
        events, vectors = (torch.cat(side).detach().numpy() for side in zip(*parts, strict=True))
        learned = {"items": items, "events": events, "vectors": vectors}
        if not self.described:
            return learned

        def both(inputs: Tensors) -> Tensor:
            return torch.cat(network.items(network.described(inputs["fields"], inputs["dense"])), dim=1)

        like = {"fields": torch.zeros(0, self.each, network.columns), "dense": torch.from_numpy(self.dense[:0])}
        learned["item graph"] = export(network, both, like, dict.fromkeys(like, ("items",)))
        return learned | {"table": self.table.weights[: self.rows]} | nested("description", self.description.arrays())


def for_folding(learned: Arrays, past: Past) -> Arrays:
    """With what a `Folded` channel needs beside the vectors. An item that nobody chose is as popular as the mean."""
    items, vectors = learned["items"], learned["vectors"]
    counts = past.tally("engaged", np.full(len(items), past.now), {"item": items})[:, 3]
    chosen, leads = counts > 0, np.log1p(counts)
    leads = (leads - leads[chosen].mean()) / (leads[chosen].std() + 1e-6) * chosen
    gram, mean = vectors.T @ vectors / np.float32(len(items)), vectors.mean(axis=0)
    return learned | {"gram": gram, "spread": gram - np.outer(mean, mean), "vectors": np.column_stack([vectors, leads])}
