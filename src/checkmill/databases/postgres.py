"""PostgreSQL, through psycopg."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from checkmill.databases.address import Translation, choice, seconds, switch, text
from checkmill.databases.base import Database
from checkmill.databases.connector import LOCK_SECONDS, Connector, ServerConnector
from checkmill.databases.types import Timestamp, wall_clock
from checkmill.syntax.addresses import Address, AddressError
from checkmill.syntax.tls import cannot_honour

_DEADLOCK, _NOT_SERIALIZABLE, _NOT_SUPPORTED = "40P01", "40001", "0A000"
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SERVER_TYPES = {"any": "any", "primary": "read-write", "master": "read-write", "secondary": "read-only"}
_SERVER_TYPES |= {"slave": "read-only", "prefersecondary": "prefer-standby", "preferslave": "prefer-standby"}
# A column that Checkita's user gave a zone then reads and writes as one without.
_IN_UTC = "SET LOCAL TIME ZONE 'UTC'"


class PostgresConnector(ServerConnector):
    driver = "postgresql+psycopg"
    extra = "postgres"
    parameters: ClassVar[Mapping[str, Translation]] = {
        **{name: text(name) for name in ("sslcert", "sslkey", "sslrootcert", "sslpassword", "options", "gssencmode")},
        **dict.fromkeys(("connectTimeout", "loginTimeout", "connect_timeout"), seconds("connect_timeout")),
        **dict.fromkeys(("ApplicationName", "application_name"), text("application_name")),
        "ssl": switch("ssl"),
        "sslmode": choice("sslmode", {mode: mode for mode in _SSL_MODES}),
        "currentSchema": text("search_path"),
        **dict.fromkeys(("channelBinding", "channel_binding"), text("channel_binding")),
        **{name: text(name) for name in ("sslcrl", "ssl_min_protocol_version", "sslnegotiation")},
        "kerberosServerName": text("krbsrvname"),
        "targetServerType": choice("target_session_attrs", _SERVER_TYPES),
        "tcpKeepAlive": switch("keepalives", 1, 0),
    }

    fixed: ClassVar[Mapping[str, Any]] = {"client_encoding": "utf8"}

    def complete(self, address: Address, given: dict[str, Any]) -> dict[str, Any]:
        if given.pop("ssl", False) and given.setdefault("sslmode", "verify-full") in ("disable", "allow", "prefer"):
            raise AddressError(cannot_honour(["ssl=true"], "sslmode allows clear text; remove one of the two"))
        if path := given.pop("search_path", None):
            escaped = re.sub(r"[\s\\]", r"\\\g<0>", path)
            given["options"] = f"{given.get('options', '')} -c search_path={escaped}".strip()
        place = {"host": address.host, "port": address.port, "dbname": address.database}
        return {"application_name": "checkmill", **place, **given}

    def open(self, dialect: sa.Dialect, defaults: Mapping[str, Any]) -> Any:
        # Prepared statements do not survive a pooler such as PgBouncer.
        return super().open(dialect, {**defaults, "prepare_threshold": None})

    def explain(self, error: Any) -> str:
        """Names the view that stands in the way of a migration."""
        detail = error.diag.message_detail if error.sqlstate == _NOT_SUPPORTED else None
        return super().explain(error) + (f" ({detail})" if detail else "")

    def is_conflict(self, error: Any) -> bool:
        return error.sqlstate in (_DEADLOCK, _NOT_SERIALIZABLE)


class Postgres(Database):
    connector = PostgresConnector
    timestamp_type = Timestamp(postgresql.TIMESTAMP(precision=3))
    # Views and grants belong to the table itself rather than to its name.
    alters_in_place = True
    before_reading = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", _IN_UTC)
    before_writing = (
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
        f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'",
        _IN_UTC,
    )

    def partial_index(self, condition: sa.ColumnElement[bool]) -> Mapping[str, Any]:
        return {"postgresql_where": condition}

    def is_number(self, column: sa.ColumnElement[float]) -> sa.ColumnElement[bool]:
        return column != sa.literal_column("'NaN'")

    def insert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        from psycopg import sql

        dates = [column.name for column in table.columns if isinstance(column.type, Timestamp)]
        others = [column.name for column in table.columns if column.name not in dates]
        statement = sql.SQL("COPY {} ({}) FROM STDIN").format(
            sql.Identifier(*filter(None, (table.schema, table.name))),
            sql.SQL(", ").join(map(sql.Identifier, (*dates, *others))),
        )
        written = cache(lambda date: wall_clock(date).isoformat())
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row([written(row[name]) for name in dates] + [row[name] for name in others])

    @contextmanager
    def migration_lock(self, connector: Connector, connection: sa.Connection) -> Iterator[None]:
        key = sa.literal(zlib.crc32(b"checkmill migration"), sa.BigInteger)
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
        yield


DATABASE = Postgres
