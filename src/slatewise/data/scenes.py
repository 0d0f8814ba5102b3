"""The columns of a log that describe the request: its context, or all the features of a lone row."""

from slatewise.core.arrays import Mask
from slatewise.core.errors import InputError
from slatewise.core.settings import DataSettings
from slatewise.data.attributes import Described, Kind, describe, feature_kind
from slatewise.data.impression_rows import reveals
from slatewise.data.roles import Roles
from slatewise.data.table import Table

MOST_COLUMNS = 500


def read_scene(
    table: Table, roles: Roles, happened: dict[str, Mask], settings: DataSettings, left_out: dict[str, str]
) -> dict[str, Described]:
    """A column that the user did not name, and that gives a label away, goes to `left_out`."""
    columns = [*roles.all("context"), *roles.all("category")]
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"{table.name} has {len(columns):,} columns of features. Keep at most {MOST_COLUMNS}.")
    named = {table.find(name) for role in ("context", "category") for name in settings.columns.get(role, ())}
    scene = {}
    for name in columns:
        described = describe(table, name, settings.time_format, _kind(table, roles, name))
        copied = (label for label, own in happened.items() if reveals(described.values, own))
        if roles.rows and described.values.null_count == len(table):  # or `score` would ask for it
            left_out[name] = "it is empty"
        elif name not in named and (label := next(copied, None)):
            left_out[name] = f'it gives "{label}" away; to use it anyway, pass --column context={name}'
        else:
            scene[name] = described
    if roles.rows and not scene:
        raise InputError(f"{table.name} has no user, item or other column to learn from. Add some beside the labels.")
    return scene


def _kind(table: Table, roles: Roles, name: str) -> Kind | None:
    if name in roles.all("category"):
        return "category"
    return feature_kind(table, name) if roles.rows else None
