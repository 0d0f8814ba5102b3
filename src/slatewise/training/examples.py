"""The ranker's examples: logged impressions where there are any, else what recall would have offered."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slatewise.core.arrays import lookup
from slatewise.core.candidates import Candidates
from slatewise.core.progress import Progress
from slatewise.core.ragged import owners_of
from slatewise.core.units import spoken
from slatewise.features.computing import compute
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Examples
from slatewise.features.windows import Window
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace
from slatewise.training.backtest import Backtest
from slatewise.training.efforts import Budget
from slatewise.training.logged import Logged

MOST_TRIES = 5  # requests replayed for each useful list that is wanted
FREQUENCY = 0.7  # the power of the visits on which an item was chosen, by which it counts
SHARING = 0.75  # and of its list's wanted items, by which it counts less: a heavy user is still one user


@dataclass(frozen=True)
class Replay:
    """What one window gives a ranker."""

    lessons: Examples  # to learn from
    sample: Examples  # a fair sample of all the window's requests, to measure and calibrate on
    asked: Outcomes  # the sample's requests


def from_recall(
    backtest: Backtest,
    choices: Outcomes,
    funnel: Funnel,
    plan: FeaturePlan,
    budget: Budget,
    sampled: int,
    progress: Progress,
) -> Replay:
    """Lists in which nothing was wanted say nothing about order, so only the sample keeps them."""

    def offered(context: Context, part: Outcomes, fair: bool) -> Examples:
        candidates = funnel.longlisted(context, 1, Trace())
        if funnel.longlist > 2 * funnel.shortlist:  # a ranker must know the tail too, and a sample of it will do
            lots = np.random.default_rng(len(candidates)).random(len(candidates))
            share = funnel.shortlist / (funnel.longlist - funnel.shortlist)
            candidates = candidates.where(candidates.among(candidates.best(funnel.shortlist).sparse) | (lots < share))
        labels, owners = part.labels_of(candidates), candidates.owners
        visits = lookup(part.items.scores, candidates.positions_in(part.items.sparse), 0)
        gains = visits.clip(1) ** FREQUENCY / np.bincount(owners, visits > 0).clip(1)[owners] ** SHARING
        weights = part.says[owners, None].repeat(labels.shape[1], axis=1)
        examples = Examples(compute(context, candidates, plan), labels, weights, gains=gains.astype(np.float32))
        return examples if fair else useful(examples)

    def gathered(outcomes: Outcomes, fair: bool) -> Examples:
        title = f"Replaying from {spoken(backtest.window.start)}" if backtest.before.timed else "Replaying"
        return Examples.joined(backtest.each(outcomes, partial(offered, fair=fair), progress, title))

    first = choices.first(sampled)
    sample = gathered(first, fair=True)
    lessons = useful(sample)
    found = len(lessons.features.offsets) - 1
    needed = min(budget.lists * len(first) // max(found, 1), MOST_TRIES * budget.lists, len(choices))
    if needed > len(first):
        lessons = Examples.joined([lessons, gathered(choices.take(np.arange(len(first), needed)), False)])
    return Replay(lessons, replace(sample, weights=None), first)


def useful(examples: Examples) -> Examples:
    owners = owners_of(examples.features.offsets)
    return examples.where((np.bincount(owners, examples.labels.any(axis=1)) > 0)[owners])


def as_shown(funnel: Funnel, plan: FeaturePlan, logged: Logged, context: Context, pages: Outcomes) -> Examples:
    """The impressions of a batch of pages."""
    candidates, _ = funnel.described(context, Candidates(*pages.items.sparse), impressions=True)
    return Examples(compute(context, candidates, plan), *logged.answers(pages))


def from_impressions(
    backtest: Backtest,
    logged: Logged,
    window: Window,
    funnel: Funnel,
    plan: FeaturePlan,
    share: float,
    progress: Progress,
) -> Replay:
    """A share of the window's pages."""
    pages = logged.between(window)
    pages = pages.shuffled(0).first(round(share * len(pages))) if share < 1 else pages
    shown = partial(as_shown, funnel, plan, logged)
    examples = Examples.joined(backtest.each(pages, shown, progress, "Replaying impressions", plan.batch))
    return Replay(examples, examples, pages)
