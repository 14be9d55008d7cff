"""Pages as one file that needs no server, no network and no script."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from functools import cache, lru_cache, partial
from itertools import groupby, islice
from operator import attrgetter, itemgetter

from markupsafe import Markup

from checkmill.errors import StorageError
from checkmill.report.causes import Causes
from checkmill.report.changes import config_changes, shown_config
from checkmill.report.findings import failing_since
from checkmill.report.group_maps import ReadGroups, group_map
from checkmill.report.links import KINDS, FileLinks
from checkmill.report.pages import Changes, Pages
from checkmill.report.reader import (
    RECENT_RUNS,
    WHOLE,
    ErrorRows,
    FailingGroups,
    JobSummary,
    Reader,
    Standing,
    faults_first,
)
from checkmill.report.rendering import document
from checkmill.report.runs import STATES, RunView, outcome, with_marks
from checkmill.results import RunResult
from checkmill.settings import Settings
from checkmill.storage.excerpts import Part, Span
from checkmill.storage.group_rows import rows_of_groups
from checkmill.storage.ledger import Message
from checkmill.storage.rows import Row
from checkmill.wording import counted

MOST_RUNS = 400
"""Of each job, unless a first date is given."""
_ROOM = 12_000_000
"""Characters for the pages of checks, metrics and runs together. A browser opens that much in about a second."""
_ROWS_OF_A_METRIC, _ROWS_OF_A_LONE_RUN, _ROWS_OF_A_RUN = 5, 100, 1000
_GROUPS_AMONG_OTHERS, _MOST_GROUPS = 10, 100
"""Of each check: on the page of one run among many, and on any other."""
_GROUPS_IN_A_MAP = 25


@dataclass(frozen=True)
class Report:
    html: str
    jobs: int
    runs: int
    notes: Sequence[str]
    """Of all that was left out."""


@dataclass(frozen=True, kw_only=True)
class _Job:
    """All that one job's pages are made from."""

    standing: Standing
    runs: Sequence[RunView]
    errors: Callable[[RunView], ErrorRows]
    failing_groups: Callable[[datetime], Sequence[Row]]
    read_groups: ReadGroups
    profiles: Sequence[RunView]
    changes: Changes = field(default_factory=dict)
    settings: Settings | None = None
    notes: Sequence[str] = ()


@dataclass
class _Share:
    """The pages that one job has in the file so far."""

    overview: list[Markup] = field(default_factory=list)
    details: list[Markup] = field(default_factory=list)
    runs: int = 0
    left_out: int = 0
    notes: Sequence[str] = ()


def report_of(reader: Reader, span: Span, show_rows: bool, progress: Callable[[str], None]) -> Report:
    pages = Pages(reader.settings.date_time_options.time_zone, FileLinks(), show_rows)
    jobs = reader.with_recent(reader.summaries(span), span)

    def read(job_id: str) -> _Job:
        progress(f"Reading {job_id}")
        return _stored_job(reader, span, job_id)

    shares = _shared(pages, {job.job_id: partial(read, job.job_id) for job in jobs if job.last})
    shown, overview = _pages_in(shares), pages.jobs(jobs, jobs)
    is_one_job = len(jobs) == 1 and shown
    html = document(
        jobs[0].job_id if is_one_job else "All jobs", [*shown, overview] if is_one_job else [overview, *shown]
    )
    notes = [f"{job_id}: {note}" for job_id, share in shares.items() for note in share.notes]
    return Report(html, len(jobs), sum(share.runs for share in shares.values()), notes)


def pages_of_runs(results: Sequence[RunResult], zone: tzinfo, show_rows: bool, broken: Sequence[str] = ()) -> str:
    """A single run is one page. More of a job have the job's page first, and several jobs a list of them.

    `broken` names the jobs that could not run.
    """
    by_job: dict[str, list[RunResult]] = {}
    for result in results:
        by_job.setdefault(result.job_id, []).append(result)
    jobs = {job_id: _own_job(own) for job_id, own in by_job.items()}
    is_one_job = len(jobs) == 1 and not broken
    if is_one_job and len((job := jobs[results[0].job_id]).runs) == 1:
        return document(results[0].job_id, [_run_page(Pages(zone, FileLinks(()), show_rows), job, 0, _MOST_GROUPS)])
    pages = Pages(zone, FileLinks(set(KINDS) - {"jobs"} if is_one_job else KINDS), show_rows)
    shown = _pages_in(_shared(pages, {job_id: partial(jobs.__getitem__, job_id) for job_id in jobs}))
    if is_one_job:
        return document(results[0].job_id, shown)
    listed = [
        JobSummary(job_id, job.runs[-1], job.standing.messages, [run.tally for run in job.runs[-RECENT_RUNS:]])
        for job_id, job in jobs.items()
    ]
    listed = [*(JobSummary(name, None, ()) for name in broken), *sorted(listed, key=lambda e: STATES.index(e.outcome))]
    return document("All jobs" if listed else "No runs", [pages.jobs(listed, listed), *shown])


def _shared(pages: Pages, jobs: Mapping[str, Callable[[], _Job]]) -> dict[str, _Share]:
    """Each job gets an even share of the room. What the small ones leave is shared again among the others.

    Only one job's runs are held at a time, so one that gets more room is read again.
    """
    shares, room = {job_id: _Share() for job_id in jobs}, _ROOM
    wanting = list(jobs)
    while wanting:
        for place, job_id in enumerate(wanting):
            room -= _fill(shares[job_id], pages, jobs[job_id](), room / (len(wanting) - place))
        wanting = [job_id for job_id in wanting if shares[job_id].left_out and room > _ROOM / 100]
    return shares


def _fill(share: _Share, pages: Pages, job: _Job, room: float) -> int:
    """The answer is the room that it took. Every job has the page of its last run."""
    makers, used = list(_details(pages, job)), 0
    while len(share.details) < len(makers) and (used < room or not share.details):
        share.details.append(makers[len(share.details)]())
        used += len(share.details[-1])
    share.runs, share.left_out = len(job.runs), len(makers) - len(share.details)
    remedy = "Report on fewer jobs or dates, or use checkmill serve."
    cut = [f"Left out to keep the file small: {counted(share.left_out, 'page')}. {remedy}"] * bool(share.left_out)
    share.notes = [*cut, *job.notes]
    causes = Causes({run.date: run for run in job.runs}.__getitem__, job.read_groups, lambda *_: job.profiles)
    share.overview = [pages.job(job.standing, job.runs, job.changes, causes, notes=share.notes)]
    return used


def _pages_in(shares: Mapping[str, _Share]) -> list[Markup]:
    return [page for share in shares.values() for page in (*share.overview, *share.details)]


def _own_job(results: Sequence[RunResult]) -> _Job:
    by_date = {result.reference_date.timestamp(): result for result in results}
    runs = [RunView.from_result(by_date[moment]) for moment in sorted(by_date)]
    most_rows = _ROWS_OF_A_METRIC if len(runs) > 1 else _ROWS_OF_A_LONE_RUN

    @cache
    def group_tables(moment: float) -> Mapping[str, Sequence[Row]]:
        return rows_of_groups(by_date[moment], by_date[moment].execution_date)

    def read_groups(span: Span, part: Part) -> Iterator[tuple[datetime, Row]]:
        conditions = part.conditions.items()
        for run in (run for run in runs if span.holds(run.date)):
            rows = group_tables(run.date.timestamp())[part.table.name]
            kept = (row for row in rows if all(row[column] in wanted for column, wanted in conditions))
            yield from ((run.date, with_marks(row)) for row in kept)

    since = {each: date for each in runs[-1].failing if (date := failing_since(runs, each)[0])}
    return _Job(
        standing=Standing(runs[-1], runs[0].date, since, messages=_undelivered(results)),
        runs=runs,
        errors=lambda run: _own_errors(by_date[run.date.timestamp()], most_rows, [*faults_first(run)]),
        failing_groups=lambda date: [vars(each) for each in by_date[date.timestamp()].group_checks if not each.passed],
        read_groups=read_groups,
        profiles=runs,
    )


def _stored_job(reader: Reader, span: Span, job_id: str) -> _Job:
    stored = reader.store.runs(job_id)
    dates = [run.reference_date for run in stored if span.holds(run.reference_date)]
    cut = 0 if span.start else max(len(dates) - MOST_RUNS, 0)
    runs = reader.runs(replace(span, jobs=[job_id], start=dates[cut]), WHOLE, with_details=True) if dates else []
    if not runs:
        raise StorageError(f"The runs of {job_id} were deleted while the report was being made")

    failing_groups = lru_cache(1)(partial(reader.failing_groups, job_id))

    @lru_cache(1)  # most checks' pages ask for the last run's
    def errors(date: datetime) -> ErrorRows:
        run = next(run for run in runs if run.date == date)
        first = faults_first(run, failing_groups(date) if run.failing_in_groups else ())
        return reader.error_rows(job_id, date, slice(_ROWS_OF_A_RUN), _ROWS_OF_A_METRIC, first)

    return _Job(
        standing=replace(reader.standing(stored, runs[-1], runs, runs[-1].failing), first_date=runs[0].date),
        runs=runs,
        errors=lambda run: errors(run.date),
        failing_groups=failing_groups,
        read_groups=reader.group_rows,
        profiles=reader.profiles(runs[-1], [check for run in runs for check in run.checks.values()], len(runs)),
        changes=config_changes(runs, reader.settings),
        settings=reader.settings,
        notes=[f"Left out: {counted(cut, 'earlier run')}. Choose the period with --from and --to."] * bool(cut),
    )


def _details(pages: Pages, job: _Job) -> Iterator[Callable[[], Markup]]:
    """A job's pages, each yet to be made, those that matter most first."""
    runs = job.runs
    failures = Counter(check_id for run in runs for check_id in run.failing)
    failing = runs[-1].failing
    check_ids = sorted(
        {each for run in runs for each in run.checks}, key=lambda each: (each not in failing, -failures[each], each)
    )
    metric_ids = sorted({each for run in runs for each in run.metrics})
    earlier = sorted(range(len(runs) - 1), key=lambda index: (outcome(runs[index].tally) == "passed", -index))
    yield partial(_run_page, pages, job, len(runs) - 1)
    yield from (partial(_check_page, pages, job, check_id) for check_id in check_ids)
    yield from (partial(pages.metric, job.standing, runs, metric_id) for metric_id in metric_ids)
    yield from (partial(_run_page, pages, job, index) for index in earlier)


def _run_page(pages: Pages, job: _Job, index: int, most_groups: int = _GROUPS_AMONG_OTHERS) -> Markup:
    runs, run = job.runs, job.runs[index]
    neighbours = (runs[index - 1].date if index else None, runs[index + 1].date if index + 1 < len(runs) else None)
    is_new = run.date in job.changes or run is runs[-1]
    return pages.run(
        run,
        neighbours,
        job.errors(run) if pages.show_rows else None,
        _first_of_each_check(job.failing_groups(run.date) if run.failing_in_groups else (), most_groups),
        job.standing.messages,
        job.profiles,
        job.changes.get(run.date, ()),
        shown_config(run.state.get("config"), job.settings) if job.settings and is_new else None,
    )


def _check_page(pages: Pages, job: _Job, check_id: str) -> Markup:
    last = job.standing.last
    rows = job.failing_groups(last.date) if check_id in last.failing_in_groups else ()
    failing = _first_of_each_check([row for row in rows if row["check_id"] == check_id], _MOST_GROUPS)
    by_group = group_map(job.read_groups, job.runs, check_id, lambda *_: (slice(_GROUPS_IN_A_MAP), None))
    errors = None
    if pages.show_rows and (at_fault := last.metrics_at_fault(check_id)):
        every = job.errors(last)
        errors = replace(every, rows=[row for row in every.rows if row["metric_id"] in at_fault])
    return pages.check(job.standing, job.runs, check_id, failing, by_group, errors, job.profiles)


def _first_of_each_check(rows: Sequence[Row], most: int) -> FailingGroups:
    kept = [row for _, own in groupby(rows, itemgetter("check_id")) for row in islice(own, most)]
    return FailingGroups(kept, len(kept) < len(rows))


def _own_errors(result: RunResult, most_of_a_metric: int, first: Sequence[str]) -> ErrorRows:
    """For a metric that is at fault, the rows that make it so."""
    findings = {each.metric_id: each for own in result.findings.values() for each in own if each.rows}
    by_metric = {metric_id: list(rows) for metric_id, rows in groupby(result.errors, attrgetter("metric_id"))}
    totals = {metric_id: result.metrics[metric_id].error_count or len(rows) for metric_id, rows in by_metric.items()}
    for metric_id, finding in findings.items():
        if by_metric.get(metric_id, [])[: len(finding.rows)] != list(finding.rows):
            by_metric[metric_id], totals[metric_id] = list(finding.rows), finding.count
    order = [each for each in dict.fromkeys([*first, *sorted(by_metric)]) if each in by_metric]
    rows: list[Row] = [
        {"metric_id": metric_id, "message": error.message, "row_data": error.row_data}
        for metric_id in order
        for error in by_metric[metric_id][:most_of_a_metric]
    ]
    return ErrorRows(rows, Counter(row["metric_id"] for row in rows), len(rows), totals)


def _undelivered(results: Sequence[RunResult]) -> list[Message]:
    """As the outbox would have them. A later run may have delivered what an earlier one could not."""
    latest = {
        (each.target, each.destination, each.reference_date): (result, each)
        for result in results
        for each in result.deliveries
    }
    return [
        Message(
            id="",
            target=each.target,
            created=result.execution_date,
            reference_date=each.reference_date,
            waiting=(each.destination,) * each.is_waiting,
            dead={} if each.is_waiting else {each.destination: each.error},
            last_error=each.error,
        )
        for result, each in latest.values()
        if each.error
    ]
