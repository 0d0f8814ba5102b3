"""All that training made, in the form in which it is stored."""

import shutil
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from slatewise.core.arrays import Arrays, nested, within
from slatewise.core.errors import InputError
from slatewise.core.registry import build, spec_of
from slatewise.core.settings import CONFIG, DataSettings, Settings, Value, written
from slatewise.core.stages import Arranger, Filter, Scorer, Source, Stage
from slatewise.data.dataset import Dataset
from slatewise.data.journal import Journal
from slatewise.features.building import put_together, taken_apart
from slatewise.features.checkpoint import responses_in
from slatewise.features.content_types import type_count, type_names, type_number
from slatewise.features.log import Log, Segment
from slatewise.features.past import Past
from slatewise.features.responses import Responses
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
    def of(
        cls, funnel: Funnel, arms: Arms, past: Past, data: Dataset, documents: dict[str, str], given: Settings
    ) -> Self:
        if data.rows:  # whose features read no past
            past = replace(
                past, events=Log(Segment({name: own[-1:] for name, own in past.events.base.columns.items()}))
            )
        stored_past, arrays = taken_apart(past)
        about = {"reading": data.settings.model_dump(), "past": stored_past}
        about["given"] = given.model_dump(mode="json", exclude_none=True)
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
        given = self.given.overridden(value=funnel.ranker.goal).model_dump(mode="json", exclude_none=True)
        return replace(self, about=self.about | {"given": given}, documents=documents)._with(
            funnel, replace(arms, funnels=funnels)
        )

    def covering(self, journal: Journal, position: int, pages: int, tables_until: int) -> Self:
        """Marked as having been trained on the live logs up to these positions."""
        past, covers = self.about["past"] | {"tables_until": tables_until}, [journal.identity, position, pages]
        return replace(self, about=self.about | {"past": past, "covers": covers})

    def remembering(self, earlier: Past) -> Self:
        """With what bandits have counted of served pages, where the training log does not hold those."""
        types = [type_number(earlier, name) for name in type_names(self.past())]
        arrays = {}
        for number, own in enumerate(earlier.responses.values()):
            arrays[f"responses/{number}"] = own.at(own.day, type_count(earlier) + 1)[:, :, types]
        days = {arm: own.day for arm, own in earlier.responses.items()}
        return replace(self, about=self.about | {"responses": days}, arrays=self.arrays | arrays)

    def responses(self) -> dict[str, Responses]:
        return responses_in(self.about.get("responses", {}), self.arrays)

    def covered(self, journal: Journal) -> tuple[int, int]:
        return covered(self.about, journal)

    @property
    def given(self) -> Settings:
        """What the user asked for. Earlier formats kept only what was then chosen."""
        return Settings.checked(CONFIG, self.about.get("given") or tomllib.loads(self.documents[CONFIG]))

    @property
    def folder(self) -> Path | None:
        return self.log.parent if isinstance(self.log, Path) else None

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

    def add_to(self, root: Path) -> None:
        """As a version of a model directory, once it has been read back and has answered."""

        def write(folder: Path) -> None:
            self.write(folder)
            draft = Trained.read(folder)
            for funnel in (draft.funnel(), *draft.arms().funnels.values()):
                funnel.try_out(draft.past())

        directory.add_version(root, self.version, write)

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


def covered(about: dict[str, Any], journal: Journal) -> tuple[int, int]:
    """The positions in this journal, and among its pages, up to which a version's training log holds everything."""
    identity, position, pages = about.get("covers", (None, 0, 0))
    return (position, pages) if identity == journal.identity else (0, 0)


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
