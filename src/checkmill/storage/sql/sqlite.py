"""What is particular to SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import sqlalchemy as sa

from checkmill.errors import StorageError
from checkmill.sources.paths import local_path

_LONGEST_WAIT_SECONDS = 120
_REMEDIES = {
    "SQLITE_READONLY": "give this user write access to the file and its folder",
    "SQLITE_CANTOPEN": "storage.url must name a file that this user can write, in a folder that they can write",
    "SQLITE_NOTADB": "point storage.url at another file",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_BUSY": "close the program that is holding it",
}


class SQLiteDatabase:
    def __init__(self, url: str) -> None:
        self.name = url
        self._path = local_path(url).absolute()

    def exists(self) -> bool:
        with self._translated_errors():
            return self._path.exists()

    def create(self) -> None:
        with self._translated_errors():
            self._path.parent.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Holds the write lock from its start, and covers changes of schema too."""
        # The driver's own transactions leave DDL out, so they are turned off.
        options = {"isolation_level": None, "timeout": 1}
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(self._path)),
            connect_args=options,
            poolclass=sa.NullPool,
            hide_parameters=True,
        )
        with self._translated_errors(), engine.connect() as connection:
            _lock(connection)
            yield connection
            connection.commit()

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            remedy = _REMEDIES.get(_error_name(error))
            cause = f"{error.orig}; {remedy}" if remedy else error.orig
            raise StorageError(f"The storage {self.name} cannot be used: {cause}") from error
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}; {_REMEDIES['SQLITE_CANTOPEN']}"
            raise StorageError(f"The storage {self.name} cannot be used: {cause}") from error


def _lock(connection: sa.Connection) -> None:
    """Wait in short turns, since SQLite's own wait does not notice Ctrl-C."""
    deadline = monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        try:
            connection.exec_driver_sql("BEGIN EXCLUSIVE")
            return
        except sa.exc.OperationalError as error:
            if _error_name(error) != "SQLITE_BUSY" or monotonic() > deadline:
                raise


def _error_name(error: sa.exc.DBAPIError) -> str:
    name = getattr(error.orig, "sqlite_errorname", "") if isinstance(error.orig, sqlite3.Error) else ""
    return "_".join(name.split("_")[:2])
