"""The first lines of text files, from which their layout is learnt just as on DuckDB."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from checkmill.compute.spark.dialect import spark_sql
from checkmill.sources.files.datafile import DataFile
from checkmill.sources.files.remote import Range
from checkmill.sources.files.spark.listing import File, Files
from checkmill.sources.files.text import TextFile, open_text
from checkmill.syntax.sql import Expr
from checkmill.syntax.types import STRING, Column

_MOST_LINES, _LONGEST_LINE, _START = 1000, 1 << 20, 1024
_MARK = "\ufeff".encode()


class Head(DataFile):
    """It is in memory, and stands in for its file."""

    def __init__(self, file: File, content: bytes) -> None:
        self.file, self.content = file, content
        self.name, self.size, self.partition, self.is_remote = file.name, len(content), file.partition, False

    def with_ranges(self, ranges: Iterable[Range]) -> Path:
        """There is nothing to fetch."""
        return Path(self.name)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        yield io.BytesIO(self.content)

    open_stored = open


class _OnDisk(DataFile):
    def __init__(self, file: File, path: Path) -> None:
        self.name, self.size, self._path, self._unpacked = file.name, path.stat().st_size, path, None

    def open_stored(self) -> Any:
        return io.FileIO(self._path)


def on_disk(file: File) -> Path | None:
    """Where the driver can read it without Hadoop."""
    path = Path(file.uri.removeprefix("file:"))
    return path if file.uri.startswith("file:") and os.access(path, os.R_OK) else None


def check_local_records(files: Files, encoding: str | None, check: Callable[[TextFile], None]) -> None:
    """Hadoop holds a line whole, so a small compressed file could take all of the JVM's memory."""
    for data in (_OnDisk(file, path) for file in files.members if (path := on_disk(file))):
        if data.unpacks_to_unusual_size():
            check(open_text(data, encoding))


def _marked(files: Files, encoding: str | None) -> set[File]:
    """Those with UTF-8's byte order mark, where it overrules the option. Hadoop drops it from a first line."""
    if not encoding or encoding == "utf-8":
        return set()
    # With multiLine, the CSV reader takes the bytes as they come.
    options = {"multiLine": "true", "encoding": "ISO-8859-1", "sep": "\x01", "quote": ""}
    frame = files.load("csv", options, files.workspace.outline([Column("#line", STRING)]).schema.fields)
    outputs = "`#line` as line", "_metadata.file_path as file", "monotonically_increasing_id() as id"
    lines = spark_sql(
        "select * from $lines" if files.members[1:] else "select * from $lines limit 1",
        lines=files.workspace.name(frame.selectExpr(*outputs)),
    )
    query = "select file from $lines group by file having min_by(startswith(line, $mark), id)"
    rows = files.workspace.session.fetch(spark_sql(query, lines=lines, mark=_MARK.decode("latin-1")))
    return {files.at(uri) for (uri,) in rows}


def head_of(files: Files, file: File, encoding: str | None, skipped: int = 0) -> Head:
    # The filter leaves out the later blocks of a large file, whichever of them Spark reads first.
    query = "select substring(binary(value), 1, $size) from $lines where block = 0 limit $count"
    lines = _lines(files.only([file]))
    rows = files.workspace.session.fetch(spark_sql(query, size=_LONGEST_LINE, lines=lines, count=skipped + _MOST_LINES))
    return _joined(file, [bytes(line) for (line,) in rows], encoding, _marked(files.only([file]), encoding))


def first_lines(files: Files, encoding: str | None) -> list[Head]:
    """For each member, in one pass over them all."""
    return _first_of_each(files, _lines(files), _LONGEST_LINE, encoding)


def starts(files: Files, encoding: str | None) -> list[Head]:
    """For each member, the start of its first line that is not blank. A whole file may be on that line."""
    written = r"select * from $lines where block = 0 and value rlike '\\S'"
    lines = spark_sql(written if files.members[1:] else f"{written} limit 1", lines=_lines(files))
    return _first_of_each(files, lines, _START, encoding)


def _first_of_each(files: Files, lines: Expr, size: int, encoding: str | None) -> list[Head]:
    query = """select file, min_by(start, id) from (
        select file, block, substring(binary(value), 1, $size) as start, monotonically_increasing_id() as id from $lines
    ) where block = 0 group by file"""
    rows = files.workspace.session.fetch(spark_sql(query, size=size, lines=lines))
    found = {files.at(uri): [bytes(line)] for uri, line in rows}
    marked = _marked(files, encoding)
    return [_joined(each, found.get(each, []), encoding, marked) for each in files.members]


def _lines(files: Files) -> Expr:
    frame = files.load("text", {"lineSep": "\n"})
    outputs = "value", "_metadata.file_path as file", "_metadata.file_block_start as block"
    return files.workspace.name(frame.selectExpr(*outputs))


def _joined(file: File, lines: list[bytes], encoding: str | None, marked: set[File]) -> Head:
    """The lines were parted at a byte, which is only some of a line feed in UTF-16 or UTF-32."""
    if lines and len(lines[-1]) == _LONGEST_LINE and b"\r" in lines[-1]:  # lines that end in CR, the last one cut
        lines[-1] = lines[-1].rpartition(b"\r")[0]
    content = (_MARK if file in marked else b"") + b"\n".join(lines)
    if not lines:
        return Head(file, content)
    ending = "\n".encode(open_text(Head(file, content), encoding).encoding)
    missing = -len(content) % len(ending) if ending[1:] else 1
    return Head(file, content + ending[len(ending) - missing :])
