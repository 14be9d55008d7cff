"""All that the history tools read from a store. Nothing here writes."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from checkmill.errors import ConfigError, StorageError
from checkmill.report.runs import METRIC_TABLES, RunView, as_object, outcome
from checkmill.results import Status
from checkmill.settings import Settings
from checkmill.storage.encryption import Cipher
from checkmill.storage.excerpts import CHECK_TABLES, STATUSES, Part, Span, Tally
from checkmill.storage.ledger import Message
from checkmill.storage.protocol import Store
from checkmill.storage.rows import Row
from checkmill.storage.tables import CHECKS, GROUP_CHECKS, JOB_STATE, METRIC_ERRORS
from checkmill.wording import did_you_mean

RECENT_RUNS = 30

STATE = Part(JOB_STATE)
VALUES = tuple(Part(table, ("result",)) for table in METRIC_TABLES)
WHOLE = (*map(Part, (*CHECK_TABLES, *METRIC_TABLES)), STATE)
"""All but the error rows."""

_WORST_FIRST = ("incomplete", "failed", "unchecked", "passed")
_MOST_LISTED = 1000


@dataclass(frozen=True)
class JobSummary:
    job_id: str
    last: RunView | None
    """None for a job that has only messages."""
    messages: Sequence[Message]
    recent: Sequence[Tally] = ()

    @property
    def outcome(self) -> str:
        return outcome(self.last.tally) if self.last else "unchecked"


@dataclass(frozen=True)
class ErrorRows:
    """Some of a run's error rows."""

    rows: Sequence[Row] = ()
    """Their `row_data` is a mapping, or None if it cannot be decrypted."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Of all that are kept, by metric, in the order of the rows."""


@dataclass(frozen=True)
class FailingGroups:
    """Some of a run's groups that did not pass."""

    rows: Sequence[Row] = ()
    is_cut: bool = False
    """Whether there are more, which no link leads to."""


class Reader:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings
        self._cipher = Cipher(settings.encryption.secret.get_secret_value()) if settings.encryption else None

    def require_jobs(self, job_ids: Collection[str]) -> None:
        known = self.store.jobs()
        if unknown := [name for name in job_ids if name not in known]:
            raise ConfigError(*(f"the storage has no job '{name}'{did_you_mean(name, known)}" for name in unknown))

    def runs(self, span: Span, parts: Sequence[Part]) -> list[RunView]:
        return [RunView.from_store(results) for results in self.store.excerpts(span, parts)]

    def summaries(self, span: Span) -> list[JobSummary]:
        """Those that need attention first."""
        last = {run.job_id: run for run in self.runs(replace(span, latest=1), (*STATUSES, STATE))}
        outboxes = {job: each for job, each in self.store.outboxes().items() if span.jobs is None or job in span.jobs}
        jobs = [JobSummary(job_id, last.get(job_id), outboxes.get(job_id, ())) for job_id in {*last, *outboxes}]
        return sorted(jobs, key=lambda job: (_WORST_FIRST.index(job.outcome), not job.messages, job.job_id))

    def with_recent(self, jobs: Sequence[JobSummary], span: Span) -> list[JobSummary]:
        job_ids = [job.job_id for job in jobs] if len(jobs) <= _MOST_LISTED else None
        tallies = self.store.tallies(replace(span, jobs=job_ids, latest=RECENT_RUNS))
        return [replace(job, recent=tallies.get(job.job_id, ())) for job in jobs]

    def check_history(self, span: Span, check_id: str) -> list[RunView]:
        """The check, and the metrics that it rested on."""
        checks = [Part(table, only=("check_id", [check_id])) for table in CHECK_TABLES]
        runs = self.runs(span, checks)
        metric_ids = {check.get("base_metric") for run in runs for check in run.checks.values()} - {None, ""}
        values = [Part(table, only=("metric_id", sorted(map(str, metric_ids)))) for table in METRIC_TABLES]
        return self.runs(span, [*checks, *values]) if metric_ids else runs

    def metric_history(self, span: Span, metric_id: str) -> list[RunView]:
        """The metric, and the checks on it."""
        parts = [Part(table, only=("metric_id", [metric_id])) for table in METRIC_TABLES]
        return self.runs(span, [*parts, Part(CHECKS, only=("base_metric", [metric_id]))])

    def group_rows(self, span: Span, part: Part) -> Iterator[tuple[datetime, Row]]:
        """With their reference dates, oldest first. A check's marks are keys of its row, as in a `RunView`."""
        for results in self.store.excerpts(span, [part]):
            for row in results.rows[part.table.name]:
                marks = row.get("marks")
                yield results.run.reference_date, row | dict.fromkeys(json.loads(marks), True) if marks else row

    def failing_groups(self, job_id: str, date: datetime) -> list[Row]:
        """By check, with those that could not be judged last."""
        part = Part(GROUP_CHECKS, only=("status", [Status.FAILURE.value, Status.ERROR.value]))
        rows = (row for _, row in self.group_rows(Span([job_id], date, date), part))
        return sorted(rows, key=lambda row: (row["check_id"], row["status"] != Status.FAILURE, row["group_values"]))

    def error_rows(self, job_id: str, date: datetime, chosen: slice, most_of_a_metric: int | None = None) -> ErrorRows:
        """A run may have hundreds of thousands, so their keys are read first, and then only the rows to show."""

        def read(part: Part) -> list[Row]:
            found = self.store.excerpts(Span([job_id], date, date), [part])
            rows = (row for results in found for row in results.rows[METRIC_ERRORS.name])
            return sorted(rows, key=lambda row: (row["metric_id"], row["error_hash"]))

        counts: Counter[str] = Counter()
        hashes = []
        for row in read(Part(METRIC_ERRORS, ("metric_id",))):
            counts[row["metric_id"]] += 1
            if most_of_a_metric is None or counts[row["metric_id"]] <= most_of_a_metric:
                hashes.append(row["error_hash"])
        rows = read(Part(METRIC_ERRORS, only=("error_hash", hashes[chosen]))) if hashes[chosen] else []
        return ErrorRows([row | {"row_data": self._cells(row["row_data"])} for row in rows], counts)

    def _cells(self, stored: str) -> Mapping[str, Any] | None:
        if stored.startswith("{"):
            return as_object(stored)
        try:
            return as_object(self._cipher.decrypt(stored)) if self._cipher else None
        except StorageError:
            return None
