import sqlite3
from datetime import date

import pyarrow as pa
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import checkmill
from checkmill.metrics.definition import DEFINITIONS
from tests.metrics.model import MODELS
from tests.metrics.rules_model import RULES, differences
from tests.support.databases import Database
from tests.support.in_database import PLACES, REFERENCE_DATE, on_tables, run_inside, store

TEXTS = [
    "a",
    "A",
    "a ",
    "",
    "7",
    "007",
    "7.0",
    "1",
    "2.5",
    "No",
    "жук",
    "a@b.c",
    "2024-02-28",
    "2024-02-29",
    "2023-02-29",
]
COLUMNS = {
    "s": (pa.string(), TEXTS),
    "i": (pa.int64(), [-1, 0, 1, 7]),
    "k": (pa.int32(), [0, 1, 2, 7, 9]),
    "x": (pa.float64(), [0.0, 1.0, 2.5, 7.0]),
    "d": (pa.date32(), [date(2024, 2, 28), date(2024, 2, 29)]),
    "g": (pa.string(), ["a", "A"]),
}
SCHEMA = pa.schema([("n", pa.int32()), *((name, of) for name, (of, _) in COLUMNS.items())])
ROWS = st.fixed_dictionaries({name: st.sampled_from([*cells, None]) for name, (_, cells) in COLUMNS.items()})
QUERY = "select t.n, t.g from {{ t }} t join {{ other }} o on o.n = t.n where t.i < o.k"
SETTINGS = {"enablers": {"allowSqlQueries": True}}


def table_of(rows):
    return pa.Table.from_pylist([{"n": n} | row for n, row in enumerate(rows)], SCHEMA)


@st.composite
def pairs(draw):
    """A table, and another that has some of its rows."""
    rows = draw(st.lists(ROWS, max_size=14))
    copied = [draw(st.just(row) | st.just(row) | ROWS) for row in rows]
    return table_of(rows), table_of([*copied[: draw(st.integers(0, 14))], *draw(st.lists(ROWS, max_size=2))])


def every_cell():
    """A table with each of them, and one in which rows are missing, changed, repeated and extra."""
    cells = {name: [*own, None] for name, (_, own) in COLUMNS.items()}
    rows = [{"n": n} | {name: own[n % len(own)] for name, own in cells.items()} for n in range(20)]
    other = [*rows[2:6], rows[6] | {"s": "b"}, rows[7] | {"k": None, "x": 9.0}, rows[9], rows[9], rows[0] | {"n": 30}]
    return table_of(rows), table_of(other)


FULL = every_cell()


def test_every_other_metric_has_a_model_here():
    assert DEFINITIONS.keys() - MODELS.keys() == {each[0] for each in RULES.values()} | {
        "differingRows",
        "returnedRows",
    }


@settings(max_examples=25)
@given(tables=pairs(), first=st.none() | st.integers(0, 3), by=st.booleans())
@example(tables=FULL, first=None, by=False)
def test_each_rule_fails_the_rows_that_plain_python_does(tables, first, by):
    def run(job, frames):
        return checkmill.run(job, SETTINGS, reference_date=REFERENCE_DATE, sources=frames)

    assert_agrees(run, tables, first, by)


@pytest.mark.parametrize("database", PLACES[2:], indirect=True)
@settings(max_examples=2, phases=[Phase.explicit, Phase.generate])
@given(tables=pairs().filter(all), first=st.none() | st.integers(0, 3), by=st.booleans())
@example(tables=FULL, first=None, by=False)
@example(tables=FULL, first=1, by=True)
def test_and_inside_databases(database, tables, first, by):
    compares_text_with_a_number = "its filter tests s in a way"
    assert_agrees(lambda *given: run_inside(database, *given, SETTINGS, compares_text_with_a_number), tables, first, by)


@pytest.mark.xdist_group("spark")
def test_and_on_spark(spark):
    def run(job, frames):
        settings = SETTINGS | {"engine": {"name": "spark"}}
        return checkmill.run(job, settings, reference_date=REFERENCE_DATE, sources=frames)

    assert_agrees(run, FULL, 1, False)


@pytest.mark.parametrize("database", PLACES[2:4], indirect=True)
def test_and_across_two_databases(database, tmp_path):
    second = Database(
        "sqlite", {"id": "second", "url": str(tmp_path / "b.db")}, lambda: sqlite3.connect(tmp_path / "b.db")
    )

    def run(job, tables):
        store(database, "t", tables["t"])
        store(second, "other", tables["other"])
        job = on_tables(database, job, ["t", "other"], "auto")
        job["sources"]["table"][1]["connection"] = "second"
        job["connections"] |= second.connections
        return checkmill.run(job, SETTINGS, reference_date=REFERENCE_DATE)

    assert_agrees(run, FULL, None, True)


def assert_agrees(run, tables, first, by):
    common = {"source": "t", "filter": None if first is None else f"n >= {first}", "groupBy": ["g"] if by else None}
    regular = {}
    for rule_id, (name, columns, params, _) in RULES.items():
        regular.setdefault(name, []).append(common | {"id": rule_id, "columns": columns, "params": params})
    same = {"other": "other"}
    regular["differingRows"] = [
        common | {"id": "same_by_n", "columns": ["n"], "params": same},
        common | {"id": "same_by_pair", "columns": ["s", "k"], "params": same | {"ignore": ["n", "x"]}},
    ]
    regular["returnedRows"] = [common | {"id": "returned", "params": {"query": "query"}}]
    job = {
        "jobId": "rules",
        "sources": {
            "file": [{"id": each, "kind": "parquet", "path": "-", "keyFields": ["n"]} for each in ("t", "other")]
        },
        "virtualSources": [{"id": "query", "kind": "query", "parentSources": ["t", "other"], "query": QUERY}],
        "metrics": {"regular": regular},
    }

    result = run(job, dict(zip(("t", "other"), tables, strict=True)))

    assert result.problems == ()
    rows, other = (each.to_pylist() for each in tables)
    seen, other_seen = ([row for row in each if row["n"] >= (first or 0)] for each in (rows, other))
    groups = {each: [row for row in seen if row["g"] == each] for each in {row["g"] for row in seen}} if by else {}

    def returned(own, other):
        pairs = ((row, each) for row in own for each in other if row["n"] == each["n"])
        return [row for row, each in pairs if None not in (row["i"], each["k"]) and row["i"] < each["k"]]

    def results(metric_id):
        return {each.group["g"]: each.result for each in result.group_metrics if each.metric_id == metric_id}

    for rule_id, model in {**{name: each[3] for name, each in RULES.items()}, "returned": returned}.items():
        failing = [row for own in (groups.values() if by else [seen]) for row in model(own, other)]
        record = result.metrics[rule_id]
        assert (record.result, record.error_count, record.seen.rows) == (len(failing), len(failing), len(seen)), rule_id
        shown = {int(each.row_data["n"]) for each in result.errors if each.metric_id == rule_id}
        assert shown == {row["n"] for row in failing}, rule_id
        assert results(rule_id) == {name: len(model(own, other)) for name, own in groups.items()}, rule_id
    for rule_id, key, compared in (("same_by_n", "n", "sikxdg"), ("same_by_pair", "sk", "idg")):
        kinds, record = differences(seen, other_seen, key + "g" * by, compared), result.metrics[rule_id]
        assert record.result == kinds.total(), rule_id
        assert all(f"{count} {kind}" in record.additional_result for kind, count in kinds.items()), rule_id
        assert bool(kinds) == any(each.metric_id == rule_id for each in result.errors)
        for name, count in results(rule_id).items():
            own = ([row for row in each if row["g"] == name] for each in (seen, other_seen))
            assert count == differences(*own, key, compared).total(), rule_id
        assert not by or sum(results(rule_id).values()) == record.result
