import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkmill.syntax.formulas import UndefinedError, parse_formula


def value(text, condition=False):
    return parse_formula(text, condition=condition).evaluate({"a": -3.0, "b.c-d": 4.0}.__getitem__)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("10 - 3 - 2", 5),
        ("2 ^ 3 ^ 2", 64),
        ("-2 ^ 2", -4),
        ("2 ^ -1 ^ 2", 0.25),
        ("2 * -3 ^ 2", -18),
        ("{{ a }} ^ 2 - -{{b.c-d}}", 13),
        ("round(2.5) + round(-2.5) + round(0.49999999999999994)", 1),
        ("ABS(-2) * Sqrt(9) + floor(-0.5) + ceil(0.1)", 6),
        ("lg(1000) + ln(exp(2)) + min(1, 2) + max(1, 2)", 8),
        ("case when 1 > 2 then 5 end", 0),
        ("case when false then 1\n when true then 2 else 1 / 0 end * 2", 4),
        ("if (1 > 0) -1 else 1", -1),
        ("if {{a}} > 0 1 else if true (2) else 3", 2),
        ("10 ^ 400", math.inf),
        ("floor(10 ^ 400)", math.inf),
        ("+".join(["1"] * 5000), 5000),
        ("(" * 100 + "1" + ")" * 100, 1),
        ("abs(1 + " * 100 + "1" + ")" * 100, 101),
    ],
    ids=lambda given: str(given)[:40],
)
def test_numbers(text, expected):
    assert value(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("true || false && false", True), ("NOT(1 <> 1) && 2 >= 2", True), ("0.1 + 0.2 == 0.3", False)],
)
def test_conditions(text, expected):
    assert value(text, condition=True) is expected


@pytest.mark.parametrize("text", ["1 / 0", "0 / 0", "sqrt(-1)", "ln(0)", "(-8) ^ 0.5", "min(1, exp(999) - exp(999))"])
def test_undefined(text):
    with pytest.raises(UndefinedError):
        value(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at its end"),
        ("1 +", "at its end"),
        ("rows + 1", "a metric is written {{ rows }}"),
        ("sqr(4)", "did you mean 'sqrt'"),
        ("max(1)", "expected ','"),
        ("1 > 0", "gives a condition"),
        ("if 1 != 2 3 else 4", "write <>"),
        ("1 + true", "a condition stands where a number is needed"),
        ("if 1 < 2 < 3 4 else 5", "character 10"),
        ("__import__('os')", "unknown word"),
        ("(" * 101 + "1" + ")" * 101, "limit of 100"),
        ("-" * 5000 + "1", "limit of 100"),
    ],
    ids=lambda given: given[:20],
)
def test_faults(text, message):
    with pytest.raises(ValueError) as raised:
        value(text)
    assert message in str(raised.value)


WORDS = "1 0 .5 {{a}} {{ + - * / ^ ( ) , < == && || not if else case when then end true min ln é"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join), st.booleans())
def test_whatever_parses_has_its_declared_type(text, condition):
    try:
        parse_formula(text, condition=condition)
    except ValueError:
        return
    with contextlib.suppress(UndefinedError):
        assert type(value(text, condition)) is (bool if condition else float)


@given(
    st.recursive(
        st.integers(1, 9).map(str),
        lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner).map(" ".join) | inner.map("-({})".format),
    )
)
def test_arithmetic_agrees_with_python(text):
    assert value(text) == pytest.approx(eval(text))
