"""Places for the file store and Hive."""

import os
import tempfile
import uuid
from datetime import UTC
from functools import cache
from pathlib import Path

import duckdb
import pytest

from checkmill.filesystems import open_folder
from checkmill.storage.hive.ddl import hive_ddl
from checkmill.stored_dates import from_millis
from tests.storage.place import Place
from tests.support.hdfs import HdfsStandIn

_DATES = ("reference_date", "execution_date")
_duckdb = cache(lambda: duckdb.connect(config={"threads": 1}))


def read_with_duckdb(table_folder):
    if not any(path.is_file() for path in table_folder.rglob("*")):
        return []
    with _duckdb().cursor() as connection:
        found = connection.execute("from read_parquet(?, hive_partitioning = true)", [f"{table_folder}/**"])
        names = [column[0] for column in found.description]
        rows = [dict(zip(names, row, strict=True)) for row in found.fetchall()]
    return [row | {name: row[name].replace(tzinfo=UTC) for name in _DATES} for row in rows]


def read_with_spark(frame):
    """PySpark would give dates in the machine's zone, where some wall times do not exist."""
    others = [name for name in frame.columns if name not in _DATES]
    rows = frame.selectExpr(*others, *(f"unix_millis({name}) as {name}" for name in _DATES)).collect()
    return [row.asDict() | {name: from_millis(row[name]) for name in _DATES} for row in rows]


def _remote_place(url):
    folder = open_folder(url)

    def read_outside(table):
        # DuckDB would have to download an extension to read these where they lie.
        with tempfile.TemporaryDirectory() as copy:
            for name in folder.files(table):
                Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
                Path(copy, name).write_bytes(folder.read(f"{table}/{name}"))
            return read_with_duckdb(Path(copy))

    return Place({"dbType": "file", "url": url}, None, read_outside)


@pytest.fixture
def local_place(tmp_path):
    root = tmp_path / "the store"
    return Place({"dbType": "file", "url": str(root)}, None, lambda table: read_with_duckdb(root / table))


@pytest.fixture
def s3_place(s3_url):
    return _remote_place(s3_url)


@pytest.fixture
def hdfs_place():
    url = os.environ.get("CHECKMILL_TEST_HDFS_URL") or pytest.skip("CHECKMILL_TEST_HDFS_URL is not set")
    return _remote_place(f"{url.rstrip('/')}/{uuid.uuid4().hex}")


@pytest.fixture
def hdfs_stand_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr("checkmill.filesystems.hdfs.connect", HdfsStandIn)
    return _remote_place(f"hdfs://stand-in{tmp_path}/store")


@pytest.fixture
def hive_place(spark, tmp_path):
    schema, location = f"dq_{uuid.uuid4().hex}", str(tmp_path / "it's a store")

    def apply_ddl():
        for statement in hive_ddl(schema, location).split(";")[:-1]:
            spark.sql(statement)

    storage = {"dbType": "hive", "schema": schema, "url": location}
    return Place(storage, apply_ddl, lambda table: read_with_spark(spark.table(f"{schema}.{table}")))
