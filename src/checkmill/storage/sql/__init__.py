"""Storage in a SQL database, through SQLAlchemy."""

from checkmill.settings import StorageSettings
from checkmill.storage.protocol import Store
from checkmill.storage.sql.sqlite import SQLiteDatabase
from checkmill.storage.sql.store import SQLStore


def open_sql_store(settings: StorageSettings) -> Store:
    return SQLStore(SQLiteDatabase(settings.url))
