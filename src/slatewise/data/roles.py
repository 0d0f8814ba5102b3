"""Deciding what each column of an event table is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slatewise.core.arrays import pair_keys
from slatewise.core.errors import InputError, quoted, unknown
from slatewise.data import names
from slatewise.data.cells import as_text, distinct_cells, is_mostly_flags
from slatewise.data.table import Table
from slatewise.data.times import holds_dates, holds_epochs, is_clock_only, is_small_numbers
from slatewise.data.vocabulary import ranks

SEVERAL = ("context", "category", "attribute", "ignore")
_NUMBERING = re.compile(r"(?i)(|column 1|unnamed: \d+|index|id|row[ _]?(id|number)?)$")
IDS = ("user", "item")
OF_ROWS = ("time", "slot", "weight")  # the roles that a table has even with no users or items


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

    @property
    def rows(self) -> bool:
        """Whether each row stands alone, with no user or item."""
        return "user" not in self


def _only(table: Table, role: str, found: list[str]) -> list[str]:
    if len(found) > 1:
        raise InputError(f"{table.name}: the {role} could be any of {quoted(found)}. Choose with --column {role}=NAME.")
    return found


def recognise(table: Table, role: str, taken: Sequence[str] = ()) -> list[str]:
    """The column that has a usual name for the role, if there is one."""
    for tier in names.ROLES[role]:
        found = _only(table, role, [column for column in table.named(tier) if column not in taken])
        if found and role == "time" and is_clock_only(table.columns[found[0]]):
            return [*recognise(table, role, [*taken, *found]), *found]
        if found and role == "time" and is_small_numbers(table.columns[found[0]]):  # perhaps a duration
            return _only(table, role, [*found, *recognise(table, role, [*taken, *found])])
        if found:
            return found
    return []


def missing(table: Table, role: str, mend: str) -> InputError:
    return InputError(f"{table.name} has no {role} column among {quoted(table.columns)}. {mend}.")


def assign_roles(table: Table, given: Mapping[str, Sequence[str]], labels: Sequence[str]) -> Roles:
    """The roles the user gave, then the usual names. An empty list of columns switches a role off."""
    columns = {role: _chosen(table, role, chosen) for role, chosen in given.items()}
    label_columns = list(dict.fromkeys(column for name in labels if (column := table.find(name))))

    def taken() -> list[str]:
        return [*label_columns, *(column for chosen in columns.values() for column in chosen)]

    def free() -> list[str]:
        return [column for column in table.columns if column not in taken()]

    if twice := {column for column in taken() if taken().count(column) > 1}:
        raise InputError(f"{quoted(sorted(twice))} cannot have two roles. Give each column one.")
    absent = [role for role in IDS if not (columns[role] if role in given else recognise(table, role, taken()))]
    if absent == list(IDS) or any(role in given for role in absent):
        return _of_rows(table, columns, label_columns, labels)
    for role in [role for role in names.ROLES if role not in given]:
        columns[role] = [column for column in recognise(table, role, taken()) if _suits(table, role, column)]
    for role in IDS:
        if not columns[role]:
            mend = f"Name it with --column {role}=NAME; or, to learn to score rows without one, pass --column {role}="
            raise missing(table, role, mend)
    # Missing either of these would change the meaning of every row, so they are also known by their cells.
    if "time" not in given and not columns["time"]:
        ids = [*columns["user"], *columns["item"]]
        columns["time"] = _only(table, "time", [name for name in free() if _holds_times(table, name, ids)])
    flagged = [name for name in label_columns if not names.is_measure(name)]  # a stream may have amounts in columns
    if "action" not in given and not columns["action"] and not label_columns:
        columns["action"] = _only(table, "action", [name for name in free() if _holds_actions(table, name)])
    if columns["action"] and flagged:
        mend = f"Name actions with --label, or pass --column ignore={columns['action'][0]}"
        raise InputError(f"{table.name} has both an action column and label columns. {mend}.")
    if not columns["action"]:
        label_columns = _labels(table, labels, free())
    for role, known in (("context", names.CONTEXT | names.LATITUDE | names.LONGITUDE), ("attribute", names.ATTRIBUTES)):
        columns[role] = columns.get(role, []) + [name for name in table.named(known) if name in free()]
    left_out = {column: _why_left_out(table, column) for column in free()}
    return Roles({role: chosen for role, chosen in columns.items() if chosen}, label_columns, left_out)


def _labels(table: Table, given: Sequence[str], free: list[str]) -> list[str]:
    usual = [name for name in free if names.is_outcome(name) and is_mostly_flags(table.columns[name])]
    return list(dict.fromkeys(table.require(name) for name in given)) or usual


def _of_rows(table: Table, given: dict[str, list[str]], found: list[str], labels: Sequence[str]) -> Roles:
    """Every column is a feature, but for those named like an outcome."""
    taken = [*found, *(column for chosen in given.values() for column in chosen)]
    columns = {role: list(given.get(role, [])) for role in ("context", "category", "ignore")}
    for role in OF_ROWS:
        usual = [] if role in given else recognise(table, role, taken)
        columns[role] = given.get(role) or [column for column in usual if _suits(table, role, column)]
    free = [column for column in table.columns if column not in taken + [c for r in OF_ROWS for c in columns[r]]]
    if not (found := _labels(table, labels, free)):
        mend = "Name it with --column user=NAME; or, to learn to score rows without one, name a --label"
        raise missing(table, "user", mend)
    for role, chosen in given.items():
        if role not in columns:
            columns["context" if role in ("value", "quantity", "price", "attribute") else "category"] += chosen
    free = [column for column in free if column not in found]
    left_out = {name: _why_left_out(table, name) for name in free if names.is_outcome(name) or names.is_measure(name)}
    left_out |= {
        name: f"it numbers the rows; to use it, pass --column context={name}" for name in free if _NUMBERING.match(name)
    }
    ids = table.named(names.ROLES["user"][0] | names.ROLES["item"][0])
    for name in (name for name in free if name not in left_out):
        columns["category" if name in ids else "context"] += [name]
    return Roles({role: chosen for role, chosen in columns.items() if chosen}, found, left_out)


def _why_left_out(table: Table, column: str) -> str:
    before = f"if it is known beforehand, pass --column context={column}"
    flags = names.is_measure(column) or is_mostly_flags(table.columns[column][:1_000])
    return f"it may be an outcome; {f'to predict it, pass --label {column}; ' if flags else ''}{before}"


def _chosen(table: Table, role: str, chosen: Sequence[str]) -> list[str]:
    if role not in names.ROLES and role not in SEVERAL:
        raise unknown("column role", role, [*names.ROLES, *SEVERAL])
    if role not in SEVERAL and len(chosen) > (2 if role == "time" else 1):
        raise InputError(f"The {role} is one column, not {quoted(chosen)}.")
    return [table.require(name) for name in chosen if name]


def _suits(table: Table, role: str, column: str) -> bool:
    """A "position" that holds words is no slot, and a "feedback" of ones and zeros is a label."""
    if role == "action":
        # Actions may be numbered, and then the first two are as common as flags.
        cells = distinct_cells(table.columns[column])[0].drop_null()
        return len(cells) > 2 or not is_mostly_flags(table.columns[column])
    if role in ("value", "slot"):
        cells = distinct_cells(table.columns[column])[0].drop_null().to_pylist()
        return sum(any(map(str.isdigit, cell)) for cell in cells) >= len(cells) / 2
    return True


def _holds_times(table: Table, column: str, ids: list[str]) -> bool:
    """A date that is always the same for a user or an item, such as a release date, is not the event's."""
    cells, numbered = table.columns[column], {"id", "no", "number", "code"}.intersection(names.words(column))
    if not ("timestamp" in names.plain(column) or holds_dates(cells) or (holds_epochs(cells) and not numbered)):
        return False
    dates, *owners = (ranks(as_text(table.columns[name])) for name in (column, *ids))
    return not any(len(set(codes)) == len(set(pair_keys(codes, dates))) < len(table) for codes in owners)


def _holds_actions(table: Table, column: str) -> bool:
    cells = distinct_cells(table.columns[column])[0].drop_null()
    return 1 < len(cells) <= 20 and sum(map(names.is_action, cells.to_pylist())) > len(cells) / 2
