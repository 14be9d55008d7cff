"""Failing rows, set against the passing ones."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import checkmill
from tests.explaining.flights import COLUMNS, changed, check, flights, segments, table, texts

NOT_NULL = {"notNull": "tail"}
JFK, EV_AT_EWR = {"origin": "JFK"}, {"origin": "EWR", "carrier": "EV"}


def has(segment):
    return lambda row: segment.items() <= row.items()


def test_rules_that_set_rows_beside_others(run_anywhere):
    rows = changed([row | {"code": row["id"], "plane": 1} for row in flights()], has(JFK), code=-1, plane=2)
    export = [row | {"miles": 0} if row["gate"] == 4 else row for row in rows if row["carrier"] != "UA"]
    rules = [
        {"unique": "code"},
        {"references": {"plane": "planes.id"}},
        {"noRows": "select * from {{ flights }} where plane = 2"},
        {"sameAs": "export"},
    ]
    frames = {"flights": table(rows), "planes": pa.table({"id": [1]}), "export": table(export)}
    tables = {"flights": {"key": "id", "explainBy": COLUMNS, "rules": rules}, "planes": {}, "export": {}}
    assert texts(run_anywhere(tables, frames)) == [
        *["Mostly where origin = JFK: 100% of the failing rows, and 33% of all."] * 3,
        "Mostly where carrier = UA: 62% of the failing rows, and 25% of all.",
        "Also where gate = 4: 50% of the failing rows, and 20% of all.",
    ]


def test_rules_about_cells():
    rows = changed([row | {"code": "1"} for row in flights()], has(EV_AT_EWR), tail=None, miles=-1, code="xx")
    rules = [
        NOT_NULL,
        {"between": {"miles": [0, None]}},
        {"holds": "miles > 0"},
        {"value": "nullShare(tail)", "atMost": "1%"},
        {"oneOf": {"code": [1]}},
        {"matches": {"code": "[0-9]+"}},
        {"length": {"code": 1}},
        {"type": {"code": "integer"}},
    ]
    expected = "Mostly where origin = EWR and carrier = EV: 100% of the failing rows, and 8% of all."
    assert texts(check(rows, *rules)) == [expected] * len(rules)


def test_values_of_any_type(run_anywhere):
    hostile = "x'); drop table flights; -- <b>\\ é\n"
    cases = {
        "missing": (None, "a", None),
        "flag": (False, True, "false"),
        "on_day": (date(2026, 1, 2), date(2026, 1, 3), "2026-01-02"),
        "moment": (datetime(2026, 1, 2, 3, 4), datetime(2026, 1, 2), "2026-01-02 03:04:00"),
        "price": (Decimal("1.50"), Decimal("2.25"), "1.50"),
        "ratio": (0.1, 2.0, "0.1"),
        "whole": (-7, 7, "-7"),
        "word": ("a", "A", "a"),  # which the databases' collations take for equal
        "hostile": (hostile, "", hostile),
    }
    columns = {}
    for place, (name, (bad, good, _)) in enumerate(cases.items()):
        columns[name] = [bad if row % 10 == place else good for row in range(200)]
        columns[f"c{place}"] = [None if row % 10 == place else 1 for row in range(200)]
    rules = [{"id": name, "notNull": f"c{place}"} for place, name in enumerate(cases)]
    result = run_anywhere({"flights": {"explainBy": list(cases), "rules": rules}}, {"flights": pa.table(columns)})
    assert {name: segments(result, name) for name in cases} == {name: [{name: own[2]}] for name, own in cases.items()}
    assert texts(result)[0].startswith("Mostly where missing is null: ")
    assert texts(result)[-1].startswith("Mostly where hostile = 'x''); drop table flights; -- <b>\\ é\\n': ")


def test_only_the_rows_of_the_rule_and_of_its_failing_groups_count(run_anywhere):
    rows = changed(flights(copies=10), has(EV_AT_EWR), tail=None)
    rows = changed(rows, has({"origin": "LGA", "gate": 1}), tail=None)
    rules = [
        NOT_NULL | {"id": "where", "where": "origin <> 'LGA'"},
        NOT_NULL | {"id": "by", "by": "origin", "fail": "22%"},
        {"id": "unique", "unique": ["copy", "carrier", "gate", "tail"], "by": "origin", "where": "tail is null"},
    ]
    result = run_anywhere({"flights": {"explainBy": COLUMNS, "rules": rules}}, {"flights": table(rows)})
    assert texts(result) == [
        "Mostly where origin = EWR and carrier = EV: 100% of the failing rows, and 12% of all.",
        "Mostly where carrier = EV: 100% of the failing rows, and 25% of all in the failing group.",
    ]
    assert {each.explanation for each in result.group_checks} == {()}


def test_columns_with_many_values(run_anywhere):
    """They are sorted, so the first rows do not show how many there are."""
    ids = range(12_000)
    columns = {
        "shop": [each // 11 for each in ids],
        "till": [each // 50 for each in ids],
        "lane": [each % 101 for each in ids],
    }
    frame = pa.table(columns | {"tail": [None if each // 11 == 1050 else 1 for each in ids]})
    tables = {
        "listed": {"explainBy": list(columns), "rules": [NOT_NULL]},
        "auto": {"explainBy": "auto", "rules": [NOT_NULL]},
    }
    result = run_anywhere(tables, dict.fromkeys(tables, frame))
    assert [segments(result, f"{name}.notNull.tail") for name in tables] == [[{"shop": "1050"}], []]


@pytest.mark.parametrize(
    ("fails", "expected"),
    [
        (lambda row: row["origin"] == "JFK" and row["id"] % 60 != 20, [JFK]),
        (lambda row: row["origin"] != "LGA", [{"origin": "EWR"}, JFK]),
        (lambda row: row["gate"] < 4 and row["copy"] < 1, []),
        (lambda row: row["copy"] == 0, []),
        (lambda row: True, []),
        (lambda row: row["id"] in (0, 60), []),
        (lambda row: row["copy"] < 1 or (row["origin"] == "JFK" and row["copy"] < 2), []),
    ],
    ids=["simplest", "two", "most values", "even", "all", "chance", "mild"],
)
def test_which_segments_are_named(fails, expected):
    assert segments(check(changed(flights(), fails, tail=None), NOT_NULL)) == expected


def test_at_most_three_are_named():
    rows = [{"shop": each % 20, "tail": None if each % 20 < 4 else 1} for each in range(400)]
    assert texts(check(rows, NOT_NULL, by="shop")) == [
        f"{start} where shop = {shop}: 25% of the failing rows, and 5% of all."
        for shop, start in enumerate(["Partly", "Also", "Also"])
    ]


@pytest.mark.parametrize(("size", "expected"), [(9, []), (10, [{"shop": "small"}])])
def test_a_segment_has_ten_rows(size, expected):
    rows = [{"shop": "small", "tail": None}] * size + [{"shop": "large", "tail": 1}] * 500
    assert segments(check(rows, NOT_NULL, by="auto")) == expected


def test_a_rule_is_not_explained_by_its_own_columns():
    rows = changed(flights(), has(JFK), carrier=None)
    assert segments(check(rows, {"notNull": "carrier"}, by=["carrier", "origin"])) == [JFK]


def test_nor_is_a_query_by_those_of_its_conditions():
    rows = changed(flights(), lambda row: row["origin"] == "JFK" and row["id"] % 5, tail="none")
    rule = {"noRows": "select * from {{ frame }} WHERE Tail = 'none' and carrier <> 'origin'"}
    assert segments(check(rows, rule, by="auto", settings={"enablers": {"allowSqlQueries": True}})) == [JFK]


def failing_by_shop(*shops):
    """Each has so many rows, of which so many fail."""
    rows = [
        {"shop": shop, "tail": None if each < failing else 1}
        for shop, (size, failing) in enumerate(shops)
        for each in range(size)
    ]
    return check(rows, NOT_NULL, by="shop")


def test_the_segment_with_most_of_the_trouble_comes_first():
    assert texts(failing_by_shop((40, 40), (200, 60), (760, 0))) == [
        "Mostly where shop = 1: 60% of the failing rows, and 20% of all.",
        "Also where shop = 0: 40% of the failing rows, and 4% of all.",
    ]


def test_the_worst_few_of_an_uneven_spread_explain_nothing():
    assert segments(failing_by_shop((170, 80), (50, 25), (80, 30), *[(100, 12)] * 7)) == []


def test_the_key_fails_on_nulls_and_on_repeats():
    rows = changed(changed(flights(), has({"gate": 0}), id=None), has({"gate": 1}), id=-1)
    result = checkmill.check(table(rows), {"key": "id", "explainBy": COLUMNS})
    assert segments(result) == [{"gate": "0"}, {"gate": "1"}]


def test_a_filtered_frame_that_can_be_read_only_once():
    frame = table(changed(flights(), has(EV_AT_EWR), tail=None)).to_reader()
    rules = {"tables": {"flights": {"where": "origin = 'EWR'", "explainBy": "auto", "rules": [NOT_NULL]}}}
    result = checkmill.run(rules, {}, sources={"flights": frame})
    assert texts(result) == ["Mostly where carrier = EV: 100% of the failing rows, and 25% of all."]


def test_the_checks_of_a_job_file():
    rows = changed(flights(), has(JFK), tail=None, id=-1)
    source = {"source": "known"}
    job = {
        "jobId": "flights",
        "virtualSources": [
            {"id": "known", "kind": "select", "parentSources": ["flights"], "explainBy": ["port"]}
            | {"expr": ["lower(origin) as port", "tail", "id", "miles"]}
        ],
        "metrics": {
            "regular": {
                "rowCount": [{"id": "rows", **source}, {"id": "bad", **source, "filter": "tail is null"}],
                "nullValues": [{"id": "nulls", **source, "columns": ["tail"]}],
                "completeness": [{"id": "filled", **source, "columns": ["tail"]}],
                "duplicateValues": [{"id": "twins", **source, "columns": ["id"], "filter": "id < 0 or id > 4"}],
                "avgNumber": [{"id": "mean", **source, "columns": ["miles"]}],
            }
        },
        "checks": {
            "snapshot": {
                "equalTo": [{"id": each, "metric": each, "threshold": 0} for each in ("bad", "twins", "mean")],
                "greaterThan": [{"id": "filled", "metric": "filled", "threshold": 0.9}],
            },
            "expression": [{"id": "share", "formula": "{{ nulls }} / {{ rows }} < 0.1"}],
        },
    }
    result = checkmill.run(job, {}, sources={"flights": table(rows)})
    figures = "Mostly where port = jfk: 100% of the failing rows, and 3{}% of all"
    assert {each.check_id: [one.text for one in each.explanation] for each in result.checks} == {
        "bad": [f"{figures.format(3)}."],
        "twins": [f"{figures.format(4)}."],
        "filled": [f"{figures.format(3)}."],
        "share": [f"{figures.format(3)}, for nulls."],
        "mean": [],
    }
