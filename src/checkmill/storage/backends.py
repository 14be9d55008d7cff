"""Find the backend that the settings name. Each loads its libraries only when chosen."""

from checkmill.errors import ConfigError
from checkmill.settings import Settings
from checkmill.storage.protocol import Store


def open_store(settings: Settings) -> Store:
    """It connects to nothing yet."""
    if settings.storage is None:
        raise ConfigError("the settings have no storage section")
    if settings.storage.db_type == "file":
        from checkmill.storage.files import open_file_store

        return open_file_store(settings.storage)
    if settings.storage.db_type == "hive":
        from checkmill.storage.hive import open_hive_store

        return open_hive_store(settings)
    from checkmill.storage.sql import open_sql_store

    return open_sql_store(settings.storage)
