"""What `run`, `backfill` and `stream` share: their options, their output files and their exit codes."""

import inspect
import logging
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property, wraps
from itertools import groupby, islice
from operator import attrgetter
from typing import IO, TYPE_CHECKING, Annotated, Any, TextIO

import typer

from checkmill.cli import options
from checkmill.cli.console import ExitCode, complain, say
from checkmill.cli.failures import worst
from checkmill.cli.files import check_destinations, json_array, report_stream, write_output
from checkmill.cli.jobs import Jobs, LoadedJob
from checkmill.cli.samples import GROUPS_FOR_SAMPLES, ROWS_FOR_SAMPLES
from checkmill.cli.terminal import undelivered_lines
from checkmill.errors import CheckmillError, ConfigError
from checkmill.frozen import frozen
from checkmill.results import CheckResult, RunResult, compact_json
from checkmill.wording import printable

if TYPE_CHECKING:
    from checkmill.job.loading import Setup

_log = logging.getLogger(__name__)

_LINES_IN_A_WRITE = 1000
_COUNTED_BY_TOLERANCE: dict[str | None, Callable[[CheckResult], bool]] = {
    None: lambda check: not check.is_warning,
    "none": lambda check: False,
    "critical": lambda check: check.is_critical,
    "all": lambda check: True,
}
"""Whether a failure of the check gives exit code 1."""


@frozen(kw_only=True)
class RunOptions:
    job_config: options.JobFiles = None
    app_config: options.SettingsFiles = None
    migrate: Annotated[bool, typer.Option("-m", "--migrate", help="Create or upgrade the storage first.")] = False
    extra_vars: options.Variables = None
    verbosity: options.Verbosity = "warning"
    engine: Annotated[str | None, typer.Option(metavar="NAME", help="auto, duckdb or spark.")] = None
    fail_on: Annotated[
        str | None,
        typer.Option(
            metavar="WHICH",
            help="Failed checks that give exit code 1: none, critical or all. "
            "Default: for run, all but those with isCritical: false; for backfill and stream, none.",
        ),
    ] = None
    json: options.JsonFile = None
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Write a JUnit report.")] = None
    html: options.HtmlFile = None
    show_rows: Annotated[
        bool, typer.Option("--show-rows", help="Put sample error rows in piped output, --junit and --html.")
    ] = False
    replace: Annotated[bool, typer.Option("--replace", help="Let an incomplete run replace a complete one.")] = False
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the SQL and the targets. Scan, save and send nothing.")
    ] = False
    local: Annotated[bool, typer.Option("-l", "--local", help="With Spark, use a local master.")] = False
    shared: Annotated[bool, typer.Option("-s", "--shared", help="Run in the active Spark session.")] = False

    def jobs(self, paths: Sequence[str] | None, date: str | None, *, streaming: bool = False) -> Jobs:
        from checkmill.compute.choice import EngineRequest

        def require_the_kind(loaded: LoadedJob) -> None:
            job = loaded.setup.job
            if not streaming:
                job.refuse_streams()
            elif not job.streams:
                raise ConfigError(f"the job {job.id} has no streams; use `checkmill run`")

        engine = EngineRequest(self.engine, self.local, self.shared)
        jobs = Jobs(paths, self.job_config, self.app_config, self.extra_vars, date, engine)
        jobs.each(require_the_kind)
        return jobs

    @property
    def outputs(self) -> dict[str, str]:
        """The files to write, by option."""
        named = {"--json": self.json, "--junit": self.junit, "--html": self.html}
        return {option: name for option, name in named.items() if name is not None}

    @property
    def errors_wanted(self) -> int | None:
        """As `Runner.run` takes it. A few rare rows take a scan, so none are fetched that nobody would see."""
        if self.json or (self.html and self.show_rows):
            return None
        return ROWS_FOR_SAMPLES if self.show_rows or self.outputs or sys.stdout.isatty() else 0


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all of `RunOptions` besides its own. It receives them together, as its first argument."""
    shared = inspect.signature(RunOptions).parameters.values()
    _, *own = (each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(command).parameters.values())

    @wraps(command)
    def invoke(**arguments: Any) -> None:
        given = RunOptions(**{field.name: arguments.pop(field.name) for field in fields(RunOptions)})
        options.set_verbosity(given.verbosity)
        command(given, **arguments)

    invoke.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    invoke.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
    return invoke


class Outcome:
    """Takes a command's runs, one by one, to its output files and its exit code."""

    def __init__(
        self, given: RunOptions, jobs: Jobs, most_runs: int | None = None, *, default_tolerance: str | None = "none"
    ) -> None:
        """Raises `ConfigError` for an option that cannot be followed. `--junit` and `--html` get the last runs."""
        from checkmill.model import choose
        from checkmill.settings import TOLERANCES

        tolerance = jobs.settings.enablers.check_failure_tolerance or default_tolerance
        if given.fail_on is not None:
            tolerance = options.parsed("--fail-on", given.fail_on, lambda text: choose(text, TOLERANCES))
        self._counts = _COUNTED_BY_TOLERANCE[tolerance]
        check_destinations(given.outputs, jobs.files_in_use)
        self._jobs, self._settings = jobs, jobs.settings
        self._given, self._dates = given, jobs.settings.date_time_options
        self._codes: set[ExitCode] = set()
        self._runs: deque[RunResult] = deque(maxlen=most_runs)
        self._unwritable: str | None = None

    @property
    def stream(self) -> TextIO:
        """For the report to a person."""
        return report_stream(self._given.outputs)

    def add(self, run: RunResult, prefix: str = "") -> None:
        """Tell of the run's problems, each after `prefix`, and keep what the output files need of it."""
        for problem in run.problems:
            self.add_problem(prefix + problem)
        for line in undelivered_lines(run.deliveries):
            complain(prefix + line)
            self._codes.add(ExitCode.NOT_DELIVERED)
        if any(self._counts(check) for check in run.checks if check.needs_attention):
            self._codes.add(ExitCode.TOLERANCE_VIOLATED)
        self._state_cuts(run, prefix)
        if self._given.json:
            self._spool_records(run)
        if self._given.junit or self._given.html:
            self._runs.append(_with_samples_only(run))

    def add_problem(self, problem: str) -> None:
        complain(problem)
        self._codes.add(ExitCode.COULD_NOT_RUN)

    def finish(self) -> typer.Exit:
        """Write the output files. The answer is for the command to raise."""
        contents = {"--json": self._json, "--junit": self._junit, "--html": self._html}
        for option, destination in self._given.outputs.items():
            try:
                write_output(destination, contents[option]())
            except CheckmillError as error:
                self.add_problem(str(error))
        return typer.Exit(worst(self._codes | self._jobs.codes))

    def _state_cuts(self, run: RunResult, prefix: str) -> None:
        """Those of the targets are stated with their deliveries."""
        from checkmill.targets.cuts import cuts_of

        storage = self._settings.storage
        places = ["the storage"] if run.saved and storage and storage.save_errors_to_storage else []
        places += ["the --json output"] if self._given.json else []
        for cut in cuts_of(run, self._settings.enablers.error_dump_size) if places else ():
            say(printable(f"{prefix}In {' and '.join(places)}: {cut}"), self.stream)

    @cached_property
    def _spool(self) -> IO[str]:
        """JSON records wait on disk, since the error rows of many runs may not fit in memory."""
        return tempfile.SpooledTemporaryFile(2**24, "w+", encoding="utf-8", errors="replace", newline="\n")

    def _spool_records(self, run: RunResult) -> None:
        from checkmill.targets.unified import unified_records

        try:
            lines = map(compact_json, unified_records(run, self._dates))
            while batch := list(islice(lines, _LINES_IN_A_WRITE)):
                self._spool.write("\n".join(batch) + "\n")
        except OSError as error:
            self._unwritable = f"{self._given.json} cannot be written: {error.strerror} in the temporary folder"

    def _json(self) -> Iterator[str]:
        if self._unwritable:
            raise CheckmillError(self._unwritable)
        with self._spool as spool:
            spool.seek(0)
            yield from json_array(line.removesuffix("\n") for line in spool)

    def _junit(self) -> Iterator[str]:
        from checkmill.cli.junit import junit_report

        yield junit_report(self._runs, self._jobs.broken, self._dates.reference_date_format, self._given.show_rows)

    def _html(self) -> Iterator[str]:
        from checkmill.report import pages_of_runs

        yield pages_of_runs(self._runs, self._dates.time_zone, self._given.show_rows, list(self._jobs.broken))


def _with_samples_only(run: RunResult) -> RunResult:
    seen: Counter[str] = Counter()
    kept = []
    for error in run.errors:
        seen[error.metric_id] += 1
        if seen[error.metric_id] <= ROWS_FOR_SAMPLES:
            kept.append(error)
    failing = groupby((each for each in run.group_checks if not each.passed), attrgetter("check_id"))
    groups = tuple(each for _, own in failing for each in islice(own, GROUPS_FOR_SAMPLES))
    return replace(run, errors=tuple(kept), group_metrics=(), group_checks=groups)


def print_plans(given: RunOptions, jobs: Jobs, *, saves: bool = True, remark: str = "") -> typer.Exit:
    """For `--dry-run`. The answer is for the command to raise."""
    codes: set[ExitCode] = set()

    def show(job: LoadedJob) -> None:
        if not jobs.is_single:
            say(printable(f"-- Job {job.setup.job.id} ({job.name})"))
        codes.add(_print_plan(job.setup, jobs.prefix(job), saves))

    if given.outputs:
        _log.warning("--dry-run has no results, so it writes no %s file", " or ".join(given.outputs))
    if remark:
        say(f"-- {remark}")
    jobs.each(show)
    return typer.Exit(worst(codes | jobs.codes))


def _print_plan(setup: "Setup", prefix: str, saves: bool) -> ExitCode:
    from checkmill.runs.runner import explain

    queries, places, problems = explain(setup)
    for source_id, query in queries:
        lines = "\n".join(printable(line) for line in query.split("\n"))
        say(f"-- Source {source_id}\n{lines};\n")
    for sentence in places:
        say(f"-- {printable(sentence)}")
    say("-- A metric that finds rows in error then fetches them.")
    say(f"-- Storage: {printable(setup.settings.storage_label)}{'' if saves else ', only to read the history'}")
    say("\n".join(printable(f"-- Target: {target}") for target in setup.job.targets) or "-- Targets: none")
    say("-- Dry run: nothing was scanned, saved or sent.")
    for problem in problems:
        complain(prefix + problem)
    return ExitCode.COULD_NOT_RUN if problems else ExitCode.OK
