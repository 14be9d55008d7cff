import contextlib
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import checkmill
from checkmill.syntax.dates import date_pattern
from checkmill.syntax.durations import parse_duration
from checkmill.syntax.zones import parse_zone

MOMENT = datetime(2026, 1, 5, 0, 7, 9, 123456, parse_zone("+05:30"))
WHOLE_PATTERNS = ["yyyy-MM-dd'T'HH:mm:ssZ", "EEE, d MMM yyyy h:m:s a XXX", "yyyyDDD kk.mm.ss x", "d/M/y K:mm:ss a z"]


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("yyyy-MM-dd'T'HH:mm:ss.SSSZ", "2026-01-05T00:07:09.123+0530"),
        ("d/M/yy h:mm a", "5/1/26 12:07 AM"),
        ("EEEE, MMMM d 'o''clock' k", "Monday, January 5 o'clock 24"),
        ("yyyy-'Q'Q DDD [XXX] X", "2026-Q1 005 +05:30 +0530"),
        ("SSSSSSSSS", "123456000"),
    ],
)
def test_formatting(pattern, text):
    assert date_pattern(pattern).format(MOMENT) == text


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [("yyyy", "2026", (2026, 1, 1)), ("HH:mm", "10:30", (1970, 1, 1, 10, 30)), ("yyyy Q", "2026 3", (2026, 7, 1))],
)
def test_a_pattern_may_hold_part_of_a_date(pattern, text, expected):
    assert date_pattern(pattern).parse(text, UTC) == datetime(*expected, tzinfo=UTC)


@pytest.mark.parametrize("text", ["2026-02-30", "2026-2-3", "2026-02-03 ", "26-02-03", "２０２６-02-03"])
def test_parsing_is_strict(text):
    with pytest.raises(ValueError, match="is not a date in the pattern yyyy-MM-dd"):
        date_pattern("yyyy-MM-dd").parse(text, UTC)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("YYYY-MM", "the year is yyyy"),
        ("yyyy-ww", "locale"),
        ("HH VV", "with XXX"),
        ("ddTHH", "in quotes"),
        ("%Y", "Java's letters"),
        ("dd'T", "not closed"),
    ],
)
def test_bad_patterns(pattern, message):
    with pytest.raises(ValueError, match=message):
        date_pattern(pattern)


@given(st.datetimes(datetime(1000, 1, 2), datetime(9999, 1, 1)), st.sampled_from(WHOLE_PATTERNS), st.integers(-12, 14))
def test_a_date_survives_a_round_trip(moment, text, hours):
    moment, pattern = moment.replace(tzinfo=parse_zone(f"GMT{hours:+}")), date_pattern(text)
    assert pattern.parse(pattern.format(moment), UTC) == pattern.truncate(moment)


@settings(max_examples=12)
@given(st.datetimes(datetime(1800, 1, 1), datetime(2026, 1, 1)), st.sampled_from(WHOLE_PATTERNS), st.integers(-12, 14))
def test_the_engine_reads_a_date_as_python_does(moment, text, hours):
    """Only dates of the past, since `freshness` leaves out the future."""
    moment = moment.replace(microsecond=0, tzinfo=parse_zone(f"GMT{hours:+}"))
    metric = {"id": "age", "source": "t", "columns": ["at"], "params": {"dateFormat": text}}
    job = {"jobId": "test", "metrics": {"regular": {"freshness": [metric]}}}
    table = pa.table({"at": [date_pattern(text).format(moment)]})
    assert checkmill.run(job, {}, reference_date=moment, sources={"t": table}).metrics["age"].result == 0


@given(st.text("yMdHhaSXZzE'[]-. é(", max_size=10))
def test_any_pattern_is_refused_or_usable(text):
    try:
        pattern = date_pattern(text)
    except ValueError:
        return
    with contextlib.suppress(ValueError):
        assert pattern.parse(pattern.format(MOMENT), UTC).tzinfo is UTC


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("14d", 1_209_600), ("-1 day", -86_400), ("1.5 hrs", 5400), ("2m", 120), ("250 millis", 0.25), ("5µs", 5e-6)],
)
def test_durations(text, seconds):
    assert parse_duration(text).length == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["14", "d", "1 week", "1d 2h", "99999999999999999999d"])
def test_bad_durations(text):
    with pytest.raises(ValueError, match=text):
        parse_duration(text)


@pytest.mark.parametrize(("offset", "expected"), [("-1d", "29 00"), ("-24h", "28 23")])
def test_days_follow_the_calendar_across_daylight_saving(offset, expected):
    monday = datetime(2026, 3, 30, tzinfo=parse_zone("Europe/Berlin"))
    assert date_pattern("dd HH").format(parse_duration(offset).after(monday)) == expected


@pytest.mark.parametrize(
    ("name", "hours"), [("UTC", 0), ("GMT+3", 3), ("gmt-3", -3), ("-03:30", -3.5), ("Asia/Tokyo", 9)]
)
def test_zones(name, hours):
    assert parse_zone(name).utcoffset(datetime(2026, 1, 1)) == timedelta(hours=hours)


@pytest.mark.parametrize("name", ["Europe/Pariss", "../etc/passwd", "", "Europe", "+19:00", "a\0"])
def test_bad_zones(name):
    with pytest.raises(ValueError, match=r"time zone|18 hours"):
        parse_zone(name)
