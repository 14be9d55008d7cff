"""DuckDB's own reader of delimited files, and when it can be trusted to keep to the grammar."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

from sqlglot import exp

from checkmill.sources.delimited.grammar import Dialect
from checkmill.sources.delimited.layout import Layout
from checkmill.sources.delimited.tokenizer import Tokenizer
from checkmill.sources.files.duckdb.scans import FILE
from checkmill.sources.files.matching import field_name
from checkmill.syntax.sql import Expr, call, column, literal, named, select, sql

_CHUNK = 1 << 20
_USUAL_LINE_SIZE = 2_000_000
_LONE_CR = re.compile(rb"\r(?!\n)")
_SPACES_ALONE = re.compile(rb"\n ++(?![^\r\n])")
_SPOOLED = Dialect(",", '"', "", "", multi_line=True)
_WHOLE_LINES = Dialect("\x01", "", "", "", multi_line=False)


class _VastRowError(Exception):
    """The file may hold one. The tokenizer will tell, without unpacking it to disk."""


def is_plain(layout: Layout) -> bool:
    """False if DuckDB might misread the file. Whatever else is wrong with it makes DuckDB fail."""
    try:
        return _is_simple(layout) and _starts_plainly(layout) and _goes_on_plainly(layout)
    except _VastRowError:
        return False


def read_in_place(paths: Expr, layout: Layout) -> Expr:
    """The rows, as text, of plain files that are all laid out like this."""
    dialect, skip = layout.dialects[0], layout.lines_above_rows
    if dialect.widths:
        return _cut(_read_csv(paths, _WHOLE_LINES, ["line"], skip, _USUAL_LINE_SIZE, True), dialect)
    return _read_csv(paths, dialect, map(field_name, range(len(layout.names))), skip, _USUAL_LINE_SIZE, True)


def read_spooled(paths: Expr, positions: Iterable[int], longest_row: int) -> Expr:
    """On one thread, since several have to guess where rows start."""
    line_size = max(longest_row * 4, _USUAL_LINE_SIZE)
    return _read_csv(paths, _SPOOLED, [*map(field_name, positions), "filler"], 1, line_size, False)


def _read_csv(paths: Expr, dialect: Dialect, names: Iterable[str], skip: int, line_size: int, parallel: bool) -> Expr:
    fields = [exp.PropertyEQ(this=literal(name), expression=literal("text")) for name in names]
    # No unquoted field is a line feed. With the default `nullstr`, one empty field too many would pass.
    scan = sql(
        """read_csv($paths, columns = $columns, delim = $delimiter, quote = $quote, escape = $quote,
            skip = $skip, max_line_size = $line_size, buffer_size = $buffer_size, parallel = $parallel,
            nullstr = chr(10), allow_quoted_nulls = false, header = false, auto_detect = false,
            strict_mode = true, comment = '', compression = 'none', hive_partitioning = false)""",
        paths=paths,
        columns=exp.Struct(expressions=fields),
        delimiter=dialect.delimiter,
        quote=dialect.quote,
        skip=skip,
        line_size=line_size,
        buffer_size=line_size * 4,
        parallel=parallel,
    )
    return select([exp.Star(), named(sql("cast(file_index as usmallint)"), FILE)], exp.Table(this=scan))


def _cut(lines: Expr, dialect: Dialect) -> Expr:
    line = column("line")
    fields = [call("substring", line, start + 1, width) for start, width in dialect.cuts]
    fields = [call("trim", each, dialect.padding) if dialect.padding else each for each in fields]
    fits = sql(
        "case when strlen($line) <= $width or length($text) <= $width then true else error('too long') end",
        line=line,
        text=call("rtrim", line, " "),
        width=sum(dialect.widths),
    )
    return select([*(named(each, field_name(n)) for n, each in enumerate(fields)), column(FILE)], lines, fits)


def _is_simple(layout: Layout) -> bool:
    dialect = layout.dialects[0]
    return (
        layout.file.encoding == "utf-8"
        and not dialect.comment
        and not layout.lines_below_rows
        and bool(dialect.widths or re.fullmatch(r"[\x01-\x1f!-\[\]-~]", dialect.delimiter))
        and dialect.quote in ("", '"', "'")
    )


def _starts_plainly(layout: Layout) -> bool:
    """DuckDB skips rows rather than lines, and takes the first line break, quoted or not, for the file's.

    If a line that it skips ends otherwise, it finds no rows at all.
    """
    dialect, header = layout.dialects[0], layout.header
    titles = header.line - 1 if header else layout.lines_above_rows
    breaks = set()
    with closing(layout.file.lines()) as lines:
        for number, text in islice(lines, titles + 1):
            breaks.add(text[len(text.rstrip("\r\n")) :])
            alone = Tokenizer(iter([(number, text)]), dialect)
            if dialect.quote and dialect.quote in text and (number <= titles or next(iter(alone)).flaw):
                return False
    return breaks in ({"\n"}, {"\r\n"})


def _goes_on_plainly(layout: Layout) -> bool:
    dialect = layout.dialects[0]
    quote, delimiter = dialect.quote.encode(), re.escape(dialect.delimiter.encode())
    forbidden = [dialect.escape.encode(), b"" if dialect.multi_line else quote]
    if layout.reports_blank_lines:  # they have to be counted
        forbidden += [b"\n\n", b"\n\r"]
    void = re.compile(rb"\n%b(?![^\r\n])" % (delimiter * (len(layout.names) - 1)))
    # DuckDB drops a space before an opening quote, and any after a closing one.
    spaced = re.compile(rb"%b(?: +(?:[%b%b\r\n]|$)|(?<=[%b\r\n] %b))" % (quote, quote, delimiter, delimiter, quote))
    header, headers = _header_line(layout), 0
    for chunk in _chunks(layout):
        if header and (headers := headers + chunk.count(header)) > 1:  # its repeats have to be counted
            return False
        if not chunk.isascii() and not _is_utf8(chunk):
            return False
        if any(text and text in chunk for text in forbidden):
            return False
        if b"\r" in chunk and _LONE_CR.search(chunk):  # DuckDB would drop the character after it
            return False
        if layout.reports_empty_rows and (_SPACES_ALONE if dialect.widths else void).search(chunk):  # likewise counted
            return False
        if quote and quote in chunk and b" " in chunk and spaced.search(chunk):
            return False
    return True


def _header_line(layout: Layout) -> bytes:
    if not layout.repeatable_header:
        return b""
    with closing(layout.file.lines(layout.lines_above_rows - 1)) as lines:
        return next(lines)[1].encode()


def _chunks(layout: Layout) -> Iterator[bytes]:
    """Whole lines, with the line feed before them. A line too long for DuckDB may be cut."""
    layout.file.data.unpack(lambda: _check_rows(layout))  # once, for this and for DuckDB
    with layout.file.data.open() as file:
        file.read(len("".encode(layout.file.codec)))
        while chunk := file.read(_CHUNK):
            yield b"".join((b"\n", chunk, file.readline(_USUAL_LINE_SIZE)))


def _check_rows(layout: Layout) -> None:
    quote, quotes, unbroken = layout.dialects[0].quote.encode(), 0, 0
    with layout.file.data.open() as file:
        while chunk := file.read(_CHUNK):
            marks = chunk.count(quote) if quote else 0
            quotes += marks
            is_within_row = b"\n" not in chunk or (quotes % 2 and not marks)
            unbroken = unbroken + len(chunk) if is_within_row else 0
            if unbroken > _USUAL_LINE_SIZE:
                raise _VastRowError


def _is_utf8(chunk: bytes) -> bool:
    """DuckDB only checks the columns that it keeps."""
    try:
        codecs.decode(chunk)
    except UnicodeDecodeError:
        return False
    return True
