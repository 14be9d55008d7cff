from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import checkmill
from tests.support.records import content_of, job_with

pytestmark = pytest.mark.usefixtures("project")


def run(metrics, path="data.parquet", settings=None, source=None, **job):
    regular = {}
    for metric_id, (name, source_id, *columns) in metrics.items():
        regular.setdefault(name, []).append({"id": metric_id, "source": source_id, "columns": columns})
    sources = {"file": [{"id": "data", "kind": "parquet", "path": path, **(source or {})}]}
    return checkmill.run({"jobId": "test", "sources": sources, "metrics": {"regular": regular}, **job}, settings or {})


def values(result):
    return {metric_id: record.result for metric_id, record in result.metrics.items()}


def subset(source_id, parent, *conditions, **keys):
    return {"id": source_id, "kind": "filter", "parentSources": [parent], "expr": conditions, **keys}


@pytest.mark.parametrize("name", ["it's [1]*.parquet", "n=5/data.parquet", "~/data"])
def test_a_path_is_only_a_path(project, name):
    (project.path / name).parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"n": [1, 2]}), project.path / name)
    pq.write_table(pa.table({"n": [100]}), "it's 1.parquet")
    for path in (name, f"file://{project.path}/{name}"):
        assert values(run({"total": ("sumNumber", "data", "n")}, path)) == {"total": 3}


@pytest.mark.parametrize(
    ("path", "message"),
    [("orders.csv", "is not a whole Parquet file"), (".", "app.conf is not a whole"), ("*.pq", "no file matches")],
)
def test_what_cannot_be_read_is_named(path, message):
    (problem,) = run({"rows": ("rowCount", "data")}, path).problems
    assert message in problem


def test_columns_that_differ_only_in_case_stay_apart():
    pq.write_table(pa.table({"ab": [1], "AB": [2]}), "data.parquet")
    result = run({name: ("sumNumber", "data", name) for name in ("ab", "AB", "Ab")})
    assert (values(result)["ab"], values(result)["AB"]) == (1, 2)
    assert "'Ab' could be any of the columns ab, AB" in result.problems[0]


def test_spark_timestamps_are_instants():
    pq.write_table(
        pa.table({"at": [datetime(2026, 1, 1, tzinfo=UTC)]}), "data.parquet", use_deprecated_int96_timestamps=True
    )
    result = run({"top": ("topN", "data", "at")}, settings={"dateTimeOptions": {"timeZone": "GMT+3"}})
    assert result.metrics["top"].additional_result == "2026-01-01 03:00:00"


def test_spark_timestamps_are_instants_at_any_depth():
    at, zoned = datetime(2026, 1, 1, tzinfo=UTC), pa.timestamp("us", "UTC")
    table = {
        "struct": [{"n": 1, "at": at}, None],
        "array": [[[{"at": at}, None]], None],
        "map": pa.array([[(at, [at])], None], pa.map_(zoned, pa.list_(zoned))),
    }
    pq.write_table(pa.table(table), "data.parquet", use_deprecated_int96_timestamps=True)
    job, local = job_with({"kind": "parquet", "path": "data.parquet"}), "2026-01-01 03:00:00"
    assert content_of(job, {"dateTimeOptions": {"timeZone": "GMT+3"}}).values == {
        "struct": [f"{{1, {local}}}", None],
        "array": [f"[[{{{local}}}, null]]", None],
        "map": [f"{{{local} -> [{local}]}}", None],
    }


@pytest.mark.parametrize(("declared", "problems"), [("long", 0), ("short", 1)])
def test_a_schema_may_widen_a_type_but_not_narrow_it(declared, problems):
    pq.write_table(pa.table({"n": pa.array([70_000], pa.int32()), "other": [1]}), "data.parquet")
    schemas = [{"id": "s", "kind": "delimited", "schema": [{"name": "N", "type": declared}]}]
    result = run({"total": ("sumNumber", "data", "n")}, source={"schema": "s"}, schemas=schemas)
    assert len(result.problems) == problems
    assert (values(result) == {"total": 70_000}) == (not problems)


def test_a_damaged_column_breaks_only_the_metrics_that_read_it(project):
    pq.write_table(pa.table({"bad": range(5000), "good": [1] * 5000}), "data.parquet")
    content = (project.path / "data.parquet").read_bytes()
    (project.path / "data.parquet").write_bytes(content[:4] + b"\xff" * 200 + content[204:])
    result = run({name: ("sumNumber", "data", name) for name in ("bad", "good")})
    assert values(result)["good"] == 5000
    assert [problem.split()[1] for problem in result.problems] == ["'bad'"]
    assert "data.parquet is damaged in its column 'bad'" in result.problems[0]


@pytest.mark.parametrize("persist", ["none", "Memory_And_Disk"])
def test_filters_build_on_each_other_in_any_order(persist):
    pq.write_table(
        pa.table({"n": [1, 2, 3, 4, None], "kind": list("aabaa"), "price": [1, 2, 4, 8, 16]}), "data.parquet"
    )
    virtual = [subset("inner", "Data", "kind = 'a'"), subset("Data", "data", "n > 1", "n < 9", persist=persist)]
    metrics = {"total": ("sumNumber", "inner", "price"), "rows": ("rowCount", "Data")}
    assert values(run(metrics, source={"persist": persist}, virtualSources=virtual)) == {"total": 10, "rows": 3}


def test_a_filter_inherits_the_sensitive_columns_of_its_parent():
    pq.write_table(pa.table({"person": [{"name": "private"}]}), "data.parquet")
    metrics = {"a": ("castedNumber", "all", "person"), "b": ("topN", "all", "person.name")}
    result = run(metrics, source={"sensitiveColumns": ["person.name"]}, virtualSources=[subset("all", "data", "true")])
    assert [error.row_data for error in result.errors] == [{"person": "***"}]
    assert result.metrics["b"].additional_result == "***"


def test_a_broken_filter_spares_its_parent_and_is_reported_once():
    pq.write_table(pa.table({"n": [1]}), "data.parquet")
    virtual = [subset("broken", "data", "absent > 1"), subset("child", "broken", "true")]
    result = run({"rows": ("rowCount", "data"), "lost": ("rowCount", "child")}, virtualSources=virtual)
    assert (values(result)["rows"], len(result.problems)) == (1, 1)
    assert "no column 'absent'" in result.metrics["lost"].additional_result


def test_an_option_that_has_no_effect_is_named(caplog):
    pq.write_table(pa.table({"n": [1]}), "data.parquet")
    run({"rows": ("rowCount", "data")}, source={"options": ["mergeSchema=true"]})
    assert "mergeSchema" in caplog.text


def test_a_decimal_too_wide_to_read_exactly_is_refused():
    pq.write_table(pa.table({"wide": pa.array([1], pa.decimal256(50, 2)), "n": [1]}), "data.parquet")
    result = run({name: ("sumNumber", "data", name) for name in ("wide", "n")})
    assert values(result)["n"] == 1
    assert ["more than 38 digits" in problem for problem in result.problems] == [True]


def test_the_engines_own_errors_quote_no_cell():
    pq.write_table(pa.table({"name": pa.array([b"private\xff"]).view(pa.string())}), "data.parquet")
    (problem,) = run({"longest": ("maxString", "data", "name")}).problems
    assert ("UTF8" in problem, "private" in problem) == (True, False)


def test_a_frame_in_place_of_a_filter_stays_masked():
    table = pa.table({"email": ["private"]})
    job = {
        "jobId": "test",
        "sources": {"file": [{"id": "data", "kind": "parquet", "path": "absent", "sensitiveColumns": ["email"]}]},
        "virtualSources": [subset("all", "data", "true")],
        "metrics": {"regular": {"castedNumber": [{"id": "m", "source": "all", "columns": ["email"]}]}},
    }
    assert checkmill.run(job, {}, sources={"all": table}).errors[0].row_data == {"email": "***"}
