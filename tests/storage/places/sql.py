"""Places on SQL databases. Each server's zone is far from UTC, and each test gets a database or schema of its own."""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from checkmill.databases import database_for
from checkmill.databases.connector import Login
from checkmill.storage.sql.ddl import sql_ddl
from checkmill.storage.sql.schema import Schema
from tests.storage.place import AWKWARD_PASSWORD, Place
from tests.support.databases import connect_to_mariadb, connect_to_postgres, fresh_name, run_statements

__all__ = [
    "h2_file_place",
    "h2_server_place",
    "mariadb_place",
    "mssql_place",
    "oracle_place",
    "postgres_place",
    "sqlite_place",
]


@dataclass(kw_only=True)
class SQLPlace(Place):
    sql: Callable[..., list[dict]]
    """Runs statements as the owner, commits, and gives the last one's rows. `{schema}` qualifies a table."""


def _place(storage, connect, quote='"'):
    """`connect` gives a connection of the driver's own."""
    prefix = f"{quote}{storage['schema']}{quote}." if "schema" in storage else ""

    def sql(*statements):
        return run_statements(connect, [each.replace("{schema}", prefix).replace('"', quote) for each in statements])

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


def _login(db_type, url, **more):
    return {"dbType": db_type, "url": url, "username": "dq", "password": AWKWARD_PASSWORD, **more}


def _connector(storage):
    login = Login(storage["url"], storage.get("username"), storage.get("password"))
    return database_for(storage["dbType"], None).connector(login)


@pytest.fixture
def sqlite_place(tmp_path):
    path = tmp_path / "results.db"
    return _place({"dbType": "sqlite", "url": str(path)}, lambda: sqlite3.connect(path, timeout=60))


@pytest.fixture
def postgres_place(postgres_port):
    storage = _login("postgres", f"127.0.0.1:{postgres_port}/postgres", schema=f"Results {fresh_name()}")
    return _place(storage, lambda: connect_to_postgres(postgres_port))


@pytest.fixture
def mariadb_place(mariadb_port):
    name = fresh_name()
    with closing(connect_to_mariadb(mariadb_port)) as connection:
        connection.cursor().execute(f"create database {name}")
    storage = _login("mysql", f"127.0.0.1:{mariadb_port}/{name}")
    return _place(storage, lambda: connect_to_mariadb(mariadb_port, name), quote="`")


def _h2_place(url, **more):
    storage = _login("h2", url, **more)
    return _place(storage, _connector(storage).engine.raw_connection)


@pytest.fixture
def h2_file_place(h2_jar, tmp_path):
    # Otherwise H2 spends 0.2 s tidying the file whenever its last connection closes.
    return _h2_place(f"{tmp_path}/results;MAX_COMPACT_TIME=0")


@pytest.fixture
def h2_server_place(h2_port):
    return _h2_place(f"127.0.0.1:{h2_port}/results", schema=fresh_name())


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


_METRIC = "metric_id metric_name description metadata@2 source_id"
_VERDICT = "status message is_critical@7"
# By table: the minor version of Checkita that brought it, its columns with theirs, and its key.
_CHECKITA = {
    "results_metric_regular": (0, f"{_METRIC} column_names params result additional_result", "metric_id metric_name@5"),
    "results_metric_composed": (0, f"{_METRIC} formula result additional_result", "metric_id"),
    "results_metric_trend": (6, f"{_METRIC} params result additional_result", "metric_id"),
    "results_metric_error": (
        4,
        "metric_id source_id source_key_fields metric_columns status message row_data error_hash",
        "error_hash",
    ),
    "results_check_load": (
        0,
        f"check_id check_name description@2 metadata@2 source_id expected {_VERDICT}",
        "check_id",
    ),
    "results_check": (
        0,
        "check_id check_name description metadata@2 source_id base_metric compared_metric "
        f"compared_threshold lower_bound upper_bound {_VERDICT}",
        "check_id",
    ),
    "job_state": (1, "config version_info@3", ""),
}
_CHECKITA_COLUMNS = {
    **dict.fromkeys(("reference_date", "execution_date"), "timestamp not null"),
    **dict.fromkeys(("compared_threshold", "lower_bound", "upper_bound"), "double precision"),
    "result": "double precision not null",
    "is_critical": "boolean not null",
    **dict.fromkeys(("source_id", "status", "config", "version_info"), "varchar(40) not null"),
}


def build_checkita_store(place, minor, dates, zone=UTC):
    """A store as Checkita 1.`minor` had it, with narrow columns. Gives the rows, one per table and date."""
    statements = (
        ['create schema if not exists "{}"'.format(place.storage["schema"])] if "schema" in place.storage else []
    )
    statements += ['create table {schema}"flyway_schema_history" ("version" varchar(50))']
    statements += [f"insert into {{schema}}\"flyway_schema_history\" values ('1.{minor}')"]
    for table, names, key in _tables_of(minor):
        declared = ", ".join(f'"{name}" {_CHECKITA_COLUMNS.get(name, "varchar(40)")}' for name in names)
        kind = "primary key" if "check" in table else "unique"
        statements.append(f'create table {{schema}}"{table}" ({declared}, {kind} ({_listed(key)}))')
    place.sql(*statements)
    return write_as_checkita(place, minor, dates, zone)


def write_as_checkita(place, minor, dates, zone=UTC, job="orders", after=timedelta(hours=1), **values):
    """It replaces the rows that have its keys. Gives the rows, one per table and date."""

    def literal(value):
        if isinstance(value, datetime) and place.storage["dbType"] == "sqlite":
            return str(int(value.replace(tzinfo=zone).timestamp() * 1000))
        return f"'{value:%Y-%m-%d %H:%M:%S}'" if isinstance(value, datetime) else repr(value)

    rows, statements = {}, []
    for table, names, key in _tables_of(minor):
        usual = {name: 3.0 if "double" in _CHECKITA_COLUMNS.get(name, "") else f"{name} é" for name in names}
        usual |= {"job_id": job, "metric_id": "rows", "metric_name": "ROW_COUNT", "is_critical": True} | values
        own = (usual | {"reference_date": date, "execution_date": date + after} for date in dates)
        rows[table] = [{name: row[name] for name in names} for row in own]
        for row in rows[table]:
            same = " and ".join(f'"{name}" = {literal(row[name])}' for name in key)
            new = f"({_listed(names)}) values ({', '.join(map(literal, row.values()))})"
            statements += (f'delete from {{schema}}"{table}" where {same}', f'insert into {{schema}}"{table}" {new}')
    place.sql(*statements)
    return rows


def _tables_of(minor):
    """Each with its columns and its key."""

    def present(names):
        return [name for name, _, since in (each.partition("@") for each in names.split()) if int(since or 0) <= minor]

    for table, (since, columns, key) in _CHECKITA.items():
        if since <= minor:
            names = ["job_id", *present(columns), "reference_date", "execution_date"]
            yield table, names, ["job_id", *present(key), "reference_date"]


def _listed(names):
    return ", ".join(f'"{name}"' for name in names)


def assert_adopted(store, rows, job="orders"):
    dates = sorted({row["reference_date"] for table in rows.values() for row in table})
    assert [(run.reference_date, run.complete) for run in store.runs(job)] == [(date, True) for date in dates]
    for date in dates:
        for table, found in store.load(job, date).rows.items():
            old = [row for row in rows.get(table, ()) if row["reference_date"] == date]
            kept = [{"job_id": job, "reference_date": date, **row} for row in found]
            assert len(kept) == len(old), table
            assert all(new.items() >= row.items() for new, row in zip(kept, old, strict=True)), (kept, old)


def use_in(project, place):
    """Point a project's settings at the place."""
    settings = {"dateTimeOptions": {"referenceDateFormat": "yyyy-MM-dd"}}
    settings["enablers"] = {"checkFailureTolerance": "critical"}
    settings["storage"] = place.storage | {"saveErrorsToStorage": True}
    project.write("app.conf", json.dumps({"appConfig": settings}))
