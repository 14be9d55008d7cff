"""The first lines of text files, from which their layout is learnt just as on DuckDB."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

from checkmill.compute.spark.dialect import spark_sql
from checkmill.filesystems import FileInfo, open_folder
from checkmill.sources.files.datafile import DataFile
from checkmill.sources.files.mistakes import require_no_other_mark
from checkmill.sources.files.paths import FoundFile
from checkmill.sources.files.remote import Range
from checkmill.sources.files.spark.listing import File, Files
from checkmill.sources.files.text import TextFile, open_text
from checkmill.syntax.sql import Expr

_MOST_LINES, _LONGEST_LINE, _START = 1000, 1 << 20, 1024


class Head(DataFile):
    """It is in memory, and stands in for its file."""

    def __init__(self, file: File, content: bytes) -> None:
        self.file, self.content = file, content
        self.name, self.size, self.partition, self.is_remote = file.name, len(content), file.partition, False

    def with_ranges(self, ranges: Iterable[Range]) -> Path:
        """There is nothing to fetch."""
        return Path(self.name)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        yield io.BufferedReader(io.BytesIO(self.content))

    open_stored = open


def on_disk(file: File) -> Path | None:
    """Where the driver can read it without Hadoop."""
    path = Path(file.uri.removeprefix("file:"))
    return path if file.uri.startswith("file:") and os.access(path, os.R_OK) else None


def check_local_records(files: Files, encoding: str | None, check: Callable[[TextFile], None]) -> None:
    """Hadoop hides UTF-8's mark. And it holds a line whole, so a small compressed file could fill the JVM's memory."""
    for file, path in ((file, path) for file in files.members if (path := on_disk(file))):
        found = FoundFile(str(path), (), False, FileInfo("", path.stat().st_size, 0), open_folder(str(path)), file.name)
        require_no_other_mark(text := open_text(DataFile(found, Path), encoding))
        if text.data.codec and _unpacks_to_unusual_size(text.data):
            check(text)


def _unpacks_to_unusual_size(data: DataFile) -> bool:
    with data.open() as content:
        sizes = accumulate(map(len, iter(lambda: content.read(_LONGEST_LINE), b"")))
        return any(size > data.usual_size for size in sizes)


def line_encoding(file: TextFile) -> str:
    """Spark decodes each line alone, so it has to be told the byte order that a mark gives."""
    with file.data.open() as raw:
        order = "-le" if raw.read(1) == b"\xff" else "-be"
    return file.encoding + order if file.encoding in ("utf-16", "utf-32") else file.encoding.removesuffix("-sig")


def head_of(files: Files, file: File, encoding: str | None, skipped: int = 0) -> Head:
    # The filter leaves out the later blocks of a large file, whichever of them Spark reads first.
    query = "select substring(binary(value), 1, $size) from $lines where block = 0 limit $count"
    lines = _lines(files.only([file]))
    rows = files.workspace.session.fetch(spark_sql(query, size=_LONGEST_LINE, lines=lines, count=skipped + _MOST_LINES))
    return _joined(file, [bytes(line) for (line,) in rows], encoding)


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
    return [_joined(each, found.get(each, []), encoding) for each in files.members]


def _lines(files: Files) -> Expr:
    frame = files.load("text", {"lineSep": "\n"})
    outputs = "value", "_metadata.file_path as file", "_metadata.file_block_start as block"
    return files.workspace.name(frame.selectExpr(*outputs))


def _joined(file: File, lines: list[bytes], encoding: str | None) -> Head:
    """The lines were parted at a byte, which is only some of a line feed in UTF-16 or UTF-32."""
    if lines and len(lines[-1]) == _LONGEST_LINE and b"\r" in lines[-1]:  # lines that end in CR, the last one cut
        lines[-1] = lines[-1].rpartition(b"\r")[0]
    content = b"\n".join(lines)
    if not lines:
        return Head(file, content)
    ending = "\n".encode(line_encoding(open_text(Head(file, content), encoding)))
    missing = -len(content) % len(ending) if ending[1:] else 1
    return Head(file, content + ending[len(ending) - missing :])
