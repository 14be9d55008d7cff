"""Alembic migrations. The schema that a released revision gives never changes.

Some databases commit each DDL statement, so every step of a revision looks at what is there before it acts.
"""

import threading
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from checkmill.databases.base import Database

# Alembic keeps the running migration in module globals.
_ONE_AT_A_TIME = threading.Lock()


@dataclass
class Migration:
    """What revisions are told, and what they report."""

    database: Database
    written_in_zone: tzinfo | None
    adopted: list[str] = field(default_factory=list)
    """Names of the tables that were Checkita's."""
    notes: list[str] = field(default_factory=list)


def upgrade(connection: sa.Connection, migration: Migration) -> None:
    """Bring the store to the newest revision. The caller holds the lock, and commits."""
    config = Config(attributes={"connection": connection, "migration": migration})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _ONE_AT_A_TIME:
        command.upgrade(config, "head")
