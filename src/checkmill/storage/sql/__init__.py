"""Storage in a SQL database, through SQLAlchemy."""

from checkmill.databases import database_for
from checkmill.databases.connector import Login
from checkmill.errors import ConfigError
from checkmill.settings import DEFAULT_STORE, StorageSettings
from checkmill.storage.protocol import Store
from checkmill.storage.sql.store import SQLStore
from checkmill.syntax.addresses import AddressError


def open_sql_store(settings: StorageSettings, *, may_upgrade: bool = True) -> Store:
    database = database_for(settings.db_type, settings.schema_name)
    login = Login(settings.url, settings.username, settings.password.get_secret_value() if settings.password else None)
    try:
        return SQLStore(database, database.connector(login), is_default=may_upgrade and settings.url == DEFAULT_STORE)
    except AddressError as error:
        raise ConfigError(f"appConfig.storage.url: {error}") from None
