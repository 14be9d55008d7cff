"""Cut the rows of a text file into blocks of whole lines, in UTF-8."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from checkmill.sources.delimited.rows import Rows

_BLOCK, _LONGEST_RECORD = 2 << 20, 2_000_000
_SPACES_ALONE = re.compile(rb"[\r\n] +[\r\n]")


class NotPlainError(Exception):
    """The files are left to the tokenizer, which can say what is odd, and where."""


class Block(NamedTuple):
    content: bytes
    """It starts with a line feed that is not the file's, and ends with a line's end."""
    is_odd: bool
    """Whether it may have an escape, a comment, a second header or a blank line that counts."""

    def lines(self) -> list[bytes]:
        return self.content.splitlines(keepends=True)[1:]


def blocks_of(rows: Rows) -> Iterator[Block]:
    layout, dialect = rows.layout, rows.dialect
    with layout.file.open("surrogateescape") as text:
        above = [line.encode(errors="surrogateescape") for line in islice(text, layout.lines_above_rows)]
    quote, headers = dialect.quote.encode(), _headers(rows, b"".join(above[-1:]))
    odd = [dialect.escape + each for each in (dialect.escape, dialect.quote) if dialect.escape]
    odd += [end + dialect.comment for end in "\r\n" if dialect.comment]
    odd += ["\n\n", "\n\r", "\r\r"] if layout.reports_blank_lines else []
    with layout.file.open_bytes() as stored:
        recoded = pa.transcoding_input_stream(pa.PythonFile(stored, "r"), layout.file.encoding, "utf-8")
        file = stored if layout.file.encoding == "utf-8" else io.BufferedReader(recoded)
        file.read(sum(map(len, above)))
        blocks = iter(lambda: _records(file, quote), b"")
        for block in _above_footer(blocks, layout.lines_below_rows) if layout.lines_below_rows else blocks:
            has_header = any(each + end in block for each in headers if each in block for end in (b"\r", b"\n"))
            has_spaces = dialect.widths and _SPACES_ALONE.search(block)
            yield Block(block, bool(has_header or has_spaces) or any(each.encode() in block for each in odd))


def _headers(rows: Rows, written: bytes) -> set[bytes]:
    """How it may be repeated: with no quotes, with all, or as its last line is written."""
    names, delimiter, quote = rows.layout.repeatable_header, rows.dialect.delimiter, rows.dialect.quote
    spellings = [delimiter.join(mark + name + mark for name in names).encode() for mark in ("", quote)]
    return {*spellings, written.rstrip(b"\r\n")} if names else set()


def _records(file: BinaryIO, quote: bytes) -> bytes:
    """While quotes are odd in number, a field is likely to go on. If it was cut even so, the block is not sound."""
    if not (start := file.read(_BLOCK)):
        return b""
    pieces = [b"\n", start, _line(file)]
    quotes = sum(each.count(quote) for each in pieces if quote in each) if quote else 0
    size = 0
    while quotes % 2 and size < _LONGEST_RECORD and (line := _line(file)):
        pieces.append(line)
        quotes, size = quotes + line.count(quote), size + len(line)
    return b"".join(pieces if (pieces[-1] or start).endswith((b"\r", b"\n")) else [*pieces, b"\n"])


def _line(file: BinaryIO) -> bytes:
    if len(line := file.readline(_LONGEST_RECORD)) == _LONGEST_RECORD:
        raise NotPlainError("it has a very long line, or ends its lines with CR alone")
    return line


def _above_footer(blocks: Iterator[bytes], footer: int) -> Iterator[bytes]:
    """A block is held until a later one has the footer's number of lines, not counting blank ones at its end."""
    held = b"\n"
    for block in blocks:
        if len(block.rstrip(b" \t\r\n").splitlines()) > footer:
            yield held
            held = block
        else:
            held += block[1:]
    yield b"".join(held.rstrip(b" \t\r\n").splitlines(keepends=True)[:-footer]) or b"\n"
