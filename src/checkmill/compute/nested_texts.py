"""Text that tells arrays, structs and maps apart. Spark's own prints both ["a, b"] and ["a", "b"] as `[a, b]`."""

from collections.abc import Callable
from functools import partial, reduce

from sqlglot import exp

from checkmill.compute.cells import Cell, only_if, present
from checkmill.compute.primitives import Primitives
from checkmill.syntax.sql import Expr, call, identifier, literal, sql
from checkmill.syntax.types import STRING, ColumnType

_IN_QUOTES = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*{quote}" for quote in "\"'")
_NULLS = ("NULL", "null", "None")


def as_json(primitives: Primitives, value: Expr, of: ColumnType, depth: int = 0) -> Expr:
    """For an engine. Fields and keys are sorted, and a struct's nulls are left out, so a struct may equal a map."""
    if not of.children:
        text = primitives.text(value, of)
        if of.is_floating or of.scale:
            return _without_zeros(text)
        return text if of.is_exact or of.kind == "boolean" else _quoted(text)
    inner = partial(as_json, primitives, depth=depth + 1)
    if of.kind == "array":
        return _listed(value, lambda item: inner(item, of.children[0].type), depth)
    if of.kind == "struct":
        fields = (
            _joined(_quoted(literal(each.name.lower())), ":", inner(_field(value, each.sql_name), each.type))
            for each in of.children
        )
        members: Expr = exp.Array(expressions=list(fields))
    else:
        key, own = of.children

        def member(entry: Expr) -> Expr:
            texts = inner(_field(entry, key.name), key.type), _or_null(inner(_field(entry, own.name), own.type))
            return _joined(texts[0], ":", texts[1])

        members = _each(call("map_entries", value), member, depth)
    return only_if(present(value), _enclosed("{}", call("array_sort", members)))


def items_text(cell: Cell, item_type: ColumnType, read: Callable[[Cell], Expr]) -> Expr:
    """Of an array of plain values, or of text that lists them as PostgreSQL, DuckDB, Python or JSON does.

    `read` gives one spelling for an item that is not of type string. Text that is no list stays as it is.
    """

    def spelt(item: Expr, of: ColumnType) -> Expr:
        return _quoted(item) if item_type == STRING else read(Cell(item, of, cell.primitives, lambda value: value))

    def spelt_from_text(item: Expr) -> Expr:
        inside = sql("substring($item, 2, length($item) - 2)", item=item)
        if item_type == STRING:
            in_double, in_single = item, _joined('"', _replaced(inside, ("\\'", "'"), ('"', '\\"')), '"')
            template = "case substring($item, 1, 1) when '\"' then $double when '''' then $single else $bare end"
            text = sql(template, item=item, double=in_double, single=in_single, bare=_quoted(item))
        else:
            template = "case when substring($item, 1, 1) in ('\"', '''') then $inside else $item end"
            text = spelt(sql(template, item=item, inside=inside), STRING)
        return only_if(sql("$item not in ($nulls)", item=item, nulls=_NULLS), text)

    if cell.type != STRING:
        return _listed(cell.value, lambda item: spelt(item, item_type))
    # NumPy puts no commas between numbers.
    bare = r"[^,\s]+" if item_type.is_exact or item_type.is_floating else r"[^,\s][^,]*"
    inside = sql("substring($text, 2, length($text) - 2)", text=cell.value)
    items = call("regexp_extract_all", inside, f"(?s){_IN_QUOTES}|{bare}", 0)
    template = "case when $text like '[%]' or $text like '{%}' then $listed else $text end"
    return sql(template, text=cell.value, listed=_listed(items, spelt_from_text))


def _listed(array: Expr, text: Callable[[Expr], Expr], depth: int = 0) -> Expr:
    return only_if(present(array), _enclosed("[]", _each(array, lambda item: _or_null(text(item)), depth)))


def _each(array: Expr, change: Callable[[Expr], Expr], depth: int) -> Expr:
    item = identifier(f"nested item {depth}")
    return exp.Transform(this=array, expression=exp.Lambda(this=change(item), expressions=[item], colon=True))


def _enclosed(brackets: str, texts: Expr) -> Expr:
    """Nulls among the texts are left out."""
    inside = sql("coalesce($texts, '')", texts=exp.ArrayToString(this=texts, expression=literal(",")))
    return _joined(brackets[0], inside, brackets[1])


def _field(struct: Expr, name: str) -> Expr:
    return exp.Dot(this=exp.Paren(this=struct), expression=identifier(name))


def _without_zeros(number: Expr) -> Expr:
    """So that 1.50 and 1.0 are the 1.5 and the 1 of any other type."""
    template = """case when $text like '%.%' and not $text like '%E%'
        then trim(trailing '.' from trim(trailing '0' from $text)) else $text end"""
    return sql(template, text=number)


def _quoted(text: Expr) -> Expr:
    return _joined('"', _replaced(text, ("\\", "\\\\"), ('"', '\\"')), '"')


def _replaced(text: Expr, *changes: tuple[str, str]) -> Expr:
    return reduce(lambda each, change: call("replace", each, *change), changes, text)


def _or_null(text: Expr) -> Expr:
    return sql("coalesce($text, 'null')", text=text)


def _joined(first: Expr | str, second: Expr | str, third: Expr | str) -> Expr:
    """Null if any is."""
    return sql("$a || $b || $c", a=first, b=second, c=third)
