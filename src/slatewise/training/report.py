"""What a run leaves for people: report.json, report.html, and slatewise.toml with every choice it made."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w
from jinja2 import Environment, PackageLoader, StrictUndefined

from slatewise.core.registry import spec_of
from slatewise.core.settings import NONE, Settings
from slatewise.core.units import spoken
from slatewise.data.dataset import Dataset
from slatewise.features.past import Past
from slatewise.features.windows import Window
from slatewise.funnel.runner import Funnel
from slatewise.rank.ranker import Learner

FORMAT = 1
EXPOSURE = "These lists get credit only for items that the old system showed, so judge the ranker by its AUC."
PREAMBLE = "# Every choice that training made. Edit it and pass it to --config; what you delete is chosen again.\n"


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
    learner: Learner | None,
    value: dict[str, float],
    findings: Mapping[str, Any],
) -> dict[str, str]:
    choices = settings.model_copy(
        update={
            "repeats": funnel.repeats,
            "data": data.settings,
            "recall": [spec_of(source) for source in funnel.sources],
            "ranker": spec_of(learner) if learner else NONE,
            "layout": spec_of(funnel.layout) if funnel.layout else settings.layout,
            "value": value,
        }
    ).model_dump(mode="json", exclude_none=True)
    report = {"format": FORMAT, "data": data.summary, "choices": choices, **findings}
    pages = Environment(loader=PackageLoader("slatewise.training", "."), autoescape=True, undefined=StrictUndefined)
    return {
        "report.json": json.dumps(report, indent=1),
        "report.html": pages.get_template("report.html").render(
            report=report, understood=data.describe(), exposure=EXPOSURE
        ),
        "slatewise.toml": PREAMBLE + tomli_w.dumps(choices),
    }


def headline(report: Mapping[str, Any]) -> list[str]:
    """The test window's main figures, in lines for a terminal."""

    def shown(estimate: Mapping[str, float | None]) -> str:
        value, low = estimate["value"], estimate["low"]
        return "none" if value is None else f"{value:.3f}" + ("" if low is None else f" ± {value - low:.3f}")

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
    return lines
