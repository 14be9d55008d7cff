"""The pages. Each reads only the columns and the runs that it shows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from checkmill.report.causes import Causes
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
from checkmill.storage.rows import Row, StoredRun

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
    routes = APIRouter(include_in_schema=False)

    def answer(request: Request, job_id: str | None, page: Callable[[_Visit], HTMLResponse]) -> HTMLResponse:
        chosen = {name: each for name in CHOICES if (each := request.query_params.get(name))}
        if chosen.get("status", "passed") not in STATES:
            raise HTTPException(400, f"There is no status '{chosen['status']}'; the statuses are {', '.join(STATES)}.")
        zone = reader.settings.date_time_options.time_zone
        pages = Pages(zone, ServerLinks(chosen), show_rows, partial(_paged, request))
        return reader.at_once(job_id, lambda own: page(_Visit(request, own, pages)))

    @routes.get("/")
    def jobs_page(request: Request) -> HTMLResponse:
        return answer(request, None, _Visit.jobs)

    @routes.get("/job")
    def job_page(request: Request, job: Id) -> HTMLResponse:
        return answer(request, job, lambda visit: visit.job(job))

    @routes.get("/check")
    def check_page(request: Request, job: Id, check_id: EntryId) -> HTMLResponse:
        return answer(request, job, lambda visit: visit.check(job, check_id))

    @routes.get("/metric")
    def metric_page(request: Request, job: Id, metric_id: EntryId) -> HTMLResponse:
        return answer(request, job, lambda visit: visit.metric(job, metric_id))

    @routes.get("/run")
    def run_page(
        request: Request, job: Id, date: str, check: Id | None = None, metric: Id | None = None
    ) -> HTMLResponse:
        return answer(request, job, lambda visit: visit.run(job, date, check, metric))

    return routes


@dataclass(frozen=True)
class _Visit:
    request: Request
    reader: Reader
    pages: Pages

    def jobs(self) -> HTMLResponse:
        jobs = self.reader.summaries(Span())
        listed = self.pages.chosen_jobs(jobs)
        chosen, pager = self.pages.paging("jobs", len(listed))
        return _page("All jobs", self.pages.jobs(jobs, self.reader.with_recent(listed[chosen], Span()), pager))

    def job(self, job: str) -> HTMLResponse:
        reader, period = self.reader, self._period(job)
        # The run before is read too, to see whether the first of these changed the configuration.
        span = replace(period.span, start=period.earlier or period.span.start)
        found = reader.runs(span, (*STATUSES, *VALUES, STATE))
        runs, last = [run for run in found if period.span.holds(run.date)], self._last_run(job, period)
        standing = reader.standing(period.stored, last, runs, last.failing)
        causes = Causes(
            lambda date: last if date == last.date else reader.checks_at(job, date), reader.group_rows, reader.profiles
        )
        return _page(job, self.pages.job(standing, runs, config_changes(found, reader.settings), causes, period.pager))

    def check(self, job: str, check_id: str) -> HTMLResponse:
        reader, pages, period = self.reader, self.pages, self._period(job)
        last = self._last_run(job, period)
        now = last.checks.get(check_id)
        runs = reader.check_history(period.span, check_id, now)
        if not now and not any(check_id in run.checks for run in runs):
            message = f"These runs of {job} have no check '{check_id}'."
            return problem(self.request, pages, 404, message, pager=period.pager)
        groups = self._failing_groups(last, {check_id} & last.failing_in_groups)
        chosen, group_pager = pages.paging("groups", len(groups))
        errors = None
        if pages.show_rows and (own := faults_first(last, groups, check_id)):
            errors = reader.error_rows(job, last.date, slice(ROWS_PER_PAGE), _ROWS_OF_A_CHECK, own, with_others=False)
        page = pages.check(
            reader.standing(period.stored, last, runs, [check_id]),
            runs,
            check_id,
            FailingGroups(groups[chosen]),
            group_map(reader.group_rows, runs, check_id, pages.paging),
            errors,
            reader.profiles(last, [now] if now else []),
            [period.pager, group_pager],
        )
        return _page(check_id, page)

    def metric(self, job: str, metric_id: str) -> HTMLResponse:
        period = self._period(job)
        last = self._last_run(job, period)
        runs = self.reader.metric_history(period.span, metric_id, last.checks.values())
        if not any(metric_id in run.metrics for run in (last, *runs)):
            message = f"These runs of {job} have no metric '{metric_id}'."
            return problem(self.request, self.pages, 404, message, pager=period.pager)
        standing = self.reader.standing(period.stored, last, (), ())
        return _page(metric_id, self.pages.metric(standing, runs, metric_id, period.pager))

    def run(self, job: str, date: str, check: str | None, metric: str | None) -> HTMLResponse:
        """`check` or `metric` narrows the error rows."""
        reader, pages = self.reader, self.pages
        with reading_parameters():
            moment = parse_key(date, pages.zone)
        dates = [run.reference_date for run in self._runs_of(job)]
        before = max((each for each in dates if each < moment), default=None)
        after = min((each for each in dates if each > moment), default=None)
        found = reader.runs(Span([job], before or moment, moment), WHOLE, with_details=True)
        if not found or (run := found[-1]).date != moment:
            raise HTTPException(404, f"The job {job} has no run for {date}.")
        groups = self._failing_groups(run, run.failing_in_groups)
        chosen, group_pager = pages.paging("groups", len(groups))
        errors, rows, first = None, _page_of(self.request, "rows"), faults_first(run, groups, check)
        if pages.show_rows and (check or metric):
            own = {metric: first.get(metric, [])} if metric and not check else first
            errors = reader.error_rows(job, moment, rows.chosen, None, own, with_others=False)
        elif pages.show_rows:
            errors = reader.error_rows(job, moment, rows.chosen, _ROWS_AMONG_OTHERS, first)
        page = pages.run(
            run,
            (before, after),
            errors,
            FailingGroups(groups[chosen]),
            reader.store.ledger(job).messages,
            reader.profiles(run, [run.checks[each] for each in run.failing]),
            config_changes(found, reader.settings).get(moment, ()),
            shown_config(run.state.get("config"), reader.settings),
            (group_pager, pages.paging("rows", errors.length if errors else 0)[1]),
            check or metric,
        )
        return _page(job, page)

    def _runs_of(self, job_id: str) -> Sequence[StoredRun]:
        if stored := self.reader.store.runs(job_id):
            return stored
        raise HTTPException(404, f"The storage has no runs of a job '{job_id}'.")

    def _period(self, job_id: str) -> _Period:
        with reading_parameters():
            start, end = (self.request.query_params.get(name) or None for name in ("from", "to"))
            asked = Span([job_id], *parse_period(start, end, self.reader.settings.date_time_options))
        stored = self._runs_of(job_id)
        dates = [run.reference_date for run in reversed(stored) if asked.holds(run.reference_date)]
        chosen, pager = self.pages.paging("page", len(dates))
        if not (shown := dates[chosen]):
            return _Period(stored, asked, None, None)
        earlier = max((run.reference_date for run in stored if run.reference_date < shown[-1]), default=None)
        return _Period(stored, Span([job_id], shown[-1], shown[0]), pager, earlier)

    def _last_run(self, job_id: str, period: _Period) -> RunView:
        date = period.stored[-1].reference_date
        for run in self.reader.runs(Span([job_id], date, date), WHOLE, with_details=True):
            return run
        raise HTTPException(404, "These runs have just been deleted.")

    def _failing_groups(self, run: RunView, check_ids: Collection[str]) -> list[Row]:
        rows = self.reader.failing_groups(run.job_id, run.date) if check_ids else []
        return [row for row in rows if row["check_id"] in check_ids]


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
