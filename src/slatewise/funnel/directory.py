"""The model directory: versions that are published whole or not at all, and a live log that outlasts them.

current.json        the format, and the version to use
versions/V/         model.json, arrays.bin, and log/ with the training data
live.sqlite         events and changes since
served.sqlite       the pages served
report.html, report.json, slatewise.toml       copies from the current version
"""

import json
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from slatewise.core.arrays import Array, Arrays
from slatewise.core.errors import InputError, too_new
from slatewise.core.settings import CONFIG
from slatewise.data.journal import Journal
from slatewise.data.served import Served

FORMAT = 4
POINTER, VERSIONS, LIVE, SERVED = "current.json", "versions", "live.sqlite", "served.sqlite"
DOCUMENTS = ("report.html", "report.json", CONFIG)
KEPT = 3  # versions
ALIGNMENT = 64


def new_version() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{secrets.token_hex(2)}"


def read_json(path: Path) -> Any:
    content = json.loads(path.read_bytes())
    if content["format"] > FORMAT:
        raise too_new(path)
    return content


def current(root: Path) -> Path:
    """The folder of the version in use."""
    if not (root / POINTER).is_file():
        raise InputError(f"{root} is not a model directory. Make one with: slatewise train EVENTS -o {root}")
    return root / VERSIONS / str(read_json(root / POINTER)["version"])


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
            read_json(root / POINTER)["version"]
            return
        except (json.JSONDecodeError, KeyError, TypeError):
            pass
    if clashes := [name for name in (POINTER, *DOCUMENTS) if (root / name).exists()]:
        raise InputError(f"{root} is not a model directory, and its {clashes[0]} would be lost. Choose another.")


def add_version(root: Path, version: str, write: Callable[[Path], None]) -> None:
    """Let `write` fill and try out a draft folder, then rename it into place."""
    check_writable(root)
    existed, versions = root.exists(), root / VERSIONS
    draft, final = versions / f".{version}.{secrets.token_hex(4)}", versions / version
    if not final.exists():
        try:
            draft.mkdir(parents=True)
            write(draft)
            _flush(*draft.rglob("*"), draft)
            draft.rename(final)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            with suppress(OSError):  # only if empty: another run may be publishing here
                for folder in [versions] if existed else [versions, root]:
                    folder.rmdir()
            raise
        _flush(versions)


def make_current(root: Path, version: str) -> None:
    versions, final = root / VERSIONS, root / VERSIONS / version
    _replace(root / POINTER, json.dumps({"format": FORMAT, "version": version}).encode())
    for name in DOCUMENTS:
        _replace(root / name, (final / name).read_bytes())
    _flush(root)
    earlier = sorted(path.parent for path in versions.glob("[0-9]*/arrays.bin") if path.parent != final)
    for folder in earlier[: 1 - KEPT]:
        shutil.rmtree(folder, ignore_errors=True)


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    draft.write_bytes(content)
    _flush(draft)
    draft.replace(path)


def _flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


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
