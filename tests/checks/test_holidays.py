"""The anomaly check with a calendar. Series start on Monday, 5 January 2026."""

import json
import math
import subprocess
import sys
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import checkmill
from checkmill.calendars import parse_calendar
from checkmill.checks.anomaly.occasions import occasion_on
from checkmill.history import Point
from checkmill.job.loading import load, load_settings
from checkmill.metrics.past import read_past
from tests.checks.test_anomaly import DAY, HOUR, MONDAY, WEEK, alarms, anomaly, dates_of, last, noise, weekly
from tests.checks.test_anomaly_groups import case, troubled_case
from tests.support.in_process import call  # noqa: F401
from tests.test_docs import examples


def day(text):
    return (date.fromisoformat(text) - MONDAY.date()).days


KING, PRESIDENTS, MEMORIAL, JUNETEENTH = map(day, ("2026-01-19", "2026-02-16", "2026-05-25", "2026-06-19"))


def passes(history, values, dates=None, calendar="US", **keys):
    return [last([*history, value], dates, calendar=calendar, **keys).passed for value in values]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("us", "US"), ("es-md", "ES-MD"), ("Spain-Madrid", "ES-MD"), ("UK-eng", "GB-ENG"), ("None", "None")],
)
def test_a_calendar_is_read_in_any_letter_case(text, expected):
    assert str(parse_calendar(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Spian", "'Spian' is not a country .* did you mean 'ES'"),
        ("United States", "did you mean 'US'"),
        ("UX", "written as in US or ES-MD$"),
        ("ES-Madrd", "'Madrd' is not a subdivision of ES .* did you mean 'ES-MD'"),
        ("ES-XX", "it has AN, AR, "),
        ("DK-84", "it has none, so write DK"),
    ],
)
def test_an_unknown_calendar_is_refused(text, message):
    with pytest.raises(checkmill.ConfigError, match=f"calendar: .*{message}"):
        load_settings({"dateTimeOptions": {"calendar": text}}, {})


@settings(max_examples=30)
@given(st.text(max_size=8) | st.text(max_size=4).map("US-{}".format))
def test_any_text_is_a_calendar_that_reads_back_or_is_refused(text):
    try:
        calendar = parse_calendar(text)
    except ValueError as error:
        assert "with known holidays" in str(error)
    else:
        assert parse_calendar(str(calendar)) == calendar


def test_the_settings_calendar_is_the_default_of_each_check():
    keys = [{}, {"calendar": "de-by"}, {"calendar": "none"}]
    job = {
        "jobId": "job",
        "metrics": {"regular": {"rowCount": [{"id": "m", "source": "t"}]}},
        "checks": {"trend": {"anomaly": [{"id": f"c{n}", "metric": "m", **own} for n, own in enumerate(keys)]}},
    }
    given = {"dateTimeOptions": {"calendar": "US"}, "storage": {"dbType": "sqlite", "url": "results.db"}}
    setup = load(job, given, None, {}, {"t": object()})
    assert [str(each.calendar) for each in setup.job.checks] == ["US", "DE-BY", "None"]


def test_the_docs_example_of_the_settings(project):
    project.write("app.conf", examples("docs/anomaly.md", "hocon")[1])
    assert str(load_settings("app.conf", {}).date_time_options.calendar) == "ES-MD"


def test_holidays_are_not_imported_until_a_calendar_is_named():
    code = "import sys, checkmill.job.loading as it; it.load_settings(None, {}); sys.exit('holidays' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("calendar", "first", "expected"),
    [
        ("US", "2026-05-22", "-++H+-"),  # a Monday
        ("US", "2026-11-24", "-+H+++-"),  # a Thursday, and the Friday that bridges it
        ("US", "2026-11-09", "-+H+---"),  # a Wednesday
        ("US", "2026-12-23", "-+H++++++H++-"),
        ("ES-MD", "2026-03-29", "-+++HH++-"),  # two in a week
        ("SA", "2026-02-19", "-++H+-"),  # a Sunday, after a weekend that starts on Friday
    ],
)
def test_the_days_around_a_holiday(calendar, first, expected):
    days = [date.fromisoformat(first) + number * DAY for number in range(len(expected))]
    found = [occasion_on(parse_calendar(calendar), each, 86_400) for each in days]
    assert "".join("-" if not each else "H" if each.is_holiday else "+" for each in found) == expected


def test_a_holiday_may_be_as_a_rest_day_and_is_named():
    history = weekly(PRESIDENTS)
    assert passes(history, (1000, 700, 400, 150, 1500)) == [True, True, True, False, False]
    assert passes(history, (1000, 400), calendar="none") == [True, False]
    quiet, usual = (last([*history, value], calendar="US") for value in (400, 1000))
    assert quiet.message.startswith("m is 400 on Washington's Birthday; expected ")
    assert (quiet.is_idle, usual.is_idle) == (True, False)


def test_so_may_the_day_after_it_but_not_the_next():
    after = last([*weekly(PRESIDENTS + 1), 450], calendar="US")
    assert (after.passed, after.message.split(";")[0]) == (True, "m is 450 around Washington's Birthday")
    assert passes(weekly(PRESIDENTS + 2), [450]) == [False]


def test_a_working_day_further_off_may_go_halfway_to_a_rest_day():
    monday = day("2026-03-30")  # Thursday and Friday are holidays
    assert passes(weekly(monday), (700, 450), calendar="ES-MD") == [True, False]
    assert passes(weekly(monday + 2), (700, 450), calendar="ES-MD") == [True, True]


def test_the_range_ends_sooner_past_an_earlier_holiday_than_past_an_ordinary_day():
    values = 1000 + noise(PRESIDENTS + 1, 20)
    values[KING] = 600
    found = last(values[: PRESIDENTS + 1], calendar="US")
    ordinary = last(values[: PRESIDENTS - 4], calendar="US")
    assert found.lower_bound / (600 * 0.8) == pytest.approx((ordinary.lower_bound / 1000) ** 0.5, abs=0.03)


@settings(max_examples=25)
@given(st.lists(st.floats(0, 1e6), min_size=8, max_size=8))
def test_no_result_on_or_around_a_holiday_moves_an_ordinary_days_range(values):
    clean, troubled = weekly(PRESIDENTS + 8), weekly(PRESIDENTS + 8)
    troubled[[*range(KING - 2, KING + 2), *range(PRESIDENTS - 2, PRESIDENTS + 2)]] = values
    assert last(troubled, calendar="US") == last(clean, calendar="US")


def test_a_collapse_on_a_holiday_fails_and_excuses_no_later_one():
    values = weekly(MEMORIAL + 3)
    values[[PRESIDENTS, MEMORIAL]] = 0
    assert alarms(values, calendar="US", start=30) == [PRESIDENTS, MEMORIAL]
    assert "m is 0 on Memorial Day, a collapse" in last(values[: MEMORIAL + 1], calendar="US").message


def test_where_weekends_are_empty_a_holiday_may_be_but_no_working_day():
    values = np.round((np.arange(PRESIDENTS + 4) % 7 < 5) * (1000 + noise(PRESIDENTS + 4, 20)))
    values[[KING, PRESIDENTS]] = 0
    assert alarms(values, calendar="US") == []
    values[PRESIDENTS + 1 :] = 0
    assert alarms(values, calendar="US") == [PRESIDENTS + 1, PRESIDENTS + 2, PRESIDENTS + 3]
    assert "began on 2026-02-17" in last(values, calendar="US").message


def test_a_holiday_does_not_end_a_collapse():
    values = weekly(PRESIDENTS + 3)
    values[PRESIDENTS - 4 :] = 60
    assert alarms(values, calendar="US", start=30) == list(range(PRESIDENTS - 4, PRESIDENTS + 3))


@pytest.mark.parametrize(
    ("usual", "spread", "on_holidays", "too_far"),
    [(1000, 20, 1800, 3500), (0.2, 0.004, 0.4, 0.7), (0.98, 0.001, 0.9, 0.6), (-5, 0.1, -8, -20), (42.5, 0.5, 30, 15)],
)
def test_it_learns_what_holidays_do_from_the_first(usual, spread, on_holidays, too_far):
    values = usual + noise(MEMORIAL + 1, spread)
    values[[PRESIDENTS, MEMORIAL]] = on_holidays
    assert alarms(values, calendar="US", start=30) == [PRESIDENTS]
    assert passes(values[:-1], (too_far, 2 * usual - on_holidays)) == [False, False]


def test_it_remembers_the_same_holiday_of_last_year_at_todays_level():
    again, growth = day("2027-02-15"), 1.002 ** np.arange(420)
    values = (1000 + noise(420, 15)) * growth
    values[[PRESIDENTS, again]] *= 3
    assert last(values[: again + 1], calendar="US").passed
    values[PRESIDENTS] /= 3
    assert not last(values[: again + 1], calendar="US").passed


def test_hourly_runs_go_by_the_days_of_the_jobs_zone_and_the_same_hour_of_a_rest_day():
    start = datetime(2026, 1, 22, tzinfo=ZoneInfo("America/Los_Angeles"))
    dates = [start + number * HOUR for number in range(24 * 26)]
    busy = [(1.2 - math.cos(each.hour / 12 * math.pi)) * (1 if each.weekday() < 5 else 0.4) for each in dates]
    values = np.round(2000 * np.array(busy) * (1 + noise(len(dates), 0.02)))
    values[-24:] *= 0.4
    assert alarms(values, dates, start=24 * 25, calendar="US") == []
    assert "on Washington's Birthday" in last(values, dates, calendar="US").message
    assert passes(values[:-12], [values[-24]], dates[:-11]) == [False]  # at noon, what is usual at midnight


def test_weekly_runs_learn_what_a_week_with_a_holiday_does():
    dates = [MONDAY + (6 + 7 * week) * DAY for week in range(50)]
    calendar = parse_calendar("US")
    short = [any(calendar.holiday_on(each.date() - back * DAY) for back in range(7)) for each in dates]
    values = (5000 + noise(50, 50)) * np.where(short, 0.8, 1)
    values[32] *= 0.8
    assert alarms(values, dates, calendar="US") == [32]


def test_monthly_runs_know_no_holidays():
    dates = [datetime(2024 + month // 12, month % 12 + 1, 1, tzinfo=UTC) for month in range(25)]
    values = 1000 + noise(25, 20)
    assert last(values, dates, calendar="US") == last(values, dates)


def test_a_group_of_a_row_or_two_may_rest_on_a_holiday_but_no_larger_one():
    cases = [case([size] * MEMORIAL + [0], groups=16) for size in (2, 40)]
    cases[0].results[::9] = 1
    assert [each.passed for each in anomaly(calendar="US").judge_all(cases)] == [True, False]


def test_groups_have_their_own_rest_days():
    shops, offices = (np.round(1000 * week[np.arange(PRESIDENTS) % 7]) for week in (2 - WEEK, WEEK))
    cases = [case([*history, value], groups=16) for history in (shops, offices) for value in (1600, 400)]
    assert [each.passed for each in anomaly(calendar="US").judge_all(cases)] == [True, False, False, True]


def test_a_verdict_does_not_depend_on_the_rest_of_its_batch():
    check, cases = anomaly(calendar="US", minHistory=3), [troubled_case(seed) for seed in range(120)]
    together = check.judge_all(cases)
    assert together == [check.judge_all([each])[0] for each in cases]
    assert sum("Luther King" in each.message for each in together) > 5


@settings(max_examples=80)
@given(
    st.lists(st.floats(allow_nan=False) | st.integers(0, 5) | st.floats(0, 1), min_size=2, max_size=45),
    st.sampled_from([6 * HOUR, DAY, 3 * DAY, 7 * DAY]),
    st.integers(-2, 2),
)
def test_the_status_agrees_with_the_bounds_for_any_numbers(values, step, offset):
    dates = [MONDAY + (KING + offset) * DAY - back * step for back in reversed(range(len(values)))]
    check = last(values, dates, minHistory=1, calendar="US")
    if check.lower_bound is not None and check.upper_bound is not None:
        assert check.passed == (check.lower_bound <= values[-1] <= check.upper_bound)
    else:
        assert "learning" in check.message or not check.passed


@pytest.mark.parametrize(
    ("today", "step", "counts"),
    [(MEMORIAL, DAY, [112, 410]), (MEMORIAL - 20, DAY, [112]), (MEMORIAL, HOUR, [112, 2100])],
)
def test_it_reads_a_year_back_only_near_a_holiday(today, step, counts):
    asked = []

    class Endless:
        def series(self, job_id, before, reaches):
            asked.append(reaches["m"].count)
            return {"m": [Point(before - back * step, 1) for back in range(asked[-1], 0, -1)]}

        def thresholds(self, job_id, date, check_ids):
            return {}

    read_past(Endless(), "job", MONDAY + today * DAY, [("m", "regular", anomaly(calendar="US"))], [])
    assert asked == counts


def test_a_backfill_a_backtest_and_a_single_run_agree(project, call):  # noqa: F811
    values = np.round(100 + noise(JUNETEENTH + 1, 2))
    values[[PRESIDENTS, JUNETEENTH]] = 200  # only a deeper reading finds the first
    days = [each.date() for each in dates_of(len(values))]
    rows = (f"{each},{shop},{value}\n" for each, value in zip(days, values, strict=True) for shop in "ab")
    project.write("t.csv", "day,shop,sold\n" + "".join(rows))
    project.write(
        "app.conf",
        'appConfig {dateTimeOptions {referenceDateFormat: "yyyy-MM-dd", calendar: US, timeZone: "Asia/Tokyo"},'
        " storage: {dbType: sqlite, url: results.db}}",
    )
    project.write(
        "job.conf",
        """jobConfig {
          jobId: sales
          sources.file: [{id: t, kind: delimited, path: t.csv, header: true, slice: day}]
          metrics.regular.sumNumber: [
            {id: sold, source: t, columns: [sold]}, {id: by_shop, source: t, columns: [sold], groupBy: [shop]}
          ]
          checks.trend.anomaly: [{id: all, metric: sold}, {id: each, metric: by_shop, minRows: 0}]
        }""",
    )

    def output(command, *options):
        return json.loads(call(command, "-a", "app.conf", "-j", "job.conf", *options, "--json", "-").stdout)

    def verdicts(records):
        checks = (each["data"] for each in records if each["entityType"] == "checkResult")
        return [(each["status"], each["message"]) for each in checks]

    filled = verdicts(output("backfill", "-m", "--from", str(days[PRESIDENTS - 7]), "--to", str(days[-1])))
    assert {status for status, _ in filled} == {"Success"}
    assert filled[-2][1].startswith("sold is 400 on Juneteenth")
    assert verdicts(output("run", "-d", str(days[-1]))) == filled[-2:]
    replayed = output("backtest", "--from", str(days[-4]))
    assert sorted((each["status"], each["message"]) for each in replayed if not each.get("group")) == sorted(
        filled[-8:]
    )


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("quality.example.com", "expected an http or https URL"),
        ("javascript:alert(1)", "expected an http or https URL"),
        ("https://example.com:port", "expected an http or https URL"),
        ("https://example.com/a b", "expected an http or https URL"),
        ("https://me:hunter2@example.com", "no login"),
        ("https://example.com/?token=hunter2", "no login, query"),
    ],
)
def test_the_dashboards_url_is_a_plain_one(url, message):
    assert load_settings({"dashboardUrl": "https://example.com/dq/"}, {}).dashboard_url == "https://example.com/dq"
    with pytest.raises(checkmill.ConfigError, match=f"dashboardUrl: .*{message}") as raised:
        load_settings({"dashboardUrl": url}, {})
    assert "hunter2" not in str(raised.value)
