"""Take over Checkita's tables, with every row and all that users have hung on them, or refuse before any changes."""

from collections.abc import Sequence

import sqlalchemy as sa
from alembic import op

from checkmill.databases.base import Database
from checkmill.storage.sql.migrations import Migration
from checkmill.storage.sql.migrations.adoption.altering import Altering, Postgres
from checkmill.storage.sql.migrations.adoption.changes import Adopter, changes_for
from checkmill.storage.sql.migrations.adoption.copying import Copying
from checkmill.storage.sql.migrations.adoption.mysql import MySQL
from checkmill.storage.sql.migrations.adoption.sqlite import SQLite

ADOPTERS: dict[str, type[Adopter]] = {"postgresql": Postgres, "h2": Altering, "mysql": MySQL, "sqlite": SQLite}
"""By dialect. The others' tables are copied."""


def adopter_for(database: Database) -> Adopter:
    connection = op.get_bind()
    return ADOPTERS.get(connection.dialect.name, Copying)(connection, database)


def adopt(migration: Migration, wanted: Sequence[sa.Table]) -> None:
    """Those of these tables that are there."""
    adopter = adopter_for(migration.database)
    tables = [changes_for(adopter.connection, table) for table in wanted if adopter.finds(table)]
    for changes in tables:
        adopter.check(changes)
    for changes in tables:
        adopter.apply(changes)
    # An interrupted migration leaves tables of its own behind.
    migration.adopted = [changes.table.name for changes in tables if not changes.is_checkmills]
    if migration.adopted:
        migration.notes.append(f"Adopted Checkita's tables: {', '.join(migration.adopted)}.")
    for changes in tables:
        if changes.added:
            migration.notes.append(f"Added to {changes.table.name}: {', '.join(each.name for each in changes.added)}.")
        migration.notes += (
            f"Widened the key of {changes.table.name} ({', '.join(key.columns)}), which would have refused results."
            for key in changes.narrow_keys
        )
