"""The closed loop: a new version from the first log and all that was served since."""

import json
from pathlib import Path
from typing import Any

from slatewise.core.errors import InputError
from slatewise.core.progress import SILENT, Progress
from slatewise.data.dataset import Dataset
from slatewise.funnel import directory, upkeep
from slatewise.funnel.directory import Pointer, Trial
from slatewise.funnel.recommender import Recommender
from slatewise.funnel.trained import Trained
from slatewise.training import challenge
from slatewise.training.folding import folded, has_impressions
from slatewise.training.run import Config, Run, settings_for


def retrain(
    path: upkeep.Place,
    config: Config = None,
    *,
    trial: float | None = None,
    force: bool = False,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Train again, and publish the result unless it is measurably worse than the version in use.

    With `trial`, it is served to that share of the users beside that version. Returns `version`, which is None if
    it was refused, and the `comparison`.
    """
    if trial is not None and not 0 < trial < 1:
        raise InputError("A trial takes a share of the users between 0 and 1, such as 0.1.")
    with upkeep.alone_in(root := Path(path)) as (journal, served):
        (pointer := Pointer.read(root)).refuse_in_trial(root)
        (folder,) = pointer.folders(root)
        with directory.readable(root):
            old = Recommender(Trained.read(folder), journal, served)
            old.check_feeds()
            old.catch_up()
            upkeep.finish_erasures(root, journal, served)
            data, pages = folded(old, Dataset.open(folder / "log"))
        chosen = settings_for(data, config or old.trained.given, settings)
        if trial and (chosen.experiment or old.arms.shares):
            raise InputError("A model with an experiment of its own cannot be in a trial. End that experiment first.")
        run = Run(data, chosen, Progress() if progress else SILENT)
        trained = run.trained().covering(journal, old.position, pages, old.past.tables_until)
        trained = trained if has_impressions(old.past) else trained.remembering(old.past)
        report = json.loads(trained.documents["report.json"])
        comparison = challenge.on_live_requests(run, old) or challenge.by_reports(report, old.report)
        if comparison and (comparison["lead"]["high"] or 0) < 0 and not force:
            return {"version": None, "comparison": comparison}
        trained.add_to(root)
        upkeep.mark_compacted(trained.version, (journal, served), (old.position, pages))
        candidate = Trial(trained.version, trial) if trial else None
        directory.publish(root, pointer.version if trial else trained.version, candidate)
        return {"version": trained.version, "comparison": comparison}
