"""`checkmill stream`."""

import logging
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from types import FrameType
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from checkmill.cli.console import say, styled
from checkmill.cli.running import Outcome, RunOptions, print_plans, with_run_options
from checkmill.cli.samples import Samples
from checkmill.cli.terminal import delivery_lines
from checkmill.cli.verdicts import Verdict, gravest
from checkmill.errors import CheckmillError, ConfigError, StorageError
from checkmill.wording import counted, listing, printable

if TYPE_CHECKING:
    from checkmill.entries.sources import Schema, Source
    from checkmill.job.loading import Setup
    from checkmill.streaming.clock import Clock
    from checkmill.streaming.loop import ClosedWindow, Streaming

_log = logging.getLogger(__name__)

_MOST_REPORTED = 1000
"""Windows, since those reports are built in memory."""
_WINDOWS_WITH = {
    Verdict.FAILED: "with failures",
    Verdict.WARNED: "with warnings",
    Verdict.NEW_LEVEL: "with a new level",
    Verdict.LEARNING: "with checks still learning",
}


@with_run_options
def stream(
    given: RunOptions,
    until_idle: Annotated[bool, typer.Option("--until-idle", help="Read what is there, and exit.")] = False,
    date: Annotated[str | None, typer.Option("-d", "--date", metavar="DATE", help="Ignored.")] = None,
) -> None:
    """Check each tumbling window of a job's streams."""
    from checkmill.streaming.clock import Clock, Stopped
    from checkmill.streaming.loop import Streaming
    from checkmill.streaming.rules import rules_of
    from checkmill.streaming.saving import Saving

    if not given.job_config:
        raise ConfigError("name the job with -j FILE")
    jobs = given.jobs(None, None, streaming=True)
    jobs.change(lambda setup: _on_the_embedded_engine(given, setup))
    setup = jobs.loaded[0].setup
    rules = rules_of(setup.settings, until_idle=until_idle)
    outcome, clock = Outcome(given, jobs, _MOST_REPORTED), Clock()
    dated = jobs.dated(jobs.loaded[0]).on
    if given.dry_run:
        rehearsal = Streaming(setup, dated, replace(rules, checkpoint_dir=None), clock, outcome.add_problem)
        with closing(rehearsal), rehearsal.empty_window() as empty:
            jobs.change(lambda _: empty)
            raise print_plans(given, jobs, remark="These are the queries of each window.")

    tally: Counter[Verdict] = Counter()
    saving = Saving(given.migrate, given.replace, given.errors_wanted)
    with (
        _stopping(clock) as signals,
        _alerting(setup, clock),
        closing(Streaming(setup, dated, rules, clock, outcome.add_problem)) as streaming,
    ):
        try:
            with suppress(Stopped):
                for window in streaming.windows(saving, until_idle=until_idle):
                    start = rules.show(window.start)
                    for line in _lines(start, window, outcome.stream, given.show_rows):
                        say(line, outcome.stream)
                    outcome.add(window.result, f"{start}: ")
                    verdict = gravest(window.result.checks) if window.result.complete else Verdict.FAILED
                    tally[Verdict.FAILED if verdict is Verdict.ERROR else verdict] += 1
        except CheckmillError as error:
            _alert(setup, clock, error)
            outcome.add_problem(str(error))
        say(_summary(setup, streaming, tally, outcome.stream), outcome.stream)
        finished = outcome.finish()
    raise typer.Exit(128 + signals[0]) if signals else finished


def _on_the_embedded_engine(given: RunOptions, setup: "Setup") -> "Setup":
    """Settings and launch scripts are shared with batch jobs, so only an outright demand for Spark is refused."""
    from checkmill.compute.choice import EngineRequest, choose_engine

    if setup.settings.engine.name != "spark":
        return setup
    if (given.engine or "").lower() == "spark":
        raise ConfigError("streams run on the embedded engine, not on Spark; leave out --engine spark")
    job = setup.job
    try:
        entries: list[Source | Schema] = [*job.sources, *job.schemas.values()]
        settings = choose_engine(setup.settings, EngineRequest("duckdb"), entries, job.connections, {})
    except ConfigError as error:
        raise ConfigError(f"streams run on the embedded engine, but {str(error).partition(', so ')[0]}") from None
    _log.warning("Streams run on the embedded engine, so Spark is not used")
    return replace(setup, settings=settings)


@contextmanager
def _alerting(setup: "Setup", clock: "Clock") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _alert(setup, clock, error)
        raise


def _alert(setup: "Setup", clock: "Clock", error: Exception) -> None:
    """Of an error that ends the stream. Those of the storage were told while the windows waited for it."""
    from checkmill.runs.failure_alerts import alert_of_failure
    from checkmill.streaming.clock import as_date

    if not isinstance(error, StorageError):
        now = as_date(clock.now(), setup.settings.date_time_options.time_zone)
        alert_of_failure(replace(setup, reference_date=now, execution_date=now), error)


@contextmanager
def _stopping(clock: "Clock") -> Iterator[list[int]]:
    """The first signal lets the current window finish. The next goes to the usual handler."""
    received: list[int] = []
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        restore()
        clock.stop()

    for number in usual:
        signal.signal(number, stop)
    try:
        yield received
    finally:
        restore()


def _lines(start: str, window: "ClosedWindow", stream: TextIO, show_rows: bool) -> Iterator[str]:
    run = window.result
    records = ", ".join(f"{count:,} in {name}" for name, count in window.records.items())
    others = [check for check in run.checks if Verdict.of(check) is not Verdict.PASSED]
    passed = f"{len(run.checks) - len(others)} of {counted(len(run.checks), 'check')} passed"
    yield styled(f"{start}  {passed}; records: {records}", "bold", stream)
    samples = Samples(run, show_rows)
    for check in others:
        yield f"  {Verdict.of(check).label(stream)}  {check.check_id}: {printable(check.message)}"
        yield from (f"         {line}" for line in (samples.lines(check) if show_rows else ()))
    yield from (f"  {line}" for line in delivery_lines(run.deliveries))


def _summary(setup: "Setup", streaming: "Streaming", tally: Counter[Verdict], stream: TextIO) -> str:
    from checkmill.streaming.spool import ON_TIME

    fates, checkpoint = streaming.spool.fates, streaming.checkpoint
    windows = f"{counted(tally.total(), 'window')} checked" + "".join(
        f", {tally[verdict]:,} {phrase}" for verdict, phrase in _WINDOWS_WITH.items() if tally[verdict]
    )
    odd = listing(f"{count:,} {fate}" for fate, count in sorted(fates.items()) if fate != ON_TIME)
    lines = [
        styled(f"Job {setup.job.id}: {windows}.", "red" if tally[Verdict.FAILED] else "green", stream),
        f"Took {counted(fates.total(), 'record')}" + (f": {odd}." if odd else "."),
    ]
    waiting = counted(sum(stream.waiting for stream in checkpoint.state.streams.values()), "record")
    if checkpoint.is_kept:
        lines.append(printable(f"Open windows hold {waiting}, in {checkpoint.folder}."))
    elif any(True for _ in checkpoint.state.windows()):
        lines.append(f"With no streaming.checkpointDir, the open windows are dropped, with {waiting}.")
    return "\n".join(lines)
