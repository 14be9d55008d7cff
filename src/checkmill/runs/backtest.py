"""Judge a job's checks, as now written, on its stored metrics. Nothing is read from a source, saved or sent."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import accumulate, takewhile
from typing import TypeVar

from checkmill.checks.anomaly.check import Anomaly
from checkmill.checks.load import compared_with_previous
from checkmill.feedback import Feedback
from checkmill.groups import Group
from checkmill.history import GroupSeries, History, Point, Profiles, Reach, SeenColumns
from checkmill.job.dependencies import beneath, column_checks, needed_by, ranked_metrics, windows
from checkmill.job.model import Job
from checkmill.metrics.past import read_past
from checkmill.replays import Replay
from checkmill.results import CheckResult
from checkmill.runs.judge import Judged, RunToJudge, judge_all
from checkmill.runs.memory_history import MemoryHistory, thresholds_by_group
from checkmill.runs.stored_runs import StoredDate, stored_dates
from checkmill.storage.protocol import Store

_T = TypeVar("_T")

_FIRST_DATES_AT_ONCE = 32
_MOST_VALUES_AT_ONCE = 2000
"""Each comes with its history, which takes room."""


class Backtest:
    """A metric that was stored as it is now written has its stored value and history, as it had in its run.

    A new or changed composed or trend metric has neither. Both are computed from the stored metrics beneath it.
    """

    def __init__(
        self,
        store: Store,
        job_id: str,
        job_on: Callable[[datetime], Job],
        check_ids: Collection[str],
        allow_empty: bool,
    ) -> None:
        """`job_on` gives the job as it reads on a date. `allow_empty` is that of the settings."""
        self._allow_empty = allow_empty
        self._store, self._job_id, self._job_on, self._check_ids = store, job_id, job_on, check_ids
        self.runs = store.runs(job_id)
        self.lacking: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By check id: on how many dates each regular metric beneath it was missing."""
        self.edited: Counter[str] = Counter()
        """By the id of a rule: on how many dates it counted other rows than it would now."""
        self._last_job: tuple[Job, Job] | None = None

    def replay(self, dates: Sequence[datetime]) -> Iterator[tuple[datetime, list[Replay]]]:
        """`dates` are those of stored runs in a row, in the job's zone. One that was pruned meanwhile is left out."""
        runs = [run.reference_date.astimezone(dates[0].tzinfo) for run in self.runs]
        every_run = (each for part in stored_dates(self._store, self._job_id, runs, self._job) for each in part)
        pasts = _Pasts(self._store, self._job_id, dates, every_run)
        for stored in stored_dates(self._store, self._job_id, dates, self._job):
            for each, judged in self._judge_in_order(stored, pasts):
                self._note_lacking(each, judged)
                self.edited.update(each.edited_rules)
                yield each.date, list(_replays(each, judged))

    def _job(self, date: datetime) -> Job:
        job = self._job_on(date)
        if not self._last_job or self._last_job[0] is not job:
            needed = needed_by(job, [check for check in job.checks if check.id in self._check_ids])
            load_checks = [check for check in job.load_checks if check.id in self._check_ids]
            self._last_job = job, replace(needed, load_checks=load_checks)
        return self._last_job[1]

    def _judge_in_order(self, waiting: Sequence[StoredDate], pasts: "_Pasts") -> Iterator[tuple[StoredDate, Judged]]:
        """Many dates are judged at once, though a verdict's threshold decides how far back the next date looks.

        The stored thresholds are taken to hold. Where one does not, the dates after it are judged again.
        """
        for each in waiting:
            pasts.thresholds.note(each.date, each.thresholds, each.group_thresholds)
        most = _FIRST_DATES_AT_ONCE
        while waiting:
            sizes = accumulate(len(each.values) for each in waiting[:most])
            batch = waiting[: max(sum(1 for _ in takewhile(lambda size: size <= _MOST_VALUES_AT_ONCE, sizes)), 1)]
            judged = judge_all([pasts.to_judge(each, self._allow_empty) for each in batch])
            held = [pasts.thresholds.confirm(*each) for each in zip(batch, judged, strict=True)]
            sound = len(batch) if all(held) else held.index(False) + 1
            yield from zip(batch[:sound], judged, strict=False)
            waiting, most = waiting[sound:], 2 * sound

    def _note_lacking(self, stored: StoredDate, judged: Judged) -> None:
        job, replayed = stored.job, {each.check_id for each in judged.checks}
        for check in (each for each in job.checks if each.id not in replayed):
            missing = set(beneath(job, check.metric_ids)) - {each.metric_id for each in judged.metrics}
            self.lacking[check.id].update(each.id for each in job.regular_metrics if each.id in missing)


class _Thresholds:
    """Those of the anomaly checks: as replayed, or until then as stored."""

    def __init__(self) -> None:
        self.whole: dict[datetime, dict[str, float | None]] = {}
        self.groups: dict[datetime, dict[str, Mapping[Group, float]]] = {}

    def note(
        self, date: datetime, whole: Mapping[str, float | None], groups: Mapping[str, Mapping[Group, float]]
    ) -> None:
        self.whole[date.astimezone(UTC)], self.groups[date.astimezone(UTC)] = dict(whole), dict(groups)

    def confirm(self, stored: StoredDate, judged: Judged) -> bool:
        """Take those of a replay. The answer is whether they are the ones that were assumed."""
        date = stored.date.astimezone(UTC)
        whole, groups = self.whole[date], self.groups[date]
        anomalies = {each.id for each in stored.job.checks if isinstance(each, Anomaly)}
        by_group, held = thresholds_by_group(judged.group_checks), True
        for result in (each for each in judged.checks if each.check_id in anomalies):
            check_id, own = result.check_id, by_group.get(result.check_id, {})
            held &= whole.get(check_id) == result.compared_threshold and groups.get(check_id, {}) == own
            whole[check_id], groups[check_id] = result.compared_threshold, own
        return held


class _Pasts:
    """What each date of a backtest looks back on."""

    def __init__(self, store: Store, job_id: str, dates: Sequence[datetime], every_run: Iterator[StoredDate]) -> None:
        """`every_run` is read only if a metric's history has to be computed anew, which starts at the first run."""
        self._store, self._job_id, self._underived = store, job_id, every_run
        self._stored = MemoryHistory(store, job_id, dates[0], dates[-1])
        self._derived = MemoryHistory(None, job_id, dates[0], dates[-1])
        self._derived_until: datetime | None = None
        self._stored_throughout: MemoryHistory | None = None
        self._last = dates[-1]
        self.thresholds = _Thresholds()

    def to_judge(self, stored: StoredDate, allow_empty: bool) -> RunToJudge:
        if any(metric_id in stored.changed for metric_id, _, _ in windows(stored.job)):
            self._derive_until(stored.date.astimezone(UTC))
        return self._to_judge(stored, stored.job, self._stored, allow_empty)

    def _to_judge(self, stored: StoredDate, job: Job, history: History, allow_empty: bool) -> RunToJudge:
        history = _History(history, self._derived, stored.changed, self.thresholds)
        looks, feedback = list(windows(job)), history.feedback(self._job_id)
        past = read_past(history, self._job_id, stored.date, looks, ranked_metrics(job), job.groupings, feedback)
        previous = history.previous_columns(self._job_id, stored.date, column_checks(job))
        load_checks = compared_with_previous(job.load_checks, stored.load_checks, previous, None)
        return RunToJudge(job, stored.values, past, allow_empty, stored.gaps, load_checks)

    def _derive_until(self, date: datetime) -> None:
        while (not self._derived_until or self._derived_until < date) and (stored := next(self._underived, None)):
            history = self._stored_throughout or MemoryHistory(self._store, self._job_id, stored.date, self._last)
            (judged,) = judge_all(
                [self._to_judge(stored, replace(stored.job, checks=(), load_checks=()), history, False)]
            )
            records = [each for each in (*judged.metrics, *judged.group_metrics) if each.kind != "regular"]
            self._derived.add_records(stored.job, stored.date, records)
            self._derived_until, self._stored_throughout = stored.date.astimezone(UTC), history


@dataclass(frozen=True)
class _History:
    """The store's, but for the metrics that are computed anew and the thresholds of the replays."""

    stored: History
    derived: History
    changed: Collection[str]
    replayed: _Thresholds

    def series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Sequence[Point]]:
        return self._of_either(reaches, lambda history, own: history.series(job_id, before, own))

    def group_series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, GroupSeries]:
        return self._of_either(reaches, lambda history, own: history.group_series(job_id, before, own))

    def profiles(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Profiles]:
        return self.stored.profiles(job_id, before, reaches)

    def previous_columns(self, job_id: str, before: datetime, check_ids: Collection[str]) -> Mapping[str, SeenColumns]:
        return self.stored.previous_columns(job_id, before, check_ids)

    def feedback(self, job_id: str) -> Feedback:
        """A replay says what would fail, so it leaves the mutes out."""
        return Feedback(marks=self.stored.feedback(job_id).marks)

    def previous_ranks(self, job_id: str, before: datetime, metric_ids: Collection[str]) -> Mapping[str, Sequence[str]]:
        return self.stored.previous_ranks(job_id, before, metric_ids)

    def thresholds(self, job_id: str, date: datetime, check_ids: Collection[str]) -> Mapping[str, float | None]:
        if (own := self.replayed.whole.get(date)) is None:
            return self.stored.thresholds(job_id, date, check_ids)
        return {each: own[each] for each in check_ids if each in own}

    def group_thresholds(
        self, job_id: str, date: datetime, check_ids: Collection[str]
    ) -> Mapping[str, Mapping[Group, float]]:
        if (own := self.replayed.groups.get(date)) is None:
            return self.stored.group_thresholds(job_id, date, check_ids)
        return {each: own[each] for each in check_ids if each in own}

    def _of_either(
        self, reaches: Mapping[str, Reach], read: Callable[[History, Mapping[str, Reach]], Mapping[str, _T]]
    ) -> dict[str, _T]:
        changed = {each: reach for each, reach in reaches.items() if each in self.changed}
        as_stored = {each: reach for each, reach in reaches.items() if each not in changed}
        return {**read(self.stored, as_stored), **read(self.derived, changed)}


def _replays(stored: StoredDate, judged: Judged) -> Iterator[Replay]:
    values = judged.base_values()

    def replay(result: CheckResult, groups: Sequence[Replay] = ()) -> Replay:
        key = result.check_id, result.group
        value = values.get(key, math.nan)
        return Replay(stored.date, result, value, stored.status_of(*key), groups, stored.was_critical(*key))

    of_groups: dict[str, list[Replay]] = {}
    for result in judged.group_checks:
        of_groups.setdefault(result.check_id, []).append(replay(result))
    return (replay(result, of_groups.get(result.check_id, ())) for result in judged.checks)
