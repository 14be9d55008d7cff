"""Run by Alembic."""

from alembic import context

from checkmill.storage.sql.schema import VERSION

context.configure(connection=context.config.attributes["connection"], version_table=VERSION.name)
context.run_migrations()
