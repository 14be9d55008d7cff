"""How to reach each kind of database, and how it differs from the rest. Nothing here knows the store's tables.

A folder is named for its `dbType`. Its `store` module gives its subclass of `Database` as `DATABASE`.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from checkmill.databases.base import Database


def stored_types() -> tuple[str, ...]:
    """The databases that can hold results. They are not imported, since that would load their libraries."""
    return tuple(sorted(each.parent.name for each in Path(__file__).parent.glob("*/store.py")))


def database_for(db_type: str, schema: str | None) -> "Database":
    kind: type[Database] = import_module(f"{__name__}.{db_type}.store").DATABASE
    return kind(schema)
