"""A file source: one file, a folder or a glob."""

from collections.abc import Sequence
from dataclasses import dataclass

from checkmill.engines.duckdb.files.delimited import DelimitedTable
from checkmill.engines.duckdb.files.formats import Format
from checkmill.engines.duckdb.files.parquet import open_parquet
from checkmill.engines.duckdb.readers import QueryReader
from checkmill.engines.duckdb.workspace import Reader, Workspace
from checkmill.model import as_mapping
from checkmill.sources.delimited.entry import DelimitedSource
from checkmill.sources.entries import FileSource, Schema, SourceContext
from checkmill.sources.files.datafile import DataFile
from checkmill.sources.paths import readable_file
from checkmill.sources.records.entries import AvroSource, JsonSource
from checkmill.syntax.sql import Expr
from checkmill.syntax.types import Column


def open_files(workspace: Workspace, source: FileSource, context: SourceContext) -> Reader:
    path, schema = readable_file(source.path), context.schemas[source.schema_id] if source.schema_id else None
    if isinstance(source, DelimitedSource):
        return DelimitedTable(workspace, source, path, schema)
    if isinstance(source, JsonSource | AvroSource):
        files = [DataFile(str(path), path)]
        return _FileReader(_open_format(workspace, source, files, schema), files)
    workspace.warn_of_options(as_mapping(source.options))
    relation = open_parquet(workspace.session, path, schema, workspace.case_sensitive)
    return QueryReader(relation.columns, relation.rows)


@dataclass(frozen=True)
class _FileReader:
    format: Format
    files: Sequence[DataFile]
    is_partial = False

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.format.columns

    def read(self, wanted: Sequence[Column]) -> Expr:
        return self.format.read(self.files, wanted)


def _open_format(
    workspace: Workspace, source: JsonSource | AvroSource, files: Sequence[DataFile], schema: Schema | None
) -> Format:
    if isinstance(source, JsonSource):
        from checkmill.engines.duckdb.files.json import JsonFormat

        return JsonFormat(workspace, source, files, schema)
    from checkmill.engines.duckdb.files.avro import AvroFormat

    return AvroFormat(workspace, source, files, schema)
