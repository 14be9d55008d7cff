"""With each run: what its metrics looked at, and the marks of its checks."""

import sqlalchemy as sa
from alembic import op

from checkmill.databases.base import Database, quoted
from checkmill.storage.sql.migrations import Migration

revision = "0002"
down_revision = "0001"

_RUNS = quoted("checkmill_runs")


def upgrade(migration: Migration) -> None:
    database = migration.database
    found = {column["name"] for column in sa.inspect(op.get_bind()).get_columns(_RUNS, database.schema)}
    schema = database.schema_for_alembic
    for column in columns_for(database):
        if column.name not in found:
            op.add_column(_RUNS, column, schema=schema)


def columns_for(database: Database) -> list[sa.Column[str]]:
    return [sa.Column(name, database.text_type, quote=True) for name in ("metrics_seen", "check_marks")]
