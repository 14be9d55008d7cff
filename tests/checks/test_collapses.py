"""What the anomaly check makes of outages and lasting changes. A series is spelt as a mark for each verdict."""

import json

import numpy as np
import pytest

from tests.checks.test_anomaly import HOUR, STEADY, dates_of, last, noise, verdicts, weekly
from tests.support.in_process import call  # noqa: F401


def marks(values, start=0, **keys):
    """x failed, ? learning, ^ at a new level, z idle, and . passed."""
    return "".join(
        "x"
        if not each.passed
        else "?"
        if each.is_learning
        else "^"
        if each.is_new_level
        else "z"
        if each.is_idle
        else "."
        for each in verdicts(values, start=start, **keys)
    )


def steady(count, level=1000, seed=0):
    return np.round(level * (1 + noise(count, 0.02, seed)))


def weekdays(count, weekend=0):
    values = steady(count)
    rest = np.arange(count) % 7 >= 5
    values[rest] = np.random.default_rng(0).poisson(weekend, rest.sum())
    return values


SERIES = {
    "steady": steady,
    "constant": lambda count: np.full(count, 3.0),
    "negative": lambda count: -steady(count),
    "share": lambda count: 0.9 + noise(count, 0.01),
    "weekly": weekly,
    "growing": lambda count: weekly(count) * 1.005 ** np.arange(count),
    "noisy": lambda count: 100 + noise(count, 15),
}


@pytest.mark.parametrize("name", SERIES)
@pytest.mark.parametrize(("length", "share"), [(4, 0.08), (30, 0)])
def test_a_collapse_fails_while_it_lasts_and_the_return_passes(name, length, share):
    values = SERIES[name](40 + length + 10)
    values[40 : 40 + length] *= share
    assert marks(values, 40) == "x" * length + "." * 10


@pytest.mark.parametrize("series", [steady, weekly])
def test_a_collapse_may_outlast_the_results_that_are_usually_read(series):
    values = series(165)
    values[20:155] *= 0.03
    assert marks(values, 100) == "x" * 55 + "." * 10


@pytest.mark.parametrize(("weekend", "trickle"), [(0, 0), (1, 40), (30, 0), (30, 40)])
def test_a_weekend_near_0_is_no_collapse_and_does_not_end_one(weekend, trickle):
    values = weekdays(77, weekend)
    values[37:58] = trickle
    assert marks(values, 21) == ".....zz" * 2 + ".." + "x" * 21 + "...zz" + ".....zz" * 2


def test_a_first_weekend_cannot_be_told_from_a_collapse_but_the_second_can():
    assert marks(weekdays(28)) == "?????xx" + ".??????" + ".....zz" * 2


def test_two_empty_weekends_are_a_cycle_and_do_not_widen_the_range():
    assert marks([0, 0, *[100] * 5] * 2 + [0, 0, 100, 100, 100, 900, 60], 14) == "zz...xx"


def test_data_that_is_back_in_the_quiet_of_the_night_ends_a_collapse():
    dates = dates_of(24 * 6, HOUR)
    values = steady(len(dates)) * [1 if 8 <= date.hour < 18 else 0.03 for date in dates]
    values[24 * 4 + 10 : 24 * 4 + 22] = 0
    assert marks(values, 24 * 4 + 8, dates=dates, season="1d")[:26] == ".." + "x" * 12 + "z" * 10 + ".."


@pytest.mark.parametrize("least", [1, 14, 100])
def test_it_is_judged_from_the_third_result_whatever_min_history_is(least):
    assert marks([1000, 1000, *[0] * 20, 1000], 2, minHistory=least) == "x" * 20 + "."


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1000, 0, 0, 0], "????"),
        ([0, 0, 0, 0], "????"),
        ([50_000, 1000, 1000, 990], "????"),
        ([3, 1, 0, 2, 0], "?????"),
        ([1000, 600, 50, 50], "??xx"),
        ([1000, 1000, 100, 100], "????"),
        ([1000, 1000, 0, 300, 0], "??x?x"),
    ],
)
def test_while_it_learns(values, expected):
    assert marks(values) == expected


@pytest.mark.parametrize("name", STEADY)
def test_an_outage_of_any_metric_that_is_not_usually_near_0(name):
    values = STEADY[name](np.random.default_rng(0), 90).astype(float)
    values[70:] = 0
    is_near_0 = name in ("around zero", "rare counts", "small counts", "ratio near 0")
    assert last(values).passed == is_near_0


@pytest.mark.parametrize(
    ("sign", "direction", "expected"),
    [(1, "down", "x" * 12), (1, "up", "." * 12), (-1, "down", "." * 12), (-1, "up", "x" * 12)],
)
def test_direction(sign, direction, expected):
    values = sign * steady(55)
    values[40:52] = 0
    assert marks(values, 40, direction=direction) == expected + "..."


def test_a_count_of_faults_that_was_mended_may_not_come_back():
    assert marks([*steady(30), *[0] * 20, 1000], 30, direction="up") == "." * 20 + "x"


def test_the_end_of_a_month_far_above_the_usual_is_no_collapse():
    values = steady(120)
    values[70:100] *= 30
    assert marks(values, 100) == "xxx^" + "." * 16


@pytest.mark.parametrize("series", [steady, weekly])
@pytest.mark.parametrize("factor", [0.15, 0.7, 5])
def test_a_lasting_change_is_a_new_level_and_a_return_is_none(series, factor):
    values = series(60)
    values[50:] *= factor
    assert marks(values, 48).replace("z", ".") == "..xxx^" + "." * 6
    assert ", a new level, " in last(values[:54]).message
    values[53:] /= factor
    assert marks(values, 48) == "..xxx" + "." * 7


def test_a_new_level_after_a_collapse_a_weekend_or_on_one_weekday():
    assert marks([*steady(40), *[0] * 6, *steady(6, 400)], 40) == "x" * 9 + "^.."
    halved = weekdays(56)
    halved[44:] /= 2
    assert marks(halved, 42) == "..xxxzzxxx^.zz"
    saturdays = weekly(84)
    saturdays[61::7] *= 1.6
    assert marks(saturdays, 61)[::7][:3] == "xx^"


def test_messages():
    values = [*[1000] * 20, 0, 0]
    assert last(values[:-1]).message == "m is 0, a collapse to under a tenth of the usual 1000."
    assert last(values).message == (
        "m is 0, still in its collapse from about 1000, which began on 2026-01-25 and has lasted 2 results."
    )
    assert last([*[1000] * 20, *[500] * 4]).message == (
        "m is 500, a new level, which the check takes for normal from here on: "
        "it expects 500, and before the change 1000."
    )


@pytest.mark.parametrize("storage", ["{dbType: sqlite, url: results.db}", "{dbType: file, url: store}"])
def test_a_collapse_outlasts_the_history_that_is_read(project, call, monkeypatch, storage):  # noqa: F811
    monkeypatch.setattr("checkmill.checks.anomaly.check._USUAL_DEPTH", 12)
    counts = [20] * 6 + [1] * 22 + [20] * 3
    project.write("t.csv", "day\n" + "".join(f"2026-01-{day:02}\n" * count for day, count in enumerate(counts, 1)))
    project.write("app.conf", f'appConfig {{dateTimeOptions.referenceDateFormat: "yyyy-MM-dd", storage: {storage}}}')
    project.write(
        "job.conf",
        """jobConfig {
          jobId: volumes
          sources.file: [{id: t, kind: delimited, path: t.csv, header: true}]
          metrics.regular.rowCount: [{id: rows, source: t, filter: "day = '"${referenceDate}"'"}]
          checks.trend.anomaly: [{id: usual, metric: rows, minHistory: 3, season: none}]
        }""",
    )
    files, expected = ("-a", "app.conf", "-j", "job.conf"), ["Success"] * 6 + ["Failure"] * 22 + ["Success"] * 3
    process = call("backfill", *files, "-m", "--from", "2026-01-01", "--to", "2026-01-31", "--json", "-")
    checks = [each["data"] for each in json.loads(process.stdout) if each["entityType"] == "checkResult"]
    assert [each["status"] for each in checks] == expected
    assert [each.get("isLearning") for each in checks[2:4]] == [True, None]
    assert "6 passed, 3 had checks still learning, 22 had failed checks" in process.stderr

    def replayed(*options):
        return [each["status"] for each in json.loads(call("backtest", *files, *options, "--json", "-").stdout)]

    assert replayed("--from", "2026-01-26") == expected[25:]
    project.edit("job.conf", "id: usual", "id: never_run")
    assert replayed() == expected
    assert "would fail on 22 of 31 dates, and is still learning on 3" in call("backtest", *files).stdout
