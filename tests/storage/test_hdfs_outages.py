"""PyArrow says "not found" of whatever it fails to look up on HDFS. Checkmill must not believe it."""

from functools import partial
from itertools import count

import pytest

import checkmill
from checkmill.filesystems import FolderError, open_folder
from tests.storage.place import Place
from tests.storage.sets import day, metrics_set
from tests.support.hdfs import HdfsStandIn

DOWN = "HDFS is down or refuses this client"


@pytest.fixture
def fail(monkeypatch):
    """Sets which calls fail, for folders that are opened from then on."""

    def fail(when):
        monkeypatch.setattr("checkmill.filesystems.hdfs.connect", partial(HdfsStandIn, fails=when))

    fail(lambda *_: False)
    return fail


@pytest.fixture
def url(tmp_path):
    return f"hdfs://stand-in{tmp_path}/remote"


@pytest.fixture
def stored(fail, url):
    place = Place({"dbType": "file", "url": url}, None, None)
    store = place.open()
    store.migrate()
    store.save(metrics_set(day(1), rows=3.0), replace=False)
    return place


@pytest.mark.parametrize("method", ["read", "exists", "delete", "files", "folders", "info", "read_tagged"])
def test_no_call_takes_an_outage_for_a_missing_file(fail, url, method):
    fail(lambda *_: True)
    with pytest.raises(FolderError, match=DOWN):
        getattr(open_folder(url), method)("a")


def test_a_store_and_a_source_name_the_outage(stored, fail, url):
    fail(lambda *_: True)
    with pytest.raises(checkmill.StorageError, match=f"cannot be used. Cannot list .*format.json: {DOWN}"):
        stored.open().verify()
    job = {
        "jobId": "job",
        "sources": {"file": [{"id": "t", "kind": "parquet", "path": f"{url}/results_metric_regular"}]},
        "metrics": {"regular": {"rowCount": [{"id": "rows", "source": "t"}]}},
    }
    assert DOWN in checkmill.run(job, {}).problems[0]


@pytest.mark.parametrize("length", [1, 2])
def test_a_short_outage_at_any_call_never_empties_the_history(stored, fail, length):
    for first in count():
        calls, failed = count(), []

        def fails(*_, first=first, calls=calls, failed=failed):
            failed.append(first <= next(calls) < first + length)
            return failed[-1]

        fail(fails)
        try:
            assert [run.reference_date for job in stored.open().jobs() for run in stored.open().runs(job)] == [day(1)]
        except checkmill.StorageError as error:
            assert DOWN in str(error)
        if not any(failed):
            break
    assert first > 10


def test_a_commit_whose_rename_loses_its_answer_stands(stored, fail):
    fail(lambda method, path: method == "answer to move" and "/head.json/at." in path)
    assert stored.open().save(metrics_set(day(2), rows=4.0), replace=False)
    assert [run.reference_date for run in stored.open().runs("job")] == [day(1), day(2)]
