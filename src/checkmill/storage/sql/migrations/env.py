"""Run by Alembic."""

from alembic import context

from checkmill.databases.base import quoted
from checkmill.storage.sql.schema import VERSION_TABLE

migration = context.config.attributes["migration"]
context.configure(
    connection=context.config.attributes["connection"],
    version_table=quoted(VERSION_TABLE),
    version_table_schema=migration.database.schema,
)
context.run_migrations(migration=migration)
