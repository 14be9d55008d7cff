"""DuckDB's own reader of delimited files, and when it can be trusted to agree with the tokenizer."""

import codecs
import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from sqlglot import exp

from checkmill.sources.delimited.layout import Layout
from checkmill.sources.delimited.text import reading
from checkmill.sources.delimited.tokenizer import Dialect, Tokenizer
from checkmill.syntax.sql import Expr, literal, sql

_CHUNK = 1 << 20
_USUAL_LINE_SIZE = 2_000_000
_LONE_CR = re.compile(rb"\r(?!\n)")
_SPOOLED = Dialect(",", '"', "", "", multi_line=True)


def field_name(position: int) -> str:
    return f"field{position}"


def read_in_place(layout: Layout) -> Expr | None:
    """The file's rows as text, unless DuckDB might misread them. Whatever else is wrong makes it fail."""
    if not (_is_simple(layout) and _starts_plainly(layout) and _goes_on_plainly(layout)):
        return None
    names = map(field_name, range(len(layout.names)))
    return _read_csv(layout.file.path, layout.dialects[0], names, layout.lines_above_rows, _USUAL_LINE_SIZE, True)


def read_spooled(path: Path, positions: Iterable[int], longest_row: int) -> Expr:
    """On one thread, since several have to guess where rows start."""
    line_size = max(longest_row * 4, _USUAL_LINE_SIZE)
    return _read_csv(path, _SPOOLED, [*map(field_name, positions), "filler"], 1, line_size, False)


def _read_csv(path: Path, dialect: Dialect, names: Iterable[str], skip: int, line_size: int, parallel: bool) -> Expr:
    # No unquoted field is a line feed. With the default `nullstr`, one empty field too many would pass.
    return exp.Table(
        this=sql(
            """read_csv($path, columns = $columns, delim = $delimiter, quote = $quote, escape = $quote,
                skip = $skip, max_line_size = $line_size, buffer_size = $buffer_size, parallel = $parallel,
                nullstr = chr(10), allow_quoted_nulls = false, header = false, auto_detect = false,
                strict_mode = true, comment = '', compression = 'none', hive_partitioning = false)""",
            path=glob.escape(str(path.absolute())),
            columns=exp.Struct(
                expressions=[exp.PropertyEQ(this=literal(name), expression=literal("text")) for name in names]
            ),
            delimiter=dialect.delimiter,
            quote=dialect.quote,
            skip=skip,
            line_size=line_size,
            buffer_size=line_size * 4,
            parallel=parallel,
        )
    )


def _is_simple(layout: Layout) -> bool:
    dialect, path = layout.dialects[0], str(layout.file.path.absolute())
    return (
        layout.file.encoding == "utf-8"
        and not dialect.comment
        and re.fullmatch(r"[\x01-\x1f!-\[\]-~]", dialect.delimiter) is not None
        and dialect.quote in ("", '"', "'")
        and path.isprintable()
        and not ("\\" in path and glob.escape(path) != path)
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
    if len(layout.names) == 1:  # blank lines have to be counted
        forbidden += [b"\n\n", b"\n\r"]
    # DuckDB drops a space before an opening quote, and any after a closing one.
    spaced = re.compile(rb"%b(?: +(?:[%b%b\r\n]|$)|(?<=[%b\r\n] %b))" % (quote, quote, delimiter, delimiter, quote))
    for chunk in _chunks(layout):
        if not chunk.isascii() and not _is_utf8(chunk):
            return False
        if any(text and text in chunk for text in forbidden):
            return False
        if b"\r" in chunk and _LONE_CR.search(chunk):  # DuckDB would drop the character after it
            return False
        if quote and quote in chunk and b" " in chunk and spaced.search(chunk):
            return False
    return True


def _chunks(layout: Layout) -> Iterator[bytes]:
    """Whole lines, with the line feed before them. A line too long for DuckDB may be cut."""
    with reading(layout.file.path), layout.file.path.open("rb") as file:
        file.seek(len(layout.file.mark))
        while chunk := file.read(_CHUNK):
            yield b"".join((b"\n", chunk, file.readline(_USUAL_LINE_SIZE)))


def _is_utf8(chunk: bytes) -> bool:
    """DuckDB only checks the columns that it keeps."""
    try:
        codecs.decode(chunk)
    except UnicodeDecodeError:
        return False
    return True
