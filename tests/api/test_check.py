"""`checkmill.check`, and the failing rows of a result."""

import pickle
import tempfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import checkmill

ORDERS = pa.table({"id": [1, 2, 2, 4], "customer": [7, 7, 8, None], "amount": [10.0, -5.0, 30.0, 40.0]})
CUSTOMERS = pa.table({"id": [7, 9]})
RULES = [{"notNull": "customer"}, {"unique": "id"}, {"between": {"amount": [0, None]}}, {"notNull": "id"}]
FAILING = {
    "frame.notNull.customer": [4],
    "frame.unique.id": [2, 2],
    "frame.between.amount": [2],
    "frame.notNull.id": [],
}
FILE = """
tables:
  customers: {path: customers.csv, rules: [notNull: name]}
  orders:
    path: absent.parquet
    where: amount > 0
    rejects: bad.csv
    rules:
      - references: {customer: customers.id}
targets:
  results: {file: {resultTypes: [checks], save: {kind: delimited, path: out}}}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def failing_ids(result):
    assert result.problems == ()
    return {each.check_id: sorted(result.failing_rows(each.check_id)["id"].to_pylist()) for each in result.checks}


@pytest.mark.parametrize(
    "convert",
    [pa.table, pa.Table.to_pandas, pa.Table.to_reader, pa.Table.to_pydict, pl.from_arrow, duckdb.from_arrow],
)
def test_any_frame_is_checked_and_no_file_is_left(convert, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = checkmill.check(convert(ORDERS), RULES)
    assert (failing_ids(result), result.ok, result.saved, [*tmp_path.iterdir()]) == (FAILING, False, False, [])


@pytest.mark.xdist_group("spark")
def test_a_spark_frame(spark):
    frame = spark.createDataFrame(
        [tuple(row.values()) for row in ORDERS.to_pylist()], "id int, customer int, amount double"
    )
    result = checkmill.check(frame, {"rules": RULES, "sensitiveColumns": ["amount"]})
    assert failing_ids(result) == FAILING
    assert result.failing_rows("frame.between.amount").to_pylist() == [{"id": 2, "customer": 7, "amount": "***"}]
    assert failing_ids(checkmill.check(frame, RULES[3:])) == {"frame.notNull.id": []}


@pytest.mark.parametrize(
    ("rules", "keys", "expected"),
    [
        ({"notNull": "customer"}, {}, {"frame.notNull.customer": [4]}),
        ({"key": ["id"]}, {"table": "orders"}, {"orders.key": [2, 2]}),
        ({"tables": {"other": {}, "orders": {"key": ["id"]}}}, {}, {"orders.key": [2, 2]}),
        ([{"id": "big", "holds": "amount > ${least}"}], {"variables": {"least": 20}}, {"big": [1, 2]}),
        ([{"id": "few", "notNull": "customer", "fail": "50%"}], {}, {"few": [4]}),
        ([{"id": "known", "references": {"customer": "c.id"}}], {"tables": {"c": CUSTOMERS}}, {"known": [2]}),
    ],
)
def test_the_forms_of_rules(rules, keys, expected):
    assert failing_ids(checkmill.check(ORDERS, rules, **keys)) == expected


def test_of_a_rules_file_only_the_rules_of_frames_run_and_nothing_is_written():
    Path("orders.yml").write_text(FILE)
    Path("customers.csv").write_text("id,name\n7,\n")
    settings = {"storage": {"dbType": "sqlite", "url": "results.db"}}
    result = checkmill.check(ORDERS, "orders.yml", settings, table="orders")
    assert failing_ids(result) == {"orders.references.customer": [2]}
    customers = pa.table({"id": [7, 8], "name": ["a", None]})
    result = checkmill.check(ORDERS, Path("orders.yml"), tables={"customers": customers})
    assert failing_ids(result) == {"customers.notNull.name": [8], "orders.references.customer": []}
    assert sorted(each.name for each in Path().iterdir()) == ["customers.csv", "orders.yml"]


def test_a_table_that_the_call_describes_has_its_files_written():
    checkmill.check(ORDERS, {"rules": RULES[:1], "rejects": "bad.csv"})
    assert Path("bad.csv").read_text() == "id,customer,amount,failed_rules\n4,,40.0,frame.notNull.customer\n"


@pytest.mark.parametrize(
    ("rules", "keys", "fault"),
    [
        ([], {}, "nothing would be checked"),
        ([{"notNul": "id"}], {}, "did you mean 'notNull'"),
        ("job.conf", {}, "job.conf is not a rules file"),
        ("absent.yml", {}, "absent.yml"),
        ("orders.yml", {}, "the rules are about customers, orders; say which the frame is"),
        ("orders.yml", {"table": "order"}, "did you mean 'orders'"),
        ({"tables": {"a": {}, "b": {"path": "b.csv", "key": ["id"]}}}, {"table": "a"}, "'a' has no rules and no key"),
        (RULES, {"tables": {"frame": ORDERS}}, "cannot be among tables too"),
        ([{"noRows": "select * from {{ frame }}"}], {}, "allowSqlQueries"),
    ],
)
def test_faults(rules, keys, fault):
    Path("orders.yml").write_text(FILE)
    with pytest.raises(checkmill.ConfigError, match=fault):
        checkmill.check(ORDERS, rules, **keys)


@pytest.mark.parametrize("rule", [{"usual": "rows"}, {"columns": "unchanged"}, {"notNull": "absent"}])
def test_a_rule_that_cannot_be_judged_neither_passes_nor_has_no_rows(rule):
    result = checkmill.check(ORDERS, [{"id": "it", **rule}])
    assert (result.ok, result.checks[0].status) == (False, "Error")
    with pytest.raises(checkmill.CheckmillError, match="'it' could not be judged"):
        result.failing_rows("it")


def test_rules_about_the_table_have_no_rows():
    rules = [{"id": "few", "value": "nulls(customer)", "atMost": 1}, {"id": "many", "value": "rows", "atLeast": 5}]
    result = checkmill.check(ORDERS, rules)
    assert len(result.failing_rows("few")) == 0
    with pytest.raises(checkmill.CheckmillError, match="'many' is not a rule about rows"):
        result.failing_rows("many")
    with pytest.raises(checkmill.ConfigError, match="there is no rule 'manny'; did you mean 'many'"):
        result.failing_rows("manny")


def test_failing_rows_keep_their_types():
    cells = {
        "id": pa.array([None], pa.uint8()),
        "ID": pa.array([2**63], pa.uint64()),
        "kind": pa.array(["a"], pa.large_string()).dictionary_encode(),
        "price": [Decimal("1.50")],
        "day": [date(2026, 1, 31)],
        "at": pa.array([datetime(2026, 1, 31, tzinfo=UTC)], pa.timestamp("ns", "Asia/Tokyo")),
        "clock": pa.array([datetime(2026, 1, 31)], pa.timestamp("ms")),
        "opens": [time(8)],
        "late": [timedelta(days=-2, microseconds=5)],
        "place": [{"floors": [1, None]}],
        "nothing": [None],
        "_fails_1 0": [False],
    }
    table = pa.table(cells)
    result = checkmill.check(table, [{"id": "has_id", "notNull": "id"}, {"id": "has_day", "notNull": "day"}])
    assert (result.failing_rows("has_id").schema, result.failing_rows("has_day").schema) == (table.schema,) * 2
    assert result.failing_rows("has_id").to_pylist() == table.to_pylist()


def test_failing_rows_have_no_cap_and_outlive_a_change_to_the_frame():
    numbers = np.arange(30_000)
    frame = pd.DataFrame({"id": numbers, "thing": object()}, copy=False)
    result = checkmill.check(frame, [{"id": "negative", "holds": "id < 0"}])
    numbers[:] = 0
    rows = pickle.loads(pickle.dumps(result)).failing_rows("negative")
    assert rows.to_pydict() == {"id": [*range(30_000)]}


def test_a_row_that_a_filter_cannot_decide_on_is_among_them():
    frame = {"id": [1, 2], "note": [None, None], "amount": ["5", "1 000"]}
    result = checkmill.check(frame, [{"id": "noted", "notNull": "note", "where": "amount > 100"}])
    assert (result.ok, failing_ids(result)) == (False, {"noted": [2]})


def test_the_rows_of_a_query():
    rule = {"id": "twice", "noRows": "select id, count(*) as n, max(amount) as most from {{ frame }} group by id"}
    table = {"rules": [rule | {"where": "id = 2"}], "sensitiveColumns": ["amount"]}
    result = checkmill.check(ORDERS, table, {"enablers": {"allowSqlQueries": True}})
    assert result.failing_rows("twice").to_pylist() == [{"id": 2, "n": 2, "most": "***"}]


def test_the_rows_that_differ():
    table, copy = {"key": ["id"], "rules": [{"id": "same", "sameAs": "copy"}]}, ORDERS[:2]
    assert failing_ids(checkmill.check(ORDERS, table, tables={"copy": copy}))["same"] == ["2", "4"]
    result = checkmill.check(ORDERS, table, {"enablers": {"errorDumpSize": 1}}, tables={"copy": copy})
    with pytest.raises(checkmill.CheckmillError, match="'same' has 3 failing rows, and this result holds only 1"):
        result.failing_rows("same")


def test_a_run_gives_its_error_rows_if_it_has_them_all():
    rules = {"tables": {"frame": {"keyFields": ["id"], "rules": RULES}}}
    result = checkmill.run(rules, {"enablers": {"errorDumpSize": 1}}, sources={"frame": ORDERS})
    assert result.failing_rows("frame.between.amount").to_pylist() == [{"id": "2", "amount": "-5.0"}]
    assert len(result.failing_rows("frame.notNull.id")) == 0
    with pytest.raises(checkmill.CheckmillError, match="has 2 failing rows, and this result holds only 1"):
        result.failing_rows("frame.unique.id")
