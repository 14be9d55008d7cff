"""Open sources in Spark and run queries on them."""

import logging
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from checkmill.compute.relation import Relation
from checkmill.compute.spark.columns import never_read
from checkmill.compute.spark.executor import SparkExecutor
from checkmill.compute.spark.frames import as_arrow, open_frame
from checkmill.compute.spark.hive import declared_columns
from checkmill.compute.spark.saving import save, write_file
from checkmill.compute.spark.session import Frame, Session
from checkmill.compute.spark.virtual import open_virtual
from checkmill.compute.spark.workspace import Reader, Workspace, only, project
from checkmill.compute.versions import Watch, of_one_version
from checkmill.entries.output import FileOutput, RowFile
from checkmill.entries.sources import Schema, Source, SourceContext
from checkmill.entries.virtual import VirtualSource
from checkmill.errors import DataError
from checkmill.model import as_mapping
from checkmill.settings import Settings
from checkmill.syntax.sql import Expr, column, select
from checkmill.syntax.types import Column


@dataclass
class _View:
    """Each source is a view. It has its types from the start, and its rows once the wanted columns are known."""

    table: exp.Table
    reader: Reader
    workspace: Workspace
    loaded: Set[str] | None = None
    nanoseconds: dict[Column, Expr | None] = field(default_factory=dict)


class SparkEngine:
    def __init__(self, settings: Settings) -> None:
        self._session = Session(settings)
        self.executor = SparkExecutor(self._session, self._watches)
        self._views: dict[str, _View] = {}
        self._workspaces: list[Workspace] = []

    def declared_columns(self, schema: Schema) -> tuple[Column, ...]:
        return self._session.run(lambda: declared_columns(self._session, schema))

    def open_source(self, source: Source, context: SourceContext) -> Relation:
        def open_with(workspace: Workspace) -> Reader:
            self._session.hide(as_mapping(source.options))
            reader: Reader = source.reader("spark")(workspace, source, context)
            return reader

        return self._add(source, open_with)

    def open_frame(self, source: Source, frame: object) -> Relation:
        return self._add(source, lambda workspace: open_frame(workspace, frame))

    def open_virtual(self, source: VirtualSource, parents: Sequence[Relation]) -> Relation:
        return self._add(source, lambda workspace: open_virtual(workspace, source, parents, self._loaded), parents)

    def open_part(self, source: Source, whole: Relation, rows: Expr) -> Relation:
        def open_with(workspace: Workspace) -> Reader:
            query = self._session.frame  # anew each time, since a frame keeps the view as it was

            def read(wanted: Sequence[Column]) -> Frame:
                """Over a small local frame, Spark would compute the stand-in for a dropped column, which raises."""
                return workspace.keep(only(query(rows), wanted)) if source.is_persisted else query(rows)

            return Reader(whole.columns, query(rows), read)

        return self._add(source, open_with, [whole])

    def load(self, relation: Relation, wanted: Set[str]) -> None:
        view = self._views[relation.rows.name]
        if view.loaded is not None and wanted <= view.loaded:
            return
        wanted, view.loaded = {*wanted, *(view.loaded or ())}, None

        def read() -> None:
            view.workspace.forget_rows()
            rows = view.reader.read([each for each in relation.columns if each.sql_name in wanted])
            held = set(rows.columns)
            outputs = [
                column(each.sql_name) if each.sql_name in held else never_read(each) for each in relation.columns
            ]
            view.workspace.name(project(rows, outputs), view.table)

        self._session.run(read)
        view.loaded = wanted

    def nanoseconds(self, relation: Relation, of: Column) -> Expr | None:
        view = self._views[relation.rows.name]

        def find() -> Expr | None:
            frame = view.reader.nanoseconds(of)
            return None if frame is None else select([exp.Star()], view.workspace.name(frame))

        if of not in view.nanoseconds:
            view.nanoseconds[of] = self._session.run(find)
        return view.nanoseconds[of]

    def save(self, relation: Relation, output: FileOutput) -> None:
        with of_one_version(relation.rows, self._watches):
            self._session.run(lambda: save(self._session, relation, output))

    @contextmanager
    def held(self, relation: Relation) -> Iterator[Relation]:
        source = Source.model_construct(id="held", persist="DISK_ONLY")
        self._workspaces.append(workspace := Workspace(self._session, self.executor.primitives, source))
        try:
            with of_one_version(relation.rows, self._watches):
                rows = self._session.run(
                    lambda: workspace.name(workspace.read_once(self._session.frame(relation.rows)))
                )
            yield replace(relation, rows=rows)
        finally:
            self._release(workspace, Workspace.release)

    def write_file(self, relation: Relation, file: RowFile) -> int:
        return self._session.run(lambda: write_file(self._session, relation, file))

    def arrow(self, query: Expr) -> Any:
        with of_one_version(query, self._watches):
            return self._session.run(lambda: as_arrow(self._session.frame(query)))

    @contextmanager
    def rereading(self) -> Iterator[None]:
        self._session.notice_level = logging.DEBUG
        try:
            yield
        finally:
            self._session.notice_level = logging.WARNING

    def release(self, relation: Relation) -> None:
        self._release(self._views.pop(relation.rows.name).workspace, Workspace.release)

    def close(self) -> None:
        # The views go with the private session, but the cache is shared.
        for workspace in self._workspaces[::-1]:
            self._release(workspace, Workspace.forget_rows)
        self._session.close()

    def _add(
        self, source: Source, open_with: Callable[[Workspace], Reader], parents: Sequence[Relation] = ()
    ) -> Relation:
        workspace = Workspace(self._session, self.executor.primitives, source)
        workspace.watches += (watch for parent in parents for watch in parent.watches)
        self._workspaces.append(workspace)

        def add() -> _View:
            self._session.sensitive.update(source.sensitive_columns)
            with self._session.translated_errors():  # in full, since a login or a path fails here
                reader = open_with(workspace)
            return _View(workspace.name(reader.outline), reader, workspace)

        view = self._session.run(add)
        self._views[view.table.name] = view
        reader, watches = view.reader, tuple(workspace.watches)
        relation = Relation(reader.columns, view.table, workspace.case_sensitive, reader.is_partial, watches=watches)
        relation = replace(
            relation, in_database=workspace.in_database, columns_vary=lambda: self._session.run(reader.columns_vary)
        )
        if (unfiltered := reader.unfiltered) is None:
            return relation
        return replace(relation, has_rows_unfiltered=lambda: not self._session.run(unfiltered.isEmpty))

    def _watches(self, name: str) -> Sequence[Watch]:
        return self._views[name].workspace.watches if name in self._views else ()

    def _loaded(self, relation: Relation) -> Relation:
        names = self._views[relation.rows.name].loaded or ()
        return replace(relation, columns=tuple(each for each in relation.columns if each.sql_name in names))

    def _release(self, workspace: Workspace, how: Callable[[Workspace], None]) -> None:
        self._workspaces.remove(workspace)
        if self._session.spark is not None:
            with suppress(DataError):  # a Spark that has gone holds nothing
                self._session.run(lambda: how(workspace))
