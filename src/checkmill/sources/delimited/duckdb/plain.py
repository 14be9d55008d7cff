"""Parse large files with Arrow, on several threads. A block with anything to mend or report goes to the tokenizer.

The wanted fields go to Parquet files, whose dictionaries let DuckDB test each different value once. Memory holds a
few blocks for each thread, however large the file is.
"""

import io
import re
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import csv, parquet

from checkmill.compute.duckdb.arrow import writing
from checkmill.compute.duckdb.workspace import Workspace
from checkmill.errors import DataError
from checkmill.sources.delimited.duckdb.blocks import Block, NotPlainError, blocks_of
from checkmill.sources.delimited.duckdb.copies import write_fields
from checkmill.sources.delimited.footers import could_be_total
from checkmill.sources.delimited.grammar import Dialect
from checkmill.sources.delimited.rows import Rows
from checkmill.sources.delimited.tokenizer import Line, Record, Tokenizer
from checkmill.sources.files.duckdb.scans import FILE
from checkmill.sources.files.matching import field_name

_BYTES_OF_PART, _PARTS_OF_LIMIT = 16 << 20, 64
_TAIL, _TAIL_LINES = 1 << 16, 100
_PARQUET = {"compression": "none", "write_statistics": False, "dictionary_pagesize_limit": 256 << 10}


class _Parsed(NamedTuple):
    file: int
    place: int
    """Among the blocks of its file."""
    block: Block
    table: pa.Table | None
    """If the block is plain. It holds only if a record starts where the block does."""


def read_plain(workspace: Workspace, passes: Sequence[Rows], positions: Sequence[int], null_value: str) -> list[Path]:
    """Parquet files with these fields of files that are laid out alike. It fills in each pass's counts."""
    parser, in_parallel = _Parser(passes[0], positions, null_value), workspace.session.in_parallel
    blocks = (_Parsed(file, *each, None) for file, rows in enumerate(passes) for each in enumerate(blocks_of(rows)))

    def tables() -> Iterator[tuple[int, pa.Table]]:
        yield 0, parser.table_of(iter(()))  # so that there is a file even if there is no row
        for file, parsed in groupby(in_parallel(parser.parse, blocks), lambda each: each.file):
            yield from ((file, table) for table in _mended(passes[file], parsed, parser))

    with writing():
        (folder := workspace.new_path()).mkdir()
    try:
        labelled = (_labelled(table, file) if passes[1:] else table for file, table in tables())
        return list(in_parallel(partial(_write, folder), enumerate(_parts(labelled, workspace.session.memory_limit))))
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, UnicodeError):
            raise NotPlainError("it has bytes of another encoding") from None
        raise
    finally:
        pa.default_memory_pool().release_unused()


def _mended(rows: Rows, parsed: Iterator[_Parsed], parser: "_Parser") -> Iterator[pa.Table]:
    """The tokenizer reads a block that is not plain, and the next one too if a record runs on into it."""
    # Counting lines would slow down every file, so a second pass does it when it is asked.
    first_lines = enumerate(
        accumulate((len(each.lines()) for each in blocks_of(rows)), initial=rows.layout.lines_above_rows + 1)
    )
    waiting, tail = deque[Line](), b""

    def take(each: _Parsed) -> None:
        if not (first := next((line for place, line in first_lines if place == each.place), None)):
            raise DataError(f"{rows.layout.file.name} changed while it was being read")
        waiting.extend(enumerate(map(bytes.decode, each.block.lines()), first))

    def lines(*, goes_on: bool) -> Iterator[Line]:
        while waiting or (goes_on and (later := next(parsed, None))):
            if waiting:
                yield waiting.popleft()
            elif later:
                take(later)

    for each in parsed:
        if each.table is not None and not rows.blanks:
            tail = (tail + each.block.content[-_TAIL:])[-_TAIL:]
            yield each.table
            continue
        take(each)
        rows.last, tail = _last_of(tail, rows.dialect) or rows.last, b""
        yield parser.table_of(rows.among(Tokenizer(lines(goes_on=False), rows.dialect, lines(goes_on=True))))
        if rows.is_cut_short:
            break
    if rows.may_misread_quotes():
        raise NotPlainError("its quotes may be escaped in another way than at its start")
    rows.raise_if_cut_short()
    rows.last = _last_of(tail, rows.dialect) or rows.last


class _Parser:
    def __init__(self, rows: Rows, positions: Sequence[int], null_value: str) -> None:
        self._dialect, self._positions, self._null_value = rows.dialect, positions, null_value
        dialect, self._kept = rows.dialect, [field_name(each) for each in positions]
        if len(dialect.delimiter) > 1 or not (dialect.delimiter + dialect.quote).isascii():
            raise NotPlainError("its delimiter or quote is not one ASCII character")
        self._names = [field_name(each) for each in range(len(rows.layout.names))]
        delimiter, quote = (rf"\x{ord(each):02x}" for each in (dialect.delimiter or ",", dialect.quote or '"'))
        inside = f"[^{quote}]" if dialect.multi_line else rf"[^{quote}\r\n]"
        field = rf"{quote}(?:{inside}|{quote}{quote})*{quote}|[^{quote}{delimiter}\r\n][^{delimiter}\r\n]*|"
        self._sound = rf"\A(?:(?:{field})[{delimiter}\r\n])*\z"
        self._empty_row = rf"[\r\n](?:{quote}{quote})?(?:{delimiter}(?:{quote}{quote})?)+[\r\n]"

    def parse(self, given: _Parsed) -> _Parsed:
        content, is_odd = given.block
        if not content.isascii():
            content.decode()  # Arrow would check only the columns that it keeps
        if is_odd:
            return given
        try:
            return given._replace(table=self._cut(content) if self._dialect.widths else self._split(content))
        except pa.ArrowInvalid:  # a malformed row
            return given

    def table_of(self, records: Iterator[Record]) -> pa.Table:
        """By way of text, since `pa.array` would import pandas."""
        write_fields(text := io.StringIO(newline=""), records, self._positions)
        return _read(text.getvalue().encode(), ",", '"', self._kept, self._kept, ["", self._null_value]).slice(1)

    def _split(self, content: bytes) -> pa.Table | None:
        delimiter, quote = self._dialect.delimiter, self._dialect.quote
        if quote and quote.encode() in content and not _matches(content, self._sound):
            return None  # Arrow would mend a broken quote in silence
        read = list(dict.fromkeys([self._names[0], *self._kept]))  # the first is seldom null, which saves a search
        table = _read(content, delimiter, quote, self._names, read, ["", self._null_value])
        has_empty_row = all(each.null_count for each in table.columns) and _matches(content, self._empty_row)
        return None if has_empty_row else table.select(self._kept)

    def _cut(self, content: bytes) -> pa.Table | None:
        from pyarrow import compute

        lines, cuts = _read(content, "\x01", "", ["line"], ["line"], [])["line"], self._dialect.cuts
        longest = compute.max(compute.utf8_length(compute.ascii_rtrim(lines, " "))).as_py()
        if longest and longest > sum(self._dialect.widths):
            return None
        # Finding a character takes a walk from the line's start, and finding a byte does not.
        lines, cut = (lines.cast("binary"), "binary_slice") if content.isascii() else (lines, "utf8_slice_codeunits")
        fields = (getattr(compute, cut)(lines, cuts[at][0], sum(cuts[at])).cast("string") for at in self._positions)
        return pa.Table.from_arrays([compute.ascii_trim(each, self._dialect.padding) for each in fields], self._kept)


def _read(content: bytes, delimiter: str, quote: str, names: list[str], read: list[str], nulls: list[str]) -> pa.Table:
    return csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
        csv.ParseOptions(delimiter=delimiter, quote_char=quote or False, newlines_in_values=True),
        csv.ConvertOptions(
            include_columns=read,
            column_types=dict.fromkeys(read, pa.string()),
            null_values=nulls,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _matches(content: bytes, pattern: str) -> bool:
    """By RE2, which lets go of the GIL."""
    from pyarrow import compute

    whole = pa.Array.from_buffers(pa.binary(len(content)), 1, [None, pa.py_buffer(content)])
    return bool(compute.match_substring_regex(whole.cast(pa.binary()), pattern)[0].as_py())


def _labelled(table: pa.Table, file: int) -> pa.Table:
    numbers = pa.py_buffer(bytes([file]) * len(table))
    return table.append_column(FILE, pa.Array.from_buffers(pa.uint8(), len(table), [None, numbers]))


def _write(folder: Path, part: tuple[int, Sequence[pa.Table]]) -> Path:
    number, tables = part
    with writing():
        parquet.write_table(pa.concat_tables(tables), path := folder / f"{number}.parquet", **_PARQUET)
    return path


def _parts(tables: Iterator[pa.Table], memory_limit: int | None) -> Iterator[list[pa.Table]]:
    """Those for each Parquet file."""
    full = min(_BYTES_OF_PART, memory_limit // _PARTS_OF_LIMIT) if memory_limit else _BYTES_OF_PART
    part, size = [], 0
    for table in tables:
        part.append(table)
        if (size := size + table.get_total_buffer_size()) >= full:
            yield part
            part, size = [], 0
    if part:
        yield part


def _last_of(tail: bytes, dialect: Dialect) -> Record | None:
    """By `could_be_total`. Its line's number is not known."""
    backwards = ((0, f"{text}\n") for text in re.split(r"[\r\n]+", tail.decode(errors="replace"))[:-_TAIL_LINES:-1])
    return next(filter(could_be_total, Tokenizer(backwards, replace(dialect, multi_line=False))), None)
