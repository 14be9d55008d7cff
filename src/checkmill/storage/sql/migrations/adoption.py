"""Bring a table of Checkita's to a given shape with every row kept, going only by what is found."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from alembic import op

from checkmill.databases.base import Database, quoted
from checkmill.databases.connector import DatabaseError
from checkmill.databases.types import Timestamp

_DATES = ("reference_date", "execution_date")
# For a required column that an old table lacks, or in which it has NULL.
_FILLERS: dict[str, sa.ColumnElement[Any]] = {
    "is_critical": sa.false(),
    "source_id": sa.literal_column("'[]'"),
    **dict.fromkeys(("config", "version_info", "row_data"), sa.literal_column("'{}'")),
}
_BLANK: sa.ColumnElement[Any] = sa.literal_column("''")

_Columns = Mapping[str, Mapping[str, Any]]


def require_adoptable(wanted: sa.Table) -> None:
    found = _columns(wanted)
    missing = [name for name in (*wanted.primary_key.columns.keys(), "execution_date") if name not in found]
    if missing:
        raise DatabaseError(
            f"its table {wanted.name} is not Checkita's, as it has no column {missing[0]}; "
            "rename that table, or keep the results elsewhere"
        )


def rebuild(database: Database, wanted: sa.Table, correction: str | None) -> None:
    """Copy the rows to a new table, which then takes the old one's name. `correction` is applied to dates."""
    connection = op.get_bind()
    found = _columns(wanted)
    copy = wanted.to_metadata(sa.MetaData(wanted.schema), name=quoted(_copy_name(wanted)))
    for name in (name for name in found if name not in wanted.c):
        known = not isinstance(found[name]["type"], sa.types.NullType)
        copy.append_column(sa.Column(name, found[name]["type"] if known else database.text_type))
    old = sa.table(quoted(wanted.name), *(sa.column(copy.c[name].name) for name in found), schema=wanted.schema)

    def source(column: sa.Column[Any]) -> sa.ColumnElement[Any]:
        filler = _FILLERS.get(column.name, _BLANK)
        if column.name not in found:
            return sa.null() if column.nullable else filler
        value: sa.ColumnElement[Any] = old.c[column.name]
        if column.name in _DATES:
            return sa.Function(correction, value) if correction else value
        may_need_filler = found[column.name]["nullable"] and not column.nullable and column.name != "result"
        return sa.func.coalesce(value, filler) if may_need_filler else value

    # While the old table is there, it alone counts: a copy is what an interrupted attempt left.
    if database.has_table(connection, copy.name):
        connection.execute(sa.schema.DropTable(copy))
    connection.execute(sa.schema.CreateTable(copy))
    values = (source(column).label(f"value_{number}") for number, column in enumerate(copy.columns))
    connection.execute(sa.insert(copy).from_select(list(copy.columns), sa.select(*values).select_from(old)))
    connection.execute(sa.schema.DropTable(wanted))
    finish_rebuild(database, wanted)


def finish_rebuild(database: Database, wanted: sa.Table) -> None:
    """A copy whose original is gone is whole."""
    connection = op.get_bind()
    if database.has_table(connection, _copy_name(wanted)) and not database.has_table(connection, wanted.name):
        database.rename_table(connection, _copy_name(wanted), wanted.name)


def alter(wanted: sa.Table) -> None:
    """In place, for a database whose DDL is transactional."""
    found = _columns(wanted)
    _drop_old_keys(wanted)
    for column in wanted.columns:
        if column.name not in found:
            default = None if column.nullable else _FILLERS.get(column.name, _BLANK)
            added = sa.Column(column.name, column.type, nullable=column.nullable, server_default=default)
            op.add_column(wanted.name, added, schema=wanted.schema)
        elif _is_narrower(found[column.name]["type"], column.type):
            op.alter_column(wanted.name, column.name, type_=column.type, schema=wanted.schema)
    key = sa.inspect(op.get_bind()).get_pk_constraint(wanted.name, wanted.schema)["constrained_columns"]
    for name, column_found in found.items():
        is_filled = column_found["default"] is not None or "identity" in column_found or name in key
        if not column_found["nullable"] and (wanted.c[name].nullable if name in wanted.c else not is_filled):
            op.alter_column(wanted.name, name, nullable=True, schema=wanted.schema)
    create_key = op.create_unique_constraint if key else op.create_primary_key
    create_key(None, wanted.name, wanted.primary_key.columns.keys(), schema=wanted.schema)


def _drop_old_keys(wanted: sa.Table) -> None:
    """They may lack `metric_name`, and their order does not let a save find its own rows."""
    inspector = sa.inspect(op.get_bind())
    ours = set(wanted.primary_key.columns.keys())
    primary = inspector.get_pk_constraint(wanted.name, wanted.schema)
    constraints = [(each["name"], each["column_names"]) for each in inspector.get_unique_constraints(*_place(wanted))]
    for name, columns in ((primary["name"], primary["constrained_columns"]), *constraints):
        if name and ours.issuperset(columns):
            op.drop_constraint(name, wanted.name, schema=wanted.schema)
    for index in inspector.get_indexes(*_place(wanted)):
        if index["unique"] and "duplicates_constraint" not in index and ours.issuperset(index["column_names"]):
            op.drop_index(str(index["name"]), wanted.name, schema=wanted.schema)


def _is_narrower(found: sa.types.TypeEngine[Any], wanted: sa.types.TypeEngine[Any]) -> bool:
    if isinstance(wanted, Timestamp):
        return getattr(found, "precision", None) in (0, 1, 2)
    if isinstance(wanted, sa.Double):
        return not isinstance(found, sa.Double)
    if isinstance(wanted, sa.String) and isinstance(found, sa.String) and found.length:
        return wanted.length is None or found.length < wanted.length
    return False


def _columns(table: sa.Table) -> _Columns:
    return {column["name"]: column for column in sa.inspect(op.get_bind()).get_columns(*_place(table))}


def _place(table: sa.Table) -> tuple[str, str | None]:
    return quoted(table.name), table.schema


def _copy_name(table: sa.Table) -> str:
    return f"checkmill_new_{table.name.removeprefix('results_')}"
