"""With each job: its mutes and marks. With each run: its explanations, problems and exact counts of error rows."""

import sqlalchemy as sa
from alembic import op

from checkmill.databases.base import Database, quoted
from checkmill.storage.sql.migrations import Migration

revision = "0005"
down_revision = "0004"


def upgrade(migration: Migration) -> None:
    database = migration.database
    for table, column in columns_for(database).items():
        found = sa.inspect(op.get_bind()).get_columns(quoted(table), database.schema)
        if column.name not in {each["name"] for each in found}:
            op.add_column(quoted(table), column, schema=database.schema_for_alembic)


def columns_for(database: Database) -> dict[str, sa.Column[str]]:
    """By the name of its table."""
    names = {"checkmill_runs": "details", "checkmill_jobs": "feedback"}
    return {table: sa.Column(name, database.text_type, quote=True) for table, name in names.items()}
