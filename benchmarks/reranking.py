"""Re-rankers against the order that they were given.

.venv/bin/python benchmarks/reranking.py ltr FOLDER               FOLDER holds LightGBM's ranking example
.venv/bin/python benchmarks/reranking.py pages                    simulated, with comparison on and off
.venv/bin/python benchmarks/reranking.py diversity FOLDER PLOT    FOLDER holds events.csv and items.csv
.venv/bin/python benchmarks/reranking.py latency                  what each stage adds to a served page
"""

import sys
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import lightgbm
import numpy as np
from matplotlib.figure import Figure
from scipy.sparse import csr_array

import slatewise as sw
from slatewise.core.ragged import offsets_of, owners_of, places_of
from slatewise.core.registry import build
from slatewise.experiments.simulated import InProcess, logged
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Examples, FeatureTable
from slatewise.funnel.listwise import leads_of
from slatewise.funnel.recommender import Recommender
from slatewise.metrics import intervals
from slatewise.models.listwise import in_order, listwise
from slatewise.rank.ranker import Lesson
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.live import play
from slatewise.simulator.world import World
from slatewise.training.report import shown

LISTWISE = {
    "prm": {"use": "prm"},
    "prm, no personal vector": {"use": "prm", "personal": False},
    "dlcm": {"use": "dlcm"},
    "dlcm, ListMLE": {"use": "dlcm", "loss": "listmle"},
}
FOLDS, FEATURES = 5, 300
WEIGHTS = (0.05, 0.15, 0.3, 0.5, 0.7)


def read_lists(path: Path) -> Examples:
    lines = [line.split() for line in path.read_text().splitlines()]
    cells = np.array([(row, *pair.split(":")) for row, line in enumerate(lines) for pair in line[1:]], float).T
    values = csr_array((cells[2], (cells[0].astype(int), cells[1].astype(int) - 1)), (len(lines), FEATURES)).toarray()
    offsets = offsets_of(np.loadtxt(f"{path}.query", np.int64))
    table = FeatureTable(offsets, {}, {str(number): own.astype(np.float32) for number, own in enumerate(values.T)})
    return Examples(table, np.array([line[:1] for line in lines], np.float32))


def ndcg(examples: Examples, scores: np.ndarray) -> np.ndarray:
    offsets, gains = examples.features.offsets, 2 ** examples.labels[:, 0] - 1
    discounts = (places_of(offsets) < 10) / np.log2(2 + places_of(offsets))
    found, best = (
        np.bincount(owners_of(offsets), gains[in_order(examples, by, 1_000)] * discounts) for by in (scores, gains)
    )
    return found / best.clip(1e-9)


def ltr(folder: Path) -> None:
    """The re-rankers learn from lists that a ranker ordered without having seen them."""
    train, test = (read_lists(folder / f"rank.{part}") for part in ("train", "test"))
    owners = owners_of(train.features.offsets)
    unused = ("recall", "actions", "item_attributes", "user_attributes", "scene", "groups", "amounts", "settings")
    plan = FeaturePlan(impressions=True, valued=False, history=1, rows=True, **dict.fromkeys(unused, ()))

    def ranker(examples: Examples, settings: dict):
        def matrix(some: Examples) -> np.ndarray:
            return np.column_stack(list(some.features.candidate.values()))

        data = lightgbm.Dataset(matrix(examples), examples.labels[:, 0], group=np.diff(examples.features.offsets))
        model = lightgbm.train({"objective": "lambdarank", "verbose": -1, **settings}, data)
        return lambda some: np.exp(model.predict(matrix(some)))

    print("| Ranker | Its NDCG@10 | " + " | ".join(LISTWISE) + " |\n" + "|---" * (2 + len(LISTWISE)) + "|")
    for title, settings in {"LambdaMART": {}, "Five stumps": {"num_leaves": 2, "num_iterations": 5}}.items():
        unseen, given, cells = np.empty(len(train)), ranker(train, settings)(test), []
        for fold in (owners % FOLDS == number for number in range(FOLDS)):
            unseen[fold] = ranker(train.where(~fold), settings)(train.where(fold))
        graded, rows = replace(train, labels=train.labels / 4), in_order(test, given, 1_000)
        lesson = Lesson(graded.where(owners % FOLDS == 1), graded.where(owners % FOLDS == 0), plan, {"grade": 1})
        ordered = FeatureTable(
            test.features.offsets, {}, {name: own[rows] for name, own in test.features.candidate.items()}
        )
        leads = leads_of(ordered.offsets, given[rows])[0]
        for spec in LISTWISE.values():
            stage, figures = build(sw.Arranger, spec), []
            own = owners % FOLDS > (1 if spec == LISTWISE["prm"] else -1)  # nor may the click model have seen them
            lists = train.where(own), unseen[own], train.labels[own, 0]
            for seed in range(3):
                stage = stage.changed(learned=listwise(stage, replace(lesson, seed=seed), *lists))
                figures.append(ndcg(Examples(ordered, test.labels[rows]), leads + stage.outputs(ordered, leads)))
            cells.append(shown(intervals.mean(np.mean(figures, axis=0) - ndcg(test, given)), "+.3f"))
        print(f"| {title} | {shown(intervals.mean(ndcg(test, given)))} | " + " | ".join(cells) + " |", flush=True)


def expected_clicks(model: Recommender, plan: Blueprint, days: int) -> tuple[np.ndarray, np.ndarray]:
    """For each user, the clicks that the simulator expects of their pages, and how many those were."""
    totals = np.zeros((2, plan.users))
    for lived in play(World.after_log(plan), InProcess(model), days):
        totals[:, lived.visits.users] += lived.response.chance.sum(axis=1), np.ones(len(lived.visits))
    return totals


def pages() -> None:
    print(
        "| Comparison | The ranker's clicks a page | "
        + " | ".join(LISTWISE)
        + " |\n"
        + "|---" * (2 + len(LISTWISE))
        + "|"
    )
    arms = {"plain": {}} | {title: {"reranker": spec} for title, spec in LISTWISE.items()}
    for off in ((), ("comparison",)):
        plan = Blueprint(seed=1, users=3_000, items=2_400, days=40, off=("satisfaction", "boredom", *off))
        settings = {"recall": "popular,item-cf,query", "layout": "none", "experiment": {"name": "lists", "arms": arms}}
        trained, rates = sw.train(logged(plan)[1], effort="quick", progress=False, **settings).trained, []
        for funnel in trained.arms().funnels.values():
            model = Recommender(trained, seed=0)
            model.funnel, model.arms = funnel, type(model.arms)()
            clicks, counts = expected_clicks(model, plan, 3)
            rates.append(clicks[counts > 0] / counts[counts > 0])
        cells = [shown(intervals.mean((own - rates[0]) / rates[0].mean()), "+.1%") for own in rates[1:]]
        print(f"| {'Off' if off else 'On'} | {rates[0].mean():.3f} | " + " | ".join(cells) + " |", flush=True)


def diversity(folder: Path, plot: Path) -> None:
    entries = {"none": "none", "prm": "prm", "dlcm": "dlcm"}
    entries |= {f"{name} {weight}": {"use": name, "diversity": weight} for name in ("mmr", "dpp") for weight in WEIGHTS}
    board = sw.compare(
        sw.load(folder / "events.csv", folder / "items.csv"), reranker=entries, effort="quick", progress=False
    )
    rows, figure = {row["name"]: row for row in board["rows"]}, Figure((6, 4), layout="constrained")
    for title in entries:
        figures, change = rows[title]["figures"], shown(rows[title]["changes"]["NDCG@10"], "+.4f")
        cells = f"{figures['NDCG@10']['value']:.4f}", change, f"{figures['diversity@10']['value']:.3f}"
        print(f"| {title} | {' | '.join(cells)} | {rows[title]['milliseconds']:.2f} |")
    axes = figure.subplots()
    for name, marker in (("mmr", "o"), ("dpp", "s")):
        own = [rows[title]["figures"] for title in ("none", *(f"{name} {weight}" for weight in WEIGHTS))]
        axes.plot(
            *([each[axis]["value"] for each in own] for axis in ("diversity@10", "NDCG@10")), marker=marker, label=name
        )
    axes.set(
        xlabel="Diversity of the top ten", ylabel="NDCG@10", title=f"At weights of 0, {', '.join(map(str, WEIGHTS))}"
    )
    axes.legend()
    figure.savefig(plot, metadata={"Date": None})


def latency() -> None:
    """The arms take turns, so that the machine's drift falls on all alike."""
    arms = {"the ranker alone": {}} | {name: {"reranker": name} for name in ("prm", "dlcm", "slateq", "mmr", "dpp")}
    arms |= {"spacing": {"rules": {"spacing": [{"by": "type", "most": 2, "window": 4}]}}, "explore": {"explore": 0.05}}
    settings = {"recall": "popular,item-cf", "layout": "none", "experiment": {"name": "latency", "arms": arms}}
    data = logged(Blueprint(seed=1, users=1_000, items=2_400, days=14))[1]
    model = sw.train(data, effort="quick", progress=False, ranker="gbdt", **settings)
    funnels, model.arms = model.arms.funnels, type(model.arms)()
    seconds = {title: [] for title in funnels}
    for user in model.past.users.names[:500]:
        for title, model.funnel in funnels.items():
            started = perf_counter()
            model.recommend(user)
            seconds[title].append(perf_counter() - started)
    for title, own in seconds.items():
        print(f"| {title} | {1_000 * np.median(own):.2f} |")


if __name__ == "__main__":
    commands = {command.__name__: command for command in (ltr, pages, diversity, latency)}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*map(Path, sys.argv[2:]))
