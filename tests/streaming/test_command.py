"""What the command takes and refuses."""

import subprocess

import pytest

from tests.streaming.harness import file_stream, order
from tests.test_docs import examples


def test_the_example_of_the_docs_prints_what_they_show(streams):
    settings, job, _ = examples("docs/streaming.md", "hocon")
    streams.project.write("application.conf", settings)
    streams.project.write("job.conf", job)
    subprocess.run(["sh", "-c", examples("docs/streaming.md", "sh")[0]], check=True)
    command, _, shown = examples("docs/streaming.md", "console")[0].partition("\n")
    process = streams.call(*command.split()[2:])
    assert (process.stdout.replace(f"{streams.project.path}/", ""), process.stderr) == (shown, "")


def test_every_fault_of_the_streams_is_listed(streams):
    kafka = {"id": "topic", "connection": "broker", "topics": ["t"], "endingOffsets": '{"t": {"0": 5}}'}
    child = {"kind": "filter", "parentSources": ["orders"], "expr": ["true"]}
    streams.job(
        {"file": [file_stream(windowBy="event"), file_stream("other", windowBy="custom(max(at))")], "kafka": [kafka]},
        connections={"kafka": [{"id": "broker", "servers": ["127.0.0.1:1"]}]},
        sources={"file": [{"id": "batch", "kind": "parquet", "path": "batch"}]},
        virtualStreams=[
            child | {"id": "a", "kind": "aggregate"},
            child | {"id": "b", "parentSources": ["batch"]},
            child | {"id": "c", "windowBy": "eventTime", "save": {"kind": "parquet", "path": "out"}},
        ],
    )
    process = streams.call("validate", "-j", "job.conf")
    assert (process.returncode, "has 6 faults" in process.stderr) == (2, True)
    for words in (
        "'event' is not processingTime, eventTime or custom(expression)",
        "cannot hold an aggregate",
        "a stream has no end",
        "'aggregate' is not one of filter, select",
        "the source 'batch' is of kind parquet, and this takes stream",
        "cannot have both save and windowBy",
    ):
        assert words in process.stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"window": "0s"}, "streaming.window must be at least 1ms, not 0s"),
        ({"window": "1500micros"}, "a whole number of milliseconds"),
        ({"watermark": "-1m"}, "streaming.watermark must be zero or more"),
        ({"checkpointDir": "s3://bucket/kept"}, "must be a folder on a local or mounted disk"),
    ],
)
def test_settings_that_cannot_work_are_refused(streams, settings, words):
    streams.settings(**settings)
    streams.job()
    process = streams.until_idle()
    assert (process.returncode, words in process.stderr) == (2, True)


def test_each_command_names_the_one_that_suits_the_job(streams):
    process = streams.until_idle()
    assert (process.returncode, "has no streams; use `checkmill run`" in process.stderr) == (2, True)
    streams.job()
    for command in (["run"], ["backfill", "--from", "2026-01-01", "--to", "2026-01-02"]):
        process = streams.call(*command, "-j", "job.conf")
        assert (process.returncode, "use `checkmill stream`" in process.stderr) == (2, True)


def test_spark_is_never_used(streams):
    streams.job()
    streams.add("orders/1", [order(1), order(90)])
    process = streams.until_idle("--engine", "spark")
    assert (process.returncode, "streams run on the embedded engine" in process.stderr) == (2, True)
    process = streams.until_idle("-s", "-d", "ignored")
    assert ("so Spark is not used" in process.stderr, streams.values()) == (True, {0: 1})
    streams.job(sources={"hive": [{"id": "sales", "schema": "shop", "table": "sales"}]})
    assert "embedded engine, but only Spark reads sales\n" in streams.until_idle().stderr


def test_a_dry_run_and_a_storage_that_needs_migrating_take_no_record(streams):
    streams.job()
    streams.add("orders/1", [order(1)])
    assert 'FROM "orders"' in streams.until_idle("--dry-run").stdout
    assert not {"kept", "results.db"} & {path.name for path in streams.project.path.iterdir()}
    process = streams.call("stream", "-a", "app.conf", "-j", "job.conf")
    assert (process.returncode, "add -m" in process.stderr, "Took 0 records" in process.stdout) == (3, True, True)


def test_each_window_has_its_own_target_files_unless_the_dates_are_too_coarse(streams):
    streams.job(targets={"results": {"file": {"resultTypes": ["checks"], "save": {"kind": "parquet", "path": "out"}}}})
    streams.add("orders/1", [order(1), order(150)])
    assert streams.until_idle().stderr == ""
    assert len({path.parent for path in streams.project.path.glob("out/**/*.parquet")}) == 2
    formats = '"dateTimeOptions": {"referenceDateFormat": "yyyy-MM-dd", "executionDateFormat": "yyyy"}, "storage"'
    streams.project.edit("app.conf", '"storage"', formats)
    assert "The date formats do not tell windows apart" in streams.until_idle().stderr
