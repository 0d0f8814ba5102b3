"""All that training made, in the form in which it is stored."""

import shutil
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from slatewise.core.arrays import Arrays, nested, within
from slatewise.core.errors import InputError
from slatewise.core.registry import build, spec_of
from slatewise.core.settings import CONFIG, DataSettings, Value, written
from slatewise.core.stages import Arranger, Filter, Scorer, Source, Stage
from slatewise.data.dataset import Dataset
from slatewise.features.building import put_together, taken_apart
from slatewise.features.log import Log, Segment
from slatewise.features.past import Past
from slatewise.funnel import directory
from slatewise.funnel.arms import Arms
from slatewise.funnel.migrations import migrated
from slatewise.funnel.runner import Funnel
from slatewise.page.placing import Placing

ROLES: dict[str, type[Stage]] = {
    "sources": Source,
    "filters": Filter,
    "preranker": Scorer,
    "ranker": Scorer,
    "scorers": Scorer,
    "arrangers": Arranger,
    "placing": Placing,
}
SINGLE = ("preranker", "ranker", "placing")
NUMBERS = ("depth", "longlist", "shortlist", "repeats", "ranks")


@dataclass(frozen=True)
class Trained:
    about: dict[str, Any]
    arrays: Arrays
    documents: dict[str, str]  # the report and the config, by file name
    log: Dataset | Path

    @classmethod
    def of(cls, funnel: Funnel, arms: Arms, past: Past, data: Dataset, documents: dict[str, str]) -> Self:
        if data.rows:  # whose features read no past
            past = replace(
                past, events=Log(Segment({name: own[-1:] for name, own in past.events.base.columns.items()}))
            )
        stored_past, arrays = taken_apart(past)
        about = {"reading": data.settings.model_dump(), "past": stored_past}
        return cls(about, nested("past", arrays), documents, data)._with(funnel, arms)

    def _with(self, funnel: Funnel, arms: Arms) -> Self:
        """A new version, with these funnels."""
        arrays = dict(self.arrays)
        stored_arms = {
            name: {"share": arms.shares[name], "funnel": _taken_apart(variant, f"arms/{number}/", arrays)}
            for number, (name, variant) in enumerate(arms.funnels.items())
        }
        about = {
            "version": directory.new_version(),
            "funnel": _taken_apart(funnel, "", arrays),
            "experiment": {"name": arms.experiment, "arms": stored_arms},
        }
        return replace(self, about=self.about | about, arrays=arrays)

    def revalued(self, value: Value) -> Self:
        """A new version with another value. An arm that has a value of its own keeps it."""
        past, arms, choices = self.past(), self.arms(), tomllib.loads(self.documents[CONFIG])
        funnel, described = self.funnel().revalued(value, past), choices.get("experiment", {}).get("arms", {})
        funnels = {
            name: variant.revalued(value, past) if variant.ranks and "value" not in described[name] else variant
            for name, variant in arms.funnels.items()
        }
        assert funnel.ranker
        documents = self.documents | {CONFIG: written(choices | {"value": funnel.ranker.goal})}
        return replace(self, documents=documents)._with(funnel, replace(arms, funnels=funnels))

    @property
    def version(self) -> str:
        return str(self.about["version"])

    @property
    def reading(self) -> DataSettings:
        return DataSettings(**self.about["reading"])

    def past(self) -> Past:
        """A new past, as it was at the end of the training log."""
        return put_together(self.about["past"], within("past", self.arrays))

    def funnel(self) -> Funnel:
        return _put_together(self.about["funnel"], "", self.arrays)

    def arms(self) -> Arms:
        name, arms = self.about["experiment"]["name"], self.about["experiment"]["arms"]
        funnels = {
            arm: _put_together(stored["funnel"], f"arms/{number}/", self.arrays)
            for number, (arm, stored) in enumerate(arms.items())
        }
        return Arms(name, {arm: stored["share"] for arm, stored in arms.items()}, funnels)

    def write(self, folder: Path) -> None:
        directory.write_version(folder, self.about, self.arrays)
        for name, text in self.documents.items():
            (folder / name).write_text(text, "utf-8")
        if isinstance(self.log, Path):
            if not self.log.is_dir():
                raise InputError(f"{self.log.parent} has been removed since it was opened. Open the model again.")
            shutil.copytree(self.log, folder / "log")
        else:
            self.log.save(folder / "log")

    @classmethod
    def read(cls, folder: Path) -> Self:
        documents = {name: (folder / name).read_text("utf-8") for name in directory.DOCUMENTS}
        return cls(*migrated(*directory.read_version(folder)), documents, folder / "log")


def _taken_apart(funnel: Funnel, prefix: str, arrays: Arrays) -> dict[str, Any]:
    """A funnel as JSON. What its stages learnt is added to `arrays`."""
    stages = {}
    for role in ROLES:
        group = list(filter(None, [getattr(funnel, role)])) if role in SINGLE else getattr(funnel, role)
        stages[role] = [spec_of(stage) for stage in group]
        for number, stage in enumerate(group):
            arrays |= nested(f"{prefix}{role}/{number}", stage.learned)
    return {name: getattr(funnel, name) for name in NUMBERS} | {"stages": stages}


def _put_together(stored: dict[str, Any], prefix: str, arrays: Arrays) -> Funnel:
    stages: dict[str, Any] = {
        role: [
            build(kind, spec | {"learned": within(f"{prefix}{role}/{number}", arrays)})
            for number, spec in enumerate(stored["stages"][role])
        ]
        for role, kind in ROLES.items()
    }
    stages |= {role: next(iter(stages[role]), None) for role in SINGLE}
    return Funnel(**stages, **{name: stored[name] for name in NUMBERS})
