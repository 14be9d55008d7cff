"""Table sources as a job file describes them."""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

from pydantic import ValidationInfo, field_validator, model_validator

from checkmill.databases.conditions import NEEDS_ENABLER, check_condition
from checkmill.databases.connection import Compute, DatabaseConnection
from checkmill.databases.connections import DATABASE_CONNECTIONS
from checkmill.databases.names import parse_name
from checkmill.databases.options import ReadOptions, read_options
from checkmill.databases.query import TableQuery
from checkmill.entries.sources import Source, SourceContext
from checkmill.model import Pairs, Text, as_mapping, refers_to, scope_of

__all__ = ["DATABASE_CONNECTIONS", "GreenplumSource", "TableSource"]

# Spark's JDBC reader, or H2 behind it, runs the values of these.
_SQL_OPTIONS = ("dbtable", "query", "preparequery", "sessioninitstatement", "init", "url")
_SESSION_OPTIONS = ("sessioninitstatement", "querytimeout")


class TableSource(Source):
    readers: ClassVar[Mapping[str, str]] = {
        "duckdb": "checkmill.sources.tables.duckdb:open_table",
        "spark": "checkmill.sources.tables.spark:open_table",
    }
    connection: Annotated[str, refers_to("connection", *DATABASE_CONNECTIONS)]
    table: Text | None = None
    query: Text | None = None
    where: Text | None = None
    compute: Compute | None = None
    """Its connection's, unless given."""

    @field_validator("table")
    @classmethod
    def _check_table(cls, table: str | None, info: ValidationInfo) -> str | None:
        if table is not None and _is_subquery(table):
            return _checked_query(table, info)
        if table is not None:
            parse_name(table)
        return table

    @field_validator("query")
    @classmethod
    def _check_query(cls, query: str | None, info: ValidationInfo) -> str | None:
        return None if query is None else _checked_query(query, info)

    @field_validator("where")
    @classmethod
    def _check_where(cls, where: str | None, info: ValidationInfo) -> str | None:
        scope = scope_of(info)
        kind = scope.kinds.get("connection", {}).get(info.data.get("connection", ""), "")
        if where is not None:
            lexicon = DATABASE_CONNECTIONS.get(kind, DatabaseConnection).lexicon
            check_condition(where, lexicon, allows_queries=scope.allows_sql_queries)
        return where

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: Pairs, info: ValidationInfo) -> Pairs:
        for name in as_mapping(options):
            if name.lower() in _SQL_OPTIONS and not scope_of(info).allows_sql_queries:
                raise ValueError(f"the option {name} {NEEDS_ENABLER}")
        read_options(as_mapping(options))
        return options

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either table or query")
        return self

    @property
    def read_options(self) -> ReadOptions:
        return read_options(as_mapping(self.options))

    def connection_in(self, context: SourceContext) -> DatabaseConnection:
        connection = context.connections[self.connection]
        assert isinstance(connection, DatabaseConnection)
        return connection

    def compute_on(self, connection: DatabaseConnection) -> str:
        return self.compute or connection.compute

    def name_in_database(self, context: SourceContext) -> str | None:
        query = self.table_query(self.connection_in(context))
        return None if query.where else query.qualified_table

    def statement(self, context: SourceContext) -> str:
        return self.table_query(self.connection_in(context)).statement()

    def selecting(self, source: Source, query: str) -> Source:
        """With this one's options for the session, but not those for its columns."""
        options = tuple(each for each in self.options if each.partition("=")[0].strip().lower() in _SESSION_OPTIONS)
        return TableSource.model_construct(
            id=source.id,
            connection=self.connection,
            query=query,
            compute=self.compute,
            options=(*options, *source.options),
            sensitive_columns=source.sensitive_columns,
        )

    def table_query(self, connection: DatabaseConnection) -> TableQuery:
        """What to ask the database for."""
        if self.table and _is_subquery(self.table):
            return TableQuery((), self.table, self.where, connection.dialect, connection.fold, is_bracketed=True)
        name = parse_name(self.table) if self.table else ()
        if len(name) == 1 and connection.schema_name and connection.has_schemas:
            name = (*parse_name(connection.schema_name), *name)
        return TableQuery(name, self.query, self.where, connection.dialect, connection.fold)


class GreenplumSource(TableSource):
    connection: Annotated[str, refers_to("connection", "greenplum", "postgres")]


def _is_subquery(table: str) -> bool:
    """As in `(select ...) t`, which Spark's JDBC reader takes for a table."""
    return table.lstrip().startswith("(")


def _checked_query(query: str, info: ValidationInfo) -> str:
    if not scope_of(info).allows_sql_queries:
        raise ValueError(f"a query {NEEDS_ENABLER}; a table's name with a where does not")
    if "\0" in query or not (body := re.sub(r"(?<![\s;])[\s;]+\Z", "", query).strip()):
        raise ValueError("a query cannot be empty, or hold a NUL character")
    return body
