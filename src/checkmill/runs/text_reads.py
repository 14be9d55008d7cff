"""Find the text columns that a condition takes for numbers or dates."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from checkmill.compute.relation import Relation
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.syntax.expressions import Condition
from checkmill.syntax.sql import Expr
from checkmill.syntax.types import STRING, ColumnType

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9:.]+)?")
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg)
_READ_NUMBERS = {"int", "long", "bigint", "float", "double", "decimal"}
_TAKE_NUMBERS = {"abs", "round", "floor", "ceil", "sign", "sqrt"}
_READ_DATES = {"date", "timestamp", "to_date", "to_timestamp"}
_GIVE_DATES = _READ_DATES | {"current_date", "current_timestamp", "now", "date_add", "date_sub", "add_months"}
_GIVE_DATES |= {"last_day", "make_date", "date_trunc", "trunc"}
_TAKE_DATES = {"last_day", "year", "quarter", "month", "day", "dayofmonth", "dayofweek", "dayofyear", "weekday"}
_TAKE_DATES |= {"weekofyear", "hour", "minute", "second", "datediff", "months_between", "date_trunc"}
_TAKE_A_DATE_FIRST = {"date_add", "date_sub", "add_months", "date_format", "trunc"}
_TIDY_TEXT = {"ltrim", "rtrim", "btrim", "replace", "regexp_replace", "translate"}
_TIDY_TEXT |= {"coalesce", "nvl", "ifnull", "nullif"}


@frozen
class TextRead:
    """A text column that a condition takes for a number or a date."""

    column: str
    is_date: bool
    conversion: str | None
    """Spark SQL that is null where the text cannot be read. None for a number that is read as metrics read it."""
    is_compared_as_text: bool = False
    """With a date in quotes. Other text then gives a wrong answer rather than null."""


def text_reads(conditions: Sequence[Condition], relation: Relation) -> list[TextRead]:
    columns = (each for condition in conditions for each in condition.tree.find_all(exp.Column))
    found = (_read_of(each, relation) for each in columns if _type_of(each, relation) == STRING)
    return list(dict.fromkeys(filter(None, found)))


def ordered_texts(condition: Condition, relation: Relation) -> Iterator[tuple[str, str]]:
    """The pairs of text columns that it compares by size, which is by value where both are numbers."""
    for each in condition.tree.find_all(exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between):
        first, *others = (operand.unnest() for operand in each.iter_expressions())
        for other in others:
            if all(isinstance(one, exp.Column) and _type_of(one, relation) == STRING for one in (first, other)):
                yield _name(first), _name(other)


def _read_of(column: exp.Column, relation: Relation) -> TextRead | None:
    node: Expr = column
    while node.parent and _only_tidies(node.parent, node):
        node = node.parent
    read, text = _use_of(node, _name(column), relation), node.sql("spark")
    if not read or node.unnest() is column:
        return read
    # What tidying makes null is meant to be.
    conversion = read.conversion or f"double({text})"
    return replace(read, conversion=f"nullif({text} is not null and {conversion} is null, true)")


def _only_tidies(parent: Expr, text: Expr) -> bool:
    if isinstance(parent, exp.Anonymous):
        return parent.name.lower() in _TIDY_TEXT and text is parent.expressions[0]
    return isinstance(parent, exp.Paren | exp.Trim) and text is parent.this


def _use_of(node: Expr, name: str, relation: Relation) -> TextRead | None:
    parent = node.parent
    as_number, as_date = TextRead(name, False, None), TextRead(name, True, f"timestamp({node.sql('spark')})")
    if isinstance(parent, exp.Cast):
        # try_cast says that such cells are expected.
        is_date = _is_date(parent, relation)
        is_meant = (is_date or _is_number(parent, relation)) and not parent.args.get("safe")
        return TextRead(name, is_date, parent.sql("spark")) if is_meant else None
    if isinstance(parent, exp.Anonymous):
        function, is_first = parent.name.lower(), node is parent.expressions[0]
        if is_first and function in _READ_DATES | _READ_NUMBERS:
            return TextRead(name, function in _READ_DATES, parent.sql("spark"))
        if function in _TAKE_DATES or (is_first and function in _TAKE_A_DATE_FIRST):
            return as_date
        return as_number if function in _TAKE_NUMBERS else None
    if not isinstance(parent, (*_COMPARISONS, *_ARITHMETIC)):
        return None
    others = [each for each in parent.iter_expressions() if each is not node]
    if any(_is_date(each, relation) or isinstance(each, exp.Interval) for each in others):
        return as_date
    if isinstance(parent, _ARITHMETIC) or any(_is_number(each, relation) for each in others):
        return as_number
    is_with_dates = all(each.is_string and _ISO_DATE.fullmatch(each.name) for each in others)
    return replace(as_date, is_compared_as_text=True) if is_with_dates else None


def _name(column: Expr) -> str:
    assert isinstance(column, exp.Column)
    return ".".join(part.name for part in column.parts)


def _type_of(column: exp.Column, relation: Relation) -> ColumnType:
    try:
        return relation.locate(_name(column)).type
    except DataError:  # a lambda's parameter, or a map's key
        return ColumnType("other")


def _is_number(node: Expr, relation: Relation) -> bool:
    if isinstance(node, exp.Cast):
        return node.to.is_type(*exp.DataType.NUMERIC_TYPES)
    if isinstance(node, exp.Anonymous):
        return node.name.lower() in _READ_NUMBERS | _TAKE_NUMBERS
    if isinstance(node, exp.Column):
        own = _type_of(node, relation)
        return own.is_exact or own.is_floating
    if isinstance(node, exp.Paren):
        return _is_number(node.this, relation)
    return isinstance(node, _ARITHMETIC) or node.is_number


def _is_date(node: Expr, relation: Relation) -> bool:
    if isinstance(node, exp.Cast):
        return node.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    if isinstance(node, exp.Anonymous):
        return node.name.lower() in _GIVE_DATES
    if isinstance(node, exp.Column):
        return _type_of(node, relation).is_temporal
    if isinstance(node, exp.Paren | exp.Add | exp.Sub):
        return _is_date(node.this, relation)
    return isinstance(node, exp.CurrentDate | exp.CurrentTimestamp)
