"""Find the backend that the settings name. Each loads its libraries only when chosen.

A `dbType` is a module of `checkmill.databases`, or else a module here that has an `open_store` of its own.
"""

from importlib import import_module
from pkgutil import iter_modules

from checkmill.databases import stored_types
from checkmill.errors import ConfigError
from checkmill.settings import Settings
from checkmill.storage.protocol import Store


def db_types() -> tuple[str, ...]:
    return (*stored_types(), *sorted(module.name for module in iter_modules(__path__)))


def open_store(settings: Settings, *, may_upgrade: bool = True) -> Store:
    """It connects to nothing yet. If it `may_upgrade`, the default store does so when it is first used."""
    if settings.storage is None:
        raise ConfigError("the settings have no storage section")
    if settings.storage.db_type in stored_types():
        from checkmill.storage.sql import open_sql_store

        return open_sql_store(settings.storage, may_upgrade=may_upgrade)
    store: Store = import_module(f"{__name__}.{settings.storage.db_type}").open_store(settings)
    return store
