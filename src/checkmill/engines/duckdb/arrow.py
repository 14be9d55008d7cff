"""Rows that come as Arrow batches, spooled to disk so that they are read once and may outgrow memory."""

import glob
from collections.abc import Iterable

import pyarrow as pa
from pyarrow import parquet
from sqlglot import exp

from checkmill.engines.duckdb.columns import describe
from checkmill.engines.duckdb.workspace import Workspace
from checkmill.syntax.sql import Expr, column, named, select, sql
from checkmill.syntax.types import Column


def arrow_columns(workspace: Workspace, schema: pa.Schema) -> tuple[Column, ...]:
    """The columns that batches of this schema will have."""
    return _spooled(workspace, schema, ())[0]


def spool(workspace: Workspace, wanted: Iterable[Column], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Expr:
    """The batches hold the wanted columns, in order. If none is wanted they hold any one, so that rows are counted."""
    columns, rows = _spooled(workspace, schema, batches)
    outputs = [named(column(held.sql_name), each.sql_name) for held, each in zip(columns, wanted, strict=False)]
    return select(outputs, rows) if outputs else rows


def _spooled(
    workspace: Workspace, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> tuple[tuple[Column, ...], Expr]:
    path = workspace.new_path(".parquet")
    with parquet.ParquetWriter(path, schema, compression="none", use_dictionary=False, write_statistics=False) as file:
        for batch in batches:
            file.write_batch(batch)
    rows = sql("read_parquet($path, hive_partitioning = false, can_have_nan = true)", path=glob.escape(str(path)))
    return describe(workspace.session, exp.Table(this=rows), schema.names)
