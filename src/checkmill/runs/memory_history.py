"""A job's history for many dates in a row, without a query for each."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from checkmill.feedback import Feedback
from checkmill.groups import Group
from checkmill.history import GroupSeries, MetricKind, Point, Profiles, Reach, SeenColumns, columns_in
from checkmill.job.dependencies import column_checks, windows
from checkmill.job.model import Job
from checkmill.results import PROFILE, CheckResult, MetricResult, RunResult, storable
from checkmill.storage.excerpts import Part, Span, columns_part, columns_seen
from checkmill.storage.protocol import Store
from checkmill.storage.tables import REGULAR_METRICS, rank_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_T = TypeVar("_T")
_Key = tuple[str, MetricKind]
_MILLISECOND = timedelta(milliseconds=1)
_LATEST = Reach("regular", 1)


class _Groups(NamedTuple):
    """One metric's groups in one run."""

    numbers: "NDArray[np.intp]"
    results: "NDArray[np.float64]"
    rows: "NDArray[np.int64]"


@dataclass
class _Track(Generic[_T]):
    """What the runs have of one metric, oldest first."""

    dates: list[datetime] = field(default_factory=list)
    values: list[_T] = field(default_factory=list)
    read: Reach | None = None
    """How far before the first date the store was read."""

    def put(self, date: datetime, value: _T | None) -> None:
        start = bisect_left(self.dates, date)
        place = slice(start, start + (self.dates[start : start + 1] == [date]))
        self.dates[place], self.values[place] = ([], []) if value is None else ([date], [value])

    def within(self, before: datetime, reach: Reach) -> slice:
        end = bisect_left(self.dates, before)
        start = bisect_left(self.dates, reach.since) if reach.since else end
        return slice(max(min(start, end - reach.count), 0), end)

    def further(self, reach: Reach) -> Reach | None:
        """What to read of the store, if what was read does not cover `reach`."""
        read = self.read or reach
        since = min((date for date in (reach.since, read.since) if date), default=None)
        wider = Reach(reach.kind, max(reach.count, read.count), since)
        return None if wider == self.read else wider


class MemoryHistory:
    """The `History` of one job, as it is on the dates from `first` to `last`.

    A metric is read from the store when it is first asked for, and again only to reach further back.
    """

    def __init__(self, store: Store | None, job_id: str, first: datetime, last: datetime) -> None:
        """With no store, it has only the runs that are added."""
        self._store, self._job_id = store, job_id
        self._first, self._last = first.astimezone(UTC), last.astimezone(UTC)
        self._points: dict[_Key, _Track[Point]] = {}
        self._groups: dict[_Key, _Track[_Groups]] = {}
        self._ranks: dict[_Key, _Track[Sequence[str]]] = {}
        self._profiles: dict[_Key, _Track[Mapping[Group, str]]] = {}
        self._columns: dict[_Key, _Track[SeenColumns]] = {}
        self._feedback: Feedback | None = None
        self._numbers: dict[Group, int] = {}
        self._by_number: list[Group] = []
        self._thresholds: dict[datetime, Mapping[str, float | None]] = {}
        """It has each date that was added."""
        self._group_thresholds: dict[datetime, Mapping[str, Mapping[Group, float]]] = {}

    def add(self, job: Job, run: RunResult) -> None:
        """The run takes the place of its date's, as when it is saved."""
        self.add_records(job, run.reference_date, (*run.metric_records, *run.group_metrics))
        date = run.reference_date.astimezone(UTC)
        self._thresholds[date] = {each.check_id: each.compared_threshold for each in run.checks}
        self._group_thresholds[date] = thresholds_by_group(run.group_checks)
        ids = column_checks(job)
        seen = ((each.check_id, columns_in(each.expected or "")) for each in run.checks if each.check_id in ids)
        _put_all(self._columns, date, {(check_id, _LATEST.kind): columns for check_id, columns in seen if columns})

    def add_records(self, job: Job, date: datetime, records: Sequence[MetricResult]) -> None:
        """A run with no checks. Groups take much room, so only those that the job looks back on are kept."""
        date, looked_at = date.astimezone(UTC), {metric_id for metric_id, _, _ in windows(job)}
        points: dict[_Key, Point] = {}
        ranks: dict[_Key, list[str]] = {}
        groups: dict[_Key, list[MetricResult]] = {}
        profiles: dict[_Key, dict[Group, str]] = {}
        for each in records:
            if each.metric_name == PROFILE and each.metric_id in looked_at and not math.isnan(each.result):
                profiles.setdefault((each.metric_id, each.kind), {})[each.group] = each.additional_result or ""
            if each.group:
                if each.metric_id in looked_at:
                    groups.setdefault((each.metric_id, each.kind), []).append(each)
            elif each.is_rank:
                ranks.setdefault((each.metric_id, each.kind), []).append(storable(each.additional_result or ""))
            elif not math.isnan(each.result):
                points[each.metric_id, each.kind] = Point(date, each.result)
        _put_all(self._points, date, points)
        _put_all(self._ranks, date, ranks)
        _put_all(self._profiles, date, profiles)
        _put_all(self._groups, date, {key: self._packed(own) for key, own in groups.items()})
        self._thresholds[date], self._group_thresholds[date] = {}, {}

    def series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Sequence[Point]]:
        tracks = self._read(self._points, reaches, self._stored_points)
        return {each: track.values[track.within(before, reaches[each])] for each, track in tracks.items()}

    def group_series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, GroupSeries]:
        tracks = self._read(self._groups, reaches, self._stored_groups)
        return {each: self._unpacked(track, track.within(before, reaches[each])) for each, track in tracks.items()}

    def profiles(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Profiles]:
        tracks = self._read(self._profiles, reaches, lambda store, end, own: store.profiles(job_id, end, own))
        runs = ((each, track, track.within(before, reaches[each])) for each, track in tracks.items())
        return {each: dict(zip(track.dates[own], track.values[own], strict=True)) for each, track, own in runs}

    def feedback(self, job_id: str) -> Feedback:
        self._feedback = self._feedback or (self._store.feedback(job_id) if self._store else Feedback())
        return self._feedback

    def previous_ranks(self, job_id: str, before: datetime, metric_ids: Collection[str]) -> Mapping[str, Sequence[str]]:
        tracks = self._read(self._ranks, dict.fromkeys(metric_ids, _LATEST), self._stored_ranks)
        return {each: next(iter(track.values[track.within(before, _LATEST)]), ()) for each, track in tracks.items()}

    def previous_columns(self, job_id: str, before: datetime, check_ids: Collection[str]) -> Mapping[str, SeenColumns]:
        tracks = self._read(self._columns, dict.fromkeys(check_ids, _LATEST), self._stored_columns)
        return {each: seen for each, track in tracks.items() for seen in track.values[track.within(before, _LATEST)]}

    def thresholds(self, job_id: str, date: datetime, check_ids: Collection[str]) -> Mapping[str, float | None]:
        if (added := self._thresholds.get(date.astimezone(UTC))) is None:
            return self._store.thresholds(job_id, date, check_ids) if self._store else {}
        return {each: added[each] for each in check_ids if each in added}

    def group_thresholds(
        self, job_id: str, date: datetime, check_ids: Collection[str]
    ) -> Mapping[str, Mapping[Group, float]]:
        if (added := self._group_thresholds.get(date.astimezone(UTC))) is None:
            return self._store.group_thresholds(job_id, date, check_ids) if self._store else {}
        return {each: added[each] for each in check_ids if each in added}

    def _read(
        self,
        tracks: dict[_Key, _Track[_T]],
        reaches: Mapping[str, Reach],
        stored: Callable[[Store, datetime, Mapping[str, Reach]], Mapping[str, Mapping[datetime, _T]]],
    ) -> dict[str, _Track[_T]]:
        """The tracks of these metrics, with all that the reaches can need of the store."""
        own = {each: tracks.setdefault((each, reach.kind), _Track()) for each, reach in reaches.items()}
        further = {each: wider for each, reach in reaches.items() if (wider := own[each].further(reach))}
        if not self._store or not further:
            return own
        unread = {each: Reach(reach.kind, since=self._first) for each, reach in further.items() if not own[each].read}
        earlier = stored(self._store, self._first, further)
        later = stored(self._store, self._last, unread) if unread and self._first < self._last else {}
        for metric_id, reach in further.items():
            track, found = own[metric_id], {**earlier[metric_id], **later.get(metric_id, {})}
            by_date = {date: value for date, value in found.items() if date not in self._thresholds}
            by_date.update(zip(track.dates, track.values, strict=True))
            track.dates, track.read = sorted(by_date), reach
            track.values = [by_date[date] for date in track.dates]
        return own

    def _stored_points(
        self, store: Store, before: datetime, reaches: Mapping[str, Reach]
    ) -> dict[str, dict[datetime, Point]]:
        found = store.series(self._job_id, before, reaches)
        return {each: {point.reference_date: point for point in points} for each, points in found.items()}

    def _stored_groups(
        self, store: Store, before: datetime, reaches: Mapping[str, Reach]
    ) -> dict[str, dict[datetime, _Groups]]:
        import numpy as np

        def runs_of(series: GroupSeries) -> dict[datetime, _Groups]:
            numbers, has = self._numbered(series.groups), (~np.isnan(series.results) | (series.rows > 0)).T
            runs = zip(series.dates, has, series.results.T, series.rows.T, strict=True)
            return {date: _Groups(numbers[own], results[own], rows[own]) for date, own, results, rows in runs}

        return {each: runs_of(series) for each, series in store.group_series(self._job_id, before, reaches).items()}

    def _stored_ranks(
        self, store: Store, before: datetime, reaches: Mapping[str, Reach]
    ) -> dict[str, dict[datetime, Sequence[str]]]:
        if before == self._first:
            ranks = store.previous_ranks(self._job_id, before, list(reaches))
            return {each: {before - _MILLISECOND: values} if values else {} for each, values in ranks.items()}
        found: dict[str, dict[datetime, Sequence[str]]] = {each: {} for each in reaches}
        part = Part(REGULAR_METRICS, ("result",), only_these("metric_id", list(reaches)))
        for stored in store.excerpts(Span([self._job_id], self._first, before), [part]):
            date = stored.run.reference_date
            for row in sorted(stored.rows[REGULAR_METRICS.name], key=rank_of):
                if row["metric_id"] in found and rank_of(row) and not math.isnan(row["result"]):
                    values = found[row["metric_id"]]
                    values[date] = [*values.get(date, ()), row["additional_result"] or ""]
        return found

    def _stored_columns(
        self, store: Store, before: datetime, reaches: Mapping[str, Reach]
    ) -> dict[str, dict[datetime, SeenColumns]]:
        if before == self._first:
            seen = {before - _MILLISECOND: store.previous_columns(self._job_id, before, list(reaches))}
        else:
            runs = store.excerpts(Span([self._job_id], self._first, before), [columns_part(list(reaches))])
            seen = {each.run.reference_date: columns_seen(each) for each in runs}
        return {each: {date: own[each] for date, own in seen.items() if each in own} for each in reaches}

    def _numbered(self, groups: Sequence[Group]) -> "NDArray[np.intp]":
        import numpy as np

        for group in groups:
            if group not in self._numbers:
                self._numbers[group] = len(self._by_number)
                self._by_number.append(group)
        return np.array([self._numbers[group] for group in groups], np.intp)

    def _packed(self, records: Sequence[MetricResult]) -> _Groups:
        import numpy as np

        return _Groups(
            self._numbered([each.group for each in records]),
            np.array([each.result for each in records], np.float64),
            np.array([each.group_rows or 0 for each in records], np.int64),
        )

    def _unpacked(self, track: _Track[_Groups], runs: slice) -> GroupSeries:
        import numpy as np

        own = track.values[runs]
        if not own:
            return GroupSeries([], [], np.empty((0, 0)), np.empty((0, 0), np.int64))
        numbers, values, sizes = map(np.concatenate, zip(*own, strict=True))
        present, places = np.unique(numbers, return_inverse=True)
        columns = np.repeat(np.arange(len(own)), [len(each.numbers) for each in own])
        results, rows = np.full((len(present), len(own)), np.nan), np.zeros((len(present), len(own)), np.int64)
        results[places, columns], rows[places, columns] = values, sizes
        return GroupSeries(track.dates[runs], [self._by_number[each] for each in present.tolist()], results, rows)


def thresholds_by_group(verdicts: Sequence[CheckResult]) -> dict[str, dict[Group, float]]:
    """By check id, as `History.group_thresholds` gives them."""
    found: dict[str, dict[Group, float]] = {}
    for each in verdicts:
        if each.compared_threshold is not None:
            found.setdefault(each.check_id, {})[each.group] = each.compared_threshold
    return found


def only_these(column: str, ids: Collection[str]) -> tuple[str, Collection[str]] | None:
    """For a `Part`, which takes no more than 1,000."""
    return (column, ids) if 0 < len(ids) <= 1000 else None


def _put_all(tracks: dict[_Key, _Track[_T]], date: datetime, values: Mapping[_Key, _T]) -> None:
    for key in tracks.keys() | values.keys():
        tracks.setdefault(key, _Track()).put(date, values.get(key))
