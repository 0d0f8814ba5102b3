"""A leaderboard for one stage: every entry is trained, stopped and tested on the same split."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from slatewise.core.errors import InputError, invalid, quoted
from slatewise.core.progress import SILENT, Progress
from slatewise.core.settings import NONE, USUAL, Settings, Specs
from slatewise.data.dataset import Dataset
from slatewise.metrics import intervals
from slatewise.training.assembly import student_of
from slatewise.training.entrants import Entrant, Entrants
from slatewise.training.evaluation import auc_estimate
from slatewise.training.run import Config, settings_for
from slatewise.training.study import Study

FORMAT = 1
STAGES = ("recall", "preranker", "ranker", "reranker")


def compare(data: Dataset, config: Config = None, *, progress: bool = True, **settings: Any) -> dict[str, Any]:
    """Give one of `recall`, `preranker`, `ranker` and `reranker` several entries, as in `ranker="lr,gbdt"`.

    Entries are names in one string, a list of stages, or a dictionary of stages under titles of your own. The
    other arguments are those of `train`.
    """
    named = {stage: _entries(settings.pop(stage)) for stage in STAGES if settings.get(stage) is not None}
    stage = _compared(named)
    entries = named.pop(stage)
    rest = {name: [*own.values()] if name == "recall" else next(iter(own.values())) for name, own in named.items()}
    common = settings_for(data, config, settings | rest)
    each = {title: _with(common, stage, spec) for title, spec in entries.items()}
    if stage == "preranker":  # so that the ranker is taught on longlists
        common = next((own for own in each.values() if own.preranker != NONE), common)
    if stage == "recall":
        common = common.overridden(recall=common.recall or USUAL)
    unused = stage != "preranker" and common.preranker != NONE
    study = Study(data, common.overridden(preranker=NONE if unused else None), Progress() if progress else SILENT)
    study.notes += ["The pre-ranker plays no part in this comparison."] * unused
    return leaderboard(study, stage, each)


def leaderboard(study: Study, stage: str, each: Mapping[str, Settings]) -> dict[str, Any]:
    """Best first. Each entry's figures stand beside their paired difference from the first that was named."""
    if study.data.rows and stage != "ranker":
        raise InputError("Rows with no user or item make no feeds. Compare rankers on them.")
    each = {title: own if stage == "preranker" else own.overridden(preranker=NONE) for title, own in each.items()}
    for own in each.values():  # a mistake in the last entry is reported before the first is trained
        study.recipe(own), student_of(own)
        if not study.data.rows:
            study.assembled(own)
    if not (study.validates and (study.data.rows or len(study.backtests[-1].choices))):
        raise InputError("Too little happens late in the log to validate and test on. Bring a longer log.")
    study.announce()
    enter = getattr(Entrants(study), stage)
    entrants: dict[str, Entrant] = {title: enter(own) for title, own in each.items()}
    reference = next(iter(entrants))
    rows = [_row(title, entrant, entrants[reference]) for title, entrant in entrants.items()]
    leading = next(iter(rows[0]["figures"]))
    rows.sort(key=lambda row: -(row["figures"][leading]["value"] or 0))
    return {"format": FORMAT, "stage": stage, "reference": reference, "rows": rows, "notes": study.notes}


def _row(title: str, entrant: Entrant, reference: Entrant) -> dict[str, Any]:
    figures, changes = {}, {}
    for name, own in entrant.aucs.items():
        figures[name], changes[name] = auc_estimate(*own), auc_estimate(*own, reference.aucs[name][1])
    for name, (units, values) in entrant.means.items():
        figures[name] = intervals.mean(values, units)
        changes[name] = intervals.mean(values - reference.means[name][1], units)
    return {
        "name": title,
        "figures": figures,
        "changes": changes,
        "training_seconds": round(entrant.seconds, 2),
        "milliseconds": round(entrant.milliseconds, 3),
        "details": {name: intervals.estimate(value, 0)["value"] for name, value in entrant.details.items()},
        "settings": entrant.settings,
    }


def _entries(given: Any) -> dict[str, dict[str, Any]]:
    titled = isinstance(given, Mapping) and "use" not in given
    listed = [*given.values()] if titled else given if isinstance(given, str | list | tuple) else [given]
    try:
        specs = TypeAdapter(Specs).validate_python(listed)
    except ValidationError as error:
        raise invalid("Entries", error) from None
    names = list(map(str, given)) if titled else [spec["use"] for spec in specs]
    return {f"{name} {n + 1}" if names.count(name) > 1 else name: specs[n] for n, name in enumerate(names) if name}


def _compared(named: Mapping[str, Mapping[str, Any]]) -> str:
    """Several channels beside another stage are that stage's recall, and are not compared."""
    several = [stage for stage, own in named.items() if len(own) > 1 and stage != "recall"]
    if len(several) > 1:
        raise InputError(f"Compare one stage at a time: {quoted(several)} each have several entries.")
    if not named or not all(named.values()):
        raise InputError("Name what to compare, as in --ranker lr,gbdt,deepfm; or --recall, --preranker or --reranker.")
    return several[0] if several else max(named, key=["recall", "ranker", "preranker", "reranker"].index)


def _with(common: Settings, stage: str, entry: dict[str, Any]) -> Settings:
    """An entry starts from the settings that the config gives its name."""
    if stage == "recall" and entry["use"] in (NONE["use"], USUAL):
        raise InputError(f'"{entry["use"]}" is no channel to compare. Name channels, as in --recall popular,als.')
    configured = (getattr(common, stage) or []) if stage in ("recall", "reranker") else [getattr(common, stage) or NONE]
    entry = next((spec for spec in configured if spec["use"] == entry["use"]), {}) | entry
    return common.overridden(**{stage: [entry] if stage == "recall" else entry})
