"""Tables and queries on Spark: its JDBC reader fetches rows, and Python's driver asks the database."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

from checkmill.compute.executor import Executor, InDatabase
from checkmill.compute.open_decimals import text_column
from checkmill.compute.questions import DeclinedError
from checkmill.compute.relation import Relation
from checkmill.compute.spark.columns import as_type, with_identifiers
from checkmill.compute.spark.connectors import connector
from checkmill.compute.spark.dialect import render
from checkmill.compute.spark.nanoseconds import from_text
from checkmill.compute.spark.padding import padded_names, without_padding
from checkmill.compute.spark.session import Frame
from checkmill.compute.spark.workspace import Reader, Workspace, project
from checkmill.databases.columns import SourceColumn, column_type
from checkmill.databases.connection import DatabaseConnection, starting_with
from checkmill.databases.options import custom_schema, no_decimal
from checkmill.databases.reader import Request
from checkmill.deadline import TimeLimitError, within_deadline
from checkmill.entries.slices import Bound, Span
from checkmill.entries.sources import SourceContext
from checkmill.errors import DataError
from checkmill.model import as_mapping
from checkmill.sources.tables.entries import TableSource
from checkmill.sources.tables.in_database import LOCAL, by_column, declined, offered
from checkmill.sources.tables.table import OpenTable
from checkmill.syntax.sql import Expr, column, literal, named, sql
from checkmill.syntax.types import Column, ColumnType
from checkmill.syntax.zones import parse_zone

_NO_DECIMALS = "('NaN', 'Infinity', '-Infinity')"
_LOCK_SECONDS = 60
_AS_CLOCK_TIMES, _KEEPS_INSTANTS = "preferTimestampNTZ", "4"
_NO_SHARED_SNAPSHOT = "Spark's reader could not see the same snapshot of {}; compute: database needs no reader"
_SAME_ROWS = re.compile(
    "partitionColumn|(lower|upper)Bound|numPartitions|isolationLevel|pushDown.*|driver", re.IGNORECASE
)
"""Spark's options that do not change which rows it reads."""


def open_table(workspace: Workspace, source: TableSource, context: SourceContext) -> Reader:
    """Spark splits the read among its executors if the options name a `partitionColumn`."""
    connection = source.connection_in(context)
    direct = _DirectTable(workspace, source, connection, context.slice)
    jdbc = _JdbcTable(workspace, source, connection, context.slice, direct)
    compute, title = source.compute_on(connection), connection.database.title
    if compute == "database":
        return direct.reader(jdbc)
    if reason := LOCAL if compute == "local" else direct.obstacle or _why_no_snapshot(connection):
        workspace.in_database = declined(title, reason, direct.end)
    else:
        workspace.in_database = InDatabase(title, False, direct.open_beside_jdbc, direct.end)
    return jdbc.reader()


def _why_no_snapshot(connection: DatabaseConnection) -> str | None:
    if connection.database.has_snapshots and not connection.database.exports_snapshots:
        return _NO_SHARED_SNAPSHOT.format(connection.database.title)
    return None


class _DirectTable:
    """The table as Python's driver sees it, from the process that runs the job."""

    def __init__(
        self, workspace: Workspace, source: TableSource, connection: DatabaseConnection, span: Span | None
    ) -> None:
        self._workspace, self._source, self._connection, self._span = workspace, source, connection, span
        self._table: OpenTable | None = None

    @property
    def obstacle(self) -> str | None:
        if self._connection.needs_spark:
            return f"only Spark can use the {self._connection.db_type} connection '{self._connection.id}'"
        names = [name for name in self._source.read_options.ignored if not _SAME_ROWS.fullmatch(name)]
        return f"only Spark's reader takes its option {names[0]}" if names else None

    def reader(self, jdbc: "_JdbcTable") -> Reader:
        """For `compute: database`. It needs no JDBC driver, unless a virtual source saves its rows."""
        if self.obstacle:
            raise DataError(f"it has compute: database, but {self.obstacle}")
        table, fields = self._open(is_required=True)
        self._workspace.in_database = offered(table, fields, case_sensitive=self._workspace.case_sensitive)

        def read(wanted: Sequence[Column]) -> Frame:
            typed = [named(as_type(column(each.sql_name), each.type), each.sql_name) for each in wanted]
            return project(jdbc.reader().read(wanted), typed)

        return Reader(tuple(fields), self._workspace.outline(tuple(fields)), read, table.is_narrowed)

    def open_beside_jdbc(self) -> tuple[Executor, Relation]:
        database = self._connection.database
        self.end()
        try:
            table, fields = self._open(is_required=False)
            opened = offered(table, fields, case_sensitive=self._workspace.case_sensitive).open()
            if database.has_snapshots and not table.export_snapshot():
                raise DeclinedError(_NO_SHARED_SNAPSHOT.format(database.title))
        except (DeclinedError, TimeLimitError):
            self.end()
            raise
        except DataError as error:
            raise DeclinedError(f"Python's driver cannot reach it ({error})") from None
        return opened

    def joining(self) -> list[str]:
        """Statements by which a JDBC connection sees the rows that were measured."""
        exported = self._table.client.exported if self._table and self._table.was_asked else None
        return self._connection.database.joining(exported, _LOCK_SECONDS) if exported else []

    def end(self) -> bool:
        return bool(self._table and self._table.end())

    def _open(self, *, is_required: bool) -> tuple[OpenTable, dict[Column, SourceColumn]]:
        workspace, source, connection = self._workspace, self._source, self._connection
        zone = workspace.session.settings.date_time_options.time_zone
        query = source.table_query(connection)
        request = Request(query, source.read_options, zone, _no_scratch, workspace.notify, is_required)
        table = self._table = within_deadline(OpenTable)(connection, request, workspace.session, is_local=False)
        if self._span:
            table.narrow(self._span, case_sensitive=workspace.case_sensitive)
        columns = [Column(each.name, column_type(each.type)) for each in table.fields]
        return table, by_column(with_identifiers(columns, workspace.case_sensitive), table)


class _JdbcTable:
    def __init__(
        self,
        workspace: Workspace,
        source: TableSource,
        connection: DatabaseConnection,
        span: Span | None,
        direct: _DirectTable,
    ) -> None:
        self._workspace, self._source, self._connection = workspace, source, connection
        self._span, self._direct = span, direct
        self._query = source.table_query(connection)
        self._is_postgres = connection.database.quoting == "postgres"

    def reader(self) -> Reader:
        frame = self._load()
        names, self._fields = frame.columns, {each.name: each for each in frame.schema.fields}
        retyped = {name.lower() for name in self._source.read_options.custom_types}
        open_names = [name for name, each in self._fields.items() if _is_open(each) and name.lower() not in retyped]
        plain = self._workspace.reader(frame).columns
        texts = {text_column(each): each for each in plain if each.name in open_names and self._is_postgres}
        # PostgreSQL would cut a long name short.
        casts = [f"{self._text(each)} AS checkmill_text_{n}" for n, each in enumerate(texts.values())]
        in_range = self._range([each for each in plain if each.name.lower() not in retyped])

        def reading(frame: Frame | None = None) -> Reader:
            if frame is None or texts:
                frame = self._load(["*", *casts] if texts else ()).toDF(*names, *(each.name for each in texts))
            rows = frame.where(render(in_range)) if in_range else frame
            return self._workspace.reader(without_padding(rows), is_volatile=True)

        reader = reading(frame)
        padded = padded_names(frame)
        columns = [
            replace(each, has_open_scale=each.name in open_names, is_padded=each.name in padded) for each in plain
        ]

        def read(wanted: Sequence[Column]) -> Frame:
            self._refuse_other_zone(wanted)
            try:
                return (reading() if self._direct.joining() else reader).read(wanted)
            except Exception as error:
                if self._is_postgres and "BigDecimal" in str(error):
                    self._refuse_no_decimals(wanted)
                raise

        is_partial = in_range is not None
        return replace(
            reader, columns=(*columns, *texts), read=read, nanoseconds=self._nanoseconds, is_partial=is_partial
        )

    @cached_property
    def _options(self) -> dict[str, str]:
        session = self._workspace.session
        options = _options(self._source, self._connection, session.settings.date_time_options.time_zone)
        session.hide(options)
        # Without it, a time with no zone is read in the JVM's.
        return options if self._must_guess_zones(options) else {_AS_CLOCK_TIMES: "true"} | options

    def _must_guess_zones(self, options: Mapping[str, str]) -> bool:
        """Before Spark 4, the option also strips the zone from the instants of PostgreSQL and MySQL."""
        is_affected = self._connection.database.quoting in ("postgres", "mysql")
        is_said = _AS_CLOCK_TIMES.lower() in map(str.lower, options)
        return is_affected and not is_said and self._workspace.session.spark.version < _KEEPS_INSTANTS

    def _refuse_other_zone(self, wanted: Sequence[Column]) -> None:
        session = self._workspace.session
        if not (times := [each for each in wanted if each.type.kind == "timestamp"]):
            return
        if not self._must_guess_zones(self._options):
            return
        ((name,),) = session.spark.sql(
            "select java_method('java.lang.System', 'getProperty', 'user.timezone')"
        ).collect()
        zones = parse_zone(name or "UTC"), session.settings.date_time_options.time_zone
        if any(len({each.utcoffset(datetime(2026, month, 1)) for each in zones}) > 1 for month in (1, 7)):
            raise DataError(
                f"Spark 3 would read '{times[0].name}' in the JVM's zone, {name}, if it has none of its own; "
                f"set the option {_AS_CLOCK_TIMES} to true if it has none, and to false if it has one"
            )

    def _load(self, outputs: Sequence[str] = (), **more: str) -> Frame:
        connection, query, options = self._connection, self._query, self._options
        is_whole = query.name and not query.where and not outputs
        rows = query.qualified_table if is_whole else f"({query.statement(outputs or ['*'])}) t"
        if joining := self._direct.joining():
            options = starting_with("; ".join(joining), options)
        package = connection.maven_package and f"{connection.maven_package}:VERSION"
        session = self._workspace.session
        with connector(session, f"the database of connection '{connection.id}'", package):
            return session.spark.read.format("jdbc").options(**options).options(dbtable=rows, **more).load()

    def _range(self, columns: Sequence[Column]) -> Expr | None:
        """Spark hands a comparison with a literal to the database."""
        span, fold = self._span, str if self._workspace.case_sensitive else str.lower
        matching = [each for each in columns if span and fold(each.name) == fold(span.column) and not each.identifier]
        if not span or not matching or not (bounds := span.bounds(matching[0].type)):
            return None
        own = self._fields[matching[0].name].dataType.typeName()
        low, high = _literal(bounds[0], -1, own), _literal(bounds[1], 1, own)
        return sql("$cell >= $low and $cell < $high", cell=column(matching[0].name), low=low, high=high)

    def _text(self, of: Column) -> str:
        return f"CAST({self._query.column(of.name)} AS text)"

    def _refuse_no_decimals(self, wanted: Sequence[Column]) -> None:
        for each in (each for each in wanted if each.type.kind == "decimal"):
            flagged = self._load(["*", f"{self._text(each)} IN {_NO_DECIMALS} AS checkmill_is_odd"])
            if flagged.select("checkmill_is_odd").where("checkmill_is_odd").take(1):
                raise DataError(no_decimal(each.name)) from None

    def _nanoseconds(self, of: Column) -> Frame | None:
        if of.type.kind != "timestamp" or self._fields[of.name].metadata.get("scale", 0) <= 6:
            return None
        option, _, value = custom_schema(of.name, "string").partition("=")
        return self._workspace.read_once(from_text(self._load(**{option: value}), of.name))


def _no_scratch() -> Path:
    raise DataError("its rows would have to be fetched to learn their types")


def _literal(bound: Bound, outwards: int, type_name: str) -> Expr:
    """Spark writes a timestamp in the JVM's zone, which need not be the session's, so it is given room."""
    if isinstance(bound, datetime):
        return as_type(literal(str(bound.date() + timedelta(days=2 * outwards))), ColumnType(type_name))
    return as_type(literal(str(bound)), ColumnType("date")) if isinstance(bound, date) else literal(bound)


def _is_open(field: Any) -> bool:
    """For a decimal with no declared scale, the driver reports none, and Spark picks one."""
    return bool(getattr(field.dataType, "scale", 0) > 0 >= field.metadata.get("scale", 1))


def _options(source: TableSource, connection: DatabaseConnection, zone: tzinfo) -> dict[str, str]:
    url, given = connection.jdbc_url, {**as_mapping(connection.parameters), **as_mapping(source.options)}
    options = {
        "driver": connection.driver_class,
        "user": connection.username,
        "password": connection.password.get_secret_value() if connection.password else None,
        # Without it, some drivers hold the whole result in memory.
        "fetchsize": str(source.read_options.fetch_size),
        **connection.database.jdbc_options(connection, given, zone),
        "url": url,
    }
    return {name: value for name, value in options.items() if value is not None}
