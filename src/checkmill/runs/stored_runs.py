"""Stored runs as the values that were measured, so that they can be judged again."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from checkmill.checks.evidence import Gap
from checkmill.checks.load import ColumnsUnchanged
from checkmill.groups import WHOLE, Group
from checkmill.job.dependencies import beneath, column_checks, sources_of
from checkmill.job.model import Job
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.failing_rows import FailingRows
from checkmill.metrics.groupings import spelt
from checkmill.results import CheckResult, MetricResult, Seen, Status, Values, by_series, compact_json, storable
from checkmill.runs.memory_history import only_these
from checkmill.storage.evidence import decode_marks, decode_seen
from checkmill.storage.excerpts import Part, Span, columns_seen
from checkmill.storage.group_rows import group_metrics, parse_group
from checkmill.storage.protocol import Store
from checkmill.storage.rows import ResultSet, Row, job_in
from checkmill.storage.tables import (
    CHECKS,
    COMPOSED_METRICS,
    GROUP_CHECKS,
    GROUP_METRICS,
    JOB_STATE,
    LOAD_CHECKS,
    REGULAR_METRICS,
    TREND_METRICS,
    Table,
    rank_of,
)
from checkmill.wording import upper_snake

_MOST_RUNS_READ = 1000
_MOST_ROWS_READ = 400_000
_VERDICT = ("status", "is_critical")


@dataclass(frozen=True)
class StoredDate:
    date: datetime
    job: Job
    """As it reads now on that date, without the checks that a stream skipped then."""
    values: Values
    """Its regular metrics, and the trend metrics that were stored as they are now written."""
    changed: set[str]
    """Ids of the composed and trend metrics that were not."""
    gaps: Sequence[Gap]
    verdicts: Mapping[tuple[str, Group], Row]
    """By check id and group."""
    load_checks: Sequence[CheckResult]
    """What its `columnsUnchanged` checks found in their sources, as yet uncompared."""
    edited_rules: Sequence[str]
    """Ids of those whose failing rows were counted with other columns, values or ranges than they have now."""

    def status_of(self, check_id: str, group: Group) -> Status | None:
        row = self.verdicts.get((check_id, group))
        return Status(row["status"]) if row else None

    def was_critical(self, check_id: str, group: Group) -> bool | None:
        return self.verdicts.get((check_id, group), {}).get("is_critical")

    @property
    def thresholds(self) -> dict[str, float | None]:
        return {
            check_id: row.get("compared_threshold") for (check_id, group), row in self.verdicts.items() if not group
        }

    @property
    def group_thresholds(self) -> dict[str, dict[Group, float]]:
        found: dict[str, dict[Group, float]] = {}
        for (check_id, group), row in self.verdicts.items():
            if group and row["compared_threshold"] is not None:
                found.setdefault(check_id, {})[group] = row["compared_threshold"]
        return found


def stored_dates(
    store: Store, job_id: str, dates: Sequence[datetime], job_on: Callable[[datetime], Job]
) -> Iterator[list[StoredDate]]:
    """The runs of these dates, which follow each other. As many as fit in memory are read together."""
    start = 0
    while start < len(dates):
        first = job_on(dates[start])
        most_groups = max((each.max_groups for each in first.regular_metrics if each.group_by), default=0)
        count = min(_MOST_ROWS_READ // max(most_groups * len(first.groupings), 1) or 1, _MOST_RUNS_READ)
        jobs = {date.astimezone(UTC): (date, job_on(date)) for date in dates[start : start + count]}
        found = _read(store, Span([job_id], min(jobs), max(jobs)), [job for _, job in jobs.values()])
        yield [_as_measured(each, *jobs[each.run.reference_date]) for each in found if each.run.reference_date in jobs]
        start += count


def _read(store: Store, span: Span, jobs: Sequence[Job]) -> Sequence[ResultSet]:
    regular = {each.id for job in jobs for each in job.regular_metrics}
    derived = {each for job in jobs for each in job.inputs}
    measured = ("result", "source_id", *(("column_names", "params") if jobs[0].origins else ()))
    parts = [
        Part(REGULAR_METRICS, measured, only_these("metric_id", regular)),
        Part(CHECKS, (*_VERDICT, "message", "source_id", "compared_threshold")),
    ]
    if derived:
        parts += [
            Part(COMPOSED_METRICS, ("formula",), only_these("metric_id", derived)),
            Part(TREND_METRICS, ("metric_name", "params", "result"), only_these("metric_id", derived)),
        ]
    if grouped := {each for job in jobs for each in job.groupings}:
        check_ids = {each.id for job in jobs for each in job.checks}
        parts += [
            Part(GROUP_METRICS, None, only_these("metric_id", grouped)),
            Part(GROUP_CHECKS, ("group_values", "status", "compared_threshold"), only_these("check_id", check_ids)),
        ]
    if watching := {each for job in jobs for each in column_checks(job)}:
        parts.append(
            Part(LOAD_CHECKS, (*_VERDICT, "check_name", "expected", "message"), only_these("check_id", watching))
        )
    if jobs[0].streams:
        parts.append(Part(JOB_STATE, ("config",)))
    found = store.excerpts(span, parts, with_seen=True)
    if any(each.metrics_seen is None for each in found):  # what they saw has to be told from other rows
        parts = [each for each in parts if each.table not in (REGULAR_METRICS, JOB_STATE)]
        parts += [Part(REGULAR_METRICS, measured), Part(JOB_STATE, ("config",))]
        return store.excerpts(span, parts, with_seen=True)
    return found


def _as_measured(stored: ResultSet, date: datetime, job: Job) -> StoredDate:
    regular, composed, trends, groups = (
        _by_id(stored, table) for table in (REGULAR_METRICS, COMPOSED_METRICS, TREND_METRICS, GROUP_METRICS)
    )
    seen = _counted_rows(stored) if stored.metrics_seen is None else decode_seen(stored.metrics_seen)
    records: list[MetricResult] = []
    for entry in job.regular_metrics:
        own = _regular_records(entry, regular.get(entry.id, ()), seen.get(entry.id))
        if own and own[0].computed and entry.group_by:
            of_groups = _group_records(own[0], groups.get(entry.id, ()), job)
            had_no_rows = own[0].seen and not own[0].seen.rows
            own = [*own, *of_groups] if of_groups or had_no_rows else []  # or it was not grouped so then
        records += own
    changed = _changed(job, composed, trends)
    present = {each.metric_id for each in records}
    sources = sources_of(job, (trend.id for trend in job.trend_metrics))
    for trend in (each for each in job.trend_metrics if each.id not in changed):
        if trend.id in job.groupings and not present >= set(beneath(job, [trend.id])) - job.inputs.keys():
            continue
        (row,) = trends[trend.id]
        broke = math.isnan(row["result"]) and not stored.run.complete
        records.append(whole := trend.record(sources[trend.id], computed=not broke, **_outcome(row)))
        of_groups = _group_records(whole, groups.get(trend.id, ()), job)
        records += [each for each in of_groups if not math.isnan(each.result)]  # why one is NaN is found anew
    verdicts = dict(_verdicts(stored, job))
    if job.streams:  # which skips its checks in an empty window, if that is allowed
        skipped = {str(each["id"]) for each in _entries_then(stored, "checks")} - {each for each, _ in verdicts}
        job = replace(job, checks=[each for each in job.checks if each.id not in skipped]) if skipped else job
    gaps = list(_gaps(stored)) if job.streams else ()
    load_checks, edited = list(_columns_found(stored, job)), list(_edited_rules(job, regular))
    return StoredDate(date, job, by_series(records), changed, gaps, verdicts, load_checks, edited)


def _edited_rules(job: Job, regular: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    """A rule keeps its id through such an edit."""
    for entry in (each for each in job.regular_metrics if job.origins and isinstance(each.params, FailingRows)):
        now = sorted(entry.columns), entry.params.model_dump(mode="json", by_alias=True, exclude_none=True)
        for row in regular.get(entry.id, ()):
            if (sorted(json.loads(row["column_names"] or "[]")), json.loads(row["params"] or "{}")) != now:
                yield entry.id


def _columns_found(stored: ResultSet, job: Job) -> Iterator[CheckResult]:
    seen, rows = columns_seen(stored), {row["check_id"]: row for row in stored.rows.get(LOAD_CHECKS.name, ())}
    for check in (each for each in job.load_checks if isinstance(each, ColumnsUnchanged)):
        if check.id in seen:
            yield check.noted(seen[check.id])
        elif (row := rows.get(check.id)) and row["expected"] == check.expected:
            yield check.verdict(None, row["message"])


def _group_records(whole: MetricResult, rows: Sequence[Row], job: Job) -> list[MetricResult]:
    columns = job.groupings.get(whole.metric_id, ())
    found = ((each, spelt(each.group, columns)) for each in group_metrics(rows, {whole.metric_id: whole}))
    return [each if group is each.group else replace(each, group=group) for each, group in found if group]


def _verdicts(stored: ResultSet, job: Job) -> Iterator[tuple[tuple[str, Group], Row]]:
    for table in (LOAD_CHECKS, CHECKS):
        yield from (((row["check_id"], WHOLE), row) for row in stored.rows.get(table.name, ()))
    columns = {each.id: job.grouping_of(each) for each in job.checks}
    for row in stored.rows.get(GROUP_CHECKS.name, ()):
        if group := spelt(parse_group(row["group_values"]), columns.get(row["check_id"], ())):
            yield (row["check_id"], group), row


def _gaps(stored: ResultSet) -> Iterator[Gap]:
    """Of a stream's window. They are told from its checks, so that a new check of the same sources is judged alike."""
    marks = decode_marks(stored.check_marks)
    checks = [(row, frozenset(json.loads(row["source_id"]))) for row in stored.rows[CHECKS.name]]
    not_errors = [sources for row, sources in checks if row["status"] != Status.ERROR]
    for row, sources in sorted(checks, key=lambda each: -len(each[1])):
        own = marks.get(row["check_id"], {})
        # Where a run was stored without its evidence, errors all round may have been those of an empty window.
        may_be_empty = stored.metrics_seen is None and not any(sources <= each for each in not_errors)
        if "is_in_empty_window" in own or may_be_empty:
            yield Gap(row["message"] or "", sources, "empty")
        if "lacks_records" in own:
            yield Gap("The stream could not check all records of this window", sources)


def _entries_then(stored: ResultSet, section: str) -> list[Mapping[str, Any]]:
    """Of a section of the job as it was stored."""
    return [entry for row in stored.rows[JOB_STATE.name] for entry in _entries_in(row["config"], section)]


@lru_cache(maxsize=2)
def _entries_in(config: str, section: str) -> list[Mapping[str, Any]]:
    parts = [job_in(json.loads(config)).get(section)]
    for part in parts:
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return [part for part in parts if isinstance(part, dict) and "id" in part]


def _counted_rows(stored: ResultSet) -> dict[str, Seen]:
    """For a run that was stored without its evidence: the metrics of a source that an unfiltered count found empty."""
    rows = stored.rows[REGULAR_METRICS.name]
    filtered = {str(part.get("id")) for part in _entries_then(stored, "metrics") if part.get("filter")}
    counts = (row for row in rows if row["metric_name"] == "ROW_COUNT" and row["metric_id"] not in filtered)
    empty = {row["source_id"] for row in counts if row["result"] == 0}
    return {row["metric_id"]: Seen(rows=0, source_rows=0) for row in rows if row["source_id"] in empty}


def _changed(job: Job, composed: Mapping[str, Sequence[Row]], trends: Mapping[str, Sequence[Row]]) -> set[str]:
    """Ids of the composed and trend metrics that are not stored as written, or that rest on such a one."""
    changed = set()
    for formula in job.composed_metrics:
        if [row["formula"] for row in composed.get(formula.id, ())] != [storable(formula.formula.text)]:
            changed.add(formula.id)
    for trend in job.trend_metrics:
        blank = trend.record((), result=math.nan)
        stored = [(row["metric_name"], row["params"]) for row in trends.get(trend.id, ())]
        if stored != [(blank.metric_name, compact_json(blank.params))]:
            changed.add(trend.id)
    while more := {each for each, named in job.inputs.items() if each not in changed and changed.intersection(named)}:
        changed |= more
    return changed


def _regular_records(entry: RegularMetric, rows: Sequence[Row], seen: Seen | None) -> list[MetricResult]:
    """None if another kind of metric had this id then."""
    name = upper_snake(entry.params.name)
    return [
        MetricResult(
            kind="regular",
            metric_id=entry.id,
            metric_name=row["metric_name"],
            source_id=(entry.source,),
            column_names=entry.columns,
            # Only a fault leaves a note beside a regular metric's NaN.
            computed=not (math.isnan(row["result"]) and row["additional_result"]),
            seen=seen,
            rank=rank_of(row) or None,
            **_outcome(row),
        )
        for row in sorted(rows, key=rank_of)
        if (entry.params.name == "topN" if rank_of(row) else row["metric_name"] == name)
    ]


def _outcome(row: Row) -> Row:
    return {name: row[name] for name in ("result", "additional_result")}


def _by_id(stored: ResultSet, table: Table) -> Mapping[str, Sequence[Row]]:
    rows: dict[str, list[Row]] = {}
    for row in stored.rows.get(table.name, ()):
        rows.setdefault(row["metric_id"], []).append(row)
    return rows
