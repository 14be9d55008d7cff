"""When a job counts as late."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkmill.report.rhythm import lateness
from checkmill.storage.rows import StoredRun

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def live(dates):
    return [StoredRun(date, date + 6 * HOUR, True) for date in dates]


def backfilled(dates):
    return [StoredRun(date, MONDAY + 400 * DAY + timedelta(seconds=n), True) for n, date in enumerate(dates)]


def days(count, start=MONDAY):
    return [start + n * DAY for n in range(count)]


def weekdays(count):
    return [date for date in days(count) if date.weekday() < 5]


OFFICE_HOURS = [date + hour * HOUR for date in weekdays(19) for hour in range(3, 12)]
"""They end on a Friday."""
NEXT_WORKING_DAY = [StoredRun(date, date + (3 if date.weekday() == 4 else 1) * DAY, True) for date in weekdays(25)]
"""Thursday's data is the last, and is checked on a Friday."""
WEEKLY_BATCHES = [StoredRun(date, MONDAY + (n // 7 + 1) * 7 * DAY, True) for n, date in enumerate(days(35))]


@pytest.mark.parametrize(
    ("runs", "in_time", "late"),
    [
        pytest.param(live(days(30)), 35, 37, id="daily"),
        pytest.param(live(days(10) + days(10, MONDAY + 15 * DAY)), 35, 37, id="daily with an outage"),
        pytest.param(live(weekdays(26)), 83, 85, id="weekdays, after a Friday"),
        pytest.param(live(weekdays(23)), 35, 37, id="weekdays, after a Tuesday"),
        pytest.param(live(weekdays(5)), 83, 85, id="before its first weekend"),
        pytest.param(NEXT_WORKING_DAY, 83, 85, id="on the next working day"),
        pytest.param(live(MONDAY + n * HOUR for n in range(500)), 1.4, 1.6, id="hourly"),
        pytest.param(live(OFFICE_HOURS), 64, 65, id="office hours, after a Friday"),
        pytest.param(live(OFFICE_HOURS[:-9]), 16, 17, id="office hours, at night"),
        pytest.param(live(OFFICE_HOURS[:-4]), 1.4, 1.6, id="office hours, at noon"),
        pytest.param(live(days(70)[::7]), 10 * 24, 11 * 24, id="weekly"),
        pytest.param(WEEKLY_BATCHES, 10 * 24, 11 * 24, id="a week's dates at once"),
        pytest.param(live(datetime(2025, n, 1, tzinfo=UTC) for n in range(1, 8)), 34 * 24, 36 * 24, id="monthly"),
        pytest.param(backfilled(days(365)), 35, 37, id="a backfill"),
        pytest.param(backfilled(MONDAY + n * HOUR for n in range(99)), 23, 25, id="a backfill of hours"),
        pytest.param(live([MONDAY]), 44 * 24, 46 * 24, id="one run"),
        pytest.param(live(MONDAY + n * HOUR for n in (0, 1, 30, 35, 200)), 44 * 24, 46 * 24, id="by hand"),
        pytest.param(live([MONDAY, MONDAY + 90 * DAY]), 179 * 24, 181 * 24, id="two runs far apart"),
    ],
)
def test_hours_of_silence(runs, in_time, late):
    found = [lateness(runs, UTC, runs[-1].execution_date + hours * HOUR) for hours in (in_time, late)]
    assert [each and each.silence for each in found] == [None, late * HOUR]


def test_running_an_old_date_again_does_not_hide_that_the_job_stopped():
    runs, now = live(days(30)), MONDAY + 40 * DAY
    runs[20] = StoredRun(runs[20].reference_date, now, True)
    assert lateness(runs, UTC, now).step == DAY


@given(st.dictionaries(st.integers(0, 10**5), st.integers(0, 10**5), min_size=1, max_size=12))
def test_no_job_is_late_at_once_and_every_job_is_in_the_end(minutes):
    runs = [StoredRun(*(MONDAY + n * HOUR / 60 for n in pair), True) for pair in sorted(minutes.items())]
    last = runs[-1].execution_date
    assert not lateness(runs, UTC, last + HOUR / 4) and lateness(runs, UTC, last + 200 * DAY)
