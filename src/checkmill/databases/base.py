"""What a database is taken to do, unless its own module says otherwise."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import sqlalchemy as sa

from checkmill.databases.connector import Connector, DatabaseError
from checkmill.databases.types import ID_LENGTH, ColumnType


class Database:
    connector: ClassVar[type[Connector]]

    id_type: ClassVar[ColumnType] = sa.String(ID_LENGTH)
    text_type: ClassVar[ColumnType] = sa.Text()
    double_type: ClassVar[ColumnType] = sa.Double()
    boolean_type: ClassVar[ColumnType] = sa.Boolean()
    timestamp_type: ClassVar[ColumnType]

    holds_nan: ClassVar[bool] = True
    holds_infinity: ClassVar[bool] = True
    holds_empty_text: ClassVar[bool] = True
    reads_indexes_backwards: ClassVar[bool] = True
    has_shifted_dates: ClassVar[bool] = False
    """Whether Checkita's dates are off by the zone of its JVM."""

    before_reading: ClassVar[Sequence[str]]
    """Statements after which a transaction sees one state of whatever it reads."""
    before_writing: ClassVar[Sequence[str]]
    """Statements after which a transaction waits for locks, and then sees what their holders committed."""
    after_script: ClassVar[Sequence[str]] = ()
    """Statements that end a DBA's script."""

    def __init__(self, schema: str | None) -> None:
        self.schema = schema

    @property
    def schema_for_alembic(self) -> str | None:
        """It would split a plain name at its dots."""
        return self.schema and sa.quoted_name(self.schema, quote=None)

    def begin(self, connection: sa.Connection, *, writing: bool) -> None:
        for statement in self.before_writing if writing else self.before_reading:
            connection.exec_driver_sql(statement)

    def has_table(self, connection: sa.Connection, name: str) -> bool:
        return sa.inspect(connection).has_table(quoted(name), self.schema)

    def schema_creation(self) -> sa.schema.ExecutableDDLElement | sa.TextClause | None:
        """A statement that does nothing if the schema is there."""
        return sa.schema.CreateSchema(self.schema, if_not_exists=True) if self.schema else None

    def tune(self, table: sa.Table) -> None:
        """Add this database's options to a table's definition."""

    def partial_index(self, condition: sa.ColumnElement[bool]) -> Mapping[str, Any]:
        """Options that limit an index to some rows, where that can be done."""
        return {}

    def latest_first(self, *columns: sa.ColumnElement[Any]) -> list[sa.ColumnElement[Any]]:
        """The order for reading one key's latest rows from an index on these columns, of which the date is last."""
        *key, date = columns
        return [date.desc()] if self.reads_indexes_backwards else [*key, date.desc()]

    def is_number(self, column: sa.ColumnElement[float]) -> sa.ColumnElement[bool]:
        """True unless the value is NULL or NaN."""
        return column.is_not(None)

    def insert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        connection.execute(sa.insert(table), rows)

    def rename_table(self, connection: sa.Connection, old: str, new: str) -> None:
        from alembic import op

        op.rename_table(quoted(old), quoted(new), schema=self.schema_for_alembic)

    @contextmanager
    def migration_lock(self, connector: Connector, connection: sa.Connection) -> Iterator[None]:
        """Keep other migrations out until the connection has committed, and let go if the process dies.

        Here DDL commits, so a second connection holds the lock, as a row that it never commits.
        """
        key = sa.Column("id", sa.Integer, primary_key=True, autoincrement=False, quote=True)
        table = sa.Table("checkmill_migration_lock", sa.MetaData(self.schema), key, quote=True)
        try:
            with connector.connect() as creator:
                self.create_schema(creator)
                table.create(creator, checkfirst=True)
                creator.commit()
        except DatabaseError:
            if not self.has_table(connection, table.name):
                raise
        with connector.connect() as holder:
            self.begin(holder, writing=True)
            holder.execute(sa.insert(table).values(id=1))
            yield

    def create_schema(self, connection: sa.Connection) -> None:
        # Even IF NOT EXISTS needs the right to create schemas.
        creation = self.schema_creation()
        if self.schema and creation is not None and not sa.inspect(connection).has_schema(self.schema):
            connection.execute(creation)


def quoted(name: str) -> str:
    return sa.quoted_name(name, quote=True)
