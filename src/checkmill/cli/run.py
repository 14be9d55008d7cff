"""`checkmill run`."""

import logging
import sys
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from checkmill.cli import options
from checkmill.cli.console import ExitCode, complain, progress, say
from checkmill.cli.files import check_destinations, json_lines, stream_named, write_output
from checkmill.cli.junit import junit_report
from checkmill.cli.samples import ROWS_FOR_SAMPLES
from checkmill.cli.terminal import terminal_report, undelivered_lines
from checkmill.errors import CheckmillError, ConfigError, not_built
from checkmill.results import RunResult
from checkmill.wording import printable

if TYPE_CHECKING:
    from checkmill.config.loading import Setup

_log = logging.getLogger(__name__)


def run(
    job_config: options.JobFiles = None,
    app_config: options.SettingsFiles = None,
    date: options.ReferenceDate = None,
    migrate: Annotated[bool, typer.Option("-m", "--migrate", help="Create or upgrade the storage first.")] = False,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
    engine: Annotated[str | None, typer.Option(metavar="NAME", help="auto, duckdb or spark.")] = None,
    fail_on: Annotated[
        str | None,
        typer.Option(metavar="WHICH", help="Failed checks that give exit code 1: none, critical or all."),
    ] = None,
    json: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write every record as JSON; - is standard output.")
    ] = None,
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Write a JUnit report.")] = None,
    show_rows: Annotated[
        bool, typer.Option("--show-rows", help="Put sample error rows in piped output and in --junit.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Let an incomplete run replace a complete one.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the SQL and the targets. Scan, save and send nothing.")
    ] = False,
    html: Annotated[str | None, typer.Option(hidden=True)] = None,
    local: Annotated[bool, typer.Option("-l", "--local", help="Run on Spark with a local master.")] = False,
    shared: Annotated[bool, typer.Option("-s", "--shared", help="Run in the active Spark session.")] = False,
) -> None:
    """Run a job: measure its sources, judge its checks and save the results."""
    from checkmill.config.loading import load
    from checkmill.engines.choice import EngineRequest
    from checkmill.job import Runner
    from checkmill.model import choose
    from checkmill.settings import TOLERANCES
    from checkmill.targets.unified import unified_records

    options.set_verbosity(verbosity)
    unbuilt = {"--html": html}
    if faults := [not_built(name) for name, given in unbuilt.items() if given]:
        raise ConfigError(*faults)
    if not job_config:
        raise ConfigError("name the job with -j FILE; `checkmill init` writes an example")
    tolerance = fail_on is not None and options.parsed("--fail-on", fail_on, lambda given: choose(given, TOLERANCES))
    job_files, variables = options.file_names(job_config) or [], options.variables_of(extra_vars)
    setup = load(
        job_files, options.file_names(app_config), date, variables, engine=EngineRequest(engine, local, shared)
    )
    outputs = {option: name for option, name in (("--json", json), ("--junit", junit)) if name is not None}
    check_destinations(outputs, [*job_files, *(options.file_names(app_config) or ()), *setup.local_files])
    if dry_run:
        if json or junit:
            _log.warning("--dry-run has no results, so it writes no --json or --junit file")
        raise typer.Exit(_print_plan(setup))

    errors_wanted = None if json else ROWS_FOR_SAMPLES
    with progress() as step, closing(Runner(setup, migrate=migrate, progress=step)) as runner:
        result = runner.run(setup, {}, replace_complete=replace, errors_wanted=errors_wanted)

    problems = list(result.problems)
    for destination, content in (
        (json, lambda: json_lines(unified_records(result, setup.settings.date_time_options))),
        (junit, lambda: [junit_report(result, show_rows)]),
    ):
        try:
            if destination:
                write_output(destination, content())
        except CheckmillError as error:
            problems.append(str(error))
    stream = sys.stderr if sys.stdout in map(stream_named, outputs.values()) else sys.stdout
    say(terminal_report(result, setup, stream, show_rows or stream.isatty()), stream)
    undelivered = undelivered_lines(result.deliveries)
    for problem in (*problems, *undelivered):
        complain(problem)
    if problems:
        raise typer.Exit(ExitCode.COULD_NOT_RUN)
    if _violates(result, tolerance or setup.settings.enablers.check_failure_tolerance):
        raise typer.Exit(ExitCode.TOLERANCE_VIOLATED)
    if undelivered:
        raise typer.Exit(ExitCode.NOT_DELIVERED)


def _violates(result: RunResult, tolerance: str) -> bool:
    failed = [check for check in result.checks if not check.passed]
    return tolerance != "none" and any(check.is_critical or tolerance == "all" for check in failed)


def _print_plan(setup: "Setup") -> ExitCode:
    from checkmill.job import explain

    queries, problems = explain(setup)
    for source_id, query in queries:
        lines = "\n".join(printable(line) for line in query.split("\n"))
        say(f"-- Source {source_id}\n{lines};\n")
    say("-- A metric that finds rows in error then fetches them.")
    say(f"-- Storage: {printable(setup.settings.storage_label)}")
    say("\n".join(printable(f"-- Target: {target}") for target in setup.job.targets) or "-- Targets: none")
    say("-- Dry run: nothing was scanned, saved or sent.")
    for problem in problems:
        complain(problem)
    return ExitCode.COULD_NOT_RUN if problems else ExitCode.OK
