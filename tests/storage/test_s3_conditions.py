"""A store needs an S3 server that honours conditional writes.

`CHECKMILL_TEST_OLD_MINIO` may name the program of a MinIO that does not, such as that of August 2023.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import checkmill
from checkmill.filesystems import open_folder
from checkmill.storage.upkeep import copy_history
from tests.storage.place import Place
from tests.storage.sets import comparable, day, full_set
from tests.support.s3 import mishandling, serving_s3

pytestmark = pytest.mark.xdist_group("s3")

JOB = {"jobId": "job", "metrics": {"regular": {"rowCount": [{"id": "rows", "source": "t"}]}}}


@pytest.fixture(params=["proxy", "old MinIO"])
def careless(request, s3_server, s3_url, monkeypatch):
    """The endpoint of a server that ignores `If-None-Match`."""
    if request.param == "proxy":
        with mishandling(s3_server, "If-None-Match") as proxy:
            yield proxy.endpoint
    else:
        with serving_s3(os.environ.get("CHECKMILL_TEST_OLD_MINIO") or pytest.skip("no old MinIO is named")) as endpoint:
            yield endpoint


def four_first_runs(place):
    def run(number):
        try:
            given = {"reference_date": day(number), "sources": {"t": pa.table({"n": [1]})}, "migrate": True}
            return checkmill.run(JOB, place.settings, **given).problems
        except checkmill.StorageError as error:
            return str(error)

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(run, range(1, 5)))


def test_four_first_runs_are_all_kept(s3_place, s3_url):
    assert four_first_runs(s3_place) == [()] * 4
    assert [run.reference_date for run in s3_place.open().runs("job")] == [day(1), day(2), day(3), day(4)]
    assert [name for name in open_folder(s3_url).files() if "probe" in name] == []


def test_four_first_runs_are_all_refused(careless, s3_place, s3_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", careless)
    assert ["does not honour If-None-Match" in each for each in four_first_runs(s3_place)] == [True] * 4
    assert open_folder(s3_url).files() == []


@pytest.mark.parametrize("status", [None, 412, 501])
@pytest.mark.parametrize("header", ["If-None-Match", "If-Match"])
def test_a_condition_that_is_ignored_or_never_met_is_named(s3_place, s3_server, s3_url, monkeypatch, header, status):
    with mishandling(s3_server, header, status) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        with pytest.raises(checkmill.StorageError, match=f"The S3 server does not honour {header} on a write"):
            s3_place.open().migrate()
        assert open_folder(s3_url).files() == []


def test_a_store_that_is_there_already_can_only_be_read(careless, s3_place, s3_url, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", careless)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("checkmill.filesystems.s3.S3Folder._require_conditions", lambda *_: None)
        s3_place.open().migrate()
        s3_place.open().save(full_set(day(1)), replace=False)
    store, before = s3_place.open(), open_folder(s3_url).files()
    for write in (
        store.verify,
        lambda: store.save(full_set(day(2)), replace=False),
        lambda: store.delete("job", [day(1)], errors_only=False),
    ):
        with pytest.raises(checkmill.StorageError, match="Upgrade the server, or move"):
            write()
    copy = Place({"dbType": "file", "url": str(tmp_path)}, None, None).open()
    copy.migrate()
    store.verify(writable=False)
    copy_history(store, copy, lambda *_: None)
    assert comparable(copy.load("job", day(1))) == comparable(full_set(day(1)))
    assert open_folder(s3_url).files() == before


def test_targets_and_sources_need_no_conditions(careless, s3_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", careless)
    target = {"resultTypes": ["regularMetrics"], "save": {"kind": "parquet", "path": s3_url}}
    written = checkmill.run(JOB | {"targets": {"results": {"file": target}}}, {}, sources={"t": pa.table({"n": [1]})})
    assert [each.error for each in written.deliveries] == [None]
    read = checkmill.run(JOB | {"sources": {"file": [{"id": "t", "kind": "parquet", "path": f"{s3_url}/*/*"}]}}, {})
    assert read.metrics["rows"].result == 1


def test_the_probe_is_made_once(s3_place, s3_server, monkeypatch):
    with mishandling(s3_server, "None") as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        store = s3_place.open()
        store.migrate()
        store.save(full_set(day(1)), replace=False)
    probing = [each.split()[0] for each in proxy.requests if each.endswith(".probe")]
    assert probing == ["PUT", "PUT", "PUT", "HEAD", "PUT", "DELETE"]
