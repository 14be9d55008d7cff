"""Build SQLGlot trees from fixed templates. Values enter as nodes, never as SQL text.

Nodes are shared between trees and never changed; generating SQL copies the tree first.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import sqlglot
from sqlglot import exp

from checkmill.syntax.types import ColumnType

Expr: TypeAlias = exp.Expr
Value: TypeAlias = Expr | str | bool | int | None

_OPERATORS = (exp.Binary, exp.Unary, exp.Predicate, exp.Bracket)
_SQL_TYPES = {"string": "text", "byte": "tinyint", "short": "smallint", "long": "bigint"}
_KINDS = {sql_type.upper(): kind for kind, sql_type in _SQL_TYPES.items()} | {"INT": "integer"}


def sql(template: str, /, **values: Value | Sequence[Value]) -> Expr:
    """Fill the `$name` holes of a template in DuckDB's syntax. A list fills an argument list."""
    filled: Expr = _fill(_parsed(template), values, in_operator=False)
    return filled


def literal(value: Value) -> Expr:
    return value if isinstance(value, Expr) else exp.convert(value)


def call(function: str, *arguments: Value) -> Expr:
    """A call that SQLGlot writes exactly as given, for one engine. SQL for any executor is a template of `sql`."""
    return exp.Anonymous(this=function, expressions=[literal(argument) for argument in arguments])


def column(name: str) -> Expr:
    return exp.Column(this=identifier(name))


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def named(value: Expr, name: str) -> Expr:
    return exp.Alias(this=value, alias=identifier(name))


def cast(value: Value, to: ColumnType, *, or_null: bool = False) -> Expr:
    """A cast to a text, boolean, numeric or date type."""
    return (exp.TryCast if or_null else exp.Cast)(this=literal(value), to=_data_type(to))


def cast_type(node: Expr) -> ColumnType:
    """The type that a cast is to."""
    name = node.args["to"].this.name
    precision, scale = [int(each.name) for each in node.args["to"].expressions] or (0, 0)
    return ColumnType(_KINDS.get(name, name.lower()), precision, scale)


def extracted(text: Expr, regex: str, group: int) -> Expr:
    """The group of the first match, or else the empty text. The regex must mean the same in every syntax."""
    return exp.RegexpExtract(this=text, expression=literal(regex), group=literal(group))


def record(values: Sequence[Expr]) -> Expr:
    """A struct of the values."""
    fields = [exp.PropertyEQ(this=identifier(f"f{n}"), expression=value) for n, value in enumerate(values)]
    return exp.Struct(expressions=fields)


def negation(condition: Expr) -> Expr:
    return sql("not $condition", condition=condition)


def all_of(conditions: Sequence[Expr]) -> Expr:
    return _balanced(exp.And, conditions) if conditions else exp.true()


def any_of(conditions: Sequence[Expr]) -> Expr:
    return _balanced(exp.Or, conditions) if conditions else exp.false()


def select(outputs: Sequence[Expr], rows: Expr, where: Expr | None = None) -> exp.Select:
    """Select from a table or from another query."""
    source = subquery(rows) if isinstance(rows, exp.Select) else rows
    condition = exp.Where(this=where) if where else None
    return exp.Select(expressions=list(outputs), from_=exp.From(this=source), where=condition)


def subquery(query: Expr) -> Expr:
    """Most databases require an alias."""
    return exp.Subquery(this=query, alias=exp.TableAlias(this=identifier("_rows")))


def grouped(query: exp.Select, by: Sequence[Expr]) -> exp.Select:
    if by:
        query.set("group", exp.Group(expressions=list(by)))
    return query


def limited(query: exp.Select, count: int) -> exp.Select:
    query.set("limit", exp.Limit(expression=literal(count)))
    return query


def to_parquet(query: Expr, path: object, *options: str) -> Expr:
    """DuckDB's statement that writes a query's rows to a file. The options are fixed SQL."""
    copy = sql(f"copy placeholder to $path ({', '.join(['format parquet', *options])})", path=str(path))
    copy.set("this", exp.Subquery(this=query))
    return copy


def over(function: Expr, partition: Sequence[Expr], order: Sequence[Expr] = ()) -> Expr:
    """A window function."""
    ordering = exp.Order(expressions=list(order)) if order else None
    return exp.Window(this=function, partition_by=list(partition), order=ordering, over="OVER")


@cache
def _parsed(template: str) -> Expr:
    return sqlglot.parse_one(template, read="duckdb")


@cache
def _data_type(column_type: ColumnType) -> exp.DataType:
    return exp.DataType.build(_SQL_TYPES.get(column_type.kind, str(column_type)))


def _fill(node: Any, values: dict[str, Any], in_operator: bool) -> Any:
    if isinstance(node, exp.Placeholder):
        value = values[node.name]
        if isinstance(value, list | tuple):
            return [literal(item) for item in value]
        return _operand(literal(value)) if in_operator else literal(value)
    if isinstance(node, Expr):
        inside = isinstance(node, _OPERATORS) and not isinstance(node, exp.Paren)
        return type(node)(**{key: _fill(child, values, inside) for key, child in node.args.items()})
    if isinstance(node, list):
        filled = [_fill(child, values, in_operator) for child in node]
        return [item for child in filled for item in (child if isinstance(child, list) else [child])]
    return node


def _operand(value: Expr) -> Expr:
    needs_parentheses = isinstance(value, _OPERATORS) and not isinstance(value, exp.Paren | exp.Dot)
    return exp.Paren(this=value) if needs_parentheses else value


def _balanced(operator: type[exp.And | exp.Or], operands: Sequence[Expr]) -> Expr:
    # A chain of a thousand operands would pass the engines' limits on depth.
    if len(operands) == 1:
        return operands[0]
    middle = len(operands) // 2
    left, right = _balanced(operator, operands[:middle]), _balanced(operator, operands[middle:])
    return operator(this=_operand(left), expression=_operand(right))
