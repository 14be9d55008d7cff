"""What an explanation may not show, and what it may not cost."""

import time
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import checkmill
from checkmill import deadline
from checkmill.background import raise_if_cancelled
from checkmill.compute.duckdb.executor import DuckDBExecutor
from checkmill.compute.duckdb.workspace import Workspace
from checkmill.deadline import within_deadline
from checkmill.errors import ConfigError
from checkmill.runs.explaining import checks, rereading
from tests.explaining.flights import changed, check, connections_to, flights, segments, table, texts
from tests.support.databases import on_databases
from tests.support.in_database import store

NOT_NULL, JFK = {"notNull": "tail"}, {"origin": "JFK"}
QUERIES = {"enablers": {"allowSqlQueries": True}}
ROWS = changed(flights(), lambda row: row["origin"] == "JFK", tail=None)


def warnings(caplog):
    return [each.message for each in caplog.records if each.levelname == "WARNING"]


def run_in(database, keys):
    rules = {"connections": connections_to(database), "tables": {"flights": {"connection": "db", **keys}}}
    return checkmill.run(rules, QUERIES)


def test_it_is_off_by_default():
    assert segments(checkmill.check(table(ROWS), NOT_NULL)) == []


def test_a_run_that_passes_asks_nothing_more(monkeypatch):
    queries, fetch = [], DuckDBExecutor.fetch
    monkeypatch.setattr(DuckDBExecutor, "fetch", lambda self, query: queries.append(query) or fetch(self, query))

    def count(rows, keys):
        queries.clear()
        checkmill.check(table(rows), {"rules": [NOT_NULL], **keys})
        return len(queries)

    assert count(flights(), {"explainBy": "auto"}) == count(flights(), {})
    assert count(ROWS, {"explainBy": "auto"}) == count(ROWS, {}) + 2


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (["gate", "ORIGIN"], "explainBy: the column 'ORIGIN' is sensitive, so it cannot explain a failure"),
        ("origin.code", "the column 'origin.code' is sensitive"),
        ("gate, carrier", "expected auto, or columns in brackets"),
        (True, "expected auto, or columns in brackets"),
        ([], "expected auto, or columns in brackets"),
    ],
)
def test_a_wrong_list_is_refused(by, message):
    with pytest.raises(ConfigError, match=message):
        check(ROWS, NOT_NULL, by=by, sensitiveColumns="origin")


def test_auto_shows_nothing_that_is_sensitive_or_looks_personal():
    rows = [row | {"first_name": row["origin"], "note": f"{row['origin']}@example.org"} for row in ROWS]
    assert segments(check(rows, NOT_NULL, by="auto", sensitiveColumns="origin")) == []
    assert segments(check(rows, NOT_NULL, by="first_name", sensitiveColumns="origin")) == [{"first_name": "JFK"}]


@pytest.mark.parametrize("by", ["auto", ["port", "gate"]])
def test_nor_does_what_derives_from_a_sensitive_column(by, caplog):
    job = {
        "jobId": "flights",
        "sources": {"file": [{"id": "flights", "kind": "parquet", "path": "replaced", "sensitiveColumns": ["origin"]}]},
        "virtualSources": [
            {"id": "ports", "kind": "select", "parentSources": ["flights"], "explainBy": by}
            | {"expr": ["lower(origin) as port", "tail", "gate"]}
        ],
        "metrics": {"regular": {"nullValues": [{"id": "nulls", "source": "ports", "columns": ["tail"]}]}},
        "checks": {"snapshot": {"equalTo": [{"id": "filled", "metric": "nulls", "threshold": 0}]}},
    }
    assert segments(checkmill.run(job, {}, sources={"flights": table(ROWS)})) == []
    refusal = (
        "The explainBy of ports has a column that is refused: "
        "the column 'port' is sensitive, so it cannot explain a failure: explanations show their values"
    )
    assert warnings(caplog) == ([] if by == "auto" else [refusal])


def test_nor_does_a_column_that_is_sensitive_in_the_other_table():
    own = {"key": "id", "explainBy": "auto", "rules": [{"sameAs": "export"}]}
    frames = {"flights": table(flights()), "export": table(ROWS)}
    for keys, expected in (({}, [JFK]), ({"sensitiveColumns": "origin"}, [])):
        result = checkmill.run({"tables": {"flights": own, "export": keys}}, {}, sources=frames)
        assert segments(result, "flights.sameAs.export") == expected


def test_nor_does_the_other_key_of_a_join():
    files = [{"id": "flights", "sensitiveColumns": ["ORIGIN"]}, {"id": "ports"}]
    query = "select p.origin, f.tail from flights f join ports p on f.origin = p.origin"
    job = {
        "jobId": "flights",
        "sources": {"file": [each | {"kind": "parquet", "path": "replaced"} for each in files]},
        "virtualSources": [
            {"id": "both", "kind": "sql", "parentSources": ["flights", "ports"], "query": query, "explainBy": "auto"}
        ],
        "metrics": {"regular": {"nullValues": [{"id": "nulls", "source": "both", "columns": ["tail"]}]}},
        "checks": {"snapshot": {"equalTo": [{"id": "filled", "metric": "nulls", "threshold": 0}]}},
    }
    frames = {"flights": table(ROWS), "ports": table([JFK, {"origin": "EWR"}, {"origin": "LGA"}])}
    assert segments(checkmill.run(job, QUERIES, sources=frames)) == []


def test_nor_does_a_field_or_a_column_that_a_query_renames():
    rows = [row | {"route": {"start": row["origin"]}} for row in ROWS]
    rules = [NOT_NULL, {"noRows": "select origin as carrier from {{ frame }} where tail is null"}]
    keys = {"sensitiveColumns": ["origin", "route.start"], "where": "id > 0", "settings": QUERIES}
    result = check(rows, *rules, by=["route", "carrier"], **keys)
    assert ([each.status for each in result.checks], texts(result)) == (["Failure"] * 2, [])


def test_a_csv_file_is_parsed_again_once_for_all_failures(project, monkeypatch):
    tables, keep = [], Workspace.store
    monkeypatch.setattr(Workspace, "store", lambda self, query: tables.append(query) or keep(self, query))
    csv.write_csv(table(changed(ROWS, lambda row: row["gate"] == 1, miles=-1)), "flights.csv")
    own = {"path": "flights.csv", "explainBy": "auto", "rules": [NOT_NULL, {"holds": "miles > 0"}]}
    result = checkmill.run({"tables": {"flights": own}}, {})
    assert [segments(result, each.check_id) for each in result.checks] == [[JFK], [{"gate": "1"}]]
    assert len(tables) == 2


def test_a_misspelt_column_is_told_and_the_others_are_searched(caplog):
    result = check(ROWS, NOT_NULL, by=["carier", "origin"])
    assert (segments(result), result.problems) == ([JFK], ())
    assert [each.endswith("did you mean 'carrier'?") for each in warnings(caplog)] == [True]


@on_databases("postgres")
def test_a_query_that_fails_costs_only_the_explanation(database, caplog):
    store(database, "stored", table(ROWS))
    database.sql("create view flights as select id, tail, 1 / gate as broken from stored")
    own = {"keyFields": "id"}
    plain, result = (run_in(database, own | keys | {"rules": [NOT_NULL]}) for keys in ({}, {"explainBy": "auto"}))
    assert (result.checks, result.problems, segments(result)) == (plain.checks, (), [])
    (warning,) = warnings(caplog)
    assert warning.startswith("The failure of flights.notNull.tail could not be explained: connection 'db'")


def test_the_warnings_of_a_source_are_not_given_twice(project, caplog):
    pq.write_table(table(ROWS), "flights.parquet")
    own = {"path": "flights.parquet", "options": {"colour": "red"}, "explainBy": "auto", "rules": [NOT_NULL]}
    assert segments(checkmill.run({"tables": {"flights": own}}, {})) == [JFK]
    assert len(warnings(caplog)) == 1


def test_an_unexpected_error_costs_only_the_explanation(monkeypatch, caplog):
    monkeypatch.setattr(checks, "search", lambda *_: {}["a cell"])
    result = check(ROWS, NOT_NULL)
    assert (segments(result), result.problems) == ([], ())
    assert warnings(caplog) == [
        "The failure of frame.notNull.tail could not be explained: unexpected KeyError; see -v debug"
    ]


def test_running_out_of_time_costs_only_the_explanation(monkeypatch, caplog):
    @within_deadline
    def hang(*_):
        monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3600))
        while True:
            raise_if_cancelled()
            time.sleep(0.01)

    monkeypatch.setattr(checks, "search", hang)
    result = check(ROWS, NOT_NULL, {"holds": "tail is not null"}, settings={"engine": {"timeout": "10m"}})
    assert (result.problems, result.timed_out, texts(result)) == ((), False, [])
    assert len(result.failing_rows("frame.notNull.tail")) == 100
    assert [each.endswith("the run reached its engine.timeout of 10m") for each in warnings(caplog)] == [True, True]


@on_databases("sqlite")
@pytest.mark.parametrize(
    ("most", "compute", "expected"), [(300, "auto", [JFK]), (299, "auto", []), (299, "local", [JFK])]
)
def test_a_large_table_is_not_fetched_unasked(database, monkeypatch, caplog, most, compute, expected):
    monkeypatch.setattr(rereading, "_MOST_FETCHED", most)
    store(database, "flights", table(ROWS))
    result = run_in(
        database, {"compute": compute, "explainBy": "auto", "rules": [{"holds": "upper(nvl(tail, '')) <> ''"}]}
    )
    assert segments(result) == expected
    assert ["300 rows would have to be fetched" in each for each in warnings(caplog)] == [True] * (not expected)
