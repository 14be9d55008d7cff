"""`checkmill report` and `checkmill serve`."""

import logging
from contextlib import closing
from typing import Annotated

import typer

from checkmill.cli import options
from checkmill.cli.console import say
from checkmill.cli.files import check_destinations, report_stream, write_output
from checkmill.cli.periods import End, Start, period_of
from checkmill.cli.progress import progress
from checkmill.errors import CheckmillError, ConfigError, missing_extra
from checkmill.wording import counted, printable

_log = logging.getLogger(__name__)

_MOST_NOTES = 5

ShowRows = Annotated[
    bool, typer.Option("--show-rows", help="Show stored error rows, and in pages the values of a topN.")
]


def report(
    jobs: Annotated[list[str] | None, typer.Argument(metavar="JOB", help="Job ids. Default: every job.")] = None,
    app_config: options.SettingsFiles = None,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="FILE", help="The file to write; - is standard output.")
    ] = "report.html",
    start: Start = None,
    end: End = None,
    show_rows: ShowRows = False,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Write the stored results as one HTML file, with charts. It needs no server and no network."""
    from checkmill.filesystems import local_path
    from checkmill.report.files import report_of
    from checkmill.report.reader import Reader
    from checkmill.storage.backends import open_store
    from checkmill.storage.excerpts import Span

    options.set_verbosity(verbosity)
    settings = options.settings_of(app_config, extra_vars)
    span = Span(jobs or None, *period_of(start, end, settings))
    with closing(open_store(settings)) as store, progress() as step:
        stored = [str(local_path(settings.storage.url))] if settings.storage else []
        check_destinations({"--output": output}, [*(options.file_names(app_config) or ()), *stored])
        reader = Reader(store, settings)
        reader.require_jobs(jobs or ())
        made = report_of(reader, span, show_rows, step)
    write_output(output, [made.html])
    for note in made.notes[:_MOST_NOTES]:
        _log.warning("%s", note)
    if made.notes[_MOST_NOTES:]:
        _log.warning("Each job's page says what else was left out")
    stream = report_stream({"--output": output})
    say(printable(f"Wrote {counted(made.runs, 'run')} of {counted(made.jobs, 'job')} to {output}."), stream)


def serve(
    app_config: options.SettingsFiles = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any address but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="NUMBER", min=0, max=65535, help="0 takes any free port.")] = 8081,
    token: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            envvar="CHECKMILL_TOKEN",
            help="What clients must send. Prefer the variable: other users can see a command's options.",
        ),
    ] = None,
    show_rows: ShowRows = False,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Serve the stored results as pages, an API and Prometheus metrics. It only reads."""
    from checkmill.report.reader import Reader
    from checkmill.storage.backends import open_store

    options.set_verbosity(verbosity)
    try:
        from checkmill.report.server import build_app, listen, run_server
        from checkmill.report.server.guard import check_exposure
    except ModuleNotFoundError:
        raise CheckmillError(missing_extra("checkmill serve", "serve")) from None
    try:
        check_exposure(host, token)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    settings = options.settings_of(app_config, extra_vars)
    with closing(open_store(settings)) as store:
        store.verify(writable=False)
        app = build_app(Reader(store, settings), token, show_rows)
        with listen(host, port) as listener:
            address = f"[{host}]" if ":" in host else host
            say(printable(f"Serving {settings.storage_label} at http://{address}:{listener.getsockname()[1]}/"))
            run_server(app, listener)
