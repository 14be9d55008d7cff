"""The lists of groups that `checkmill history` prints, and how its `--group` picks some."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache

from checkmill.errors import ConfigError
from checkmill.groups import Group
from checkmill.report.listings import CHECK_COLUMNS, VALUE_COLUMNS, Listing, check_cells, value_cells
from checkmill.report.reader import Reader
from checkmill.report.runs import TROUBLES
from checkmill.storage.excerpts import Part, Span
from checkmill.storage.group_rows import parse_group
from checkmill.storage.rows import Row
from checkmill.storage.tables import CHECKS, GROUP_CHECKS, GROUP_METRICS
from checkmill.wording import counted, did_you_mean, printable

_WHICH = {"referenceDate": "Reference date", "group": "Group"}
_VALUES = Part(GROUP_METRICS, ("group_values", "group_rows", "metric_name", "result"))
_VERDICTS = Part(GROUP_CHECKS)
# A comma starts the next column only if a `=` follows it, and it is not within quotes.
_TERM = re.compile(r"([^=]+)=(?:'((?:[^']|'')*+)'|(.*?))(?:, *(?=[^=,]+=)|\Z)", re.DOTALL)


def wanted_group(texts: Iterable[str]) -> Group:
    """As messages write it: `carrier=UA, origin=null`, with a value in single quotes if it could be misread."""
    cells: dict[str, str | None] = {}
    for text in texts:
        terms = list(_TERM.finditer(text))
        if not terms or terms[0].start():
            raise ConfigError(f"--group takes COLUMN=VALUE, such as carrier=UA, and not '{text}'")
        for column, quoted, bare in (term.groups() for term in terms):
            if column in cells:
                raise ConfigError(f"--group names the column '{column}' twice")
            cells[column] = quoted.replace("''", "'") if bare is None else None if bare == "null" else bare
    return Group(cells.items())


def values(reader: Reader, span: Span, metric_id: str, wanted: Group) -> Listing:
    """With what the checks on the metric allowed each group, and the worst of their statuses."""
    found = _rows(reader, span, replace(_VALUES, only=("metric_id", [metric_id])), wanted)
    runs = reader.runs(span, [Part(CHECKS, ("base_metric",), ("base_metric", [metric_id]))])
    on_it = {(run.date, check_id) for run in runs for check_id in run.checks}
    verdicts: dict[tuple[datetime, str], list[Row]] = {}
    if on_it:
        hashes = {row["group_hash"] for _, _, row in found}
        only = ("group_hash", hashes) if len(hashes) == 1 else ("check_id", {check_id for _, check_id in on_it})
        for date, row in reader.group_rows(span, replace(_VERDICTS, only=only)):
            if (date, row["check_id"]) in on_it:
                verdicts.setdefault((date, row["group_hash"]), []).append(row)

    def cells(date: datetime, group: Group, row: Row) -> tuple[object, ...]:
        return date, group, row["group_rows"], *value_cells(row, verdicts.get((date, row["group_hash"]), ()))

    return _worst_first(_WHICH | {"groupRows": "Rows"} | VALUE_COLUMNS, [cells(*each) for each in found])


def verdicts(reader: Reader, span: Span, check_id: str, wanted: Group) -> Listing:
    found = _rows(reader, span, replace(_VERDICTS, only=("check_id", [check_id])), wanted)
    return _worst_first(_WHICH | CHECK_COLUMNS, [(date, group, *check_cells(row)) for date, group, row in found])


def hint(reader: Reader, span: Span, metric_id: str | None, check_id: str | None) -> str | None:
    """That the metric or the check has groups, if it does in the latest run."""
    if metric_id is not None:
        part = Part(GROUP_METRICS, ("group_values",), ("metric_id", [metric_id]))
    elif check_id is not None:
        part = Part(GROUP_CHECKS, ("group_values",), ("check_id", [check_id]))
    else:
        return None
    texts = [row["group_values"] for _, row in reader.group_rows(replace(span, latest=1), part)]
    if not texts:
        return None
    example = shlex.quote(str(parse_group(min(texts, key=lambda text: (len(text), text)))))
    return f"The latest run has {counted(len(texts), 'group')}: --groups lists them, and --group {example} follows one."


def _rows(reader: Reader, span: Span, part: Part, wanted: Group) -> list[tuple[datetime, Group, Row]]:
    """Of the one metric or check in `part`: those of the groups that have the values of `wanted`."""
    assert part.only
    id_column, (own_id,) = part.only
    group_of = cache(parse_group)

    def read(chosen: Part) -> Iterator[tuple[datetime, Group, Row]]:
        rows = reader.group_rows(span, chosen)
        return ((date, group_of(row["group_values"]), row) for date, row in rows if row[id_column] == own_id)

    # If `wanted` has all the columns, the other groups need not be read.
    if wanted and (found := list(read(replace(part, only=("group_hash", [wanted.digest]))))):
        return found
    every, subject = list(read(part)), f"the {id_column.removesuffix('_id')} '{own_id}'"
    if not every:
        raise ConfigError(f"{subject} has no groups in these runs")
    as_printed = cache(_as_printed)
    if found := [each for each in every if as_printed(wanted).items() <= as_printed(each[1]).items()]:
        return found
    last = every[-1][1]
    if unknown := [column for column in wanted if column.lower() not in as_printed(last)]:
        raise ConfigError(f"{subject} is grouped by {', '.join(last)}, and not by '{unknown[0]}'")
    known = {str(Group((name, as_printed(group).get(name.lower())) for name in wanted)) for _, group, _ in every}
    hint = did_you_mean(str(wanted), known) or "; --groups lists them"
    raise ConfigError(f"{subject} has no group {wanted} in these runs{hint}")


def _as_printed(group: Group) -> dict[str, str | None]:
    """With control characters spelt out, as they are copied from a terminal. A column has any letter case."""
    return {column.lower(): value and printable(value) for column, value in group.items()}


def _worst_first(columns: Mapping[str, str], rows: Sequence[Sequence[object]]) -> Listing:
    """Within each date."""
    listing = Listing.of(columns, rows)
    places = {state: place for place, state in enumerate(TROUBLES)}
    records = sorted(
        listing.records,
        key=lambda each: (each["referenceDate"], places.get(each["state"], len(places)), each["group"].sort_key),
    )
    return replace(listing, records=records)
