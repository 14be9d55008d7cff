"""Load delimited and fixed-width files into DuckDB: by Arrow if they are large and plain, or else by the tokenizer."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sqlglot import exp

from checkmill.compute.cells import missing, only_if
from checkmill.compute.duckdb.columns import stacked
from checkmill.compute.duckdb.workspace import Workspace, rows_in
from checkmill.compute.nanoseconds import digits_cut, digits_name, with_digits
from checkmill.compute.scan import Scan
from checkmill.entries.sources import Schema
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.sources.delimited.entry import TextSource
from checkmill.sources.delimited.folder import text_shapes
from checkmill.sources.delimited.grammar import Dialect
from checkmill.sources.delimited.layout import Layout
from checkmill.sources.delimited.rows import BadValues, Rows, about_bad_values, about_idle_formats, spool_rows
from checkmill.sources.files.conversions import Converter
from checkmill.sources.files.datafile import DataFile, fetch_whole
from checkmill.sources.files.duckdb.formats import Labels
from checkmill.sources.files.duckdb.scans import FILE, conformed, path_list
from checkmill.sources.files.matching import Matching, field_name
from checkmill.sources.files.options import DROPMALFORMED, ReadOptions
from checkmill.syntax.sql import Expr, any_of, call, column, literal, named, select, sql, subquery
from checkmill.syntax.types import STRING, Column

_log = logging.getLogger(__name__)

# Files are read in batches. Their size bounds the working copies on disk, and what one odd file slows down.
_BATCH_FILES, _BATCH_BYTES = 250, 128 << 20
_LARGE = 1 << 20
"""The tokenizer reads so many bytes in the time that Arrow takes to be imported."""
_PARTS_OF_QUERY = 2
"""Of those that Arrow wrote. DuckDB holds back converted rows to keep their order, so it is given a few at a time."""
_USUAL_LINE_SIZE = 2_000_000

_BAD_VALUES = "bad_values"
"""A column of a loaded table: null, or a list of the fields of that row that do not fit their types."""


@frozen
class _Loaded:
    """The rows of some files, in their order."""

    table: Expr
    passes: Sequence[Rows]
    columns: Mapping[int, Column]

    @property
    def is_typed(self) -> bool:
        return any(each.type != STRING for each in self.columns.values())

    def kept_rows(self, mode: str) -> Expr:
        drops = mode == DROPMALFORMED and self.is_typed
        return select([exp.Star()], self.table, missing(column(_BAD_VALUES))) if drops else self.table

    @property
    def file_number(self) -> Expr:
        return column(FILE) if len(self.passes) > 1 else literal(0)


class TextFormat:
    def __init__(
        self, workspace: Workspace, source: TextSource, files: Sequence[DataFile], schema: Schema | None
    ) -> None:
        self._workspace, self._options, self._has_schema = workspace, source.read_options, schema is not None
        workspace.warn_of_options(source.unknown_options, source.option_names)
        self._shapes = text_shapes(files, source, schema, workspace.case_sensitive, workspace.notify)
        self._matching = Matching(self._shapes, schema, workspace.case_sensitive, workspace.notify)
        self.columns = self._matching.columns
        workspace.columns_vary &= self._matching.shapes_differ
        for notice in about_idle_formats(self.columns, self._options):
            workspace.notify(notice)

    def read(self, wanted: Sequence[Column], labels: Labels) -> Expr:
        everything: list[_Loaded] = []
        queries = []
        for shape in self._shapes:
            used = {self._matching.own(shape, each) for each in wanted}
            kept = {position: each for position, each in shape.by_position.items() if each in used}
            loader = _Loader(self._workspace, self._options, self._has_schema, shape.by_position, kept)
            for loaded in (each for batch in _batches(shape.layouts) for each in loader.load(batch)):
                files = [each.layout.file.data for each in loaded.passes]
                outputs = [*conformed(self._matching, shape, wanted), *labels(files, loaded.file_number)]
                rows = loaded.kept_rows(self._options.mode)
                queries.append(select(outputs or [literal(1)], rows))
                everything.append(loaded)
                for each in wanted:
                    if each.type.kind == "timestamp" and (own := self._matching.own(shape, each)):
                        exact = with_digits(column(own.sql_name), column(digits_name(own.sql_name)), rows)
                        self._workspace.nanoseconds.setdefault(each.sql_name, []).append(exact)
        for notice in Rows.account([each for loaded in everything for each in loaded.passes]):
            self._workspace.notify(notice)
        _settle_bad_values(self._workspace, everything, self._options)
        return stacked(queries)


@frozen
class _Loader:
    """For files that are laid out alike."""

    workspace: Workspace
    options: ReadOptions
    has_schema: bool
    columns: Mapping[int, Column]
    kept: Mapping[int, Column]

    def load(self, batch: Sequence[Layout]) -> list[_Loaded]:
        fetch_whole([layout.file.data for layout in batch])
        if _size(batch) >= _LARGE:
            if loaded := self._plain(batch):
                return [loaded]
            if len(batch) > 1:  # the tokenizer is several times slower, so the other files get a second chance
                return [*self.load(batch[: len(batch) // 2]), *self.load(batch[len(batch) // 2 :])]
        return [self._tokenized(batch)]

    @property
    def _positions(self) -> list[int]:
        """Of the fields to read. Those of a declared type are checked, wanted or not."""
        return [place for place, each in self.columns.items() if place in self.kept or each.type != STRING]

    def _plain(self, layouts: Sequence[Layout]) -> _Loaded | None:
        from checkmill.sources.delimited.duckdb.plain import LINE, NotPlainError, read_plain

        passes = [Rows(each, each.dialects[0], self.options.mode) for each in layouts]
        dialect = passes[0].dialect
        is_text = all(each.type == STRING for each in self.columns.values())
        try:
            parts = read_plain(self.workspace, passes, self._positions, self.options.null_value)
            if is_text and not dialect.widths and (self.has_schema or self.options.decimal_separator == "."):
                return _Loaded(rows_in(*parts), passes, self.columns)
            with _removing(parts):
                some = [rows_in(*parts[at : at + _PARTS_OF_QUERY]) for at in range(0, len(parts), _PARTS_OF_QUERY)]
                return self._store(
                    [_cut(each, column(LINE), dialect) if dialect.widths else each for each in some], passes
                )
        except (NotPlainError, DataError) as error:
            _log.debug("Source '%s' is left to the tokenizer: %s", self.workspace.source_id, error)
            return None

    def _tokenized(self, layouts: Sequence[Layout]) -> _Loaded:
        spools, passes = [self.workspace.new_path(".csv") for _ in layouts], []
        with _removing(spools):
            for layout, spool in zip(layouts, spools, strict=True):
                passes.append(spool_rows(layout, self.options.mode, self._positions, spool))
                if passes[-1].is_cut_short:
                    Rows.account(passes[-1:])  # it raises, naming the row
            longest = max(rows.longest_spooled for rows in passes)
            return self._store([_spooled(path_list(self.workspace, spools), self._positions, longest)], passes)

    def _store(self, fields: Sequence[Expr], passes: Sequence[Rows]) -> _Loaded:
        """A table is quicker to make than a file, but takes memory."""
        queries = [self._converted(each, passes) for each in fields]
        if _size(each.layout for each in passes) < _LARGE:
            return _Loaded(self.workspace.store(stacked(queries)), passes, self.columns)
        return _Loaded(self.workspace.spool(queries, len(self.kept)), passes, self.columns)

    def _converted(self, fields: Expr, passes: Sequence[Rows]) -> Expr:
        """The columns are named by position, so that no header can clash with them or hide `rowid`."""
        scan = Scan(fields, ())
        convert = Converter(self.options, self.workspace.primitives, scan)
        outputs, failures = [column(FILE)] if len(passes) > 1 else [], {}
        for position, each in self.columns.items():
            text = convert.text(column(field_name(position)))
            value = convert.declared(text, each.type) if self.has_schema else convert.undeclared(text)
            if position in self.kept:
                outputs.append(named(value, field_name(position)))
                if each.type.kind == "timestamp":
                    outputs.append(named(digits_cut(value, text), digits_name(field_name(position))))
            if each.type != STRING:
                failures[position] = scan.share(sql("$value is null and $text is not null", value=value, text=text))
        positions = [only_if(failed, literal(position)) for position, failed in failures.items()]
        bad_values = only_if(any_of(list(failures.values())), call("list_value", *positions))
        return scan.select([*outputs, named(bad_values, _BAD_VALUES)] if failures else outputs or [literal(True)])


def _size(layouts: Iterable[Layout]) -> int:
    return sum(each.file.data.size for each in layouts)


@contextmanager
def _removing(copies: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    finally:
        for each in copies:
            each.unlink(missing_ok=True)


def _spooled(paths: Expr, positions: Sequence[int], longest_row: int) -> Expr:
    """The tokenizer's copies, on one thread, since several have to guess where rows start."""
    names, line_size = [*map(field_name, positions), "filler"], max(longest_row * 4, _USUAL_LINE_SIZE)
    fields = [exp.PropertyEQ(this=literal(name), expression=literal("text")) for name in names]
    scan = sql(
        """read_csv($paths, columns = $columns, delim = ',', quote = '"', escape = '"', skip = 1, header = false,
            max_line_size = $line_size, buffer_size = $buffer_size, parallel = false, auto_detect = false,
            comment = '', compression = 'none', hive_partitioning = false)""",
        paths=paths,
        columns=exp.Struct(expressions=fields),
        line_size=line_size,
        buffer_size=line_size * 4,
    )
    return select([exp.Star(), named(sql("cast(file_index as usmallint)"), FILE)], exp.Table(this=scan))


def _cut(lines: Expr, line: Expr, dialect: Dialect) -> Expr:
    """Into fields of fixed width. The query fails at a line that is too long."""
    fields = [call("substring", line, start + 1, width) for start, width in dialect.cuts]
    fields = [call("trim", each, dialect.padding) if dialect.padding else each for each in fields]
    fits = sql(
        "case when strlen($line) <= $width or length($text) <= $width then true else error('too long') end",
        line=line,
        text=call("rtrim", line, " "),
        width=sum(dialect.widths),
    )
    return select([*(named(each, field_name(n)) for n, each in enumerate(fields)), exp.Star()], lines, fits)


def _batches(layouts: Sequence[Layout]) -> Iterator[list[Layout]]:
    batch: list[Layout] = []
    size = 0
    for layout in layouts:
        if batch and (len(batch) == _BATCH_FILES or size + layout.file.data.size > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(layout)
        size += layout.file.data.size
    yield batch


class _Tally(NamedTuple):
    loaded: _Loaded
    first_row: int
    position: int
    values: int


def _settle_bad_values(workspace: Workspace, tables: Sequence[_Loaded], options: ReadOptions) -> None:
    """Raise, or say how many values became null, or drop their rows."""
    by_column: dict[str, list[_Tally]] = {}
    for tally in (tally for loaded in tables for tally in _tallies(workspace, loaded)):
        by_column.setdefault(tally.loaded.columns[tally.position].name, []).append(tally)

    def drop() -> int:
        counts = (select([sql("count($bad)", bad=column(_BAD_VALUES))], each.table) for each in tables)
        return sum(workspace.session.fetch(count)[0][0] for count in counts)

    for notice in about_bad_values((_bad_values(workspace, each) for each in by_column.values()), options, drop):
        workspace.notify(notice)


def _numbered(loaded: _Loaded) -> Expr:
    outputs = [
        named(sql("row_number() over () - 1"), "row_index"),
        named(loaded.file_number, FILE),
        column(_BAD_VALUES),
    ]
    return subquery(select(outputs, loaded.table))


def _tallies(workspace: Workspace, loaded: _Loaded) -> Iterator[_Tally]:
    if loaded.is_typed:
        query = """select min(row_index), place, count(*)
            from (select row_index, unnest($bad) as place from $rows where $bad is not null)
            where place is not null group by place order by 1, 2"""
        for row in workspace.session.fetch(sql(query, bad=column(_BAD_VALUES), rows=_numbered(loaded))):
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
