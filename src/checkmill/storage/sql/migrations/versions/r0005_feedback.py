"""With each job: its mutes and marks. With each run: its explanations, problems and exact counts of error rows."""

import sqlalchemy as sa
from alembic import op

from checkmill.databases.base import Database, quoted
from checkmill.storage.sql.migrations import Migration
from checkmill.storage.sql.migrations.adoption import adopter_for
from checkmill.storage.sql.migrations.adoption.changes import changes_for
from checkmill.storage.sql.migrations.adoption.grants import grants_needed
from checkmill.storage.sql.migrations.versions import r0001_result_tables as first
from checkmill.storage.sql.migrations.versions import r0004_groups
from checkmill.storage.sql.schema import VERSION_TABLE

revision = "0005"
down_revision = "0004"


def upgrade(migration: Migration) -> None:
    database = migration.database
    for table, column in columns_for(database).items():
        found = sa.inspect(op.get_bind()).get_columns(quoted(table), database.schema)
        if column.name not in {each["name"] for each in found}:
            op.add_column(quoted(table), column, schema=database.schema_for_alembic)
    if grants := _grants(database):
        migration.notes += ["The users of the result tables need these grants on the new tables:", *grants]


def _grants(database: Database) -> list[str]:
    """Those of earlier revisions: where a killed migration keeps its steps, only the last is sure to be printed."""
    adopter, older = adopter_for(database), first.tables_for(database).values()
    results = [table for table in older if not table.name.startswith("checkmill_")]
    adopted = [table for table in results if not changes_for(adopter.connection, table).is_checkmills]
    version = sa.Table(quoted(VERSION_TABLE), sa.MetaData(database.schema))
    beside = [table for table in (*older, version) if table not in adopted]
    return [
        *grants_needed(adopter, adopted, beside),
        *grants_needed(adopter, results, [*r0004_groups.tables_for(database).values()]),
    ]


def columns_for(database: Database) -> dict[str, sa.Column[str]]:
    """By the name of its table."""
    names = {"checkmill_runs": "details", "checkmill_jobs": "feedback"}
    return {table: sa.Column(name, database.text_type, quote=True) for table, name in names.items()}
