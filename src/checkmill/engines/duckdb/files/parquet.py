"""Read a Parquet file where it lies."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlglot import exp

from checkmill.engines.duckdb.columns import describe
from checkmill.engines.duckdb.session import Session
from checkmill.engines.relation import Relation
from checkmill.errors import DataError
from checkmill.sources.entries import Schema
from checkmill.syntax.sql import cast, named, select, sql
from checkmill.syntax.types import WHOLE_BITS, ColumnType


def open_parquet(session: Session, path: Path, schema: Schema | None, case_sensitive: bool) -> Relation:
    pattern = glob.escape(str(path.absolute()))
    try:
        nodes = session.fetch(
            sql("select name, type, precision, num_children from parquet_schema($path)", path=pattern)
        )
        top = list(_top_level(iter(nodes[1:])))
        # Parquet's statistics leave out NaN, so without `can_have_nan` a filter would skip such rows.
        rows = exp.Table(this=sql("read_parquet($path, hive_partitioning = false, can_have_nan = true)", path=pattern))
        in_utc = {name for name, physical_type, _ in top if physical_type == "INT96"}
        columns, typed_rows = describe(session, rows, [name for name, _, _ in top], in_utc)
    except DataError as error:
        raise DataError(f"{path} is not a whole Parquet file: {error}") from error
    # DuckDB would read these as doubles.
    too_wide = {name for name, _, precision in top if precision > 38}
    columns = tuple(
        replace(each, type=ColumnType("other"), refusal="it holds decimals of more than 38 digits")
        if each.name in too_wide
        else each
        for each in columns
    )
    relation = Relation(columns, typed_rows, case_sensitive)
    return _with_schema(relation, schema, path) if schema else relation


def _top_level(nodes: Iterator[tuple[Any, ...]]) -> Iterator[tuple[str, str | None, int]]:
    """Each column's name, physical type and greatest decimal precision, from the schema's nodes, depth first."""
    for name, physical_type, precision, children in nodes:
        widest, below = precision or 0, children or 0
        while below:
            _, _, precision, children = next(nodes)
            widest, below = max(widest, precision or 0), below + (children or 0) - 1
        yield name, physical_type, widest


def _with_schema(relation: Relation, schema: Schema, path: Path) -> Relation:
    """The declared columns. A type may be widened; any other conversion could change values."""
    columns, outputs = [], []
    for number, declared in enumerate(schema.columns):
        try:
            found = relation.locate(declared.name)
        except DataError as error:
            raise DataError(f"{path} does not fit the schema '{schema.id}': {error}") from error
        if found.type != declared.type and not _widens(found.type, declared.type):
            raise DataError(
                f"{path} holds '{declared.name}' as {found.type}, but the schema '{schema.id}' says {declared.type}"
            )
        columns.append(replace(declared, identifier=f"c{number}"))
        outputs.append(
            named(found.value if found.type == declared.type else cast(found.value, declared.type), f"c{number}")
        )
    return replace(relation, columns=tuple(columns), rows=select(outputs, relation.rows))


def _widens(actual: ColumnType, declared: ColumnType) -> bool:
    if actual.kind in WHOLE_BITS and declared.kind in WHOLE_BITS:
        return WHOLE_BITS[actual.kind] <= WHOLE_BITS[declared.kind]
    if actual.kind == declared.kind == "decimal":
        return actual.scale <= declared.scale <= declared.precision - actual.precision + actual.scale
    return declared.kind == "double" and actual.kind in ("byte", "short", "integer", "float")
