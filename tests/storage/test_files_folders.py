"""What each kind of folder promises."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from checkmill.filesystems import FolderError, open_folder
from tests.support.hdfs import HdfsStandIn
from tests.support.s3 import SECRET_KEY


@pytest.fixture(params=["local", "hdfs_stand_in", pytest.param("s3", marks=pytest.mark.xdist_group("s3"))])
def folder(request, tmp_path, monkeypatch):
    if request.param == "s3":
        return open_folder(request.getfixturevalue("s3_url").replace("s3:", "s3a:"))
    monkeypatch.setattr("checkmill.filesystems.hdfs.connect", HdfsStandIn)
    return open_folder((tmp_path / "a b").as_uri() if request.param == "local" else f"hdfs://stand-in{tmp_path}/a b")


def test_files_are_written_listed_moved_and_deleted(folder):
    assert (folder.read("a"), folder.files(), folder.folders(), folder.exists("a")) == (None, [], [], False)
    folder.put("x/id=ж%2F/a.gz", b"old")
    folder.put("x/id=ж%2F/a.gz", b"new")
    folder.write("xy", b"")
    assert (folder.read("x/id=ж%2F/a.gz"), folder.read("xy")) == (b"new", b"")
    assert (folder.files(), folder.files("x"), folder.folders()) == (["x/id=ж%2F/a.gz", "xy"], ["id=ж%2F/a.gz"], ["x"])
    assert folder.move("x/id=ж%2F/a.gz", "xy")
    assert not folder.move("x/id=ж%2F/a.gz", "xy")
    assert folder.read("xy") == b"new"
    folder.delete("xy")
    folder.delete("xy")
    assert folder.files() == []


def test_a_local_file_is_put(folder, tmp_path):
    (tmp_path / "local").write_bytes(b"abc" * 50_000)
    folder.put("x/copy", tmp_path / "local")
    assert (folder.files(), folder.read("x/copy")) == (["x/copy"], b"abc" * 50_000)


def test_a_conditional_write_needs_the_current_tag(folder):
    assert folder.read_tagged("a/head") is None
    assert folder.swap("a/head", b"1", None)
    assert not folder.swap("a/head", b"2", None)
    first = folder.read_tagged("a/head")
    assert folder.swap("a/head", b"3", first.tag)
    assert not folder.swap("a/head", b"4", first.tag)
    assert (first.data, folder.read_tagged("a/head").data) == (b"1", b"3")


def test_concurrent_conditional_writes_lose_nothing(folder):
    def append(letter):
        while True:
            old = folder.read_tagged("head")
            if folder.swap("head", (old.data if old else b"") + bytes([letter]), old and old.tag):
                return

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(append, range(40)))
    assert sorted(folder.read_tagged("head").data) == list(range(40))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ftp://me:hunter2@host/a", "not a known file system"),
        ("s3a://key:hunter2/x@bucket/a", "AWS_"),
        ("hdfs://me:hunter2@host/a", "An HDFS URL is"),
        ("file://relative/a", "names no host"),
    ],
)
def test_a_wrong_url_is_explained_without_its_secret(url, cause):
    with pytest.raises(FolderError, match=cause) as raised:
        open_folder(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.xdist_group("s3")
def test_s3_failures_name_their_cause_and_no_key(s3_url, monkeypatch):
    with pytest.raises(FolderError, match="s3://absent/a/b: NoSuchBucket"):
        open_folder("s3://absent/a").read("b")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY + "x")
    with pytest.raises(FolderError, match="check AWS_ACCESS_KEY_ID") as raised:
        open_folder(s3_url).put("b", b"")
    assert SECRET_KEY not in str(raised.value)


def test_a_swap_waits_for_the_lock_that_released_versions_take(tmp_path, monkeypatch):
    monkeypatch.setattr("checkmill.filesystems.local._LOCK_SECONDS", 0.02)
    folder, path = open_folder(str(tmp_path)), tmp_path / ".head.lock"
    with path.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(FolderError, match=r"lock .* could not be acquired"):
            folder.swap("head", b"1", None)
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert folder.swap("head", b"1", None)
        assert os.path.samestat(path.stat(), os.fstat(lock.fileno()))
