from datetime import UTC, date, datetime

import pytest


@pytest.mark.parametrize(("reversed", "in_error"), [(False, 3), (True, 3)])
def test_column_eq_counts_a_row_with_a_null_as_an_error_either_way(measure, reversed, in_error):
    a, b, c = [1, 2, 3, None], ["1", "2", "x", None], ["1", "2.0", None, None]
    outcome = measure("columnEq", a, b, c, reversed=reversed)
    assert outcome.summary == (1, in_error)
    assert [row["a"] for row in outcome.rows] == (["1", "3", ""] if reversed else ["2", "3", ""])


def test_day_distance_on_text(measure):
    a, b = ["2024-02-28", "2024-03-02", "2024-02-30"], ["2024-03-01", "2024-02-28", "2024-03-01"]
    assert measure("dayDistance", a, b, threshold=3, dateFormat="yyyy-MM-dd").summary == (1, 2)


@pytest.mark.parametrize(("zone", "expected"), [("UTC", 0), ("GMT+3", 1)])
def test_day_distance_counts_calendar_days_in_the_configured_zone(measure, zone, expected):
    settings = {"dateTimeOptions": {"timeZone": zone}}
    late = [datetime(2024, 1, 1, 23, tzinfo=UTC)]
    assert measure("dayDistance", late, [date(2024, 1, 2)], threshold=1, settings=settings).value == expected
    late = ["2024-01-01T23:00:00.000+0000"]
    assert measure("dayDistance", late, [date(2024, 1, 2)], threshold=1, settings=settings).value == expected


def test_levenshtein_distance_counts_code_points_and_ignores_case(measure):
    a, b = ["Привет", "😀a", "abc", None], ["привед", "ba", "xyz", "a"]
    assert measure("levenshteinDistance", a, b, threshold=2).summary == (2, 2)


def test_levenshtein_distance_normalized(measure):
    a, b = ["abcd", "ab", ""], ["abcx", "ax", ""]
    assert measure("levenshteinDistance", a, b, threshold=0.5, normalize=True).summary == (2, 1)


def test_edit_distance_ignores_the_case_of_a_dotted_i_and_a_final_sigma(measure):
    assert measure("levenshteinDistance", ["İzmir", "ΟΔΟΣ", "ΟΔΟΣ"], ["izmir", "οδος", "οδοσ"], threshold=1).value == 3
