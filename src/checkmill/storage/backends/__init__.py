"""Find the backend that the settings name. Each loads its libraries only when chosen.

A `dbType` is a module of `checkmill.databases`, or else a module here that has an `open_store` of its own.
"""

from importlib import import_module

from checkmill.errors import ConfigError
from checkmill.settings import SQL_TYPES, Settings
from checkmill.storage.protocol import Store


def open_store(settings: Settings) -> Store:
    """It connects to nothing yet."""
    if settings.storage is None:
        raise ConfigError("the settings have no storage section")
    if settings.storage.db_type in SQL_TYPES:
        from checkmill.storage.sql import open_sql_store

        return open_sql_store(settings.storage)
    store: Store = import_module(f"{__name__}.{settings.storage.db_type}").open_store(settings)
    return store
