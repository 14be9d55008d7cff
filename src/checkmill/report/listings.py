"""The lists that `checkmill history` prints."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Any, Self

from checkmill.errors import ConfigError
from checkmill.feedback import Feedback, Reply
from checkmill.report.dates import iso_date, show_date, show_last_date
from checkmill.report.findings import checks_on, reading
from checkmill.report.reader import VALUES, Reader
from checkmill.report.runs import STATES, RunView, holds_cell, outcome, run_status, written_group
from checkmill.storage.excerpts import CHECK_TABLES, STATUSES, Part, Span, state_of
from checkmill.storage.rows import Row
from checkmill.storage.tables import CHECKS
from checkmill.wording import did_you_mean, listing, show_number

_BOUNDS = {"lowerBound": "Lower bound", "upperBound": "Upper bound"}
_STATE = {"status": "", "state": "Status"}
VALUE_COLUMNS = {"value": "Value", **_BOUNDS, **_STATE, "note": "Note"}
CHECK_COLUMNS = {**_STATE, **_BOUNDS, "message": "Message"}
COUNT_COLUMNS = {"failed": "Failed", "error": "Errors", "warned": "Warned", "muted": "Muted"}
_VERDICT = {**_STATE, "checks": "Checks", "failCount": "", **COUNT_COLUMNS}


@dataclass(frozen=True)
class Listing:
    columns: Mapping[str, str]
    """Titles by key. One with no title is only for programs."""
    records: Sequence[Mapping[str, Any]]

    @classmethod
    def of(cls, columns: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> Self:
        return cls(columns, [dict(zip(columns, row, strict=True)) for row in rows])

    def for_programs(self, zone: tzinfo) -> Iterator[dict[str, Any]]:
        return (self.plain(record, zone) for record in self.records)

    @staticmethod
    def plain(record: Mapping[str, Any], zone: tzinfo) -> dict[str, Any]:
        return {name: json_value(value, zone) for name, value in record.items()}


def json_value(value: Any, zone: tzinfo) -> Any:
    """JSON has no dates, NaN or infinities, so they are text."""
    if isinstance(value, datetime):
        return iso_date(value, zone)
    return show_number(value) if isinstance(value, float) and not math.isfinite(value) else value


def jobs(reader: Reader, span: Span) -> Listing:
    columns = {
        "jobId": "Job",
        "lastRun": "Last run",
        **_VERDICT,
        "late": "",
        "undelivered": "Undelivered",
        "jobDescription": "Description",
    }
    rows = [
        (
            job.job_id,
            job.last and job.last.date,
            job.last and run_status(job.last.tally),
            job.last and job.outcome,
            *_counts(job.last),
            bool(job.lateness),
            len(job.messages),
            job.last and job.last.description,
        )
        for job in reader.summaries(span)
    ]
    return Listing.of(columns, rows)


def runs(reader: Reader, span: Span) -> Listing:
    columns = {
        "referenceDate": "Reference date",
        "executionDate": "Executed",
        **_VERDICT,
        "failedChecks": "Did not pass",
        "learningChecks": "Still learning",
    }
    rows = [
        (
            run.date,
            run.stored.execution_date,
            run_status(run.tally),
            outcome(run.tally),
            *_counts(run),
            run.failing,
            run.learning,
        )
        for run in reader.runs(span, STATUSES)
    ]
    return Listing.of(columns, rows)


def values(reader: Reader, span: Span, metric_id: str) -> Listing:
    """With what the checks on the metric allowed, and the worst of their statuses."""
    latest = [check for run in reader.runs(replace(span, latest=1), [Part(CHECKS)]) for check in run.checks.values()]
    found, rows = reader.metric_history(span, metric_id, latest), []
    for run in (run for run in found if metric_id in run.metrics):
        rows.append((run.date, *value_cells(run.metrics[metric_id][0], list(checks_on(run, metric_id)))))
    if found and not rows:
        raise _unknown(reader, span, "metric", metric_id)
    return Listing.of({"referenceDate": "Reference date"} | VALUE_COLUMNS, rows)


def verdicts(reader: Reader, span: Span, check_id: str) -> Listing:
    found = reader.runs(span, [Part(table, only=("check_id", [check_id])) for table in CHECK_TABLES])
    rows = [(run.date, *check_cells(run.checks[check_id])) for run in found if check_id in run.checks]
    if found and not rows:
        raise _unknown(reader, span, "check", check_id)
    return Listing.of({"referenceDate": "Reference date"} | CHECK_COLUMNS, rows)


def replies(feedback: Feedback, last_run: datetime | None, zone: tzinfo) -> list[Listing]:
    """A job's mutes that have not ended, and its marks."""

    def signed(reply: Reply) -> tuple[str, ...]:
        return reply.who, show_date(reply.when.replace(second=0, microsecond=0), zone), reply.why

    by = {"who": "By", "when": "On", "why": "Why"}
    mutes = [
        (each.check_id, written_group(each.group), show_last_date(each.until, zone), *signed(each))
        for each in feedback.mutes
        if not last_run or last_run <= each.until
    ]
    marks = [
        (
            each.check_id,
            written_group(each.group),
            each.kind,
            show_date(each.first, zone),
            show_last_date(each.last, zone),
            *signed(each),
        )
        for each in feedback.marks
    ]
    return [
        Listing.of({"checkId": "Muted check", "group": "Group", "until": "Until"} | by, mutes),
        Listing.of({"checkId": "Marked check", "group": "Group", "kind": "As", "from": "From", "to": "To"} | by, marks),
    ]


def value_cells(metric: Row, checks: Sequence[Row]) -> tuple[object, ...]:
    """For `VALUE_COLUMNS`."""
    judged, note = reading(metric["result"], checks), None if holds_cell(metric) else metric["additional_result"]
    return judged.value, judged.lower, judged.upper, _status(checks), judged.verdict, note


def check_cells(check: Row) -> tuple[object, ...]:
    """For `CHECK_COLUMNS`."""
    allowed = reading(math.nan, [check])
    return _status([check]), state_of(check), allowed.lower, allowed.upper, check["message"]


def _status(checks: Sequence[Row]) -> str | None:
    """The worst of their states, if none were a warning or muted."""
    states = (state_of(check | {"is_warning": False, "is_muted": False}) for check in checks)
    return min(states, key=STATES.index, default=None)


def _unknown(reader: Reader, span: Span, kind: str, name: str) -> ConfigError:
    runs = reader.runs(replace(span, latest=1), (*VALUES, *STATUSES))
    metrics, checks = [each for run in runs for each in run.metrics], [each for run in runs for each in run.checks]
    known = sorted(metrics if kind == "metric" else checks)
    hint = did_you_mean(name, known) or (f"; the last one has {listing(known)}" if known else "")
    hint = f"; for the check, give --check {name}" if kind == "metric" and name in checks else hint
    return ConfigError(f"these runs of {', '.join(span.jobs or ())} have no {kind} '{name}'{hint}")


def _counts(run: RunView | None) -> list[int]:
    """For `_VERDICT`, after the state."""
    if not run:
        return [0] * (len(_VERDICT) - len(_STATE))
    return [len(run.checks), len(run.failing), *(run.counts[state] for state in COUNT_COLUMNS)]
