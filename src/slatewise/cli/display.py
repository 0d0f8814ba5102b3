"""Results, on standard output or in a file."""

import csv
import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from shutil import which
from typing import TYPE_CHECKING, Any, TextIO

from slatewise.core.errors import InputError

if TYPE_CHECKING:
    from slatewise.funnel.feeds import Feed
    from slatewise.funnel.recommender import Recommender


def check_output(path: Path | None, source: Path | None, flag: str = "-o") -> None:
    if path and source and path.resolve() == source.resolve():
        raise InputError(f"{path} is the input, and would be lost. Give -o another file.")
    if path and (path.is_dir() or not path.absolute().parent.is_dir()):
        raise InputError(f"{path} cannot be written. Give {flag} a file in a directory that exists.")


def _opened(path: Path | None) -> AbstractContextManager[TextIO]:
    return path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout)


def table(rows: Any, path: Path | None) -> None:
    with _opened(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(rows.column_names)
        for batch in rows.to_batches(100_000):
            writer.writerows(zip(*(column.cast("string").to_pylist() for column in batch.columns), strict=True))


def explained(feed: "Feed", model: "Recommender", path: Path | None) -> None:
    from slatewise.features.descriptions import captions

    assert feed.explanation
    lines = [f"Note: {note}." for note in feed.notes]
    named = captions(model.past, model.past.items.codes([pick.item for pick in feed]))
    for pick, caption in zip(feed, named, strict=True):
        lines.append(f"{pick.slot + 1:>2}. {caption}  score {pick.score:.3g}")
        lines += [f"      {reason}" for reason in feed.explanation["reasons"][pick.item]]
    for item, fate in feed.explanation["fates"].items():
        lines += ["", f"{item}: " + ("" if fate["stage"] == "shown" else f"lost at {fate['stage']}. ") + fate["why"]]
    with _opened(path) as file:
        for line in lines:  # a catalogue's control characters must not drive the terminal
            print("".join(letter if letter.isprintable() else " " for letter in line), file=file)


def trained(model: "Recommender", directory: Path) -> None:
    from slatewise.training.report import headline

    for line in headline(model.report):
        print(line)
    print(f"Report: {directory / 'report.html'}")
    if model.has_feeds:
        print(f"Serve it with: {shlex.join([_command(), 'serve', str(directory)])}")
    else:
        print(f"Score rows with: {shlex.join([_command(), 'score', str(directory), 'ROWS', '-o', 'scores.csv'])}")


def simulated(about: dict[str, Any], folder: Path) -> None:
    print("Simulated " + ", ".join(f"{count:,} {action}s" for action, count in about["events"].items()))
    print(
        "Expected clicks per page: " + ", ".join(f"{name} {value}" for name, value in about["clicks_per_page"].items())
    )
    events, items, users = (str(folder / f"{name}.csv") for name in ("events", "items", "users"))
    print(f"Train with: {shlex.join([_command(), 'train', events, '--items', items, '--users', users, '-o', 'shop'])}")


def _command() -> str:
    """This program, as the user can type it."""
    return sys.argv[0] if sys.argv[0].endswith("/slatewise") and not which("slatewise") else "slatewise"


def models(as_json: bool) -> None:
    from slatewise.core.registry import built_ins

    parts = [part for stage in ("recall", "prerank", "rank", "rerank", "layout") for part in built_ins(stage).values()]
    if as_json:
        print(
            json.dumps(
                [{key: getattr(part, key) for key in ("name", "stage", "needs", "paper")} for part in parts], indent=1
            )
        )
        return
    for part in parts:
        about = [(part.__doc__ or "").splitlines()[0]]
        about += [f"Needs {', '.join(part.needs)}."] if part.needs else []
        about += [f"({part.paper})"] if part.paper else []
        print(f"{part.name:<17}{part.stage:<9}{' '.join(about)}")


def grid(rows: Mapping[str, Mapping[str, str]]) -> None:
    lines: Sequence[Sequence[str]] = [
        ["", *next(iter(rows.values()))],
        *([name, *row.values()] for name, row in rows.items()),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *cells in lines:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
