"""Training `reinforce`."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from slatewise.core.arrays import Arrays, Codes, Floats, Ints, lookup, pair_keys
from slatewise.features.past import Past
from slatewise.features.timeline import Timeline
from slatewise.features.trails import Trails
from slatewise.models.recall.choices import Choices
from slatewise.models.recall.contrast import Compared, Lists
from slatewise.models.recall.towers import Requesting, towers
from slatewise.models.returns import returns
from slatewise.nn.recall.losses import softmax
from slatewise.nn.recall.policy import Policy, corrected
from slatewise.nn.recall.scores import against
from slatewise.recall.learnt.reinforce import Reinforce

ACTIONS = 8  # of the impressions in each state, from which the log's policy is learnt
LATEST = 10, 200  # impressions that those are drawn among, at least and at most


class Reinforcing(Requesting):
    """A log with no impressions does not say what its system chose, so nothing can be corrected for."""

    stage: Reinforce
    network: Policy

    def __init__(self, stage: Reinforce, past: Past, chosen: Choices) -> None:
        events = chosen.events
        totals = returns(events.owners, events.days, chosen.weights, float(stage.discount)) * (chosen.weights > 0)
        super().__init__(stage, past, replace(chosen, weights=totals / totals[totals > 0].mean()))
        shown, starts, stops = Trails.of(past, events["user"], events["time"] + 1, LATEST[1], "shown")
        self.corrects, self.propensities = stage.correction and len(shown) > 0, _propensities(past, chosen)
        self.stops_early = not len(shown)  # held-out clicks would favour the policy that imitates the log
        since = np.where(chosen.moments > chosen.firsts, stops[chosen.moments - 1], starts)  # the state last changed
        lengths = np.minimum(np.maximum(stops - since, LATEST[0]), stops - starts)[:, None]
        places = (
            stops[:, None] - 1 - (self.random.random((len(events), ACTIONS * self.corrects)) * lengths).astype(np.int64)
        )
        actions = lookup(shown.items, np.where(lengths > 0, places, -1), -1)
        self.passed = np.where(lookup(self.catalogue.known, actions, False), actions, events.items[:, None])

    def compared(self, lists: Lists, items: Codes, shared: int) -> Compared:
        asking, fields, vectors, scored, lookups = self.asked(lists, items)
        scores, count = against(asking.flatten(1), vectors, scored, shared), len(lists.rows)
        if not (self.corrects and self.network.training):
            return Compared(scores, lookups)
        logits = against(asking.detach().flatten(1), self.network.logged(fields), scored, shared)
        targets, drawn, shown = np.split(items, [count, count + shared])
        chosen, others, actions = logits.split([1, shared, ACTIONS], dim=1)
        total = (others + torch.from_numpy(self.surprise[drawn])).logsumexp(dim=1, keepdim=True)

        def surprises(own: Tensor, which: Codes) -> Tensor:  # the total lacks an item that was not drawn
            return torch.where(torch.from_numpy(np.isin(which, drawn)).view_as(own), total - own, softplus(total - own))

        learnt, given = (-surprises(chosen.detach(), targets)).detach().exp(), self.propensities[lists.rows]
        self.logged = torch.from_numpy(np.where(given > 0, given, learnt[:, 0].numpy()).clip(1e-9, 1))
        return Compared(scores, lookups, surprises(actions, shown).mean())

    def each(self, scores: Tensor, rows: Ints) -> Tensor:
        if not self.corrects:
            return softmax(scores)
        return (
            corrected(softmax(scores[:, :-ACTIONS]), self.logged, self.stage.slate, self.stage.cap) / self.stage.slate
        )


def _propensities(past: Past, chosen: Choices) -> Floats:
    """For each choice, that of its item's latest impression to its user; NaN where none was logged."""
    base, events = past.events.base, chosen.events
    if "propensity" not in base.columns:
        return np.full(len(events), np.nan, np.float32)
    line = Timeline.of(pair_keys(base["user"], base["item"]), base["time"], np.flatnonzero(base["propensity"] > 0))
    starts, stops = line.before(pair_keys(events["user"], events.items), events["time"] + 1)
    return lookup(base["propensity"], lookup(line.rows, np.where(stops > starts, stops - 1, -1), -1), np.nan)


def reinforce(stage: Reinforce, past: Past) -> Arrays:
    return towers(stage, past, Reinforcing)
