"""Flags that hold more than one value."""

from slatewise.core.errors import InputError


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
