"""`checkmill backtest`."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from checkmill.cli import options
from checkmill.cli.console import say, styled, warn_only_once
from checkmill.cli.failures import worst
from checkmill.cli.files import check_destinations, json_lines, report_stream, write_output
from checkmill.cli.jobs import Jobs, LoadedJob
from checkmill.cli.periods import End, Start, period_of
from checkmill.cli.progress import progress_bar
from checkmill.cli.samples import aligned
from checkmill.cli.verdicts import Verdict
from checkmill.errors import CheckmillError, ConfigError
from checkmill.replays import Replay, groups_to_look_at
from checkmill.wording import counted, listing, printable, show_number

if TYPE_CHECKING:
    from checkmill.job.model import Job
    from checkmill.storage.protocol import Store

_log = logging.getLogger(__name__)

_ShowDate = Callable[[datetime], str]
_MOST_GROUPS = 20
_OTHER_LEVEL = {True: ", critical", False: ", not critical"}
_VERBS = {"warned": "warn", "error": "could not be judged", "learning": "is still learning"}
_NOW = {Verdict.WARNED: "WARN", Verdict.LEARNING: "Learning", Verdict.NEW_LEVEL: "New level"}


def backtest(
    paths: options.Paths = None,
    job_config: options.JobFiles = None,
    app_config: options.SettingsFiles = None,
    check: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only these checks, comma-separated or repeated.")
    ] = None,
    first: Start = None,
    last: End = None,
    json: options.JsonFile = None,
    html: options.HtmlFile = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Replay the checks of jobs, as now written, over their stored metrics. Nothing is scanned, saved or sent."""
    from checkmill.storage.backends import open_store

    options.set_verbosity(verbosity)
    warn_only_once()
    jobs, named = Jobs(paths, job_config, app_config, extra_vars), options.check_ids(check)
    if named:
        jobs.keep_those_with(named)
    chosen: dict[str, list[str]] = {}
    jobs.each(lambda job: chosen.setdefault(job.name, _chosen(job.setup.job, named)))
    settings, dates = jobs.settings, jobs.settings.date_time_options
    period = period_of(first, last, settings)
    if not settings.storage:
        raise ConfigError("a backtest replays stored metrics, and the settings have no storage")
    outputs = {option: name for option, name in (("--json", json), ("--html", html)) if name is not None}
    check_destinations(outputs, jobs.files_in_use)
    stream, by_job = report_stream(outputs), dict[str, Sequence[Replay]]()

    def replay(job: LoadedJob) -> None:
        with closing(open_store(job.setup.settings)) as store:
            store.verify(writable=False)
            replays, report = _replayed(store, jobs, job, chosen[job.name], period, stream)
        unreplayed = [] if named else [each for each in job.check_ids if each not in chosen[job.name]]
        report += [f"Load checks need their sources, so these are not replayed: {listing(unreplayed)}."] * bool(
            unreplayed
        )
        say("\n" * bool(by_job) + "\n".join(report), stream)
        by_job[job.setup.job.id] = replays

    jobs.each(replay)
    if jobs.broken:
        say(styled(printable(f"Could not be replayed: {listing(jobs.broken)}."), "red", stream), stream)
    if json:
        every = ((job_id, each) for job_id, replays in by_job.items() for own in replays for each in (own, *own.groups))
        write_output(json, json_lines(_record(*each, dates.reference_date_format.format) for each in every))
    if html:
        from checkmill.report import backtest_page

        write_output(html, [backtest_page(by_job, dates.time_zone)])
    raise typer.Exit(worst(jobs.codes))


def _replayed(
    store: "Store",
    jobs: Jobs,
    loaded: LoadedJob,
    check_ids: Sequence[str],
    period: tuple[datetime | None, datetime | None],
    stream: TextIO,
) -> tuple[list[Replay], list[str]]:
    """With the lines of their report."""
    from checkmill.job.dated_checks import is_judged_alike_on_all_dates
    from checkmill.runs.backtest import Backtest

    job, settings, (start, end) = loaded.setup.job, loaded.setup.settings, period
    dated = None if is_judged_alike_on_all_dates(loaded.files, jobs.variables, job) else jobs.dated(loaded)
    zone, show = settings.date_time_options.time_zone, settings.date_time_options.reference_date_format.format
    allow_empty = settings.enablers.allow_empty
    test = Backtest(store, job.id, lambda date: dated.on(date).job if dated else job, set(check_ids), allow_empty)
    runs = [run for run in test.runs if not end or run.reference_date <= end]
    days = [run.reference_date.astimezone(zone) for run in runs if not start or start <= run.reference_date]
    if not days:
        where = "between these dates" if test.runs else f"in {settings.storage_label}"
        raise CheckmillError(f"the job {job.id} has no run {where}; `checkmill backfill` stores past runs")
    replays: list[Replay] = []
    with progress_bar(len(days)) as advance:
        for day, own in test.replay(days):
            replays += own
            advance(printable(show(day)))

    for check_id, metrics in test.lacking.items():
        lacks = listing(f"{metric_id} on {counted(count, 'date')}" for metric_id, count in metrics.items())
        _log.warning("%s is not replayed where its metrics are not stored (%s); backfill them", check_id, lacks)
    for rule_id, count in test.edited.items():
        edited = f"{rule_id} was edited after it was measured on {counted(count, 'date')}"
        _log.warning("%s, and only its warn and fail limits are replayed; backfill to try the rest", edited)
    title = f"Job {job.id}, {counted(len(days), 'stored run')} from {show(days[0])} to {show(days[-1])}"
    by_check: dict[str, list[Replay]] = {check_id: [] for check_id in check_ids}
    for replay in replays:
        by_check[replay.check.check_id].append(replay)
    lines = [styled(printable(title), "bold", stream), ""]
    lines += (line for check_id, own in by_check.items() for line in (*_check_lines(check_id, own, show, stream), ""))
    is_out_of_order = any(earlier.execution_date > later.execution_date for earlier, later in pairwise(runs))
    return replays, [*lines, *_outcome(replays, is_out_of_order)]


def _chosen(job: "Job", named: Sequence[str]) -> list[str]:
    from checkmill.job.dependencies import column_checks

    known = [*column_checks(job), *(check.id for check in job.checks)]
    faults = [
        f"--check: {check.id} is a load check, which needs its source and cannot be replayed"
        for check in job.load_checks
        if check.id in named and check.id not in known
    ]
    if faults or not known:
        raise ConfigError(*faults or [f"the job {job.id} has no check of a metric, and load checks cannot be replayed"])
    return [check_id for check_id in known if not named or check_id in named]


def _check_lines(check_id: str, replays: Sequence[Replay], show: _ShowDate, stream: TextIO) -> Iterator[str]:
    from checkmill.report.backtests import state_now

    name = styled(check_id, "bold", stream)
    if not replays:
        yield f"{name}: not replayed, since no run has stored what it needs."
        return
    counts = Counter(map(state_now, replays))
    only_warns = not counts["failed"] and (counts["warned"] or replays[-1].check.is_warning)
    would, state = ("warn", "warned") if only_warns else ("fail", "failed")
    yield f"{name}: would {would} on {_dates(counts, state)}; stored: {_stored(replays, state)}."
    rows = [
        (
            show(each.reference_date),
            _NOW.get(Verdict.of(each.check), each.check.status),
            f"{each.stored_status or '-'}{_OTHER_LEVEL[bool(each.was_critical)] * each.changes_level}",
            each.check.message,
        )
        for each in replays
        if not each.check.passed or each.check.is_new_level or each.failed_as_stored
    ]
    if rows:
        yield from (f"  {line}" for line in aligned([("date", "now", "stored", ""), *rows], 400))
    if groups := groups_to_look_at(replays):
        shown = [
            (str(group), _dates(Counter(map(state_now, own)), state), _stored(own, state))
            for group, own in islice(groups.items(), _MOST_GROUPS)
        ]
        yield ""
        yield from (f"  {line}" for line in aligned([("group", f"would {would} on", "stored"), *shown], 100))
        if len(groups) > len(shown):
            yield f"  and {counted(len(groups) - len(shown), 'more group')}; --json has them all"


def _dates(counts: Counter[str], state: str) -> str:
    """Those in this state, and then those in any other that is not a pass."""
    others = (f", and {verb} on {counts[each]:,}" for each, verb in _VERBS.items() if each != state and counts[each])
    return f"{counts[state]:,} of {counted(counts.total(), 'date')}{''.join(others)}"


def _stored(replays: Sequence[Replay], state: str) -> str:
    from checkmill.report.backtests import state_as_stored
    from checkmill.report.runs import TROUBLES, phrase

    counts = Counter(filter(None, map(state_as_stored, replays)))
    others = phrase({each: counts[each] for each in TROUBLES if each != state})
    return f"{counts[state]:,} of {counts.total():,}{others and f', and {others}'}" if counts else "none"


def _differing(replays: Sequence[Replay]) -> tuple[int, int]:
    """How many results would change, of how many that are stored."""
    compared = [each for each in replays if each.stored_status]
    return sum(each.changes for each in compared), len(compared)


def _outcome(replays: Sequence[Replay], is_out_of_order: bool) -> Iterator[str]:
    differing, compared = _differing(replays)
    of_groups, groups = _differing([each for replay in replays for each in replay.groups])
    by_group = f", and {of_groups:,} of {groups:,} for single groups" if groups else ""
    yield f"{differing:,} of {counted(compared, 'stored result')} would change{by_group}. Nothing was saved or sent."
    if (differing or of_groups) and is_out_of_order:
        yield "Some dates were run after later ones, so trend checks now see history that their runs did not."


def _record(job_id: str, replay: Replay, show: _ShowDate) -> dict[str, object]:
    check = replay.check
    numbers = {"value": replay.value, "lowerBound": check.lower_bound, "upperBound": check.upper_bound}
    flags = {
        "isWarning": check.is_warning and not check.passed,
        "isLearning": check.is_learning,
        "isNewLevel": check.is_new_level,
    }
    return {
        "jobId": job_id,
        "referenceDate": show(replay.reference_date),
        "checkId": check.check_id,
        "checkName": check.check_name,
        **({"group": check.group} if check.group else {}),
        "status": check.status,
        **{flag: True for flag, is_set in flags.items() if is_set},
        "storedStatus": replay.stored_status,
        "baseMetric": check.base_metric,
        **{name: each if each is None or math.isfinite(each) else show_number(each) for name, each in numbers.items()},
        "message": check.message,
    }
