"""Split numbered lines into records, and say where one is written wrongly."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import NamedTuple

from checkmill.sources.delimited.grammar import Dialect, Patterns
from checkmill.sources.files.matching import MOST_COLUMNS
from checkmill.sources.files.text import LONGEST_ROW

Line = tuple[int, str]

_SAMPLE_RECORDS, _SAMPLE_CHARACTERS = 200, 1_000_000
_MOST_LINES_OF_ROW = 1_000_000

# The limit on a field's size is the module's, so a copy of the module is loaded, and the host's stays as it was.
_SPEC = find_spec("_csv")
assert _SPEC and _SPEC.loader
_csv = module_from_spec(_SPEC)
_SPEC.loader.exec_module(_csv)
_csv.field_size_limit(2 * LONGEST_ROW)


class Flaw(Enum):
    UNCLOSED = "opens a quote that is not closed"
    STRAY = "has text after its closing quote"
    OVERLONG = "has text after it"


class Record(NamedTuple):
    line: int
    last_line: int
    fields: list[str]
    """None at all for an empty line, and few more than `MOST_COLUMNS`. One with a flaw is kept as it is written."""
    flaw: tuple[int, Flaw] | None = None
    """The first field that is written wrongly."""

    @property
    def is_blank(self) -> bool:
        return len(self.fields) <= 1 and not "".join(self.fields).strip()

    def line_of(self, position: int) -> int:
        """The line on which a field starts."""
        return self.line + sum(len(re.findall(r"\r\n?|\n", field)) for field in self.fields[:position])


class Tokenizer:
    def __init__(self, lines: Iterator[Line], dialect: Dialect, further: Iterator[Line] | None = None) -> None:
        """`further` gives the lines in their stead while a quote is open, and so may go past their end."""
        self._lines, self._further = lines, further or lines
        self._dialect, self._patterns = dialect, Patterns(dialect, for_java=False)
        # `csv` has no longer delimiters, and drops an escape wherever it stands. So lone surrogates, which no text
        # holds, stand in for both. A doubled quote between two of them comes back single only from inside quotes.
        delimiter, quote, escape = dialect.delimiter, dialect.quote, dialect.escape
        short = delimiter if len(delimiter) == 1 else "\ud800"
        self._format = _csv.Dialect(delimiter=short, quotechar=quote or "\udbff", strict=True)
        self._stand_ins = [(delimiter, short)] if short != delimiter else []
        self._meanings = [(short, delimiter)] if short != delimiter else []
        for escaped, mark in ((escape, "\ud801"), (quote, "\ud802")) if escape else ():
            self._stand_ins.append((escape + escaped, stand_in := f"{mark}{quote}{quote}\ud803"))
            self._meanings += [(stand_in, escape + escaped), (f"{mark}{quote}\ud803", escaped)]

    def __iter__(self) -> Iterator[Record]:
        dialect, cuts = self._dialect, [slice(start, start + width) for start, width in self._dialect.cuts]
        for number, line in self._lines:
            text = line.rstrip("\r\n")
            if dialect.comment and text.startswith(dialect.comment):
                continue
            if not text:
                yield Record(number, number, [])
            elif cuts:
                flaw = (len(cuts) - 1, Flaw.OVERLONG) if text[cuts[-1].stop :].strip(" ") else None
                yield Record(number, number, [text[cut].strip(dialect.padding) for cut in cuts], flaw)
            elif dialect.quote and dialect.quote in text:
                yield from self._quoted_records([(number, line)])
            else:
                yield Record(number, number, text.split(dialect.delimiter, MOST_COLUMNS))

    def _quoted_records(self, taken: list[Line]) -> Iterator[Record]:
        """One record, unless a stray quote ran on over later lines: those are given back as records."""
        while not (record := self._parsed(taken)):
            yield from Tokenizer(iter(taken[:-1]), replace(self._dialect, multi_line=False))
            del taken[:-1]
            if taken[0][1][0] == self._dialect.comment:
                return
        yield record

    def _parsed(self, taken: list[Line]) -> Record | None:
        """Adds the lines that it reads to `taken`. None if a field runs over lines and then ends badly."""
        try:
            fields = next(_csv.reader(self._texts(taken), self._format))
        except _csv.Error:
            return self._as_written(taken)
        if self._meanings:
            fields = [each if each.isascii() else _replaced(each, self._meanings) for each in fields]
        return Record(taken[0][0], taken[-1][0], fields)

    def _texts(self, taken: list[Line]) -> Iterator[str]:
        yield _replaced(taken[0][1], self._stand_ins)
        size = len(taken[0][1])
        for line in islice(self._further, _MOST_LINES_OF_ROW - 1 if self._dialect.multi_line else 0):
            taken.append(line)
            yield _replaced(line[1], self._stand_ins)
            if (size := size + len(line[1])) >= LONGEST_ROW:
                return

    def _as_written(self, taken: list[Line]) -> Record | None:
        dialect, text = self._dialect, "".join(text for _, text in taken).rstrip("\r\n")
        fields: list[str] = []
        flaw = None
        for found in islice(re.finditer(self._patterns.written, dialect.delimiter + text), MOST_COLUMNS + 1):
            field, quoted = found.groups()
            if field != quoted and field.startswith(dialect.quote) and not flaw:
                if taken[1:] and (not quoted or re.search("[\r\n]", quoted)):
                    return None
                flaw = len(fields), Flaw.STRAY if quoted else Flaw.UNCLOSED
            fields.append(re.sub(self._patterns.quoting, r"\1", field) if field == quoted else field)
        return Record(taken[0][0], taken[-1][0], fields, flaw)


def _replaced(text: str, pairs: list[tuple[str, str]]) -> str:
    for old, new in pairs:
        text = text.replace(old, new)
    return text


def first_of(records: Iterable[Record]) -> Iterator[Record]:
    """Enough to judge a file by, and few enough to hold."""
    size = 0
    for count, record in enumerate(records, 1):
        yield record
        size += sum(map(len, record.fields)) + len(record.fields)
        if count == _SAMPLE_RECORDS or size > _SAMPLE_CHARACTERS:
            return
