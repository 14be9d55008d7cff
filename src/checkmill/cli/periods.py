"""`--from` and `--to` of the commands that read stored runs."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from checkmill.cli.options import date_of
from checkmill.errors import ConfigError

if TYPE_CHECKING:
    from checkmill.settings import Settings

Start = Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first reference date.")]
End = Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last reference date; a day is taken whole.")]


def period_of(start: str | None, end: str | None, settings: "Settings") -> tuple[datetime | None, datetime | None]:
    """In UTC."""
    from checkmill.report.dates import parse_period

    for option, text in (("--from", start), ("--to", end)):
        if text is not None:
            date_of(option, text, settings)  # its fault names the option
    try:
        return parse_period(start, end, settings.date_time_options)
    except ValueError:
        raise ConfigError("--to is before --from") from None
