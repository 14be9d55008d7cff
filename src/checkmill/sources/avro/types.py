"""Avro schemas, and the column types that Spark gives them."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from checkmill.sources.files.matching import told_apart
from checkmill.syntax.types import STRING, Column, ColumnType

_PRIMITIVES = {
    "null": "void",
    "boolean": "boolean",
    "int": "integer",
    "long": "long",
    "float": "float",
    "double": "double",
    "bytes": "binary",
    "string": "string",
}
_TIMESTAMPS = ("timestamp-millis", "timestamp-micros", "local-timestamp-millis", "local-timestamp-micros")
_BITS = {"int": 32, "long": 64}
_MOST_DIGITS = 38
NAMED = ("record", "error", "enum", "fixed")


@dataclass(frozen=True)
class AvroField:
    name: str
    type: "AvroType"
    aliases: tuple[str, ...] = ()
    default: Any = field(default=None, compare=False)
    """As it is written in the schema."""


@dataclass(frozen=True)
class AvroType:
    kind: str
    """Avro's own name for it, or `union`."""
    name: str = ""
    logical: str = ""
    """Only a logical type that changes the column's type."""
    fields: tuple[AvroField, ...] = ()
    members: tuple["AvroType", ...] = ()
    """A union's branches, an array's items or a map's values."""
    symbols: tuple[str, ...] = ()
    size: int = 0
    precision: int = 0
    scale: int = 0

    @property
    def branches(self) -> tuple["AvroType", ...]:
        """What a value may be if it is not null."""
        return tuple(each for each in (self.members if self.kind == "union" else (self,)) if each.kind != "null")

    @cached_property
    def column_type(self) -> ColumnType:
        if self.logical == "decimal":
            return ColumnType("decimal", self.precision, self.scale) if self.precision <= _MOST_DIGITS else STRING
        if self.logical:
            return ColumnType("date" if self.logical == "date" else "timestamp")
        if self.kind == "record":
            children = told_apart([Column(each.name, each.type.column_type) for each in self.fields])
            return ColumnType("struct", children=children) if children else ColumnType("void")
        if self.kind == "array":
            return ColumnType("array", children=(Column("element", self.members[0].column_type),))
        if self.kind == "map":
            return ColumnType("map", children=(Column("key", STRING), Column("value", self.members[0].column_type)))
        if self.kind == "union":
            return self._union_type()
        return ColumnType({"enum": "string", "fixed": "binary", **_PRIMITIVES}[self.kind])

    def as_record(self) -> "AvroType":
        """What is not a record stands in a column named `value`. Both are encoded alike."""
        is_record = [each.kind for each in self.branches] == ["record"] and self.column_type.children
        return self if is_record else AvroType("record", fields=(AvroField("value", self),))

    def value_of(self, default: Any) -> Any:
        """A default as it would be decoded, with each union's value in a mapping by branch. Raises `ValueError`."""
        kind = self.kind
        if kind == "union":
            for number, branch in enumerate(self.members):
                try:
                    value = branch.value_of(default)
                except ValueError:
                    continue
                return {str(number): value} if len(self.branches) > 1 and value is not None else value
        elif kind == "record" and isinstance(default, dict):
            return {each.name: each.type.value_of(default.get(each.name, each.default)) for each in self.fields}
        elif kind == "map" and isinstance(default, dict):
            return {key: self.members[0].value_of(value) for key, value in default.items()}
        elif kind == "array" and isinstance(default, list):
            return [self.members[0].value_of(item) for item in default]
        elif kind in ("bytes", "fixed") and isinstance(default, str) and self.size in (0, len(default)):
            return default.encode("latin-1")
        elif kind in ("float", "double") and (type(default) in (int, float) or default in ("NaN", "Infinity")):
            return float(default)
        elif (
            (kind in _BITS and type(default) is int and -(limit := 1 << (_BITS[kind] - 1)) <= default < limit)
            or (kind == "enum" and default in self.symbols)
            or (kind, type(default)) in (("null", type(None)), ("boolean", bool), ("string", str))
        ):
            return default
        raise ValueError(f"it is not of the type {kind}")

    def decimal_of(self, unscaled: bytes) -> Decimal:
        number = int.from_bytes(unscaled, signed=True)
        if abs(number) >= 10**self.precision:
            raise ValueError(f"a decimal has more than the {self.precision} digits of its type")
        return Decimal(f"{number}e-{self.scale}")

    def _union_type(self) -> ColumnType:
        types = [each.column_type for each in self.branches]
        if len(types) < 2:
            return types[0] if types else ColumnType("void")
        for narrow, wide in (("integer", "long"), ("float", "double")):
            if sorted(each.kind for each in types) == sorted((narrow, wide)):
                return ColumnType(wide)
        return ColumnType("struct", children=tuple(Column(f"member{n}", each) for n, each in enumerate(types)))


def parse_avro(schema: Any, *, validate_defaults: bool = False) -> AvroType:
    """Raises `ValueError` for a schema that is wrong, or has no equivalent in columns."""
    return _Parser(validate_defaults).parse(schema, "")


def full_name(name: str, namespace: str) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"


class _Parser:
    """That of fastavro refuses some invalid defaults, whether or not they are to be validated."""

    def __init__(self, validate_defaults: bool) -> None:
        self._validate_defaults = validate_defaults
        self._named: dict[str, AvroType | None] = {}

    def parse(self, schema: Any, namespace: str) -> AvroType:
        if isinstance(schema, str):
            return self._known(schema, namespace)
        if isinstance(schema, list):
            members = tuple(self.parse(each, namespace) for each in schema)
            if any(each.kind == "union" for each in members):
                raise ValueError("a union holds another union")
            return AvroType("union", members=members)
        kind = _part(schema, "type", str | list | dict)
        if kind in ("array", "map"):
            inner = _part(schema, "items" if kind == "array" else "values", str | list | dict)
            return AvroType(kind, members=(self.parse(inner, namespace),))
        return self._define(schema, namespace) if kind in NAMED else _annotated(self.parse(kind, namespace), schema)

    def _known(self, name: str, namespace: str) -> AvroType:
        if name in _PRIMITIVES:
            return AvroType(name)
        for candidate in (full_name(name, namespace), name):
            if found := self._named.get(candidate):
                return found
            if candidate in self._named:
                raise ValueError(f"the record {candidate} holds itself, which no column can")
        raise ValueError(f"the type '{name}' is not defined")

    def _define(self, schema: dict[str, Any], namespace: str) -> AvroType:
        name = full_name(_part(schema, "name", str), schema.get("namespace", namespace))
        if name in self._named:
            raise ValueError(f"the type {name} is defined twice")
        self._named[name] = None
        if schema["type"] == "enum":
            defined = AvroType("enum", name, symbols=tuple(map(str, _part(schema, "symbols", list))))
        elif schema["type"] == "fixed":
            defined = _annotated(AvroType("fixed", name, size=_part(schema, "size", int)), schema)
        else:
            fields = tuple(self._field(each, name.rpartition(".")[0]) for each in _part(schema, "fields", list))
            if len({each.name for each in fields}) < len(fields):
                raise ValueError(f"the record {name} has two fields of one name")
            defined = AvroType("record", name, fields=fields)
        self._named[name] = defined
        return defined

    def _field(self, schema: Any, namespace: str) -> AvroField:
        name, field_type = _part(schema, "name", str), self.parse(_part(schema, "type", str | list | dict), namespace)
        if self._validate_defaults and "default" in schema:
            try:
                field_type.value_of(schema["default"])
            except ValueError as error:
                raise ValueError(f"the default of the field '{name}' is invalid: {error}") from None
        aliases = tuple(map(str, _part(schema, "aliases", list))) if "aliases" in schema else ()
        return AvroField(name, field_type, aliases, schema.get("default"))


def _part(schema: Any, key: str, expected: Any) -> Any:
    if not isinstance(schema, dict) or not isinstance(schema.get(key), expected):
        owner = f"'{schema['name']}'" if isinstance(schema, dict) and "name" in schema else "a type or field"
        raise ValueError(f"{owner} has no valid '{key}'")
    return schema[key]


def _annotated(base: AvroType, schema: dict[str, Any]) -> AvroType:
    """Avro's rule is that a logical type which is unknown or invalid is ignored."""
    logical, precision, scale = schema.get("logicalType"), schema.get("precision"), schema.get("scale", 0)
    if (logical, base.kind) == ("date", "int") or (logical in _TIMESTAMPS and base.kind == "long"):
        return replace(base, logical=str(logical))
    is_decimal = logical == "decimal" and base.kind in ("bytes", "fixed")
    if is_decimal and isinstance(precision, int) and isinstance(scale, int) and 0 <= scale <= precision > 0:
        return replace(base, logical="decimal", precision=precision, scale=scale)
    return base
