"""Charts, time axes and changes of configuration."""

import json
import math
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkmill.job.loading import load_settings
from checkmill.report.changes import config_changes
from checkmill.report.charts import HEIGHT, Chart, Reading, Scale, sparkline
from checkmill.report.dates import date_key, parse_key
from checkmill.report.findings import reading
from checkmill.report.runs import RunView, as_list
from checkmill.report.timeline import Timeline
from tests.storage.sets import day, make_set


def days(*numbers):
    return Timeline([day(number) for number in numbers], UTC)


def test_a_missed_run_leaves_a_gap_unless_there_is_no_schedule():
    assert days(1, 2, 3, 6, 7).slots == [0, 1, 2, 5, 6]
    assert days(1, 32, 60, 91).slots == [0, 1, 2, 3]
    assert days(1, 2, 3, 4, 900, 901).slots == [0, 1, 2, 3, 17, 18]
    assert days(1, 2, 3, 4, 50, 100, 150).slots == list(range(7))


@pytest.mark.parametrize(("band", "shown"), [((8, 20), (8, 10)), ((15, 20), (15, 20))])
def test_bands_that_do_not_overlap_give_way_to_that_of_the_failed_check(band, shown):
    checks = [
        {"check_id": name, "status": status, "is_critical": False, "lower_bound": lower, "upper_bound": upper}
        for name, status, lower, upper in (("a", "Success", 0, 10), ("b", "Failure", *band))
    ]
    assert reading(5, checks) == Reading(5, *shown, "failed")


def test_narrow_cells_merge_but_not_over_a_gap():
    timeline = days(*range(1, 101), *range(103, 203))
    assert timeline.cells(["passed"] * 150 + ["failed", None] + ["passed"] * 48) == {
        "passed": "M0 0h100v1H0zM102 0h50v1H102zM154 0h48v1H154z",
        "failed": "M152 0h1v1H152z",
    }


def test_axes_have_round_labels():
    assert [text for _, text in days(*range(20, 200)).ticks] == ["Feb", "Mar", "Apr", "May", "Jun", "Jul"]
    assert [text for _, text in days(1, 2, 3).ticks] == ["1 Jan", "2 Jan", "3 Jan"]
    assert [text for _, text in Scale([0, 0.57]).ticks] == ["0", "0.2", "0.4"]
    assert [text for _, text in Scale([1e6, 3e6]).ticks] == ["1M", "1.5M", "2M", "2.5M", "3M"]
    assert [text for _, text in Scale([336776, 336776]).ticks] == ["320k", "340k", "360k"]


def test_a_chart_draws_the_band_the_line_and_the_failures():
    readings = [
        Reading(0, 0, 5, "passed"),
        Reading(10, 0, 5, "failed"),
        Reading(math.nan, verdict="error"),
        None,
        Reading(math.inf),
    ]
    chart = Chart(days(1, 2, 3, 4, 5), readings)
    assert chart.line == "M0 940 1 60h0M4 0h0"
    assert chart.band[1] == "M0 500V500h2M0 940V940h2"
    assert [(verdict, top) for verdict, _, top in chart.dots] == [
        ("passed", "94.0%"),
        ("failed", "6.0%"),
        ("error", "100.0%"),
        ("passed", "0.0%"),
    ]
    assert chart.points[:5] == ["0 0 5", "10 0 5 failed", "NaN   error", None, "Infinity"]


@given(st.lists(st.builds(Reading, st.floats(), *[st.none() | st.floats(allow_nan=False)] * 2), min_size=1, max_size=6))
def test_any_numbers_can_be_drawn(readings):
    chart = Chart(days(*range(len(readings))), readings)
    drawn = " ".join([chart.line, *chart.band, sparkline([each.value for each in readings])])
    assert re.fullmatch(r"[MVHhz0-9. ]*", drawn)
    heights = [chart.scale(value) for value in sorted(each.value for each in readings if not math.isnan(each.value))]
    assert heights == sorted(heights, reverse=True) and all(0 <= height <= HEIGHT for height in heights)
    assert 1 <= len({text for _, text in chart.scale.ticks}) == len(chart.scale.ticks) <= 8


def test_a_long_sparkline_keeps_a_lone_spike():
    path = sparkline([1.0] * 500 + [9.0] + [1.0] * 500)
    assert " 50 6 " in path and len(path) < 1000


@given(st.integers(0, 4 * 3600).map(lambda seconds: seconds * 1000) | st.integers(0, 10**11))
def test_a_dates_key_names_it_alone(milliseconds):
    zone = ZoneInfo("America/Havana")  # which has midnight twice
    moment = datetime(2026, 11, 1, 3, tzinfo=UTC) + timedelta(milliseconds=milliseconds)
    assert parse_key(date_key(moment, zone), zone) == moment


@pytest.mark.parametrize("stored", ['["a","b"]', "[a,b]", "[a, b]", ("a", "b")])
def test_lists_are_read_in_every_stored_form(stored):
    assert (as_list(stored), as_list("a"), as_list("[]"), as_list(None)) == (["a", "b"], ["a"], [], [])


def changes(*configs, **settings):
    """Of runs from 30 January."""
    sets = [make_set(day(30 + n), {"job_state": [{"config": json.dumps(each)}]}) for n, each in enumerate(configs)]
    found = config_changes(list(map(RunView.from_store, sets)), load_settings(settings, {}))
    return {date.day: differences for date, differences in found.items()}


def test_dates_and_fresh_encryption_are_no_change():
    variables = [
        {"name": "d", "format": "d"},
        {"name": "m", "format": "M"},
        {"name": "before", "format": "MMM dd", "offset": "-1d"},
    ]

    def config(month, date, before, sealed):
        paths = [f"in/{date}.{month:02}.2026/1{date}1", f"ds=2026-{month:02}-{date:02}", f"month = {month}", before]
        return {"dateVariables": variables, "paths": paths, "key": f"enc:v1:{sealed}", "pin": sealed}

    configs = [config(1, 30, "Jan 29", "AA"), config(1, 31, "Jan 30", "BB"), config(2, 1, "Jan 31", "CC")]
    settings = {
        "dateTimeOptions": {"referenceDateFormat": "d.MM.yyyy"},
        "encryption": {"secret": "s" * 32, "keyFields": ["pin"]},
    }
    assert changes(*configs, **settings) == {}
    configs[2]["paths"][2] = "month = 3"
    assert changes(*configs, **settings) == {1: ['paths[2]: "month = 1" → "month = 3"']}


def test_a_change_is_named_by_its_entry_and_shows_no_secret():
    old = {
        "checks": [{"id": "a", "threshold": 30}, {"id": "b"}],
        "columns": ["x"],
        "password": "old",
        "url": "db://u:old@one",
    }
    new = {
        "checks": [{"id": "c"}, {"id": "a", "threshold": 31}],
        "columns": ["x", "y"],
        "password": "new",
        "url": "db://u:new@two",
    }
    assert changes(old, new, new, "not an object") == {
        31: [
            "checks[a].threshold: 30 → 31",
            "checks[b] was removed",
            "checks[c] was added",
            'columns: ["x"] → ["x","y"]',
            'url: "db://u:***@one" → "db://u:***@two"',
        ],
        2: [f"{key} was removed" for key in new],
    }
