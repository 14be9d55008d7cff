"""Read JSON as the types of its slots, and tell which value does not fit."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from checkmill.compute.cells import only_if
from checkmill.compute.duckdb.columns import native_type
from checkmill.compute.nanoseconds import digits_cut
from checkmill.compute.primitives import Primitives
from checkmill.compute.scan import Scan
from checkmill.sources.files.conversions import Converter
from checkmill.sources.files.options import ReadOptions
from checkmill.sources.json.duckdb.texts import each_of, is_object, pointer
from checkmill.sources.json.types import ITEMS, VALUES, JsonPath, Slot, show_json_path, spellings
from checkmill.syntax.dates import ISO_TIMESTAMP
from checkmill.syntax.sql import Expr, call, identifier, literal, record, sql
from checkmill.syntax.types import STRING, ColumnType

_READ_FROM_JSON = ("struct", "array", "map", "timestamp")
_COSTLY = ("json_transform", "list_transform")


@dataclass(frozen=True)
class Typed:
    value: Expr
    bad_value: Expr | None = None
    """Null, or a place in `TypedReader.bad_values`. None if every value fits."""
    digits: Expr | None = None
    """Those that were cut off a timestamp."""


@dataclass(frozen=True)
class BadValue:
    """A place in the records, whose value is not of its type."""

    path: JsonPath
    type: ColumnType

    def __str__(self) -> str:
        what = f"the value of '{show_json_path(self.path)}'" if self.path else "the value"
        return f"{what} does not fit the type {self.type.kind if self.type.children else self.type}"


def first_of(values: Sequence[Expr | None]) -> Expr | None:
    given = [each for each in values if each is not None]
    return call("coalesce", *given) if len(given) > 1 else given[0] if given else None


class TypedReader:
    def __init__(self, options: ReadOptions, primitives: Primitives) -> None:
        self._options, self._primitives = options, primitives
        self.bad_values: list[BadValue] = []
        """What may be wrong with a record."""

    def whole(self, text: Expr, slot: Slot, scan: Scan) -> Typed:
        """`text` is valid JSON with no space before it, or null."""
        is_ready = _shape(slot) == "JSON"
        return self._read(text if is_ready else scan.share(_transform(text, _shape(slot))), slot, (), scan)

    def fields(self, text: Expr, slots: Sequence[Slot], scan: Scan, path: JsonPath = ()) -> list[Typed]:
        plain = {slot.keys[0]: _shape(slot) for slot in _with_plain_keys(slots)}
        places = {key: place for place, key in enumerate(plain, 1)}
        parsed = scan.share(_transform(text, plain)) if plain else None

        def raw(key: str, slot: Slot) -> Expr:
            if key in places:
                return call("struct_extract_at", parsed, places[key])
            return _transform(call("json_extract", text, pointer((key,))), _shape(slot))

        found = [scan.share(call("coalesce", *(raw(key, slot) for key in slot.keys))) for slot in slots]
        return [self._read(each, slot, (*path, slot.keys[0]), scan) for each, slot in zip(found, slots, strict=True)]

    def _read(self, raw: Expr, slot: Slot, path: JsonPath, scan: Scan) -> Typed:
        """`raw` is what `json_transform` gives for the slot's shape."""
        kind, inner = slot.type.kind, None
        if _is_native(slot):
            return Typed(raw)
        if kind == "struct":
            fields = self.fields(raw, slot.inner, scan, path)
            names = [identifier(each.column.sql_name) for each in slot.inner]
            pairs = [exp.PropertyEQ(this=name, expression=each.value) for name, each in zip(names, fields, strict=True)]
            value = only_if(is_object(raw), exp.Struct(expressions=pairs))
            inner = first_of([each.bad_value for each in fields])
        elif kind == "array":
            items = self._items(_transform(raw, [_shape(slot.inner[0])]), slot.inner[0], (*path, ITEMS), scan)
            value, inner = items.value, items.bad_value
        elif kind == "map":
            entries = scan.share(_transform(raw, "MAP(VARCHAR, JSON)"))
            values = each_of(call("map_values", entries), lambda item: _transform(item, _shape(slot.inner[0])), "entry")
            items = self._items(values, slot.inner[0], (*path, VALUES), scan)
            value, inner = call("map", call("map_keys", entries), items.value), items.bad_value
        else:
            value = self._scalar(raw, slot.type, scan)
        if slot.is_inferred:
            return Typed(value)
        value = scan.share(value)
        self.bad_values.append(BadValue(path, slot.type))
        failed = sql("$value is null and $raw is not null", value=value, raw=raw)
        bad_value = first_of([only_if(failed, literal(len(self.bad_values) - 1)), inner])
        digits = digits_cut(value, sql("cast($raw as text)", raw=raw)) if kind == "timestamp" else None
        return Typed(value, bad_value, digits)

    def _items(self, raw: Expr, slot: Slot, path: JsonPath, scan: Scan) -> Typed:
        if _is_native(slot):
            return Typed(raw)

        def read(item: Expr) -> Expr:
            bindings = _Bindings(item)
            typed = self._read(item, slot, path, bindings)
            return bindings.around(record([typed.value, typed.bad_value or exp.null()]))

        pairs = scan.share(each_of(raw, read, f"item{len(path)}"))
        values = each_of(pairs, lambda pair: call("struct_extract_at", pair, 1), "pair")
        bad_values = each_of(pairs, lambda pair: call("struct_extract_at", pair, 2), "pair")
        return Typed(values, None if slot.is_inferred else call("list_aggregate", bad_values, "min"))

    def _scalar(self, raw: Expr, to: ColumnType, scan: Scan) -> Expr:
        convert = Converter(self._options, self._primitives, scan)
        if to.kind == "binary":
            return call("try", call("from_base64", raw))
        if to.kind in ("void", "other"):
            return exp.Cast(this=exp.null(), to=native_type(to))
        if to.kind != "timestamp":
            return convert.declared(raw, to)
        moment = convert.declared(scan.share(_transform(raw, "VARCHAR")), to)
        if self._options.timestamp_format is not ISO_TIMESTAMP:
            return moment
        # Spark takes a whole number for seconds. More digits than these would be milliseconds, or worse.
        is_seconds = call("regexp_full_match", raw, "-?[0-9]{1,11}")
        seconds = call("to_timestamp", sql("try_cast(cast($raw as text) as bigint)", raw=raw))
        return call("coalesce", moment, only_if(is_seconds, seconds))


class _Bindings(Scan):
    """Within a lambda, a costly value is shared by making it the argument of another lambda."""

    def __init__(self, item: Expr) -> None:
        self._stem = item.name
        self._bound: list[tuple[Expr, str]] = []

    def share(self, value: Expr) -> Expr:
        if not any(each.name in _COSTLY for each in value.find_all(exp.Anonymous)):
            return value
        self._bound.append((value, f"{self._stem}_{len(self._bound)}"))
        return identifier(self._bound[-1][1])

    def around(self, body: Expr) -> Expr:
        for value, name in reversed(self._bound):
            function = exp.Lambda(this=body, expressions=[identifier(name)], colon=True)
            body = call("list_extract", call("list_transform", call("list_value", value), function), 1)
        return body


def _transform(text: Expr, shape: Any) -> Expr:
    return call("json_transform", text, json.dumps(shape))


def _with_plain_keys(slots: Sequence[Slot]) -> list[Slot]:
    """`json_transform` takes neither an empty key nor two that differ only in case."""
    by_folded = spellings([key for slot in slots for key in slot.keys])
    return [slot for slot in slots if slot.keys[0] and len(by_folded[slot.keys[0].lower()]) == 1]


def _is_native(slot: Slot) -> bool:
    """Whether DuckDB's own conversion will do. It rounds, and takes 1 for true, so it does only for values that fit."""
    if not slot.is_inferred:
        return slot.type == STRING
    return len(_with_plain_keys(slot.inner)) == len(slot.inner) and all(map(_is_native, slot.inner))


def _shape(slot: Slot) -> Any:
    if not _is_native(slot):
        return "JSON" if slot.type.kind in _READ_FROM_JSON else "VARCHAR"
    if slot.type.kind == "struct":
        return {each.keys[0]: _shape(each) for each in slot.inner}
    return [_shape(slot.inner[0])] if slot.inner else native_type(slot.type).sql("duckdb")
