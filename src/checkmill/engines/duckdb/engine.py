"""Open sources in DuckDB and run queries on them."""

import logging
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any

from sqlglot import exp

from checkmill.engines.duckdb.columns import describe
from checkmill.engines.duckdb.delimited import DelimitedTable
from checkmill.engines.duckdb.parquet import open_parquet
from checkmill.engines.duckdb.primitives import DuckDBPrimitives
from checkmill.engines.duckdb.session import Session, translated_errors
from checkmill.engines.relation import Relation
from checkmill.errors import DataError
from checkmill.model import as_mapping
from checkmill.settings import Settings
from checkmill.sources.delimited.entry import DelimitedSource
from checkmill.sources.entries import FileSource, FilterSource, Schema, Source
from checkmill.sources.paths import readable_file
from checkmill.syntax.sql import Expr, all_of, column, identifier, literal, select

_log = logging.getLogger(__name__)


class DuckDBEngine:
    def __init__(self, settings: Settings) -> None:
        self._session = Session(settings.engine, settings.date_time_options.time_zone)
        self._case_sensitive = settings.enablers.enable_case_sensitivity
        self.primitives = DuckDBPrimitives(self._session)
        self._table_names: set[str] = set()
        self._loaders: dict[str, Callable[[Set[str]], None]] = {}
        self._failures: dict[str, DataError] = {}
        self._filter_columns: set[str] = set()

    def open_file(self, source: FileSource, schema: Schema | None) -> Relation:
        path = readable_file(source.path)
        if isinstance(source, DelimitedSource):
            table = self._new_table(source)
            text = DelimitedTable(self._session, self.primitives, source, path, schema, self._case_sensitive)
            self._loaders[table.name] = partial(text.load, table)
            return Relation(text.columns, table, self._case_sensitive)
        _warn_of_options(source)
        return self._persisted(source, open_parquet(self._session, path, schema, self._case_sensitive))

    def open_frame(self, source: Source, frame: object) -> Relation:
        from checkmill.sources.frames import ArrowFrame

        arrow, table = ArrowFrame(frame), self._new_table(source)
        with translated_errors():
            self._session.connection.register(table.name, arrow)
        columns, rows = describe(self._session, table, arrow.names)
        return Relation(columns, rows, self._case_sensitive)

    def open_filter(self, source: FilterSource, parent: Relation) -> Relation:
        _warn_of_options(source)
        condition = all_of([self.primitives.condition(condition, parent) for condition in source.expr])
        self._filter_columns.update(used.name for used in condition.find_all(exp.Column))
        return self._persisted(source, replace(parent, rows=select([exp.Star()], parent.rows, condition)))

    def load(self, relation: Relation, wanted: Set[str]) -> None:
        for name in [table.name for table in relation.rows.find_all(exp.Table)]:
            if loader := self._loaders.pop(name, None):
                try:
                    loader(self._filter_columns.union(wanted))
                except DataError as error:
                    self._failures[name] = error
            if name in self._failures:
                raise self._failures[name]

    def render(self, query: Expr) -> str:
        return self._session.render(query, pretty=True)

    def fetch(self, query: Expr) -> Sequence[Sequence[Any]]:
        return self._session.fetch(query)

    def close(self) -> None:
        self._session.close()

    def _new_table(self, source: Source) -> exp.Table:
        name = source.id.lower()
        while name in self._table_names:  # ids may differ by case alone; DuckDB's names may not
            name += "_"
        self._table_names.add(name)
        return exp.Table(this=identifier(name))

    def _persisted(self, source: Source, relation: Relation) -> Relation:
        if not source.is_persisted:
            return relation
        table = self._new_table(source)

        def materialise(wanted: Set[str]) -> None:
            self.load(relation, wanted)
            kept = [column(each.sql_name) for each in relation.columns if each.sql_name in wanted]
            content = select(kept or [literal(1)], relation.rows)
            self._session.fetch(exp.Create(this=table, kind="TABLE", expression=content))

        self._loaders[table.name] = materialise
        return replace(relation, rows=table)


def _warn_of_options(source: Source) -> None:
    for option in as_mapping(source.options):
        _log.warning("Source '%s': the option %s has no effect on the DuckDB engine", source.id, option)
