"""Timestamps that differ only in nanoseconds are never taken for equal."""

import json

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import orc, parquet

import checkmill
from tests.support.databases import on_databases
from tests.support.tables import contents, job_of, run_job

LAST = 1_767_225_599_999_999_000  # the last microsecond of 2025
TABLE = pa.table(
    {
        "twins": pa.array([LAST + 1, LAST + 999, None], pa.timestamp("ns")),
        "zoned": pa.array([LAST + 1, LAST + 999, None], pa.timestamp("ns", "UTC")),
        "apart": pa.array([LAST + 999, LAST + 999, LAST - 500], pa.timestamp("ns")),
        "whole": pa.array([LAST, LAST, LAST - 1000], pa.timestamp("ns")),
    }
)
REFUSED = "refused"
# By metric: its kind, source, columns and filter, and its result.
CASES = {
    "distinct": ("distinctValues", "s", ["twins"], None, REFUSED),
    "repeats": ("duplicateValues", "s", ["zoned"], None, REFUSED),
    "top": ("topN", "s", ["twins"], None, REFUSED),
    "equal": ("columnEq", "s", ["apart", "whole"], None, REFUSED),
    "equal_in_filter": ("rowCount", "s", [], "apart = whole", REFUSED),
    "renamed": ("duplicateValues", "picked", ["at"], None, REFUSED),
    "groups": ("rowCount", "grouped", [], None, REFUSED),
    "apart": ("duplicateValues", "s", ["apart"], None, 1),
    "whole": ("distinctValues", "s", ["whole"], None, 2),
    "days": ("distinctValues", "picked", ["day"], None, 1),
    "nulls": ("nullValues", "s", ["twins"], None, 1),
    "cut_and_not_rounded": ("rowCount", "s", [], "twins < '2026-01-01' and zoned < '9999-12-31'", 2),
}
VIRTUAL = [
    {"id": "picked", "kind": "select", "parentSources": ["s"], "expr": ["twins as at", "date(twins) as day"]},
    {"id": "grouped", "kind": "aggregate", "parentSources": ["s"], "groupBy": ["twins"], "expr": ["count(*) as n"]},
]


def outcomes(cases, settings, frames=None, **job):
    regular = {}
    for name, (kind, source, columns, condition, _) in cases.items():
        keys = {"id": name, "source": source, "columns": columns, "filter": condition}
        regular.setdefault(kind, []).append({key: value for key, value in keys.items() if value})
    run = checkmill.run({"jobId": "j", "metrics": {"regular": regular}, **job}, settings, sources=frames or {})
    return {
        name: REFUSED if "differ only in nanoseconds" in (each.additional_result or "") else each.result
        for name, each in run.metrics.items()
    }


def expected(cases):
    return {name: case[-1] for name, case in cases.items()}


def files(kind, path):
    return {"file": [{"id": "s", "kind": kind, "path": str(path)}]}


@pytest.mark.parametrize("kind", ["parquet", "orc", "frame"])
def test_metrics_that_compare_them_are_refused_and_no_others(kind, engine_settings, tmp_path):
    # Of all this, only the reading is Spark's own.
    few = {name: CASES[name] for name in ("repeats", "equal", "apart")}
    cases, virtual = (few, []) if engine_settings["engine"]["name"] == "spark" else (CASES, VIRTUAL)
    if kind == "frame":
        found = outcomes(cases, engine_settings, {"s": TABLE.to_pandas()}, virtualSources=virtual)
    else:
        {"parquet": parquet, "orc": orc}[kind].write_table(TABLE, tmp_path / "a")
        found = outcomes(cases, engine_settings, sources=files(kind, tmp_path / "a"), virtualSources=virtual)
    assert found == expected(cases)


@pytest.mark.parametrize("kind", ["delimited", "json"])
def test_text_that_a_schema_declares_as_timestamps(kind, engine_settings, tmp_path):
    """The twins lie in two partitions, and are spelt in two zones."""
    rows = {
        "p=1": [["2025-12-31 23:59:59.999999001", "2025-12-31 23:59:59.999999999", "2025-12-31 23:59:59.999999"]],
        "p=2": [
            ["2026-01-01T00:59:59.9999999+01:00", "2025-12-31T23:59:59.999999999Z", "2025-12-31 23:59:59.999999000"],
            [None, "9999-12-31 00:00:00.000000001", "2025-12-31"],
        ],
    }
    names = ["twins", "apart", "whole"]
    for folder, own in rows.items():
        (tmp_path / folder).mkdir()
        lines = [json.dumps(dict(zip(names, row, strict=True))) for row in own]
        lines = lines if kind == "json" else [",".join(cell or "" for cell in row) for row in own]
        (tmp_path / folder / "a").write_text("\n".join(lines))
    schema = {"id": "t", "kind": "delimited", "schema": [{"name": name, "type": "timestamp"} for name in names]}
    sources = {"file": [{"id": "s", "kind": kind, "path": str(tmp_path), "schema": "t"}]}
    more = () if engine_settings["engine"]["name"] == "spark" else ("equal", "groups", "whole", "days", "nulls")
    cases = {name: CASES[name] for name in ("distinct", "apart", *more)}
    found = outcomes(cases, engine_settings, sources=sources, schemas=[schema], virtualSources=VIRTUAL)
    assert found == expected(cases)


def test_int96_and_files_of_different_precision(tmp_path):
    parquet.write_table(TABLE, tmp_path / "old", use_deprecated_int96_timestamps=True)
    assert outcomes(CASES, {}, sources=files("parquet", tmp_path / "old"), virtualSources=VIRTUAL) == expected(CASES)

    (tmp_path / "mixed").mkdir()
    parquet.write_table(TABLE.select(["apart", "whole"]), tmp_path / "mixed/a")
    coarse = pa.array([LAST // 1000, 253_402_214_400_000_000], pa.timestamp("us"))  # 9999-12-31
    parquet.write_table(pa.table({"apart": coarse, "whole": coarse}), tmp_path / "mixed/b")
    cases = {"apart": ("distinctValues", "s", ["apart"], None, REFUSED), "whole": (*CASES["whole"][:-1], 3)}
    assert outcomes(cases, {}, sources=files("parquet", tmp_path / "mixed")) == expected(cases)


def test_inside_other_values_and_among_objects(engine_settings):
    nested = pa.table({"list": pa.array([[LAST + 1], [LAST + 2]], pa.list_(pa.timestamp("ns")))})
    objects = pd.DataFrame({"at": pd.Series([pd.Timestamp(LAST + 1), pd.Timestamp(LAST + 2)], dtype=object)})
    cases = {"a": ("distinctValues", "a", ["list"], None, REFUSED), "b": ("topN", "b", ["at"], None, REFUSED)}
    assert outcomes(cases, engine_settings, {"a": nested, "b": objects}) == expected(cases)


@pytest.mark.parametrize(
    ("query", "result"),
    [
        ("select distinct * from s", REFUSED),
        ("select count(distinct twins) as n from s having n > 0", REFUSED),
        ("select a.whole from s a join s b using (twins)", REFUSED),
        ("select twins from s union select twins from s", REFUSED),
        ("select distinct whole from s where twins > '2025-01-01'", 1),
        ("select whole, max(twins) from s group by 1", 2),
    ],
)
def test_sql_that_compares_them(query, result):
    cases = {"rows": ("rowCount", "v", [], None, result)}
    virtual = [{"id": "v", "kind": "sql", "parentSources": ["s"], "query": query}]
    settings = {"enablers": {"allowSqlQueries": True}}
    assert outcomes(cases, settings, {"s": TABLE}, virtualSources=virtual) == expected(cases)


@on_databases("h2")
def test_a_table_and_the_remedy_that_is_named(database):
    texts = ("9999-12-31 23:59:59.000000001", "9999-12-31 23:59:59.000000002")
    database.sql('create table t ("at" timestamp(9))', f"insert into t values ('{texts[0]}'), ('{texts[1]}')")
    run = run_job(job_of(database.connections, {"table": "t"}, duplicateValues={"columns": ["at"]}))
    assert "timestamps in 'at' differ only in nanoseconds" in run.problems[0]
    as_text = {"table": "t", "options": ["customSchema=at string"]}
    assert contents(database.connections, as_text) == {"at": ("string", *texts)}
