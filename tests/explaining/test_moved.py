"""A slice's count or sum, set against earlier slices."""

import json
from datetime import datetime, time, timedelta

import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import checkmill
from tests.explaining.flights import COLUMNS, LAST_DAY, changed, check, flights, segments, table, texts

WEEKS = (0, 1, 7, 14, 21, 28, 35)
VOLUME, JFK = {"value": "rows", "atLeast": 280, "atMost": 320}, {"origin": "JFK"}
MISSING = "Mostly where origin = JFK: 0 rows, usually 100, which is 100% of the drop."


def on(days_ago, **segment):
    return lambda row: (segment | {"day": LAST_DAY - timedelta(days_ago)}).items() <= row.items()


def without(rows, *tests):
    return [row for row in rows if not any(each(row) for each in tests)]


def doubled(rows, test):
    return rows + [row for row in rows if test(row)]


def explained(rows, rule=VOLUME, **keys):
    return check(rows, rule, **{"slice": "day"} | keys)


def test_what_is_missing_or_doubled_is_named_and_an_even_drop_is_not(run_anywhere):
    rows = flights(WEEKS)
    frames = {
        "missing": without(rows, on(0, **JFK)),
        "doubled": doubled(rows, on(0, carrier="EV")),
        "even": without(rows, on(0, copy=0), on(0, copy=1)),
    }
    rules = {"missing": VOLUME, "doubled": {"value": "sum(miles)", "atMost": 37_000}, "even": VOLUME}
    tables = {name: {"slice": "day", "explainBy": COLUMNS, "rules": [rules[name]]} for name in frames}
    result = run_anywhere(tables, {name: table(each) for name, each in frames.items()})
    assert [each.status for each in result.checks] == ["Failure"] * 3
    assert texts(result) == [
        MISSING,
        "Mostly where carrier = EV: a sum of 18000, usually 9000, which is 100% of the rise.",
    ]
    best = result.checks[0].explanation[0]
    assert (best.share_of_trouble, best.share_of_rows) == (1, 1 / 3)


def test_dates_in_text_and_a_rule_with_groups(run_anywhere):
    rows = without(flights(WEEKS, copies=10), on(0, origin="JFK", carrier="UA"))
    rule = {"value": "rows", "atLeast": 150, "by": "origin", "where": "gate > 0"}
    frame = table([row | {"day": f"{row['day']:%d.%m.%Y}"} for row in rows])
    own = {"slice": {"column": "day", "dateFormat": "dd.MM.yyyy"}, "explainBy": "auto", "rules": [rule]}
    assert texts(run_anywhere({"flights": own}, {"flights": frame})) == [
        "Mostly where carrier = UA: 0 rows, usually 40, which is 100% of the drop in the failing group."
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (without(flights(WEEKS), on(0, **JFK), on(7, **JFK), on(14, origin="LGA")), [JFK]),
        (doubled(without(flights(WEEKS), on(0, copy=0)), on(7, **JFK)), []),
        (doubled(without(flights((0, 7, 14)), on(0, copy=0)), on(7, **JFK)), []),
        (without(flights(WEEKS), on(0, **JFK), on(0, origin="LGA")), [JFK, {"origin": "LGA"}]),
        (without(flights(WEEKS), on(0, origin="EWR", carrier="EV")), [{"origin": "EWR", "carrier": "EV"}]),
        (flights(WEEKS) + changed(flights(copies=1), bool, origin="NEW"), [{"origin": "NEW"}]),
        (without(flights(WEEKS) + flights(copies=1) + flights(copies=1)[:6], on(0, **JFK)), [JFK]),
        (changed(without(flights(WEEKS), on(0, copy=0)), on(0, **JFK), origin="jfk"), []),
        (without(flights(range(4)), on(0, **JFK)), [JFK]),
        (without(flights(range(2)), on(0, **JFK)), []),
        (flights(WEEKS[1:]), []),
    ],
    ids=[
        "bad days",
        "bad day, even",
        "one of two bad",
        "two",
        "pair",
        "new",
        "growth",
        "renamed",
        "young",
        "too young",
        "empty",
    ],
)
def test_which_segments_are_named(rows, expected):
    assert segments(explained(rows)) == expected


def test_a_missing_origin_is_named_though_the_others_make_up_for_most_of_it():
    rows = without(flights(WEEKS), on(0, **JFK))
    rows += [row for row in rows if on(0)(row) and row["copy"] < 2]
    assert texts(explained(rows, {"value": "rows", "atLeast": 290})) == [
        "Mostly where origin = JFK: 0 rows, usually 100, which is more than the whole drop."
    ]


def test_a_small_move_that_the_others_make_up_for_explains_nothing():
    rows = without(flights(WEEKS, copies=10), on(0, origin="JFK", carrier="UA"))
    rows += [row for row in rows if on(0, copy=0)(row)][:45]
    assert segments(explained(rows, {"value": "rows", "atLeast": 1000})) == []


@pytest.mark.parametrize("written", ["{day}", "{day}T10:{minute:02}:{second:02}", "{day}T12:00:00-0{gate}:00"])
def test_times_in_a_csv_file(project, written):
    """With few different texts, and with many."""
    rows = without(flights((*WEEKS, 6, 8)), on(0, **JFK))
    rows = [row | {"day": written.format(minute=row["id"] // 60 % 60, second=row["id"] % 60, **row)} for row in rows]
    csv.write_csv(table(rows), "flights.csv")
    rules = [VOLUME, {"value": "sum(miles)", "atLeast": 30_000}]
    own = {"path": "flights.csv", "slice": "day", "explainBy": COLUMNS, "rules": rules}
    assert texts(checkmill.run({"tables": {"flights": own}}, {}, reference_date=LAST_DAY)) == [
        MISSING,
        "Mostly where origin = JFK: a sum of 0, usually 12000, which is 100% of the drop.",
    ]


def test_the_same_weekday_is_compared():
    """On Tuesdays nothing leaves LGA."""
    rows = without(flights(range(22)), *(on(each, origin="LGA") for each in (0, 7, 14, 21)), on(0, **JFK))
    assert texts(explained(rows)) == [MISSING]


def test_a_column_that_follows_the_date_explains_nothing():
    rows = [row | {"month": row["day"].month, "load": str(row["day"])} for row in flights(WEEKS)]
    rows = without(rows, *(on(0, copy=each) for each in range(4)))
    assert segments(explained(rows, by=["month", "load", "day"])) == []


def test_a_move_away_from_the_failure_explains_nothing():
    assert segments(explained(without(flights(WEEKS), on(0, **JFK)), {"value": "rows", "atMost": 50})) == []


def test_a_large_feed_that_is_loaded_twice():
    rows = changed(flights(WEEKS), lambda row: row["carrier"] != "AA", carrier="big")
    assert segments(explained(doubled(rows, on(0, carrier="big")))) == [{"carrier": "big"}]


def test_amounts_that_change_while_their_rows_stay():
    rows = changed(flights(WEEKS), lambda row: row["gate"] == 0, miles=-300)
    rows = changed(rows, on(0, origin="JFK", gate=3), miles=12_000)
    assert segments(explained(rows, {"value": "sum(miles)", "atMost": 20_000})) == [{"origin": "JFK", "gate": "3"}]


def test_the_sums_of_a_sensitive_column_are_not_shown():
    rows, rule = without(flights(WEEKS), on(0, **JFK)), {"value": "sum(miles)", "atLeast": 35_000}
    assert texts(explained(rows, rule, sensitiveColumns="miles")) == ["Mostly where origin = JFK: 100% of the drop."]


def test_slices_of_an_hour():
    start = datetime.combine(LAST_DAY, time())
    rows = without(flights(range(4)), on(0, **JFK))
    rows = [row | {"day": start - timedelta(hours=(LAST_DAY - row["day"]).days)} for row in rows]
    assert texts(explained(rows, slice={"column": "day", "length": "1h"})) == [MISSING]


def test_only_the_folders_of_the_compared_days_are_read(project):
    frame = table(without(flights(WEEKS), on(0, **JFK)))
    ds.write_dataset(frame, "flights", format="parquet", partitioning=["day"], partitioning_flavor="hive")
    project.write("flights/day=2026-03-02/part-0.parquet", "broken")
    own = {"path": "flights", "kind": "parquet", "slice": "day", "where": "gate < 9", "explainBy": "auto"}
    result = checkmill.run({"tables": {"flights": own | {"rules": [VOLUME]}}}, {}, reference_date=LAST_DAY)
    assert texts(result) == [MISSING]


def test_a_formula_on_a_join_of_a_sliced_source():
    job = {
        "jobId": "flights",
        "sources": {"file": [{"id": "flights", "kind": "parquet", "path": "replaced", "slice": "day"}]},
        "virtualSources": [
            {"id": "both", "kind": "join", "parentSources": ["flights", "ports"], "joinType": "inner"}
            | {"joinBy": ["origin"], "explainBy": ["state"]}
        ],
        "metrics": {"regular": {"rowCount": [{"id": "rows", "source": "both"}]}},
        "checks": {
            "expression": [{"id": "few", "formula": "{{ rows }} > 280"}, {"id": "many", "formula": "{{ rows }} < 9"}]
        },
    }
    ports = table(
        [{"origin": "EWR", "state": "NJ"}, {"origin": "JFK", "state": "NY"}, {"origin": "LGA", "state": "NY"}]
    )
    frames = {"flights": table(without(flights(WEEKS), on(0, origin="EWR"))), "ports": ports}
    result = checkmill.run(job, {}, reference_date=LAST_DAY, sources=frames)
    assert (segments(result, "few"), segments(result, "many")) == ([{"state": "NJ"}], [])


def test_a_backfill_in_one_pass_explains_as_single_runs_do(project, call):
    rows = without(flights(range(24)), on(0, **JFK), on(2, copy=0))
    pq.write_table(table(changed(rows, on(1, carrier="EV"), tail=None)), "flights.parquet")
    own = {
        "path": "flights.parquet",
        "slice": "day",
        "explainBy": COLUMNS,
        "rules": [{"usual": "rows"}, {"notNull": "tail"}],
    }
    project.write("flights.yml", json.dumps({"tables": {"flights": own}}))
    done = call("backfill", "flights.yml", "--from", "2026-02-08", "--to", "2026-03-03", "-v", "info")
    assert ("Measuring 24 dates in one pass" in done.stderr, "one by one" in done.stderr) == (True, False)
    stored = json.loads(
        call("backfill", "flights.yml", "--from", "2026-03-01", "--to", "2026-03-03", "--json", "-").stdout
    )
    together = [each["data"] for each in stored if each["entityType"] == "checkResult"]
    alone = [
        each for day in (1, 2, 3) for each in checkmill.run("flights.yml", reference_date=f"2026-03-0{day}").checks
    ]
    assert [[one["text"] for one in each.get("explanation") or ()] for each in together] == [
        [one.text for one in each.explanation] for each in alone
    ]
    assert [(each.status, [one.text for one in each.explanation]) for each in alone if not each.passed] == [
        ("Failure", []),
        ("Failure", ["Mostly where carrier = EV: 100% of the failing rows, and 25% of all."]),
        ("Failure", [MISSING]),
    ]
