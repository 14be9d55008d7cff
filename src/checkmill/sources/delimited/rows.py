"""The rows of a text file, each of the right width, and an account of those that were not."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path

from checkmill.errors import DataError
from checkmill.sources.delimited.entry import DROPMALFORMED, FAILFAST
from checkmill.sources.delimited.layout import Layout
from checkmill.sources.delimited.tokenizer import Dialect, Flaw, Record, Tokenizer, first_of
from checkmill.wording import counted

GO_ON = "To go on past such rows, set the option mode=PERMISSIVE or mode=DROPMALFORMED"


class Rows:
    """One pass over the file. Under FAILFAST it ends at the first malformed row."""

    def __init__(self, layout: Layout, dialect: Dialect, mode: str) -> None:
        self.layout, self._dialect, self._mode = layout, dialect, mode
        self._first_malformed: Record | None = None
        self._malformed = self._empty_lines = 0
        self._first_void = self._voids = self._first_header = self._headers = 0
        self.longest_spooled = 0
        """In characters."""

    def __iter__(self) -> Iterator[Record]:
        width, header = len(self.layout.names), self.layout.repeatable_header
        with closing(self.layout.file.lines(self.layout.lines_above_rows)) as lines:
            for record in Tokenizer(lines, self._dialect):
                if len(record.fields) == width and not record.flaw:
                    if not record.fields[0] and not any(record.fields):
                        self._first_void, self._voids = self._first_void or record.line, self._voids + 1
                    elif header and record.fields[-1] == header[-1] and _is_header(record, header):
                        self._first_header, self._headers = self._first_header or record.line, self._headers + 1
                    yield record
                elif record.is_blank:
                    self._empty_lines += 1
                else:
                    self._malformed += 1
                    self._first_malformed = self._first_malformed or record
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

    def spool(self, positions: Sequence[int], target: Path) -> None:
        """Write a line to be skipped, then these fields of each row and one more, so that none is empty."""
        try:
            with target.open("w", encoding="utf-8", newline="") as file:
                write = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow
                write([""] * (len(positions) + 1))
                sizes = (write([*map(record.fields.__getitem__, positions), ""]) for record in self)
                self.longest_spooled = max(sizes, default=0)
        except OSError as error:
            raise DataError(
                f"no working copy of {self.layout.file.name} can be written ({error.strerror}); "
                "set engine.tempDirectory"
            ) from error

    @property
    def damage(self) -> tuple[int, int]:
        """Less for a pass that met fewer malformed rows, or met the first one later."""
        return self._malformed, -self._first_malformed.line if self._first_malformed else 0

    @property
    def is_cut_short(self) -> bool:
        return self._mode == FAILFAST and self._malformed > 0

    @staticmethod
    def account(passes: Sequence["Rows"]) -> list[str]:
        """Notices of what the passes over a source's files left out or patched. Raises if one stopped short."""
        notices = []
        if damaged := [(each, each._first_malformed) for each in passes if each._first_malformed]:
            first, record = damaged[0]
            if first.is_cut_short:
                raise DataError(f"{first._fault(record)}. {GO_ON}")
            outcome = "dropped" if first._mode == DROPMALFORMED else "kept, cut or filled with nulls to fit"
            count = sum(each._malformed for each in passes)
            notices.append(f"{counted(count, 'malformed row')} {outcome}. The first: {first._fault(record)}")
        if gappy := [each for each in passes if each._empty_lines and each.layout.has_doubtful_blanks]:
            layout, count = gappy[0].layout, sum(each._empty_lines for each in gappy)
            files = layout.file.name + (f" and {counted(len(gappy) - 1, 'more file')}" if gappy[1:] else "")
            doubt = (
                "a row of nulls is written as spaces"
                if layout.dialects[0].widths
                else 'in a file of one column they may be meant as nulls, which are written ""'
            )
            notices.append(f"{counted(count, 'blank line')} of {files} skipped; {doubt}")
        if void := [each for each in passes if each._voids and each.layout.has_doubtful_voids]:
            count, first_place = sum(each._voids for each in void), void[0].layout.file.at(void[0]._first_void)
            notices.append(f"{counted(count, 'row')} with every field empty, read as nulls. The first: {first_place}")
        if joined := [each for each in passes if each._headers]:
            count, place = sum(each._headers for each in joined), joined[0].layout.file.at(joined[0]._first_header)
            notices.append(f"{counted(count, 'repeat')} of the header, read as data. The first: {place}")
        return notices

    @cached_property
    def _first_records(self) -> list[Record]:
        return list(first_of(self._again()))

    def _again(self) -> "Rows":
        return Rows(self.layout, self._dialect, self._mode)

    def _fault(self, record: Record) -> str:
        names, header, at = self.layout.names, self.layout.header, self.layout.file.at
        if record.flaw:
            position, flaw = record.flaw
            remedy = 'check quote and escape (quote = "" reads quotes as ordinary text)'
            if flaw is Flaw.OVERLONG:
                remedy = f"the schema's widths add up to {sum(self._dialect.widths)}: check them, or add a column"
                remedy += ", or set the option skipRows if this is a title" if record.line <= 3 else ""
            elif flaw is Flaw.UNCLOSED and not self._dialect.multi_line:
                remedy = "if it goes on in the next line, remove the option multiLine=false"
            return f"{at(record.line_of(position))}, {column_at(names, position)} {flaw.value}; {remedy}"
        found, width = len(record.fields), len(names)
        edge = (
            f"ends before {column_at(names, found)}"
            if found < width
            else f"goes on after {column_at(names, width - 1)}"
        )
        fault = (
            f"{at(record.line)} has {counted(found, 'field')} where the {'header' if header else 'schema'} "
            f"has {width}: it {edge}"
        )
        if any(field != field.lstrip() and field.lstrip()[:1] == self._dialect.quote for field in record.fields):
            return f"{fault}; a quote only opens a field if no space stands before it"
        if record.line <= self.layout.lines_above_rows + 3:
            return f"{fault}; check the delimiter, and the option skipRows if the file starts with a title"
        return fault


def spool_rows(layout: Layout, mode: str, positions: Sequence[int], target: Path) -> Rows:
    """Copy the rows to a plain file, with quotes read in the way that suits the whole file best."""
    best = Rows(layout, layout.dialects[0], mode)
    best.spool(positions, target)
    for dialect in layout.dialects[1:]:
        if best.damage[0] and _has_escaped_quote(layout):
            other, copy = Rows(layout, dialect, mode), target.with_suffix(".other")
            other.spool(positions, copy)
            if other.damage < best.damage:
                best = other
                copy.replace(target)
            copy.unlink(missing_ok=True)
    return best


def column_at(names: Sequence[str], position: int) -> str:
    return f"column '{names[position]}'" if position < len(names) and names[position] else f"column {position + 1}"


def _is_header(record: Record, header: Sequence[str]) -> bool:
    """Files that were joined end to end keep their byte order marks too."""
    return [record.fields[0].removeprefix("\ufeff"), *record.fields[1:]] == header


def _has_escaped_quote(layout: Layout) -> bool:
    escaped = max(dialect.escape for dialect in layout.dialects) + layout.dialects[0].quote
    with closing(layout.file.lines(layout.lines_above_rows)) as lines:
        return any(escaped in text for _, text in lines)
