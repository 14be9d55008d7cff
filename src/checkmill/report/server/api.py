"""The storage's routes."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from starlette.convertors import PathConvertor, register_url_convertor

from checkmill.report.changes import shown_config
from checkmill.report.dates import iso_date, parse_date, parse_period
from checkmill.report.listings import json_value
from checkmill.report.reader import RECENT_RUNS, STATE, WHOLE, Reader
from checkmill.report.runs import RunView, as_list, as_object, holds_cell, is_profile, outcome, shown_metadata
from checkmill.report.server.requests import Id, Json, Page, PageNumber, known_parameters, reading_parameters, refusals
from checkmill.results import Status
from checkmill.storage import tables
from checkmill.storage.details import Details
from checkmill.storage.evidence import decode_marks
from checkmill.storage.excerpts import Part, Span, Tally, state_of
from checkmill.storage.rows import ResultSet, Row

JOBS_PER_PAGE, RECORDS_PER_PAGE = 100, 1000
_JOBS_WITH_A_LONG_PERIOD = 12
"""Each may then come with a year of runs, and every check of every run is counted."""
_SHORT_PERIOD = timedelta(days=32)

_LISTS = {
    "regularMetrics": tables.REGULAR_METRICS,
    "composedMetrics": tables.COMPOSED_METRICS,
    "trendMetrics": tables.TREND_METRICS,
    "loadChecks": tables.LOAD_CHECKS,
    "checks": tables.CHECKS,
}
_DATE = "In referenceDateFormat or ISO 8601."
_camel = cache(to_camel)

Date = Annotated[str | None, Query(description=f"The reference date. {_DATE} Default: the latest.")]
Records = list[dict[str, Any]]


class _AnyText(PathConvertor):
    """An adopted store's job ids may hold anything."""

    regex = "(?s:.+)"


register_url_convertor("text", _AnyText())


class _Shape(BaseModel):
    """These only describe the answers, in the OpenAPI document."""

    model_config = ConfigDict(alias_generator=to_camel)


class RunSummary(_Shape):
    date: datetime
    state: str
    fail_count: int
    counts: dict[str, int]
    complete: bool


class JobSummary(_Shape):
    job_id: str
    job_description: str | None
    last_run: datetime
    late: bool
    results: list[RunSummary]


class _Heading(_Shape):
    job_id: str
    reference_date: datetime
    execution_date: datetime
    complete: bool


class JobState(_Heading):
    config: dict[str, Any]
    version_info: dict[str, Any]


class JobResults(_Heading):
    regular_metrics: Records
    problems: list[str]
    error_counts: dict[str, int]
    composed_metrics: Records
    trend_metrics: Records
    load_checks: Records
    checks: Records
    failed_groups: Records
    errors: Records


def router(reader: Reader, show_rows: bool) -> APIRouter:
    answers = refusals(_404="No such job, run or page.", _503="The storage cannot be used.")
    routes = APIRouter(
        prefix="/api/storage", tags=["storage"], dependencies=[Depends(known_parameters)], responses=answers
    )
    options = reader.settings.date_time_options
    iso = partial(iso_date, zone=options.time_zone)

    def one_run(job_id: str, date: str | None, parts: Sequence[Part]) -> tuple[ResultSet, dict[str, Any]]:
        with reading_parameters():
            moment = parse_date(_with_plus(date), options) if date else None
        for results in reader.store.excerpts(Span([job_id], moment, moment, latest=1), parts, with_seen=True):
            run = results.run
            dates = {"referenceDate": iso(run.reference_date), "executionDate": iso(run.execution_date)}
            return results, {"jobId": job_id, **dates, "complete": run.complete}
        raise HTTPException(404, f"The storage has no run of a job '{job_id}'" + (f" for {date}." if date else "."))

    def record(table: tables.Table, row: Row) -> dict[str, Any]:
        """As in the unified schema."""
        found = {}
        if table is tables.REGULAR_METRICS and holds_cell(row) and (is_profile(row) or not show_rows):
            row = row | {"additional_result": None}
        for column in (column for column in table.columns if row[column.name] is not None):
            value = row[column.name]
            if column.kind is tables.Kind.LIST:
                value = shown_metadata(value) if column.name == "metadata" else as_list(value)
            elif column.kind is tables.Kind.OBJECT:
                value = as_object(value)
            found[_camel(column.name)] = json_value(value, options.time_zone)
        return found | {"state": state_of(row)} if "check_id" in row else found

    def group_record(row: Row) -> dict[str, Any]:
        found = record(tables.GROUP_CHECKS, row | {"group_hash": None, "marks": None})
        return {"group" if name == "groupValues" else name: value for name, value in found.items()}

    @routes.get("/jobs", response_model=list[JobSummary])
    def list_jobs(
        request: Request,
        start: Annotated[
            str | None, Query(alias="start-dt", description=f"{_DATE} Default: each job's last 30 runs.")
        ] = None,
        end: Annotated[str | None, Query(alias="end-dt", description=f"{_DATE} A day is taken whole.")] = None,
        page: PageNumber = 1,
    ) -> Json:
        """The jobs that have runs in the period, by id, and how many checks did not succeed in each run."""
        with reading_parameters():
            first, last = parse_period(_with_plus(start) if start else None, _with_plus(end) if end else None, options)
        is_short = not first or (last and last - first < _SHORT_PERIOD)
        paging = Page(request, "page", page, JOBS_PER_PAGE if is_short else _JOBS_WITH_A_LONG_PERIOD)

        def read(own: Reader) -> tuple[list[RunView], Mapping[str, Sequence[Tally]], Collection[str]]:
            every = own.runs(Span(None, first, last, latest=1), [STATE])
            paging.require_within(len(every))
            span = Span([run.job_id for run in every[paging.chosen]], first, last, None if first else RECENT_RUNS)
            return every, own.store.tallies(span), own.late_jobs(span.jobs)

        every, tallies, late = reader.at_once(None, read)
        written = cache(iso)  # jobs share their dates

        def result(tally: Tally) -> dict[str, Any]:
            return {
                "date": written(tally.run.reference_date),
                "state": outcome(tally),
                "failCount": tally.failed or 0,
                "counts": tally.troubles,
                "complete": tally.run.complete,
            }

        def summary(run: RunView) -> dict[str, Any]:
            return {
                "jobId": run.job_id,
                "jobDescription": run.description,
                "lastRun": iso(run.date),
                "late": run.job_id in late,
                "results": list(map(result, tallies.get(run.job_id, ()))),
            }

        return Json(list(map(summary, every[paging.chosen])), headers=paging.headers(len(every)))

    @routes.get("/jobs/{job_id:text}/state", response_model=JobState)
    def job_state(job_id: Id, dt: Date = None) -> Json:
        """The job's configuration in one run, with its secrets masked."""
        results, heading = one_run(job_id, dt, [STATE])
        if not (state := RunView.from_store(results).state):
            raise HTTPException(404, "This run has no stored state.")
        config = shown_config(state["config"], reader.settings)
        return Json(heading | {"config": config, "versionInfo": as_object(state["version_info"])})

    @routes.get("/jobs/{job_id:text}/results", response_model=JobResults)
    def job_results(request: Request, job_id: Id, dt: Date = None, page: PageNumber = 1) -> Json:
        """One run's records. `errors` and the values of a topN come only if the server has --show-rows."""
        results, answer = one_run(job_id, dt, [part for part in WHOLE if part is not STATE])
        paging = Page(request, "page", page, RECORDS_PER_PAGE)
        errors = reader.error_rows(job_id, results.run.reference_date, paging.chosen) if show_rows else None
        has_failed = any(row["status"] != Status.SUCCESS for row in results.rows[tables.CHECKS.name])
        groups = reader.failing_groups(job_id, results.run.reference_date) if has_failed else []
        longest = max(*map(len, results.rows.values()), len(groups), sum(errors.counts.values()) if errors else 0)
        paging.require_within(longest)
        details, marks = Details.decode(results.details), decode_marks(results.check_marks)
        answer |= {"problems": list(details.problems), "errorCounts": details.error_counts}
        for name, table in _LISTS.items():
            rows = sorted(
                results.rows[table.name],
                key=lambda row: (row.get("metric_id") or row.get("check_id", ""), tables.rank_of(row)),
            )
            answer[name] = [
                record(table, row | {**marks.get(row.get("check_id", ""), {})}) for row in rows[paging.chosen]
            ]
        for check in answer["checks"]:
            if found := details.explanations.get(check["checkId"]):
                check["explanation"] = [{_camel(name): value for name, value in vars(each).items()} for each in found]
        answer["failedGroups"] = list(map(group_record, groups[paging.chosen]))
        answer["errors"] = [record(tables.METRIC_ERRORS, row) for row in errors.rows] if errors else []
        return Json(answer, headers=paging.headers(longest))

    return routes


def _with_plus(date: str) -> str:
    """In a URL that was not escaped, the + of an offset arrives as a space."""
    return re.sub(r"(?<=T)([0-9:.]+) (?=[0-9]{2}:[0-9]{2}$)", r"\1+", date)
