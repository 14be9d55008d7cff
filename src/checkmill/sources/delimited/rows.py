"""The rows of a delimited file, each of the right width, and an account of those that were not."""

import csv
from collections.abc import Iterator, Sequence, Set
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
        self._layout, self._dialect, self._mode = layout, dialect, mode
        self._first_malformed: Record | None = None
        self._malformed = self._empty_lines = 0
        self.longest_spooled = 0
        """In characters."""

    def __iter__(self) -> Iterator[Record]:
        width = len(self._layout.names)
        with closing(self._layout.file.lines(self._layout.lines_above_rows)) as lines:
            for record in Tokenizer(lines, self._dialect):
                if len(record.fields) == width and not record.flaw:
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

    @cached_property
    def first_records(self) -> list[Record]:
        return list(first_of(self._again()))

    def pick(self, indexes: Set[int]) -> dict[int, Record]:
        numbered = enumerate(islice(self._again(), max(indexes) + 1))
        picked = {index: record for index, record in numbered if index in indexes}
        if len(picked) < len(indexes):
            raise DataError(f"{self._layout.file.path} changed while it was being read")
        return picked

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
                f"no working copy of {self._layout.file.path} can be written ({error.strerror}); "
                "set engine.tempDirectory"
            ) from error

    @property
    def damage(self) -> tuple[int, int]:
        """Less for a pass that met fewer malformed rows, or met the first one later."""
        return self._malformed, -self._first_malformed.line if self._first_malformed else 0

    @property
    def is_cut_short(self) -> bool:
        return self._mode == FAILFAST and self._malformed > 0

    def account(self) -> list[str]:
        """Notices of what the pass left out or patched. Raises if it stopped short."""
        notices = []
        if self._first_malformed:
            fault = self._fault(self._first_malformed)
            if self.is_cut_short:
                raise DataError(f"{fault}. {GO_ON}")
            outcome = "dropped" if self._mode == DROPMALFORMED else "kept, cut or filled with nulls to fit"
            notices.append(f"{counted(self._malformed, 'malformed row')} {outcome}. The first: {fault}")
        if self._empty_lines and len(self._layout.names) == 1:
            notices.append(
                f"{counted(self._empty_lines, 'blank line')} of {self._layout.file.path} skipped; "
                'in a file of one column they may be meant as nulls, which are written ""'
            )
        return notices

    def _again(self) -> "Rows":
        return Rows(self._layout, self._dialect, self._mode)

    def _fault(self, record: Record) -> str:
        names, header, at = self._layout.names, self._layout.header, self._layout.file.at
        if record.flaw:
            position, flaw = record.flaw
            remedy = 'check quote and escape (quote = "" reads quotes as ordinary text)'
            if flaw is Flaw.UNCLOSED and not self._dialect.multi_line:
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
        if record.line <= self._layout.lines_above_rows + 3:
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


def _has_escaped_quote(layout: Layout) -> bool:
    escaped = max(dialect.escape for dialect in layout.dialects) + layout.dialects[0].quote
    with closing(layout.file.lines(layout.lines_above_rows)) as lines:
        return any(escaped in text for _, text in lines)
