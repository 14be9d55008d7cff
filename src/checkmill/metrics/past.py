"""Windows over a job's stored results, all read from the storage together."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any, Protocol, TypeVar, runtime_checkable

from pydantic import ValidationInfo, field_validator

from checkmill.feedback import Feedback, Mark
from checkmill.frozen import frozen
from checkmill.groups import WHOLE, Group
from checkmill.history import GroupSeries, History, MetricKind, Point, Profiles, Reach
from checkmill.metrics.groupings import Columns, respelt, series_of_grouping
from checkmill.metrics.past_profiles import ProfileLookback, read_profiles
from checkmill.model import Model, one_of
from checkmill.syntax.durations import Duration, parse_duration
from checkmill.syntax.formulas import UndefinedError
from checkmill.wording import counted

_MOST_RECORDS = 1_000_000
_EARLIEST = datetime(1, 1, 2, tzinfo=UTC)

_Series = TypeVar("_Series")
_Threshold = TypeVar("_Threshold")


class LearningError(UndefinedError):
    """A group has too little history. That is no fault, since groups come and go."""


@runtime_checkable
class Lookback(Protocol):
    """Whatever reads a metric's earlier results."""

    @property
    def id(self) -> str: ...

    def reach(self, reference_date: datetime) -> tuple[int, datetime | None]:
        """The number of latest runs, or the date from which, that it needs."""

    def runs_needed(self, dates: Sequence[datetime], results: Sequence[float], threshold: float | None) -> int:
        """The number of latest runs that it needs, now that it has seen some, and what it stored with the last.

        The results count only if there is a threshold. 0 says that it never needs more than its `reach`.
        """


Lookbacks = Sequence[tuple[str, MetricKind, Lookback]]
"""Each with the id and kind of the metric that it looks at."""


@runtime_checkable
class HeedsMarks(Lookback, Protocol):
    def runs_for_marks(self, marks: Sequence[Mark], dates: Sequence[datetime], needed: int) -> int:
        """What the number that `runs_needed` gave becomes with these marks."""


@frozen
class _Marked:
    """A check that has marks, which may make it read further back."""

    check: HeedsMarks
    marks: Sequence[Mark]

    @property
    def id(self) -> str:
        return self.check.id

    def reach(self, reference_date: datetime) -> tuple[int, datetime | None]:
        return self.check.reach(reference_date)

    def runs_needed(self, dates: Sequence[datetime], results: Sequence[float], threshold: float | None) -> int:
        return self.check.runs_for_marks(self.marks, dates, self.check.runs_needed(dates, results, threshold))


def _with_marks(window: Lookback, feedback: Feedback) -> Lookback:
    """One reading serves all groups, so an incident of any of them counts, whatever else is marked on its dates."""
    marks = sorted((each for each in feedback.marks if each.check_id == window.id), key=lambda it: it.kind != "normal")
    return _Marked(window, marks) if marks and isinstance(window, HeedsMarks) else window


class Window(Model):
    """The keys that choose which earlier results count."""

    rule: Annotated[str, one_of("record", "datetime")]
    window_size: int | Duration
    window_offset: int | Duration = 0

    @field_validator("window_size", "window_offset", mode="plain")
    @classmethod
    def _fits_the_rule(cls, given: object, info: ValidationInfo) -> int | Duration:
        text, least = str(given).strip(), 1 if info.field_name == "window_size" else 0
        if info.data.get("rule") == "record":
            if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= _MOST_RECORDS):
                raise ValueError(f"the record rule takes a number of results, from {least} to {_MOST_RECORDS:,}")
            return int(text)
        if "rule" not in info.data or (text == "0" and not least):
            return 0
        duration = parse_duration(text)
        if duration.length < timedelta(microseconds=least):
            raise ValueError("it must be more than zero" if least else "it cannot be negative")
        return duration

    def reach(self, reference_date: datetime) -> tuple[int, datetime | None]:
        if isinstance(self.window_size, Duration):
            return 0, self._span(reference_date)[0]
        assert isinstance(self.window_offset, int)
        return self.window_size + self.window_offset, None

    def runs_needed(self, dates: Sequence[datetime], results: Sequence[float], threshold: float | None) -> int:
        return 0

    def select(self, dates: Sequence[datetime], reference_date: datetime) -> slice:
        """`dates` are those of the earlier runs, oldest first."""
        if isinstance(self.window_size, Duration):
            start, end = self._span(reference_date)
            return slice(bisect_left(dates, start), bisect_left(dates, end))
        assert isinstance(self.window_offset, int)
        return slice(-self.reach(reference_date)[0], -self.window_offset or None)

    def _span(self, reference_date: datetime) -> tuple[datetime, datetime]:
        end = _before(reference_date, self.window_offset)
        return _before(end, self.window_size), end


def _before(moment: datetime, duration: int | Duration) -> datetime:
    try:
        return (-duration).after(moment) if isinstance(duration, Duration) else moment
    except OverflowError:
        return _EARLIEST


@frozen
class Past:
    reference_date: datetime
    series: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    ranks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    failure: str | None = None
    """Why the history could not be read."""
    thresholds: Mapping[str, float | None] = field(default_factory=dict)
    """By check id: what an anomaly check stored with its metric's last result, if there may be older history."""
    group_series: Mapping[str, GroupSeries] = field(default_factory=dict)
    """Only the groups of each metric's present `groupBy`, and spelt like it."""
    group_thresholds: Mapping[str, Mapping[Group, float]] = field(default_factory=dict)
    profiles: Mapping[str, Profiles] = field(default_factory=dict)
    """By the id of a drift check."""
    has_storage: bool = True
    feedback: Feedback = field(default_factory=Feedback)

    def results(self, metric_id: str) -> Sequence[Point]:
        """All that were read, oldest first."""
        self._require_read()
        return self.series[metric_id]

    def groups(self, metric_id: str) -> GroupSeries:
        self._require_read()
        return self.group_series[metric_id]

    def profiles_of(self, check_id: str) -> Profiles:
        self._require_read()
        return self.profiles[check_id]

    def window(self, metric_id: str, window: Window, fewest: int = 1, group: Group = WHOLE) -> Sequence[Point]:
        """Raises `UndefinedError` if there is too little history. A group has its results in the window's runs."""
        points: Sequence[Point] = ()
        if not group:
            points = self.results(metric_id)
            points = points[window.select([each.reference_date for each in points], self.reference_date)]
        elif group in (series := self.groups(metric_id)).places:
            runs = window.select(series.dates, self.reference_date)
            found = zip(series.dates[runs], series.results[series.places[group], runs].tolist(), strict=True)
            points = [Point(date, result) for date, result in found if not math.isnan(result)]
        if len(points) < fewest:
            needed = counted(fewest, "earlier result")
            error = LearningError if group else UndefinedError
            raise error(f"the window needs at least {needed} of {metric_id} and has {len(points) or 'none'}")
        return points

    def previous_ranks(self, metric_id: str) -> Sequence[str]:
        self._require_read()
        if not self.ranks[metric_id]:
            raise UndefinedError(f"it needs one earlier result of {metric_id} and there is none")
        return self.ranks[metric_id]

    def _require_read(self) -> None:
        if self.failure:
            raise UndefinedError(f"the history cannot be read: {self.failure}")


def read_past(
    history: History,
    job_id: str,
    reference_date: datetime,
    windows: Lookbacks,
    ranked: Sequence[str],
    groupings: Mapping[str, Columns] | None = None,
    feedback: Feedback | None = None,
) -> Past:
    """`ranked` has ids of `topN` metrics. `groupings` has the columns of each grouped metric."""
    drifts = [(metric_id, each) for metric_id, _, each in windows if isinstance(each, ProfileLookback)]
    feedback = feedback or Feedback()
    windows = [each for each in windows if not isinstance(each[2], ProfileLookback)]
    windows = [(metric_id, kind, _with_marks(window, feedback)) for metric_id, kind, window in windows]
    series, thresholds = _read_far_enough(
        windows,
        reference_date,
        partial(history.series, job_id, reference_date),
        partial(history.thresholds, job_id),
        lambda points: [each.reference_date for each in points],
        _needed_of_whole,
    )
    ranks = history.previous_ranks(job_id, reference_date, set(ranked)) if ranked else {}
    profiles = read_profiles(history, job_id, reference_date, drifts, groupings or {}) if drifts else {}
    past = Past(reference_date, series, ranks, thresholds=thresholds, feedback=feedback, profiles=profiles)
    return _with_groups(past, history, job_id, windows, groupings) if groupings else past


def _with_groups(past: Past, history: History, job_id: str, windows: Lookbacks, columns: Mapping[str, Columns]) -> Past:
    windows = [each for each in windows if each[0] in columns]

    def read(reaches: Mapping[str, Reach]) -> dict[str, GroupSeries]:
        found = history.group_series(job_id, past.reference_date, reaches)
        return {metric_id: series_of_grouping(series, columns[metric_id]) for metric_id, series in found.items()}

    def read_thresholds(date: datetime, check_ids: Collection[str]) -> dict[str, Mapping[Group, float]]:
        found = history.group_thresholds(job_id, date, check_ids)
        # A trend metric may have the id of a check, and checks come last.
        by_check = {window.id: columns[metric_id] for metric_id, _, window in windows}
        return {check_id: respelt(own, by_check[check_id]) for check_id, own in found.items()}

    series, thresholds = _read_far_enough(
        windows, past.reference_date, read, read_thresholds, lambda series: series.dates, _needed_of_groups
    )
    return replace(past, group_series=series, group_thresholds=thresholds)


def _needed_of_whole(window: Lookback, points: Sequence[Point], threshold: float | None) -> int:
    return window.runs_needed([each.reference_date for each in points], [each.result for each in points], threshold)


def _needed_of_groups(window: Lookback, series: GroupSeries, thresholds: Mapping[Group, float] | None) -> int:
    collapsed = (
        window.runs_needed(series.dates, series.results[series.places[group]].tolist(), threshold)
        for group, threshold in (thresholds or {}).items()
        if group in series.places
    )
    return max([window.runs_needed(series.dates, (), None), *collapsed])


def _read_far_enough(
    windows: Lookbacks,
    reference_date: datetime,
    read: Callable[[Mapping[str, Reach]], Mapping[str, _Series]],
    read_thresholds: Callable[[datetime, Collection[str]], Mapping[str, _Threshold]],
    dates_of: Callable[[_Series], Sequence[datetime]],
    needed: Callable[[Lookback, _Series, Any], int],
) -> tuple[dict[str, _Series], dict[str, _Threshold]]:
    """The series by metric id, and the thresholds by check id. A window may ask for more once it has seen some."""
    reaches: dict[str, Reach] = {}
    for metric_id, kind, window in windows:
        (count, since), other = window.reach(reference_date), reaches.get(metric_id, Reach(kind))
        earliest = min((date for date in (since, other.since) if date), default=None)
        reaches[metric_id] = Reach(kind, max(count, other.count), earliest)
    series = dict(read(reaches)) if reaches else {}

    def may_have_more(metric_id: str) -> bool:
        return len(dates_of(series[metric_id])) >= reaches[metric_id].count

    elastic = [(metric_id, window) for metric_id, _, window in windows if window.runs_needed((), (), None)]
    ids_by_date: defaultdict[datetime, list[str]] = defaultdict(list)
    for metric_id, window in elastic:
        if may_have_more(metric_id):
            ids_by_date[dates_of(series[metric_id])[-1]].append(window.id)
    thresholds: dict[str, _Threshold] = {}
    for date, check_ids in ids_by_date.items():
        thresholds.update(read_thresholds(date, check_ids))
    while True:
        deeper: dict[str, Reach] = {}
        for metric_id, window in (each for each in elastic if may_have_more(each[0])):
            reach = deeper.get(metric_id, reaches[metric_id])
            if (count := needed(window, series[metric_id], thresholds.get(window.id))) > reach.count:
                deeper[metric_id] = replace(reach, count=count)
        if not deeper:
            return series, thresholds
        series.update(read(deeper))
        reaches |= deeper
