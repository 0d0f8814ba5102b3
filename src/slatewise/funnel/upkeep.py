"""Looking after a model directory: compacting, erasing, going back to a version, and backing up."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from slatewise.core.errors import InputError, unknown
from slatewise.core.files import discard, replacing
from slatewise.core.units import DAY, SECOND, wall_time
from slatewise.data.dataset import erase_users
from slatewise.data.journal import Journal
from slatewise.data.served import Served
from slatewise.data.vocabulary import FORGOTTEN
from slatewise.funnel import directory
from slatewise.funnel.directory import Pointer
from slatewise.funnel.live import Live
from slatewise.funnel.trained import Trained, covered

Place = str | PathLike[str]
Logs = tuple[Journal, Served]

COMPACT_AFTER = 100_000  # entries or pages; or a tenth of those before, so that the work grows no faster than the log
PAGES_KEPT = 7 * DAY  # in SQLite, where a late event can find its page


@contextmanager
def alone_in(root: Path) -> Iterator[Logs]:
    with directory.readable(root):
        Pointer.read(root)
        journal, served = directory.open_logs(root)
    with closing(journal), closing(served), directory.locked(root):
        yield journal, served


def is_due(root: Path, journal: Journal, served: Served) -> bool:
    """Whether to compact."""
    folder = Pointer.read(root).folders(root)[0]
    entries, pages = (log.noted(f"compacted {folder.name}") for log in (journal, served))
    if journal.erasures(entries):
        return True
    return any(log.last - done >= max(COMPACT_AFTER, done // 10) for log, done in ((journal, entries), (served, pages)))


def mark_compacted(version: str, logs: Logs, positions: tuple[int, int]) -> None:
    for log, position in zip(logs, positions, strict=True):
        with log.transaction() as connection:
            log.note(connection, f"compacted {version}", position)


def compact(path: Place) -> None:
    """Move old events and pages to Parquet, finish erasures, and save the live state so that it opens at once."""
    with alone_in(root := Path(path)) as (journal, served):
        pointer, reached = Pointer.read(root), (journal.last, served.last)
        _save_checkpoints(root, pointer, journal, served)
        finish_erasures(root, journal, served)
        journal.archive(reached[0])
        served.archive(served.last_before(wall_time() - PAGES_KEPT))
        mark_compacted(pointer.version, (journal, served), reached)


def _save_checkpoints(root: Path, pointer: Pointer, journal: Journal, served: Served) -> None:
    with directory.readable(root):
        for folder in pointer.folders(root):
            Live(Trained.read(folder), journal, served, pointer.trial).save_checkpoint(folder)


def finish_erasures(root: Path, journal: Journal, served: Served) -> None:
    """Take erased users out of the archive, out of every version's log and list of ids, and out of spare pages."""
    if erasures := journal.erasures(journal.noted("erased")):
        journal.erase({body["user"]: position for position, body in erasures.items()}, archived_too=True)
        # Another worker may have been answering the user just then.
        served.erase({body["user"]: served.last_before(body["time"] + SECOND) for body in erasures.values()}, True)
        if journal.flush() and served.flush():
            with journal.transaction() as connection:
                journal.note(connection, "erased", max(erasures))
    for folder in directory.versions(root) if (everyone := journal.erasures(0)) else ():
        if (saved := directory.checkpoint_of(folder)) and int(saved.name.rpartition("-")[2]) < max(everyone):
            discard(saved)
        try:
            about = directory.read_json(folder / "model.json")
            users = {body["user"] for at, body in everyone.items() if at > covered(about, journal)[0]}
            _erase_from(folder, about, users)
        except (ValueError, FileNotFoundError) as error:  # a damaged version could not be gone back to
            if isinstance(error, InputError) or folder in Pointer.read(root).folders(root):
                raise
            discard(folder)


def _erase_from(folder: Path, about: dict[str, Any], users: Collection[str]) -> None:
    names = [FORGOTTEN if name in users else name for name in about["past"]["users"]]
    if names != about["past"]["users"]:
        erase_users(folder / "log", users)
        with replacing(folder / "model.json") as draft:
            draft.write_text(json.dumps(about | {"past": about["past"] | {"users": names}}))


def rollback(path: Place, version: str | None = None) -> str:
    """Serve a version that is kept, and return its name. By default: end a trial, or else go one version back."""
    with alone_in(root := Path(path)) as (journal, served):
        pointer, kept = Pointer.read(root), [folder.name for folder in directory.versions(root)]
        if version is None:
            earlier = [pointer.version] if pointer.trial else [name for name in pointer.earlier if name in kept]
            if not earlier:
                raise InputError(f"{root} keeps no version earlier than the one in use.")
            version = earlier[-1]
        if version not in kept:
            raise unknown("version", version, kept)
        _save_checkpoints(root, Pointer(version), journal, served)  # which shows that it opens and answers
        directory.publish(root, version)
        return version


def promote(path: Place) -> str:
    """End a trial by serving its candidate to everyone."""
    if not (trial := Pointer.read(Path(path)).trial):
        raise InputError(f"{path} has no trial. Start one with: slatewise retrain {path} --trial 0.1")
    return rollback(path, trial.version)


def backup(path: Place, to: Place) -> None:
    """Copy a directory whole, even while it is served. The copy is a model directory."""
    root, target = Path(path), Path(to).absolute()
    if target.exists() or not target.parent.is_dir() or target.resolve().is_relative_to(root.resolve()):
        raise InputError(f"Cannot copy to {to}. Name a new folder, in one that exists, outside {root}.")
    with alone_in(root) as (journal, served), replacing(target) as draft:
        draft.mkdir(root.stat().st_mode)
        for name in (directory.POINTER, *directory.DOCUMENTS):
            shutil.copy2(root / name, draft)
        for name in (name for name in (directory.VERSIONS, "archive") if (root / name).exists()):
            shutil.copytree(root / name, draft / name, ignore=shutil.ignore_patterns(".*"))
        journal.copy_to(draft / directory.LIVE)
        served.copy_to(draft / directory.SERVED)
