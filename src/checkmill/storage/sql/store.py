"""Save results in a SQL database."""

import sqlalchemy as sa

from checkmill.errors import StorageError, not_built
from checkmill.storage.rows import ResultSet
from checkmill.storage.sql.schema import RESULT_TABLES, REVISIONS, RUNS, VERSION
from checkmill.storage.sql.sqlite import SQLiteDatabase

_MIGRATE = "add -m to the run, or run: checkmill storage migrate -a SETTINGS"


class SQLStore:
    def __init__(self, database: SQLiteDatabase) -> None:
        self._database = database

    def migrate(self) -> None:
        self._database.create()
        with self._database.transaction() as connection:
            if self._revision(connection) != REVISIONS[-1]:
                _upgrade(connection)

    def verify(self) -> None:
        if not self._database.exists():
            raise StorageError(f"The storage {self._database.name} does not exist; to create it, {_MIGRATE}")
        with self._database.transaction() as connection:
            self._require_current(connection)
            # Only a write shows that writing is allowed.
            connection.execute(sa.update(VERSION).values(version_num="probe"))
            connection.rollback()

    def save(self, results: ResultSet, *, replace: bool) -> bool:
        run = {
            "job_id": results.job_id,
            "reference_date": results.run.reference_date,
            "execution_date": results.run.execution_date,
        }

        def of_this_run(table: sa.Table) -> sa.ColumnElement[bool]:
            return sa.and_(table.c.job_id == results.job_id, table.c.reference_date == results.run.reference_date)

        with self._database.transaction() as connection:
            self._require_current(connection)
            stored_is_complete = connection.scalar(sa.select(RUNS.c.is_complete).where(of_this_run(RUNS)))
            if stored_is_complete and not results.run.complete and not replace:
                return False
            rows = {**results.rows, RUNS.name: [{"is_complete": results.run.complete}]}
            for table in (RUNS, *RESULT_TABLES.values()):
                connection.execute(sa.delete(table).where(of_this_run(table)))
                if rows.get(table.name):
                    connection.execute(sa.insert(table), [run | row for row in rows[table.name]])
        return True

    def _require_current(self, connection: sa.Connection) -> None:
        revision = self._revision(connection)
        if revision != REVISIONS[-1]:
            state = "is from an older release; to upgrade it" if revision else "has no result tables; to create them"
            raise StorageError(f"The storage {self._database.name} {state}, {_MIGRATE}")

    def _revision(self, connection: sa.Connection) -> str | None:
        """None for a store that is yet to be created. Raises for one that this release must not touch."""
        tables = set(sa.inspect(connection).get_table_names())
        revision: str | None = connection.scalar(sa.select(VERSION)) if VERSION.name in tables else None
        if revision is None and tables & RESULT_TABLES.keys():
            cause = not_built("adopting a Checkita store")
            raise StorageError(f"The storage {self._database.name} has tables from another program: {cause}")
        if revision is not None and revision not in REVISIONS:
            raise StorageError(f"The storage {self._database.name} is from a newer release; upgrade Checkmill")
        return revision


def _upgrade(connection: sa.Connection) -> None:
    from checkmill.storage.sql.migrations import upgrade

    upgrade(connection)
