"""What an expression check compares, how bad its failure is, and which metrics it blames."""

import math

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import checkmill
from checkmill.syntax.formulas import compare_sides, parse_formula

VALUES = {"a": 5.0, "b": 100.0, "rows": 10.0, "nan": math.nan}


def braced(text):
    return " ".join(f"{{{{ {word} }}}}" if word in (*VALUES, "nulls", "valid") else word for word in text.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a == 0", [("a", 5, 0, 0, False)]),
        ("( a / b < 0.01 )", [("a / b", 0.05, None, 0.01, False)]),
        ("3 <= a", [("a", 5, 3, None, True)]),
        ("a > 1 && b <> 7 && 9 > a", [("a", 5, 1, 9, True), ("b", 100, None, None, True)]),
        ("rows * 0.1 > a", [("a", 5, None, 1, False)]),
        ("5 < rows", [("rows", 10, 5, None, True)]),
        ("a < nan", [("a", 5, None, None, None)]),
        ("a < b / 0", [("a", 5, None, None, None)]),
        ("( if ( a > 1 ) a else b ) >= 2", [("( if ( a > 1 ) a else b )", 5, 2, None, True)]),
        ("a > 1 || b > 1", []),
        ("a > 1 && ( b > 1 || b < 0 )", []),
        ("not( a > 1 )", []),
    ],
)
def test_the_sides_of_a_formula(text, expected):
    sides = compare_sides(parse_formula(braced(text), condition=True), VALUES.get, ["rows"])
    assert [(each.subject.plain_text, each.value, each.lower, each.upper, each.holds) for each in sides] == expected


SIDES = st.sampled_from(["a", "rows", "- a + 10", "b / 20", "5", "min( a , 7 )"])


@given(st.lists(st.tuples(SIDES, st.sampled_from(["==", "<>", "<", "<=", ">", ">="]), SIDES), min_size=1, max_size=3))
def test_a_formula_holds_when_all_of_its_comparisons_do(comparisons):
    formula = parse_formula(braced(" && ".join(map(" ".join, comparisons))), condition=True)
    assert all(each.holds for each in compare_sides(formula, VALUES.get, ["rows"])) == formula.evaluate(VALUES.get)


@pytest.mark.parametrize(
    ("text", "badness", "blamed"),
    [
        ("nulls == 0", 4, ["nulls"]),
        ("nulls / rows < 0.1", 4, ["nulls"]),
        ("rows * 0.2 > nulls", 2, ["nulls"]),
        ("rows - valid < 2", 2, ["valid"]),
        ("rows > 20 && nulls < 5", None, []),
        ("rows > 5 && nulls < 4", None, ["nulls"]),
        ("nulls < 5", None, []),
    ],
)
def test_a_failure_is_measured_and_blamed_but_stores_no_bounds(text, badness, blamed):
    of_a = {"source": "t", "columns": ["a"]}
    regular = {
        "rowCount": [{"id": "rows", "source": "t"}],
        "nullValues": [{"id": "nulls", **of_a}],
        "numberGreaterThan": [{"id": "valid", **of_a, "params": {"compareValue": 0}}],
    }
    job = {
        "jobId": "j",
        "metrics": {"regular": regular},
        "checks": {"expression": [{"id": "c", "formula": braced(text)}]},
    }
    result = checkmill.run(job, {}, sources={"t": pa.table({"a": [None] * 4 + [1] * 6})})
    (check,) = result.checks
    assert (check.badness, [each.metric_id for each in result.findings.get("c", ())]) == (badness, blamed)
    assert (check.lower_bound, check.upper_bound, check.compared_threshold) == (None, None, None)
