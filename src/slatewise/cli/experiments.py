"""The experiment command: which kind its flags ask for, and its results as tables."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import slatewise as sw
from slatewise.cli import display, flags
from slatewise.core.progress import Progress
from slatewise.core.registry import find
from slatewise.core.settings import Settings
from slatewise.experiments import simulated
from slatewise.experiments.analysis import differs
from slatewise.simulator.blueprint import Blueprint
from slatewise.training.report import shown

DAYS = 7
LAYOUTS = "fixed,imab,thompson,pmdnn"
TITLES = {"uv_ctr": "uv CTR", "ctr": "CTR"}
PERCENTAGES = ("uv_ctr", "ctr", "conversion")


def run(
    directory: Path | None, world: Path | None, url: str | None, days: int | None, training: Mapping[str, Any]
) -> dict[str, Any]:
    if directory is None:
        _refuse({"world": world, "url": url}, "needs a model directory")
        plan = Blueprint.sized(training["size"] or "small", training["seed"] or 0, flags.names(training["off"]))
        return simulated.from_nothing(plan, _settings(training), days or DAYS, Progress())
    _refuse(training, "is for an experiment with no model directory; a model's arms come from its config")
    if world is None:
        _refuse({"url": url, "days": days}, "needs --world")
        return sw.experiment(sw.open(directory))
    return simulated.in_world(sw.open(directory), Blueprint.read(world), days or DAYS, url, Progress())


def _refuse(given: Mapping[str, Any], why: str) -> None:
    for name, value in given.items():
        if value is not None:
            raise sw.InputError(f"--{name} {why}.")


def _settings(training: Mapping[str, Any]) -> Settings:
    settings = Settings.read(training["config"])
    effort = training["effort"] or (None if "effort" in settings.model_fields_set else "quick")
    settings = settings.overridden(effort=effort, seed=training["seed"])
    if settings.experiment and not training["layout"]:
        return settings
    names = flags.names(training["layout"] or LAYOUTS)
    if len(names) < 2:
        raise sw.InputError("Name at least two layouts to compare, as in --layout fixed,pmdnn.")
    for name in set(names) - {"none"}:
        find(sw.Arranger if ":" in name else sw.Layout, name)
    arms = {f"{name} {n + 1}" if names.count(name) > 1 else name: {"layout": name} for n, name in enumerate(names)}
    return settings.overridden(experiment={"name": "layouts", "arms": arms}, layout=settings.layout or "none")


def show(results: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(results, indent=1))
        return
    arms, (control, *others) = results["arms"], results["arms"]
    print(f'Experiment "{results["name"]}"' + (", on simulated users" if results["simulated"] else ""))
    if not any(arm["totals"]["uv"] for arm in arms.values()) and not results["left_out"]:
        print("No user has been served in it yet.")
        return
    display.grid({name: _figures(arm) for name, arm in arms.items()})
    print(f"\nChange from {control}, with 95% intervals over users; * leaves out zero")
    rates = arms[control]["rates"]
    display.grid({_title(rate): {name: _lift(arms[name]["lifts"][rate]) for name in others} for rate in rates})
    check = results["sample_ratio"]
    verdict = "MISMATCH: users are missing unevenly, so do not trust the changes" if check["mismatch"] else "as planned"
    print(f"\nSample ratio: {verdict} (p = {check['p_value']:.2g})")
    if results["left_out"]:
        print(f"{results['left_out']:,} users are left out: the arms changed under them. Rename a changed experiment.")


def _title(name: str) -> str:
    return TITLES.get(name, name.replace("_", " "))


def _figures(arm: Mapping[str, Any]) -> dict[str, str]:
    totals = {name: f"{total:,.0f}" for name, total in arm["totals"].items()}
    rates = {name: "-" if (rate := arm["rates"][name]["value"]) is None else f"{rate:.2%}" for name in PERCENTAGES}
    order = ("pv", "pv_click", "uv", "uv_click", *PERCENTAGES, "revenue")
    return {_title(name): (totals | rates)[name] for name in order}


def _lift(lift: dict[str, float | None]) -> str:
    if lift["value"] is None:
        return "-"
    interval = "too few users" if lift["low"] is None else f"{lift['low']:+.1%} to {lift['high']:+.1%}"
    return f"{lift['value']:+.1%} ({interval}){'*' if differs(lift) else ' '}"


def show_estimate(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result, indent=1))
        return
    print(
        f"The value of a page, over {result['pages']:,} {'simulated ' * result['simulated']}pages, with 95% intervals"
    )
    rows = {"as served": {"value": shown(result["served"]), "change": ""}}
    for name, own in result["estimates"].items():
        rows[name] = {
            "value": shown(own["value"]),
            "change": shown(own["change"], "+.3f") + ("*" if differs(own["change"]) else " "),
        }
    display.grid(rows)
    print(f"* leaves out zero. Exploration could have shown {result['support']:.1%} of the other model's slots.")
