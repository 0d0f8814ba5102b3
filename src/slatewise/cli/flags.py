"""Flags that hold more than one value."""

from slatewise.core.errors import InputError


def roles(flags: list[str]) -> dict[str, list[str]]:
    """`ROLE=NAME` flags as each role's columns."""
    columns: dict[str, list[str]] = {}
    for flag in flags:
        role, equals, name = flag.partition("=")
        if not equals:
            raise InputError(f'--column takes ROLE=NAME, as in --column item=StockCode, not "{flag}".')
        columns.setdefault(role.strip().lower(), []).append(name)
    return columns
