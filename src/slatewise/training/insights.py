"""What the report says beyond accuracy: which features matter, what some users were shown, and what data would help."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from slatewise.core.arrays import Array
from slatewise.core.candidates import Candidates
from slatewise.data import names
from slatewise.features.context import Context
from slatewise.features.descriptions import captions
from slatewise.features.table import FeatureTable
from slatewise.funnel.runner import Funnel
from slatewise.rank.influence import influences
from slatewise.rank.ranker import Ranker
from slatewise.training.backtest import Backtest
from slatewise.training.evaluation import FUNNEL, K
from slatewise.training.profile import SHORT
from slatewise.training.study import Study

ROWS = 3_000  # on which features are shuffled
AMONG = 200  # requests, from which the examples are taken
QUANTILES = (0.1, 0.5, 0.9)  # of their histories' lengths
FEW_REQUESTS = 300


def importance(ranker: Ranker, features: FeatureTable) -> dict[str, float]:
    """By theme, largest first: its share of how far the value moves when one theme at a time is shuffled."""
    random = np.random.default_rng(0)
    features = features.where(random.permutation(len(features)) < ROWS)
    logits = ranker.calibrated_logits(features)

    def worth(own: Array) -> Array:
        return ranker.worth_in(features, ranker.expected(own))

    # Within a recalled list, the user's own features lift every item alike.
    requests = random.permutation(len(features.offsets) - 1) if ranker.plan.impressions else None
    falls = influences(ranker, features, random.permutation(len(features)), requests)
    moves = {theme: float(np.abs(worth(logits) - worth(logits - fall)).mean()) for theme, fall in falls.items()}
    ordered = sorted((theme for theme, move in moves.items() if move > 0), key=lambda theme: -moves[theme])
    return {theme: round(moves[theme] / sum(moves.values()), 4) for theme in ordered}


def examples(funnel: Funnel, backtest: Backtest) -> list[dict[str, Any]]:
    """A light, a typical and a heavy user, unnamed. How well their feeds did plays no part in picking them."""
    past, outcomes = backtest.during, backtest.choices.first(AMONG)
    requests = outcomes.requests
    lengths = past.count(requests.users, requests.times, "engaged")
    known = np.flatnonzero((lengths > 0) & (np.asarray(requests.queries) == ""))
    if not len(known):
        return []
    places = np.unique((np.array(QUANTILES) * len(known)).astype(int))
    picked = outcomes.take(known[lengths[known].argsort(kind="stable")[places]])
    context = Context(past, picked.requests, backtest.repeats)
    had, feeds = Candidates(*context.history.sparse).where(context.history.engaged), funnel.run(context, K)
    chosen, described = feeds.among(picked.wanted.sparse), []
    for number in range(len(picked)):
        history, own = had.items[had.owners == number], feeds.owners == number
        feed = zip(captions(past, feeds.items[own]), chosen[own].tolist(), strict=True)
        described.append(
            {
                "events": len(history),
                "history": captions(past, history[::-1][:K]),
                "feed": [{"item": item, "chosen": wanted} for item, wanted in feed],
            }
        )
    return described


def advice(study: Study, lists: Mapping[str, Any] | None) -> Iterator[str]:
    """What the log lacks, where its own figures show that to matter."""
    past, profile, task = study.past, study.profile, study.task
    if study.data.rows:
        yield "Users, items and times. With them the ranker can count each one's record, and there can be feeds."
        return
    if not lists or lists["requests"]["all"] < FEW_REQUESTS:
        yield "A longer log. So few users are active late in this one that small gains cannot be told from chance."
    if not past.timed:
        yield "The time of each event. Without it there are no trends, seasons or repurchase cycles."
    if not task.impressions:
        yield (
            "Impressions: what was shown and passed over. The ranker now has to treat whatever was not chosen as"
            " unwanted. The server logs them."
        )
    elif not study.slots:
        yield "The position of each impression, so that an item is not blamed for standing low on the page."
    if not any(map(names.describes, past.item_attributes)):
        yield "An item table with categories, titles and prices. Without it, an item with no events cannot be placed."
    elif profile.unchosen > 0.3 and not study.settings.explore.share:
        yield (
            f"Exposure for the {profile.unchosen:.0%} of the catalogue that nobody had chosen before the test window."
            " A small share of exploration (--explore) would show which of it is wanted."
        )
    if profile.short_histories > 0.3 and not (past.user_attributes or past.scene):
        yield (
            f"A user table, or context such as place and device: {profile.short_histories:.0%} of users have fewer"
            f" than {SHORT} events, and nothing else is known of them."
        )
    if len(study.labels) == 1:
        yield "A second kind of event, such as views beside purchases, for the feed to weigh against the first."
    if lists and (found := lists["stages"]["recalled"]["wanted_surviving"]["value"]) < 0.3:
        shown = lists["systems"][FUNNEL]["all"]["recall"]["value"]
        yield (
            f"Signs of what a user wants now, such as searches and page views. The channels find only {found:.0%} of"
            f" what users go on to choose, and feeds hold {shown:.0%}; no ranker can bring back the rest."
        )
