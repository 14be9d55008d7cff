"""The tables of a database, and the keys that it declares for them."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from checkmill.databases.connection import DatabaseConnection
from checkmill.databases.connector import DatabaseError
from checkmill.databases.names import parse_name
from checkmill.databases.options import read_options
from checkmill.databases.query import TableQuery
from checkmill.databases.reader import CursorClient, Request, SessionClient, client_for
from checkmill.errors import ConfigError, DataError
from checkmill.syntax.addresses import AddressError
from checkmill.syntax.sql import literal
from checkmill.wording import did_you_mean, listing

_PARTITIONS = """SELECT c.relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = :schema AND c.relkind IN ('r', 'p') AND c.relpartbound IS NOT NULL"""


@dataclass(frozen=True)
class TableName:
    """As the database stores it. With no schema, the table is in the login's default one."""

    schema: str | None
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class Constraints:
    key: tuple[str, ...] = ()
    not_null: frozenset[str] = frozenset()
    unique: tuple[tuple[str, ...], ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()


class Database:
    """It logs in as a table source does. Every failure of the database is a `DataError`."""

    def __init__(self, connection: DatabaseConnection, schema: str | None) -> None:
        self.connection = connection
        if not schema and connection.schema_name and connection.has_schemas:
            schema = ".".join(self._stored(connection.schema_name))
        self.schema = schema
        query = TableQuery((), None, None, connection.dialect, connection.fold)
        request = Request(query, read_options({}), UTC, Path, lambda _: None, is_required=False)
        with self._explained():
            self._client = None if connection.needs_spark else client_for(connection, request)

    def choose(self, patterns: Sequence[str]) -> list[TableName]:
        """With no pattern, all tables of the schema. A view is taken only by its name."""
        if not patterns and not self.tables:
            raise DataError(f"no table is listed in {self._place}; {self._other_choices()}")
        return list(dict.fromkeys(table for each in patterns for table in self._matching(each))) or self.tables

    @cached_property
    def tables(self) -> list[TableName]:
        """A partition is checked as a part of its table."""
        if not self._client:
            return []
        if not isinstance(self._client, SessionClient):  # ClickHouse, which has no driver for SQLAlchemy here
            schema = literal(self.schema).sql("clickhouse") if self.schema else "currentDatabase()"
            query = f"SELECT name FROM system.tables WHERE database = {schema} AND engine NOT LIKE '%View'"
            with self._explained():
                names = {name for (name,) in self._client.rows(query)}
        else:
            with self._inspector() as inspector:
                listed = _if_known(inspector.get_table_names, self.schema) or ()
                names = {_as_stored(inspector, each) for each in listed} - _partitions(inspector, self.schema)
        return [TableName(self.schema, name) for name in sorted(names)]

    def constraints(self, table: TableName) -> Constraints:
        if not isinstance(self._client, SessionClient):  # ClickHouse's primary key is only an order
            return Constraints()
        with self._inspector() as inspector:

            def ask(question: Callable[..., Any], **options: Any) -> Any:
                return _if_known(question, table.name, table.schema, **options)

            def stored(names: Sequence[str]) -> tuple[str, ...]:
                return tuple(_as_stored(inspector, each) for each in names)

            key = stored((ask(inspector.get_pk_constraint) or {}).get("constrained_columns") or ())
            not_null = stored([each["name"] for each in ask(inspector.get_columns) or () if not each["nullable"]])
            # SQLite's unique constraints are all among its indexes, but only some are found in its DDL.
            indexes = filter(_is_plainly_unique, ask(inspector.get_indexes, include_auto_indexes=True) or ())
            declared = [*(ask(inspector.get_unique_constraints) or ()), *indexes]
            unique = {frozenset(own): own for own in (stored(each["column_names"]) for each in reversed(declared))}
            unique.pop(frozenset(key), None)
            foreign_keys = []
            for each in ask(inspector.get_foreign_keys) or ():
                schema = each["referred_schema"] or (table.schema and inspector.default_schema_name)
                parent = TableName(schema and _as_stored(inspector, schema), *stored([each["referred_table"]]))
                if parent.name not in _partitions(inspector, parent.schema):
                    columns = stored(each["constrained_columns"])
                    foreign_keys.append(ForeignKey(columns, parent, stored(each["referred_columns"])))
        return Constraints(key, frozenset(not_null), tuple(sorted(unique.values())), tuple(dict.fromkeys(foreign_keys)))

    def spelt(self, table: TableName) -> str:
        """For a source's key `table`."""

        def part(name: str) -> str:
            is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and self._fold(name) == name
            return name if is_plain else '"' + name.replace('"', '""') + '"'

        return ".".join(map(part, filter(None, (table.schema, table.name))))

    @property
    def _place(self) -> str:
        return f"the schema '{self.schema}'" if self.schema else "the database's default schema"

    def _matching(self, pattern: str) -> list[TableName]:
        exact = [each for each in self.tables if each.name == pattern]
        if found := exact or [each for each in self.tables if fnmatchcase(each.name.lower(), pattern.lower())]:
            return found
        try:
            *schema, name = self._stored(pattern)
        except ValueError as error:
            raise ConfigError(f"--table {pattern}: {error}") from None
        table = TableName(".".join(schema) or self.schema, name)
        if not re.search(r"[*?]", pattern) and self._exists(table):
            return [table]
        hint = did_you_mean(pattern, (each.name for each in self.tables))
        raise ConfigError(f"--table {pattern} matches no table of {self._place}{hint}")

    def _exists(self, table: TableName) -> bool:
        """True if only reading it can tell."""
        if not isinstance(self._client, SessionClient):
            return True
        with self._inspector() as inspector:
            return _if_known(inspector.has_table, table.name, table.schema) is not False

    def _stored(self, written: str) -> list[str]:
        return [part.identifier(self._fold).name for part in parse_name(written)]

    def _fold(self, name: str) -> str:
        """H2 raises names unless it is set up otherwise. A JDBC driver is given them as they are."""
        return self.connection.fold(name) or (name if self.connection.needs_spark else name.upper())

    def _other_choices(self) -> str:
        names = None
        if isinstance(self._client, SessionClient) and self.connection.database.has_schemas:
            with self._inspector() as inspector:
                names = _if_known(inspector.get_schema_names)
        return f"--schema takes one of {listing(names)}" if names else "name a table or a view with --table"

    @contextmanager
    def _inspector(self) -> Iterator[sa.Inspector]:
        client = self._client
        assert isinstance(client, SessionClient)
        with self._explained(), ExitStack() as stack, warnings.catch_warnings():
            warnings.simplefilter("ignore", sa.exc.SAWarning)  # of types and indexes that are not needed here
            opened = stack.enter_context(
                client.connector.connect() if isinstance(client, CursorClient) else client.session()
            )
            if not isinstance(driver := opened, sa.Connection):  # SQLite's own, which can only read
                opened = stack.enter_context(sa.create_engine("sqlite://", creator=lambda: driver).connect())
            yield sa.inspect(opened)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AddressError as error:
            raise DataError(f"the database's URL is wrong: {error}") from None
        except (DatabaseError, sa.exc.SQLAlchemyError) as error:
            raise DataError(f"the database cannot be read: {getattr(error, 'orig', error)}") from None


def _if_known(question: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """None if the dialect cannot tell."""
    try:
        return question(*arguments, **options)
    except NotImplementedError:
        return None


def _as_stored(inspector: sa.Inspector, name: str) -> str:
    """Where a database raises names, SQLAlchemy lowers them."""
    dialect = inspector.dialect
    return str(dialect.denormalize_name(name) if dialect.requires_name_normalize else name)


def _partitions(inspector: sa.Inspector, schema: str | None) -> set[str]:
    if inspector.dialect.name != "postgresql" or (inspector.dialect.server_version_info or ()) < (10,):
        return set()
    assert isinstance(inspector.bind, sa.Connection)
    return set(inspector.bind.scalars(sa.text(_PARTITIONS), {"schema": schema or inspector.default_schema_name}))


def _is_plainly_unique(index: dict[str, Any]) -> bool:
    """Not if it is of expressions, or only of some rows."""
    is_partial = any(
        name.endswith("_where") and own is not None for name, own in index.get("dialect_options", {}).items()
    )
    return bool(index["unique"] and index["column_names"] and all(index["column_names"]) and not is_partial)
