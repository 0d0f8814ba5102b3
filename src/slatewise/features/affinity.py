"""Features read from the user's own history: how active they are, and how close each candidate is to it."""

from functools import cached_property

import numpy as np

from slatewise.core.arrays import Array, Codes, Floats, Ints, as_codes, compiled, group_numbers, lookup
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse, identity
from slatewise.features.context import Context
from slatewise.features.counts import Overall, rate, shrunk
from slatewise.features.descriptions import Features
from slatewise.features.history import Histories
from slatewise.features.plan import FeaturePlan

STEP_HALF_LIVES = (2, 20, 200)  # events
DAY_HALF_LIVES = (7, 30, 180)
FAVOURITES_AMONG = 50  # events
OWN_PRIOR = 4  # a user's own record is short, so it is trusted sooner than a crowd's


@compiled
def _overlap(
    event_offsets: Ints,
    event_values: Codes,
    weights: Floats,
    offsets: Ints,
    values: Codes,
    token_offsets: Ints,
    tokens: Codes,
    shares: Floats,
    width: int,
) -> Floats:
    """For each candidate, the mean over its tokens of the summed weights of the events that have the token.

    `weights` is `[events, kinds]` and the result `[candidates, kinds]`.
    """
    known, kinds = len(token_offsets) - 1, weights.shape[1]
    result = np.zeros((len(values), kinds), np.float32)
    slots, owners = np.empty(width, np.int32), np.zeros(width, np.int32)
    for request in range(len(offsets) - 1):
        used = 0
        for value in values[offsets[request] : offsets[request + 1]]:
            if 0 <= value < known:
                for token in tokens[token_offsets[value] : token_offsets[value + 1]]:
                    if owners[token] != request + 1:
                        owners[token], slots[token] = request + 1, used
                        used += 1
        sums = np.zeros((used, kinds), np.float32)
        for event in range(event_offsets[request], event_offsets[request + 1]):
            value = event_values[event]
            if 0 <= value < known:
                for place in range(token_offsets[value], token_offsets[value + 1]):
                    if owners[tokens[place]] == request + 1:
                        for kind in range(kinds):
                            sums[slots[tokens[place]], kind] += weights[event, kind]
        for row in range(offsets[request], offsets[request + 1]):
            value = values[row]
            if 0 <= value < known:
                for place in range(token_offsets[value], token_offsets[value + 1]):
                    for kind in range(kinds):
                        result[row, kind] += shares[place] * sums[slots[tokens[place]], kind]
    return result


def overlap(
    history: Histories, theirs: Codes, weights: Floats, candidates: Candidates, ours: Codes, tokens: Sparse, width: int
) -> Floats:
    """`[kinds, candidates]`, from the codes of the history's events and of the candidates."""
    return _overlap(history.offsets, theirs, weights, candidates.offsets, ours, *tokens, width).T


def favourites(context: Context, plan: FeaturePlan) -> Features:
    """The item that each user chose last, and of each category attribute the value that they chose most of late."""
    history = context.recent(FAVOURITES_AMONG, impressions=False)
    weights = np.exp2(-history.steps / 10) * history.engaged

    def strongest(codes: Codes, scores: Array) -> Array:
        best = Candidates(*Sparse.of(history.offsets, codes, scores)).where((scores > 0) & (codes >= 0)).best(1)
        return lookup(best.items, np.where(best.lengths > 0, best.offsets[:-1], -1), -1)

    yield "favourite:item", strongest(history.items, weights)
    for name in (name for name in plan.groups if context.past.item_attributes[name].domain.kind == "category"):
        codes = as_codes(history.attribute(name))
        alike = group_numbers([codes, history.owners])
        yield f"favourite:{name}", strongest(codes, np.bincount(alike, weights)[alike])


class Tastes:
    """Each request's recent history, with every event weighted in several ways."""

    def __init__(self, context: Context, plan: FeaturePlan, everyone: Overall) -> None:
        self.context, self.plan, self.everyone = context, plan, everyone
        # A ranker that learnt without impressions would take a live one for a choice.
        self.history = history = context.recent(plan.history, plan.impressions)
        self.ages = (context.today[history.owners] - history.days).astype(np.float32)
        engaged = history.signal("engaged")
        weights = {"count": engaged}
        weights |= {f"last {steps}": engaged * np.exp2(-history.steps / steps) for steps in STEP_HALF_LIVES}
        if context.past.timed:
            weights |= {f"{days}d": engaged * np.exp2(-self.ages / days) for days in DAY_HALF_LIVES}
        weights |= {f"{action} count": history.signal(f"action:{action}") for action in plan.actions}
        if plan.impressions:
            weights["shown"] = history.signal("shown")
        self.weights = weights
        self.totals = {name: history.totals(weight) for name, weight in weights.items()}
        self.rates = {  # how often each user's impressions led to each action
            action: rate(self.totals[f"{action} count"], self.totals["shown"], usual, OWN_PRIOR)
            for action, usual in everyone.rates.items()
        }

    @cached_property
    def matrix(self) -> Floats:
        return np.stack(list(self.weights.values()), axis=1)

    def mean(self, values: Array) -> Array:
        """The mean of a value over each user's signs of interest, NaN if there are none."""
        known = self.history.engaged & ~np.isnan(values)
        count = self.history.totals(known)
        return self.history.totals(np.where(known, values, 0)) / np.where(count > 0, count, np.nan)

    def overlap(
        self, candidates: Candidates, theirs: Codes, ours: Codes, tokens: Sparse, width: int
    ) -> dict[str, Floats]:
        sums = overlap(self.history, theirs, self.matrix, candidates, ours, tokens, width)
        return dict(zip(self.weights, sums, strict=True))

    def activity(self) -> Features:
        history = self.history
        yield from ((f"user:{name}", total) for name, total in self.totals.items())
        yield from ((f"user:{action} rate", usual) for action, usual in self.rates.items())
        for measure, usual in self.everyone.means.items():
            total = history.totals(history.signal(f"value:{measure}"))
            yield f"user:{measure} mean", shrunk(total, self.totals["shown"], usual, OWN_PRIOR)
        if self.context.past.timed:
            for name, events in (("last", history.offsets[1:] - 1), ("first", history.offsets[:-1])):
                yield f"user:days since {name}", lookup(self.ages, np.where(history.lengths > 0, events, -1), np.nan)
        if self.plan.valued:
            yield "user:mean value", self.mean(history["value"])

    def for_item(self, candidates: Candidates) -> Features:
        history, width = self.history, len(self.context.past.items)
        sums = self.overlap(candidates, history.items, candidates.items, identity(width), width)
        yield from ((f"user x item:{name}", total) for name, total in sums.items())
        yield "user x item:share", sums["count"] / (self.totals["count"][candidates.owners] + 1)
        last = candidates.positions_in(history.sparse)
        yield "user x item:steps since", lookup(history.steps, last, np.nan)
        if self.context.past.timed:
            yield "user x item:days since", lookup(self.ages, last, np.nan)
        if self.plan.valued:
            yield "user x item:value", lookup(history["value"], last, np.nan)

    def for_kind(self, candidates: Candidates) -> Features:
        """Affinity for the candidate's categories, tags and words, its price and the like, and this scene."""
        context, history, owners = self.context, self.history, candidates.owners
        for name in self.plan.groups:
            domain = context.past.item_attributes[name].domain
            theirs, ours = as_codes(history.attribute(name)), as_codes(context.item_values(candidates, name))
            sums = self.overlap(candidates, theirs, ours, domain.members(), len(domain.tokens))
            for kind in ("count", "last 2", "last 20"):
                yield f"user x item.{name}:{kind} share", sums[kind] / (self.totals[kind][owners] + 1)
            yield from self._rates(f"item.{name}", sums, owners)
        for name in self.plan.amounts:
            usual = self.mean(np.arcsinh(history.attribute(name)))  # a logarithm that also takes zero
            yield f"user x item.{name}:above usual", np.arcsinh(context.item_values(candidates, name)) - usual[owners]
        for name in self.plan.settings:
            field, width = f"scene.{name}", len(context.past.scene[name].values)
            theirs, ours = as_codes(history[field]), context.codes(field)[owners]
            yield from self._rates(field, self.overlap(candidates, theirs, ours, identity(width), width), owners)

    def _rates(self, field: str, sums: dict[str, Floats], owners: Ints) -> Features:
        if self.plan.impressions:
            yield f"user x {field}:shown", sums["shown"]
        for action, usual in self.rates.items():
            own = rate(sums[f"{action} count"], sums["shown"], usual[owners], OWN_PRIOR)
            yield f"user x {field}:{action} lift", own - usual[owners]
