"""The pages. Each reads only the columns and the runs that it shows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from checkmill.report.changes import config_changes, shown_config
from checkmill.report.dates import parse_key, parse_period
from checkmill.report.group_maps import group_map
from checkmill.report.links import CHOICES, Pager, ServerLinks
from checkmill.report.pages import Pages
from checkmill.report.reader import STATE, VALUES, WHOLE, FailingGroups, Reader, faults_first
from checkmill.report.rendering import document
from checkmill.report.runs import STATES, RunView
from checkmill.report.server.requests import Id, Page, reading_parameters
from checkmill.storage.excerpts import STATUSES, Span
from checkmill.storage.rows import StoredRun

JOBS_PER_PAGE, RUNS_PER_PAGE, ENTRIES_PER_PAGE, ROWS_PER_PAGE, GROUPS_PER_PAGE = 50, 400, 100, 100, 20
_ROWS_AMONG_OTHERS, _ROWS_OF_A_CHECK = 10, 5
"""Of each metric: on a run's page that has several metrics' rows, and on a check's page."""
_FOR_PROGRAMS = ("api", "metrics", "healthz", "openapi.json")

EntryId = Annotated[Id, Query(alias="id")]


@dataclass(frozen=True)
class _Period:
    """One page of the runs that were asked for, counted from the latest."""

    stored: Sequence[StoredRun]
    """All of the job's."""
    span: Span
    pager: Pager | None
    earlier: datetime | None
    """The date of the run before them."""


def router(reader: Reader, show_rows: bool) -> APIRouter:
    routes, options = APIRouter(include_in_schema=False), reader.settings.date_time_options

    def pages_for(request: Request) -> Pages:
        chosen = {name: each for name in CHOICES if (each := request.query_params.get(name))}
        if chosen.get("status", "passed") not in STATES:
            raise HTTPException(400, f"There is no status '{chosen['status']}'; the statuses are {', '.join(STATES)}.")
        return Pages(options.time_zone, ServerLinks(chosen), show_rows, partial(_paged, request))

    def runs_of(job_id: str) -> Sequence[StoredRun]:
        if stored := reader.store.runs(job_id):
            return stored
        raise HTTPException(404, f"The storage has no runs of a job '{job_id}'.")

    def period_of(request: Request, job_id: str) -> _Period:
        with reading_parameters():
            start, end = (request.query_params.get(name) or None for name in ("from", "to"))
            asked = Span([job_id], *parse_period(start, end, options))
        stored = runs_of(job_id)
        dates = [run.reference_date for run in reversed(stored) if asked.holds(run.reference_date)]
        chosen, pager = _paged(request, "page", len(dates))
        if not (shown := dates[chosen]):
            return _Period(stored, asked, None, None)
        earlier = max((run.reference_date for run in stored if run.reference_date < shown[-1]), default=None)
        return _Period(stored, Span([job_id], shown[-1], shown[0]), pager, earlier)

    def last_run(job_id: str, period: _Period) -> RunView:
        date = period.stored[-1].reference_date
        for run in reader.runs(Span([job_id], date, date), WHOLE, with_details=True):
            return run
        raise HTTPException(404, "These runs have just been deleted.")

    def failing_groups(
        request: Request, run: RunView, check_ids: Collection[str]
    ) -> tuple[FailingGroups, Pager | None]:
        rows = reader.failing_groups(run.job_id, run.date) if check_ids else []
        rows = [row for row in rows if row["check_id"] in check_ids]
        chosen, pager = _paged(request, "groups", len(rows))
        return FailingGroups(rows[chosen]), pager

    @routes.get("/")
    def jobs_page(request: Request) -> HTMLResponse:
        pages, jobs = pages_for(request), reader.summaries(Span())
        listed = pages.chosen_jobs(jobs)
        chosen, pager = _paged(request, "jobs", len(listed))
        return _page("All jobs", pages.jobs(jobs, reader.with_recent(listed[chosen], Span()), pager))

    @routes.get("/job")
    def job_page(request: Request, job: Id) -> HTMLResponse:
        pages, period = pages_for(request), period_of(request, job)
        # The run before is read too, to see whether the first of these changed the configuration.
        found = reader.runs(
            replace(period.span, start=period.earlier or period.span.start), (*STATUSES, *VALUES, STATE)
        )
        runs, last = [run for run in found if period.span.holds(run.date)], last_run(job, period)
        standing = reader.standing(period.stored, last, runs, last.failing)
        return _page(job, pages.job(standing, runs, config_changes(found, reader.settings), period.pager))

    @routes.get("/check")
    def check_page(request: Request, job: Id, check_id: EntryId) -> HTMLResponse:
        pages, period = pages_for(request), period_of(request, job)
        last = last_run(job, period)
        now = last.checks.get(check_id)
        runs = reader.check_history(period.span, check_id, now)
        if not now and not any(check_id in run.checks for run in runs):
            return problem(request, pages, 404, f"These runs of {job} have no check '{check_id}'.", pager=period.pager)
        failing, group_pager = failing_groups(request, last, {check_id} & last.failing_in_groups)
        errors = None
        if show_rows and (at_fault := last.metrics_at_fault(check_id)):
            errors = reader.error_rows(
                job, last.date, slice(ROWS_PER_PAGE), _ROWS_OF_A_CHECK, at_fault, with_others=False
            )
        page = pages.check(
            reader.standing(period.stored, last, runs, [check_id]),
            runs,
            check_id,
            failing,
            group_map(reader.group_rows, runs, check_id, pages.paging),
            errors,
            reader.profiles(last, [now] if now else []),
            [period.pager, group_pager],
        )
        return _page(check_id, page)

    @routes.get("/metric")
    def metric_page(request: Request, job: Id, metric_id: EntryId) -> HTMLResponse:
        pages, period = pages_for(request), period_of(request, job)
        last = last_run(job, period)
        runs = reader.metric_history(period.span, metric_id, last.checks.values())
        if not any(metric_id in run.metrics for run in (last, *runs)):
            return problem(
                request, pages, 404, f"These runs of {job} have no metric '{metric_id}'.", pager=period.pager
            )
        return _page(
            metric_id, pages.metric(reader.standing(period.stored, last, (), ()), runs, metric_id, period.pager)
        )

    @routes.get("/run")
    def run_page(
        request: Request, job: Id, date: str, check: Id | None = None, metric: Id | None = None
    ) -> HTMLResponse:
        """`check` or `metric` narrows the error rows."""
        pages = pages_for(request)
        with reading_parameters():
            moment = parse_key(date, pages.zone)
        dates = [run.reference_date for run in runs_of(job)]
        before = max((each for each in dates if each < moment), default=None)
        after = min((each for each in dates if each > moment), default=None)
        found = reader.runs(Span([job], before or moment, moment), WHOLE, with_details=True)
        if not found or (run := found[-1]).date != moment:
            raise HTTPException(404, f"The job {job} has no run for {date}.")
        errors, rows = None, _page_of(request, "rows")
        if show_rows and (check or metric):
            own = run.metrics_at_fault(check) if check else [metric or ""]
            errors = reader.error_rows(job, moment, rows.chosen, None, own, with_others=False)
        elif show_rows:
            errors = reader.error_rows(job, moment, rows.chosen, _ROWS_AMONG_OTHERS, faults_first(run))
        failing, group_pager = failing_groups(request, run, run.failing_in_groups)
        page = pages.run(
            run,
            (before, after),
            errors,
            failing,
            reader.store.ledger(job).messages,
            reader.profiles(run, [run.checks[each] for each in run.failing]),
            config_changes(found, reader.settings).get(moment, ()),
            shown_config(run.state.get("config"), reader.settings),
            (group_pager, _paged(request, "rows", errors.length if errors else 0)[1]),
            check or metric,
        )
        return _page(job, page)

    return routes


def is_for_people(request: Request) -> bool:
    """A path that no route has is taken to be a page's, unless it is under one of the programs'."""
    return request.scope["path"].lstrip("/").partition("/")[0] not in _FOR_PROGRAMS


def problem(
    request: Request,
    pages: Pages,
    status: int,
    message: str,
    headers: Mapping[str, str] | None = None,
    pager: Pager | None = None,
) -> HTMLResponse:
    title, depth = HTTPStatus(status).phrase, request.scope["raw_path"].partition(b"?")[0].count(b"/") - 1
    message = "There is no page at this address." if (status, message) == (404, title) else message
    pages = replace(pages, links=ServerLinks(root="../" * depth or "./"))
    page = pages.page(("problem",), title=title, message=message, pagers=[pager])
    return HTMLResponse(document(title, [page], in_file=False), status, headers)


def _lists() -> Mapping[str, tuple[str, int, str]]:
    """By name: the parameter that holds the number of the page, the page's size, and what is on it."""
    return {
        "jobs": ("page", JOBS_PER_PAGE, "Jobs"),
        "page": ("page", RUNS_PER_PAGE, "Latest runs"),
        "entries": ("entries", ENTRIES_PER_PAGE, "Checks and metrics"),
        "groups": ("groups", ROWS_PER_PAGE, "Failing groups"),
        "map": ("map", GROUPS_PER_PAGE, "Groups"),
        "rows": ("rows", ROWS_PER_PAGE, "Error rows"),
    }


def _page_of(request: Request, name: str) -> Page:
    parameter, size, _ = _lists()[name]
    text = request.query_params.get(parameter, "1")
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text)):
        raise HTTPException(400, f"{parameter}: give the number of a page, from 1")
    return Page(request, parameter, int(text), size)


def _paged(request: Request, name: str, total: int) -> tuple[slice, Pager | None]:
    page = _page_of(request, name)
    page.require_within(total)
    words = ("Newer", "Older") if name == "page" else ("Previous", "Next")
    return page.chosen, page.pager(total, _lists()[name][2], words) if total > page.size else None


def _page(title: str, page: Markup) -> HTMLResponse:
    return HTMLResponse(document(title, [page], in_file=False))
