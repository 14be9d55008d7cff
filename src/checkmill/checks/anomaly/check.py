"""The `anomaly` check: its keys, the history that it reads, and its verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from checkmill.checks.anomaly.cycles import WEEK, usual_step
from checkmill.checks.base import Evidence, TrendCheck
from checkmill.history import Point
from checkmill.metrics.composed import value_of
from checkmill.metrics.trends import NumberMetricRef
from checkmill.model import one_of, parsed_by
from checkmill.results import CheckResult
from checkmill.syntax.durations import Duration, parse_duration
from checkmill.syntax.formulas import UndefinedError

_DEVIATIONS = {"low": 6.0, "medium": 4.0, "high": 2.75}
"""Half the width of the range, in standard deviations of the forecast's past errors."""
_USUAL_DEPTH = 112
_CYCLES_READ = 6
_GREATEST_DEPTH = 2100
_DEEPER = 4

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


class Anomaly(TrendCheck):
    name = "anomaly"
    metric: NumberMetricRef
    sensitivity: Annotated[str, one_of(*_DEVIATIONS)] = "medium"
    direction: Annotated[str, one_of("both", "up", "down")] = "both"
    season: Annotated[Season, parsed_by(_parse_season)] = "auto"
    min_history: int = Field(14, ge=1, le=_GREATEST_DEPTH)

    def reach(self, reference_date: datetime) -> tuple[int, datetime | None]:
        return self._first_depth, None

    def depth(self, points: Sequence[Point], threshold: float | None) -> int:
        """Results under the `threshold` of a long collapse do not count, so the check still sees the time before."""
        wanted = self._usual_depth(points)
        if not threshold:
            return wanted
        sound = [index for index, point in enumerate(points) if point.result / threshold >= 1]
        return len(points) - sound[-wanted] if len(sound) >= wanted else _DEEPER * max(len(points), wanted)

    def judge(self, evidence: Evidence) -> CheckResult:
        from checkmill.checks.anomaly.judging import AnomalyJudge

        try:
            value = value_of(evidence.metrics[self.metric])
            earlier = evidence.past.results(self.metric)
        except UndefinedError as undefined:
            return self._verdict(evidence, None, f"Expected {self.metric} to be in its usual range, but {undefined}")
        depth = self.depth(earlier, evidence.past.thresholds.get(self.id))
        points = [point for point in earlier[-depth:] if math.isfinite(point.result)]
        judge = AnomalyJudge(
            evidence.metrics[self.metric], self.season, _DEVIATIONS[self.sensitivity], self.direction, self.min_history
        )
        found = judge.judge(points, Point(evidence.past.reference_date, value), _USUAL_DEPTH // 4)
        result = self._verdict(
            evidence,
            found.passed,
            found.message,
            lower_bound=found.lower_bound,
            upper_bound=found.upper_bound,
            compared_threshold=found.compared_threshold,
        )
        return replace(result, is_learning=found.is_learning, is_new_level=found.is_new_level, is_idle=found.is_idle)

    def _usual_depth(self, points: Sequence[Point]) -> int:
        """Frequent runs need more results to cover a few cycles."""
        if self.season == "none" or len(points) < 2:
            return self._first_depth
        cycle = self.season.length.total_seconds() if isinstance(self.season, Duration) else WEEK
        step = usual_step([point.reference_date.timestamp() for point in points[-_USUAL_DEPTH:]])
        return max(self._first_depth, min(round(_CYCLES_READ * cycle / step), _GREATEST_DEPTH))

    @property
    def _first_depth(self) -> int:
        # With room for infinite results, which are left out.
        return max(_USUAL_DEPTH, 2 * self.min_history)
