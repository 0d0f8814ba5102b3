"""Flags that hold more than one value."""

from pathlib import Path

import slatewise as sw
from slatewise.core.errors import InputError
from slatewise.core.settings import DataSettings


def pairs(values: list[str], flag: str, example: str) -> list[tuple[str, str]]:
    if bad := [value for value in values if "=" not in value]:
        raise InputError(f'{flag} takes two names around "=", as in {flag} {example}, not "{bad[0]}".')
    return [(left.strip(), right) for left, _, right in (value.partition("=") for value in values)]


def roles(values: list[str]) -> dict[str, list[str]]:
    """`ROLE=NAME` flags as each role's columns."""
    columns: dict[str, list[str]] = {}
    for role, name in pairs(values, "--column", "item=StockCode"):
        columns.setdefault(role.lower(), []).append(name)
    return columns


def names(value: str | None) -> list[str]:
    return [name.strip() for name in (value or "").split(",") if name.strip()]


def loaded(
    files: tuple[Path, Path | None, Path | None, Path | None],
    config: DataSettings,
    columns: list[str] | None,
    labels: list[str] | None,
    actions: list[str] | None,
    encoding: str | None,
    time_format: str | None,
) -> "sw.Dataset":
    """The events, items, users and triples, read as the config says unless a flag says otherwise."""
    return sw.load(
        *files[:3],
        triples=files[3],
        columns=config.columns | roles(columns or []),
        labels=labels or config.labels,
        actions=config.actions | dict(pairs(actions or [], "--action", "seen=impression")),
        encoding=encoding or config.encoding,
        time_format=time_format or config.time_format,
    )
