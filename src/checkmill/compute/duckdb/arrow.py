"""Rows that come as Arrow batches, spooled to disk so that they are read once and may outgrow memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa
from pyarrow import parquet
from sqlglot import exp

from checkmill.background import raise_if_cancelled
from checkmill.compute.duckdb.columns import describe
from checkmill.compute.duckdb.workspace import Workspace, rows_in
from checkmill.errors import DataError
from checkmill.syntax.sql import Expr, call, column, named, select
from checkmill.syntax.types import Column

_PLAIN = {"compression": "none", "use_dictionary": False, "write_statistics": False, "store_decimal_as_integer": True}


def arrow_columns(workspace: Workspace, schema: pa.Schema) -> tuple[Column, ...]:
    """The columns that batches of this schema will have."""
    return _spooled(workspace, schema, ())[0]


def spool(workspace: Workspace, wanted: Iterable[Column], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Expr:
    """The batches hold the wanted columns, in order. If none is wanted they hold any one, so that rows are counted."""
    columns, rows = _spooled(workspace, schema, batches)
    outputs = [named(column(held.sql_name), each.sql_name) for held, each in zip(columns, wanted, strict=False)]
    return select(outputs, rows) if outputs else rows


def empty_rows(count: int) -> Expr:
    """For a source of which no column is wanted, and which can count its own rows."""
    return exp.Table(this=call("range", count))


def _spooled(
    workspace: Workspace, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> tuple[tuple[Column, ...], Expr]:
    with writing():
        path = workspace.new_path(".parquet")
        file = parquet.ParquetWriter(path, schema, **_PLAIN)
    try:
        for batch in batches:  # its own errors are its caller's to explain
            raise_if_cancelled()
            with writing():
                file.write_batch(batch)
        with writing():
            file.close()
    except BaseException:
        with suppress(OSError, pa.ArrowException):
            file.close()
        path.unlink(missing_ok=True)  # other sources need the room
        raise
    return describe(workspace.session, rows_in(path), schema.names)


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"its rows cannot be kept on disk ({error}); make room, or set engine.tempDirectory") from error
