"""The tokenizer's rows as CSV with every field in quotes, which no parser misreads."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from sqlglot import exp

from checkmill.compute.duckdb.workspace import Workspace
from checkmill.errors import DataError
from checkmill.sources.delimited.layout import Layout
from checkmill.sources.delimited.rows import Rows
from checkmill.sources.delimited.tokenizer import Record
from checkmill.sources.files.duckdb.scans import FILE, path_list
from checkmill.sources.files.matching import field_name
from checkmill.syntax.sql import Expr, literal, named, select, sql

_USUAL_LINE_SIZE = 2_000_000


class Copy(NamedTuple):
    rows: Rows
    path: Path
    longest_row: int
    """In characters."""


def write_fields(file: TextIO, records: Iterable[Record], positions: Sequence[int]) -> int:
    """Below a line to be skipped. Gives the length of the longest."""
    write = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow
    write([""] * len(positions))
    return max((write([*map(record.fields.__getitem__, positions)]) for record in records), default=0)


def copy_rows(workspace: Workspace, layout: Layout, mode: str, positions: Sequence[int]) -> Copy:
    """With quotes read in the way that suits the whole file best."""

    def copied(rows: Rows) -> Copy:
        try:
            with (path := workspace.new_path(".csv")).open("w", encoding="utf-8", newline="") as file:
                return Copy(rows, path, write_fields(file, rows, positions))
        except OSError as error:
            raise DataError(
                f"no working copy of {layout.file.name} can be written ({error.strerror}); set engine.tempDirectory"
            ) from error

    best = copied(Rows(layout, layout.dialects[0], mode))
    if layout.dialects[1:] and (best.rows.is_cut_short or best.rows.may_misread_quotes()):
        best, worse = sorted([best, copied(Rows(layout, layout.dialects[1], mode))], key=lambda each: each.rows.damage)
        worse.path.unlink()
    best.rows.raise_if_cut_short()
    return best


def fields_in(workspace: Workspace, copies: Sequence[Copy], positions: Sequence[int]) -> Expr:
    """On one thread, since several have to guess where rows start."""
    line_size = max(_USUAL_LINE_SIZE, *(each.longest_row * 4 for each in copies))
    fields = [exp.PropertyEQ(this=literal(field_name(each)), expression=literal("text")) for each in positions]
    scan = sql(
        """read_csv($paths, columns = $columns, delim = ',', quote = '"', escape = '"', skip = 1, header = false,
            max_line_size = $line_size, buffer_size = $buffer_size, parallel = false, auto_detect = false,
            comment = '', compression = 'none', hive_partitioning = false)""",
        paths=path_list(workspace, (each.path for each in copies)),
        columns=exp.Struct(expressions=fields),
        line_size=line_size,
        buffer_size=line_size * 4,
    )
    return select([exp.Star(), named(sql("cast(file_index as usmallint)"), FILE)], exp.Table(this=scan))
