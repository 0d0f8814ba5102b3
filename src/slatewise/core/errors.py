"""The one error that users are meant to see."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import takewhile
from typing import Any

from pydantic import ValidationError

_UNION_MEMBER = re.compile(r"^(bool|constrained-\w+|(list|dict)\[.*|Range|\[key])$")


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the mend."""


def quoted(names: Iterable[str], most: int = 30) -> str:
    """Names as a readable list, cut short when there are many."""
    listed = [f'"{name[:80]}"' for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more or "none"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones."""
    choices = list(dict.fromkeys(known))
    close = get_close_matches(name, choices, n=1)
    guess = f' Did you mean "{close[0]}"?' if close else ""
    return InputError(f'There is no {kind} "{name}".{guess} Choose from: {quoted(choices)}.')


def too_new(path: object) -> InputError:
    return InputError(f"{path} was written by a later Slatewise. Upgrade the package to open it.")


def findings(errors: Sequence[Any]) -> str:
    """Pydantic's findings in a line. A value that fits no member of a union is mentioned once."""
    causes: dict[str, str] = {}
    for error in errors[:20]:
        path = takewhile(lambda part: not _UNION_MEMBER.search(part), map(str, error["loc"]))
        cause = "unknown key; remove or respell it" if error["type"] == "extra_forbidden" else error["msg"]
        causes.setdefault(".".join(part[:80] for part in path), cause.removeprefix("Value error, ").removesuffix("."))
    line = "; ".join(f"{place}: {cause}" if place else cause for place, cause in list(causes.items())[:5])
    return line.encode(errors="replace").decode()


def invalid(subject: str, error: ValidationError) -> InputError:
    return InputError(f"{subject}: {findings(error.errors())}.")


def check_heads(heads: int, size: int, called: str = "the width") -> None:
    """For a validator of an attention network's settings."""
    if size % heads:
        raise ValueError(f"{heads} heads do not divide {called}, {size}. Change one")
