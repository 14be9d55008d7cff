"""Oracle, through python-oracledb in its thin mode."""

from collections.abc import Mapping
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.dialects import oracle

from checkmill.databases.address import Translation, seconds, switch, text
from checkmill.databases.base import Database
from checkmill.databases.connector import ServerConnector
from checkmill.databases.types import Timestamp
from checkmill.syntax.addresses import Address, AddressError
from checkmill.syntax.tls import about_tls, cannot_honour

# A deadlock; a snapshot that is as old as a table's definition; a snapshot that cannot be served.
_CONFLICTS = ("ORA-00060", "ORA-01466", "ORA-08176")


class OracleConnector(ServerConnector):
    driver = "oracle+oracledb"
    extra = "oracle"
    has_sids = True
    parameters: ClassVar[Mapping[str, Translation]] = {
        "oracle.net.CONNECT_TIMEOUT": seconds("connect_timeout", per_second=1000),
        **dict.fromkeys(("connect_timeout", "oracle.jdbc.loginTimeout"), seconds("connect_timeout")),
        **dict.fromkeys(("wallet_location", "oracle.net.wallet_location"), text("wallet_location")),
        **dict.fromkeys(("wallet_password", "oracle.net.wallet_password"), text("wallet_password")),
        **dict.fromkeys(("ssl_server_dn_match", "oracle.net.ssl_server_dn_match"), switch("ssl_server_dn_match")),
        "ssl_server_cert_dn": text("ssl_server_cert_dn"),
        "ssl": switch("protocol", "tcps", "tcp"),
    }

    def complete(self, address: Address, given: dict[str, Any]) -> dict[str, Any]:
        if not (address.database or address.sid):
            raise AddressError("it names no service; write it as host:port/service or host:port:SID")
        if given.get("protocol") != "tcps" and (names := about_tls(name for name, value in given.items() if value)):
            raise AddressError(cannot_honour(names, "TLS is off; add ssl=true"))
        if "ssl_server_cert_dn" in given and not given.get("ssl_server_dn_match", True):
            raise AddressError(cannot_honour(["ssl_server_cert_dn"], "ssl_server_dn_match is off"))
        place = {"host": address.host, "port": address.port, "service_name": address.database, "sid": address.sid}
        return {**place, "tcp_connect_timeout": given.pop("connect_timeout"), **given}

    def explain(self, error: BaseException) -> str:
        """The driver gives the cause of a failed connection on a later line."""
        return " ".join(line for line in str(error).splitlines() if not line.startswith("Help:"))

    def is_conflict(self, error: BaseException) -> bool:
        return str(error).startswith(_CONFLICTS)


class _Clob(sa.types.UserDefinedType[str]):
    """Bound as a LOB. SQLAlchemy binds text, and Oracle restricts where in a statement long text may come."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "CLOB"

    def get_dbapi_type(self, dbapi: Any) -> Any:
        return dbapi.CLOB


class _Flag(sa.TypeDecorator[bool]):
    """BOOLEAN came only with Oracle 23."""

    impl = sa.SmallInteger
    cache_ok = True

    def process_bind_param(self, value: bool | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else int(value)

    def process_result_value(self, value: int | None, dialect: sa.Dialect) -> bool | None:
        return None if value is None else bool(value)


class Oracle(Database):
    connector = OracleConnector
    text_type = _Clob()
    double_type = oracle.BINARY_DOUBLE()
    boolean_type = _Flag()
    timestamp_type = Timestamp(sa.TIMESTAMP())
    holds_empty_text = False
    before_reading = ("SET TRANSACTION READ ONLY",)
    before_writing = ("SET TRANSACTION ISOLATION LEVEL READ COMMITTED",)
    after_script = ("COMMIT",)

    def schema_creation(self) -> None:
        """A schema is a user, which is for a DBA to create."""

    def is_number(self, column: sa.ColumnElement[float]) -> sa.ColumnElement[bool]:
        return column != sa.literal_column("BINARY_DOUBLE_NAN")


DATABASE = Oracle
