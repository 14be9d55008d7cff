"""The results of groups, and the list of each run's grouped metrics."""

import sqlalchemy as sa
from alembic import op

from checkmill.databases.base import Database, quoted
from checkmill.databases.connector import DatabaseError
from checkmill.storage.sql.migrations import Migration
from checkmill.storage.sql.migrations.versions import r0001_result_tables as first

revision = "0004"
down_revision = "0003"

_RUN = "job_id:id reference_date:timestamp execution_date:timestamp"
_GROUP = "group_hash:id group_values"
_BY_RUN = "job_id reference_date"

_TABLES = {
    "results_metric_group": (
        f"{_RUN} metric_id:id metric_name:id metric_kind:id {_GROUP} group_rows:counter "
        "result:double additional_result? error_count:counter? evidence?",
        f"{_BY_RUN} metric_id group_hash",
    ),
    "results_check_group": (
        f"{_RUN} check_id:id {_GROUP} compared_threshold:double? lower_bound:double? upper_bound:double? "
        "status:id message? marks?",
        f"{_BY_RUN} check_id group_hash",
    ),
    "checkmill_grouped": (f"{_RUN} metric_id:id metric_kind:id group_count:counter", f"{_BY_RUN} metric_id"),
}


def upgrade(migration: Migration) -> None:
    database, connection = migration.database, op.get_bind()
    tables = list(tables_for(database).values())
    for table in (each for each in tables if database.has_table(connection, each.name)):
        found = {column["name"] for column in sa.inspect(connection).get_columns(quoted(table.name), table.schema)}
        if not found.issuperset(table.c.keys()):
            raise DatabaseError(f"its table {table.name} is not Checkmill's, which needs that name; rename it")
    first.create_missing(connection, database, tables)


def tables_for(database: Database) -> dict[str, sa.Table]:
    tables = {name: first.table_of(database, name, *shape) for name, shape in _TABLES.items()}
    grouped = tables["checkmill_grouped"].c
    date = grouped.reference_date if database.reads_indexes_backwards else grouped.reference_date.desc()
    sa.Index("checkmill_grouped_history", *grouped["metric_id", "job_id", "metric_kind"], date, quote=True)
    return tables
