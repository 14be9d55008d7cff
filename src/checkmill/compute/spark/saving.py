"""Write rows as files, from the executors."""

import posixpath
import re
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from checkmill.compute.relation import Relation
from checkmill.compute.spark.columns import as_type
from checkmill.compute.spark.connectors import connector, files_below, format_name
from checkmill.compute.spark.session import Frame, Session
from checkmill.entries.output import FileOutput, RowFile
from checkmill.errors import DataError
from checkmill.filesystems import FolderError, scheme_of
from checkmill.filesystems.hadoop import output_folder
from checkmill.secrets import masked_text
from checkmill.syntax.sql import Expr, cast, column, named, select
from checkmill.syntax.types import STRING, Column

_CLOCK = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
_MOMENTS = {"timestampFormat": f"{_CLOCK}XXX", "timestampNTZFormat": _CLOCK, "timeZone": "UTC"}
_TIMESTAMPS = "spark.sql.parquet.outputTimestampType"


def save(session: Session, relation: Relation, output: FileOutput) -> None:
    folder = session.resolve(output.path)
    _refuse_others(session, folder)
    rows = _frame(session, relation, output).repartition(session.settings.enablers.output_repartition)
    try:
        _write(session, rows, output, folder)
    except BaseException:
        with suppress(FolderError):  # Spark takes back its files, but not the folder that it made for them
            output_folder(folder, session.settings).remove_if_empty()
        raise


def write_file(session: Session, relation: Relation, file: RowFile) -> int:
    """Spark writes only folders. So one task writes a hidden one beside the file, and its part is renamed."""
    rows, parent, draft = _frame(session, relation, file), session.resolve(file.folder), f".{uuid4().hex}.tmp"
    # Over Spark Connect a path with no scheme is the client's, which the server would look for among its own.
    for_spark = f"file:{Path(parent).absolute()}" if session.is_remote and not scheme_of(parent) else parent
    folder, usual = output_folder(parent, session.settings), session.spark.conf.get(_TIMESTAMPS)
    session.spark.conf.set(_TIMESTAMPS, "TIMESTAMP_MICROS")  # INT96 does not say that it is an instant
    try:
        count = int(rows.count())
        _write(session, rows.coalesce(1), file, posixpath.join(for_spark, draft))
        parts = [name for name in folder.files(draft) if name.startswith("part-")]
        if len(parts) != 1 or not folder.rename(f"{draft}/{parts[0]}", file.name):
            raise DataError("what Spark wrote is not found here; choose a place that this process and Spark share")
        return count
    finally:
        with suppress(FolderError):
            for name in folder.files(draft):
                folder.delete(f"{draft}/{name}")
            output_folder(posixpath.join(parent, draft), session.settings).remove_if_empty()
        session.spark.conf.set(_TIMESTAMPS, usual)


def _frame(session: Session, relation: Relation, output: FileOutput) -> Frame:
    return session.frame(select([named(_value(each, output), each.name) for each in relation.columns], relation.rows))


def _write(session: Session, rows: Frame, output: FileOutput, folder: str) -> None:
    kind = output.extension
    options: dict[str, object] = {"json": {**_MOMENTS, "ignoreNullFields": False}}.get(kind, {})
    if kind == "csv":
        options = {"sep": output.delimiter, "quote": output.quote, "escape": output.escape, "header": output.header}
        # Spark would trim each value, and write a lone null as a blank line, which is no row to a reader.
        options |= {**_MOMENTS, "ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
        options |= {"emptyValue": output.quote * 2}
        options |= {"nullValue": output.quote * 2} if len(rows.columns) == 1 else {}
    if kind == "avro" and isinstance(output, RowFile):
        options = {"compression": "deflate"}  # which, unlike snappy, every reader has
    with connector(session, kind):
        rows.write.mode("overwrite").format(format_name(kind)).options(**options).save(folder)


def _refuse_others(session: Session, folder: str) -> None:
    """Spark empties the folder, which a rerun shares with the run before it."""
    own = re.compile(rf"/{re.escape(posixpath.basename(folder))}/part-[0-9]{{5}}[^/]*$")
    if other := next((each for each in files_below(session, folder) if not own.search(each)), None):
        name = masked_text(other.removeprefix("file:"))
        raise DataError(f"Spark would delete {name}, which is not a part file of an earlier run; move it elsewhere")


def _value(each: Column, output: FileOutput) -> Expr:
    value, is_bulky = column(each.sql_name), each.type.children or each.type.kind == "binary"
    if each.type.kind in ("void", "other") or (output.kind == "delimited" and is_bulky):
        return cast(value, STRING)
    # Only Spark reads the wall-clock times that it writes to ORC.
    if each.type.kind != "timestamp" or (isinstance(output, RowFile) and output.kind not in ("orc", "avro")):
        return value
    return as_type(value, each.type)  # a wall-clock time becomes an instant
