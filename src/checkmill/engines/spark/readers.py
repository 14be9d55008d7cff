"""Which reader opens each kind of source."""

from pathlib import Path

from checkmill.engines.spark.columns import schema_text
from checkmill.engines.spark.connectors import load
from checkmill.engines.spark.files.reader import open_files
from checkmill.engines.spark.hive import declared_columns, open_hive
from checkmill.engines.spark.iceberg import open_iceberg
from checkmill.engines.spark.kafka import open_topics
from checkmill.engines.spark.pruning import narrowed
from checkmill.engines.spark.tables import open_table
from checkmill.engines.spark.workspace import Reader, Workspace
from checkmill.model import as_mapping
from checkmill.sources.entries import FileSource, Source, SourceContext
from checkmill.sources.iceberg.entries import IcebergSource
from checkmill.sources.kafka.entry import KafkaSource
from checkmill.sources.spark_only import CustomSource, HiveSource
from checkmill.sources.tables.entries import TableSource


def open_reader(workspace: Workspace, source: Source, context: SourceContext) -> Reader:
    workspace.session.hide(as_mapping(source.options))
    if isinstance(source, FileSource):
        return open_files(workspace, source, context)
    if isinstance(source, HiveSource):
        return open_hive(workspace, source, context)
    if isinstance(source, TableSource):
        return open_table(workspace, source, context)
    if isinstance(source, IcebergSource):
        return open_iceberg(workspace, source, context)
    if isinstance(source, KafkaSource):
        return open_topics(workspace, source, context)
    assert isinstance(source, CustomSource)
    return _open_custom(workspace, source, context)


def _open_custom(workspace: Workspace, source: CustomSource, context: SourceContext) -> Reader:
    session = workspace.session
    schema = schema_text(declared_columns(session, context.schemas[source.schema_id])) if source.schema_id else None
    path = source.path
    if path and ("/" in path or Path(path).exists()):  # for some formats it is a table's name
        path = session.resolve(path)
    frame = load(session, source.format, as_mapping(source.options), path, schema)
    rows, is_partial = narrowed(workspace, frame, context.filters, frame.columns)
    return workspace.reader(rows, is_partial=is_partial, is_volatile=source.format.lower() in ("jdbc", "kafka"))
