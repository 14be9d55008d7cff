"""A SQLite source in WAL mode."""

import os
import sqlite3
from contextlib import closing

import pytest

from tests.support.tables import contents


@pytest.fixture
def path(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as owner:
        owner.executescript("pragma journal_mode = wal; create table t (n int); insert into t values (1)")
    return tmp_path / "shop.db"


def read(path):
    return contents({"sqlite": [{"id": "db", "url": str(path)}]}, {"table": "t"})


@pytest.mark.parametrize("may_write", [True, False])
def test_nothing_is_left_beside_the_file(path, monkeypatch, may_write):
    monkeypatch.setattr(os, "access", lambda *_, **__: may_write)  # to root, every file is writable
    before = path.read_bytes()
    assert read(path) == {"n": ("long", "1")}
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_the_log_of_a_writer_is_read_and_left_to_it(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as owner:
        owner.execute("insert into t values (2)")
        assert read(path) == {"n": ("long", "1", "2")}
        assert sorted(each.name for each in path.parent.iterdir()) == ["shop.db", "shop.db-shm", "shop.db-wal"]
