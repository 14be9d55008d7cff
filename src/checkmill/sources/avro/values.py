"""Decode Avro as it was written, and fit it to the columns that are asked for.

fastavro reads the bare encoding only. Its own resolution would round a long to a double, its logical types would round
decimals and fail past the year 9999, and it does not tell a union's branch.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import count
from typing import Any

import fastavro
import pyarrow as pa

from checkmill.errors import DataError
from checkmill.sources.avro.types import AvroField, AvroType
from checkmill.syntax.types import STRING, Column, ColumnType

_ARROW = {
    "void": pa.null(),
    "boolean": pa.bool_(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
}
# Avro's promotions, and those that files are merged by. Arrow refuses a value that would change.
_PROMOTIONS = {
    "integer": ("long", "float", "double", "decimal"),
    "long": ("float", "double", "decimal"),
    "float": ("double",),
    "string": ("binary",),
    "binary": ("string",),
}


def decoder(written: AvroType) -> Callable[[bytes], Any]:
    """The function raises `ValueError` unless the bytes are exactly one value."""
    schema = fastavro.parse_schema(_bare(written, count()))

    def decode(content: bytes) -> Any:
        stream = BytesIO(content)
        try:
            value = fastavro.schemaless_reader(stream, schema)
        except Exception as error:  # bytes that are not Avro cause many kinds
            raise ValueError("it does not decode") from error
        if stream.tell() != len(content):
            raise ValueError("bytes are left over after decoding")
        return value

    return decode


def _bare(of: AvroType, numbers: Iterator[int]) -> Any:
    def record(fields: dict[str, AvroType]) -> dict[str, Any]:
        listed = [{"name": name, "type": _bare(each, numbers)} for name, each in fields.items()]
        return {"type": "record", "name": f"t{next(numbers)}", "fields": listed}

    if of.kind == "union":  # a record of one field is encoded like the field, and so can label a branch
        labelled = len(of.branches) > 1
        return [
            record({str(number): each}) if labelled and each.kind != "null" else _bare(each, numbers)
            for number, each in enumerate(of.members)
        ]
    if of.kind == "record":
        return record({each.name: each.type for each in of.fields})
    if of.members:
        return {"type": of.kind, "items" if of.kind == "array" else "values": _bare(of.members[0], numbers)}
    if of.kind == "enum":
        return {"type": "enum", "name": f"t{next(numbers)}", "symbols": list(of.symbols)}
    return {"type": "fixed", "name": f"t{next(numbers)}", "size": of.size} if of.kind == "fixed" else of.kind


def arrow_type(of: ColumnType) -> pa.DataType:
    children = [arrow_type(each.type) for each in of.children]
    if of.kind == "struct":
        return pa.struct(zip((each.sql_name for each in of.children), children, strict=True))
    if children:
        return pa.list_(*children) if of.kind == "array" else pa.map_(*children)
    return pa.decimal128(of.precision, of.scale) if of.kind == "decimal" else _ARROW[of.kind]


def _can_become(actual: ColumnType, to: ColumnType) -> bool:
    if actual.kind == to.kind == "decimal":
        return actual.scale <= to.scale <= to.precision - actual.precision + actual.scale
    return not actual.children and (actual == to or to.kind in _PROMOTIONS.get(actual.kind, ()))


@dataclass(frozen=True)
class Resolution:
    """How decoded values become Arrow's."""

    type: pa.DataType
    change: Callable[[Any], Any] | None = None
    """For a value that is not null, where Arrow would not take it as it is."""

    def __call__(self, value: Any) -> Any:
        return self.change(value) if self.change and value is not None else value

    def array(self, values: Sequence[Any]) -> pa.Array:
        try:
            return pa.array(values, self.type)
        except (pa.ArrowException, OverflowError):  # Arrow's words quote the value
            raise ValueError("a value does not fit the type of its column") from None


@dataclass(frozen=True)
class SchemaResolver:
    """Avro's schema resolution, towards a column type. `reader` adds aliases and defaults, where there is one."""

    case_sensitive: bool
    path: tuple[str, ...] = ()

    def fit(self, written: AvroType, to: ColumnType, reader: AvroType | None = None) -> Resolution:
        """Raises `DataError` if the types do not agree."""
        if not written.branches:
            return Resolution(arrow_type(to))
        has_members = to.kind == "struct" and len((reader or written).branches) > 1
        if len(written.branches) > 1 or has_members:
            return self._union(written, to, reader, has_members)
        written, reader = written.branches[0], reader.branches[0] if reader and reader.branches else None
        if written.column_type.kind == "void":  # a record with no fields
            return Resolution(arrow_type(to), lambda _: None)
        if written.kind == "record" and to.kind == "struct":
            return self._record(written, to, reader)
        if not written.members or written.kind != to.kind:
            return self._plain(written, to)
        inner = self.fit(written.members[0], to.children[-1].type, reader.members[0] if reader else None)
        if to.kind == "array":
            return Resolution(pa.list_(inner.type), (lambda items: list(map(inner, items))) if inner.change else None)
        return Resolution(pa.map_(pa.string(), inner.type), lambda entries: [(k, inner(v)) for k, v in entries.items()])

    def find(self, written: AvroType, name: str, aliases: Sequence[str] = ()) -> AvroField | None:
        exact = [each for wanted in (name, *aliases) for each in written.fields if each.name == wanted]
        folded = [each for each in written.fields if not self.case_sensitive and each.name.lower() == name.lower()]
        return next(iter(exact or folded), None)

    def _plain(self, written: AvroType, to: ColumnType) -> Resolution:
        actual = written.column_type
        if not _can_become(actual, to):
            raise DataError(f"it holds '{'.'.join(self.path)}' as {actual}, which cannot be read as {to}")
        if written.logical == "decimal":
            as_text = to == STRING
            return Resolution(
                arrow_type(to), (lambda x: f"{written.decimal_of(x):f}") if as_text else written.decimal_of
            )
        if to.kind == "timestamp":
            unit = "ms" if written.logical.endswith("millis") else "us"
            return Resolution(pa.timestamp(unit, None if written.logical.startswith("local") else "UTC"))
        return Resolution(arrow_type(to))

    def _record(self, written: AvroType, to: ColumnType, reader: AvroType | None) -> Resolution:
        asked = {each.name: each for each in reader.fields} if reader else {}
        types, changes, defaults = [], [], {}
        for column in to.children:
            name, declared, inner = column.sql_name, asked.get(column.name), self._within(column)
            found = self.find(written, column.name, declared.aliases if declared else ())
            if found:
                fitting = inner.fit(found.type, column.type, declared.type if declared else None)
                changes += [(name, found.name, fitting)] if fitting.change or found.name != name else []
            elif declared:
                fitting = inner.fit(declared.type, column.type, declared.type)
                defaults[name] = fitting(inner._default(declared))
            else:
                fitting = Resolution(arrow_type(column.type))
                defaults |= {name: None} if name != column.name else {}
            types.append((name, fitting.type))

        def change(record: dict[str, Any]) -> dict[str, Any]:
            record.update([(name, fitting(record[key])) for name, key, fitting in changes], **defaults)
            return record

        return Resolution(pa.struct(types), change if changes or defaults else None)

    def _default(self, field: AvroField) -> Any:
        try:
            return field.type.value_of(field.default)
        except ValueError:
            raise DataError(f"it lacks '{'.'.join(self.path)}', for which the schema has no valid default") from None

    def _union(self, written: AvroType, to: ColumnType, reader: AvroType | None, has_members: bool) -> Resolution:
        members = written.members if written.kind == "union" else (written,)
        types, routes = {each.name: arrow_type(each.type) for each in to.children}, {}
        for number, branch in [(str(n), each) for n, each in enumerate(members) if each.kind != "null"]:
            name, fitting = self._member(branch, written, to, reader) if has_members else ("", self.fit(branch, to))
            routes[number], types[name] = (name, fitting), fitting.type

        def change(value: Any) -> Any:
            [(number, held)] = value.items() if len(routes) > 1 else [(next(iter(routes)), value)]
            name, fitting = routes[number]
            return {name: fitting(held)} if has_members else fitting(held)

        return Resolution(pa.struct(types.items()) if has_members else types[""], change)

    def _member(
        self, branch: AvroType, written: AvroType, to: ColumnType, reader: AvroType | None
    ) -> tuple[str, Resolution]:
        """The member that takes a branch: the same type, else one of its name, else the first that can."""
        options = list(zip(to.children, (reader or written).branches, strict=False))
        options.sort(key=lambda each: (each[1] != branch, (each[1].kind, each[1].name) != (branch.kind, branch.name)))
        for column, declared in options:
            try:
                return column.name, self._within(column).fit(branch, column.type, declared if reader else None)
            except DataError:
                continue
        raise DataError(f"it holds '{'.'.join(self.path)}' as {branch.column_type}, which is no member of {to}")

    def _within(self, column: Column) -> "SchemaResolver":
        return replace(self, path=(*self.path, column.name))
