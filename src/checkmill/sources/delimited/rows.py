"""The rows of a text file, each of the right width, and what every engine says of odd rows and bad values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat
from typing import NamedTuple

from checkmill.background import raise_if_cancelled
from checkmill.errors import DataError
from checkmill.sources.delimited.footers import about_total, could_be_total, is_total, line_of_total
from checkmill.sources.delimited.grammar import Dialect
from checkmill.sources.delimited.layout import Layout
from checkmill.sources.delimited.tokenizer import Flaw, Record, Tokenizer, first_of
from checkmill.sources.files.matching import MOST_COLUMNS
from checkmill.sources.files.options import DROPMALFORMED, FAILFAST, ReadOptions
from checkmill.sources.files.spelling import explain_bad_value
from checkmill.syntax.types import Column, ColumnType
from checkmill.wording import counted

GO_ON = "To go on past such rows, set the option mode=PERMISSIVE or mode=DROPMALFORMED"


@dataclass
class Oddities:
    """The records of one kind that are not plain rows."""

    count: int = 0
    first: tuple[Layout, Record] | None = None

    def add(self, layout: Layout, record: Record) -> None:
        self.count += 1
        self.first = self.first or (layout, record)


class Rows:
    """One pass over the file. Under FAILFAST it ends at the first malformed row.

    An engine that makes the pass by itself fills in the counts.
    """

    def __init__(self, layout: Layout, dialect: Dialect, mode: str) -> None:
        self.layout, self.dialect, self._mode = layout, dialect, mode
        self.malformed, self.empty_rows, self.headers = Oddities(), Oddities(), Oddities()
        self.empty_lines = 0
        self.blanks = 0
        """Those since the last row, which are nulls if another follows."""
        self.last: Record | None = None
        """Of the well-formed rows that could be a total."""

    def __iter__(self) -> Iterator[Record]:
        with closing(self.layout.row_lines()) as lines:
            yield from self.among(Tokenizer(lines, self.dialect))

    def among(self, records: Iterable[Record]) -> Iterator[Record]:
        width, header = len(self.layout.names), self.layout.repeatable_header
        for record in records:
            raise_if_cancelled()
            if self.blanks and record.fields:
                yield from repeat(record._replace(fields=[""], flaw=None), self.blanks)
                self.blanks = 0
            if len(record.fields) == width and not record.flaw:
                if not record.fields[0] and not any(record.fields):
                    self.empty_rows.add(self.layout, record)
                elif header and record.fields[-1] == header[-1] and _is_header(record, header):
                    self.headers.add(self.layout, record)
                elif could_be_total(record):
                    self.last = record
                yield record
            elif record.is_blank:
                self.empty_lines += 1
                self.blanks += self.layout.has_blank_nulls
            else:
                self.malformed.add(self.layout, record)
                if self._mode == FAILFAST:
                    return
                if self._mode != DROPMALFORMED:
                    yield record._replace(fields=(record.fields + [""] * width)[:width])

    def sample(self, position: int, null_value: str) -> list[str]:
        """The first values of a field that are not null."""
        values = (record.fields[position] for record in self._first_records)
        return [value for value in values if value not in ("", null_value)]

    def pick(self, index: int) -> Record:
        if record := next(islice(self._again(), index, None), None):
            return record
        raise DataError(f"{self.layout.file.name} changed while it was being read")

    def total(self) -> tuple[str, int] | None:
        """After the pass, the file and line of a last row that adds up the others."""
        line = self.last and is_total(self.last) and line_of_total(self.layout, self.dialect, self.last)
        return (self.layout.file.name, line) if line else None

    @property
    def damage(self) -> tuple[int, int]:
        """Less for a pass that met fewer malformed rows, or met the first one later."""
        count = 1 if self.is_cut_short else self.malformed.count
        return count, -self.malformed.first[1].line if self.malformed.first else 0

    def may_misread_quotes(self) -> bool:
        """After the pass, whether the layout's other way to escape a quote could do better."""
        if not self.malformed.count or len(self.layout.dialects) == 1:
            return False
        escaped = max(each.escape for each in self.layout.dialects) + self.dialect.quote
        with self.layout.file.open("replace") as file:
            return any(escaped in text for text in iter(lambda: file.read(1 << 20) + file.readline(1 << 20), ""))

    @property
    def is_cut_short(self) -> bool:
        return self._mode == FAILFAST and self.malformed.count > 0

    def raise_if_cut_short(self) -> None:
        if self.is_cut_short and self.malformed.first:
            raise DataError(f"{self._fault(*self.malformed.first)}. {GO_ON}")

    @staticmethod
    def account(passes: Sequence["Rows"]) -> list[str]:
        """Notices of what the passes over a source's files left out or patched. Raises if one stopped short."""
        notices = []
        if damaged := [(each, each.malformed.first) for each in passes if each.malformed.first]:
            first, (layout, record) = damaged[0]
            first.raise_if_cut_short()
            fault = first._fault(layout, record)
            outcome = "dropped" if first._mode == DROPMALFORMED else "kept, cut or filled with nulls to fit"
            count = sum(each.malformed.count for each in passes)
            notices.append(f"{counted(count, 'malformed row')} {outcome}. The first: {fault}")
        if gappy := [each for each in passes if each.empty_lines and each.layout.reports_blank_lines]:
            layout, count = gappy[0].layout, sum(each.empty_lines for each in gappy)
            files = layout.file.name + (f" and {counted(len(gappy) - 1, 'more file')}" if gappy[1:] else "")
            outcome = (
                "read as null, or skipped if below the last row, since there is one column"
                if layout.has_blank_nulls
                else "skipped; a row of nulls is written as spaces"
            )
            notices.append(f"{counted(count, 'blank line')} of {files} {outcome}")
        empty_rows = [each.empty_rows for each in passes if each.layout.reports_empty_rows]
        for found, noun, what in (
            (empty_rows, "row", "with every field empty, read as nulls"),
            ([each.headers for each in passes], "repeat", "of the header, read as data"),
        ):
            if firsts := [each.first for each in found if each.first]:
                (layout, record), count = firsts[0], sum(each.count for each in found)
                notices.append(f"{counted(count, noun)} {what}. The first: {layout.file.at(record.line)}")
        if total := next(filter(None, (each.total() for each in passes)), None):
            notices.append(about_total(*total))
        return notices

    @cached_property
    def _first_records(self) -> list[Record]:
        return list(first_of(self._again()))

    def _again(self) -> "Rows":
        return Rows(self.layout, self.dialect, self._mode)

    def _fault(self, layout: Layout, record: Record) -> str:
        names, header, at = layout.names, layout.header, layout.file.at
        if record.flaw:
            position, flaw = record.flaw
            remedy = 'check quote and escape (quote = "" reads quotes as ordinary text)'
            if flaw is Flaw.OVERLONG:
                remedy = f"the schema's widths add up to {sum(self.dialect.widths)}: check them, or add a column"
                remedy += ", or set the option " + (
                    "skipRows if this is a title" if record.line <= 3 else "skipFooter if this is a footer"
                )
            elif flaw is Flaw.UNCLOSED and not self.dialect.multi_line:
                remedy = "if it goes on in the next line, remove the option multiLine=false"
            return f"{at(record.line_of(position))}, {column_at(names, position)} {flaw.value}; {remedy}"
        found, width = len(record.fields), len(names)
        edge = (
            f"ends before {column_at(names, found)}"
            if found < width
            else f"goes on after {column_at(names, width - 1)}"
        )
        fields = counted(found, "field") if found <= MOST_COLUMNS else f"more than {MOST_COLUMNS:,} fields"
        fault = f"{at(record.line)} has {fields} where the {'header' if header else 'schema'} has {width}: it {edge}"
        if any(field != field.lstrip() and field.lstrip()[:1] == self.dialect.quote for field in record.fields):
            return f"{fault}; a quote only opens a field if no space stands before it"
        if found < width and (found == 1 or is_total(record)):
            fault += "; if it is a footer, set the option skipFooter"
        if record.line <= layout.lines_above_rows + 3:
            return f"{fault}; check the delimiter, and the option skipRows if the file starts with a title"
        return fault


def column_at(names: Sequence[str], position: int) -> str:
    return f"column '{names[position]}'" if position < len(names) and names[position] else f"column {position + 1}"


def _is_header(record: Record, header: Sequence[str]) -> bool:
    """Files that were joined end to end keep their byte order marks too."""
    return [record.fields[0].removeprefix("\ufeff"), *record.fields[1:]] == header


class BadValues(NamedTuple):
    """The values of one column that do not fit its type. The first is in `record`, which is one of `rows`."""

    values: int
    column_type: ColumnType
    rows: Rows
    record: Record
    position: int


def about_bad_values(columns: Iterable[BadValues], options: ReadOptions, drop: Callable[[], int]) -> Iterator[str]:
    """Raises under FAILFAST. Under DROPMALFORMED, `drop` leaves out their rows and says how many those are."""
    count = 0
    for count, column_type, rows, record, position in columns:
        sample, layout = rows.sample(position, options.null_value), rows.layout
        reason = explain_bad_value(record.fields[position], sample, column_type, options)
        place = f"{layout.file.at(record.line_of(position))}, {column_at(layout.names, position)}"
        fault = f"{place} does not fit the type {column_type}: {reason}"
        if is_total(record):
            fault += "; if it is a row of totals, set the option skipFooter"
        if options.mode == FAILFAST:
            others = f" The column has {counted(count - 1, 'more such value')}." if count > 1 else ""
            raise DataError(f"{fault}.{others} {GO_ON}")
        outcome = "refused" if options.mode == DROPMALFORMED else "read as null"
        yield f"{counted(count, 'value')} of a column {outcome}. The first: {fault}"
    if count and options.mode == DROPMALFORMED:
        yield f"{counted(drop(), 'row')} dropped for values that do not fit their types"


def about_idle_formats(columns: Sequence[Column], options: ReadOptions) -> Iterator[str]:
    default = ReadOptions()
    for kind, is_set in (
        ("date", options.date_format != default.date_format),
        ("timestamp", options.timestamp_format != default.timestamp_format),
    ):
        if is_set and all(each.type.kind != kind for each in columns):
            yield f"the option {kind}Format has no effect, since no schema declares a {kind} column"
