"""Writing files so that a crash leaves the old ones or the new, and never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to make a file or a folder at. It takes the place of `path` once it is whole and on disk."""
    draft = _draft_of(path)
    try:
        yield draft
        flush(*draft.rglob("*"), draft)
        draft.replace(path)
        flush(path.parent)
    finally:
        _remove(draft)


def discard(folder: Path) -> None:
    """A crash leaves it whole, or as a draft."""
    doomed = _draft_of(folder)
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(doomed), ignore_errors=True)


def sweep(root: Path) -> None:
    """Remove the drafts that crashes have left. No one may be writing."""
    for draft in list(root.rglob(".*.draft")):
        _remove(draft)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
