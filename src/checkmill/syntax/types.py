"""Column types, named as job files name them."""

import re

from checkmill.frozen import frozen
from checkmill.wording import did_you_mean

WHOLE_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
_SIMPLE = ("string", "boolean", "date", "timestamp", *WHOLE_BITS, "float", "double")
_DECIMAL = re.compile(r"decimal\s*\(\s*([0-9]{1,9})\s*,\s*([0-9]{1,9})\s*\)")


@frozen
class ColumnType:
    kind: str
    """A name that `parse_type` takes, or `decimal`, `binary`, `array`, `map`, `struct`, `void` or `other`."""
    precision: int = 0
    scale: int = 0
    children: tuple["Column", ...] = ()
    """A struct's fields, an array's `element`, or a map's `key` and `value`."""

    @property
    def is_exact(self) -> bool:
        return self.kind in WHOLE_BITS or self.kind == "decimal"

    @property
    def is_floating(self) -> bool:
        return self.kind in ("float", "double")

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("date", "timestamp")

    def holds(self, kind: str) -> bool:
        """Whether it is of this kind, or has a part that is."""
        return self.kind == kind or any(child.type.holds(kind) for child in self.children)

    def __str__(self) -> str:
        if self.kind == "decimal":
            return f"decimal({self.precision}, {self.scale})"
        if self.kind == "struct":
            return f"struct<{', '.join(f'{child.name}: {child.type}' for child in self.children)}>"
        if self.children:
            return f"{self.kind}<{', '.join(str(child.type) for child in self.children)}>"
        return self.kind


@frozen
class Column:
    name: str
    type: ColumnType
    identifier: str = ""
    """The name in SQL, where an engine cannot use `name`: it is empty, or repeats another but for case."""
    refusal: str = ""
    """Why the engine cannot read the column's values faithfully, if so."""
    has_open_scale: bool = False
    """Whether it is a decimal whose owner declared no scale."""
    is_padded: bool = False
    """Whether it is text that its database fills up with spaces, which were taken off."""
    text_of: str | None = None
    """If set, users do not see this column. It has the text of the one with that SQL name, as its owner prints it."""

    @property
    def sql_name(self) -> str:
        return self.identifier or self.name


STRING = ColumnType("string")


def parse_type(text: str) -> ColumnType:
    name = text.strip().lower()
    name = {"int": "integer"}.get(name, name)
    if name in _SIMPLE:
        return ColumnType(name)
    if found := _DECIMAL.fullmatch(name):
        precision, scale = int(found[1]), int(found[2])
        if not 1 <= precision <= 38 or scale > precision:
            raise ValueError(f"'{text}' needs a precision from 1 to 38, and a scale no greater")
        return ColumnType("decimal", precision, scale)
    known = [*_SIMPLE, "decimal(p, s)"]
    raise ValueError(f"'{text}' is not one of the types {', '.join(known)}{did_you_mean(name, known)}")
