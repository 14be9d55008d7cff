import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import checkmill

CELLS = {"id": [1, 2, 3], "email": ["a@example.com", "b@example.com", None]}
SUM = {"jobId": "sum", "metrics": {"regular": {"sumNumber": [{"id": "total", "source": "t", "columns": ["n"]}]}}}


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda cells: pd.DataFrame(cells).astype({"email": "category"}).set_index("id"),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda cells: pa.table(cells).to_reader(),
    ],
    ids=["pandas", "pandas-indexed", "polars", "polars-lazy", "arrow", "arrow-stream"],
)
def test_a_frame_replaces_a_source(project, make):
    (project.path / "orders.csv").unlink()
    result = checkmill.run(
        "job.conf", settings="app.conf", reference_date="2026-01-31", sources={"orders": make(CELLS)}, migrate=True
    )
    assert (result.metrics["rows"].result, result.metrics["emails"].result) == (3, 2)
    assert [error.row_data for error in result.errors] == [{"id": "3", "email": ""}]
    assert [check.status for check in result.checks] == ["Success", "Success", "Failure"]
    assert (result.complete, result.saved, result.ok) == (True, True, False)
    assert project.query("select count(*) from results_check") == [(2,)]


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([1, 2], pa.uint8()),
        pa.array([1, 2], pa.uint64()),
        pa.array([1.0, 2.0]).cast(pa.float16()),
        pa.array(["1", "2"]).dictionary_encode(),
        pa.array(["1", "2"], pa.string_view()),
        pa.array([Decimal(1), Decimal(2)], pa.decimal128(38, 18)),
    ],
    ids=lambda cells: str(cells.type),
)
def test_a_frame_supplies_a_source_that_the_job_only_names(cells):
    result = checkmill.run(SUM, {}, sources={"t": pa.table({"n": cells, "empty": pa.nulls(2)})})
    assert (result.metrics["total"].result, result.ok) == (3, True)
    result.raise_for_failures()


def test_a_frame_under_a_misspelt_id_is_refused(project):
    with pytest.raises(checkmill.ConfigError, match="'order', which the job never names; did you mean 'orders'"):
        checkmill.run("job.conf", {}, sources={"order": pa.table(CELLS)})


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"n": [1, "2", "n/a", None], "month": pd.period_range("2026-01", periods=4, freq="M")}),
        pl.DataFrame({"n": pl.Series([1, 2], dtype=pl.Int128)}),
        pa.table({"n": pa.array([Decimal(1), Decimal(2)], pa.decimal256(50, 2))}),
    ],
)
def test_columns_that_arrow_or_the_engine_has_no_type_for(frame):
    assert checkmill.run(SUM, {}, sources={"t": frame}).metrics["total"].result == 3


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(),
        "private, and not a frame",
        pl.LazyFrame({"n": ["private"]}).cast(pl.Int64),
        pl.scan_csv(b"n\nprivate\n", schema={"n": pl.Int64}),
        {"n": [1, "private"]},
    ],
)
def test_a_frame_that_cannot_be_read_makes_the_run_incomplete(frame):
    result = checkmill.run(SUM, {}, sources={"t": frame})
    assert not result.ok
    with pytest.raises(checkmill.ChecksFailedError, match="Source 't' cannot be read") as raised:
        result.raise_for_failures()
    assert "private" not in str(raised.value)


def test_raise_for_failures_ignores_the_tolerance(project):
    result = checkmill.run(project.path / "job.conf", {"enablers": {"checkFailureTolerance": "none"}})
    with pytest.raises(checkmill.ChecksFailedError, match=r"emails_valid: email_share is 0\.333333"):
        result.raise_for_failures()


@pytest.mark.parametrize(
    "given", ["31.01.2026", "2026-01-31", date(2026, 1, 31), datetime(2026, 1, 30, 21, tzinfo=UTC)]
)
def test_forms_of_the_reference_date(given):
    settings = {"appConfig": {"dateTimeOptions": {"timeZone": "GMT+3", "referenceDateFormat": "dd.MM.yyyy"}}}
    result = checkmill.run({"jobConfig": {"jobId": "empty"}}, settings, reference_date=given)
    assert result.reference_date == datetime(2026, 1, 30, 21, tzinfo=UTC)


def test_the_default_reference_date_is_now_cut_to_its_format():
    result = checkmill.run({"jobId": "empty"}, {"dateTimeOptions": {"referenceDateFormat": "yyyy-MM"}})
    assert result.reference_date == datetime(result.execution_date.year, result.execution_date.month, 1, tzinfo=UTC)


def test_a_missing_store_raises(project):
    with pytest.raises(checkmill.StorageError, match="does not exist"):
        checkmill.run(["job.conf"], ["app.conf"])


def test_the_library_neither_prints_nor_configures_logging(project, capfd):
    project.edit("job.conf", "header: true", 'header: true, options: ["unknown=1"]')
    handlers = list(logging.root.handlers)
    checkmill.run("job.conf")
    assert capfd.readouterr() == ("", "")
    assert logging.root.handlers == handlers


def test_runs_in_threads_do_not_disturb_each_other(project):
    def total(day):
        result = checkmill.run(SUM, reference_date=date(2026, 1, day), sources={"t": pa.table({"n": [day] * 1000})})
        return result.metrics["total"].result

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(1, 9))) == [day * 1000 for day in range(1, 9)]
    assert project.query("select sum(result) from results_metric_regular", ".checkmill/results.db") == [(36_000,)]


def test_a_notebook_shows_a_table_in_which_text_stays_text():
    job = {"jobId": "top", "metrics": {"regular": {"topN": [{"id": "top", "source": "t", "columns": ["n"]}]}}}
    page = checkmill.run(job, {}, sources={"t": pa.table({"n": ["<script>"]})})._repr_html_()
    assert "<table>" in page
    assert "&lt;script&gt;" in page


def test_a_stream_needs_a_frame_to_stand_in_for_it():
    job = SUM | {"streams": {"file": [{"id": "t", "kind": "parquet", "path": "landing"}]}}
    with pytest.raises(checkmill.ConfigError, match="use `checkmill stream`"):
        checkmill.run(job, {})
    assert checkmill.run(job, {}, sources={"t": pa.table({"n": [1, 2]})}).metrics["total"].result == 3
