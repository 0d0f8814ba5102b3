"""What a run leaves for people: report.json, report.html, and slatewise.toml with every choice it made."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from slatewise.core.registry import spec_of
from slatewise.core.settings import CONFIG, Settings, written
from slatewise.core.units import spoken
from slatewise.data.dataset import Dataset
from slatewise.features.past import Past
from slatewise.features.windows import Window
from slatewise.funnel.runner import Funnel

FORMAT = 1
EXPOSURE = "These lists get credit only for items that the old system showed, so judge the ranker by its AUC."


def described_windows(windows: Sequence[Window], past: Past) -> list[dict[str, Any]]:
    uses = [*["ranker examples"] * (len(windows) - 2), "validation", "test"]
    described = []
    for use, window in zip(uses, windows, strict=True):
        start, stop = past.events.base["time"].searchsorted(window)
        times = [spoken(time) if past.timed else None for time in window]
        described.append({"use": use, "from": times[0], "until": times[1], "events": int(stop - start)})
    return described


def documents(
    data: Dataset,
    settings: Settings,
    funnel: Funnel,
    rankers: Mapping[str, Any],
    findings: Mapping[str, Any],
) -> dict[str, str]:
    choices = settings.model_copy(
        update={
            "repeats": funnel.repeats,
            "data": data.settings,
            "recall": [spec_of(source) for source in funnel.sources],
            "layout": spec_of(funnel.layout) if funnel.layout else settings.layout,
            **rankers,
        }
    ).model_dump(mode="json", exclude_none=True)
    report = {"format": FORMAT, "data": data.summary, "choices": choices, **findings}
    pages = Environment(loader=PackageLoader("slatewise.training", "."), autoescape=True, undefined=StrictUndefined)
    pages.filters["log"] = math.log
    return {
        "report.json": json.dumps(report, indent=1),
        "report.html": pages.get_template("report.html").render(
            report=report, understood=data.describe(), exposure=EXPOSURE, stages=_drawn(report)
        ),
        CONFIG: written(choices),
    }


def _drawn(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The stages of the funnel's drawing, in plain words."""
    if not (lists := report.get("lists")):
        return []
    preranker, ranker = (report["choices"][stage]["use"] != "none" for stage in ("preranker", "ranker"))
    titles = {
        "recalled": "Found by the channels",
        "filtered": "Left by the filters",
        "longlisted": "Longlisted by the blend of the channels",
        "shortlisted": "Shortlisted by the " + ("pre-ranker" if preranker else "blend of the channels"),
        "shown": "Shown, as ranked by " + (report["ranker"] if ranker else "the blend"),
    }
    return [{"title": "The catalogue", "candidates": lists["catalogue"], "wanted": 1}] + [
        {"title": titles[name], "candidates": stage["candidates"], "wanted": stage["wanted_surviving"]["value"]}
        for name, stage in lists["stages"].items()
    ]


def shown(estimate: Mapping[str, float | None], form: str = ".3f") -> str:
    value, low = estimate["value"], estimate["low"]
    return (
        "none" if value is None else f"{value:{form}}" + ("" if low is None else f" ± {value - low:{form.lstrip('+')}}")
    )


def headline(report: Mapping[str, Any]) -> list[str]:
    """The test window's main figures, in lines for a terminal."""

    lines = []
    if lists := report.get("lists"):
        systems = sorted(lists["systems"].items(), key=lambda system: -system[1]["all"]["ndcg"]["value"])
        lines.append(
            f"NDCG@{lists['k']} on {lists['requests']['all']:,} requests of the test window, with 95% intervals:"
        )
        lines += [f"  {name:<24}{shown(figures['all']['ndcg'])}" for name, figures in systems]
        lines += [f"  {EXPOSURE}"] if report["impressions"] else []
    for label, rankers in report.get("probabilities", {}).items():
        lines.append(f"AUC for {label}: " + ", ".join(f"{name} {shown(own['auc'])}" for name, own in rankers.items()))
    for label, rankers in report.get("amounts", {}).items():
        explained = ", ".join(f"{name} {shown(own['explained'])}" for name, own in rankers.items())
        lines.append(f"Share of the variance of {label} explained: {explained}")
    if report["choices"]["preranker"]["use"] != "none" and "cuts" in report:
        kept = report["cuts"]["shortlisted"]
        lines.append(f"Share of the ranker's top ten that pre-ranking keeps: {shown(kept['surviving'])}")
    return lines
