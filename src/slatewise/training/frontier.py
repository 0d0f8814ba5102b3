"""The trade-off between two labels: PE-LTR run under a range of lower bounds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from slatewise.core.errors import InputError
from slatewise.core.progress import SILENT, Progress
from slatewise.core.registry import find
from slatewise.core.settings import NONE
from slatewise.data.dataset import Dataset
from slatewise.nn.preset import Preset
from slatewise.rank.ranker import Recipe
from slatewise.rank.value import by_label
from slatewise.training.comparison import leaderboard
from slatewise.training.run import Config, settings_for
from slatewise.training.study import Study

BOUNDS = ((0.98, 0.0), (0.85, 0.05), (0.65, 0.15), (0.4, 0.4), (0.15, 0.65), (0.05, 0.85), (0.0, 0.98))


def frontier(
    data: Dataset, between: Sequence[str], config: Config = None, *, progress: bool = True, **settings: Any
) -> dict[str, Any]:
    """A leaderboard of one network under each pair of bounds. The other arguments are those of `train`.

    "fairest" names the entry whose worse label is least bad on validation: least misery. Losses are measured
    against the best that any entry reaches for that label, since one label may be far easier than the other.
    """
    common = settings_for(data, config, settings).overridden(preranker=NONE)
    ranker = common.ranker or {"use": "mmoe"}
    if ranker == NONE or not issubclass(find(Recipe, ranker["use"]), Preset):
        raise InputError(f"{ranker['use']} shares nothing between labels. Name one network, such as mmoe.")
    study = Study(data, common, Progress() if progress else SILENT)
    pair = list(by_label(dict.fromkeys(between), study.labels, "trade off"))
    if len(pair) != 2 or not study.task.impressions:
        raise InputError("A frontier is between two labels of a log of impressions, as in --frontier click,purchase.")
    each = {
        f"{first:g} / {second:g}": common.overridden(ranker=ranker | {"pareto": {pair[0]: first, pair[1]: second}})
        for first, second in BOUNDS
    }
    board = leaderboard(study, "ranker", each)
    board["rows"].sort(key=lambda row: list(each).index(row["name"]))
    losses = _losses(board | {"between": pair})
    return board | {"between": pair, "fairest": list(each)[int((losses / losses.min(axis=0)).max(axis=1).argmin())]}


def _losses(board: dict[str, Any]) -> Any:
    return np.array(
        [[row["details"][f"validation loss {label}"] or 1 for label in board["between"]] for row in board["rows"]]
    )


def plot(board: dict[str, Any], path: Path) -> None:
    """Each entry's two validation losses. The line joins those that no other entry beats on both."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    losses, (first, second) = _losses(board), board["between"]
    efficient = losses[~(losses[:, None] > losses).all(axis=2).any(axis=1)]
    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "axes.formatter.useoffset": False}):
        figure = Figure((7, 5), layout="constrained")
        axes = figure.subplots()
        axes.plot(*efficient[efficient[:, 0].argsort()].T, color="#2f6f8f", label="Beaten on both by no other")
        for row, point, marker in zip(board["rows"], losses, "os^vDP*", strict=True):
            title = row["name"] + ", fairest" * (row["name"] == board["fairest"])
            axes.scatter(point[0], point[1], s=70, marker=marker, zorder=2, label=title)
        axes.legend(title=f"Least shares, {first} / {second}")
        axes.set_title("Validation log loss, over that of predicting the mean: lower is better")
        axes.set(xlabel=first, ylabel=second)
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
