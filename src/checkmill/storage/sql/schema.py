"""The current SQL schema. A test holds it equal to what the migrations build."""

from typing import Any

import sqlalchemy as sa

from checkmill.storage.sql.types import Double, Id, Timestamp
from checkmill.storage.tables import RUN_COLUMNS, TABLES, Column, Kind

REVISIONS = ("0001",)
"""Oldest first. Listed here so that a current store is recognised without loading Alembic."""

_TYPES: dict[Kind, sa.types.TypeEngine[Any]] = {
    Kind.ID: Id,
    Kind.TEXT: sa.Text(),
    Kind.LIST: sa.Text(),
    Kind.OBJECT: sa.Text(),
    Kind.DOUBLE: Double(),
    Kind.BOOLEAN: sa.Boolean(),
    Kind.TIMESTAMP: Timestamp(),
}

METADATA = sa.MetaData()


def _table(name: str, columns: tuple[Column, ...], key: tuple[str, ...]) -> sa.Table:
    # The key starts with the job and date, so a save finds its own rows without reading the others.
    return sa.Table(
        name,
        METADATA,
        *(
            sa.Column(each.name, _TYPES[each.kind], nullable=each.nullable or each.kind is Kind.DOUBLE, quote=True)
            for each in (*RUN_COLUMNS, *columns)
        ),
        sa.PrimaryKeyConstraint("job_id", "reference_date", *key),
        quote=True,
    )


RESULT_TABLES = {table.name: _table(table.name, table.columns, table.key) for table in TABLES}
RUNS = _table("checkmill_runs", (Column("is_complete", Kind.BOOLEAN),), ())
VERSION = sa.table("checkmill_version", sa.column("version_num"))
