"""The types of columns in the words that users have for them, and what has changed between two sets of columns."""

import re
from collections import Counter
from collections.abc import Iterator

from checkmill.compute.relation import Located
from checkmill.frozen import frozen
from checkmill.history import SeenColumns
from checkmill.syntax.types import WHOLE_BITS, Column, ColumnType, parse_type
from checkmill.wording import did_you_mean

_KINDS = {
    **dict.fromkeys(("integer", "int"), (*WHOLE_BITS, "decimal")),
    "number": (*WHOLE_BITS, "decimal", "float", "double"),
    **dict.fromkeys(("text", "string", "varchar"), ("string",)),
    **dict.fromkeys(("boolean", "bool"), ("boolean",)),
    "date": ("date",),
    **dict.fromkeys(("timestamp", "datetime"), ("timestamp",)),
    **dict.fromkeys(("bigint", "long"), ("long",)),
    **dict.fromkeys(("smallint", "short"), ("short",)),
    **dict.fromkeys(("tinyint", "byte"), ("byte",)),
    "float": ("float", "double"),
    **dict.fromkeys(("decimal", "numeric"), ("decimal",)),
    **{kind: (kind,) for kind in ("double", "binary", "array", "map", "struct")},
}
"""By the name that users write: the kinds of column that it accepts."""


@frozen
class WantedType:
    name: str
    exactly: ColumnType | None = None

    @property
    def is_text(self) -> bool:
        return "string" in _KINDS.get(self.name, ())

    def accepts(self, column: Located) -> bool:
        if self.exactly:
            return column.type == self.exactly and not column.has_open_scale
        if self.name in ("integer", "int") and (column.type.scale or column.has_open_scale):
            return False
        return column.type.kind in _KINDS[self.name]


def parse_wanted_type(text: str) -> WantedType:
    name = text.strip().lower()
    if name in _KINDS:
        return WantedType(name)
    if re.fullmatch(r"(decimal|numeric)\s*\(\s*[0-9]{1,9}\s*,\s*[0-9]{1,9}\s*\)", name):
        exactly = parse_type(name.replace("numeric", "decimal"))
        return WantedType(str(exactly), exactly)
    usual = "integer, number, text, boolean, date or timestamp, or an exact type such as bigint or decimal(10, 2)"
    raise ValueError(f"'{text}' is not a type of column{did_you_mean(name, _KINDS) or f'; use {usual}'}")


def type_name(column: Column | Located) -> str:
    """The scale of a decimal that declares none is the reader's choice, and may follow the values."""
    return "decimal" if column.has_open_scale else str(column.type)


def column_changes(before: SeenColumns, now: SeenColumns) -> Iterator[str]:
    """Order does not count. A join may give two columns one name."""
    gone, new = Counter(before) - Counter(now), Counter(now) - Counter(before)
    old_types: dict[str, list[str]] = {}
    for name, kind in gone.elements():
        old_types.setdefault(name, []).append(kind)
    added, retyped = [], []
    for name, kind in new.elements():
        if old_types.get(name):
            retyped.append(f"{name} from {old_types[name].pop(0)} to {kind}")
        else:
            added.append(f"{name} ({kind})")
    removed = [f"{name} ({kind})" for name, kinds in old_types.items() for kind in kinds]
    for verb, changes in (("added", added), ("removed", removed), ("retyped", retyped)):
        if changes:
            yield f"{verb} {', '.join(changes)}"
