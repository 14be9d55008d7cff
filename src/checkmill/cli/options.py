"""Options that several commands share."""

import logging
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from checkmill.cli.console import start_logging
from checkmill.errors import ConfigError

if TYPE_CHECKING:
    from checkmill.settings import Settings

_T = TypeVar("_T")

# Log4j's names too, since Checkita's launch scripts pass them.
_LEVELS = {
    **dict.fromkeys(("all", "trace", "debug"), logging.DEBUG),
    "info": logging.INFO,
    **dict.fromkeys(("warn", "warning"), logging.WARNING),
    **dict.fromkeys(("error", "fatal", "off"), logging.ERROR),
}

Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="PATH", help="Rules files, job files and folders of them. Each is a job of its own."),
]
JobFiles = Annotated[
    list[str] | None,
    typer.Option(
        "-j",
        "--job-config",
        metavar="FILES",
        help="Files that merge into one job, comma-separated or repeated; a later one wins.",
    ),
]
SettingsFiles = Annotated[
    list[str] | None,
    typer.Option(
        "-a",
        "--app-config",
        metavar="FILE",
        help="Application settings. Without them, results go to .checkmill/results.db.",
    ),
]
ReferenceDate = Annotated[
    str | None,
    typer.Option(
        "-d",
        "--date",
        metavar="DATE",
        help="Reference date, in referenceDateFormat or ISO 8601. Default: now.",
    ),
]
Variables = Annotated[
    list[str] | None,
    typer.Option(
        "-e",
        "--extra-vars",
        metavar="K=V,...",
        help="Variables for substitutions, or keys such as appConfig.storage.username; repeatable.",
    ),
]
Verbosity = Annotated[
    str, typer.Option("-v", "--verbosity", metavar="LEVEL", help="Log level: debug, info, warning or error.")
]
JsonFile = Annotated[str | None, typer.Option("--json", metavar="FILE", help="Write JSON; - is standard output.")]
HtmlFile = Annotated[str | None, typer.Option("--html", metavar="FILE", help="Write a self-contained page.")]


def set_verbosity(name: str) -> None:
    if name.lower() not in _LEVELS:
        raise ConfigError(f"-v takes debug, info, warning or error, not '{name}'")
    start_logging(_LEVELS[name.lower()])


def file_names(given: Sequence[str] | None) -> list[str] | None:
    return None if given is None else [name.strip() for each in given for name in each.split(",") if name.strip()]


def job_files(given: Sequence[str] | None) -> list[str]:
    if not given:
        raise ConfigError(
            "name a rules file, a job file or a folder, or -j FILE; `checkmill init --rules` writes an example"
        )
    return file_names(given) or []


def check_ids(given: Sequence[str] | None) -> list[str]:
    """An empty `--check "$ID"` must not stand for all checks, and so save and send."""
    if not (ids := file_names(given)) and given:
        raise ConfigError("--check takes the id of a check")
    return ids or []


def variables_of(given: Sequence[str] | None) -> dict[str, str]:
    """A piece that does not start with a name and `=` continues the value before it, as in `ids=1,2` or a URL."""
    variables: dict[str, str] = {}
    for option in given or ():
        name = ""
        for piece in option.split(","):
            key, separator, value = piece.partition("=")
            if separator and key.strip() and not (name and re.search(r"[/?;&]", key)):
                name = key.strip()
                variables[name] = value
            elif name:
                variables[name] += f",{piece}"
            else:
                raise ConfigError("-e takes name=value pairs, as in -e region=north,limit=10")
    return variables


def parsed(option: str, text: str, parse: Callable[[str], _T]) -> _T:
    try:
        return parse(text)
    except ValueError as error:
        raise ConfigError(f"{option}: {error}") from None


def date_of(option: str, text: str, settings: "Settings") -> datetime:
    from checkmill.job.variables import reference_date_from

    try:
        return reference_date_from(text, datetime.now(), settings.date_time_options)
    except ConfigError as error:
        raise ConfigError(f"{option}: {error}") from None


def settings_of(files: Sequence[str] | None, extra_vars: Sequence[str] | None) -> "Settings":
    from checkmill.job.loading import load_settings

    return load_settings(file_names(files), variables_of(extra_vars))
