"""Windows over a job's stored results, all read from the storage together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Protocol

from pydantic import ValidationInfo, field_validator

from checkmill.history import History, MetricKind, Point, Reach
from checkmill.model import Model, one_of
from checkmill.syntax.durations import Duration, parse_duration
from checkmill.syntax.formulas import UndefinedError
from checkmill.wording import counted

_MOST_RECORDS = 1_000_000
_EARLIEST = datetime(1, 1, 2, tzinfo=UTC)


class Lookback(Protocol):
    """Whatever reads a metric's earlier results."""

    @property
    def id(self) -> str: ...

    def reach(self, reference_date: datetime) -> tuple[int, datetime | None]:
        """The number of latest results, or the date from which, that it needs."""

    def depth(self, points: Sequence[Point], threshold: float | None) -> int:
        """The number of latest results that it needs, now that it has seen some, and what it stored with the last."""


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

    def depth(self, points: Sequence[Point], threshold: float | None) -> int:
        return 0

    def select(self, points: Sequence[Point], reference_date: datetime) -> Sequence[Point]:
        if isinstance(self.window_size, Duration):
            start, end = self._span(reference_date)
            return [point for point in points if start <= point.reference_date < end]
        assert isinstance(self.window_offset, int)
        return points[-self.reach(reference_date)[0] : -self.window_offset or None]

    def _span(self, reference_date: datetime) -> tuple[datetime, datetime]:
        end = _before(reference_date, self.window_offset)
        return _before(end, self.window_size), end


def _before(moment: datetime, duration: int | Duration) -> datetime:
    try:
        return (-duration).after(moment) if isinstance(duration, Duration) else moment
    except OverflowError:
        return _EARLIEST


@dataclass(frozen=True)
class Past:
    reference_date: datetime
    series: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    ranks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    failure: str | None = None
    """Why the history could not be read."""
    thresholds: Mapping[str, float | None] = field(default_factory=dict)
    """By check id: what an anomaly check stored with its metric's last result, if there may be older history."""

    def results(self, metric_id: str) -> Sequence[Point]:
        """All that were read, oldest first."""
        self._require_read()
        return self.series[metric_id]

    def window(self, metric_id: str, window: Window, fewest: int = 1) -> Sequence[Point]:
        """Raises `UndefinedError` if there is too little history."""
        points = window.select(self.results(metric_id), self.reference_date)
        if len(points) < fewest:
            needed = counted(fewest, "earlier result")
            raise UndefinedError(f"the window needs at least {needed} of {metric_id} and has {len(points) or 'none'}")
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
    windows: Sequence[tuple[str, MetricKind, Lookback]],
    ranked: Sequence[str],
) -> Past:
    """`windows` has each window with the id and kind of its metric; `ranked` has ids of `topN` metrics."""
    reaches: dict[str, Reach] = {}
    for metric_id, kind, window in windows:
        (count, since), other = window.reach(reference_date), reaches.get(metric_id, Reach(kind))
        earliest = min((date for date in (since, other.since) if date), default=None)
        reaches[metric_id] = Reach(kind, max(count, other.count), earliest)
    series = dict(history.series(job_id, reference_date, reaches)) if reaches else {}

    def may_have_more(metric_id: str) -> bool:
        return len(series[metric_id]) >= reaches[metric_id].count

    elastic = [(metric_id, each) for metric_id, _, each in windows if each.depth(series[metric_id], None)]
    ids_by_date: defaultdict[datetime, list[str]] = defaultdict(list)
    for metric_id, window in elastic:
        if may_have_more(metric_id):
            ids_by_date[series[metric_id][-1].reference_date].append(window.id)
    thresholds: dict[str, float | None] = {}
    for date, check_ids in ids_by_date.items():
        thresholds.update(history.thresholds(job_id, date, check_ids))
    while True:
        deeper: dict[str, Reach] = {}
        for metric_id, window in elastic:
            reach = deeper.get(metric_id, reaches[metric_id])
            if (
                may_have_more(metric_id)
                and (depth := window.depth(series[metric_id], thresholds.get(window.id))) > reach.count
            ):
                deeper[metric_id] = replace(reach, count=depth)
        if not deeper:
            break
        series.update(history.series(job_id, reference_date, deeper))
        reaches |= deeper
    ranks = history.previous_ranks(job_id, reference_date, set(ranked)) if ranked else {}
    return Past(reference_date, series, ranks, thresholds=thresholds)
