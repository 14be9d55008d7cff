"""DuckDB's failures in one line, without a cell."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from checkmill.errors import DataError, OutOfMemoryError
from checkmill.secrets import without_partitions

_KIND = re.compile(r"(?:([\w ]*Error): )?(Python exception .*?DataError: )?")
_QUOTED_CELL = re.compile(r"""\b(value|string) (?:".*"|'.*'|"[^"]*$|'[^']*$)""")
_AT_FIRST_VALUE = re.compile(r"""["'(:]|(?<!\w)-?[0-9]""")
_OF_VALUES = (duckdb.ConversionException, duckdb.OutOfRangeException)
_BEFORE_ROWS = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException, duckdb.IOException)
_OF_A_FILE = ("File ", "No magic bytes ", '"maximum_object_size" ')


@contextmanager
def translated_errors(*, terse: bool = False) -> Iterator[None]:
    """DuckDB may quote a cell in any words, so `terse` keeps only the kind of a failure among the rows."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise OutOfMemoryError(
            "the engine ran out of memory; raise engine.memoryLimit or lower engine.threads"
        ) from error
    except (duckdb.Error, RuntimeError) as error:
        raise DataError(_cause(error, terse)) from error


def _cause(error: Exception, terse: bool) -> str:
    line = str(error).partition("\n")[0]  # later lines quote the SQL or the data
    start = _KIND.match(line)
    assert start
    words, is_ours = line[start.end() :], start[2]
    if is_ours:
        return words
    if "No space left on device" in words:
        return "the disk is full; make room, or move working copies with engine.tempDirectory"
    if terse and not (isinstance(error, _BEFORE_ROWS) or words.startswith(_OF_A_FILE)):
        return f"{start[1] or 'Error'}; DuckDB's own words are left out, since they may quote a sensitive column"
    if isinstance(error, _OF_VALUES):
        return _AT_FIRST_VALUE.split(words)[0].strip() or start[1]
    return _QUOTED_CELL.sub(r"\1", without_partitions(words) if terse else words)
