"""The commands, and how their failures become messages and exit codes."""

from collections.abc import Callable, Iterable, Sequence
from pkgutil import resolve_name
from typing import Annotated

import typer

from checkmill.cli.console import ExitCode, say, use_safe_streams
from checkmill.cli.failures import Failure
from checkmill.version import __version__

COMMANDS = {
    "run": "run:run",
    "validate": "validate:validate",
    "init": "starter:init",
    "suggest": "suggest:suggest",
    "schema": "schema:schema",
    "stream": "stream:stream",
    "backfill": "backfill:backfill",
    "backtest": "backtest:backtest",
    "explain": "explain:explain",
    "history": "history:history",
    "mute": "feedback:mute",
    "unmute": "feedback:unmute",
    "mark": "feedback:mark",
    "unmark": "feedback:unmark",
    "report": "report:report",
    "serve": "report:serve",
    "storage": "storage:app",
    "outbox": "outbox:app",
}
"""The function of each, or the `Typer` of its subcommands, in a module of this package."""


def app_with(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        help="Measure data, judge it against thresholds, and keep the results.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        command = resolve_name(f"{__package__}.{COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        say(f"checkmill {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def invoke(arguments: Sequence[str], was_stopped: Callable[[], bool]) -> int:
    use_safe_streams()
    try:
        # The other commands are needed only to list them, or to suggest one.
        app_with(COMMANDS.keys() & arguments[:1] or COMMANDS)(arguments, prog_name="checkmill")
    except SystemExit as finished:
        return int(finished.code or 0)
    except Exception as error:
        if was_stopped():
            raise
        failure = Failure.of(error, "The command")
        failure.tell()
        return failure.code
    return ExitCode.OK
