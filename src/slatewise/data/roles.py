"""Deciding what each column of an event table is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slatewise.core.errors import InputError, quoted, unknown
from slatewise.data import names
from slatewise.data.cells import flags_if_any, numbers_if_any
from slatewise.data.table import Table
from slatewise.data.times import is_clock_only

SEVERAL = ("context", "attribute", "ignore")
NOT_KNOWN_BEFORE = "may not be known before the outcome; if it is, pass --column context={}"


@dataclass(frozen=True)
class Roles:
    columns: dict[str, list[str]]  # role -> its columns; the time may be a date and a time of day
    labels: list[str]
    left_out: dict[str, str]  # column -> why

    def __getitem__(self, role: str) -> str:
        return self.columns[role][0]

    def __contains__(self, role: str) -> bool:
        return bool(self.columns.get(role))

    def all(self, role: str) -> list[str]:
        return self.columns.get(role, [])


def recognise(table: Table, role: str, taken: Sequence[str] = ()) -> list[str]:
    """The column that has a usual name for the role, if there is one."""
    for tier in names.ROLES[role]:
        found = [column for column in table.named(tier) if column not in taken]
        if len(found) > 1:
            mend = f"Choose with --column {role}=NAME"
            raise InputError(f"{table.name}: the {role} could be any of {quoted(found)}. {mend}.")
        if found and role == "time" and is_clock_only(table.columns[found[0]]):
            return [*recognise(table, role, [*taken, *found]), *found]
        if found:
            return found
    return []


def missing(table: Table, role: str, mend: str) -> InputError:
    return InputError(f"{table.name} has no {role} column among {quoted(table.columns)}. {mend}.")


def assign_roles(table: Table, given: Mapping[str, Sequence[str]], labels: Sequence[str]) -> Roles:
    """The roles the user gave, then the usual names. An empty list of columns switches a role off."""
    columns = {}
    for role, chosen in given.items():
        if role not in names.ROLES and role not in SEVERAL:
            raise unknown("column role", role, [*names.ROLES, *SEVERAL])
        if role not in SEVERAL and len(chosen) > (2 if role == "time" else 1):
            raise InputError(f"The {role} is one column, not {quoted(chosen)}.")
        columns[role] = [table.require(name) for name in chosen if name]
    label_columns = list(dict.fromkeys(column for name in labels if (column := table.find(name))))

    def taken() -> list[str]:
        return [*label_columns, *(column for chosen in columns.values() for column in chosen)]

    if twice := {column for column in taken() if taken().count(column) > 1}:
        raise InputError(f"{quoted(sorted(twice))} cannot have two roles. Give each column one.")
    for role in names.ROLES:
        if role not in columns:
            columns[role] = recognise(table, role, taken())
            # "Weight" or "position" holding words is something else, and falls to the rule for the rest.
            if role in ("value", "slot") and any(_is_wordy(table, column) for column in columns[role]):
                columns[role] = []
    for role in ("user", "item"):
        if not columns[role]:
            raise missing(table, role, f"Name it with --column {role}=NAME, or add a line of column names")
    if columns["action"]:
        if label_columns:
            mend = f"Name actions with --label, or pass --column ignore={columns['action'][0]}"
            raise InputError(f"{table.name} has both an action column and label columns. {mend}.")
    elif labels:
        label_columns = list(dict.fromkeys(table.require(name) for name in labels))
    else:
        outcomes = [column for column in table.columns if names.is_outcome(column) and column not in taken()]
        label_columns = [column for column in outcomes if not isinstance(flags_if_any(table, column), int)]
    usual = {"context": names.CONTEXT | names.LATITUDE | names.LONGITUDE, "attribute": names.ATTRIBUTES}
    for role, known in usual.items():
        columns[role] = columns.get(role, []) + [name for name in table.named(known) if name not in taken()]
    left_out = {column: NOT_KNOWN_BEFORE.format(column) for column in table.columns if column not in taken()}
    return Roles({role: chosen for role, chosen in columns.items() if chosen}, label_columns, left_out)


def _is_wordy(table: Table, column: str) -> bool:
    if not isinstance(numbers_if_any(table, column), int):
        return False
    sample = table.columns[column][:100].to_pylist()
    return sum(any(character.isdigit() for character in str(cell)) for cell in sample) < len(sample) / 2
