"""The `drift` check: its keys, the history that it reads, and its verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from checkmill.calendars import OnCalendar
from checkmill.checks.anomaly.steps import DAY, WEEK, usual_step
from checkmill.checks.base import Evidence, TrendCheck
from checkmill.feedback import mark_on
from checkmill.metrics.composed import require_computed
from checkmill.metrics.past_profiles import ProfileLookback
from checkmill.model import Text, one_of, refers_to
from checkmill.results import CheckResult
from checkmill.syntax.formulas import UndefinedError
from checkmill.wording import counted

OF_THE_METRIC = ("source", "column", "filter", "groupBy", "maxGroups", "allowEmpty", "skipUnreadable")
"""The keys of a check that names no metric. The job makes one of them."""

_USUAL_DEPTH, _GREATEST_DEPTH = 56, 700
_CYCLES_READ = {WEEK: 4, DAY: 7}


class Drift(TrendCheck, OnCalendar, ProfileLookback):
    name = "drift"
    metric: Annotated[str, refers_to("metric", "profile")] = ""
    source: Text | None = None
    column: Text | None = None
    filter: Any = None
    group_by: Any = None
    max_groups: Any = None
    allow_empty: Any = None
    skip_unreadable: Any = None
    sensitivity: Annotated[str, one_of("low", "medium", "high")] = "medium"
    min_history: int = Field(14, ge=1, le=_GREATEST_DEPTH)

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        given = [key for key in map(self.key_of, self.model_fields_set) if key in OF_THE_METRIC]
        if not self.metric:
            raise ValueError("it needs a source and a column, as in {id: mix, source: orders, column: country}")
        if given:
            raise ValueError(f"with a metric, {min(given)} belongs to that metric; give either of the two")
        return self

    def reach(self, reference_date: datetime) -> tuple[int, datetime | None]:
        return self.runs_needed((), (), None), None

    def runs_needed(self, dates: Sequence[datetime], results: Sequence[float], threshold: float | None) -> int:
        """Frequent runs need more to cover a few cycles."""
        step = usual_step([date.timestamp() for date in dates[-_USUAL_DEPTH:]])
        depths = (round(cycles * length / step) for length, cycles in _CYCLES_READ.items())
        return max(_USUAL_DEPTH, 2 * self.min_history, next((each for each in depths if each <= _GREATEST_DEPTH), 0))

    def judge(self, evidence: Evidence) -> CheckResult:
        from checkmill.checks.drift.judging import Case, judge_case

        metric, date = evidence.metrics[self.metric], evidence.past.reference_date
        (column,) = metric.column_names
        try:
            require_computed([metric])
            history, accepted = self._earlier(evidence)
        except UndefinedError as undefined:
            return self._verdict(evidence, None, f"Expected {column} to be distributed as usual, but {undefined}")
        if math.isnan(metric.result) or not metric.additional_result:  # the rules of evidence say if that may pass
            return self._verdict(evidence, True, f"{column} has no values to compare")
        rows = counted(int(metric.result), "row")
        if len(history) < self.min_history:
            lack = f"it has {len(history)} of the {counted(self.min_history, 'earlier result')} that it needs"
            result = self._verdict(evidence, True, f"{column} has {rows}; the check is still learning, as {lack}")
            return replace(result, is_learning=True)
        mark = mark_on(evidence.past.feedback.marks_of(self.id, evidence.group), date)
        if mark and mark.kind == "normal":
            return self._verdict(evidence, True, f"{column} has {rows}, and this date is marked as normal")
        is_next = any(self._is_holiday(date + timedelta(days)) for days in (-1, 1))
        case = Case(
            *(date, metric.additional_result, history, accepted),
            *(self.sensitivity, evidence.groups, self._is_holiday(date), is_next),
        )
        departure, is_new_level = judge_case(case)
        if departure:
            return replace(self._verdict(evidence, False, f"{column}: {departure.text}"), badness=departure.gap)
        how = "as in the last runs, which is a new level" if is_new_level else "as usual"
        result = self._verdict(evidence, True, f"{column} is distributed {how}, over {rows}")
        return replace(result, is_new_level=is_new_level)

    def _earlier(self, evidence: Evidence) -> tuple[list[tuple[datetime, str]], list[str]]:
        """The profiles that train it, with their dates, and those that are marked as normal."""
        past, group = evidence.past, evidence.group
        marks, zone = past.feedback.marks_of(self.id, group), past.reference_date.tzinfo
        own = past.profiles_of(self.id)
        history = [
            (date, profiles[group])
            for date, profiles in own.recent.items()
            if group in profiles and not self._is_holiday(date.astimezone(zone))
        ]
        if not marks:
            return history, []
        kinds = {date: mark.kind for date in (*own.recent, *own.marked) if (mark := mark_on(marks, date))}
        accepted = [each[group] for date, each in own.marked.items() if group in each and kinds.get(date) == "normal"]
        return [each for each in history if kinds.get(each[0]) != "incident"], accepted

    def _is_holiday(self, moment: datetime) -> bool:
        return bool(self.calendar and self.calendar.holiday_on(moment.date()))
