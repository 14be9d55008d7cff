"""Read a table source: its used columns, once, into a spool."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from checkmill.engines.duckdb.arrow import arrow_columns, empty_rows, spool
from checkmill.engines.duckdb.workspace import Reader, Workspace
from checkmill.errors import DataError
from checkmill.sources.entries import SourceContext
from checkmill.sources.tables.entries import DatabaseConnection, TableSource
from checkmill.sources.tables.options import KNOWN_OPTIONS
from checkmill.sources.tables.table import Table
from checkmill.syntax.sql import Expr
from checkmill.syntax.tls import about_tls, cannot_honour
from checkmill.syntax.types import Column


@dataclass(frozen=True)
class _TableReader:
    workspace: Workspace
    table: Table
    columns: tuple[Column, ...]
    is_partial: bool = False

    def read(self, wanted: Sequence[Column]) -> Expr:
        if not wanted:
            return empty_rows(self.table.count())
        places = [self.columns.index(each) for each in wanted]
        with closing(self.table.batches(places)) as batches:
            return spool(self.workspace, wanted, self.table.schema(places), batches)


def open_table(workspace: Workspace, source: TableSource, context: SourceContext) -> Reader:
    connection = context.connections[source.connection]
    assert isinstance(connection, DatabaseConnection)
    if names := about_tls(source.read_options.ignored):
        raise DataError(cannot_honour(names, "it belongs in the url or the parameters of the connection"))
    workspace.warn_of_options(source.read_options.ignored, KNOWN_OPTIONS)
    table = Table(source, connection, workspace.session.zone, workspace.new_path, workspace.notify)
    return _TableReader(workspace, table, arrow_columns(workspace, table.schema()))
