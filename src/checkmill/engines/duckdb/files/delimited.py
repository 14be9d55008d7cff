"""Load a delimited file into DuckDB: directly if it is ordinary, and otherwise through the tokenizer."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from sqlglot import exp

from checkmill.engines.cells import only_if, present
from checkmill.engines.duckdb.files.conversions import Converter
from checkmill.engines.duckdb.files.csv_reader import field_name, read_in_place, read_spooled
from checkmill.engines.duckdb.workspace import Workspace
from checkmill.engines.scan import Scan
from checkmill.errors import DataError
from checkmill.sources.delimited.columns import columns_by_position
from checkmill.sources.delimited.entry import (
    DROPMALFORMED,
    FAILFAST,
    OPTION_NAMES,
    DelimitedSource,
    ReadOptions,
)
from checkmill.sources.delimited.layout import find_layout
from checkmill.sources.delimited.rows import GO_ON, Rows, column_at, spool_rows
from checkmill.sources.delimited.spelling import doubt_about_numbers, explain_misfit
from checkmill.sources.entries import Schema
from checkmill.syntax.sql import Expr, any_of, call, column, literal, named, select, sql
from checkmill.syntax.types import STRING, Column
from checkmill.wording import counted

_log = logging.getLogger(__name__)

_MISFITS = "misfits"
"""A column of the stored table: null, or a list of the fields of that row that do not fit their types."""


class DelimitedTable:
    is_partial = False

    def __init__(self, workspace: Workspace, source: DelimitedSource, path: Path, schema: Schema | None) -> None:
        self._workspace, self._session, self._primitives = workspace, workspace.session, workspace.primitives
        self._source_id, self._notify, case_sensitive = source.id, workspace.notify, workspace.case_sensitive
        self._options, self._has_schema = source.read_options, schema is not None
        workspace.warn_of_options(source.unknown_options, OPTION_NAMES)
        self._layout = find_layout(path, source, schema, self._notify)
        self._columns = columns_by_position(self._layout, schema, case_sensitive)
        self.columns = tuple(self._columns.values())
        for position in sorted(set(range(len(self._layout.names))) - self._columns.keys()):
            self._notify(f"column {position + 1} of {path} has no name in the header, and is not read")
        self._warn_of_idle_formats()

    def read(self, wanted: Sequence[Column]) -> Expr:
        kept = {position: each for position, each in self._columns.items() if each in wanted}
        # The stored columns are named by position, so that no header can clash with them or hide `rowid`.
        stored, rows = self._store(kept)
        for notice in rows.account():
            self._notify(notice)
        self._settle_misfits(stored, rows)
        if not self._has_schema:
            self._warn_of_spelling(rows, kept)
        outputs = [named(column(field_name(position)), each.sql_name) for position, each in kept.items()]
        return select(outputs or [literal(1)], stored)

    def _store(self, kept: Mapping[int, Column]) -> tuple[exp.Table, Rows]:
        def create(fields: Expr) -> exp.Table:
            return self._workspace.store(self._typed(fields, kept))

        if fields := read_in_place(self._layout):
            try:
                return create(fields), Rows(self._layout, self._layout.dialects[0], self._options.mode)
            except DataError as error:
                _log.debug("Source '%s' is left to the tokenizer: %s", self._source_id, error)
        positions = [position for position, each in self._columns.items() if position in kept or each.type != STRING]
        spool = self._workspace.new_path(".csv")
        try:
            rows = spool_rows(self._layout, self._options.mode, positions, spool)
            if rows.is_cut_short:
                rows.account()  # it raises, naming the row
            return create(read_spooled(spool, positions, rows.longest_spooled)), rows
        finally:
            spool.unlink(missing_ok=True)

    def _typed(self, fields: Expr, kept: Mapping[int, Column]) -> Expr:
        scan = Scan(fields, ())
        convert = Converter(self._options, self._primitives, scan)
        outputs, failures = [], {}
        for position, each in self._columns.items():
            text = convert.text(column(field_name(position)))
            value = convert.declared(text, each.type) if self._has_schema else convert.undeclared(text)
            if position in kept:
                outputs.append(named(value, field_name(position)))
            if each.type != STRING:
                failures[position] = scan.share(sql("$value is null and $text is not null", value=value, text=text))
        positions = [only_if(failed, literal(position)) for position, failed in failures.items()]
        misfits = only_if(any_of(list(failures.values())), call("list_value", *positions))
        return scan.select([*outputs, named(misfits, _MISFITS)] if failures else outputs or [literal(True)])

    def _settle_misfits(self, stored: exp.Table, rows: Rows) -> None:
        if all(each.type == STRING for each in self.columns):
            return
        has_misfit = present(column(_MISFITS))
        tallies = self._session.fetch(
            sql(
                """select min(row_index), place, count(*)
                from (select rowid as row_index, unnest($misfits) as place from $stored)
                where place is not null group by place order by 1, 2""",
                misfits=column(_MISFITS),
                stored=stored.this,
            )
        )
        if not tallies:
            return
        mode = self._options.mode
        tallies = tallies[:1] if mode == FAILFAST else tallies
        records = rows.pick({row for row, _, _ in tallies})
        for row, position, count in tallies:
            column_type, record = self._columns[position].type, records[row]
            reason = explain_misfit(record.fields[position], self._sample(rows, position), column_type, self._options)
            place = f"{self._layout.file.at(record.line_of(position))}, {column_at(self._layout.names, position)}"
            fault = f"{place} does not fit the type {column_type}: {reason}"
            if mode == FAILFAST:
                others = f" The column has {counted(count - 1, 'more such value')}." if count > 1 else ""
                raise DataError(f"{fault}.{others} {GO_ON}")
            outcome = "refused" if mode == DROPMALFORMED else "read as null"
            self._notify(f"{counted(count, 'value')} of a column {outcome}. The first: {fault}")
        if mode == DROPMALFORMED:
            [(dropped,)] = self._session.fetch(exp.Delete(this=stored, where=exp.Where(this=has_misfit)))
            self._notify(f"{counted(dropped, 'row')} dropped for values that do not fit their types")

    def _sample(self, rows: Rows, position: int) -> list[str]:
        values = (record.fields[position] for record in rows.first_records)
        return [value for value in values if value not in ("", self._options.null_value)]

    def _warn_of_spelling(self, rows: Rows, kept: Mapping[int, Column]) -> None:
        for position in kept:
            if doubt := doubt_about_numbers(self._sample(rows, position), self._options.decimal_separator):
                self._notify(f"{self._layout.file.path}, {column_at(self._layout.names, position)}: {doubt}")

    def _warn_of_idle_formats(self) -> None:
        given, default = self._options, ReadOptions()
        for kind, is_set in (
            ("date", given.date_format != default.date_format),
            ("timestamp", given.timestamp_format != default.timestamp_format),
        ):
            if is_set and all(each.type.kind != kind for each in self.columns):
                self._notify(f"the option {kind}Format has no effect, since no schema declares a {kind} column")
