from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

NAN, INF = float("nan"), float("inf")
WORDS = ["ab", "", None, "Ab", "жук", "😀"]
NUMBERS = [1.0, 2.0, 3.0, NAN, None, INF]
BETWEEN = {"lowerCompareValue": 1, "upperCompareValue": 3}


def test_counts_and_rows_in_error(measure_each):
    cases = [
        ("nullValues", NUMBERS, {}, (1, 1)),
        ("emptyValues", [*WORDS, " "], {}, (1, 1)),
        ("emptiness", WORDS, {}, (1 / 6, 1)),
        ("emptiness", WORDS, {"includeEmptyStrings": True}, (2 / 6, 2)),
        ("completeness", WORDS, {}, (5 / 6, 1)),
        ("completeness", WORDS, {"includeEmptyStrings": True, "reversed": False}, (4 / 6, 4)),
        ("stringLength", WORDS, {"length": 1, "compareRule": "eq"}, (1, 5)),
        ("stringLength", WORDS, {"length": 2, "compareRule": "LT"}, (2, 4)),
        ("stringLength", WORDS, {"length": 2, "compareRule": "lte"}, (4, 2)),
        ("stringLength", WORDS, {"length": 2, "compareRule": "gt"}, (1, 5)),
        ("stringLength", WORDS, {"length": 2, "compareRule": "gte"}, (3, 3)),
        ("stringInDomain", WORDS, {"domain": ["ab", "жук"]}, (2, 4)),
        ("stringInDomain", ["it's", "a\\", '"', "x"], {"domain": ["it's", "a\\", '"', "') or ('1'='1"]}, (3, 1)),
        ("stringOutDomain", WORDS, {"domain": ["ab", "жук"]}, (3, 3)),
        ("stringValues", ["a", "a ", "A", None], {"compareValue": "a"}, (1, 3)),
        ("regexMatch", WORDS, {"regex": "[a-z]"}, (0, 6)),
        ("regexMatch", WORDS, {"regex": "[a-z]", "fullMatch": False}, (2, 4)),
        ("regexMatch", ["aa", "ab", "a1", None], {"regex": r"(.)\1|(?=.*\d).*"}, (2, 2)),
        ("regexMismatch", WORDS, {"regex": "ab"}, (4, 2)),
        ("formattedDate", ["2024-02-29T23:59:59.000+0300", "2024-02-29", None], {}, (1, 2)),
        ("formattedDate", [date(2020, 1, 1), None], {"dateFormat": "HH"}, (1, 1)),
        ("formattedDate", [datetime(2020, 1, 1), None], {}, (1, 1)),
        ("formattedDate", [20240229, 20230229], {"dateFormat": "yyyyMMdd"}, (1, 1)),
        ("castedNumber", NUMBERS, {}, (4, 2)),
        ("castedNumber", [True, False], {}, (2, 0)),
        ("numberInDomain", NUMBERS, {"domain": [1, 3, 4]}, (2, 4)),
        ("numberOutDomain", NUMBERS, {"domain": [1, 3, 4]}, (2, 4)),
        ("numberOutDomain", [1, 2, None], {"domain": [1.5]}, (2, 1)),
        ("numberValues", ["2", "2.0", " 2e0 ", "two"], {"compareValue": 2}, (3, 1)),
        ("numberLessThan", NUMBERS, {"compareValue": 2}, (1, 5)),
        ("numberLessThan", NUMBERS, {"compareValue": 2, "includeBound": True}, (2, 4)),
        ("numberGreaterThan", NUMBERS, {"compareValue": 2}, (2, 4)),
        ("numberGreaterThan", NUMBERS, {"compareValue": 2, "includeBound": True}, (3, 3)),
        ("numberBetween", NUMBERS, BETWEEN, (1, 5)),
        ("numberBetween", NUMBERS, BETWEEN | {"includeBound": True}, (3, 3)),
        ("numberNotBetween", NUMBERS, BETWEEN, (1, 5)),
        ("numberNotBetween", NUMBERS, BETWEEN | {"includeBound": True}, (3, 3)),
    ]
    found = measure_each((name, [cells], params) for name, cells, params, _ in cases)
    assert [each.summary for each in found] == [expected for *_, expected in cases]


@pytest.mark.parametrize(("reversed", "in_error"), [(False, ["1", "2", "3"]), (True, ["0", "1"])])
def test_reversed_changes_the_rows_in_error_but_not_the_result(measure, reversed, in_error):
    a, b, ids = ["x", "x", "y", None], ["x", "y", "y", None], [0, 1, 2, 3]
    outcome = measure(
        "stringValues", a, b, ids, columns=["a", "b"], source={"keyFields": ["c"]}, compareValue="x", reversed=reversed
    )
    assert outcome.value == 3
    assert [row["c"] for row in outcome.rows] == in_error


@pytest.mark.parametrize(("name", "expected"), [("nullValues", 0), ("emptiness", "NaN"), ("completeness", "NaN")])
def test_a_count_of_nothing_is_zero_and_a_share_of_nothing_is_nan(measure, name, expected):
    assert measure(name, pa.array([], pa.string())).summary == (expected, 0)


def test_full_match_is_off_by_default_under_the_df_api(measure):
    settings = {"enablers": {"metricEngineAPI": "df"}}
    assert measure("regexMatch", ["a1"], regex="[0-9]", settings=settings).value == 1


def test_which_texts_are_numbers(measure):
    numbers = ["1", " -2.5\t", "+.5", "1.", "1E3", "Infinity", "-Infinity"]
    others = ["", " ", "1,5", "1_0", "0x10", "NaN", "inf", "1d", "+-1", "1e", ".", "١"]
    assert [row["a"] for row in measure("castedNumber", numbers + others).rows] == others


def test_comparisons_are_exact(measure_each):
    cases = [
        ([2**53, 2**53 + 1], "numberValues", 2**53 + 1, 1),
        ([2**53, 2**53 + 1], "numberGreaterThan", 2**53, 1),
        ([1, 2], "numberLessThan", "1.00000000000000000000001", 1),
        ([-2, -1], "numberGreaterThan", -1.5, 1),
        (pa.array([-128, 127, None], pa.int8()), "numberLessThan", 1000, 2),
        (pa.array([-128, 127, None], pa.int8()), "numberLessThan", -1e30, 0),
        ([Decimal("0.10"), Decimal("0.11")], "numberLessThan", "0.105", 1),
        ([Decimal("1.000000000000000000001"), Decimal(1)], "numberGreaterThan", 1, 1),
        (pa.array([0.1, 0.2], pa.float32()), "numberValues", 0.1, 1),
        (pa.array([123456.79], pa.float32()), "numberValues", 123456.79, 1),
        (pa.array([2**24], pa.float32()), "numberValues", 2**24 + 1, 0),
    ]
    found = measure_each((name, [cells], {"compareValue": bound}) for cells, name, bound, _ in cases)
    assert [each.value for each in found] == [expected for *_, expected in cases]


def test_formatted_number_ignores_idle_zeros(measure):
    fitting = ["123", "1.25", "000.05", "-1.2500", "0", "1e2", "125e-2", "0.000"]
    others = ["1000", "12.34", "0.005", "1e3", "Infinity", "x"]
    assert [row["a"] for row in measure("formattedNumber", fitting + others, precision=3, scale=2).rows] == others


def test_formatted_number_outbound_needs_both_greater(measure):
    cells = [1.234, 1234.5, 0.001, NAN]
    assert measure("formattedNumber", cells, precision=3, scale=2, compareRule="outbound").summary == (1, 3)


def test_dates_are_read_strictly(measure_each):
    cases = [
        ("yyyy-MM-dd", ["2024-02-29"], ["2023-02-29", "2023-2-3", "2023-04-31", "2023-01-01 ", "0000-01-01", ""]),
        ("d.M.yy", ["1.2.24", "29.02.24"], ["29.2.23", "0.1.24", "1x2.24"]),
        ("MMM dd, yyyy", ["Feb 16, 2022"], ["Feb 30, 2022", "February 16, 2022"]),
        ("EEE, d MMMM yyyy", ["Sat, 31 January 2026"], ["Sun, 31 January 2026"]),
        ("h:mm a", ["12:08 PM", "8:44 AM"], ["13:00 PM", "0:30 AM"]),
        ("HH:mm", ["23:59"], ["24:00", "12:60"]),
        ("MM-dd", ["02-29"], ["02-30"]),
        ("yyyy-DDD", ["2024-366"], ["2023-366", "2023-000"]),
        ("yyyy/yyyy-MM", ["2024/2024-01"], ["2024/2025-01"]),
        ("yyyy-MM-dd['T'HH:mm[XXX]]", ["2024-01-01", "2024-01-01T10:00", "2024-01-01T10:00Z"], ["2024-01-01T"]),
    ]
    found = measure_each(("formattedDate", [dates + others], {"dateFormat": form}) for form, dates, others in cases)
    assert [each.cells for each in found] == [others for *_, others in cases]
