"""The commands, and how their failures become messages and exit codes."""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from checkmill.cli import backfill, backtest, history, outbox, report, run, starter, storage, stream, suggest, validate
from checkmill.cli.console import ExitCode, complain, say, use_safe_streams
from checkmill.errors import CheckmillError, ConfigError
from checkmill.version import __version__
from checkmill.wording import counted

app = typer.Typer(
    help="Measure data, judge it against thresholds, and keep the results.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run)
app.command("validate")(validate.validate)
app.command("init")(starter.init)
app.command("suggest")(suggest.suggest)
app.command("stream")(stream.stream)
app.command("backfill")(backfill.backfill)
app.command("backtest")(backtest.backtest)
app.command("history")(history.history)
app.command("report")(report.report)
app.command("serve")(report.serve)
app.add_typer(storage.app, name="storage")
app.add_typer(outbox.app, name="outbox")


def _show_version(asked: bool) -> None:
    if asked:
        say(f"checkmill {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def invoke(arguments: Sequence[str], was_stopped: Callable[[], bool]) -> int:
    use_safe_streams()
    try:
        app(arguments, prog_name="checkmill")
    except SystemExit as finished:
        return int(finished.code or 0)
    except Exception as error:
        if was_stopped():
            raise
        return _report(error)
    return ExitCode.OK


def _report(error: Exception) -> int:
    debugging = logging.getLogger("checkmill").isEnabledFor(logging.DEBUG)
    if debugging:
        _print_traceback(error)
    if isinstance(error, ConfigError):
        heading = f"The configuration has {counted(len(error.faults), 'fault')}:"
        complain(*(error.faults if len(error.faults) == 1 else (heading, *error.faults)))
        return ExitCode.BAD_CONFIGURATION
    if isinstance(error, CheckmillError):
        complain(str(error))
    else:
        hint = "" if debugging else " Run again with -v debug for the traceback."
        complain(f"Unexpected {_described(error)}.{hint}")
    return ExitCode.COULD_NOT_RUN


def _print_traceback(error: BaseException) -> None:
    if error.__cause__:
        _print_traceback(error.__cause__)
    frames = "".join(traceback.format_tb(error.__traceback__))
    say(f"Traceback (most recent call last):\n{frames}{_described(error)}", sys.stderr)


def _described(error: BaseException) -> str:
    """Without its own words, which may quote a cell or a secret."""
    reason = f": {os.strerror(error.errno)}" if isinstance(error, OSError) and error.errno else ""
    return type(error).__name__ + reason
