"""Arrays and maps."""

from checkmill.engines.duckdb.expressions.casts import convert
from checkmill.engines.duckdb.expressions.coercion import implicit, require_ordered, unified, wider
from checkmill.engines.duckdb.expressions.values import (
    BOOLEAN,
    INTEGER,
    VOID,
    Scope,
    Typed,
    array_of,
    unsupported,
)
from checkmill.errors import DataError
from checkmill.syntax.sql import Expr, call, sql
from checkmill.syntax.types import WHOLE_BITS


def array(scope: Scope, *items: Typed) -> Typed:
    alike = unified(scope, items)
    return Typed(call("list_value", *(item.value for item in alike)), array_of(alike[0].type))


def size(scope: Scope, container: Typed) -> Typed:
    """The size of null is -1 while ANSI mode is off."""
    if container.type.kind not in ("array", "map"):
        raise DataError(f"size() takes an array or a map, not {container.type}")
    count = call("len" if container.type.kind == "array" else "cardinality", container.value)
    return Typed(sql("cast(coalesce($count, -1) as int)", count=count), INTEGER)


def array_contains(scope: Scope, items: Typed, wanted: Typed) -> Typed:
    """Like IN, it is null if the value is not found and some element is null."""
    element = items.type.children[0].type
    if VOID in (element, wanted.type):
        raise DataError("array_contains() cannot take an untyped null")
    common = wider(element, wanted.type)
    require_ordered(common)
    alike = items.value
    if common != element:
        widen = scope.function(lambda item: convert(scope, Typed(item, element), common).value)
        alike = call("list_transform", alike, widen)

    def search(same: Expr) -> Expr:
        return scope.sql(
            """case when $wanted is null then null when list_contains($items, $wanted) then true
                when $known = $all then false end""",
            items=same,
            wanted=convert(scope, wanted, common).value,
            known=call("list_count", same),
            all=call("len", same),
        )

    return Typed(scope.let(alike, search), BOOLEAN)


def subscript(scope: Scope, container: Typed, key: Typed) -> Typed:
    """`container[key]`, which counts from 0."""
    if container.type.kind != "array":
        return _map_value(scope, container, key)
    if key.type.kind not in WHOLE_BITS:
        raise DataError(f"an array's index is a whole number, not {key.type}")
    index = convert(scope, key, INTEGER).value
    return _element(container, scope.sql("case when $i >= 0 then cast($i as bigint) + 1 end", i=index))


def element_at(scope: Scope, container: Typed, key: Typed) -> Typed:
    """Counts from 1, or from the end."""
    if container.type.kind != "array":
        return _map_value(scope, container, key)
    index = implicit(scope, key, "days")
    if index is None or index.constant == 0:
        raise DataError("element_at() takes an integer index, which starts at 1")
    return _element(container, index.value)


def _element(items: Typed, index: Expr) -> Typed:
    return Typed(call("list_extract", items.value, index), items.type.children[0].type)


def _map_value(scope: Scope, container: Typed, key: Typed) -> Typed:
    if container.type.kind != "map":
        raise DataError(f"only an array or a map has elements, and this is {container.type}")
    key_type, value_type = (child.type for child in container.type.children)
    require_ordered(key_type)
    widens = key.type.kind in WHOLE_BITS and key_type.kind in WHOLE_BITS and wider(key.type, key_type) == key_type
    if key.type != key_type and not widens:
        raise unsupported(f"a {key.type} key in a {container.type}", f"cast the key to {key_type}")
    return Typed(call("map_extract_value", container.value, convert(scope, key, key_type).value), value_type)
