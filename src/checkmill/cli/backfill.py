"""`checkmill backfill`."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from checkmill.cli import options
from checkmill.cli.console import say, styled, warn_only_once
from checkmill.cli.failures import watching_signals
from checkmill.cli.jobs import LoadedJob
from checkmill.cli.progress import progress_bar
from checkmill.cli.running import Outcome, RunOptions, print_plans, with_run_options
from checkmill.cli.samples import Samples
from checkmill.cli.terminal import delivery_lines
from checkmill.cli.verdicts import Verdict, gravest
from checkmill.errors import ConfigError
from checkmill.results import RunResult
from checkmill.wording import counted, listing, printable

if TYPE_CHECKING:
    from checkmill.job.redating import DatedJob
    from checkmill.runs.backfill import Attempt

_FAILED, _INCOMPLETE, _SKIPPED = "had failed checks", "could not run in full", "skipped"
_BY_GRAVEST_CHECK = {
    Verdict.PASSED: "passed",
    Verdict.LEARNING: "had checks still learning",
    Verdict.NEW_LEVEL: "had a new level",
    Verdict.MUTED: "had muted failures",
    Verdict.WARNED: "had warnings",
}
_KINDS = (*_BY_GRAVEST_CHECK.values(), _FAILED, _INCOMPLETE, _SKIPPED)


@with_run_options
def backfill(
    given: RunOptions,
    paths: options.Paths = None,
    *,
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first reference date.")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="The last reference date, included.")],
    step: Annotated[str, typer.Option(metavar="DURATION", help="The time from one date to the next.")] = "1d",
    targets: Annotated[bool, typer.Option("--targets", help="Send each date's results to the job's targets.")] = False,
    skip_existing: Annotated[
        bool, typer.Option("--skip-existing", help="Skip the dates that have a complete run.")
    ] = False,
) -> None:
    """Run jobs for each date of a range, in order."""
    from checkmill.runs.backfill import Backfill, reference_dates, without_targets
    from checkmill.runs.runner import Runners
    from checkmill.syntax.durations import parse_duration

    warn_only_once()
    jobs = given.jobs(paths, first)
    settings, show = jobs.settings, jobs.settings.date_time_options.reference_date_format.format
    start, end = options.date_of("--from", first, settings), options.date_of("--to", last, settings)
    dates = reference_dates(start, end, options.parsed("--step", step, parse_duration))
    if skip_existing and not settings.storage:
        raise ConfigError("--skip-existing needs a storage, and the settings have none")
    if not targets:
        jobs.change(without_targets)
    dated: dict[str, DatedJob] = {}
    jobs.each(lambda job: dated.setdefault(job.name, jobs.dated(job)).require_use_of_the_date())
    outcome = Outcome(given, jobs)
    span = printable(f"{counted(len(dates), 'date')} from {show(dates[0])} to {show(dates[-1])}")
    if given.dry_run:
        raise print_plans(given, jobs, remark=f"{span}. This is the first.")
    saved = 0

    def fill(job: LoadedJob) -> None:
        nonlocal saved
        tally: Counter[str] = Counter()
        with runners.for_job(job.setup) as runner:
            attempts = Backfill(
                runner,
                dated[job.name].for_backfill,
                deliver=targets,
                skip_existing=skip_existing,
                replace_complete=given.replace,
                errors_wanted=given.errors_wanted if given.outputs or given.show_rows else 0,
            ).attempts(dates)
            try:
                with progress_bar(len(dates)) as advance, watching_signals() as raise_if_stopped:
                    for attempt in attempts:
                        raise_if_stopped()
                        date = printable(show(attempt.reference_date))
                        tally[_kind(attempt)] += 1
                        saved += bool(attempt.result and attempt.result.saved)
                        _tell(attempt, printable(jobs.prefix(job)) + date, outcome, given.show_rows)
                        advance(date)
            except BaseException:
                if settings.storage:
                    done = f"{printable(jobs.prefix(job))}{tally.total():,} of {span} are done"
                    say(f"{done}. To go on, add --skip-existing.", sys.stderr)
                raise
        say(_summary(job.setup.job.id, span, tally, outcome.stream), outcome.stream)

    with closing(Runners(migrate=given.migrate)) as runners:
        jobs.each(fill)
    if jobs.broken:
        say(styled(printable(f"Could not run: {listing(jobs.broken)}."), "red", outcome.stream), outcome.stream)
    kept = settings.storage and f"Saved {counted(saved, 'run')} in {settings.storage.label}."
    say(printable(kept or "The settings have no storage."), outcome.stream)
    raise outcome.finish()


def _tell(attempt: "Attempt", label: str, outcome: Outcome, show_rows: bool) -> None:
    if attempt.failure:
        outcome.add_problem(f"{label}: {attempt.failure}")
    if attempt.result:
        for line in _lines(label, attempt.result, outcome.stream, show_rows):
            say(line, outcome.stream)
        outcome.add(attempt.result, f"{label}: ")


def _kind(attempt: "Attempt") -> str:
    if not attempt.result:
        return _INCOMPLETE if attempt.failure else _SKIPPED
    if not attempt.result.complete:
        return _INCOMPLETE
    return _BY_GRAVEST_CHECK.get(gravest(attempt.result.checks), _FAILED)


def _lines(date: str, run: RunResult, stream: TextIO, show_rows: bool) -> Iterator[str]:
    """A date on which every check passed, or is still learning, has none."""
    for verdict in (Verdict.FAILED, Verdict.ERROR, Verdict.WARNED, Verdict.MUTED, Verdict.NEW_LEVEL):
        if ids := [check.check_id for check in run.checks if Verdict.of(check) is verdict]:
            yield f"{verdict.label(stream)}  {date}  {listing(ids, 10)}"
    if show_rows:
        samples = Samples(run, show_rows)
        yield from (f"       {line}" for check in run.checks for line in samples.lines(check))
    yield from (f"       {date}  {line}" for line in delivery_lines(run.deliveries))


def _summary(job_id: str, span: str, tally: Counter[str], stream: TextIO) -> str:
    parts = ", ".join(f"{tally[kind]:,} {kind}" for kind in _KINDS if tally[kind])
    colour = "red" if tally[_FAILED] or tally[_INCOMPLETE] else "green"
    return styled(f"Job {job_id}, {span}: {parts}.", colour, stream)
