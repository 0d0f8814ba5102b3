"""Measuring a funnel, beside its baselines, on a window that played no part in choosing it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slatewise.core.arrays import Array, Arrays, Doubles, Mask
from slatewise.core.candidates import Candidates
from slatewise.core.progress import Progress
from slatewise.data.names import is_measure
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.features.likeness import diversity, usual_columns
from slatewise.features.past import Past
from slatewise.features.table import Examples
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace
from slatewise.metrics import intervals, probabilities
from slatewise.metrics.lists import accuracy, novelty, survival
from slatewise.rank.blend import vote
from slatewise.rank.ranker import Ranker
from slatewise.recall.popular import Popular
from slatewise.training.backtest import Backtest

K = 10
FUNNEL = "funnel"
DIVERSITY_AMONG = 40  # lists of each batch
STAGES = ("recalled", "filtered", "longlisted", "shortlisted", "shown")


@dataclass(frozen=True)
class Measured:
    """One batch of test requests."""

    warm: Mask
    systems: dict[str, Arrays]  # for each request its metrics; and all the items listed
    stages: dict[str, Arrays]
    channels: dict[str, Arrays]


def evaluate_lists(funnel: Funnel, backtest: Backtest, most: int, progress: Progress) -> dict[str, Any]:
    """Accuracy by system and kind of request, how varied the lists are, and what each stage and channel does."""
    past, outcomes = backtest.before, backtest.choices.first(most)
    rivals, shares, columns = baselines(funnel, past), _shares(past), usual_columns(past)

    def measured(context: Context, part: Outcomes) -> Measured:
        trace, wanted = Trace(), part.wanted
        lists = {FUNNEL: funnel.run(context, K, trace)}
        lists |= {name: baseline.run(context, K) for name, baseline in rivals.items()}
        lists |= _parts_alone(funnel, trace.stages["filtered"])
        systems: dict[str, Arrays] = {
            name: {**accuracy(shown, wanted, K), "novelty": novelty(shown, shares), "items": shown.items}
            for name, shown in lists.items()
        }
        for name, shown in lists.items() if columns else ():
            few = shown.where(shown.owners < DIVERSITY_AMONG)
            systems[name]["diversity"] = diversity(context, few, columns)[few.lengths > 1]
        left = {name: trace.stages[name] for name in STAGES if name in trace.stages}
        stages = {name: {"wanted": survival(kept, wanted), "size": kept.lengths} for name, kept in left.items()}
        channels = _contributions(funnel, trace.stages["filtered"], lists[FUNNEL], wanted)
        return Measured(context.history.totals(context.history.engaged) > 0, systems, stages, channels)

    batches = backtest.each(outcomes, measured, progress, "Testing")
    systems, stages = _joined([batch.systems for batch in batches]), _joined([batch.stages for batch in batches])
    channels = _joined([batch.channels for batch in batches])
    users, later = outcomes.requests.users, outcomes.requests.times > backtest.window.start
    warm = np.concatenate([batch.warm for batch in batches])
    search = np.asarray(outcomes.requests.queries) != ""
    feeds = {"warm": warm & ~later, "cold": ~warm & ~later, "mid-visit": later}
    segments = {"all": np.ones_like(warm)} | {name: rows & ~search for name, rows in feeds.items()}
    segments |= {"search": search} if search.any() else {}

    catalogue, browsing = len(backtest.during.catalogue()), ~search | search.all()  # as baselines read no query

    def summary(figures: Arrays) -> dict[str, Any]:
        metrics = {name: figures[name] for name in ("recall", "ndcg", "hit_rate", "mrr")}
        metrics["ndcg_behind_funnel"] = systems[FUNNEL]["ndcg"] - figures["ndcg"]
        answered, numbers = figures["novelty"] > 0, np.unique(users, return_inverse=True)[1]
        lead, own = (np.bincount(numbers, metrics[name] * browsing) for name in ("ndcg_behind_funnel", "ndcg"))
        return {
            segment: {name: intervals.mean(values[rows], users[rows]) for name, values in metrics.items()}
            for segment, rows in segments.items()
        } | {
            "coverage": round(len(np.unique(figures["items"])) / catalogue, 5),
            "novelty": intervals.mean(figures["novelty"][answered], users[answered]),
            "diversity": intervals.mean(figures.get("diversity", np.empty(0))),
            "feeds_with_a_hit": intervals.mean(figures["hit_rate"][browsing], users[browsing]),
            "lift": intervals.estimate(*intervals.ratio(lead, own)),
        }

    return {
        "k": K,
        "catalogue": catalogue,
        "alike_by": columns,
        "baseline": max(rivals, key=lambda name: systems[name]["ndcg"].sum()),
        "requests": {name: int(rows.sum()) for name, rows in segments.items()},
        "systems": {name: summary(figures) for name, figures in systems.items()},
        "stages": {
            name: {"candidates": float(left["size"].mean()), "wanted_surviving": intervals.mean(left["wanted"], users)}
            for name, left in stages.items()
        },
        "channels": {
            source.title: {"weight": source.say}
            | {n: intervals.mean(own, users) for n, own in channels[source.title].items()}
            for source in funnel.sources
        },
    }


def baselines(funnel: Funnel, past: Past) -> dict[str, Funnel]:
    """Popularity under the funnel's own filters, whichever channels it has."""
    sources = {"most popular ever": Popular(half_life_days=0)}
    if past.timed:
        sources["most popular of late"] = Popular(half_life_days=7)
    bare = replace(funnel, ranks=False, scorers=(), arrangers=(), placing=None)
    return {name: replace(bare, sources=[source.fitted(past)]) for name, source in sources.items()}


def _parts_alone(funnel: Funnel, admitted: Candidates) -> dict[str, Candidates]:
    """The blend, and each channel. Popularity fills a channel's gaps, as it would in a hand-built system."""
    channels = [source.title for source in funnel.sources]
    filler = 1e-4 * vote(admitted, Popular.name) if Popular.name in channels else np.float32(0)
    lists = {"blend of the channels": admitted.best(K)}
    for channel in channels:
        votes = admitted.scored({"score": vote(admitted, channel) + filler}).best(K)
        lists[f"{channel} alone"] = votes.where(votes.scores > 0)
    return lists


def _contributions(funnel: Funnel, admitted: Candidates, shown: Candidates, wanted: Candidates) -> dict[str, Arrays]:
    """For each channel and request: the share of wanted items that it found, that only it found, and of shown ones."""
    found = {source.title: vote(admitted, source.title) > 0 for source in funnel.sources}
    finders, listed = sum(found.values()), np.maximum(shown.lengths, 1)
    return {
        name: {
            "found": survival(admitted.where(own), wanted),
            "only": survival(admitted.where(own & (finders == 1)), wanted),
            "shown": np.bincount(shown.owners, shown.among(admitted.where(own).sparse), len(listed)) / listed,
        }
        for name, own in found.items()
    }


def _shares(past: Past) -> Doubles:
    """Each item's share of past events, with one more each so that none is zero."""
    counts = np.bincount(past.engagements().items, minlength=len(past.items))
    return np.asarray((counts + 1) / (counts.sum() + len(past.catalogue())))


def _joined(batches: Sequence[dict[str, Arrays]]) -> dict[str, Arrays]:
    return {
        group: {name: np.concatenate([batch[group][name] for batch in batches]) for name in figures}
        for group, figures in batches[0].items()
    }


def evaluate_chances(rankers: list[Ranker], sample: Examples) -> dict[str, Any]:
    """For each label and ranker, how well it predicts and how well it is calibrated, where the label is known."""
    users = sample.features.units()
    warm = sample.features.flat("user:count") > 0 if "user:count" in sample.features.request else users < 0
    results: dict[str, Any] = {}
    for ranker in rankers:
        columns = ranker.value, ranker.chances(sample.features).T, sample.labels.T, sample.counts.T > 0
        for label, predicted, actual, known in zip(*columns, strict=True):
            if known.any():
                predicted, actual = predicted[known], actual[known]
                kind, measure = ("amounts", _of_amounts) if is_measure(label) else ("probabilities", _of_chances)
                results.setdefault(kind, {}).setdefault(label, {})[ranker.title] = {
                    "rows": len(actual),
                    **measure(users[known], warm[known], predicted, actual),
                    "predicted_over_actual": float(predicted.sum() / actual.sum()) if actual.any() else None,
                    "calibration": probabilities.calibration(predicted, actual),
                }
    return results


def _of_chances(users: Array, warm: Mask, chances: Array, happened: Array) -> dict[str, Any]:
    return {
        "auc": auc_estimate(users, chances, happened),
        "auc_warm": auc_estimate(users[warm], chances[warm], happened[warm]),
        "auc_cold": auc_estimate(users[~warm], chances[~warm], happened[~warm]),
        "user_auc": intervals.estimate(*probabilities.user_auc(users, chances, happened)),
        "log_loss": intervals.mean(probabilities.log_losses(chances, happened), users),
    }


def _of_amounts(users: Array, warm: Mask, predicted: Array, actual: Array) -> dict[str, Any]:
    return {
        "explained": intervals.mean(probabilities.explained(predicted, actual), users),
        "absolute_error": intervals.mean(np.abs(predicted - actual), users),
    }


def auc_estimate(users: Array, chances: Array, happened: Array, others: Array | None = None) -> intervals.Estimate:
    """The AUC, or its lead over that of other scores for the same rows."""
    lead = probabilities.auc(chances, happened) - (0 if others is None else probabilities.auc(others, happened))
    return intervals.estimate(lead, probabilities.auc_error(users, chances, happened, others))
