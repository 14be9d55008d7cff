"""A check passes only on evidence. Each table of cases is one job, so that Spark starts few."""

import re
from datetime import UTC, date, datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import checkmill
from tests.support.in_process import call  # noqa: F401

NAN = float("nan")
NEGATIVE = {"params": {"compareValue": 0}}
ISO = {"params": {"dateFormat": "yyyy-MM-dd"}}


def metric(name, columns="a", **keys):
    return name, {"columns": list(columns), **keys}


def run(settings, tables, metrics, checks, **parts):
    """`metrics` are by id, on the source `t` unless they name another. `checks` are formulas by id."""
    regular = {}
    for metric_id, (name, keys) in metrics.items():
        regular.setdefault(name, []).append({"id": metric_id, "source": "t", **keys})
    job = {
        "jobId": "test",
        "metrics": {"regular": regular, "composed": parts.pop("composed", [])},
        "checks": {"expression": [{"id": key, "formula": formula} for key, formula in checks.items()]},
        **parts,
    }
    frames = {name: pa.table(columns) for name, columns in tables.items()}
    result = checkmill.run(job, settings, reference_date="2026-01-01", sources=frames)
    assert result.problems == ()
    return result


def judged(settings, tables, cases, **parts):
    """Each case is a metric and the rest of a formula. The answer has each one's check."""
    metrics = {key: case[0] for key, case in cases.items()}
    checks = {key: f"{{{{ {key} }}}} {case[1]}" for key, case in cases.items()}
    result = run(settings, tables, metrics, checks, **parts)
    assert {check.check_id: check.status for check in result.checks} == {key: case[2] for key, case in cases.items()}
    return {check.check_id: check.message for check in result.checks}


def test_no_rows_are_no_evidence(engine_settings):
    nothing = {"a": pa.array([], pa.string())}
    cases = {
        "nulls": (metric("nullValues", source="empty"), "== 0", "Error"),
        "failing": (metric("nullValues", source="empty"), "> 0", "Failure"),
        "allowed": (metric("nullValues", source="empty", allowEmpty=True), "== 0", "Success"),
        "by_source": (metric("nullValues", source="optional"), "== 0", "Success"),
        "overruled": (metric("nullValues", source="optional", allowEmpty=False), "== 0", "Error"),
        "unmatched": (metric("duplicateValues", filter="a = 'paid'"), "== 0", "Error"),
        "filtered_away": (metric("sumNumber", source="none_paid"), "< 5", "Error"),
        "rows": (metric("rowCount", "", source="empty"), "== 0", "Success"),
        "bad_rows": (metric("rowCount", "", filter="a is null"), "== 0", "Success"),
        "bad_of_none": (metric("rowCount", "", source="empty", filter="a is null"), "== 0", "Error"),
    }
    messages = judged(
        engine_settings,
        {"t": {"a": ["PAID"]}, "empty": nothing, "optional": nothing},
        cases,
        sources={"file": [{"id": "optional", "kind": "parquet", "path": "replaced", "allowEmpty": True}]},
        virtualSources=[{"id": "none_paid", "kind": "filter", "parentSources": ["t"], "expr": ["a = 'paid'"]}],
    )
    assert messages["nulls"] == (
        "nulls is 0; expected nulls == 0, but nulls looked at no rows, since the source empty has none. "
        "If that is in order, set allowEmpty: true on the metric or its source."
    )
    assert "since its filter matches none of the 1 in t." in messages["unmatched"]


@pytest.mark.parametrize(("enablers", "status"), [({}, "Error"), ({"allowEmpty": True}, "Success")])
def test_a_formula_rests_on_all_that_it_names(enablers, status):
    metrics = {"rows": metric("rowCount", ""), "nulls": metric("nullValues")}
    composed = [
        {"id": "share", "formula": "if {{ rows }} > 0 {{ nulls }} / {{ rows }} else 0"},
        {"id": "percent", "formula": "100 * {{ share }}"},
    ]
    tables, checks = {"t": {"a": pa.array([], pa.int32())}}, {"c": "{{ percent }} < 1"}
    result = run({"enablers": enablers}, tables, metrics, checks, composed=composed)
    assert (result.checks[0].status, result.metrics["percent"].result, result.complete) == (status, 0, True)


def test_a_source_has_the_rows_of_the_partitions_that_are_not_read(engine_settings, tmp_path):
    (tmp_path / "orders/state=paid").mkdir(parents=True)
    (tmp_path / "orders/state=paid/part.csv").write_text("a\n1\n")
    cases = {
        "rejected": (metric("rowCount", "", filter="state = 'rejected'"), "== 0", "Success"),
        "nulls": (metric("nullValues", filter="state = 'rejected'"), "== 0", "Error"),
    }
    source = {"id": "t", "kind": "delimited", "path": str(tmp_path / "orders"), "header": True}
    messages = judged(engine_settings, {}, cases, sources={"file": [source]})
    assert "its filter matches none of those in t" in messages["nulls"]


def test_unreadable_cells_are_no_evidence(engine_settings):
    table = {
        "a": ["5", "7", "-$3.00", None, "NaN"],
        "b": [1.0, 2.0, NAN, None, float("inf")],
        "c": ["2025-12-30", "2025-12-31", "soon", "later", None],
        "d": ["2025-12-30", "2025-12-31", "2025-12-31", None, None],
    }
    apart = {"params": {"dateFormat": "yyyy-MM-dd", "threshold": 1}}
    cases = {
        "negative": (metric("numberLessThan", **NEGATIVE), "== 0", "Error"),
        "few_negative": (metric("numberLessThan", **NEGATIVE), "< 2", "Success"),
        "positive": (metric("numberGreaterThan", **NEGATIVE), "> 1", "Success"),
        "too_few": (metric("numberGreaterThan", **NEGATIVE), "== 3", "Failure"),
        "skipped": (metric("numberLessThan", skipUnreadable=True, **NEGATIVE), "== 0", "Success"),
        "unseen": (metric("numberLessThan", filter="a <> '-$3.00'", **NEGATIVE), "== 0", "Success"),
        "greatest": (metric("maxNumber", "ab"), "> 0", "Error"),
        "total": (metric("sumNumber"), "== 12", "Error"),
        "rest": (metric("sumNumber", skipUnreadable=True), "== 12", "Success"),
        "nan": (metric("minNumber", "b"), "== 1", "Success"),
        "not_whole": (metric("sequenceCompleteness", "b"), "== 1", "Error"),
        "numbers": (metric("castedNumber"), "== 2", "Success"),
        "digits": (metric("formattedNumber", params={"precision": 1, "scale": 0}), "== 2", "Success"),
        "dates": (metric("formattedDate", "c", **ISO), "== 2", "Success"),
        "text": (metric("maxString"), "== 6", "Success"),
        "age": (metric("freshness", "c"), "< 90000", "Error"),
        "same_day": (metric("dayDistance", "cd", **apart), "== 2", "Error"),
        "at_most_three": (metric("dayDistance", "cd", **apart), "<= 3", "Success"),
    }
    messages = judged(engine_settings, {"t": table}, cases)
    assert messages["negative"] == (
        "negative is 0; expected negative == 0, but negative could be 1, which would fail. Metric 'negative' cannot "
        "read 1 cell of 'a' as a number (they seem to be written with a currency sign, which replace() in a select "
        "source can mend). Mend the cells, or set skipUnreadable: true on the metric."
    )
    assert "cannot read 1 cell of 'a' as a number" in messages["too_few"]
    assert "but total does not account for all of the data" in messages["total"]


def test_counts_that_pull_in_opposite_ways_must_pass_either_way():
    metrics = {"down": metric("numberLessThan", **NEGATIVE), "up": metric("numberGreaterThan", **NEGATIVE)}
    checks = {"close": "{{ down }} < {{ up }}", "clear": "{{ down }} < {{ up }} + 1"}
    result = run({}, {"t": {"a": ["1", "2", "-1", "(2)"]}}, metrics, checks)
    assert [check.status for check in result.checks] == ["Error", "Success"]


def test_a_filter_that_cannot_read_a_cell_proves_nothing_of_its_row(engine_settings):
    table = {
        "a": ["5", "-$3.00", None],
        "b": [1, 2, None],
        "day": ["2026-01-01", "31.01.2020", "2025-01-01"],
        "state": ["paid", "void", "paid"],
    }

    def rows(condition, **keys):
        return metric("rowCount", "", filter=condition, **keys)

    cases = {
        "negative": (rows("a < 0"), "== 0", "Error"),
        "few": (rows("a < 0"), "< 2", "Success"),
        "skipped": (rows("a < 0", skipUnreadable=True), "== 0", "Success"),
        "decided": (rows("a < 0 and state = 'paid'"), "== 0", "Success"),
        "expected": (rows("try_cast(a as double) < 0"), "== 0", "Success"),
        "cast": (rows("cast(a as double) < 0"), "== 0", "Error"),
        "trimmed": (rows("double(trim(a)) < 0"), "== 0", "Error"),
        "filled": (rows("coalesce(a, 0) < 0"), "== 0", "Error"),
        "half_mended": (rows("replace(a, ',', '') < 0"), "== 0", "Error"),
        "mended": (rows("regexp_replace(a, '\\\\$', '') < -5"), "== 0", "Success"),
        "named": (rows("nullif(a, '-$3.00') < 0"), "== 0", "Success"),
        "no_null_among_them": (metric("nullValues", "b", filter="a > 0"), "== 0", "Success"),
        "statistic": (metric("maxNumber", "b", filter="a + 1 > 0"), "== 1", "Error"),
        "of_a_source": (metric("rowCount", "", source="refunds"), "== 0", "Error"),
        "old": (rows("year(day) < 2025"), "== 0", "Error"),
        "as_text": (rows("day >= '2026-01-01'"), "> 1", "Error"),
    }
    refunds = {"id": "refunds", "kind": "filter", "parentSources": ["t"], "expr": ["a < 0"]}
    messages = judged(engine_settings, {"t": table}, cases, virtualSources=[refunds])
    assert "The filter of metric 'cast' cannot read 1 cell of 'a' as a number (they seem to be" in messages["cast"]
    assert 'day first; use to_timestamp(day, "d.M.yyyy")' in messages["old"]


NUMBERS = {
    "1,5": "with a decimal comma, which needs the option decimalSeparator=,",
    "1,234": "with a mark between thousands, which cannot be read, unless it is a decimal comma",
    "1,200.50": "with separators between their thousands",
    "12 500": "with separators between their thousands",
    "(3.00)": "in brackets",
    "3.00-": "with a trailing minus sign",
    "−3": "with a dash for a minus sign",
    "3,50 €": "with a currency sign",
    "9999999 EUR": "with a unit or a currency code",
    "12%": "with a percent sign",
    "N/A": "as markers of a missing value",
    " ": "as blank text",
    "True": "as true and false",
}
DATES = {
    "31/12/2025": 'day first; set params.dateFormat to "d/M/yyyy"',
    "20251231": 'in another pattern; set params.dateFormat to "yyyyMMdd"',
    "46022": "as a spreadsheet's serial dates",
    46022.5: "as a spreadsheet's serial dates",
    "1767225600": "as seconds since 1970",
    1767225600000: "as milliseconds since 1970",
}


@pytest.mark.parametrize(("name", "spellings", "usual"), [("sumNumber", NUMBERS, "1"), ("freshness", DATES, None)])
def test_the_spelling_is_named_wherever_the_cell_is(name, spellings, usual):
    table = {f"c{n}": [usual] * 5000 + [cell] for n, cell in enumerate(spellings)}
    metrics = {column: metric(name, [column]) for column in table}
    result = run({}, {"t": table}, metrics, {column: f"{{{{ {column} }}}} >= 0" for column in table})
    for check, (cell, words) in zip(result.checks, spellings.items(), strict=True):
        assert (check.status, f"they seem to be written {words}" in check.message) == ("Error", True), check.message
        assert not str(cell).strip() or str(cell) not in check.message


@pytest.mark.parametrize("cell", ["192.168.100.200", "private"])
def test_other_text_is_counted_and_has_no_spelling(cell, caplog):
    run({}, {"t": {"a": ["1", cell]}}, {"m": metric("sumNumber")}, {})
    assert caplog.messages == ["Metric 'm' cannot read 1 cell of 'a' as a number"]


def test_booleans_are_one_and_zero(engine_settings):
    cases = {
        "total": (metric("sumNumber"), "== 2", "Success"),
        "mean": (metric("avgNumber"), "== 2 / 3", "Success"),
        "middle": (metric("medianValue"), "== 1", "Success"),
        "spread": (metric("stdNumber"), "> 0.47", "Success"),
        "ones": (metric("numberValues", params={"compareValue": 1}), "== 2", "Success"),
        "small": (metric("numberLessThan", params={"compareValue": 0.5}), "== 1", "Success"),
        "numbers": (metric("castedNumber"), "== 3", "Success"),
        "digits": (metric("formattedNumber", params={"precision": 1, "scale": 0}), "== 3", "Success"),
        "whole": (metric("sequenceCompleteness"), "== 1", "Success"),
        "as_text": (metric("stringValues", params={"compareValue": "true"}), "== 2", "Success"),
    }
    judged(engine_settings, {"t": {"a": [True, False, True, None]}}, cases)


def test_long_ids_in_text_are_compared_exactly(engine_settings):
    table = {"a": ["9007199254740992", " 9007199254740993", "9007199254740994", "1.5", "1e30", None]}
    cases = {
        "one": (metric("numberValues", params={"compareValue": "9007199254740993"}), "== 1", "Success"),
        "others": (metric("numberOutDomain", params={"domain": ["9007199254740992", "1.5"]}), "== 3", "Success"),
        "above": (metric("numberGreaterThan", params={"compareValue": "9007199254740992"}), "== 3", "Success"),
    }
    judged(engine_settings, {"t": table}, cases)


def test_freshness_leaves_out_the_future(engine_settings):
    table = {
        "a": ["2025-12-01", "9999-12-31"],
        "b": [date(2025, 12, 1), date(9999, 12, 31)],
        "c": [datetime(2025, 12, 1, tzinfo=UTC), datetime(2999, 1, 1, tzinfo=UTC)],
    }
    result = run(engine_settings, {"t": table}, {name: metric("freshness", name) for name in table}, {})
    assert [(each.result, each.error_count) for each in result.metric_records] == [(31 * 86400, 1)] * 3
    assert [row.row_data for row in result.errors][:2] == [{"a": "9999-12-31"}, {"b": "9999-12-31"}]


def test_freshness_takes_all_of_a_long_window(project, call):  # noqa: F811
    (project.path / "in").mkdir()
    project.write("in/1.csv", "at\n2026-01-06 00:00:00\n")
    project.write("app.conf", "appConfig.streaming.window: 7d")
    project.write(
        "job.conf",
        """jobConfig {
          jobId: j
          streams.file: [{id: s, kind: delimited, path: in, header: true, windowBy: "custom(at)"}]
          metrics.regular.freshness: [{id: age, source: s, columns: [at]}]
          checks.snapshot.equalTo: [{id: five_days_in, metric: age, threshold: -432000}]
        }""",
    )
    process = call("stream", "-j", "job.conf", "-a", "app.conf", "--until-idle")
    assert "1 of 1 check passed" in process.stdout


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_freshness_leaves_out_infinity(kind, tmp_path):
    rows = f"select unnest(['2025-12-31', 'infinity', '-infinity'])::{kind} as a"
    duckdb.connect().execute(f"set TimeZone = 'UTC'; copy ({rows}) to '{tmp_path / 'd.parquet'}'")
    source = {"id": "t", "kind": "parquet", "path": str(tmp_path / "d.parquet")}
    age = run({}, {}, {"m": metric("freshness")}, {}, sources={"file": [source]}).metrics["m"]
    assert (age.result, age.error_count) == (86400, 1)


@pytest.mark.parametrize(
    ("latest", "source", "message"),
    [
        ("2025-12-01", {}, "age is 31 days (the latest value is 2025-12-01); expected less than 1 day."),
        ("2025-12-31 22:30:00", {}, "age is 1.5 hours (the latest value is 2025-12-31 22:30:00); expected less than"),
        ("2025-12-30 23:59:59", {}, "age is 86401 seconds (the latest value is 2025-12-30 23:59:59); expected less"),
        ("9999-12-31", {}, "Expected less than 1 day, but the metric age is NaN because no cell is a date that is at"),
        ("2025-12-01", {"sensitiveColumns": ["a"]}, "age is 31 days; expected less than 1 day."),
    ],
)
def test_an_age_has_a_unit(latest, source, message):
    job = {
        "jobId": "test",
        "sources": {"file": [{"id": "t", "kind": "parquet", "path": "replaced", **source}]},
        "metrics": {"regular": {"freshness": [{"id": "age", "source": "t", "columns": ["a"]}]}},
        "checks": {"snapshot": {"lessThan": [{"id": "fresh", "metric": "age", "threshold": 86400}]}},
    }
    settings = {"dateTimeOptions": {"timeZone": "Asia/Tokyo"}}
    result = checkmill.run(job, settings, reference_date="2026-01-01", sources={"t": pa.table({"a": [latest]})})
    assert result.checks[0].message.startswith(message)


def test_the_manual_shows_what_the_command_prints(project, call):  # noqa: F811
    page = (Path(__file__).parents[2] / "docs/evidence.md").read_text(encoding="utf-8")
    data, job, console = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    project.write("orders.csv", data)
    project.write("job.conf", job)
    command, _, shown = console.partition("\n")
    process = call(*command.split()[2:])
    assert (process.returncode, shown in process.stdout) == (1, True)
