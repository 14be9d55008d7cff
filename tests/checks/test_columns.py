import json
import re
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import checkmill
from checkmill.checks.columns import column_changes
from checkmill.errors import StorageError
from checkmill.history import columns_in, columns_text
from checkmill.storage.sql.store import SQLStore
from tests.support.databases import on_databases
from tests.support.in_process import call  # noqa: F401

TABLE = pa.table(
    {
        "small": pa.array([1], pa.int16()),
        "big": [1],
        "whole": pa.array([Decimal(1)], pa.decimal128(10, 0)),
        "price": pa.array([Decimal(1)], pa.decimal128(10, 2)),
        "ratio": [0.5],
        "name": ["a"],
        "day": pa.array([1], pa.date32()),
        "at": pa.array([1], pa.timestamp("us")),
        "flag": [True],
        "address": [{"zip": 1}],
    }
)
ACCEPTED = {
    "integer": "small big whole",
    "number": "small big whole price ratio",
    "BIGINT": "big",
    "smallint": "small",
    "decimal(10,2)": "price",
    "numeric (10, 0)": "whole",
    "decimal": "whole price",
    "float": "ratio",
    "text": "name",
    "date": "day",
    "timestamp": "at",
    "boolean": "flag",
    "struct": "address",
}


def has_columns(*checks, table=TABLE):
    entries = [{"id": f"c{number}", "source": "t", **keys} for number, keys in enumerate(checks)]
    return checkmill.run({"jobId": "j", "loadChecks": {"hasColumns": entries}}, {}, sources={"t": table}).checks


def test_what_each_type_accepts():
    cases = [(kind, name) for kind in ACCEPTED for name in TABLE.column_names]
    results = has_columns(*({"types": {name: kind}} for kind, name in cases))
    passed = [case for case, result in zip(cases, results, strict=True) if result.passed]
    assert passed == [(kind, name) for kind, names in ACCEPTED.items() for name in names.split()]


def test_the_message_lists_each_fault():
    table = TABLE.select(["big", "name", "flag", "address"])
    keys = {"columns": ["BIG", "email"], "types": {"name": "date", "address.zip": "int"}}
    strict, lenient = has_columns(keys | {"only": True}, keys, table=table)
    assert strict.message == (
        "t lacks email; it has name as string, not date; it also has flag; "
        "expected only the columns BIG, email, name (date), address.zip (int)."
    )
    assert (lenient.status, "flag" in lenient.message) == ("Failure", False)


def test_a_source_that_cannot_be_read_is_an_error():
    assert has_columns({"types": {"a": "integer"}}, table=None)[0].status == "Error"


@pytest.mark.parametrize(
    ("keys", "fault"),
    [({}, "name at least one column"), ({"types": {"a": "intger"}}, "did you mean 'integer'")],
)
def test_faults(keys, fault):
    with pytest.raises(checkmill.ConfigError, match=fault):
        has_columns(keys)


def test_the_documented_check_on_a_csv_file_says_that_its_columns_are_text(project):
    page = (Path(__file__).parents[2] / "docs/job-reference.md").read_text(encoding="utf-8")
    project.write("more.conf", f"jobConfig.loadChecks.{re.search('`(hasColumns: .*?)`', page)[1]}")
    (check,) = (each for each in checkmill.run(["job.conf", "more.conf"], {}).checks if each.check_id == "shape")
    assert (check.status, "Every column is text, as in a CSV file" in check.message) == ("Failure", True)


JOB = {
    "jobId": "j",
    "sources": {"file": [{"id": "t", "kind": "parquet", "path": "t.parquet"}]},
    "loadChecks": {"columnsUnchanged": [{"id": "same", "source": "t"}]},
}
OLD, NEW = {"id": [1], "fax": ["a"], "amount": [1]}, {"amount": [0.5], "id": [1], "email": ["a"]}
CHANGES = "added email (string); removed fax (string); retyped amount from long to double."


def on(day, columns, settings=None):
    Path("t.parquet").unlink(missing_ok=True)
    if columns is not None:
        parquet.write_table(pa.table(columns), "t.parquet")
    return checkmill.run(JOB, settings, reference_date=f"2026-01-{day:02}")


def verdict(run):
    (check,) = run.checks
    return "Learning" if check.is_learning else check.status


def test_a_change_fails_on_its_date_whatever_was_unreadable_before(project):
    days = [(1, None), (2, OLD), (3, OLD), (4, None), (5, {}), (6, NEW), (6, NEW), (7, NEW), (6, NEW), (2, OLD)]
    runs = [on(*each) for each in days]
    assert " ".join(map(verdict, runs)) == "Error Learning Success Error Error Failure Failure Success Failure Learning"
    assert runs[5].checks[0].message == f"The columns of t differ from the previous run's: {CHANGES}"


def test_a_file_whose_rows_cannot_be_read_is_not_what_the_next_run_expects(project):
    project.edit("job.conf", "columnsExist: [{id: has_email,", "columnsUnchanged: [{id: same, source: orders}]\n#")
    sound = Path("orders.csv").read_text()
    verdicts = []
    for day, text in enumerate([sound, "id,email\n" + "1,a\n" * 50_000 + '2,"open\n', sound], 1):
        project.write("orders.csv", text)
        verdicts.append(checkmill.run("job.conf", reference_date=f"2026-01-0{day}").checks[0])
    assert [(each.status, each.is_learning) for each in verdicts[1:]] == [("Error", False), ("Success", False)]


@on_databases("postgres", "mariadb", "sqlite")
def test_the_columns_of_a_table(project, database):
    types = {"id": "integer", "price": "decimal(10, 2)", "name": "text", "day": "date"}
    job = JOB | {
        "connections": database.connections,
        "sources": {"table": [{"id": "t", "connection": "db", "table": "t"}]},
        "loadChecks": JOB["loadChecks"] | {"hasColumns": [{"id": "has", "source": "t", "types": types, "only": True}]},
    }
    database.sql("create table t (id int, price decimal(10, 2), name varchar(9), day date)")
    assert checkmill.run(job, reference_date="2026-01-01").ok
    database.sql("drop table t", "create table t (id int, price decimal(12, 2), name varchar(20), note text)")
    same, has = checkmill.run(job, reference_date="2026-01-02").checks
    changes = "added note (string); removed day (date); retyped price from decimal(10, 2) to decimal(12, 2)."
    assert (same.message.endswith(changes), has.status) == (True, "Failure")


def test_without_a_history_it_never_passes(project, monkeypatch):
    run = on(1, OLD, {})
    assert (verdict(run), run.skipped_checks, run.complete) == ("Error", ("same",), True)

    def fail(*arguments):
        raise StorageError("it is away")

    monkeypatch.setattr(SQLStore, "previous_columns", fail)
    run = on(1, OLD)
    assert (verdict(run), run.problems) == ("Error", ("it is away",))


def test_a_backfill_in_one_pass_and_a_backtest_agree_with_single_runs(project, call):  # noqa: F811
    on(1, OLD), on(2, None)
    parquet.write_table(pa.table(NEW | {"day": ["2026-01-03"]}), "t.parquet")
    job = JOB | {"sources": {"file": [JOB["sources"]["file"][0] | {"slice": "day"}]}}
    project.write("job.conf", json.dumps({"jobConfig": job}))

    def statuses(*arguments):
        process = call(*arguments, "-j", "job.conf", "--json", "-", "-v", "info")
        records = [each.get("data", each) for each in json.loads(process.stdout)]
        return [each["status"] for each in records if "checkId" in each], process.stderr

    for _ in range(2):
        found, log = statuses("backfill", "--from", "2026-01-03", "--to", "2026-01-05")
        assert (found, "3 dates in one pass" in log) == (["Failure", "Success", "Success"], True)
    found, report = statuses("backtest", "--html", "page.html")
    assert found == ["Success", "Error", "Failure", "Success", "Success"]
    assert "0 of 5 stored results would change" in report and "removed fax" in Path("page.html").read_text()
    assert statuses("backtest", "--from", "2026-01-03", "--check", "same")[0] == ["Failure", "Success", "Success"]


COLUMNS = st.lists(st.tuples(st.text(max_size=2), st.sampled_from(["long", "string"])), min_size=1, max_size=4)


@given(COLUMNS, COLUMNS)
def test_stored_columns_come_back_and_any_difference_but_order_is_a_change(before, now):
    assert columns_in(columns_text(before)) == before
    assert any(column_changes(before, now)) == (sorted(before) != sorted(now))
    assert not any(column_changes(now, now[::-1]))
