"""Checks of a metric against its own history."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from checkmill.checks.anomaly.check import Anomaly
from checkmill.checks.base import Evidence, TrendCheck
from checkmill.checks.marks import MARKED_AS_NORMAL, accepted_results, is_marked, past_incidents
from checkmill.feedback import Mark, accepted_values
from checkmill.history import GroupSeries, Point
from checkmill.metrics.composed import value_of
from checkmill.metrics.past import LearningError, Past, Window
from checkmill.metrics.trends import NumberMetricRef, mean
from checkmill.model import scope_of
from checkmill.results import CheckResult, MetricResult, Status, storable
from checkmill.secrets import MASK
from checkmill.syntax.formulas import UndefinedError
from checkmill.wording import counted, show_number

Threshold = Annotated[float, Field(ge=0)]
Bounds = tuple[float | None, float | None]


class AverageBound(TrendCheck, Window):
    metric: NumberMetricRef

    @property
    def margins(self) -> tuple[float | None, float | None]:
        """The shares of the mean by which the value may be below and above it."""
        raise NotImplementedError

    @property
    def stored_threshold(self) -> float | None:
        return None

    def judge(self, evidence: Evidence) -> CheckResult:
        metric = evidence.metrics[self.metric]
        expectation, lower, upper = f"{self.metric} to be near its average", None, None
        marks = evidence.past.feedback.marks_of(self.id, evidence.group)
        passed: bool | None
        try:
            try:
                points = self._points(metric, evidence.past, marks)
                average = mean([each.result for each in points])
                lower, upper = self._around(average)
                expectation = _limits(metric, lower, upper)
                expectation += f", given a mean of {metric.show(average)} over {counted(len(points), 'earlier result')}"
            finally:
                value = value_of(metric)  # its NaN is the first thing to tell
        except LearningError as learning:
            return self._learning(evidence, learning)
        except UndefinedError as undefined:
            passed, message = None, f"Expected {expectation}, but {undefined}"
        else:
            passed, date = _holds(lower, upper, value), evidence.past.reference_date
            message = f"{metric.statement(*(end for end in (lower, upper) if end is not None))}; expected {expectation}"
            if not passed and (like := self._accepted(metric, points, (lower, upper), marks, date)):
                passed, (lower, upper) = True, self._around(like.result)
                when = like.reference_date.astimezone(date.tzinfo).date()
                as_then = f"but it is as on {when}, which is marked as normal"
                message += f", {MARKED_AS_NORMAL if like.reference_date == date else as_then}"
        return self._verdict(
            evidence, passed, message, lower_bound=lower, upper_bound=upper, compared_threshold=self.stored_threshold
        )

    def runs_for_marks(self, marks: Sequence[Mark], dates: Sequence[datetime], needed: int) -> int:
        """A window of so many results reaches back past incidents."""
        if isinstance(self.window_size, int) and isinstance(self.window_offset, int):
            return past_incidents(marks, dates, self.window_size + self.window_offset)
        return needed

    def _points(self, metric: MetricResult, past: Past, marks: Sequence[Mark]) -> Sequence[Point]:
        """Those of the window, as if the runs that are marked as incidents had never been."""
        if any(mark.kind == "incident" for mark in marks):
            past = _without_incidents(past, metric, marks)
        points = past.window(self.metric, self, group=metric.group)
        if not all(math.isfinite(each.result) for each in points):
            raise UndefinedError(f"an earlier result of {self.metric} is infinite")
        return points

    def _around(self, level: float) -> Bounds:
        below, above = self.margins
        return (
            None if below is None else level - below * abs(level),
            None if above is None else level + above * abs(level),
        )

    def _accepted(
        self, metric: MetricResult, points: Sequence[Point], bounds: Bounds, marks: Sequence[Mark], date: datetime
    ) -> Point | None:
        """A result that was accepted since the window began, is out of bounds, and is near the metric's."""
        if is_marked(marks, date, "incident"):
            return None
        accepted = (Point(*each) for each in reversed(accepted_results(marks, metric.group, date).items()))
        recent = (each for each in accepted if each.reference_date >= points[0].reference_date)
        unusual = (each for each in recent if not _holds(*bounds, each.result))
        return next((each for each in unusual if _holds(*self._around(each.result), metric.result)), None)


def _without_incidents(past: Past, metric: MetricResult, marks: Sequence[Mark]) -> Past:
    metric_id = metric.metric_id
    if not metric.group:
        points = [each for each in past.results(metric_id) if not is_marked(marks, each.reference_date, "incident")]
        return replace(past, series={metric_id: points})
    series = past.groups(metric_id)
    if (place := series.places.get(metric.group)) is None:
        return past
    runs = [run for run, date in enumerate(series.dates) if not is_marked(marks, date, "incident")]
    results, rows = series.results[place, runs][None], series.rows[place, runs][None]
    own = GroupSeries([series.dates[run] for run in runs], [metric.group], results, rows)
    return replace(past, group_series={metric_id: own})


def _holds(lower: float | None, upper: float | None, value: float) -> bool:
    return (lower is None or lower <= value) and (upper is None or value <= upper)


def _limits(metric: MetricResult, lower: float | None, upper: float | None) -> str:
    ends = [metric.show(bound, metric.result) for bound in (lower, upper) if bound is not None]
    return " to ".join(ends) if len(ends) == 2 else f"at {'most' if lower is None else 'least'} {ends[0]}"


class AverageBoundFull(AverageBound):
    name = "averageBoundFull"
    threshold: Threshold

    @property
    def margins(self) -> tuple[float | None, float | None]:
        return self.threshold, self.threshold

    @property
    def stored_threshold(self) -> float | None:
        return self.threshold


class AverageBoundLower(AverageBoundFull):
    name = "averageBoundLower"

    @property
    def margins(self) -> tuple[float | None, float | None]:
        return self.threshold, None


class AverageBoundUpper(AverageBoundFull):
    name = "averageBoundUpper"

    @property
    def margins(self) -> tuple[float | None, float | None]:
        return None, self.threshold


class AverageBoundRange(AverageBound):
    name = "averageBoundRange"
    threshold_lower: Threshold
    threshold_upper: Threshold

    @property
    def margins(self) -> tuple[float | None, float | None]:
        return self.threshold_lower, self.threshold_upper


def _is_top_n(metric_id: str, info: ValidationInfo) -> str:
    if scope_of(info).require("metric", metric_id) not in ("topN", ""):
        raise ValueError(f"'{metric_id}' is not a topN metric")
    return metric_id


class TopNRank(TrendCheck):
    name = "topNRank"
    metric: Annotated[str, AfterValidator(_is_top_n)]
    target_number: int = Field(ge=1)
    threshold: float = Field(ge=0, le=1)

    def expectation(self, evidence: Evidence) -> str:
        return f"a Jaccard distance of at most {show_number(self.threshold)} from the previous run"

    def judge(self, evidence: Evidence) -> CheckResult:
        result, past = super().judge(evidence), evidence.past
        accepted = accepted_values(past.feedback.marks_of(self.id), evidence.group)
        ranks = accepted.get(past.reference_date.astimezone(UTC))
        if result.status is Status.FAILURE and isinstance(ranks, str):
            then = set(json.loads(ranks)[: self.target_number])
            if _distance(self._top(evidence), then) <= self.threshold:
                return replace(result, status=Status.SUCCESS, message=f"{result.message[:-1]}, {MARKED_AS_NORMAL}.")
        return result

    def examine(self, evidence: Evidence) -> tuple[bool, str]:
        value_of(evidence.metrics[self.metric])
        now = self._top(evidence)
        if now == {MASK}:
            raise UndefinedError(f"the values of {self.metric} are masked, since its column is sensitive")
        before = set(evidence.past.previous_ranks(self.metric)[: self.target_number])
        distance = _distance(now, before)
        change = f"{len(now - before)} entered and {len(before - now)} left the top {self.target_number}"
        return (
            distance <= self.threshold,
            f"{change} of {self.metric}, a distance of {show_number(distance, self.threshold)}",
        )

    def _top(self, evidence: Evidence) -> set[str]:
        ranks = [record.additional_result or "" for record in evidence.ranks if record.metric_id == self.metric]
        return {storable(value) for value in ranks[: self.target_number]}

    def bounds(self, evidence: Evidence) -> dict[str, float | None]:
        return {"compared_threshold": self.threshold}


def _distance(one: set[str], other: set[str]) -> float:
    """Jaccard's."""
    return len(one ^ other) / len(one | other)


TREND_CHECKS = (AverageBoundFull, AverageBoundLower, AverageBoundUpper, AverageBoundRange, TopNRank, Anomaly)
