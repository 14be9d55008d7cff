import pyarrow as pa
import pytest

import checkmill


def judge(name, check, **formulas):
    check = {"id": "check", **check}
    job = {
        "jobId": "test",
        "metrics": {"composed": [{"id": key, "formula": formula} for key, formula in formulas.items()]},
        "checks": {"expression": [check]} if name == "expression" else {"snapshot": {name: [check]}},
    }
    (result,) = checkmill.run(job, {}).checks
    return result


@pytest.mark.parametrize(
    ("name", "value", "status", "bounds"),
    [
        ("equalTo", 5, "Success", (5, 5)),
        ("equalTo", 5.000000000000001, "Failure", (5, 5)),
        ("lessThan", 4, "Success", (None, 5)),
        ("lessThan", 5, "Failure", (None, 5)),
        ("greaterThan", 6, "Success", (5, None)),
        ("greaterThan", 5, "Failure", (5, None)),
        ("greaterThan", "0 / 0", "Error", (5, None)),
    ],
)
@pytest.mark.parametrize("against", [{"threshold": 5}, {"compareMetric": "b"}])
def test_comparisons_are_strict(name, value, status, bounds, against):
    result = judge(name, {"metric": "a", **against}, a=value, b=5)
    assert (result.status, result.lower_bound, result.upper_bound) == (status, *bounds)
    assert (result.base_metric, result.compared_threshold) == ("a", 5)
    assert result.compared_metric == (() if "threshold" in against else ("b",))


@pytest.mark.parametrize(
    ("a", "b", "status", "bounds"),
    [
        (110, 100, "Success", (75, 125)),
        (125, 100, "Failure", (75, 125)),
        (-90, -100, "Success", (-125, -75)),
        (0, 0, "Success", (0, 0)),
        (0.001, 0, "Failure", (0, 0)),
        (1, "0 / 0", "Error", (None, None)),
    ],
)
def test_differ_by_lt(a, b, status, bounds):
    result = judge("differByLT", {"metric": "a", "compareMetric": "b", "threshold": 0.25}, a=a, b=b)
    assert (result.check_name, result.status, result.compared_threshold) == ("DIFFER_BY_LT", status, 0.25)
    assert (result.lower_bound, result.upper_bound) == bounds


def test_a_message_never_rounds_away_the_difference():
    result = judge("lessThan", {"metric": "a", "threshold": 0.1}, a=0.1000000001)
    assert result.message == "a is 0.1000000001; expected less than 0.1."


def test_an_error_names_the_first_cause():
    result = judge("lessThan", {"metric": "c", "threshold": 1}, c="{{b}} + 1", b="{{a}} * 2", a="1 / 0")
    assert result.message == "Expected less than 1, but the metric a is NaN because the formula divides by zero."


def test_an_expression_stores_the_metrics_that_it_names():
    result = judge("expression", {"formula": "{{ b }} > {{ a }} && {{b}} < {{c}}"}, a=1, b=2, c=2)
    assert (result.check_name, result.base_metric, result.compared_metric) == ("EXPRESSION", "b", ("a", "c"))
    assert (result.status, result.message) == ("Failure", "b is 2, a is 1, c is 2; expected b > a && b < c.")


@pytest.mark.parametrize(
    ("formula", "status"),
    [("not({{ nan }} > 1)", "Error"), ("{{ nan }} <> 1", "Error"), ("{{ zero }} == 0 || {{ nan }} > 1", "Success")],
)
def test_an_expression_never_passes_on_a_nan_that_it_reads(formula, status):
    assert judge("expression", {"formula": formula}, nan="0 / 0", zero=0).status == status


def test_a_broken_metric_is_an_error_even_on_a_branch_not_taken():
    job = {
        "jobId": "test",
        "metrics": {
            "regular": {"nullValues": [{"id": "broken", "source": "t", "columns": ["absent"]}]},
            "composed": [{"id": "guarded", "formula": "if true 1 else {{ broken }}"}],
        },
        "checks": {"expression": [{"id": "check", "formula": "true || {{ guarded }} > 0"}]},
    }
    result = checkmill.run(job, {}, sources={"t": pa.table({"a": [1]})})
    assert (result.checks[0].status, result.checks[0].source_id) == ("Error", ("t",))
    assert [(error.metric_id, error.status) for error in result.errors] == [("broken", "Error"), ("guarded", "Error")]
