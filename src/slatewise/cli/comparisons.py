"""The compare command: which kind its flags ask for, and its results as tables."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import slatewise as sw
from slatewise.cli import display, flags
from slatewise.core.settings import Settings
from slatewise.experiments.analysis import differs
from slatewise.training import frontier
from slatewise.training.entrants import HANDED_OVER
from slatewise.training.report import shown

PICTURES = (".svg", ".png", ".pdf")


def check_plot(plot: Path | None, between: str | None) -> None:
    if plot and not between:
        raise sw.InputError("--plot draws a frontier. Add --frontier with two labels, as in click,purchase.")
    if plot and plot.suffix not in PICTURES:
        raise sw.InputError(f"--plot takes a file name that ends in {', '.join(PICTURES)}.")
    display.check_output(plot, None, "--plot")


def run(
    data: sw.Dataset, settings: Settings, stages: Mapping[str, Any], between: str | None, plot: Path | None
) -> dict[str, Any]:
    if between is None:
        return sw.compare(data, settings, **stages)
    board = frontier.frontier(data, flags.names(between), settings, **stages)
    if plot:
        frontier.plot(board, plot)
    return board


def show(board: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(board, indent=1))
        return
    rows, reference = board["rows"], board["reference"]
    names = [name for name in rows[0]["figures"] if "between" in board or not name.startswith("log loss")]
    print("On the test window, with 95% intervals")
    display.grid(
        {row["name"]: {name: shown(row["figures"][name], ".4f") for name in names} | _costs(row) for row in rows}
    )
    if others := [row for row in rows if row["name"] != reference]:
        print(f"\nChange from {reference}, paired on the same examples; * leaves out zero")
        display.grid({row["name"]: {name: _change(row["changes"][name]) for name in names} for row in others})
    if pair := board.get("between"):
        print(f"\nEntries are the least shares of {' / '.join(pair)}. Fairest on validation: {board['fairest']}")


def _costs(row: Mapping[str, Any]) -> dict[str, str]:
    costs = {"training s": f"{row['training_seconds']:.1f}", "request ms": f"{row['milliseconds']:.2f}"}
    shares = {"share of the ranker's time": "of the ranker's", HANDED_OVER: "fallback"}
    return costs | {title: f"{row['details'][name]:.0%}" for name, title in shares.items() if name in row["details"]}


def _change(change: dict[str, float | None]) -> str:
    return shown(change, "+.4f") + ("*" if differs(change) else " ")
