"""The commands, and how their failures become messages and exit codes."""

from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from checkmill.cli import (
    backfill,
    backtest,
    explain,
    feedback,
    history,
    outbox,
    report,
    run,
    schema,
    starter,
    storage,
    stream,
    suggest,
    validate,
)
from checkmill.cli.console import ExitCode, say, use_safe_streams
from checkmill.cli.failures import Failure
from checkmill.version import __version__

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
app.command("schema")(schema.schema)
app.command("stream")(stream.stream)
app.command("backfill")(backfill.backfill)
app.command("backtest")(backtest.backtest)
app.command("explain")(explain.explain)
app.command("history")(history.history)
app.command("mute")(feedback.mute)
app.command("unmute")(feedback.unmute)
app.command("mark")(feedback.mark)
app.command("unmark")(feedback.unmark)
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
        failure = Failure.of(error, "The command")
        failure.tell()
        return failure.code
    return ExitCode.OK
