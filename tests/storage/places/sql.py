"""Places on SQL databases. Each server's zone is far from UTC, and each test gets a database or schema of its own."""

import faulthandler
import glob
import os
import shutil
import sqlite3
import subprocess
import uuid
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from checkmill.storage.sql.databases import database_for
from checkmill.storage.sql.databases.connector import Login
from checkmill.storage.sql.ddl import sql_ddl
from checkmill.storage.sql.schema import Schema
from tests.storage.place import AWKWARD_PASSWORD, Place
from tests.support.servers import AS_NOBODY, free_port, require, running, server_folder

__all__ = [
    "h2_file_place",
    "h2_jar",
    "h2_port",
    "h2_server_place",
    "mariadb_place",
    "mariadb_port",
    "mssql_place",
    "oracle_place",
    "postgres_place",
    "postgres_port",
    "sqlite_place",
]

_ZONE = "Asia/Kathmandu"


@dataclass(kw_only=True)
class SQLPlace(Place):
    sql: Callable[..., list[dict]]
    """Runs statements as the owner, commits, and gives the last one's rows. `{schema}` qualifies a table."""


def _place(storage, connect, quote='"'):
    """`connect` gives a connection of the driver's own."""
    prefix = f"{quote}{storage['schema']}{quote}." if "schema" in storage else ""

    def sql(*statements):
        with closing(connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement.replace("{schema}", prefix).replace('"', quote))
            names = [str(column[0]) for column in cursor.description or ()]
            rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []
            connection.commit()
            return rows

    def read_outside(table):
        rows = sql(f'select * from {{schema}}"{table}"')
        return [row | {name: _in_utc(row[name]) for name in ("reference_date", "execution_date")} for row in rows]

    def apply_ddl():
        sql(*filter(None, sql_ddl(storage["dbType"], storage.get("schema")).split(";\n\n")))

    return SQLPlace(storage, apply_ddl, read_outside, sql=sql)


def _in_utc(stored):
    if isinstance(stored, int):
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=stored)
    return stored.replace(tzinfo=UTC)


def _fresh_name():
    return f"t{uuid.uuid4().hex[:12]}"


def _login(db_type, url, **more):
    return {"dbType": db_type, "url": url, "username": "dq", "password": AWKWARD_PASSWORD, **more}


def _connector(storage):
    login = Login(storage["url"], storage.get("username"), storage.get("password"))
    return database_for(storage["dbType"], None).connector(login)


@pytest.fixture
def sqlite_place(tmp_path):
    path = tmp_path / "results.db"
    return _place({"dbType": "sqlite", "url": str(path)}, lambda: sqlite3.connect(path, timeout=60))


def _connect_to_postgres(port):
    import psycopg

    return psycopg.connect(host="127.0.0.1", port=port, user="dq", password=AWKWARD_PASSWORD, dbname="postgres")


@pytest.fixture(scope="session")
def postgres_port():
    folders = os.pathsep.join([*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), os.environ["PATH"]])  # noqa: PTH207
    initdb, postgres = (require(shutil.which(name, path=folders), "PostgreSQL") for name in ("initdb", "postgres"))
    port = free_port()
    with server_folder() as folder:
        (folder / "password").write_text(AWKWARD_PASSWORD)
        options = ["-U", "dq", "-A", "md5", "--pwfile", folder / "password", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, "-D", folder / "data", *options], check=True, capture_output=True, **AS_NOBODY)
        command = [postgres, "-D", folder / "data", "-h", "127.0.0.1", "-p", str(port), "-k", folder, "-F"]
        command += [f"--timezone={_ZONE}", "--autovacuum=off"]
        with running(command, lambda: _connect_to_postgres(port).close(), folder / "log", **AS_NOBODY):
            yield port


@pytest.fixture
def postgres_place(postgres_port):
    storage = _login("postgres", f"127.0.0.1:{postgres_port}/postgres", schema=f"Results {_fresh_name()}")
    return _place(storage, lambda: _connect_to_postgres(postgres_port))


def _connect_to_mariadb(port, database=None):
    import pymysql

    return pymysql.connect(host="127.0.0.1", port=port, user="dq", password=AWKWARD_PASSWORD, database=database)


@pytest.fixture(scope="session")
def mariadb_port():
    """Latin-1, blind to letter case and lax about long values. `CHECKMILL_TEST_MYSQLD` names a MySQL to use instead."""
    folders = f"{os.environ['PATH']}:/usr/sbin"
    mysql = os.environ.get("CHECKMILL_TEST_MYSQLD")
    server = mysql or require(shutil.which("mariadbd", path=folders), "MariaDB")
    port = free_port()
    with server_folder() as folder:
        common = ["--no-defaults", f"--datadir={folder}/data"]
        setup = (
            [mysql, *common, "--initialize-insecure"] if mysql else ["mariadb-install-db", *common, "--skip-test-db"]
        )
        subprocess.run(setup, check=True, capture_output=True, **AS_NOBODY)
        (folder / "users.sql").write_text(
            f"create user dq@'127.0.0.1' identified by '{AWKWARD_PASSWORD}';\n"
            "grant all on *.* to dq@'127.0.0.1' with grant option;\n"
        )
        command = [server, *common, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        command += [f"--init-file={folder}/users.sql", "--skip-name-resolve", "--loose-mysqlx=OFF", "--skip-log-bin"]
        command += ["--default-time-zone=+05:45", "--character-set-server=latin1", "--sql-mode="]
        command += ["--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0", "--loose-debug-no-sync"]
        with running(command, lambda: _connect_to_mariadb(port).close(), folder / "log", **AS_NOBODY):
            yield port


@pytest.fixture
def mariadb_place(mariadb_port):
    name = _fresh_name()
    with closing(_connect_to_mariadb(mariadb_port)) as connection:
        connection.cursor().execute(f"create database {name}")
    storage = _login("mysql", f"127.0.0.1:{mariadb_port}/{name}")
    return _place(storage, lambda: _connect_to_mariadb(mariadb_port, name), quote="`")


@pytest.fixture(scope="session")
def h2_jar():
    from checkmill.storage.sql.databases.h2_driver import find_jar

    # The JVM handles SIGSEGV itself, and would crash when pytest, on leaving, put the earlier handler back.
    faulthandler.disable()
    return require(shutil.which("java") and find_jar(), "H2")


def _h2_place(url, **more):
    storage = _login("h2", url, **more)
    return _place(storage, _connector(storage).engine.raw_connection)


@pytest.fixture
def h2_file_place(h2_jar, tmp_path):
    # Otherwise H2 spends 0.2 s tidying the file whenever its last connection closes.
    return _h2_place(f"{tmp_path}/results;MAX_COMPACT_TIME=0")


@pytest.fixture(scope="session")
def h2_port(h2_jar):
    port = free_port()
    command = ["java", "-XX:TieredStopAtLevel=1", "-Dh2.bindAddress=127.0.0.1", f"-Duser.timezone={_ZONE}"]
    command += ["-cp", h2_jar, "org.h2.tools.Server", "-tcp", "-tcpPort", str(port), "-ifNotExists"]
    probe = _h2_place(f"127.0.0.1:{port}/results;DB_CLOSE_DELAY=-1")
    with (
        server_folder() as folder,
        running([*command, "-baseDir", folder], lambda: probe.sql("select 1"), folder / "log", **AS_NOBODY),
    ):
        yield port


@pytest.fixture
def h2_server_place(h2_port):
    return _h2_place(f"127.0.0.1:{h2_port}/results", schema=_fresh_name())


@contextmanager
def _given_server(db_type):
    """The URL is as `storage.url`, with `user` and `password` among its parameters. Its store is dropped."""
    variable = f"CHECKMILL_TEST_{db_type.upper()}_URL"
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    storage = {"dbType": db_type, "url": os.environ[variable]}
    engine = _connector(storage).engine
    tables = Schema(database_for(db_type, None)).metadata
    if sa.inspect(engine).get_table_names():
        pytest.fail(f"{variable} must name a database or user that has no tables")
    try:
        yield _place(storage, engine.raw_connection)
    finally:
        sa.Table("checkmill_migration_lock", tables, quote=True)
        tables.drop_all(engine)


@pytest.fixture
def mssql_place():
    with _given_server("mssql") as place:
        yield place


@pytest.fixture
def oracle_place():
    with _given_server("oracle") as place:
        yield place
