"""Parse large files with Arrow, on several threads, if they have nothing that the tokenizer would mend or report.

The text is cut into blocks of whole records. The wanted fields go to Parquet files, whose dictionaries let DuckDB
test each different value once. Memory holds a few blocks for each thread, however large the file is.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa
from pyarrow import csv, parquet

from checkmill.compute.duckdb.arrow import writing
from checkmill.compute.duckdb.workspace import Workspace
from checkmill.sources.delimited.footers import could_be_total
from checkmill.sources.delimited.grammar import Dialect
from checkmill.sources.delimited.rows import Rows
from checkmill.sources.delimited.tokenizer import Record, Tokenizer
from checkmill.sources.files.duckdb.scans import FILE
from checkmill.sources.files.matching import field_name

LINE = "line"
"""The only field of a file of fixed width."""

_BLOCK, _LONGEST_RECORD = 2 << 20, 2_000_000
_BYTES_OF_PART = 16 << 20
_TAIL, _TAIL_LINES = 1 << 16, 100
_PARQUET = {"compression": "none", "write_statistics": False, "dictionary_pagesize_limit": 256 << 10}
_SPACES_ALONE = re.compile(rb"[\r\n] +[\r\n]")
_WHOLE_LINES = Dialect("\x01", "", "", "", multi_line=False)


class NotPlainError(Exception):
    """The files are left to the tokenizer, which can say what is odd, and where."""


class _Block(NamedTuple):
    file: int
    content: bytes
    """In UTF-8. It starts with a line feed, and ends with a line's end."""


def read_plain(workspace: Workspace, passes: Sequence[Rows], positions: Sequence[int], null_value: str) -> list[Path]:
    """Parquet files with these fields of files that are laid out alike. It fills in each pass's last row."""
    folder = workspace.new_path()
    parser = _Parser(passes[0], positions, null_value, has_labels=len(passes) > 1)
    with writing():
        folder.mkdir()
    try:
        tables = workspace.session.in_parallel(parser.parse, _all_blocks(passes))
        return list(workspace.session.in_parallel(partial(_write, folder), enumerate(_parts(tables))))
    except BaseException as error:
        for part in folder.iterdir():
            part.unlink()
        if isinstance(error, UnicodeError):
            raise NotPlainError("it has bytes of another encoding") from None
        raise
    finally:
        pa.default_memory_pool().release_unused()


class _Parser:
    def __init__(self, rows: Rows, positions: Sequence[int], null_value: str, *, has_labels: bool) -> None:
        layout, is_fixed = rows.layout, bool(rows.dialect.widths)
        dialect = _WHOLE_LINES if is_fixed else rows.dialect
        if len(dialect.delimiter) > 1 or not (dialect.delimiter + dialect.quote).isascii():
            raise NotPlainError("its delimiter or quote is not one ASCII character")
        self._names = [LINE] if is_fixed else [field_name(each) for each in range(len(layout.names))]
        self._kept = [LINE] if is_fixed else [field_name(each) for each in positions or [0]]
        self._has_labels, self._quote = has_labels, dialect.quote.encode()
        self._parsing = csv.ParseOptions(
            delimiter=dialect.delimiter, quote_char=dialect.quote or False, newlines_in_values=True
        )
        read = list(dict.fromkeys([self._names[0], *self._kept]))  # the first is seldom null: see `parse`
        self._converting = csv.ConvertOptions(
            include_columns=read,
            column_types=dict.fromkeys(read, pa.string()),
            null_values=[""] if is_fixed else ["", null_value],
            strings_can_be_null=True,
            check_utf8=False,
        )
        delimiter, quote = (rf"\x{ord(each):02x}" for each in (dialect.delimiter, dialect.quote or '"'))
        inside = f"[^{quote}]" if dialect.multi_line else rf"[^{quote}\r\n]"
        field = rf"{quote}(?:{inside}|{quote}{quote})*{quote}|[^{quote}{delimiter}\r\n][^{delimiter}\r\n]*|"
        self._sound = rf"\A(?:(?:{field})[{delimiter}\r\n])*\z"
        empties = delimiter.join([f"(?:{quote}{quote})?"] * len(self._names))
        self._empty_row = rf"[\r\n]{empties}[\r\n]" if layout.reports_empty_rows and not is_fixed else None

    def parse(self, block: _Block) -> pa.Table:
        content = block.content
        if not content.isascii():
            content.decode()  # Arrow would check only the columns that it keeps
        if self._quote and self._quote in content and not _matches(content, self._sound):
            raise NotPlainError("it has a broken quote, which Arrow would mend in silence")
        reading = csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=self._names)
        try:
            table = csv.read_csv(pa.BufferReader(content), reading, self._parsing, self._converting)
        except pa.ArrowInvalid:
            raise NotPlainError("it has a malformed row") from None  # Arrow's words quote it
        if self._empty_row and all(each.null_count for each in table.columns) and _matches(content, self._empty_row):
            raise NotPlainError("it has an empty row")
        table = table.select(self._kept)
        if not self._has_labels:
            return table
        numbers = pa.py_buffer(bytes([block.file]) * len(table))
        return table.append_column(FILE, pa.Array.from_buffers(pa.uint8(), len(table), [None, numbers]))


def _matches(content: bytes, pattern: str) -> bool:
    """By RE2, which lets go of the GIL. `pa.array` would import pandas."""
    from pyarrow import compute

    whole = pa.Array.from_buffers(pa.binary(len(content)), 1, [None, pa.py_buffer(content)])
    return bool(compute.match_substring_regex(whole.cast(pa.binary()), pattern)[0].as_py())


def _write(folder: Path, part: tuple[int, Sequence[pa.Table]]) -> Path:
    number, tables = part
    with writing():
        parquet.write_table(pa.concat_tables(tables), path := folder / f"{number}.parquet", **_PARQUET)
    return path


def _parts(tables: Iterator[pa.Table]) -> Iterator[list[pa.Table]]:
    """Those for each Parquet file."""
    part, size = [], 0
    for table in tables:
        part.append(table)
        if (size := size + table.get_total_buffer_size()) >= _BYTES_OF_PART:
            yield part
            part, size = [], 0
    if part:
        yield part


def _all_blocks(passes: Sequence[Rows]) -> Iterator[_Block]:
    yield _Block(0, b"\n")  # so that there is a file even if there is no row
    for number, rows in enumerate(passes):
        yield from (_Block(number, content) for content in _blocks(rows))


def _blocks(rows: Rows) -> Iterator[bytes]:
    layout, dialect = rows.layout, rows.dialect
    if layout.lines_below_rows:
        raise NotPlainError("it has a footer")
    with closing(layout.file.lines()) as lines:
        above = [text for _, text in islice(lines, layout.lines_above_rows)]
    odd = [dialect.escape + each for each in (dialect.escape, dialect.quote) if dialect.escape]
    odd += [end + dialect.comment for end in "\r\n" if dialect.comment]
    odd += [above[-1].rstrip("\r\n") + end for end in "\r\n" if layout.repeatable_header]
    odd += ["\n\n", "\n\r", "\r\r"] if layout.reports_blank_lines else []
    tail = b""
    with layout.file.open_bytes() as stored:
        recoded = pa.transcoding_input_stream(pa.PythonFile(stored, "r"), layout.file.encoding, "utf-8")
        file = stored if layout.file.encoding == "utf-8" else io.BufferedReader(recoded)
        file.read(sum(len(each.encode()) for each in above))
        while block := _records(file, dialect.quote.encode()):
            if any(each.encode() in block for each in odd) or (dialect.widths and _SPACES_ALONE.search(block)):
                raise NotPlainError("it has an escape, a comment, a second header or a blank line")
            yield block
            tail = (tail + block[-_TAIL:])[-_TAIL:]
    rows.last = _last_of(tail.decode(errors="replace"), dialect)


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
        raise NotPlainError("it has a very long line")
    return line


def _last_of(tail: str, dialect: Dialect) -> Record | None:
    """By `could_be_total`. Its line's number is not known."""
    backwards = ((0, f"{text}\n") for text in reversed(re.split(r"[\r\n]+", tail)[-_TAIL_LINES:]))
    return next(filter(could_be_total, Tokenizer(backwards, replace(dialect, multi_line=False))), None)
