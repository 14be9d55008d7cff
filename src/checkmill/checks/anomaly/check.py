"""The `anomaly` check: its keys, the history that it reads, and its verdict."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from checkmill.calendars import OnCalendar
from checkmill.checks.anomaly.occasions import occasion_on
from checkmill.checks.anomaly.steps import DAY, WEEK, usual_step
from checkmill.checks.base import Evidence, TrendCheck
from checkmill.checks.marks import past_incidents
from checkmill.feedback import Mark
from checkmill.metrics.composed import value_of
from checkmill.metrics.past import LearningError
from checkmill.metrics.trends import NumberMetricRef
from checkmill.model import one_of, parsed_by
from checkmill.results import CheckResult, MetricResult, sources_beneath
from checkmill.syntax.durations import Duration, parse_duration
from checkmill.syntax.formulas import UndefinedError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from checkmill.checks.anomaly.arrays import Floats

_DEVIATIONS = {"low": 6.0, "medium": 4.0, "high": 2.75}
"""Half the width of the range, in standard deviations of the forecast's past errors."""
_USUAL_DEPTH = 112
_CYCLES_READ = 6
_GREATEST_DEPTH = 2100
_DEEPER = 4
_YEAR_AND_MORE = 410 * DAY
"""A holiday such as Easter moves by weeks, and the days before it tell the level of its time."""
_FEWEST_ROWS = 30
"""Of a group. A share or a statistic of fewer is mostly noise."""

Season = Literal["auto", "none"] | Duration


def _parse_season(text: str) -> Season:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else "none"
    try:
        season = parse_duration(text)
    except ValueError:
        raise ValueError(f"'{text}' is not auto, none or a duration such as 7d") from None
    if season.length < timedelta(milliseconds=1):
        raise ValueError("a season must be at least a millisecond long")
    return season


def step_of(dates: Sequence[datetime]) -> float:
    return usual_step([date.timestamp() for date in dates[-_USUAL_DEPTH:]])


@dataclass(frozen=True, slots=True)
class Case:
    """One result to judge, with the history of its series."""

    metric: MetricResult
    date: datetime
    """In the job's zone."""
    dates: Sequence[datetime]
    """Of the earlier runs, oldest first. Cases that share one object share the work on it."""
    results: "Floats"
    """One for each of `dates`, and NaN where the series has none."""
    rows: "NDArray[np.int64] | None" = None
    """For a group: the `group_rows` of each result."""
    threshold: float | None = None
    """The `compared_threshold` that the check gave this series in the last of those runs."""
    groups: int = 1
    """How many groups the check judges on this date."""
    marks: tuple[Mark, ...] = ()


class Anomaly(TrendCheck, OnCalendar):
    name = "anomaly"
    metric: NumberMetricRef
    sensitivity: Annotated[str, one_of(*_DEVIATIONS)] = "medium"
    direction: Annotated[str, one_of("both", "up", "down")] = "both"
    season: Annotated[Season, parsed_by(_parse_season)] = "auto"
    min_history: int = Field(14, ge=1, le=_GREATEST_DEPTH)

    def reach(self, reference_date: datetime) -> tuple[int, datetime | None]:
        return self._first_depth, None

    def fewest_rows(self, base: MetricResult) -> int:
        if self.min_rows is not None:
            return self.min_rows
        return 0 if base.metric_name == "ROW_COUNT" else _FEWEST_ROWS

    def runs_needed(
        self, dates: Sequence[datetime], results: "Sequence[float] | Floats", threshold: float | None
    ) -> int:
        return max(self.runs_to_learn_from(dates, results, threshold), self.runs_for_holidays(dates))

    def runs_to_learn_from(
        self, dates: Sequence[datetime], results: "Sequence[float] | Floats", threshold: float | None
    ) -> int:
        """Results under the `threshold` of a long collapse do not count, so the check still sees the time before."""
        wanted = self._usual_depth(dates)
        if not threshold:
            return wanted
        sound = [index for index, result in enumerate(results) if float(result) / threshold >= 1]
        return len(dates) - sound[-wanted] if len(sound) >= wanted else _DEEPER * max(len(dates), wanted)

    def runs_for_holidays(self, dates: Sequence[datetime]) -> int:
        """A year's, but only when the next run may be around a holiday."""
        if not self.calendar or len(dates) < 2:
            return 0
        step, latest = step_of(dates), dates[-1].astimezone(UTC).date()
        # The job's zone may be a day off, and the job may not run at weekends.
        days = (latest + timedelta(each) for each in range(-1, max(round(step / DAY), 2) + 2))
        if step > WEEK or not any(occasion_on(self.calendar, day, step) for day in days):
            return 0
        return min(round(_YEAR_AND_MORE / step), _GREATEST_DEPTH)

    def runs_for_marks(self, marks: Sequence[Mark], dates: Sequence[datetime], needed: int) -> int:
        """What `needed` runs become: incidents do not count, and a date that is marked as normal stays in sight."""
        needed = past_incidents(marks, dates, needed)
        if not dates:
            return needed
        oldest = dates[-1].timestamp() - _GREATEST_DEPTH * step_of(dates)
        if firsts := [mark.first for mark in marks if mark.kind == "normal" and mark.last.timestamp() > oldest]:
            before = bisect_left(dates, min(firsts))
            wanted = len(dates) - before + self._usual_depth(dates) // 2 if before else 2 * len(dates)
            return max(needed, min(wanted, _GREATEST_DEPTH))
        return needed

    def judge(self, evidence: Evidence) -> CheckResult:
        return self.judge_each([evidence])[0]

    def judge_each(self, cases: Sequence[Evidence]) -> list[CheckResult]:
        found = [self._case_of(evidence) for evidence in cases]
        results = iter(self.judge_all([each for each in found if isinstance(each, Case)]))
        return [next(results) if isinstance(each, Case) else each for each in found]

    def judge_all(self, cases: Sequence[Case]) -> list[CheckResult]:
        """A verdict on each case, which does not depend on the others. Many at once take far less time."""
        from checkmill.checks.anomaly.judging import judge_cases

        numbers = [case for case in cases if not math.isnan(case.metric.result)]
        judgements = iter(judge_cases(self, numbers, _DEVIATIONS[self.sensitivity], _USUAL_DEPTH // 4))
        results = []
        for case in cases:
            try:
                value_of(case.metric)
            except UndefinedError as undefined:
                results.append(self.unjudged(case.metric, undefined))
            else:
                results.append(self._result_for(case.metric, **vars(next(judgements))))
        return results

    def unjudged(self, metric: MetricResult, cause: UndefinedError) -> CheckResult:
        return self._result_for(metric, None, f"Expected {self.metric} to be in its usual range, but {cause}")

    def _case_of(self, evidence: Evidence) -> Case | CheckResult:
        """The verdict, if there is nothing to judge."""
        import numpy as np

        metric, past, date = evidence.metrics[self.metric], evidence.past, evidence.past.reference_date
        marks = past.feedback.marks_of(self.id, metric.group)
        try:
            value_of(metric)
            if not metric.group:
                points = past.results(self.metric)
                dates, results = [each.reference_date for each in points], [each.result for each in points]
                return Case(metric, date, dates, np.array(results, float), None, past.thresholds.get(self.id), 1, marks)
            series = past.groups(self.metric)
        except LearningError as learning:
            return self._learning(evidence, learning)
        except UndefinedError as undefined:
            return self.unjudged(metric, undefined)
        if (place := series.places.get(metric.group)) is None:
            return Case(metric, date, (), np.empty(0), np.empty(0, np.int64), None, evidence.groups, marks)
        threshold = past.group_thresholds.get(self.id, {}).get(metric.group)
        return Case(
            metric, date, series.dates, series.results[place], series.rows[place], threshold, evidence.groups, marks
        )

    def _result_for(self, metric: MetricResult, passed: bool | None, message: str, **fields: Any) -> CheckResult:
        return self._result(
            passed, message, source_id=sources_beneath([metric]), base_metric=self.metric, group=metric.group, **fields
        )

    def _usual_depth(self, dates: Sequence[datetime]) -> int:
        """Frequent runs need more results to cover a few cycles."""
        if self.season == "none" or len(dates) < 2:
            return self._first_depth
        cycle = self.season.length.total_seconds() if isinstance(self.season, Duration) else WEEK
        return max(self._first_depth, min(round(_CYCLES_READ * cycle / step_of(dates)), _GREATEST_DEPTH))

    @property
    def _first_depth(self) -> int:
        # With room for infinite results, which are left out.
        return max(_USUAL_DEPTH, 2 * self.min_history)
