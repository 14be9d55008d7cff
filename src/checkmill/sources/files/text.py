"""A file's bytes as numbered lines of text."""

import codecs
import io
import json
import re
import sys
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TextIO

from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.sources.files.compression import CODECS, START
from checkmill.sources.files.datafile import DataFile

LONGEST_ROW = 32_000_000
"""In characters. It bounds the memory that a quote which is never closed can take."""

_UNDECODED = "\udfff"  # no valid text decodes to a lone surrogate
_MARK_UNDECODED = "checkmill.mark"
codecs.register_error(_MARK_UNDECODED, lambda error: (_UNDECODED, getattr(error, "end", 0)))

_MARKED = ("utf-8-sig", "utf-16", "utf-32")
"""The codecs that drop a byte order mark."""
_OTHER_FORMATS = {
    **dict.fromkeys(CODECS, "compressed twice, and it has to be unpacked once first"),
    **dict.fromkeys(("zip", "tar", "7z", "rar"), "a {} archive, and it has to be unpacked first"),
    **dict.fromkeys(("xlsx", "xls"), "an Excel workbook ({}), and it has to be saved as CSV first"),
    "ods": "a workbook (ods), and it has to be saved as CSV first",
    "sqlite": "a SQLite database, and it has to be read as a table, with a URL such as sqlite:///shop.db",
    "parquet": "a Parquet file, and the source's kind has to be parquet",
    "orc": "an ORC file, and the source's kind has to be orc",
    "avro": "an Avro file, and the source's kind has to be avro",
}


@frozen
class TextFile:
    data: DataFile
    codec: str
    """It decodes the file from its first byte."""
    encoding: str
    """It decodes any one line, as Spark must."""

    @property
    def name(self) -> str:
        return self.data.name

    @contextmanager
    def open(self, errors: str, newline: str | None = "") -> Iterator[TextIO]:
        with self.data.open() as raw, io.TextIOWrapper(raw, self.codec, errors, newline) as file:
            yield file

    def lines(self, skip: int = 0, footer: int = 0) -> Generator[tuple[int, str]]:
        """Each line with its number and its line break, which is LF, CRLF or CR, less so many at each end."""
        with self.open(_MARK_UNDECODED) as file:
            lines: Iterator[str] = iter(partial(file.readline, LONGEST_ROW), "")
            for number, line in enumerate(_above_footer(lines, footer) if footer else lines, 1):
                if len(line) == LONGEST_ROW:
                    raise DataError(f"{self.at(number)} is longer than {LONGEST_ROW:,} characters")
                if number <= skip:
                    continue
                if _UNDECODED in line:
                    raise DataError(f"{self.at(number)} {not_valid(self.encoding)}")
                yield number, line

    def check_lines(self) -> None:
        """Raises at one that is too long."""
        next(self.lines(skip=sys.maxsize), None)

    def at(self, line: int) -> str:
        return f"{self.name}, line {line}"


def _above_footer(lines: Iterator[str], footer: int) -> Iterator[str]:
    """Blank lines at the very end are no part of its count, since nobody sees them."""
    held: deque[str] = deque()
    for line in lines:
        held.append(line)
        if len(line) == LONGEST_ROW:  # it is refused wherever it stands
            yield from held
        while len(held) > footer and line.strip(" \t\r\n"):
            yield held.popleft()


def open_text(data: DataFile, encoding: str | None) -> TextFile:
    """A byte order mark overrules `encoding`, which is the source's option."""
    with data.open() as file:
        start = file.read(START)
    codec: str = json.detect_encoding(start)  # nothing in it is particular to JSON
    if encoding and codec not in _MARKED and not codec.startswith(encoding):
        if encoding in _MARKED and start:
            raise DataError(f"{data.name} has no byte order mark; name the order, as in encoding={encoding.upper()}LE")
        codec = encoding
    if "\0" in (text := start.decode(codec, "replace")):
        if (found := data.format()) in _OTHER_FORMATS:
            raise DataError(f"{data.name} is {_OTHER_FORMATS[found].format(found)}")
        if not encoding and re.search("^\0|\ufffd", text[:-1], re.MULTILINE):  # the last character may be cut
            raise DataError(
                f"{data.name} is not UTF-8 text. If it is text, set the option encoding, as in encoding=UTF-16LE; "
                "if it is Parquet or ORC, set the source's kind; save a workbook as CSV"
            )
    order = ("-le" if start.startswith(b"\xff") else "-be") if codec in ("utf-16", "utf-32") else ""
    return TextFile(data, codec, codec.removesuffix("-sig") + order)


def not_valid(codec: str) -> str:
    """What to say of bytes that it does not decode."""
    advice = "name the file's character set in the option encoding"
    if codec == "cp1252":
        return f"is not valid windows-1252; {advice}, as in encoding=ISO-8859-1, which takes every byte"
    return f"is not valid {codec.upper()}; {advice}, as in encoding=windows-1252"
