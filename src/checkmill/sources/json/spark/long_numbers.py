"""Spark infers a double for whole numbers beside fractions, or of over 38 digits, even where that would round them."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace

from sqlglot import exp

from checkmill.compute.scan import Scan
from checkmill.compute.spark.dialect import spark_sql
from checkmill.compute.spark.workspace import Workspace
from checkmill.sources.json.spark.values import as_texts, field_of, parsed_as
from checkmill.sources.json.types import ITEMS, LONG_WHOLE, JsonPath, show_json_path
from checkmill.syntax.sql import Expr, call, column
from checkmill.syntax.types import STRING, Column, ColumnType

_IS_ROUNDED = """
$text rlike '^-?[0-9]{16,}$$' and not coalesce(
    bigint(double($text)) = nullif(bigint($text), 9223372036854775807),
    cast(double($text) as decimal(38)) = cast($text as decimal(38)),
    false)
"""


def kept_exact(workspace: Workspace, columns: Sequence[Column], records: Iterable[Expr]) -> tuple[Column, ...]:
    """The columns, with text in place of each such double. Each of `records` has the column `text`."""
    whole = ColumnType("struct", children=tuple(columns))
    paths, rounded = list(_doubles(whole, ())), set[JsonPath]()
    for each in records if paths else ():
        scan = Scan(each, ())
        parsed = scan.share(parsed_as(column("text"), [as_texts(own) for own in columns]))
        tests = [call("bool_or", _is_rounded(parsed, path)) for path in paths]
        (found,) = workspace.session.fetch(scan.select(tests, call("rlike", column("text"), LONG_WHOLE)))
        rounded.update(path for path, answer in zip(paths, found, strict=True) if answer)
    for key in (show_json_path(path) for path in paths if path in rounded):
        workspace.notify(f"the key '{key}' holds numbers that no one numeric type keeps exactly, and is read as text")
    return _with_text(whole, (), rounded).children


def _parts(of: ColumnType, path: JsonPath) -> Iterator[tuple[Column, JsonPath]]:
    return ((each, (*path, ITEMS if of.kind == "array" else each.name)) for each in of.children)


def _doubles(of: ColumnType, path: JsonPath) -> Iterator[JsonPath]:
    if of.is_floating:
        yield path
    for each, own in _parts(of, path):
        yield from _doubles(each.type, own)


def _with_text(of: ColumnType, path: JsonPath, rounded: Set[JsonPath]) -> ColumnType:
    children = tuple(replace(each, type=_with_text(each.type, own, rounded)) for each, own in _parts(of, path))
    return STRING if path in rounded else replace(of, children=children)


def _is_rounded(value: Expr, path: JsonPath) -> Expr:
    if not path:
        return spark_sql(_IS_ROUNDED, text=value)
    if isinstance(path[0], str):
        return _is_rounded(field_of(value, path[0]), path[1:])
    item = exp.Var(this=f"item{len(path)}")
    return spark_sql("exists($items, $item -> $test)", items=value, item=item, test=_is_rounded(item, path[1:]))
