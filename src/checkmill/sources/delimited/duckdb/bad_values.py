"""Count the values of loaded rows that do not fit their types, and find the first in its file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from checkmill.compute.cells import missing
from checkmill.compute.duckdb.workspace import Workspace
from checkmill.frozen import frozen
from checkmill.sources.delimited.rows import BadValues, Rows, about_bad_values
from checkmill.sources.files.duckdb.scans import FILE
from checkmill.sources.files.options import DROPMALFORMED, ReadOptions
from checkmill.syntax.sql import Expr, column, literal, named, select, sql, subquery
from checkmill.syntax.types import STRING, Column

BAD_VALUES = "bad_values"
"""A column of a loaded table: null, or a list of the fields of that row that do not fit their types."""


@frozen
class Loaded:
    """The rows of some files, in their order."""

    table: Expr
    passes: Sequence[Rows]
    columns: Mapping[int, Column]

    @property
    def is_typed(self) -> bool:
        return any(each.type != STRING for each in self.columns.values())

    def kept_rows(self, mode: str) -> Expr:
        drops = mode == DROPMALFORMED and self.is_typed
        return select([exp.Star()], self.table, missing(column(BAD_VALUES))) if drops else self.table

    @property
    def file_number(self) -> Expr:
        return column(FILE) if len(self.passes) > 1 else literal(0)


class _Tally(NamedTuple):
    loaded: Loaded
    first_row: int
    position: int
    values: int


def settle_bad_values(workspace: Workspace, tables: Sequence[Loaded], options: ReadOptions) -> None:
    """Raise, or say how many values became null, or drop their rows."""
    by_column: dict[str, list[_Tally]] = {}
    for tally in (tally for loaded in tables for tally in _tallies(workspace, loaded)):
        by_column.setdefault(tally.loaded.columns[tally.position].name, []).append(tally)

    def drop() -> int:
        counts = (select([sql("count($bad)", bad=column(BAD_VALUES))], each.table) for each in tables)
        return sum(workspace.session.fetch(count)[0][0] for count in counts)

    for notice in about_bad_values((_bad_values(workspace, each) for each in by_column.values()), options, drop):
        workspace.notify(notice)


def _numbered(loaded: Loaded) -> Expr:
    outputs = [
        named(sql("row_number() over () - 1"), "row_index"),
        named(loaded.file_number, FILE),
        column(BAD_VALUES),
    ]
    return subquery(select(outputs, loaded.table))


def _tallies(workspace: Workspace, loaded: Loaded) -> Iterator[_Tally]:
    if loaded.is_typed:
        query = """select min(row_index), place, count(*)
            from (select row_index, unnest($bad) as place from $rows where $bad is not null)
            where place is not null group by place order by 1, 2"""
        for row in workspace.session.fetch(sql(query, bad=column(BAD_VALUES), rows=_numbered(loaded))):
            yield _Tally(loaded, *row)


def _bad_values(workspace: Workspace, tallies: Sequence[_Tally]) -> BadValues:
    tally = tallies[0]
    loaded, position = tally.loaded, tally.position
    query = "select $file, min(row_index) from $rows where row_index <= $row group by 1 order by 1 desc limit 1"
    [(number, rows_before)] = workspace.session.fetch(
        sql(query, file=column(FILE), rows=_numbered(loaded), row=tally.first_row)
    )
    rows, column_type = loaded.passes[number], loaded.columns[position].type
    record = rows.pick(tally.first_row - rows_before)
    return BadValues(sum(each.values for each in tallies), column_type, rows, record, position)
