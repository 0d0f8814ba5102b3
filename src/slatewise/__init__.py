"""Slatewise: from an event log to a served, personalised feed."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slatewise.core.candidates import Candidates as Candidates
    from slatewise.core.errors import InputError as InputError
    from slatewise.core.stages import Arranger as Arranger
    from slatewise.core.stages import Filter as Filter
    from slatewise.core.stages import Scorer as Scorer
    from slatewise.core.stages import Source as Source
    from slatewise.data.dataset import Dataset as Dataset
    from slatewise.data.dataset import load as load
    from slatewise.experiments.analysis import experiment as experiment
    from slatewise.experiments.off_policy import estimate as estimate
    from slatewise.features.context import Context as Context
    from slatewise.features.past import Past as Past
    from slatewise.funnel.recommender import Recommender as Recommender
    from slatewise.funnel.recommender import open as open
    from slatewise.funnel.upkeep import backup as backup
    from slatewise.funnel.upkeep import compact as compact
    from slatewise.funnel.upkeep import promote as promote
    from slatewise.funnel.upkeep import rollback as rollback
    from slatewise.page.layout import Layout as Layout
    from slatewise.page.layout import Preferences as Preferences
    from slatewise.simulator.files import simulate as simulate
    from slatewise.training.comparison import compare as compare
    from slatewise.training.frontier import frontier as frontier
    from slatewise.training.retraining import retrain as retrain
    from slatewise.training.run import train as train

# GNU OpenMP's threads wait for each other by spinning, by default for so long that on a busy machine LightGBM runs
# a hundred times slower. It reads this when it is loaded.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

# Imported on first use, so that `slatewise --help` is instant and a server never loads torch.
_HOMES = {
    "core.candidates": ["Candidates"],
    "core.errors": ["InputError"],
    "core.stages": ["Arranger", "Filter", "Scorer", "Source"],
    "data.dataset": ["Dataset", "load"],
    "experiments.analysis": ["experiment"],
    "experiments.off_policy": ["estimate"],
    "features.context": ["Context"],
    "features.past": ["Past"],
    "funnel.recommender": ["Recommender", "open"],
    "funnel.upkeep": ["backup", "compact", "promote", "rollback"],
    "page.layout": ["Layout", "Preferences"],
    "simulator.files": ["simulate"],
    "training.comparison": ["compare"],
    "training.frontier": ["frontier"],
    "training.retraining": ["retrain"],
    "training.run": ["train"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"slatewise.{home}"), name)
    raise AttributeError(f"module 'slatewise' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
