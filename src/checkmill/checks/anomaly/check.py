"""The `anomaly` check: its keys, the history that it reads, and its verdict."""

import math
from collections.abc import Sequence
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
from checkmill.wording import counted, show_number

_DEVIATIONS = {"low": 6.0, "medium": 4.0, "high": 2.75}
"""Half the width of the range, in standard deviations of the forecast's past errors."""
_USUAL_DEPTH = 112
_CYCLES_READ = 6
_GREATEST_DEPTH = 2100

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

    def depth(self, points: Sequence[Point]) -> int:
        """Frequent runs need more results to cover a few cycles."""
        if self.season == "none" or len(points) < 2:
            return self._first_depth
        cycle = self.season.length.total_seconds() if isinstance(self.season, Duration) else WEEK
        step = usual_step([point.reference_date.timestamp() for point in points[-_USUAL_DEPTH:]])
        return max(self._first_depth, min(round(_CYCLES_READ * cycle / step), _GREATEST_DEPTH))

    def judge(self, evidence: Evidence) -> CheckResult:
        try:
            value = value_of(evidence.metrics[self.metric])
            earlier = evidence.past.results(self.metric)
            points = [point for point in earlier[-self.depth(earlier) :] if math.isfinite(point.result)]
        except UndefinedError as undefined:
            return self._verdict(evidence, None, f"Expected {self.metric} to be in its usual range, but {undefined}")
        if len(points) < self.min_history:
            progress = f"it has {len(points):,} of the {counted(self.min_history, 'earlier result')} that it needs"
            message = f"{self.metric} is {show_number(value)}; the check is still learning, as {progress}"
            return self._verdict(evidence, True, message)
        return self._compare(value, points, evidence)

    def _compare(self, value: float, points: Sequence[Point], evidence: Evidence) -> CheckResult:
        from checkmill.checks.anomaly.ranges import expected_ranges

        ranges = expected_ranges(points, evidence.past.reference_date, self.season, _DEVIATIONS[self.sensitivity])
        fitting = [
            each
            for each in ranges
            if (self.direction == "up" or each.lower <= value) and (self.direction == "down" or value <= each.upper)
        ]
        lower, upper, basis = (fitting or ranges)[0]
        low, high = show_number(lower, value), show_number(upper, value)
        both = show_number((lower + upper) / 2, value) if math.isclose(lower, upper) else f"{low} to {high}"
        limits = {"both": both, "up": f"at most {high}", "down": f"at least {low}"}[self.direction]
        grounds = f"going by {counted(len(points), 'earlier result')}{basis}"
        return self._verdict(
            evidence,
            bool(fitting),
            f"{self.metric} is {show_number(value, lower, upper)}; expected {limits}, {grounds}",
            lower_bound=None if self.direction == "up" else lower,
            upper_bound=None if self.direction == "down" else upper,
        )

    @property
    def _first_depth(self) -> int:
        # With room for infinite results, which are left out.
        return max(_USUAL_DEPTH, 2 * self.min_history)
