"""Load delimited and fixed-width files into DuckDB: by Arrow if they are large, or else by the tokenizer."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from checkmill.compute.cells import only_if
from checkmill.compute.duckdb.columns import stacked
from checkmill.compute.duckdb.workspace import Workspace, rows_in
from checkmill.compute.nanoseconds import digits_cut, digits_name, with_digits
from checkmill.compute.scan import Scan
from checkmill.entries.sources import Schema
from checkmill.frozen import frozen
from checkmill.sources.delimited.duckdb.bad_values import BAD_VALUES, Loaded, settle_bad_values
from checkmill.sources.delimited.duckdb.copies import copy_rows, fields_in
from checkmill.sources.delimited.entry import TextSource
from checkmill.sources.delimited.folder import text_shapes
from checkmill.sources.delimited.layout import Layout
from checkmill.sources.delimited.rows import Rows, about_idle_formats
from checkmill.sources.files.conversions import Converter
from checkmill.sources.files.datafile import DataFile, fetch_whole
from checkmill.sources.files.duckdb.formats import Labels
from checkmill.sources.files.duckdb.scans import FILE, conformed
from checkmill.sources.files.matching import Matching, field_name
from checkmill.sources.files.options import ReadOptions
from checkmill.syntax.sql import Expr, any_of, call, column, literal, named, select, sql
from checkmill.syntax.types import STRING, Column

_log = logging.getLogger(__name__)

# Files are read in batches. Their size bounds the working copies on disk.
_BATCH_FILES, _BATCH_BYTES = 250, 128 << 20
_LARGE = 1 << 20
"""The tokenizer reads so many bytes in the time that Arrow takes to be imported."""
_PARTS_OF_QUERY = 2
"""Of those that Arrow wrote. DuckDB holds back converted rows to keep their order, so it is given a few at a time."""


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
        everything: list[Loaded] = []
        queries = []
        for shape in self._shapes:
            used = {self._matching.own(shape, each) for each in wanted}
            kept = {position: each for position, each in shape.by_position.items() if each in used}
            loader = _Loader(self._workspace, self._options, self._has_schema, shape.by_position, kept)
            for loaded in map(loader.load, _batches(shape.layouts)):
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
        settle_bad_values(self._workspace, everything, self._options)
        return stacked(queries)


@frozen
class _Loader:
    """For files that are laid out alike."""

    workspace: Workspace
    options: ReadOptions
    has_schema: bool
    columns: Mapping[int, Column]
    kept: Mapping[int, Column]

    def load(self, batch: Sequence[Layout]) -> Loaded:
        fetch_whole([layout.file.data for layout in batch])
        return (_size(batch) >= _LARGE and self._plain(batch)) or self._tokenized(batch)

    @property
    def _positions(self) -> list[int]:
        """Of the fields to read. Those of a declared type are checked, wanted or not. Any one counts the rows."""
        return [place for place, each in self.columns.items() if place in self.kept or each.type != STRING] or [0]

    def _plain(self, layouts: Sequence[Layout]) -> Loaded | None:
        from checkmill.sources.delimited.duckdb.blocks import NotPlainError
        from checkmill.sources.delimited.duckdb.plain import read_plain

        passes = [Rows(each, each.dialects[0], self.options.mode) for each in layouts]
        try:
            parts = read_plain(self.workspace, passes, self._positions, self.options.null_value)
        except NotPlainError as error:
            _log.debug("Source '%s' is left to the tokenizer: %s", self.workspace.source_id, error)
            return None
        is_text = all(each.type == STRING for each in self.columns.values())
        if is_text and not passes[0].dialect.widths and (self.has_schema or self.options.decimal_separator == "."):
            return Loaded(rows_in(*parts), passes, self.columns)

        def queries() -> Iterator[Expr]:
            for at in range(0, len(parts), _PARTS_OF_QUERY):
                with _removing(some := parts[at : at + _PARTS_OF_QUERY]):  # so that the disk never holds both copies
                    yield self._converted(rows_in(*some), passes)

        with _removing(parts):
            return Loaded(self.workspace.spool(queries(), len(self.kept)), passes, self.columns)

    def _tokenized(self, layouts: Sequence[Layout]) -> Loaded:
        positions = self._positions
        copies = [copy_rows(self.workspace, each, self.options.mode, positions) for each in layouts]
        passes = [each.rows for each in copies]
        query = self._converted(fields_in(self.workspace, copies, positions), passes)
        with _removing([each.path for each in copies]):
            if _size(layouts) < _LARGE:  # a table is quicker to make than a file, but takes memory
                return Loaded(self.workspace.store(query), passes, self.columns)
            with self.workspace.session.streaming():
                return Loaded(self.workspace.spool([query], len(self.kept)), passes, self.columns)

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
        return scan.select([*outputs, named(bad_values, BAD_VALUES)] if failures else outputs or [literal(True)])


def _size(layouts: Iterable[Layout]) -> int:
    return sum(each.file.data.size for each in layouts)


@contextmanager
def _removing(copies: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    finally:
        for each in copies:
            each.unlink(missing_ok=True)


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
