"""A file source: one file, a folder or a glob."""

from checkmill.engines.duckdb.files.delimited import DelimitedTable
from checkmill.engines.duckdb.files.parquet import open_parquet
from checkmill.engines.duckdb.readers import QueryReader
from checkmill.engines.duckdb.workspace import Reader, Workspace
from checkmill.model import as_mapping
from checkmill.sources.delimited.entry import DelimitedSource
from checkmill.sources.entries import FileSource, SourceContext
from checkmill.sources.paths import readable_file


def open_files(workspace: Workspace, source: FileSource, context: SourceContext) -> Reader:
    path, schema = readable_file(source.path), context.schemas[source.schema_id] if source.schema_id else None
    if isinstance(source, DelimitedSource):
        return DelimitedTable(workspace, source, path, schema)
    workspace.warn_of_options(as_mapping(source.options))
    relation = open_parquet(workspace.session, path, schema, workspace.case_sensitive)
    return QueryReader(relation.columns, relation.rows)
