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
from checkmill.checks.marks import is_marked, past_incidents
from checkmill.feedback import Mark, accepted_values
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


def usual_depth(dates: Sequence[datetime]) -> int:
    """How many of the latest runs a check learns from. Frequent runs need more to cover a few cycles."""
    step = usual_step([date.timestamp() for date in dates[-_USUAL_DEPTH:]])
    depths = (round(cycles * length / step) for length, cycles in _CYCLES_READ.items())
    return max(_USUAL_DEPTH, next((each for each in depths if each <= _GREATEST_DEPTH), 0))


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
        return max(usual_depth(dates), 2 * self.min_history)

    def runs_wanted(self, dates: Sequence[datetime], marks: Sequence[Mark]) -> int:
        """One reading serves all groups, so an incident of any of them counts."""
        incidents = [each for each in marks if each.kind == "incident"]
        return past_incidents(incidents, dates, self.runs_needed(dates, (), None))

    def judge(self, evidence: Evidence) -> CheckResult:
        from checkmill.checks.drift.judging import Case, judge_case

        metric, date = evidence.metrics[self.metric], evidence.past.reference_date
        (column,), marks = metric.column_names, evidence.past.feedback.marks_of(self.id, evidence.group)
        try:
            require_computed([metric])
            history = self._history(evidence, marks)
        except UndefinedError as undefined:
            return self._verdict(evidence, None, f"Expected {column} to be distributed as usual, but {undefined}")
        if math.isnan(metric.result) or not metric.additional_result:  # the rules of evidence say if that may pass
            return self._verdict(evidence, True, f"{column} has no values to compare")
        rows = counted(int(metric.result), "row")
        if len(history) < self.min_history:
            lack = f"it has {len(history)} of the {counted(self.min_history, 'earlier result')} that it needs"
            result = self._verdict(evidence, True, f"{column} has {rows}; the check is still learning, as {lack}")
            return replace(result, is_learning=True)
        accepted = [str(each) for day, each in accepted_values(marks, evidence.group).items() if day <= date]
        is_next = any(self._is_holiday(date + timedelta(days)) for days in (-1, 1))
        case = Case(
            *(date, metric.additional_result, history, accepted),
            *(self.sensitivity, evidence.groups, self._is_holiday(date), is_next),
        )
        departure, is_new_level, is_accepted = judge_case(case)
        if departure:
            return replace(self._verdict(evidence, False, f"{column}: {departure.text}"), badness=departure.gap)
        how = "as in the last runs, which is a new level" if is_new_level else "as usual"
        how = "as on a date that is marked as normal" if is_accepted else how
        result = self._verdict(evidence, True, f"{column} is distributed {how}, over {rows}")
        return replace(result, is_new_level=is_new_level)

    def _history(self, evidence: Evidence, marks: Sequence[Mark]) -> list[tuple[datetime, str]]:
        """The profiles that train it, with their dates."""
        past, group = evidence.past, evidence.group
        return [
            (date, profiles[group])
            for date, profiles in past.profiles_of(self.id).items()
            if group in profiles
            and not (self.calendar and self._is_holiday(date.astimezone(past.reference_date.tzinfo)))
            and not (marks and is_marked(marks, date, "incident"))
        ]

    def _is_holiday(self, moment: datetime) -> bool:
        return bool(self.calendar and self.calendar.holiday_on(moment.date()))
