"""What marks do to the checks that learn from history. Series start on Monday, 5 January 2026."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkmill.checks.base import Evidence
from checkmill.checks.trend import AverageBoundFull, TopNRank
from checkmill.feedback import Feedback, Mark
from checkmill.groups import WHOLE, Group
from checkmill.history import GroupSeries, Point
from checkmill.metrics.past import Past, read_past
from checkmill.model import Scope
from checkmill.results import MetricResult
from tests.checks.test_anomaly import DAY, HOUR, MONDAY, anomaly, dates_of, noise, weekly
from tests.checks.test_anomaly_groups import troubled_case
from tests.checks.test_holidays import MEMORIAL, PRESIDENTS
from tests.support.in_process import call  # noqa: F401
from tests.test_docs import examples


def mark(kind, first, last=None, group=WHOLE, step=DAY):
    dates = {"first": MONDAY + first * step, "last": MONDAY + (last or first) * step}
    return Mark(check_id="c", kind=kind, group=group, who="me", when=MONDAY, why="", **dates)


def normal(*period, **keys):
    return mark("normal", *period, **keys)


def incident(*period, **keys):
    return mark("incident", *period, **keys)


def made_on(one, dates, values, group=WHOLE):
    """The mark as the command leaves it, if these were stored."""
    own = {
        date.isoformat(): {group.key: float(value)}
        for date, value in zip(dates, values, strict=True)
        if one.first <= date <= one.last and math.isfinite(value)
    }
    return replace(one, accepted=own) if one.kind == "normal" and not one.accepted else one


def was(number, value):
    return made_on(normal(number), [MONDAY + number * DAY], [value])


def verdicts(values, marks, start, check=None, step=DAY):
    dates = dates_of(len(values), step)
    feedback = Feedback(marks=tuple(made_on(each, dates, values) for each in marks))
    points = [Point(date, float(value)) for date, value in zip(dates, values, strict=True)]

    def evidence(index):
        record = MetricResult(kind="regular", metric_id="m", metric_name="M", result=points[index].result)
        return Evidence({"m": record}, [], Past(dates[index], {"m": points[:index]}, feedback=feedback))

    return (check or anomaly()).judge_each([evidence(each) for each in range(start % len(values), len(values))])


def alarms(values, *marks, start=30, **keys):
    return [index for index, each in enumerate(verdicts(values, marks, start, **keys), start) if not each.passed]


def last(values, *marks, **keys):
    return verdicts(values, marks, -1, **keys)[0]


def passes(history, values, *marks, **keys):
    return [last([*history, value], *marks, **keys).passed for value in values]


def average_bound(**keys):
    keys = {"id": "c", "metric": "m", "rule": "record", "windowSize": "3", "threshold": 0.2, **keys}
    return AverageBoundFull.model_validate(keys, context=Scope({"metric": {"m": "rowCount"}}))


def steady(count):
    return np.round(1000 + noise(count, 20))


@pytest.mark.parametrize("factor", [0, 0.5, 0.8, 30])
def test_an_incident_fails_while_it_lasts_and_the_return_passes(factor):
    values = weekly(100)
    values[40:80] *= factor
    found = verdicts(values, [incident(40, 79)], 30)
    assert [index for index, each in enumerate(found, 30) if not each.passed] == list(range(40, 80))
    assert not any(each.is_new_level for each in found)


@settings(max_examples=25)
@given(st.lists(st.floats(0, 1e9), min_size=12, max_size=12))
def test_nothing_in_an_incident_moves_a_later_range(values):
    clean, troubled = weekly(60), weekly(60)
    troubled[40:52] = values
    assert last(troubled, incident(40, 51)) == last(clean, incident(40, 51))


def test_an_incident_that_is_marked_late_is_no_new_level_either():
    values = steady(50)
    values[40:] /= 2
    assert alarms(values) == [40, 41, 42]
    assert alarms(values, incident(43, 60)) == list(range(40, 50))


def test_an_ordinary_result_in_an_incident_passes():
    assert alarms(weekly(60), incident(40, 50)) == []


def test_the_later_of_two_marks_counts():
    values = [*steady(40), 2000]
    assert [last(values, *marks).passed for marks in ([incident(35, 45), normal(40)], [normal(40), incident(40)])] == [
        True,
        False,
    ]


def test_a_date_that_is_marked_as_normal_passes_and_says_why():
    found = last([*steady(40), 2000], normal(40))
    assert found.passed and found.lower_bound < 2000 < found.upper_bound
    assert found.message.startswith("m is 2000, as on 2026-02-14, which is marked as normal; otherwise expected 9")
    assert last([1000] * 5 + [0], normal(5)).message.endswith("usual 1000, but the date is marked as normal.")


@pytest.mark.parametrize("check", [anomaly(), anomaly(direction="down"), average_bound()])
@pytest.mark.parametrize(("marked", "near", "far"), [(500, 510, 0), (500, 490, 200), (50, 51, 0)])
def test_a_rerun_passes_only_near_the_value_that_was_marked(check, marked, near, far):
    found = passes(steady(40), (marked, near, 1000, far, -math.inf), was(40, marked), check=check)
    assert found == [True, True, True, False, False]


def test_a_rerun_that_fails_says_what_was_marked():
    assert last([*steady(40), 0], was(40, 2000)).message.endswith("; the date was marked as normal when it had 2000.")


@pytest.mark.parametrize("check", [anomaly(), average_bound(windowSize="30")])
def test_what_a_rerun_stored_on_a_marked_date_is_not_accepted(check):
    values = steady(60)
    values[[40, 41, 50]] = 0
    values[55] = 2000
    assert alarms(values, was(40, 2000), check=check) == [40, 41, 50]


def test_a_mark_accepts_nothing_of_dates_that_had_no_result():
    one = made_on(normal(40, 50), dates_of(41), [*steady(40), 2000])
    assert alarms([*steady(40), 2000, 2000, 0], one) == [42]


def test_an_accepted_spike_may_come_again_and_the_usual_range_stays():
    values = steady(70)
    values[40] = 2000
    assert passes(values, (2000, 1800, 2200, 1000), normal(40)) == [True] * 4
    assert passes(values, (3000, 1300, 500, 0), normal(40)) == [False] * 4
    assert last(values, normal(40)) == last(values)
    assert last([*values, 2100], normal(40)).message.startswith(
        "m is 2100, as on 2026-02-14, which is marked as normal; otherwise expected 8"
    )


def test_a_monthly_event_is_accepted_for_good_and_grows_with_the_series():
    values = steady(300) * 1.003 ** np.arange(300)
    values[40::30] *= 2
    assert alarms(values, normal(40)) == []
    assert alarms(values, normal(70), start=35) == [40]


def test_a_weekly_event_is_accepted_at_once_and_then_becomes_the_cycle():
    values = weekly(110)
    values[46::7] *= 1.6
    assert alarms(values, normal(46)) == []
    assert passes(values[:107], [1520], normal(46)) == [False]  # on a Wednesday


@pytest.mark.parametrize("factor", [0.5, 2])
@pytest.mark.parametrize("first", [42, 46, 48])
def test_a_new_level_is_accepted_at_once_but_no_second_step(factor, first):
    values = weekly(100)
    values[first:] *= factor
    values[80] *= factor
    found = verdicts(values, [normal(first)], 30)
    assert [index for index, each in enumerate(found, 30) if not each.passed] == [80]
    assert found[first + 1 - 30].is_new_level


def test_a_mark_on_ordinary_results_accepts_nothing_else():
    assert passes(weekly(58), [400, 550], normal(40, 50)) == [False, False]


def test_fewer_faults_than_were_accepted_pass():
    assert passes([0] * 20 + [9] + [0] * 10, (9, 3, 11, 30), normal(20)) == [True, True, True, False]
    assert passes([1] * 20 + [0.9] + [1] * 10, (0.9, 0.97, 0.5), normal(20)) == [True, True, False]


@pytest.mark.parametrize("share", [0, 0.05])
@pytest.mark.parametrize("marked", [40, 44, 70])
def test_a_collapse_is_accepted_from_its_mark_on(share, marked):
    values = weekly(100)
    values[40:] = np.round(values[40:] * share)
    assert alarms(values, normal(marked)) == list(range(40, marked))


def test_the_check_goes_on_watching_an_accepted_collapse():
    values = [*steady(40), *np.round(50 + noise(30, 3))]
    assert passes(values[:43], (50, 1000, 0, 400, 5000), normal(40)) == [True, True, False, False, False]
    assert passes(values, (50, 1000, 0, 90), normal(40)) == [True, False, False, False]
    assert (
        last(values[:43], normal(40)).message
        == "m is 52, a new level, since its collapse is marked as normal on 2026-02-14."
    )


@pytest.mark.parametrize("count", [1, 5, 20])
def test_a_second_collapse_never_becomes_the_accepted_one(count):
    values = [*steady(40), *[50] * count, *[0] * 20]
    assert alarms(values, normal(40)) == list(range(40 + count, len(values)))
    assert alarms(values, normal(40), normal(41 + count)) == [40 + count]


def test_a_collapse_is_accepted_while_the_check_is_learning():
    assert alarms([1000] * 5 + [0] * 25, normal(6), start=1) == [5]


def test_an_accepted_empty_day_excuses_another_but_no_longer_outage():
    values = steady(80)
    values[[40, 55, 70, 71, 72]] = 0
    assert alarms(values, normal(40)) == [71, 72]


def test_an_accepted_empty_sunday_excuses_no_empty_working_day():
    values = weekly(70)
    values[[41, 55, 58]] = 0
    assert alarms(values, normal(41)) == [58]
    assert last(values[:56], normal(41)).is_idle


@pytest.mark.parametrize("marked", [(40,), (40, 49)])
def test_a_long_collapse_that_was_accepted_and_has_ended_excuses_no_other(marked):
    values = steady(80)
    values[[*range(40, 50), 70]] = 0
    assert alarms(values, normal(*marked)) == [70]


def test_an_accepted_drop_excuses_no_collapse():
    values = steady(60)
    values[40] = 150
    assert passes(values, (150, 20, 0), normal(40)) == [True, False, False]


def test_an_empty_holiday_that_is_marked_as_normal_excuses_only_holidays():
    values = weekly(MEMORIAL + 3)
    values[[PRESIDENTS, PRESIDENTS + 1, 100, MEMORIAL]] = 0
    assert alarms(values, normal(PRESIDENTS), check=anomaly(calendar="US")) == [PRESIDENTS + 1, 100]


def test_a_holiday_that_is_marked_as_an_incident_teaches_nothing():
    values, check = steady(MEMORIAL + 1), anomaly(calendar="US")
    values[[PRESIDENTS, MEMORIAL]] = 2000
    assert [last(values, *marks, check=check).passed for marks in ([], [incident(PRESIDENTS)])] == [True, False]


def test_in_a_daily_cycle_a_mark_holds_for_its_time_of_day():
    values = np.resize([100] * 8 + [1000] * 12 + [100] * 4, 24 * 9) * (1 + noise(24 * 9, 0.02))
    values[[24 * 5 + 3, 24 * 7 + 3, 24 * 8 + 5]] = 500
    assert alarms(values, normal(24 * 5 + 3, step=HOUR), start=24 * 5, step=HOUR) == [24 * 8 + 5]


def test_a_verdict_does_not_depend_on_the_rest_of_its_batch_and_agrees_with_its_bounds():
    def marked(seed):
        one, random = troubled_case(seed), np.random.default_rng(seed)
        dates = [*one.dates, one.date]
        periods = [sorted(random.integers(len(dates), size=2)) for _ in range(random.integers(4))]
        kinds = random.choice(["normal", "normal", "incident"], len(periods))
        marks = (
            replace(mark(str(kind), 0), first=dates[a], last=dates[min(b, a + 9)])
            for kind, (a, b) in zip(kinds, periods, strict=True)
        )
        values = [*one.results, one.metric.result]
        return replace(one, marks=tuple(made_on(each, dates, values, one.metric.group) for each in marks))

    check, cases = anomaly(calendar="US", minHistory=5), [marked(seed) for seed in range(200)]
    together = check.judge_all(cases)
    assert together == [check.judge_all([each])[0] for each in cases]
    for one, found in zip(cases, together, strict=True):
        if found.lower_bound is not None and found.upper_bound is not None:
            assert found.passed == (found.lower_bound <= one.metric.result <= found.upper_bound)


@pytest.mark.parametrize(("keys", "count"), [({}, "3"), ({"rule": "datetime", "windowSize": "3d"}, "1")])
def test_an_average_leaves_incidents_out(keys, count):
    found = last([100, 100, 100, 0, 0, 100], incident(3, 4), check=average_bound(**keys))
    assert found.message.startswith(f"m is 100; expected 80 to 120, given a mean of 100 over {count} earlier result")


def test_an_average_accepts_what_is_marked_as_normal_while_that_is_in_its_window():
    values = [100, 100, 100, 0, 0, 0, 0, 0, 50]
    assert alarms(values, start=3, check=average_bound()) == [3, 4, 5, 8]
    assert alarms(values, normal(3), start=3, check=average_bound()) == [8]
    assert last(values[:5], normal(3), check=average_bound()).message.endswith(
        "but it is as on 2026-01-08, which is marked as normal."
    )


@pytest.mark.parametrize("check", [anomaly(minHistory=3), average_bound()])
def test_a_mark_holds_for_its_group_or_for_all(check):
    groups, dates = [Group([("g", "a")]), Group([("g", "b")])], dates_of(9)
    results = np.array([[100.0] * 4 + [300] * 4] * 2)
    series = GroupSeries(dates[:-1], groups, results, results.astype(np.int64))

    def passed(one):
        past = Past(dates[-1], group_series={"m": series}, feedback=Feedback(marks=(one,)))
        record = MetricResult(kind="regular", metric_id="m", metric_name="ROW_COUNT", result=300, group_rows=300)
        cases = [Evidence({"m": replace(record, group=each)}, [], past, each, 2) for each in groups]
        return [each.passed for each in check.judge_each(cases)]

    assert passed(incident(4, 7, group=groups[0])) == [False, True]
    assert passed(incident(4, 7)) == [False, False]


@pytest.mark.parametrize(
    ("check", "marks", "count"),
    [
        (anomaly(), [incident(2800, 2999)], 312),
        (anomaly(), [incident(100, 200), normal(300)], 112),
        (anomaly(), [normal(2700)], 448),
        (anomaly(), [normal(1000)], 2100),
        (average_bound(), [incident(2990, 2998), normal(2700)], 12),
    ],
)
def test_it_reads_back_past_incidents_and_to_normal_dates_within_bounds(check, marks, count):
    class Endless:
        def series(self, job_id, before, reaches):
            return {"m": [Point(before - back * DAY, 1) for back in range(reaches["m"].count, 0, -1)]}

        def thresholds(self, job_id, date, check_ids):
            return {}

    windows, feedback = [("m", "regular", check)], Feedback(marks=tuple(marks))
    assert len(read_past(Endless(), "job", MONDAY + 3000 * DAY, windows, [], None, feedback).results("m")) == count


def test_a_change_of_ranks_passes_again_only_with_the_values_that_were_marked():
    keys = {"id": "c", "metric": "m", "targetNumber": 1, "threshold": 0}
    check = TopNRank.model_validate(keys, context=Scope({"metric": {"m": "topN"}}))
    record = MetricResult(kind="regular", metric_id="m", metric_name="TOP_N_1", result=1, additional_result="new")
    marks = [replace(normal(0), accepted={MONDAY.isoformat(): {"": json.dumps([top])}}) for top in ("other", "new")]
    pasts = (Past(MONDAY, ranks={"m": ["old"]}, feedback=Feedback(marks=(each,))) for each in marks)
    assert [check.judge(Evidence({"m": record}, [record], past)).passed for past in pasts] == [False, True]


def test_the_command_accepts_a_collapse_in_runs_backfills_and_backtests(project, call):  # noqa: F811
    counts = [200] * 16 + [10] * 6
    project.write("t.csv", "day\n" + "".join(f"2026-01-{day:02}\n" * count for day, count in enumerate(counts, 1)))
    project.write(
        "app.conf",
        'appConfig {dateTimeOptions.referenceDateFormat: "yyyy-MM-dd", storage: {dbType: sqlite, url: results.db}}',
    )
    project.write(
        "job.conf",
        """jobConfig {
          jobId: volumes
          sources.file: [{id: t, kind: delimited, path: t.csv, header: true, slice: day}]
          metrics.regular.rowCount: [{id: rows, source: t}]
          checks.trend.anomaly: [{id: usual_volume, metric: rows}]
        }""",
    )

    def failed(command, *options):
        records = json.loads(call(command, "-a", "app.conf", "-j", "job.conf", *options, "--json", "-").stdout)
        return [each["referenceDate"][-2:] for each in records if each.get("data", each).get("status") == "Failure"]

    assert failed("backfill", "-m", "--from", "2026-01-01", "--to", "2026-01-19") == ["17", "18", "19"]
    for line in examples("docs/anomaly.md", "sh")[0].splitlines():  # the 19th is normal
        assert call(*line.split()[1:], "-a", "app.conf").returncode == 0
    assert failed("run", "-d", "2026-01-20") == []
    assert failed("backfill", "--from", "2026-01-21", "--to", "2026-01-22") == []
    assert failed("backtest") == ["17", "18"]
