"""Pages as one file that needs no server, no network and no script."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import lru_cache, partial
from itertools import groupby, islice
from operator import attrgetter, itemgetter

from markupsafe import Markup

from checkmill.report.changes import config_changes, shown_config
from checkmill.report.links import KINDS, FileLinks
from checkmill.report.pages import Changes, Pages
from checkmill.report.reader import RECENT_RUNS, WHOLE, ErrorRows, FailingGroups, JobSummary, Reader
from checkmill.report.rendering import document
from checkmill.report.runs import RunView, last_with, outcome
from checkmill.results import RunResult
from checkmill.settings import Settings
from checkmill.storage.excerpts import Span
from checkmill.storage.rows import Row
from checkmill.wording import counted

MOST_RUNS = 400
"""Of each job, unless a first date is given."""
_ROOM = 12_000_000
"""Characters for the pages of checks, metrics and runs together. A browser opens that much in about a second."""
_ROWS_OF_A_METRIC, _ROWS_OF_A_LONE_RUN, _ROWS_OF_A_RUN = 5, 100, 1000
_GROUPS_AMONG_OTHERS, _MOST_GROUPS = 10, 100
"""Of each check: on the page of one run among many, and on any other."""


@dataclass(frozen=True)
class Report:
    html: str
    jobs: int
    runs: int
    notes: Sequence[str]
    """Of all that was left out."""


def report_of(reader: Reader, span: Span, show_rows: bool, progress: Callable[[str], None]) -> Report:
    pages = Pages(reader.settings.date_time_options.time_zone, FileLinks(), show_rows)
    jobs = reader.with_recent(reader.summaries(span), span)
    shown: list[Markup] = []
    notes: list[str] = []
    count = 0
    for job in jobs:
        progress(f"Reading {job.job_id}")
        runs, job_pages, job_notes = _stored_job(reader, span, job, pages, _ROOM // len(jobs))
        count += runs
        shown += job_pages
        notes += (f"{job.job_id}: {note}" for note in job_notes)
    overview = pages.jobs(jobs, jobs)
    is_one_job = len(jobs) == 1 and shown
    html = document(
        jobs[0].job_id if is_one_job else "All jobs", [*shown, overview] if is_one_job else [overview, *shown]
    )
    return Report(html, len(jobs), count, notes)


def pages_of_runs(results: Sequence[RunResult], zone: tzinfo, show_rows: bool, broken: Sequence[str] = ()) -> str:
    """A single run is one page. More of a job have the job's page first, and several jobs a list of them.

    `broken` names the jobs that could not run.
    """
    by_job: dict[str, list[RunResult]] = {}
    for result in results:
        by_job.setdefault(result.job_id, []).append(result)
    if len(by_job) == 1 and not broken:
        kinds = set(KINDS) - {"jobs"} if len({each.reference_date.timestamp() for each in results}) > 1 else ()
        return document(results[0].job_id, _own_job(results, Pages(zone, FileLinks(kinds), show_rows), _ROOM)[1])
    pages = Pages(zone, FileLinks(), show_rows)
    made = [_own_job(own, pages, _ROOM // len(by_job)) for own in by_job.values()]
    jobs = [JobSummary(runs[-1].job_id, runs[-1], (), [run.tally for run in runs[-RECENT_RUNS:]]) for runs, _ in made]
    jobs.sort(key=lambda job: job.outcome == "passed")
    jobs = [*(JobSummary(name, None, ()) for name in broken), *jobs]
    overview = pages.jobs(jobs, jobs)
    return document("All jobs" if jobs else "No runs", [overview, *(page for _, own in made for page in own)])


def _own_job(results: Sequence[RunResult], pages: Pages, room: int) -> tuple[list[RunView], list[Markup]]:
    by_date = {result.reference_date.timestamp(): result for result in results}
    runs = [RunView.from_result(by_date[moment]) for moment in sorted(by_date)]

    def errors(run: RunView) -> ErrorRows | None:
        most = _ROWS_OF_A_METRIC if len(runs) > 1 else _ROWS_OF_A_LONE_RUN
        return _own_errors(by_date[run.date.timestamp()], most) if pages.show_rows else None

    def groups(date: datetime) -> list[Row]:
        return [vars(each) for each in by_date[date.timestamp()].group_checks if not each.passed]

    if not pages.links.to("job", runs[0].job_id):
        failing = _first_of_each_check(groups(runs[0].date), _MOST_GROUPS)
        return runs, [pages.run(runs[0], (None, None), errors(runs[0]), failing)]
    details, notes = _fitted(list(_details(pages, runs, {}, errors, groups, None)), room)
    return runs, [pages.job(runs, {}, (), notes=notes), *details]


def _stored_job(
    reader: Reader, span: Span, job: JobSummary, pages: Pages, room: int
) -> tuple[int, list[Markup], list[str]]:
    dates = [run.reference_date for run in reader.store.runs(job.job_id) if span.holds(run.reference_date)]
    cut = 0 if span.start else max(len(dates) - MOST_RUNS, 0)
    runs = reader.runs(replace(span, jobs=[job.job_id], start=dates[cut]), WHOLE) if dates else []
    if not runs:
        return 0, [], []

    def errors(run: RunView) -> ErrorRows | None:
        return (
            reader.error_rows(run.job_id, run.date, slice(_ROWS_OF_A_RUN), _ROWS_OF_A_METRIC)
            if pages.show_rows
            else None
        )

    changes = config_changes(runs, reader.settings)
    groups = lru_cache(1)(partial(reader.failing_groups, job.job_id))  # most checks' pages ask for the last run's
    details, notes = _fitted(list(_details(pages, runs, changes, errors, groups, reader.settings)), room)
    if cut:
        notes.append(f"Left out: {counted(cut, 'earlier run')}. Choose the period with --from and --to.")
    return len(runs), [pages.job(runs, changes, job.messages, notes=notes), *details], notes


def _details(
    pages: Pages,
    runs: Sequence[RunView],
    changes: Changes,
    errors: Callable[[RunView], ErrorRows | None],
    groups: Callable[[datetime], Sequence[Row]],
    settings: Settings | None,
) -> Iterator[Callable[[], Markup]]:
    """A job's pages, each yet to be made, those that matter most first."""

    def run_page(index: int) -> Markup:
        run = runs[index]
        neighbours = (runs[index - 1].date if index else None, runs[index + 1].date if index + 1 < len(runs) else None)
        is_new = run.date in changes or run is runs[-1]
        config = shown_config(run.state.get("config"), settings) if settings and is_new else None
        failing = _first_of_each_check(groups(run.date) if run.failing else (), _GROUPS_AMONG_OTHERS)
        return pages.run(run, neighbours, errors(run), failing, changes.get(run.date, ()), config)

    def check_page(check_id: str) -> Markup:
        last = last_with(runs, check_id)
        rows = groups(last.date) if last and check_id in last.failing else ()
        own = [row for row in rows if row["check_id"] == check_id]
        return pages.check(runs, check_id, _first_of_each_check(own, _MOST_GROUPS))

    failures = Counter(check_id for run in runs for check_id in run.failing)
    failing = runs[-1].failing
    check_ids = sorted(
        {each for run in runs for each in run.checks}, key=lambda each: (each not in failing, -failures[each], each)
    )
    earlier = sorted(range(len(runs) - 1), key=lambda index: (outcome(runs[index].tally) == "passed", -index))
    yield partial(run_page, len(runs) - 1)
    yield from (partial(check_page, check_id) for check_id in check_ids)
    yield from (
        partial(pages.metric, runs, metric_id) for metric_id in sorted({each for run in runs for each in run.metrics})
    )
    yield from (partial(run_page, index) for index in earlier)


def _first_of_each_check(rows: Sequence[Row], most: int) -> FailingGroups:
    kept = [row for _, own in groupby(rows, itemgetter("check_id")) for row in islice(own, most)]
    return FailingGroups(kept, len(kept) < len(rows))


def _fitted(makers: Sequence[Callable[[], Markup]], room: int) -> tuple[list[Markup], list[str]]:
    made: list[Markup] = []
    for make in makers:
        if room <= 0:
            left_out = counted(len(makers) - len(made), "page")
            return made, [
                f"Left out to keep the file small: {left_out}. Report on fewer jobs or dates, or use checkmill serve."
            ]
        made.append(make())
        room -= len(made[-1])
    return made, []


def _own_errors(result: RunResult, most_of_a_metric: int) -> ErrorRows:
    """For a metric that is at fault, the rows that make it so."""
    findings = {each.metric_id: each for own in result.findings.values() for each in own if each.rows}
    by_metric = {metric_id: list(rows) for metric_id, rows in groupby(result.errors, attrgetter("metric_id"))}
    counts = {metric_id: result.metrics[metric_id].error_count or len(rows) for metric_id, rows in by_metric.items()}
    for metric_id, finding in findings.items():
        if by_metric.get(metric_id, [])[: len(finding.rows)] != list(finding.rows):
            by_metric[metric_id], counts[metric_id] = list(finding.rows), finding.count
    rows = [
        {"metric_id": metric_id, "message": error.message, "row_data": error.row_data}
        for metric_id in sorted(by_metric)
        for error in by_metric[metric_id][:most_of_a_metric]
    ]
    return ErrorRows(rows, dict(sorted(counts.items())))
