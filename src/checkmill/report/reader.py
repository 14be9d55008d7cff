"""All that the history tools read from a store. Nothing here writes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, TypeVar

from checkmill.errors import ConfigError, StorageError
from checkmill.feedback import Feedback
from checkmill.groups import Group
from checkmill.report.distributions import is_drift
from checkmill.report.findings import failing_since, worst_first
from checkmill.report.rhythm import FEW_RUNS, MANY_RUNS, Lateness, lateness, needs_many_runs
from checkmill.report.runs import (
    METRIC_TABLES,
    STATES,
    RunView,
    as_object,
    is_expression,
    metrics_of,
    outcome,
    with_marks,
)
from checkmill.results import Status
from checkmill.settings import Settings
from checkmill.storage.encryption import Cipher
from checkmill.storage.excerpts import CHECK_TABLES, STATUSES, Part, Span, Tally
from checkmill.storage.group_rows import parse_group
from checkmill.storage.ledger import Message
from checkmill.storage.protocol import Store
from checkmill.storage.rows import Row, StoredRun
from checkmill.storage.tables import CHECKS, GROUP_CHECKS, JOB_STATE, METRIC_ERRORS, REGULAR_METRICS
from checkmill.wording import did_you_mean

_T = TypeVar("_T")

RECENT_RUNS = 30

STATE = Part(JOB_STATE)
VALUES = tuple(Part(table, ("result",)) for table in METRIC_TABLES)
WHOLE = (*map(Part, (*CHECK_TABLES, *METRIC_TABLES)), STATE)
"""All but the error rows."""

OWNED = tuple(Part(table, ("status", "is_critical", "metadata")) for table in CHECK_TABLES)

_MOST_LISTED = 900
_FIRST_LOOK_BACK = 1000


@dataclass(frozen=True)
class JobSummary:
    job_id: str
    last: RunView | None
    """None for a job that has only messages."""
    messages: Sequence[Message]
    recent: Sequence[Tally] = ()
    lateness: Lateness | None = None

    @property
    def outcome(self) -> str:
        return job_states(self.last, self.lateness)[0]


@dataclass(frozen=True)
class Standing:
    """How a job stands now, whatever period its pages show."""

    last: RunView
    """Whole, with its details."""
    first_date: datetime
    """Of the runs that a reader can choose among."""
    since: Mapping[str, datetime]
    """For checks that did not pass in the last run."""
    lateness: Lateness | None = None
    feedback: Feedback = field(default_factory=Feedback)
    messages: Sequence[Message] = ()
    later_runs: int = 0
    """Those after `last`, if a report ends before the job does."""

    @property
    def states(self) -> list[str]:
        return job_states(self.last, self.lateness)


@dataclass(frozen=True)
class ErrorRows:
    """Some of a run's error rows."""

    rows: Sequence[Row] = ()
    """Their `row_data` is a mapping, or None if it cannot be decrypted."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Of all that are kept, by metric, in the order of the rows."""
    length: int = 0
    """Of the list that these are a part of."""
    totals: Mapping[str, int] | None = None
    """By metric: how many there are, kept or not. Of a stored run, its details tell."""
    in_groups: Mapping[str, int | None] = field(default_factory=dict)
    """By a metric whose groups fail: how many of its rows are theirs, and so come first. None if they do not tell."""


@dataclass(frozen=True)
class FailingGroups:
    """Some of a run's groups that did not pass."""

    rows: Sequence[Row] = ()
    is_cut: bool = False
    """Whether there are more, which no link leads to."""


def job_states(last: RunView | None, late: Lateness | None) -> list[str]:
    """Gravest first. A job that has stopped is not passing."""
    own = outcome(last.tally) if last else "unchecked"
    return sorted({own, "late"} - {"passed", "unchecked"}, key=STATES.index) if late else [own]


def faults_first(run: RunView, groups: Sequence[Row] = (), only: str | None = None) -> dict[str, list[Group]]:
    """The metrics whose rows explain the checks that did not pass, or `only` one, for the worst check first.

    Each has the groups that fail by it, of the run's failing `groups`.
    """
    by_check: dict[str, list[Group]] = {}
    for row in groups:
        by_check.setdefault(row["check_id"], []).append(parse_group(row["group_values"]))
    found: dict[str, list[Group]] = {}
    for check in sorted((run.checks[each] for each in run.failing if only in (None, each)), key=worst_first):
        for metric_id in run.metrics_at_fault(check["check_id"]):
            found.setdefault(metric_id, []).extend(by_check.get(check["check_id"], ()))
    return found


class Reader:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings
        self._cipher = Cipher(settings.encryption.secret.get_secret_value()) if settings.encryption else None

    def at_once(self, job_id: str | None, read: Callable[["Reader"], _T]) -> _T:
        """For what takes several reads, of one job or of any."""

        def with_store(store: Store) -> _T:
            reader = copy(self)
            reader.store = store
            return read(reader)

        return self.store.at_once(Span(None if job_id is None else [job_id]), with_store)

    def require_jobs(self, job_ids: Collection[str]) -> None:
        known = self.store.jobs()
        if unknown := [name for name in job_ids if name not in known]:
            raise ConfigError(*(f"the storage has no job '{name}'{did_you_mean(name, known)}" for name in unknown))

    def runs(self, span: Span, parts: Sequence[Part], *, with_details: bool = False) -> list[RunView]:
        return [RunView.from_store(results) for results in self.store.excerpts(span, parts, with_seen=with_details)]

    def summaries(self, span: Span) -> list[JobSummary]:
        """Those that need attention first."""
        last = {run.job_id: run for run in self.runs(replace(span, latest=1), (*OWNED, STATE))}
        outboxes = {job: each for job, each in self.store.outboxes().items() if span.jobs is None or job in span.jobs}
        late = {} if span.end and span.end < datetime.now(UTC) else self.late_jobs(span.jobs)
        jobs = [
            JobSummary(job_id, last.get(job_id), outboxes.get(job_id, ()), lateness=late.get(job_id))
            for job_id in {*last, *outboxes}
        ]
        return sorted(jobs, key=lambda job: (STATES.index(job.outcome), not job.messages, job.job_id))

    def late_jobs(self, job_ids: Collection[str] | None) -> dict[str, Lateness]:
        def by_job(span: Span) -> dict[str, list[StoredRun]]:
            found = groupby(self.store.excerpts(span, ()), attrgetter("job_id"))
            return {job_id: [each.run for each in own] for job_id, own in found}

        runs, now = by_job(Span(job_ids, latest=FEW_RUNS)), datetime.now(UTC)
        if paused := [job_id for job_id, own in runs.items() if len(own) == FEW_RUNS and needs_many_runs(own, now)]:
            runs |= by_job(Span(paused if len(paused) <= _MOST_LISTED else job_ids, latest=MANY_RUNS))
        return {job_id: late for job_id, own in runs.items() if (late := self._lateness(own))}

    def standing(
        self, stored: Sequence[StoredRun], last: RunView, known: Sequence[RunView], check_ids: Collection[str]
    ) -> Standing:
        """`stored` are all of the job's runs. `known` are some in a row, with the statuses of `check_ids`."""
        ledger, later = self.store.ledger(last.job_id), sum(run.reference_date > last.date for run in stored)
        known = known if known and known[-1].date == last.date else [last]
        since = self._failing_since(known, [each for each in check_ids if each in last.failing], stored[0])
        late = None if later else self._lateness(stored)
        return Standing(last, stored[0].reference_date, since, late, ledger.feedback, ledger.messages, later)

    def with_recent(self, jobs: Sequence[JobSummary], span: Span) -> list[JobSummary]:
        job_ids = [job.job_id for job in jobs] if len(jobs) <= _MOST_LISTED else None
        tallies = self.store.tallies(replace(span, jobs=job_ids, latest=RECENT_RUNS))
        return [replace(job, recent=tallies.get(job.job_id, ())) for job in jobs]

    def check_history(self, span: Span, check_id: str, latest: Row | None) -> list[RunView]:
        """The check, and the metrics that it rested on. Mostly those are as in its `latest` result."""

        def read(known: Sequence[Row]) -> list[RunView]:
            checks = [Part(table, only=("check_id", [check_id])) for table in CHECK_TABLES]
            return self.runs(span, [*checks, *_parts_beneath(known)], with_details=True)

        runs = read(guess := [latest] if latest else [])
        found = [*guess, *(check for run in runs for check in run.checks.values())]
        return runs if _parts_beneath(found) == _parts_beneath(guess) else read(found)

    def metric_history(self, span: Span, metric_id: str, latest: Iterable[Row]) -> list[RunView]:
        """The metric, and the checks on it. The job's `latest` checks show which formulas name it."""
        parts = [Part(table, only=("metric_id", [metric_id])) for table in METRIC_TABLES]
        runs = self.runs(span, [*parts, Part(CHECKS, only=("base_metric", [metric_id]))])
        known = (*latest, *(check for run in runs for check in run.checks.values()))
        if not (own := [check for check in known if is_expression(check) and metric_id in metrics_of(check)]):
            return runs
        check_ids = sorted({*(row["check_id"] for row in own), *(each for run in runs for each in run.checks)})
        checks = Part(CHECKS, only=("check_id", check_ids) if len(check_ids) <= _MOST_LISTED else None)
        return self.runs(span, [checks, *_parts_beneath(own)], with_details=True)

    def profiles(self, run: RunView, checks: Sequence[Row], count: int = 1) -> list[RunView]:
        """What the drift checks among these saw in `count` runs up to this one, and in enough before those."""
        metric_ids = sorted({check["base_metric"] for check in checks if is_drift(check)})[:_MOST_LISTED]
        span = Span([run.job_id], end=run.date, latest=count + MANY_RUNS)
        return self.runs(span, [Part(REGULAR_METRICS, ("result",), ("metric_id", metric_ids))]) if metric_ids else []

    def group_rows(self, span: Span, part: Part) -> Iterator[tuple[datetime, Row]]:
        """With their reference dates, oldest first."""
        for results in self.store.excerpts(span, [part]):
            for row in results.rows[part.table.name]:
                yield results.run.reference_date, with_marks(row)

    def checks_at(self, job_id: str, date: datetime) -> RunView:
        for run in self.runs(Span([job_id], date, date), [*map(Part, CHECK_TABLES)], with_details=True):
            return run
        raise StorageError(f"A run of {job_id} was deleted while it was being read")

    def failing_groups(self, job_id: str, date: datetime) -> list[Row]:
        """By check, with those that could not be judged last."""
        part = Part(GROUP_CHECKS, only=("status", [Status.FAILURE.value, Status.ERROR.value]))
        rows = (row for _, row in self.group_rows(Span([job_id], date, date), part))
        return sorted(rows, key=lambda row: (row["check_id"], row["status"] != Status.FAILURE, row["group_values"]))

    def error_rows(
        self,
        job_id: str,
        date: datetime,
        chosen: slice,
        most_of_a_metric: int | None = None,
        first: Mapping[str, Sequence[Group]] | None = None,
        *,
        with_others: bool = True,
    ) -> ErrorRows:
        """A run may have hundreds of thousands, so their keys are read first, and then only the rows to show.

        `first` are the metrics whose rows come before any others, each with the groups whose rows lead among its own.
        """
        first = first or {}
        places = {metric_id: place for place, metric_id in enumerate(first)}
        leading: dict[str, set[str] | None] = {}

        def place(row: Row) -> tuple[int, str, bool, str]:
            metric_id, error_hash = row["metric_id"], row["error_hash"]
            return (
                places.get(metric_id, len(places)),
                metric_id,
                error_hash not in (leading.get(metric_id) or ()),
                error_hash,
            )

        def read(part: Part) -> list[Row]:
            found = self.store.excerpts(Span([job_id], date, date), [part])
            rows = (row for results in found for row in results.rows[METRIC_ERRORS.name])
            return sorted(rows, key=place)

        if grouped := [metric_id for metric_id, groups in first.items() if groups][:_MOST_LISTED]:
            for metric_id, own in groupby(
                read(Part(METRIC_ERRORS, ("metric_id", "row_data"), ("metric_id", grouped))), itemgetter("metric_id")
            ):
                leading[metric_id] = self._in_groups(own, first[metric_id])
        counts: Counter[str] = Counter()
        hashes = []
        for row in read(
            Part(METRIC_ERRORS, ("metric_id",), None if with_others else ("metric_id", [*first][:_MOST_LISTED]))
        ):
            counts[row["metric_id"]] += 1
            if most_of_a_metric is None or counts[row["metric_id"]] <= most_of_a_metric:
                hashes.append(row["error_hash"])
        rows = read(Part(METRIC_ERRORS, only=("error_hash", hashes[chosen]))) if hashes[chosen] else []
        rows = [row | {"row_data": self._cells(row["row_data"])} for row in rows]
        in_groups = {metric_id: None if own is None else len(own) for metric_id, own in leading.items()}
        return ErrorRows(rows, counts, len(hashes), in_groups=in_groups)

    def _in_groups(self, rows: Iterable[Row], groups: Sequence[Group]) -> set[str] | None:
        """The hashes of those rows that are in these groups. None if the rows lack a column of the groups."""
        columns, found = list(groups[0]), set()
        # A null is empty in an error row.
        wanted = {tuple(group.get(name) or "" for name in columns) for group in groups}
        for row in rows:
            cells = {name.lower(): cell for name, cell in (self._cells(row["row_data"]) or {}).items()}
            own = tuple(cells.get(name.lower()) for name in columns)
            if not all(isinstance(cell, str) for cell in own):
                return None
            if own in wanted:
                found.add(row["error_hash"])
        return found

    def _lateness(self, runs: Sequence[StoredRun]) -> Lateness | None:
        return lateness(runs, self.settings.date_time_options.time_zone, datetime.now(UTC))

    def _failing_since(
        self, runs: Sequence[RunView], check_ids: Sequence[str], first: StoredRun
    ) -> dict[str, datetime]:
        """A failure that reaches the first of these runs is followed back, however far it goes."""
        found: dict[str, datetime] = {}
        count = _FIRST_LOOK_BACK
        while True:
            ends = {check_id: failing_since(runs, check_id) for check_id in check_ids}
            found.update((check_id, since) for check_id, (since, _) in ends.items() if since)
            check_ids = [check_id for check_id, (since, is_whole) in ends.items() if since and not is_whole]
            if not check_ids or runs[0].date <= first.reference_date:
                return found
            only = ("check_id", check_ids) if len(check_ids) <= _MOST_LISTED else None
            earlier = Span([runs[0].job_id], end=runs[0].date - timedelta(milliseconds=1), latest=count)
            runs, count = self.runs(earlier, [replace(part, only=only) for part in STATUSES]), 16 * count

    def _cells(self, stored: str) -> Mapping[str, Any] | None:
        if stored.startswith("{"):
            return as_object(stored)
        try:
            return as_object(self._cipher.decrypt(stored)) if self._cipher else None
        except StorageError:
            return None


def _parts_beneath(checks: Sequence[Row]) -> list[Part]:
    """What it takes to chart these checks."""
    metric_ids = sorted({each for check in checks for each in metrics_of(check)})
    only = ("metric_id", metric_ids) if len(metric_ids) <= _MOST_LISTED else None
    values = [Part(table, only=only) for table in METRIC_TABLES if metric_ids]
    return [*values, STATE] if any(map(is_expression, checks)) else values
