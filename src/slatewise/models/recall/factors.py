"""Training matrix factorisations, in which each user has a row of their own."""

import numpy as np
import torch
from torch import Tensor

from slatewise.core.arrays import Arrays, Codes, Ints
from slatewise.core.ragged import owners_of
from slatewise.features.past import Past
from slatewise.models.recall.catalogue import Catalogue, for_folding
from slatewise.models.recall.choices import Choices
from slatewise.models.recall.contrast import Compared, Contrast, Lists
from slatewise.nn.bags import read
from slatewise.nn.recall import factors as networks
from slatewise.nn.recall.losses import ABSENT
from slatewise.nn.recall.scores import against
from slatewise.nn.trainer import seeded
from slatewise.recall.learnt.folded import Bpr, Cdl

RECONSTRUCTED = 256  # items in a batch


class Factorising(Contrast):
    stage: Bpr

    def __init__(self, stage: Bpr, past: Past, chosen: Choices) -> None:
        counts = chosen.counts(len(past.items))
        self.users = (chosen.events.lengths > 0).cumsum()[chosen.events.owners] - 1
        self.catalogue = Catalogue(stage, past, counts, int(self.users[-1]) + 1)
        super().__init__(stage, chosen, counts, self.catalogue.network, self.catalogue.table)

    def compared(self, lists: Lists, items: Codes, shared: int) -> Compared:
        distinct, places = np.unique(items, return_inverse=True)
        fields, of_items = self.catalogue.fields(distinct)
        users, of_users = read(self.table, (self.catalogue.rows + self.users[lists.rows]).astype(np.int32))
        scores = against(users, self.catalogue.network.items(fields)[1], places, shared)
        squares = (users.square().sum() + fields[:, 0].square().sum()) / len(users)
        return Compared(scores, [of_items, of_users], self.stage.regularisation * squares)


class Denoising(Factorising):
    stage: Cdl
    network: networks.Cdl

    def __init__(self, stage: Cdl, past: Past, chosen: Choices) -> None:
        super().__init__(stage, past, chosen)
        uses = np.bincount(self.catalogue.bags.indices, minlength=self.catalogue.rows)
        uses[: self.catalogue.description.lexicon.ids] = 0
        commonest = (-uses).argsort(kind="stable")[: min(networks.TOKENS, np.count_nonzero(uses))]
        self.outputs = np.full(self.catalogue.rows, networks.TOKENS)
        self.outputs[commonest] = np.arange(len(commonest))

    def each(self, scores: Tensor, rows: Ints) -> Tensor:
        """Each of a user's choices bears its share of their error on all the other items."""
        chosen, others = scores.split([1, scores.shape[1] - 1], dim=1)
        events = self.chosen.events
        shares = len(self.pool) / (self.stage.confidence * events.lengths[events.owners[rows]])
        errors = (others * (others > ABSENT / 2)).square().mean(dim=1)
        return torch.addcmul((chosen[:, 0] - 1).square(), torch.from_numpy(shares).float(), errors)

    def compared(self, lists: Lists, items: Codes, shared: int) -> Compared:
        scores, lookups, extra = super().compared(lists, items, shared)
        if not self.network.training:
            return Compared(scores, lookups)
        some = self.random.choice(self.pool, RECONSTRUCTED)
        bags, clean = self.catalogue.bags_of(some), np.zeros((len(some), networks.TOKENS + 1), np.float32)
        clean[owners_of(bags.offsets) // self.catalogue.each, self.outputs[bags.indices]] = 1
        kept = self.random.random(len(bags.values)) >= self.stage.noise
        fields, lookup = self.catalogue.fields(some, bags._replace(values=bags.values * kept))
        error = self.network.reconstruction(fields, torch.from_numpy(clean[:, :-1]))
        return Compared(scores, [*lookups, lookup], extra + self.stage.reconstruction * error)


def factors(stage: Bpr, past: Past) -> Arrays:
    chosen = Choices.of(stage, past)
    if not chosen.learning.any():
        return {}
    with seeded(stage.seed):
        trainer = Denoising(stage, past, chosen) if isinstance(stage, Cdl) else Factorising(stage, past, chosen)
        trainer.learn(*(Lists.singly(np.flatnonzero(part)) for part in (chosen.learning, chosen.held)))
    return for_folding(trainer.catalogue.stored(), past)
