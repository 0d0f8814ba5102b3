"""Measuring a funnel, beside its baselines, on a window that played no part in choosing it."""

from dataclasses import replace
from typing import Any

import numpy as np

from slatewise.core.arrays import Array, Arrays
from slatewise.core.candidates import Candidates
from slatewise.core.progress import Progress
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.features.table import Examples
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace
from slatewise.metrics import intervals, probabilities
from slatewise.metrics.lists import accuracy, novelty, survival
from slatewise.rank.ranker import Ranker
from slatewise.recall.popular import Popular
from slatewise.training.backtest import Backtest

K = 10
FUNNEL = "funnel"


def evaluate_lists(funnel: Funnel, backtest: Backtest, most: int, progress: Progress) -> dict[str, Any]:
    """Accuracy by system and kind of request, coverage and novelty, and what survives each stage."""
    past, outcomes = backtest.before, backtest.choices.first(most)
    bare = replace(funnel, ranks=False, scorers=(), arrangers=())
    half_lives: dict[str, Any] = {"most popular ever": 0} | (
        {"most popular of late": 7} if past.timed else {}
    )
    baselines = {
        name: replace(bare, sources=[Popular(half_life_days=days).fitted(past)])
        for name, days in half_lives.items()
    }
    counts = past.tally(
        "engaged", np.full(len(past.items), past.now), {"item": np.arange(len(past.items), dtype=np.int32)}
    )
    shares = (counts[:, -1] + 1.0) / (counts[:, -1].sum() + len(past.catalogue()))

    def measured(context: Context, part: Outcomes) -> Arrays:
        trace, wanted = Trace(), part.wanted
        systems = {FUNNEL: funnel.run(context, K, trace)} | {
            name: other.run(context, K) for name, other in baselines.items()
        }
        admitted = trace.stages["filtered"]
        systems["blend of the channels"] = admitted.best(K)
        for source in funnel.sources:
            found = trace.channels[source.title]
            systems[f"{source.title} alone"] = found.where(found.among(admitted.sparse)).best(K)
        figures: Arrays = {"had": context.history.totals(context.history.engaged)}
        for name, lists in systems.items():
            figures |= {f"{name}/{metric}": values for metric, values in accuracy(lists, wanted, K).items()}
            figures |= {f"{name}/novelty": novelty(lists, shares), f"{name}/items": lists.items}
        stages: dict[str, Candidates] = {
            name: left for name, left in trace.stages.items() if name != "ranked"
        }
        for name, left in stages.items():
            figures |= {f"survival/{name}": survival(left, wanted), f"size/{name}": left.lengths}
        return figures

    parts = backtest.each(outcomes, measured, progress, "Testing")
    figures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    users, later = outcomes.requests.users, outcomes.requests.times > backtest.window.start
    segments = {
        "all": np.ones(len(users), np.bool_),
        "warm": ~later & (figures["had"] > 0),
        "cold": ~later & (figures["had"] == 0),
        "mid-visit": later,
    }

    def summary(system: str) -> dict[str, Any]:
        def means(rows: Array) -> dict[str, Any]:
            metrics = {name: figures[f"{system}/{name}"] for name in ("recall", "ndcg", "hit_rate", "mrr")}
            metrics["ndcg_behind_funnel"] = figures[f"{FUNNEL}/ndcg"] - metrics["ndcg"]
            return {name: intervals.mean(values[rows], users[rows]) for name, values in metrics.items()}

        answered = figures[f"{system}/novelty"] > 0
        return {name: means(rows) for name, rows in segments.items()} | {
            "coverage": round(len(np.unique(figures[f"{system}/items"])) / len(past.catalogue()), 5),
            "novelty": intervals.mean(figures[f"{system}/novelty"][answered], users[answered]),
        }

    def names(suffix: str = "", prefix: str = "") -> list[str]:
        return [
            name.removeprefix(prefix).removesuffix(suffix)
            for name in figures
            if name.startswith(prefix) and name.endswith(suffix)
        ]

    return {
        "k": K,
        "requests": {name: int(rows.sum()) for name, rows in segments.items()},
        "systems": {name: summary(name) for name in names(suffix="/ndcg")},
        "stages": {
            name: {
                "candidates": round(float(figures[f"size/{name}"].mean()), 1),
                "wanted_surviving": intervals.mean(figures[f"survival/{name}"], users),
            }
            for name in names(prefix="survival/")
        },
    }


def evaluate_chances(rankers: list[Ranker], sample: Examples) -> dict[str, Any]:
    """For each label and ranker, how well it orders and how well it is calibrated."""
    users, warm = sample.features.flat("user"), sample.features.flat("user:count") > 0
    results: dict[str, Any] = {}
    for ranker in rankers:
        for label, chances, happened in zip(
            ranker.value, ranker.chances(sample.features).T, sample.labels.T, strict=True
        ):

            def auc(rows: Array, chances: Array = chances, happened: Array = happened) -> intervals.Estimate:
                given = users[rows], chances[rows], happened[rows]
                return intervals.estimate(probabilities.auc(*given[1:]), probabilities.auc_error(*given))

            results.setdefault(label, {})[ranker.title] = {
                "rows": len(sample),
                "auc": auc(warm | ~warm),
                "auc_warm": auc(warm),
                "auc_cold": auc(~warm),
                "user_auc": intervals.estimate(*probabilities.user_auc(users, chances, happened)),
                "log_loss": intervals.mean(probabilities.log_losses(chances, happened), users),
                "predicted_over_actual": round(float(chances.sum() / happened.sum()), 4)
                if happened.any()
                else None,
                "calibration": probabilities.calibration(chances, happened),
            }
    return results
