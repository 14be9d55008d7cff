"""Whatever keeps a valid job from running, or from finishing in time, reaches its alerts."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import checkmill
from checkmill import deadline
from checkmill.compute.duckdb.engine import DuckDBEngine
from checkmill.errors import CheckmillError, ConfigError
from checkmill.runs import runner
from tests.support.databases import on_databases
from tests.support.in_process import call  # noqa: F401

BACKFILL = ("backfill", "--from", "2026-01-01", "--to", "2026-01-02")


@pytest.fixture
def told(job, web, project):
    """The text of each alert so far."""
    job.alert("webhook", url=f"http://{web.address}/hook")
    job.config["jobDescription"] = "orders"
    project.write("orders.csv", "id,email\n1,a\n")
    return lambda: [json.dumps(body) for _, _, body in web.received]


def arguments(job, command):
    """For `stream`, the job's source becomes a stream. For `backfill`, its path has the date."""
    if command[0] == "stream":
        del job.config["sources"]
        (job.project.path / "in").mkdir()
        job.project.write("in/orders.csv", "1,a\n")
        columns = [{"name": "id", "type": "string"}, {"name": "email", "type": "string"}]
        job.config["schemas"] = [{"id": "s", "kind": "delimited", "schema": columns}]
        job.config["streams"] = {"file": [{"id": "t", "kind": "delimited", "path": "in", "schema": "s"}]}
    files = job.files()
    if command[0] == "backfill":
        for day in ("01", "02"):
            job.project.write(f"2026-01-{day}.csv", "id,email\n1,a\n")
        job.project.edit("job.conf", '"orders.csv"', '${referenceDate}".csv"')
    return *command, "-m", *files


@pytest.mark.parametrize(
    ("command", "alerts"),
    [(("run",), 1), (("stream", "--until-idle"), 1), ((*BACKFILL, "--targets"), 1), (BACKFILL, 0)],
)
def test_an_unusable_temporary_folder(job, told, call, command, alerts):  # noqa: F811
    job.settings["engine"] = {"tempDirectory": "orders.csv/temp"}
    assert call(*arguments(job, command)).returncode == 3
    assert ["orders.csv/temp" in each for each in told()] == [True] * alerts


@pytest.mark.parametrize(
    ("command", "alerts"),
    [(("run",), 1), (("stream", "--until-idle"), 1), ((*BACKFILL, "--targets"), 2), (BACKFILL, 0)],
)
def test_an_unexpected_error_is_told_without_its_words(job, told, call, monkeypatch, command, alerts):  # noqa: F811
    def fail(*_):
        raise KeyError("private-text")

    monkeypatch.setattr(runner, "evaluate", fail)
    assert call(*arguments(job, command)).returncode == 3
    assert [("unexpected KeyError" in each, "private" in each) for each in told()] == [(True, False)] * alerts


@pytest.mark.parametrize(
    ("step", "error", "words"),
    [
        ("evaluate", MemoryError(), "ran out of memory"),
        ("engine_ahead", CheckmillError("the engine did not start"), "the engine did not start"),
        ("open_store", ImportError(), "unexpected ImportError"),
    ],
)
def test_the_api_alerts_and_raises(job, told, monkeypatch, step, error, words):
    def fail(*_, **options):
        raise error

    monkeypatch.setattr(runner, step, fail)
    with pytest.raises(type(error)):
        job.run()
    assert [words in each for each in told()] == [True]


def test_a_stream_that_checks_nothing(job, told, call):  # noqa: F811
    given = arguments(job, ("stream", "--until-idle"))
    job.project.edit("job.conf", '"path": "in"', '"path": "in", "windowBy": "custom(email)"')
    assert call(*given).returncode == 3
    assert ["no record has a usable time" in each for each in told()] == [True]


@on_databases("postgres")
def test_a_slow_database_is_cancelled_and_finished_metrics_keep_their_values(job, told, database):
    database.sql("create view slow as select pg_sleep(300)::text as n")
    job.run(failing=False)  # so that imports take none of the time
    job.settings["engine"] = {"timeout": "3s"}
    job.config["metrics"]["regular"]["nullValues"][0]["filter"] = "email > 0 or true"  # which takes a second query
    job.config["connections"] = database.connections
    job.config["sources"]["table"] = [{"id": "slow", "connection": "db", "table": "slow"}]
    job.config["metrics"]["regular"]["sumNumber"] = [{"id": "total", "source": "slow", "columns": ["n"]}]
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(job.run, 2, failing=False).result()
    assert (result.timed_out, result.complete, result.saved) == (True, False, True)
    assert (result.metrics["no_email"].result, result.metrics["total"].computed) == (0, False)
    assert [check.passed for check in result.checks] == [True]
    assert ["stopped after 3s, which is engine.timeout" in each for each in told()] == [True]
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep'"
    assert any(not database.sql(sleeping) or time.sleep(0.1) for _ in range(300))


@pytest.mark.parametrize("command", [(*BACKFILL, "--targets"), ("stream", "--until-idle")])
def test_a_read_that_never_returns_costs_only_its_own_run(job, told, call, monkeypatch, command):  # noqa: F811
    freed, opened = threading.Event(), []

    def add(*given, usual=DuckDBEngine._add):
        opened.append(given)
        if len(opened) == 1:
            freed.wait(60)
        return usual(*given)

    monkeypatch.setattr(DuckDBEngine, "_add", add)
    monkeypatch.setattr(deadline, "_TIDYING_SECONDS", 0)
    job.settings["engine"] = {"timeout": "2s"}
    process = call(*arguments(job, command))
    freed.set()
    assert (process.returncode, process.stderr.count("which is engine.timeout")) == (3, 1)
    assert ["engine.timeout" in each for each in told()] == [True]
    statuses = job.project.query("select status from results_check order by reference_date")
    assert statuses == [("Error",), ("Success",)][: 2 if command[0] == "backfill" else 1]


def test_a_query_is_cancelled(job, told, engine_settings):
    job.settings["engine"] = engine_settings["engine"] | {"timeout": "2s"}
    job.settings["enablers"]["allowSqlQueries"] = True
    query = "select a.id, md5(concat(a.email, b.email, c.email)) as email from t a cross join t b cross join t c"
    job.config["virtualSources"] = [{"id": "huge", "kind": "sql", "parentSources": ["t"], "query": query}]
    job.config["metrics"]["regular"]["nullValues"][0]["source"] = "huge"
    # Spark notices a cancellation only between two rows of the first table.
    result = job.run(table=pa.table({"id": range(700), "email": [str(n) for n in range(700)]}))
    assert (result.timed_out, [check.status for check in result.checks]) == (True, ["Error"])
    assert ["engine.timeout" in each for each in told()] == [True]


def test_saving_a_virtual_source_is_cancelled(job, told):
    job.settings["engine"] = {"timeout": "2s"}
    job.settings["enablers"]["allowSqlQueries"] = True
    query = "select max(concat(a.email, b.email, c.email)) as email from t a cross join t b cross join t c"
    saved = {"id": "huge", "kind": "sql", "parentSources": ["t"], "query": query}
    job.config["virtualSources"] = [saved | {"save": {"kind": "parquet", "path": "out"}}]
    result = job.run(table=pa.table({"id": range(10_000), "email": [str(n) for n in range(10_000)]}))
    assert (result.timed_out, len(told())) == (True, 1)


def test_a_run_within_its_time_is_as_any_other(job, told, engine_settings):
    job.settings["engine"] = engine_settings["engine"] | {"timeout": "1h"}
    result = job.run(failing=False)
    assert (result.ok, result.timed_out, told()) == (True, False, [])


def test_a_timeout_of_nothing_is_refused(job):
    with pytest.raises(ConfigError, match=r"timeout.*more than zero"):
        checkmill.run(job.config, {"engine": {"timeout": "0s"}})
