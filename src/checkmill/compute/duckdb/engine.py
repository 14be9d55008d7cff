"""Open sources in DuckDB and run queries on them."""

import logging
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from checkmill.compute.duckdb.columns import native_type, stacked
from checkmill.compute.duckdb.executor import DuckDBExecutor
from checkmill.compute.duckdb.nanoseconds import in_microseconds
from checkmill.compute.duckdb.readers import QueryReader, open_frame
from checkmill.compute.duckdb.session import Session
from checkmill.compute.duckdb.workspace import Reader, Workspace
from checkmill.compute.relation import Relation
from checkmill.compute.versions import Watch, of_one_version
from checkmill.deadline import within_deadline
from checkmill.entries.output import FileOutput, RowFile
from checkmill.entries.sources import Schema, Source, SourceContext
from checkmill.entries.virtual import VirtualSource
from checkmill.errors import DataError
from checkmill.model import as_mapping
from checkmill.settings import Settings
from checkmill.syntax.sql import Expr, call, column, identifier, literal, named, select
from checkmill.syntax.types import Column


@dataclass
class _View:
    """Each source is a view, which is created when it is known which columns the job reads."""

    reader: Reader
    workspace: Workspace
    is_persisted: bool
    is_stored: bool
    """False if each query computes its rows from those of other sources."""
    loaded: Set[str] | None = None
    nanoseconds: Mapping[str, Expr] = field(default_factory=dict)


class DuckDBEngine:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._session = Session(settings.engine, settings.date_time_options.time_zone)
        self._case_sensitive = settings.enablers.enable_case_sensitivity
        self.executor = DuckDBExecutor(self._session, self._watches, self._is_stored, self._explained)
        self._views: dict[str, _View] = {}

    def declared_columns(self, schema: Schema) -> tuple[Column, ...]:
        return schema.columns

    @within_deadline
    def open_source(self, source: Source, context: SourceContext) -> Relation:
        workspace = self._workspace_for(source)
        try:
            return self._add(source, source.reader("duckdb")(workspace, source, context), workspace)
        except BaseException:
            workspace.release()
            raise

    @within_deadline
    def open_frame(self, source: Source, frame: object) -> Relation:
        workspace = self._workspace_for(source)
        return self._add(source, open_frame(workspace, frame), workspace)

    @within_deadline
    def open_virtual(self, source: VirtualSource, parents: Sequence[Relation]) -> Relation:
        from checkmill.compute.duckdb.virtual import VirtualReader

        workspace = self._workspace_for(source)
        workspace.warn_of_options(as_mapping(source.options))
        workspace.watches += (watch for parent in parents for watch in parent.watches)
        return self._add(source, VirtualReader(workspace, source, parents), workspace, is_stored=False)

    def open_part(self, source: Source, whole: Relation, rows: Expr) -> Relation:
        workspace = self._workspace_for(source)
        workspace.watches += whole.watches
        return self._add(source, QueryReader(whole.columns, rows), workspace, is_stored=False)

    @within_deadline
    def load(self, relation: Relation, wanted: Set[str]) -> None:
        view = self._views[relation.rows.name]
        if view.loaded is not None and wanted <= view.loaded:
            return
        wanted = {*wanted, *(view.loaded or ())}
        kept = [each for each in relation.columns if each.sql_name in wanted]
        view.workspace.nanoseconds.clear()
        rows, exact = in_microseconds(self._session, view.reader.read(kept), kept)
        view.nanoseconds = exact | {name: stacked(each) for name, each in view.workspace.nanoseconds.items()}
        if view.is_persisted:
            rows = view.workspace.store(select([column(each.sql_name) for each in kept] or [literal(1)], rows))
        outputs = [column(each.sql_name) if each.sql_name in wanted else _unread(each) for each in relation.columns]
        content = select(outputs or [literal(1)], rows)
        self._session.fetch(exp.Create(this=relation.rows, kind="VIEW", replace=True, expression=content))
        view.loaded = wanted

    def nanoseconds(self, relation: Relation, of: Column) -> Expr | None:
        return self._views[relation.rows.name].nanoseconds.get(of.sql_name)

    @within_deadline
    def save(self, relation: Relation, output: FileOutput) -> None:
        from checkmill.compute.duckdb.saving import save

        with self._scratch() as workspace, of_one_version(relation.rows, self._watches):
            save(workspace, relation, output, self._settings.enablers.output_repartition)

    @contextmanager
    def held(self, relation: Relation) -> Iterator[Relation]:
        from checkmill.compute.duckdb.saving import hold

        with self._scratch() as workspace:
            yield within_deadline(hold)(workspace, relation, self.executor.fetch)

    @within_deadline
    def write_file(self, relation: Relation, file: RowFile) -> int:
        from checkmill.compute.duckdb.saving import write_file

        with self._scratch() as workspace:
            return write_file(workspace, relation, file)

    @within_deadline
    def arrow(self, query: Expr) -> Any:
        with of_one_version(query, self._watches):
            return self._session.fetch_arrow(query)

    @contextmanager
    def rereading(self) -> Iterator[None]:
        self._session.notice_level = logging.DEBUG
        try:
            yield
        finally:
            self._session.notice_level = logging.WARNING

    def release(self, relation: Relation) -> None:
        assert isinstance(relation.rows, exp.Table)
        self._session.drop("view", relation.rows)
        self._views.pop(relation.rows.name).workspace.release()

    def close(self) -> None:
        self._session.close()

    def _watches(self, name: str) -> Sequence[Watch]:
        return self._views[name].workspace.watches if name in self._views else ()

    def _is_stored(self, rows: Expr) -> bool:
        return isinstance(rows, exp.Table) and rows.name in self._views and self._views[rows.name].is_stored

    def _explained(self, error: DataError) -> DataError:
        return next(filter(None, (view.workspace.explain(error) for view in self._views.values())), error)

    def _workspace_for(self, source: Source) -> Workspace:
        self._session.has_sensitive_columns |= bool(source.sensitive_columns)
        return self._workspace(source.id)

    @contextmanager
    def _scratch(self) -> Iterator[Workspace]:
        workspace = self._workspace("")
        try:
            yield workspace
        finally:
            workspace.release()

    def _workspace(self, source_id: str) -> Workspace:
        return Workspace(self._session, self.executor.primitives, source_id, self._case_sensitive)

    def _add(self, source: Source, reader: Reader, workspace: Workspace, *, is_stored: bool = True) -> Relation:
        name = source.id.lower()
        while name in self._views:  # ids may differ by case alone; DuckDB's names may not
            name += "_"
        self._views[name] = _View(reader, workspace, source.is_persisted, is_stored or source.is_persisted)
        table, watches = exp.Table(this=identifier(name)), tuple(workspace.watches)
        relation = Relation(reader.columns, table, self._case_sensitive, reader.is_partial, watches=watches)
        return replace(relation, in_database=workspace.in_database, columns_vary=lambda: workspace.columns_vary)


def _unread(unread: Column) -> Expr:
    """A child's query may name the column, but if it used the values, nulls would give a wrong result in silence."""
    failure = call("error", f"the column {unread.name} is needed, but was not read")
    return named(exp.Cast(this=failure, to=native_type(unread.type)), unread.sql_name)
