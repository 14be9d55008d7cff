"""The file store and file targets on Spark, with Hadoop's ViewFs as the default file system."""

import json
import uuid
from contextlib import contextmanager

import pyarrow as pa
import pytest

import checkmill

pytestmark = pytest.mark.xdist_group("spark")


@contextmanager
def options_set(spark, options):
    for key, value in options.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        for key in options:
            spark.conf.unset(key)


@pytest.fixture
def cluster(spark, tmp_path):
    """The name of a file system whose /data is the folder `mounted`."""
    name = uuid.uuid4().hex
    options = {
        "fs.defaultFS": f"viewfs://{name}/",
        f"fs.viewfs.mounttable.{name}.link./data": (tmp_path / "mounted").as_uri(),
    }
    (tmp_path / "mounted").mkdir()
    spark.catalog.databaseExists("default")  # the metastore keeps the default file system that it starts with
    with options_set(spark, options):
        yield name


def run(rows, date, path, **settings):
    job = {
        "jobId": "job",
        "metrics": {"regular": {"rowCount": [{"id": "rows", "source": "t"}]}},
        "checks": {
            "trend": {
                "averageBoundFull": [{"id": "c", "metric": "rows", "rule": "record", "windowSize": 1, "threshold": 0}]
            }
        },
        "targets": {"results": {"file": {"resultTypes": ["regularMetrics"], "save": {"kind": "json", "path": path}}}},
    }
    table = pa.table({"n": range(rows)})
    return checkmill.run(job, settings, reference_date=date, sources={"t": table}, engine="spark", migrate=True)


def test_a_path_with_no_scheme_is_on_the_default_file_system(cluster, tmp_path):
    storage = {"dbType": "file", "url": "/data/the store"}
    days = [(9, "2026-01-01"), (2, "2026-01-01"), (3, "2026-01-02")]
    results = [run(rows, date, "/data/100% out", storage=storage) for rows, date in days]
    assert [(each.problems, each.deliveries[0].error) for each in results] == [((), None)] * 3
    assert results[-1].checks[0].upper_bound == 2
    written = sorted((tmp_path / "mounted/100% out").glob("*/part-00000.json"))
    assert [json.loads(json.loads(file.read_text())["data"])["result"] for file in written] == [9, 2, 3]
    assert len(list((tmp_path / "mounted/the store/results_check").glob("*/[!.]*.parquet"))) == 2


@pytest.mark.parametrize(
    ("path", "error"), [("odd://bucket/out", 'No FileSystem for scheme "odd"'), ("/unmounted/out", "/unmounted/out")]
)
def test_hadoop_says_why_a_target_cannot_be_written(cluster, path, error):
    assert error in run(1, "2026-01-01", path).deliveries[0].error


def test_a_url_with_a_password_is_refused(spark):
    with pytest.raises(checkmill.ConfigError, match="must hold no secret") as raised:
        run(1, "2026-01-01", "ftp://me:hunter2@127.0.0.1/out")
    assert "hunter2" not in str(raised.value)


def test_a_save_that_fails_leaves_no_run_folder(spark, cluster, tmp_path):
    save = {"kind": "json", "path": "/data/out"}
    source = {"id": "v", "kind": "select", "parentSources": ["t"], "expr": ["n"], "save": save}
    # The codec is first needed by the task that writes, when the folder has been made.
    options = {"mapreduce.output.fileoutputformat.compress": "true"}
    options["mapreduce.output.fileoutputformat.compress.codec"] = "org.example.Absent"
    with options_set(spark, options):
        job = {"jobId": "j", "virtualSources": [source]}
        (problem,) = checkmill.run(job, {}, sources={"t": pa.table({"n": [1]})}, engine="spark").problems
    assert "cannot be saved" in problem
    assert list((tmp_path / "mounted/out").iterdir()) == []


def test_rejects_are_one_file_on_the_default_file_system(cluster, tmp_path):
    rules = {"tables": {"t": {"key": ["n"], "rejects": "/data/100% out/bad.csv"}}}
    for numbers in ([1, 1], [2, None]):
        assert checkmill.run(rules, {}, sources={"t": pa.table({"n": numbers})}, engine="spark").problems == ()
    written = [each for each in (tmp_path / "mounted/100% out").iterdir() if each.suffix != ".crc"]
    assert [(each.name, each.read_text()) for each in written] == [("bad.csv", "n,failed_rules\n,t.key\n")]
