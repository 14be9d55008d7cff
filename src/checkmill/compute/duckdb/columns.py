"""DuckDB's column types as Spark would name them."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from checkmill.compute.duckdb.failures import translated_errors
from checkmill.compute.duckdb.session import Session
from checkmill.syntax.sql import Expr, cast, column, identifier, named, select
from checkmill.syntax.types import STRING, Column, ColumnType

_SAME = {
    "varchar": "string",
    "boolean": "boolean",
    "tinyint": "byte",
    "smallint": "short",
    "integer": "integer",
    "bigint": "long",
    "float": "float",
    "double": "double",
    "date": "date",
    "blob": "binary",
    "null": "void",
}
_CONVERTED = {
    "utinyint": ColumnType("short"),
    "usmallint": ColumnType("integer"),
    "uinteger": ColumnType("long"),
    "ubigint": ColumnType("decimal", 20, 0),
    "hugeint": ColumnType("decimal", 38, 0),
    "enum": STRING,
    "uuid": STRING,
}


def describe(session: Session, rows: Expr, names: Sequence[str]) -> tuple[tuple[Column, ...], Expr]:
    """The columns of `rows`, and rows whose values are of those types, though timestamps keep their nanoseconds.

    `names` are the columns' own names, some of which DuckDB changes.
    """
    with translated_errors():
        described = session.connection.sql(session.render(select([exp.Star()], rows)))
        sql_names, types = described.columns, described.types
    columns, replaced = [], []
    for name, sql_name, native in zip(names, sql_names, types, strict=False):
        columns.append(Column(name, _column_type(native), sql_name))
        if native.id in _CONVERTED:
            replaced.append(named(cast(column(sql_name), _CONVERTED[native.id]), sql_name))
        elif str(native) == "JSON":  # which would take any text that it meets for JSON too
            replaced.append(named(cast(column(sql_name), STRING), sql_name))
    return tuple(columns), select([exp.Star(replace=replaced)], rows) if replaced else rows


def native_type(column_type: ColumnType) -> exp.DataType:
    """One of DuckDB's types that `describe` would call this."""
    children = [native_type(child.type) for child in column_type.children]
    if column_type.kind == "struct":
        names = [identifier(child.sql_name) for child in column_type.children]
        fields = [exp.ColumnDef(this=name, kind=child) for name, child in zip(names, children, strict=True)]
        return exp.DataType(this=exp.DType.STRUCT, expressions=fields, nested=True)
    if children:
        return exp.DataType(this=exp.DType[column_type.kind.upper()], expressions=children, nested=True)
    names_here = {"void": "integer", "other": "text", "timestamp": "timestamptz"}
    native = {spark: own for own, spark in _SAME.items()} | names_here
    return exp.DataType.build(native.get(column_type.kind, str(column_type)), dialect="duckdb")


def _column_type(native: Any) -> ColumnType:
    kind = native.id.strip('"')
    if kind in _CONVERTED:
        return _CONVERTED[kind]
    if kind.startswith("timestamp"):
        return ColumnType("timestamp")
    if kind == "decimal":
        return ColumnType("decimal", **dict(native.children))
    if kind in ("list", "array"):
        return ColumnType("array", children=(Column("element", _column_type(native.children[0][1])),))
    if kind in ("struct", "map"):
        names = [name.lower() for name, _ in native.children]
        fields = [
            Column(name, _column_type(child))
            if names.count(name.lower()) == 1
            else Column(name, _column_type(child), refusal="its struct has a field whose name differs only in case")
            for name, child in native.children
        ]
        return ColumnType(kind, children=tuple(fields))
    return ColumnType(_SAME.get(kind, "other"))


def as_type(value: Expr, column_type: ColumnType) -> Expr:
    return exp.Cast(this=value, to=native_type(column_type))


def stacked(queries: Sequence[Expr]) -> Expr:
    """The rows of each in turn. A chain of a thousand would pass the limits on depth."""
    if len(queries) == 1:
        return queries[0]
    middle = len(queries) // 2
    union = exp.Union(this=stacked(queries[:middle]), expression=stacked(queries[middle:]), distinct=False)
    return select([exp.Star()], exp.Subquery(this=union))
