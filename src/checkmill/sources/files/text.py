"""A file's bytes as numbered lines of text."""

import codecs
import io
import json
import sys
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TextIO

from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.sources.files.datafile import DataFile

LONGEST_ROW = 32_000_000
"""In characters. It bounds the memory that a quote which is never closed can take."""

_UNDECODED = "\udfff"  # no valid text decodes to a lone surrogate
_MARK_UNDECODED = "checkmill.mark"
codecs.register_error(_MARK_UNDECODED, lambda error: (_UNDECODED, getattr(error, "end", 0)))


@frozen
class TextFile:
    data: DataFile
    encoding: str

    @property
    def name(self) -> str:
        return self.data.name

    @contextmanager
    def open_bytes(self) -> Iterator[io.BufferedReader]:
        """Past a mark that the codec would keep as a character."""
        with self.data.open() as raw:
            if raw.peek().startswith(mark := "\ufeff".encode(self.encoding, "ignore")):
                raw.read(len(mark))
            yield raw

    @contextmanager
    def open(self, errors: str, newline: str | None = "") -> Iterator[TextIO]:
        with self.open_bytes() as raw, io.TextIOWrapper(raw, self.encoding, errors, newline) as file:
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
    """In the encoding that the source's option names, if that gives its byte order too."""
    if encoding and encoding not in ("utf-16", "utf-32"):
        return TextFile(data, encoding)
    with data.open() as file:
        return TextFile(data, json.detect_encoding(file.read(4)))  # nothing in it is particular to JSON


def not_valid(codec: str) -> str:
    """What to say of bytes that it does not decode."""
    advice = "name the file's character set in the option encoding"
    if codec == "cp1252":
        return f"is not valid windows-1252; {advice}, as in encoding=ISO-8859-1, which takes every byte"
    return f"is not valid {codec.removesuffix('-sig').upper()}; {advice}, as in encoding=windows-1252"
