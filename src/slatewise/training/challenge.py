"""A retrained model against the one in use, on the latest live requests, which neither was fitted on."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slatewise.core.arrays import Array, lookup
from slatewise.features.labels import Outcomes
from slatewise.features.past import Past
from slatewise.features.table import Examples
from slatewise.features.windows import Window
from slatewise.funnel.live import Live
from slatewise.funnel.runner import Funnel
from slatewise.metrics import intervals
from slatewise.metrics.lists import accuracy
from slatewise.training.backtest import Backtest
from slatewise.training.evaluation import FUNNEL, K
from slatewise.training.examples import as_shown
from slatewise.training.logged import Logged
from slatewise.training.rankers import losses_saved
from slatewise.training.run import Run
from slatewise.training.study import LEAST_REQUESTS


def on_live_requests(run: Run, old: Live) -> dict[str, Any] | None:
    """The later half of what is new, or the test window if that is less. None if it holds too few requests."""
    study, times = run.study, run.study.past.events.base["time"]
    fresh = times[times >= old.past.trained_until]
    if not (run.tested and len(fresh)):
        return None
    window = Window(max(study.windows[-1].start, int(fresh[len(fresh) // 2])), study.windows[-1].end)
    test = Backtest.of(study.past, window, study.task.wanted, study.repeats, study.settings.seed)
    logged = study.logged(window.end) if study.task.impressions and old.funnel.ranker else None
    asked = (logged.between(window).shuffled(0) if logged else test.choices).first(study.budget.tested)
    if len(asked) < LEAST_REQUESTS or (logged and not 0 < asked.labels.astype(bool).mean() < 1):
        return None
    new = run.tested if window.start == study.windows[-1].start else run.tested.fitted(test.before)
    theirs = replace(test, during=old.past, repeats=old.funnel.repeats)
    ours = _merits(new, test, asked, logged)
    before = _merits(old.funnel, theirs, _translated(asked, study.past, old.past), logged)
    users = asked.requests.users[asked.items.owners] if logged else asked.requests.users
    figures = {"current": before, "new": ours, "lead": ours - before}
    measure = "log loss saved" if logged else f"NDCG@{K}"
    return {"measure": f"{measure} on {len(asked):,} live requests"} | {
        name: intervals.mean(values, users) for name, values in figures.items()
    }


def _merits(funnel: Funnel, test: Backtest, asked: Outcomes, logged: Logged | None) -> Array:
    """For each impression, or else for each request."""
    ranker = funnel.ranker
    if not (logged and ranker):
        lists = test.each(asked, lambda context, part: accuracy(funnel.run(context, K), part.wanted, K)["ndcg"])
        return np.concatenate(lists)
    shown = partial(as_shown, funnel, ranker.plan, logged)
    return losses_saved(ranker, Examples.joined(test.each(asked, shown)))


def _translated(outcomes: Outcomes, ours: Past, theirs: Past) -> Outcomes:
    """In the codes of another past."""
    requests, scene = outcomes.requests, dict(outcomes.requests.scene)
    for name in (name for name in scene if not ours.scene[name].numeric):
        codes = theirs.scene[name].values.codes(ours.scene[name].values.names).astype(np.float64)
        scene[name] = lookup(codes, np.nan_to_num(scene[name], nan=-1).astype(np.int64), np.nan)
    requests = replace(requests, users=theirs.users.codes(ours.users.decode(requests.users)), scene=scene)
    return Outcomes(
        requests, replace(outcomes.items, items=theirs.items.codes(ours.items.decode(outcomes.items.items)))
    )


def by_reports(new: dict[str, Any], old: dict[str, Any]) -> dict[str, Any] | None:
    """With little that is new, the two test windows are much the same. The errors are taken as independent."""

    def headline(report: dict[str, Any]) -> Any:
        if report["impressions"]:
            return next((own[report["ranker"]]["auc"] for own in report.get("probabilities", {}).values()), None)
        return report["lists"]["systems"][FUNNEL]["all"]["ndcg"] if "lists" in report else None

    ours, theirs = headline(new), headline(old)
    if not (ours and theirs) or new["impressions"] != old["impressions"] or None in (ours["low"], theirs["low"]):
        return None
    error = np.hypot(*(own["value"] - own["low"] for own in (ours, theirs))) / intervals.Z
    measure = f"{'AUC' if new['impressions'] else f'NDCG@{K}'} on each one's test window"
    lead = intervals.estimate(ours["value"] - theirs["value"], error)
    return {"measure": measure, "current": theirs, "new": ours, "lead": lead}
