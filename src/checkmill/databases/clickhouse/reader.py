"""ClickHouse, through clickhouse-connect. Its rows come in Arrow, over the HTTP interface."""

import io
import logging
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, cast
from urllib.parse import quote
from uuid import uuid4

import pyarrow as pa
from clickhouse_connect import get_client
from clickhouse_connect.driver.exceptions import Error
from clickhouse_connect.driver.httputil import get_pool_manager
from sqlglot import exp
from urllib3 import PoolManager, Timeout
from urllib3.exceptions import HTTPError

from checkmill.databases import columns as c
from checkmill.databases.address import choice, driver_arguments, seconds, switch, text
from checkmill.databases.columns import SourceColumn
from checkmill.databases.connection import DatabaseConnection
from checkmill.databases.connector import CONNECT_SECONDS, DatabaseError, Login
from checkmill.databases.reader import Chunks, Client, Request, Rows
from checkmill.secrets import without_secrets
from checkmill.syntax.addresses import Address, AddressError, parse_address
from checkmill.syntax.tls import cannot_honour

_PARAMETERS = {
    **{name: text(name) for name in ("user", "password", "database", "sslrootcert")},
    **dict.fromkeys(("connect_timeout", "connection_timeout"), seconds("timeout", per_second=1000)),
    "ssl": switch("ssl"),
    "sslmode": choice("verifies", {"strict": True, "none": False}),
}
_END_OF_STREAM = b"\xff\xff\xff\xff\x00\x00\x00\x00"
_TAIL_BYTES = 2**14
_AFTER_THE_CAUSE = r" In scope | \(version |: while executing|: In scope | \(for url "
_AS_TEXT = "toString({0})"
_TYPES = {
    "Int8": SourceColumn(c.BYTE),
    "Int16": SourceColumn(c.SHORT),
    "Int32": SourceColumn(c.INTEGER),
    "Int64": SourceColumn(c.LONG),
    "UInt8": SourceColumn(c.SHORT),
    "UInt16": SourceColumn(c.INTEGER),
    "UInt32": SourceColumn(c.LONG),
    "UInt64": c.decimal(20, 0),
    "Float32": SourceColumn(c.FLOAT),
    "Float64": SourceColumn(c.DOUBLE),
    "Bool": SourceColumn(c.BOOLEAN),
    "String": SourceColumn(c.TEXT, repair=c.NOT_UTF8),
    # They hold NULL without being Nullable, and its text would be empty.
    **dict.fromkeys(("Variant", "Dynamic"), SourceColumn(c.TEXT, "if(isNull({0}), NULL, toString({0}))", c.NOT_UTF8)),
    **dict.fromkeys(("Int128", "Int256", "UInt128", "UInt256"), c.decimal(77, 0, _AS_TEXT)),
    # As they are, these come as bare numbers.
    **dict.fromkeys(("Date", "Date32"), SourceColumn(c.DATE, "toDate32({0})")),
    **dict.fromkeys(("DateTime", "DateTime64"), SourceColumn(c.INSTANT, "toDateTime64({0}, 6, 'UTC')")),
}


class ClickHouseClient(Client):
    date_literal = "'{0:%Y-%m-%d}'"
    instant_literal = "toDateTime64('{0:%Y-%m-%d %H:%M:%S.%f}', 6, 'UTC')"
    literal_years = range(1971, 2105)

    def __init__(self, connection: DatabaseConnection, request: Request) -> None:
        super().__init__(connection, request)
        login = _in_own_form(self.login) if self.login.is_sqlalchemy else self.login
        address = parse_address(login.url)
        given = driver_arguments({**address.parameters, **login.parameters}, _PARAMETERS)
        self.name, self._seconds = str(address), given.get("timeout", CONNECT_SECONDS)
        self._arguments: dict[str, Any] = {
            "interface": "https" if given.get("ssl") else "http",
            "host": str(Address(address.host)),  # with brackets around IPv6
            "port": address.port,
            "username": login.username or given.get("user", "default"),
            "password": login.password or given.get("password", ""),
            "database": given.get("database", address.database),
        }
        self._authority, self._verifies = given.get("sslrootcert"), given.get("verifies", True)
        if not given.get("ssl") and (given.get("verifies") or "sslrootcert" in given):
            raise AddressError(cannot_honour(["sslmode or sslrootcert"], "TLS is off; add ssl=true"))
        if "sslrootcert" in given and not self._verifies:
            raise AddressError(cannot_honour(["sslrootcert"], "sslmode=none checks no certificate"))
        try:
            if "sslrootcert" in given:
                ssl.create_default_context(cafile=self._authority)
        except OSError:
            raise AddressError("the parameter sslrootcert must name a readable file of PEM certificates") from None
        if request.options.init_statement:
            request.notify("the option sessionInitStatement has no effect on ClickHouse")

    def describe(self) -> list[SourceColumn]:
        outputs = ["*"]
        if self.query.name:  # a star leaves out its MATERIALIZED and ALIAS columns
            columns = self._described(self.query.qualified_table)
            outputs = [self.query.column(name) for name, _, default in columns if default != "EPHEMERAL"]
        probe = self.query.statement(outputs, with_rows=False)
        described = self._described(f"({probe})")
        return [_field(declared).named(name, _bare(declared)) for name, declared, _ in described]

    def all_rows(self, fields: Sequence[SourceColumn]) -> exp.Select:
        return self.query.rows([self.query.column(field.name) for field in fields])

    def rows(self, statement: str) -> Rows:
        chunks = ([_values(each) for each in chunk] for chunk in self._answer(statement))
        return [row for each in chunks for row in zip(*each, strict=True)]

    def fetch(self, fields: Sequence[SourceColumn]) -> Chunks:
        # Arrow's columns are named, and two of them must not share a name or hide one of the table's.
        aliased = [replace(field, fetch=f"{field.fetch} AS checkmill_{place}") for place, field in enumerate(fields)]
        return self._answer(self.statement(aliased))

    def _described(self, subject: str) -> list[tuple[str, ...]]:
        """Each column's name, type and kind of default."""
        chunks = self._answer(f"DESCRIBE TABLE {subject}")
        texts = ([c.converted(each, c.TEXT, c.NOT_UTF8)[0].to_pylist() for each in chunk[:3]] for chunk in chunks)
        return [row for each in texts for row in zip(*each, strict=True)]

    def _answer(self, query: str) -> Chunks:
        """The client's `query_arrow_stream` takes a stream cut between batches for whole, and drops a late error."""
        with self._response(query) as response:
            body = _Body(response.stream())
            with suppress(pa.ArrowException, OSError):
                for batch in pa.ipc.open_stream(io.BufferedReader(body)):
                    yield [_truly_typed(each) for each in batch.columns]
                # Once rows are on their way, a failure can only be appended to them, or cut them short.
                if body.rest().endswith(_END_OF_STREAM):
                    return
            raise self._failure(body.rest().decode(errors="replace"), "the answer was cut short")

    @contextmanager
    def _response(self, query: str) -> Iterator[Any]:
        query_id = str(uuid4())
        # Without a handler, Python would print its warnings, which only repeat the errors that it raises.
        logger, silence = logging.getLogger("clickhouse_connect"), logging.NullHandler()
        logger.addHandler(silence)
        try:
            driver = self._driver
            self.stop = lambda: driver.command(f"KILL QUERY WHERE query_id = '{query_id}'")
            with closing(driver.raw_stream(query, settings={"query_id": query_id}, fmt="ArrowStream")) as response:
                yield response
        except Error as error:
            if "timed out" in str(error.__cause__):
                unnamed = f"the server did not answer within {self._seconds} s; check the host and port"
            elif status := re.search("HTTP status ([0-9]+)", str(error)):
                unnamed = status[0] + ("; the url must name the HTTP port" if status[1] in ("400", "404") else "")
            else:
                cause = getattr(error.__cause__, "reason", error.__cause__) or "it does not answer as ClickHouse does"
                unnamed = f"{cause}; the url must name the HTTP port"
            raise self._failure(str(error), unnamed) from None
        finally:
            logger.removeHandler(silence)
            _pool(self._authority, self._verifies).clear()

    @cached_property
    def _driver(self) -> Any:
        driver: Any = get_client(
            **self._arguments,
            pool_mgr=_pool(self._authority, self._verifies),
            connect_timeout=self._seconds,
            send_receive_timeout=self._seconds,
            autogenerate_session_id=False,
            tz_source="server",
        )
        driver.timeout = Timeout(connect=self._seconds, read=None)  # the option queryTimeout limits a silence
        if driver.server_settings["readonly"].value == "0":  # a login that can only read may not set it again
            driver.set_client_setting("readonly", 2)
        return driver

    def _failure(self, answer: str, unnamed: str) -> DatabaseError:
        found = re.search(r"Code: [0-9]+\. DB::Exception: ([^\r\n]*)", answer)
        cause = re.split(_AFTER_THE_CAUSE, found[1])[0] if found else unnamed
        return DatabaseError(without_secrets(cause, [self._arguments["password"]]))


@cache
def _pool(authority: str | None, verifies: bool) -> PoolManager:
    """The client's own would go through a proxy that the environment names."""
    return cast(PoolManager, get_pool_manager(ca_cert=authority, verify=verifies))


def _truly_typed(column: pa.Array) -> pa.Array:
    """A String is any bytes, and comes as Arrow's text even if it is not UTF-8."""

    def as_bytes(of: pa.DataType) -> pa.DataType:
        return pa.list_(as_bytes(of.value_type)) if pa.types.is_list(of) else c.BINARY if of == c.TEXT else of

    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return column.cast(as_bytes(column.type))
    return column


def _values(column: pa.Array) -> list[Any]:
    return list((c.converted(column, c.TEXT, c.NOT_UTF8)[0] if column.type == c.BINARY else column).to_pylist())


def _in_own_form(login: Login) -> Login:
    """From a URL of clickhouse-sqlalchemy or clickhouse-connect."""
    url = login.sqlalchemy_url
    given = {name: values[-1] for name, values in url.normalized_query.items()}
    schemes = [given.pop(name, "").lower() for name in ("protocol", "interface", "secure")]
    parameters = {"ssl": str("https" in schemes or "true" in schemes or url.port in (443, 8443))}
    verify = given.pop("verify", "true")
    if verify.lower() == "false":
        parameters["sslmode"] = "none"
    if authority := given.pop("ca_cert", None if verify.lower() in ("true", "false") else verify):
        parameters["sslrootcert"] = authority
    for name in ("connect_timeout", "timeout"):  # in seconds there
        if given.get(name, "").isdecimal():
            parameters["connect_timeout"] = f"{given.pop(name)}000"
    place = Address(url.host or "localhost", url.port, url.database and quote(url.database))
    return Login(str(place), url.username, url.password, parameters | given)


class _Body(io.RawIOBase):
    """A response as a file, which remembers how it ends."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._unread, self._tail = pieces, memoryview(b""), b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._unread = self._unread or memoryview(self._next())
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count

    def rest(self) -> bytes:
        """Read on, and give the last bytes."""
        while self._next():
            pass
        return self._tail

    def _next(self) -> bytes:
        try:
            piece = next(self._pieces, b"")
        except HTTPError:
            return b""
        self._tail = (self._tail + piece)[-_TAIL_BYTES:]
        return piece


def _bare(declared: str) -> str:
    return re.sub(r"^((Nullable|LowCardinality)\()*|[()].*", "", declared)


def _field(declared: str) -> SourceColumn:
    name, _, inside = declared.removesuffix(")").partition("(")
    if name in ("Nullable", "LowCardinality"):
        return _field(inside)
    if name == "SimpleAggregateFunction":
        return _field(inside.partition(", ")[2])
    if name == "Decimal":
        precision, scale = map(int, inside.split(","))
        return c.decimal(precision, scale, _AS_TEXT)
    if name == "Array":
        item = _field(inside)
        fetch = f"arrayMap(x -> {item.fetch.format('x')}, {{0}})"
        return replace(item, type=pa.list_(item.type), fetch=fetch, text=_AS_TEXT)
    if name == "DateTime64":
        return c.with_nanoseconds(_TYPES[name], int(inside.partition(",")[0]), _AS_TEXT)
    return _TYPES.get(name, SourceColumn(c.TEXT, _AS_TEXT, c.NOT_UTF8))


CLIENT = ClickHouseClient
