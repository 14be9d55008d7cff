"""`checkmill run`."""

from contextlib import closing
from dataclasses import replace
from typing import Annotated

import typer

from checkmill.cli import options
from checkmill.cli.console import say
from checkmill.cli.jobs import LoadedJob
from checkmill.cli.progress import progress
from checkmill.cli.running import Outcome, RunOptions, print_plans, with_run_options
from checkmill.cli.summary import Summary
from checkmill.cli.terminal import Report


@with_run_options
def run(
    given: RunOptions,
    paths: options.Paths = None,
    date: options.ReferenceDate = None,
    check: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Only these checks, comma-separated or repeated. It implies --no-save."),
    ] = None,
    no_save: Annotated[bool, typer.Option("--no-save", help="Read the history, but save and send nothing.")] = False,
) -> None:
    """Run jobs: measure their sources, judge their checks and save the results."""
    from checkmill.job.dependencies import only_checks, writing_nothing
    from checkmill.runs.failure_alerts import alerting_on_failure
    from checkmill.runs.runner import Runners

    jobs, check_ids = given.jobs(paths, date), options.check_ids(check)
    outcome = Outcome(given, jobs, default_tolerance=None)
    if check_ids:
        jobs.keep_those_with(check_ids)
        jobs.change(lambda setup: replace(setup, job=only_checks(setup.job, check_ids)))
    if not (saves := not (no_save or check_ids)):
        jobs.change(lambda setup: replace(setup, job=writing_nothing(setup.job)))
    if given.dry_run:
        raise print_plans(given, jobs, saves=saves)

    stream, summary = outcome.stream, Summary(outcome.stream, saves=saves)

    def run_job(job: LoadedJob) -> None:
        setup, prefix = job.setup, jobs.prefix(job)
        with (
            progress(prefix) as step,
            runners.for_job(setup, step) as runner,
            alerting_on_failure(setup, step),
        ):
            result = runner.run(setup, {}, replace_complete=given.replace, errors_wanted=given.errors_wanted)
        report = Report(result, job, stream, show_rows=given.show_rows or stream.isatty())
        if text := report.in_full(saves=saves) if jobs.is_single else summary.add(report):
            say(text, stream)
        outcome.add(result, prefix)

    with closing(Runners(migrate=given.migrate, saves=saves)) as runners:
        jobs.each(run_job)
    if not jobs.is_single:
        say(summary.closing(jobs), stream)
    raise outcome.finish()
