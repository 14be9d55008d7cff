"""ClickHouse, over the HTTP interface that its JDBC driver uses. A GET can only read, and is answered in Arrow."""

import io
import re
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import quote

import httpx
import pyarrow as pa
import pyarrow.compute as pc

from checkmill.databases.address import choice, driver_arguments, seconds, switch, text
from checkmill.databases.connector import CONNECT_SECONDS, DatabaseError, Login
from checkmill.secrets import without_secrets
from checkmill.sources.tables import fields as f
from checkmill.sources.tables.clients.base import Chunks, Client, Request
from checkmill.sources.tables.connections import DatabaseConnection
from checkmill.sources.tables.fields import Field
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
_AS_TEXT = "toString({0})"
_TYPES = {
    "Int8": Field(f.BYTE),
    "Int16": Field(f.SHORT),
    "Int32": Field(f.INTEGER),
    "Int64": Field(f.LONG),
    "UInt8": Field(f.SHORT),
    "UInt16": Field(f.INTEGER),
    "UInt32": Field(f.LONG),
    "UInt64": f.decimal(20, 0),
    "Float32": Field(f.FLOAT),
    "Float64": Field(f.DOUBLE),
    "Bool": Field(f.BOOLEAN),
    "String": Field(f.TEXT),
    **dict.fromkeys(("Int128", "Int256", "UInt128", "UInt256"), f.decimal(77, 0, _AS_TEXT)),
    # As they are, these come as bare numbers.
    **dict.fromkeys(("Date", "Date32"), Field(f.DATE, "toDate32({0})")),
    **dict.fromkeys(("DateTime", "DateTime64"), Field(f.INSTANT, "toDateTime64({0}, 6, 'UTC')")),
}


class ClickHouseClient(Client):
    def __init__(self, connection: DatabaseConnection, request: Request) -> None:
        super().__init__(connection, request)
        login = _in_own_form(self.login) if self.login.is_sqlalchemy else self.login
        address = parse_address(login.url)
        given = driver_arguments({**address.parameters, **login.parameters}, _PARAMETERS)
        self.name, self._seconds = str(address), given.get("timeout", CONNECT_SECONDS)
        self._auth = (login.username or given.get("user", "default"), login.password or given.get("password", ""))
        if not given.get("ssl") and (given.get("verifies") or "sslrootcert" in given):
            raise AddressError(cannot_honour(["sslmode or sslrootcert"], "TLS is off; add ssl=true"))
        if "sslrootcert" in given and not given.get("verifies", True):
            raise AddressError(cannot_honour(["sslrootcert"], "sslmode=none checks no certificate"))
        scheme, usual_port = ("https", 8443) if given.get("ssl") else ("http", 8123)
        self._url = httpx.URL(scheme=scheme, host=address.host, port=address.port or usual_port, path="/")
        self._database = given.get("database", address.database)
        try:
            verifies = given.get("ssl") and given.get("verifies", True)
            self._verify = ssl.create_default_context(cafile=given.get("sslrootcert")) if verifies else False
        except OSError:
            raise AddressError("the parameter sslrootcert must name a readable file of PEM certificates") from None
        if request.options.init_statement:
            request.notify("the option sessionInitStatement has no effect on ClickHouse")

    def describe(self) -> list[Field]:
        chunks = self._answer(f"DESCRIBE TABLE ({self.probe})", self._seconds)
        pairs = (zip(*(pc.cast(column, f.TEXT).to_pylist() for column in chunk[:2]), strict=True) for chunk in chunks)
        return [_field(declared).named(name) for each in pairs for name, declared in each]

    def fetch(self, fields: Sequence[Field]) -> Chunks:
        # Arrow's columns are named, and two of them must not share a name or hide one of the table's.
        aliased = [replace(field, fetch=f"{field.fetch} AS checkmill_{place}") for place, field in enumerate(fields)]
        return self._answer(self.statement(aliased), None)

    def _answer(self, query: str, silence: int | None) -> Chunks:
        with self._response(f"{query} FORMAT ArrowStream", silence) as response:
            body = _Body(response.iter_bytes())
            try:
                if response.is_success:
                    for batch in pa.ipc.open_stream(io.BufferedReader(body)):
                        yield batch.columns
                    # Once rows are on their way, a failure can only be appended to them, or cut them short.
                    if body.rest().endswith(_END_OF_STREAM):
                        return
            except (pa.ArrowException, OSError):
                pass
            found = re.search(r"Code: [0-9]+\. DB::Exception: ([^\n]*)", body.rest().decode(errors="replace"))
            unnamed = "the answer was cut short" if response.is_success else f"HTTP status {response.status_code}"
            cause = re.split(r" In scope | \(version |: while executing|: In scope ", found[1])[0] if found else unnamed
            raise DatabaseError(without_secrets(cause, [self._auth[1]]))

    @contextmanager
    def _response(self, query: str, silence: int | None) -> Iterator[httpx.Response]:
        given = {"query": query, **({"database": self._database} if self._database else {})}
        timeout = httpx.Timeout(self._seconds, read=silence)
        try:
            with (
                httpx.Client(auth=self._auth, timeout=timeout, verify=self._verify, trust_env=False) as client,
                client.stream("GET", self._url, params=given) as response,
            ):
                channel = response.extensions["network_stream"].get_extra_info("socket")
                self.stop = lambda: channel.shutdown(socket.SHUT_RDWR)
                yield response
        except httpx.TimeoutException:
            raise DatabaseError(
                f"the server did not answer within {self._seconds} s; check the host and port"
            ) from None
        except httpx.InvalidURL:
            raise DatabaseError("the statement is longer than the 64 KB that a request can carry") from None
        except httpx.HTTPError as error:
            raise DatabaseError(f"{error or type(error).__name__}; the url must name the HTTP port") from None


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
        except (httpx.RemoteProtocolError, httpx.ReadError):
            return b""
        self._tail = (self._tail + piece)[-_TAIL_BYTES:]
        return piece


def _field(declared: str) -> Field:
    name, _, inside = declared.removesuffix(")").partition("(")
    if name in ("Nullable", "LowCardinality"):
        return _field(inside)
    if name == "SimpleAggregateFunction":
        return _field(inside.partition(", ")[2])
    if name == "Decimal":
        precision, scale = map(int, inside.split(","))
        return f.decimal(precision, scale, _AS_TEXT)
    if name == "Array":
        item = _field(inside)
        fetch = f"arrayMap(x -> {item.fetch.format('x')}, {{0}})"
        return replace(item, type=pa.list_(item.type), fetch=fetch, text="")
    if name == "DateTime64":
        return f.with_nanoseconds(_TYPES[name], int(inside.partition(",")[0]), _AS_TEXT)
    return _TYPES.get(name, Field(f.TEXT, _AS_TEXT))


CLIENT = ClickHouseClient
