import hashlib
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkmill.results import ErrorRow, Status, compact_json

KEYED = {"columns": ["a"], "source": {"keyFields": ["b"]}}


def test_an_error_row_holds_keys_and_columns_and_quotes_no_cell(measure):
    (error,) = measure("castedNumber", ["1", "private"], [1, 2], ["x", "y"], **KEYED).errors
    assert (error.status, error.message) == ("Failure", "Expected a to be a number.")
    assert (error.source_id, error.source_key_fields, error.metric_columns) == (("t",), ("b",), ("a",))
    assert error.error_hash == hashlib.md5(b'mFailureExpected a to be a number.{"b":"2","a":"private"}').hexdigest()


def test_equal_rows_collapse_but_are_all_counted(measure):
    outcome = measure("castedNumber", ["x", None, "x", ""])
    assert (outcome.summary, outcome.rows) == ((0, 4), [{"a": "x"}, {"a": ""}])


@pytest.mark.parametrize("name", ["castedNumber", "duplicateValues"])
@pytest.mark.parametrize("size", [0, 3])
def test_the_dump_size_limits_the_rows_but_not_the_count(measure, name, size):
    outcome = measure(name, ["x"] * 50, list(range(50)), settings={"enablers": {"errorDumpSize": size}}, **KEYED)
    assert (outcome.records[0].error_count, len(outcome.rows)) == (50 if name == "castedNumber" else 49, size)


@pytest.mark.parametrize(
    ("name", "summary", "in_error"),
    [("nullValues", (1, 1), ["4"]), ("duplicateValues", (1, 1), ["3"]), ("avgNumber", (7, 1), ["4"])],
)
def test_a_filter_limits_the_rows_that_a_metric_sees(measure, name, summary, in_error):
    outcome = measure(name, [None, 7, 7, 7, None, 1], [0, 1, 2, 3, 4, None], filter="b >= 2", **KEYED)
    assert (outcome.summary, [row["b"] for row in outcome.rows]) == (summary, in_error)


def test_sensitive_columns_are_masked(measure):
    source = {"keyFields": ["b"], "sensitiveColumns": ["a"]}
    assert measure("castedNumber", ["x"], [1], columns=["a"], source=source).rows == [{"b": "1", "a": "***"}]


def test_cells_read_as_spark_prints_them(measure_each):
    cases = [
        (
            [3.0, 1e7, 9999999.0, 0.001, 1.2345e-4, -1.5e300],
            ["3.0", "1.0E7", "9999999.0", "0.001", "1.2345E-4", "-1.5E300"],
        ),
        ([float("nan"), float("-inf"), 1e-5, 123456789.25], ["NaN", "-Infinity", "1.0E-5", "1.2345678925E8"]),
        (pa.array([0.1, 1e10], pa.float32()), ["0.1", "1.0E10"]),
        ([Decimal("1.50"), Decimal("-20.00")], ["1.50", "-20.00"]),
        (pa.array([Decimal("0.50"), Decimal("-0.05")], pa.decimal128(2, 2)), ["0.50", "-0.05"]),
        ([Decimal("0E-9"), Decimal("-1.20E-7"), Decimal("1E-6")], ["0E-9", "-1.20E-7", "0.000001000"]),
        ([True, False], ["true", "false"]),
        ([date(2026, 1, 2)], ["2026-01-02"]),
        ([datetime(2026, 1, 2, 3, 4, 5, 120000, UTC)], ["2026-01-02 03:04:05.12"]),
        (["жук".encode()], ["жук"]),
        ([[1e7, None], []], ["[1.0E7, null]", "[]"]),
        ([{"x": 1, "y": [["a b"], None]}], ["{1, [[a b], null]}"]),
        (pa.array([[("k", 1), ("l", None)]], pa.map_(pa.string(), pa.int32())), ["{k -> 1, l -> null}"]),
    ]
    columns = [pa.concat_arrays([pa.array(cells), pa.nulls(1, pa.array(cells).type)]) for cells, _ in cases]
    found = measure_each(("stringLength", [each], {"length": 0, "compareRule": "lt"}) for each in columns)
    assert [each.cells for each in found] == [[*texts, ""] for _, texts in cases]


def test_odd_column_names_and_struct_fields(run_on):
    table = pa.table({"a.b": [1], "a": [{"b": 2, "c d": 4}], 'it\'s "ж`"': [8], "_v0": [16]})
    names = ["a.b", "A.C D", 'it\'s "ж`"', "_v0"]
    job = {"metrics": {"regular": {"sumNumber": [{"id": "m", "source": "t", "columns": names}]}}}
    assert run_on(job, {"t": table}).metrics["m"].result == 29


def test_a_missing_column_breaks_only_its_own_metric(run_on):
    metrics = [{"id": name, "source": "t", "columns": [name]} for name in ("email", "emial")]
    result = run_on({"metrics": {"regular": {"nullValues": metrics}}}, {"t": pa.table({"id": [1], "email": ["x"]})})
    assert result.metrics["email"].result == 0
    assert str(result.metrics["emial"].result) == "nan"
    (error,) = result.errors
    assert (error.metric_id, error.status) == ("emial", "Error")
    assert "no column 'emial' among id, email; did you mean 'email'?" in error.message
    assert not result.complete


@given(st.dictionaries(st.text(), st.text(), max_size=3))
def test_the_hash_is_of_the_json_that_outputs_have(cells):
    error = ErrorRow(metric_id="m", status=Status.FAILURE, message="No.", row_data=cells)
    assert error.error_hash == hashlib.md5(f"mFailureNo.{compact_json(cells)}".encode()).hexdigest()


def test_equal_rows_collapse_before_the_dump_size_applies(run_on):
    common = ["x"] * 40_000
    table = pa.table({"a": [*common, "z", "z", "y", "y", "w", "w"], "b": [*common, "z", "1", "2", "3", "4", "5"]})
    names = {"castedNumber": "ab", "duplicateValues": "a"}
    regular = {name: [{"id": name + c, "source": "t", "columns": [c]} for c in own] for name, own in names.items()}
    result = run_on({"metrics": {"regular": regular}}, {"t": table}, {"enablers": {"errorDumpSize": 4}})
    kept = ["".join(*row.row_data.values()) for row in result.errors]
    assert "".join(kept) == "xzyw" + "xz" + "xzyw"
