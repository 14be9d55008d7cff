"""What a storage backend does. Every expected failure is a `StorageError`."""

from typing import Protocol

from checkmill.settings import StorageSettings
from checkmill.storage.rows import ResultSet


class Store(Protocol):
    """A store holds no connection between calls, so it survives a scan of any length."""

    def migrate(self) -> None:
        """Create or upgrade the store. Safe to repeat, to interrupt and to run twice at once."""

    def verify(self) -> None:
        """Raise unless the store can be reached, is current and can be written."""

    def save(self, results: ResultSet, *, replace: bool) -> bool:
        """Replace the set of this job and date, all or nothing.

        An incomplete set leaves a complete one alone, unless `replace` is set. The answer is whether it was saved.
        """


def open_store(settings: StorageSettings) -> Store:
    from checkmill.storage.sql.sqlite import SQLiteDatabase
    from checkmill.storage.sql.store import SQLStore

    return SQLStore(SQLiteDatabase(settings.url))
