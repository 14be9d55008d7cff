"""With `onChange`, a known failure is told again when it gets worse."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkmill.checks.badness import badness, is_twice_as_bad
from tests.incidents.conftest import ANN


def test_twice_as_bad_as_when_it_was_last_told(shop):
    assert shop.days(1, 20, 39, 40, 79, 5, 983, 983, 0) == "!m ! !m ! ! !m ! r"


def test_only_a_message_that_arrives_counts_as_the_last(shop):
    shop.table["rules"].append({"id": "size", "value": "rows", "atMost": 1000})
    shop.days(1, 20)
    shop.mail.refusals[ANN] = "550 No such user"
    assert "was not delivered" in shop.run(2, {"DE": 39, "FR": 0}).stderr
    shop.mail.refusals.clear()
    assert shop.run(3, 40).returncode == 1
    assert ["email failed, twice as bad" in mail["Subject"] for mail in shop.new_mails()] == [True]


def test_messages_that_wait_count_as_told(shop, monkeypatch):
    monkeypatch.setattr("checkmill.targets.attempts.RETRY_SECONDS", 0)
    shop.mail.refusals[ANN] = "451 Try again later"
    assert shop.days(1, 20, 39, 40, 79) == "! ! ! !"
    shop.mail.refusals.clear()
    assert shop.days(5, 79, 80) == "!mm !m"


def test_a_recovery_is_told_though_word_of_the_doubling_was_refused(shop):
    shop.days(1, 20)
    shop.mail.refusals[ANN] = "550 No such user"
    shop.run(2, 40)
    shop.mail.refusals.clear()
    assert shop.days(3, 0) == "r"


def test_a_share_does_not_double_with_the_table(shop):
    shop.rule["fail"] = "1%"
    assert shop.days(1, {"DE": 20}, {"DE": 20, "FR": 20}, {"DE": 40}) == "!m ! !m"


def test_a_group_that_doubles_or_is_new(shop):
    shop.rule["by"] = "country"
    days = [(500, 5, 0), (500, 9, 0), (500, 10, 0), (500, 10, 1), (500, 10, 1)]
    assert shop.days(1, *(dict(zip(("DE", "FR", "IT"), each, strict=True)) for each in days)) == "!m ! !m !m !"


def test_an_error_and_a_failure_do_not_hide_each_other(shop):
    shop.rule["where"] = "country = 'DE'"
    assert shop.days(1, {"FR": 0}, {"FR": 0}, 983, 983, {"FR": 0}) == "!m ! !m ! !m"


@pytest.mark.parametrize(
    ("lower", "upper", "first", "not_yet", "doubled"),
    [
        (None, 100, 101, 201, 202),
        (None, 0, 3, 5, 6),
        (0, 0, -3, 5, 6),
        (500, None, 400, 201, 200),
        (500, None, 1, 0.6, 0),
        (0.99, None, 0.98, 0.97, 0.96),
        (1, None, 0.98, 0.97, 0.96),
        (0, None, -1, -1.9, -2),
        (950, 1050, 1100, 1199, 1200),
        (950, 1050, 500, 334, 333),
        (-1, 1, -2, 3.9, 4),
    ],
)
def test_what_is_twice_as_bad(lower, upper, first, not_yet, doubled):
    before, *later = (badness(value, lower, upper) for value in (first, not_yet, doubled))
    assert [is_twice_as_bad(each, before) for each in later] == [False, True]


def test_a_table_that_stays_empty_gets_no_worse():
    assert not is_twice_as_bad(badness(0, 500, None), badness(0, 500, None))


_NUMBERS = st.floats(allow_nan=True) | st.integers(-3, 3).map(float)


@given(_NUMBERS, st.none() | _NUMBERS, st.none() | _NUMBERS)
def test_any_numbers_give_a_positive_measure_or_none(value, lower, upper):
    found = badness(value, lower, upper)
    assert found is None or (found > 0 and not math.isnan(found))


@given(st.lists(st.integers(0, 10**6), min_size=4, max_size=4, unique=True).map(sorted), st.booleans())
def test_further_from_the_range_is_worse(numbers, has_both_ends):
    a, b, c, d = numbers
    assert badness(a, c, d if has_both_ends else None) > badness(b, c, d if has_both_ends else None)
    assert badness(d, a if has_both_ends else None, b) > badness(c, a if has_both_ends else None, b)
