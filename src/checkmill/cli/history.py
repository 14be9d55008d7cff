"""`checkmill history`."""

import csv
import io
import math
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from checkmill.cli import options
from checkmill.cli.console import say, styled
from checkmill.cli.files import json_lines, write_output
from checkmill.cli.periods import End, Start, period_of
from checkmill.cli.samples import aligned
from checkmill.errors import ConfigError
from checkmill.wording import counted, listing, printable, show_number

if TYPE_CHECKING:
    from checkmill.report.listings import Listing
    from checkmill.settings import Settings

_SHOWN_BY_DEFAULT = 30
_WIDEST_CELL = 128
_SPARK_WIDTH = 72
_BARS = "▁▂▃▄▅▆▇█"
_STYLES = {
    "failed": "red",
    "incomplete": "yellow",
    "error": "yellow",
    "warned": "yellow",
    "late": "yellow",
    "muted": "dim",
}


def history(
    job: Annotated[str | None, typer.Argument(metavar="JOB", help="Show this job's runs.")] = None,
    metric: Annotated[str | None, typer.Argument(metavar="METRIC", help="Show this metric's values.")] = None,
    app_config: options.SettingsFiles = None,
    check: Annotated[str | None, typer.Option(metavar="ID", help="Show this check's results.")] = None,
    groups: Annotated[bool, typer.Option("--groups", help="Show every group of the metric or the check.")] = False,
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Show only the groups with this value. Repeat it for more columns."),
    ] = None,
    start: Start = None,
    end: End = None,
    last: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=2**31 - 1,
            help="Only the latest runs. Default in a table with no --from: 30, or 1 with --groups.",
        ),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Show the stored jobs with their last status, a job's runs, a metric's values or a check's results."""
    from checkmill.report import group_listings, listings
    from checkmill.report.reader import Reader
    from checkmill.storage.backends import open_store
    from checkmill.storage.excerpts import Span

    options.set_verbosity(verbosity)
    if json and as_csv:
        raise ConfigError("give either --json or --csv")
    if check is not None and (job is None or metric is not None):
        raise ConfigError("--check goes with a job and no metric, as in: checkmill history JOB --check ID")
    if (groups or group) and metric is None and check is None:
        raise ConfigError("--groups and --group need a metric, or --check ID")
    wanted = group_listings.wanted_group(group or ()) if groups or group else None
    most = 1 if groups and not group else _SHOWN_BY_DEFAULT
    settings = options.settings_of(app_config, extra_vars)
    span = Span(None if job is None else [job], *period_of(start, end, settings), last)
    is_cut = job is not None and not (last or start or json or as_csv)
    with closing(open_store(settings)) as store:
        reader = Reader(store, settings)
        reader.require_jobs(span.jobs or ())
        shown, hint = replace(span, latest=most) if is_cut else span, None
        if metric is not None:
            found = listings.values(reader, shown, metric)
            if wanted is not None and found.records:
                found = group_listings.values(reader, shown, metric, wanted)
        elif check is not None:
            found = listings.verdicts(reader, shown, check)
            if wanted is not None and found.records:
                found = group_listings.verdicts(reader, shown, check, wanted)
        else:
            found = listings.jobs(reader, span) if job is None else listings.runs(reader, shown)
        if wanted is None and not (json or as_csv):
            hint = group_listings.hint(reader, span, metric, check)
        stored = sum(span.holds(run.reference_date) for run in store.runs(job)) if job and is_cut else 0
        replies = []
        if job is not None and metric is None and check is None and not (json or as_csv):
            last_run = next((run.reference_date for run in reversed(store.runs(job))), None)
            replies = listings.replies(store.feedback(job), last_run, settings.date_time_options.time_zone)
    if json:
        write_output("-", json_lines(found.for_programs(settings.date_time_options.time_zone)))
    elif as_csv:
        write_output("-", [_csv(found, settings)])
    else:
        say(
            "\n".join(_table(found, settings))
            if found.records
            else "No runs are stored" + " for this period" * bool(start or end) + "."
        )
        if stored > most:
            latest = "The latest" if most == 1 else f"The latest {most}"
            say(f"{latest} of {counted(stored, 'run')}; --last N or --from DATE shows more.")
        if hint:
            say(printable(hint))
        for each in (each for each in replies if each.records):
            say("\n".join(["", *_table(each, settings)]))


def _csv(found: "Listing", settings: "Settings") -> str:
    from checkmill.targets.attachments import spreadsheet_cell

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(found.columns)
    for record in found.records:
        cells = found.plain(record, settings.date_time_options.time_zone)
        # A number that JSON spells as text, such as -Infinity, is no formula.
        writer.writerow(
            cells[name] if isinstance(value, float) else printable(spreadsheet_cell(cells[name]))
            for name, value in record.items()
        )
    return text.getvalue()


def _table(found: "Listing", settings: "Settings") -> Iterator[str]:
    from checkmill.report.dates import show_date
    from checkmill.report.listings import COUNT_COLUMNS

    def text(name: str, value: object) -> str:
        if isinstance(value, datetime):
            moment = value.replace(microsecond=0) if name == "executionDate" else value
            return show_date(moment, settings.date_time_options.time_zone)
        if isinstance(value, list):
            return listing(value, 5)
        return show_number(value) if isinstance(value, float) else "" if value is None else str(value)

    def is_shown(name: str) -> bool:
        if name in COUNT_COLUMNS and name != "failed":
            return any(record[name] for record in found.records)
        return bool(found.columns[name]) and any(text(name, record[name]) for record in found.records)

    if "value" in found.columns and len({record.get("group") for record in found.records}) == 1:
        yield from _sparkline([record["value"] for record in found.records])
    names = list(filter(is_shown, found.columns))
    rows = [[text(name, record[name]) for name in names] for record in found.records]
    header, *lines = aligned([[found.columns[name] for name in names], *rows], _WIDEST_CELL)
    yield styled(header, "bold", sys.stdout)
    for line, record in zip(lines, found.records, strict=True):
        yield styled(line, _STYLES[record["state"]], sys.stdout) if record.get("state") in _STYLES else line


def _sparkline(values: Sequence[float]) -> list[str]:
    """Where values share a bar, it shows the one furthest from the median."""
    numbers = sorted(filter(math.isfinite, values))
    if not numbers:
        return []
    low, median, high = numbers[0], statistics.median(numbers), numbers[-1]
    size = -(-len(values) // _SPARK_WIDTH)

    def bar(some: Sequence[float]) -> str:
        value = max((each for each in some if not math.isnan(each)), key=lambda each: abs(each - median), default=None)
        if value is None:
            return " "
        reach = high / 2 - low / 2
        share = (value / 2 - low / 2) / reach if reach else 0.5 if value == low else value - low
        return _BARS[round(min(max(share, 0), 1) * (len(_BARS) - 1))]

    bars = "".join(bar(values[start : start + size]) for start in range(0, len(values), size))
    return [bars, f"lowest {show_number(low)}, median {show_number(median)}, highest {show_number(high)}", ""]
