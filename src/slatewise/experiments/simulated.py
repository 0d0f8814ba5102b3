"""Running an experiment on simulated shoppers."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from slatewise.core.errors import InputError
from slatewise.core.progress import SILENT, Progress
from slatewise.core.settings import Settings
from slatewise.data.dataset import Dataset, load
from slatewise.experiments.analysis import experiment
from slatewise.funnel.feeds import Ask
from slatewise.funnel.recommender import Recommender
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.files import write_tables
from slatewise.simulator.live import Bodies, OverHttp, Shop, play
from slatewise.simulator.world import World


class InProcess:
    """A model in this process, as the world's shop."""

    def __init__(self, model: Recommender) -> None:
        self.model = model

    def pages(self, asks: Bodies) -> list[tuple[str, list[str]]]:
        feeds = self.model.answer([Ask(**ask) for ask in asks])
        return [(feed.request_id, [pick.item for pick in feed]) for feed in feeds]

    def send(self, kind: str, bodies: Bodies) -> None:
        model = self.model
        {"events": model.observe_many, "items": model.update_items, "users": model.update_users}[kind](bodies)


def logged(plan: Blueprint, progress: Progress = SILENT) -> tuple[World, Dataset]:
    """A world as its log left it, and that log, read from files as any other would be."""
    with TemporaryDirectory() as scratch:
        world, _ = write_tables(plan, Path(scratch), progress)
        return world, load(*(Path(scratch, f"{name}.csv") for name in ("events", "items", "users")))


def from_nothing(plan: Blueprint, settings: Settings, days: int, progress: Progress = SILENT) -> dict[str, Any]:
    """Simulate a log, train the arms on it, and let the world go on against them."""
    from slatewise.training.run import Run

    world, data = logged(plan, progress)
    return _played(world, Recommender(Run(data, settings, progress).trained(), seed=plan.seed), None, days, progress)


def in_world(model: Recommender, plan: Blueprint, days: int, url: str | None, progress: Progress) -> dict[str, Any]:
    """Play a model that was trained on the world's files: a scratch copy of it, or the server that serves it."""
    experiment(model)  # which says so now if it has none
    if url is None:
        return _played(World.after_log(plan), Recommender(model.trained, seed=plan.seed), None, days, progress)
    with closing(OverHttp(url)) as server:
        stats = server.call("GET", "/v1/stats")
        if not isinstance(stats, dict) or stats.get("model") != model.trained.version:
            raise InputError(f"{url} serves another model. Start it on this directory.")
        if stats["live_events"]:
            raise InputError(f"{url} already holds live events, which simulated ones would join. Serve a fresh copy.")
        return _played(World.after_log(plan), model, server, days, progress)


def _played(world: World, model: Recommender, server: Shop | None, days: int, progress: Progress) -> dict[str, Any]:
    world.check_days(days)
    if not set(model.past.items.names) <= set(world.goods.ids[world.goods.released < world.day].tolist()):
        raise InputError("The model was not trained on this world's files. Train on its events.csv and items.csv.")
    for _ in progress.track(range(days), "Playing"):
        for _ in play(world, server or InProcess(model), 1):
            pass
    return experiment(model)
