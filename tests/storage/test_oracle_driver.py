"""Oracle without a server: what the real driver sends to a listener, and what a fake one is given."""

import socket
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from unittest.mock import MagicMock

import oracledb
import pytest
import sqlalchemy as sa

import checkmill
from checkmill.databases import database_for
from checkmill.databases.connector import Login
from checkmill.databases.oracle.connector import OracleConnector
from checkmill.errors import DataError
from checkmill.secrets import masked_address
from checkmill.settings import StorageSettings
from checkmill.storage.sql.schema import REVISIONS, Schema
from tests.storage.place import Place
from tests.support.tables import contents

THICK = "CHECKMILL_ORACLE_THICK"


def described(*ports, protocol="TCP", more=""):
    addresses = "".join(f"(ADDRESS = (PROTOCOL = {protocol})(HOST = 127.0.0.1)(PORT = {port}))" for port in ports)
    return f"(DESCRIPTION =\n  (ADDRESS_LIST = {addresses})\n  (CONNECT_DATA = (SERVICE_NAME = shop)){more})"


def store_at(url):
    return Place({"dbType": "oracle", "url": url, "username": "dq", "password": "hunter2"}, None, None).open()


def read_from(url):
    return contents({"oracle": [{"id": "db", "url": url, "username": "dq", "password": "hunter2"}]}, {"table": "t"})


USES = {"store": lambda url: store_at(url).verify(), "source": read_from}
for_both = pytest.mark.parametrize("use", USES.values(), ids=USES)


@pytest.fixture
def dead():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def driver(monkeypatch):
    """The connection that the driver gives."""
    connection = MagicMock()
    monkeypatch.setattr(oracledb, "connect", lambda **_: connection)
    monkeypatch.setattr("sqlalchemy.dialects.oracle.cx_oracle.OracleDialect_cx_oracle.initialize", lambda *_: None)
    connection.cursor.return_value.description = None
    return connection


@contextmanager
def listener():
    """It notes what each client says first, and hangs up."""
    heard = []

    def listen():
        with suppress(OSError):
            while True:
                with server.accept()[0] as client:
                    said = b""
                    while b"(CID=" not in said and (data := client.recv(4096)):
                        said += data
                    heard.append(said)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=listen, daemon=True).start()
        yield server.getsockname()[1], heard
        server.shutdown(socket.SHUT_RDWR)


@for_both
def test_a_descriptor_reaches_its_second_address(use, dead):
    with listener() as (port, heard), pytest.raises(checkmill.CheckmillError) as caught:
        use(described(dead, port) + "?password=hunter2")
    assert b"(SERVICE_NAME=shop)" in heard[0]
    assert f"127.0.0.1:{dead},127.0.0.1:{port}/shop" in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_descriptor_is_shown_without_its_secrets():
    url = described(1, 2, more='(SECURITY=(SSL_SERVER_CERT_DN="CN=a;b?")(TOKEN=hunter2))') + "?wallet_password=hunter2"
    assert masked_address(url) == url.replace("hunter2", "***")
    assert StorageSettings(dbType="oracle", url=url).label == "127.0.0.1:1,127.0.0.1:2/shop (oracle)"


def test_a_wallet_goes_with_a_descriptor():
    descriptor = described(1, protocol="tcps", more="(SECURITY=(SSL_SERVER_DN_MATCH=yes))")
    given = OracleConnector(Login(f"{descriptor}?wallet_location=/w&wallet_password=p")).arguments
    assert given == {"dsn": descriptor, "wallet_location": "/w", "wallet_password": "p", "tcp_connect_timeout": 30}


def secured(settings, protocol="TCPS"):
    return described(1, protocol=protocol, more=f"(SECURITY={settings})")


@pytest.mark.parametrize(
    ("url", "thick", "message"),
    [
        (described(1)[:-1], "", "its brackets do not pair up"),
        (described(1) + ")", "", "after the descriptor's last bracket"),
        (described(1, more="(PASSWORD=hunter2)"), "", "after the descriptor's last bracket"),
        (described(), "", "not a DESCRIPTION with an ADDRESS"),
        (described("hunter2"), "", "from 1 to 65535"),
        (described(1, protocol="BEQ"), "true", "the PROTOCOL TCP or TCPS"),
        (described(1).replace("SERVICE_NAME", "SERVER"), "", "it names no service"),
        (described(1) + "?ssl=true", "", "ssl cannot be honoured"),
        (described(1) + "?wallet_location=hunter2", "", "wallet_location cannot be honoured"),
        (secured("(SSL_SERVER_DN_MATCH=on)", "TCP"), "", "give each ADDRESS the PROTOCOL TCPS"),
        (secured("(SSL_SERVER_DN_MATCH=sure)"), "", "SSL_SERVER_DN_MATCH must be one of"),
        (secured("(SSL_SERVER_DN_MATCH=no)(SSL_SERVER_CERT_DN=a)"), "", "ssl_server_dn_match is off"),
        (secured("(SSL_SERVER_DN_MATCH=no)") + "?ssl_server_dn_match=true", "", "has one of its own"),
        (secured("(ENCRYPTION_CLIENT=REQUIRED)"), "", "ENCRYPTION_CLIENT cannot be honoured.*needs thick mode"),
        (described(1, protocol="TCPS", more="(SSL_SERVER_CERT_DN=a)"), "", "must stand in the descriptor's SECURITY"),
        (described(1, protocol="TCPS") + "?wallet_location=w", "true", "must stand in the descriptor's SECURITY"),
        ("127.0.0.1:1/shop?ssl=true&wallet_password=hunter2", "true", "wallet_password cannot be honoured"),
    ],
)
def test_a_wrong_url(url, thick, message, monkeypatch):
    monkeypatch.setenv(THICK, thick)
    with pytest.raises(checkmill.ConfigError, match=message) as caught:
        store_at(url)
    assert "hunter2" not in str(caught.value)


@for_both
@pytest.mark.parametrize(("value", "loaded"), [("true", [None]), ("/", ["/"]), ("false", []), ("", [])])
def test_thick_mode_is_entered_before_connecting_if_asked_for(use, value, loaded, monkeypatch):
    folders = []

    def connect(**_):
        if folders:
            raise oracledb.DatabaseError("ORA-01017: invalid credential")
        raise oracledb.NotSupportedError(
            "DPY-6005: cannot connect\nDPY-3001: Native Network Encryption needs thick mode"
        )

    monkeypatch.setenv(THICK, value)
    monkeypatch.setattr(oracledb, "init_oracle_client", lambda lib_dir: folders.append(lib_dir))
    monkeypatch.setattr(oracledb, "is_thin_mode", lambda: not folders)
    monkeypatch.setattr(oracledb, "connect", connect)
    for _ in range(2):
        with pytest.raises(checkmill.CheckmillError, match="ORA-01017" if loaded else f"and set {THICK}=true"):
            use("127.0.0.1:1/shop")
    assert folders == loaded


@pytest.mark.parametrize(
    ("value", "message"), [("{}", "DPI-1047.*needs Oracle Instant Client"), ("{}/no", "must be true")]
)
def test_thick_mode_without_its_libraries(value, message, dead, tmp_path, monkeypatch):
    monkeypatch.setenv(THICK, value.format(tmp_path))
    with pytest.raises(checkmill.StorageError, match=message):
        store_at(f"127.0.0.1:{dead}/shop").verify()


@pytest.fixture
def clock(monkeypatch):
    """Pauses only move it on, and each is as short as it may be."""
    clock = SimpleNamespace(seconds=0)
    sleep = SimpleNamespace(sleep=lambda seconds: setattr(clock, "seconds", clock.seconds + seconds))
    monkeypatch.setattr("tenacity.nap.time", sleep)
    monkeypatch.setattr("tenacity.wait.random", SimpleNamespace(uniform=min))
    return clock


def refusing_until(seconds, clock):
    def execute(statement, *_):
        if statement.startswith("SELECT") and "1 = 0" not in statement and clock.seconds <= seconds:
            raise oracledb.DatabaseError("ORA-01466: unable to read data - table definition has changed")

    return execute


def test_a_source_outlasts_a_change_to_its_table(driver, clock):
    cursor = driver.cursor.return_value
    cursor.description = [SimpleNamespace(name="name", type_code=oracledb.DB_TYPE_VARCHAR, scale=None)]
    cursor.fetchmany.side_effect = [[("a",)], [("b",)], []]
    cursor.execute.side_effect = refusing_until(6, clock)
    assert read_from("127.0.0.1:1/shop") == {"name": ("string", "a", "b")}
    cursor.execute.side_effect = refusing_until(60, clock)
    with pytest.raises(DataError, match="ORA-01466"):
        read_from("127.0.0.1:1/shop")


@pytest.mark.parametrize("use", [lambda store: store.verify(writable=False), lambda store: store.migrate()])
def test_a_store_outlasts_its_migration(use, driver, clock, monkeypatch):
    monkeypatch.setattr("checkmill.databases.oracle.store.Oracle.has_table", lambda *_: True)
    cursor = driver.cursor.return_value
    cursor.description = [("version_num", oracledb.DB_TYPE_VARCHAR, None, None, None, None, None)]
    cursor.fetchone.return_value = (REVISIONS[-1],)
    cursor.execute.side_effect = refusing_until(7, clock)
    use(store_at("127.0.0.1:1/shop"))
    assert clock.seconds == 8
    cursor.execute.side_effect = refusing_until(60, clock)
    with pytest.raises(checkmill.StorageError, match="cannot be used: ORA-01466"):
        use(store_at("127.0.0.1:1/shop"))


def test_only_long_texts_are_bound_as_lobs(driver):
    database, cursor = database_for("oracle", None), driver.cursor.return_value
    table = Schema(database).metrics["regular"]
    texts = ["😀" * 1000, None, "x" * 1001, "y" * 40_000, "z"]
    same = {column.name: None for column in table.primary_key} | {"metadata": "[]", "result": 1.0}
    with OracleConnector(Login("127.0.0.1:1/shop")).connect() as connection:
        database.insert(connection, table, [same | {"description": text} for text in texts])
        connection.execute(sa.update(table).values(description="short", metadata="m" * 1001))
    bound = [{name.strip('"'): kind for name, kind in call.kwargs.items()} for call in cursor.setinputsizes.mock_calls]
    others = {"reference_date": oracledb.DB_TYPE_TIMESTAMP, "result": oracledb.DB_TYPE_BINARY_DOUBLE}
    lob = oracledb.DB_TYPE_CLOB
    assert bound == [others, others | {"description": lob}, others, {"metadata": lob}]
    assert [len(call.args[1]) for call in cursor.executemany.mock_calls] == [2, 2]
