"""The model directory: versions that are published whole or not at all, and a live log that outlasts them.

current.json        the format, the version to use, and any that is on trial beside it
versions/V/         model.json, arrays.bin, log/ with the training data, and a checkpoint of the live state
live.sqlite         events and changes since
served.sqlite       the pages served
archive/            the older rows of those two
report.html, report.json, slatewise.toml       copies from the current version
"""

import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from fcntl import LOCK_EX, flock
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import apsw
import numpy as np

from slatewise.core.arrays import Array, Arrays
from slatewise.core.errors import InputError, too_new
from slatewise.core.files import discard, replacing, sweep
from slatewise.core.settings import CONFIG
from slatewise.data.journal import Journal
from slatewise.data.served import Served

FORMAT = 5
POINTER, VERSIONS, LIVE, SERVED = "current.json", "versions", "live.sqlite", "served.sqlite"
DOCUMENTS = ("report.html", "report.json", CONFIG)
CHECKPOINT = "checkpoint-"
KEPT = 3  # versions
ALIGNMENT = 64


def new_version() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{secrets.token_hex(2)}"


def read_json(path: Path) -> Any:
    content = json.loads(path.read_bytes())
    if content["format"] > FORMAT:
        raise too_new(path)
    return content


@dataclass(frozen=True)
class Trial:
    """An A/B test of a candidate version against the one in use."""

    version: str
    share: float  # of the users

    @property
    def name(self) -> str:
        return f"trial of {self.version}"


@dataclass(frozen=True)
class Pointer:
    version: str
    trial: Trial | None = None
    earlier: tuple[str, ...] = ()  # the versions that were in use before it, to go back through

    @classmethod
    def read(cls, root: Path) -> Self:
        if not (root / POINTER).is_file():
            raise InputError(f"{root} is not a model directory. Make one with: slatewise train EVENTS -o {root}")
        content = read_json(root / POINTER)
        trial = Trial(**content["trial"]) if content.get("trial") else None
        return cls(str(content["version"]), trial, tuple(content.get("earlier", ())))

    def refuse_in_trial(self, root: Path) -> None:
        if self.trial:
            raise InputError(f"A trial is running. End it first, with slatewise promote {root} or rollback {root}.")

    def folders(self, root: Path) -> list[Path]:
        """Of the version in use, and of any candidate."""
        return [root / VERSIONS / own.version for own in (self, self.trial) if own]


def versions(root: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path.parent for path in (root / VERSIONS).glob("[0-9]*/arrays.bin"))


def made_at(version: str) -> datetime:
    return datetime.fromisoformat(version.partition("-")[0]).replace(tzinfo=UTC)


def checkpoint_of(folder: Path) -> Path | None:
    return max(folder.glob(f"{CHECKPOINT}*"), default=None)


@contextmanager
def readable(root: Path) -> Iterator[None]:
    """Tells a user what it means when reading the directory fails."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, apsw.Error) as error:
        mend = "Check that it is complete and writable, restore it, or train again"
        raise InputError(f"The model in {root} cannot be opened ({error}). {mend}.") from error


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Whatever changes a directory's versions or archive waits for any other. Servers go on as they were."""
    if not (root / POINTER).exists():
        yield
        return
    descriptor = os.open(root, os.O_RDONLY)
    try:
        flock(descriptor, LOCK_EX)
        for folder in (root / VERSIONS, root / "archive"):
            sweep(folder)
        yield
    finally:
        os.close(descriptor)


def open_logs(root: Path) -> tuple[Journal, Served]:
    journal, served = Journal(root / LIVE), Served(root / SERVED)
    served.take_over(journal)
    return journal, served


def check_writable(root: Path) -> None:
    """Refuse a place where publishing would fail, or would overwrite files that are not ours."""
    nearest = next(path for path in (root, *root.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a directory that can be written to. Choose another with -o.")
    if (root / POINTER).exists():
        try:
            Pointer.read(root).refuse_in_trial(root)
            return
        except (json.JSONDecodeError, KeyError, TypeError):
            pass
    if clashes := [name for name in (POINTER, *DOCUMENTS) if (root / name).exists()]:
        raise InputError(f"{root} is not a model directory, and its {clashes[0]} would be lost. Choose another.")


def add_version(root: Path, version: str, write: Callable[[Path], None]) -> None:
    """Let `write` fill and try out a draft folder, then rename it into place."""
    check_writable(root)
    existed, final = root.exists(), root / VERSIONS / version
    if not final.exists():
        try:
            with replacing(final) as draft:
                draft.mkdir(parents=True)
                write(draft)
        except BaseException:
            with suppress(OSError):  # only if empty: another run may be publishing here
                for folder in [final.parent] if existed else [final.parent, root]:
                    folder.rmdir()
            raise


def publish(root: Path, version: str, trial: Trial | None = None) -> None:
    """The version to go back to is kept whatever its age."""
    before = Pointer.read(root) if (root / POINTER).exists() else Pointer(version)
    earlier = tuple(takewhile(version.__ne__, (*before.earlier, before.version)))[-KEPT:]
    pointer = Pointer(version, trial, earlier)
    wanted = pointer.folders(root) + [root / VERSIONS / name for name in earlier[-1:]]
    contents = {POINTER: json.dumps({"format": FORMAT, **asdict(pointer)}).encode()}
    for name, content in (contents | {name: (wanted[0] / name).read_bytes() for name in DOCUMENTS}).items():
        with replacing(root / name) as draft:
            draft.write_bytes(content)
    for folder in sorted(versions(root), key=lambda folder: folder in wanted)[:-KEPT]:
        discard(folder)


def write_version(folder: Path, about: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """The arrays go end to end in one file, so that one mapping serves them all; model.json says where."""
    places, offsets = {}, {}
    with (folder / "arrays.bin").open("wb") as file:
        for name, given in arrays.items():
            array = np.asarray(given)
            if array.dtype.hasobject:
                raise InputError(f'"{name}" holds Python objects. A stage can learn only arrays of numbers or text.')
            content = array.tobytes()
            digest = sha256(content).digest()
            if digest not in offsets:  # many indexes come out equal, such as "all events" and "all clicks"
                offsets[digest] = file.tell()
                file.write(content + bytes(ALIGNMENT - len(content) % ALIGNMENT))
            places[name] = {"dtype": array.dtype.str, "shape": array.shape, "offset": offsets[digest]}
    (folder / "model.json").write_text(json.dumps({"format": FORMAT, **about, "arrays": places}))


def read_version(folder: Path) -> tuple[dict[str, Any], Arrays]:
    about = read_json(folder / "model.json")
    # Copy-on-write: workers share the pages, and compiled loops see ordinary writable arrays.
    mapped = np.memmap(folder / "arrays.bin", np.uint8, "c")
    arrays: Arrays = {
        name: np.ndarray(place["shape"], np.dtype(place["dtype"]), mapped, place["offset"])
        for name, place in about.pop("arrays").items()
        if not np.dtype(place["dtype"]).hasobject
    }
    return about, arrays
