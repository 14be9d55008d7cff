"""The types of JSON values: declared by a schema, or inferred by Spark's rules from all that was seen."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from checkmill.secrets import MASK
from checkmill.sources.files.matching import told_apart
from checkmill.syntax.types import STRING, Column, ColumnType
from checkmill.wording import listing

MOST_KEYS, MOST_DEPTH = 2000, 30
MOST_NESTING = 500
"""Of arrays and objects in a record. Parsers walk them by recursion, and thousands would overflow the stack."""
TOO_DEEP = f"is nested more deeply than the limit of {MOST_NESTING} levels"
LONG_WHOLE = r"[:,\[]\s*-?[0-9]{16,}[\s,\]}]"
_LONG, _DOUBLE = ColumnType("long"), ColumnType("double")
_KINDS = {"UBIGINT": "whole", "BIGINT": "whole", "HUGEINT": "whole", "DOUBLE": "fraction", "JSON": "unknown"}

ITEMS, VALUES = 0, 1
JsonPath = tuple[str | int, ...]
"""Each step is a key, or stands for all of an array's `ITEMS` or a map's `VALUES`."""


def show_json_path(path: JsonPath) -> str:
    return "".join(f".{step}" if isinstance(step, str) else "[]" for step in path).removeprefix(".")


@dataclass(frozen=True)
class Slot:
    """A column, or a part of one, and where it is found in its parent."""

    column: Column
    keys: tuple[str, ...]
    """The spellings of its key. No object has two of them."""
    inner: tuple["Slot", ...] = ()
    """A struct's fields, an array's element or a map's value."""
    is_inferred: bool = False
    """If so, every value is known to fit."""

    @classmethod
    def declared(cls, column: Column) -> "Slot":
        children = column.type.children[-1:] if column.type.kind == "map" else column.type.children
        inner = tuple(map(cls.declared, children))
        return cls(column, (column.name,)).holding(inner) if inner else cls(column, (column.name,))

    @property
    def type(self) -> ColumnType:
        return self.column.type

    def holding(self, inner: Sequence["Slot"]) -> Self:
        columns = told_apart([each.column for each in inner])
        named = [replace(each, column=column) for each, column in zip(inner, columns, strict=True)]
        key = (Column("key", STRING),) if self.type.kind == "map" else ()
        column_type = replace(self.type, children=(*key, *columns))
        return replace(self, column=replace(self.column, type=column_type), inner=tuple(named))

    def walk(self, path: JsonPath = ()) -> Iterator[tuple[JsonPath, "Slot"]]:
        yield path, self
        for each in self.inner:
            steps: Sequence[str | int] = {"array": [ITEMS], "map": [VALUES]}.get(self.type.kind) or each.keys
            for step in steps:
                yield from each.walk((*path, step))


@dataclass
class Seen:
    """What the values at one place were."""

    kinds: set[str] = field(default_factory=set)
    fields: dict[str, "Seen"] = field(default_factory=dict)
    element: "Seen | None" = None
    twins: set[str] = field(default_factory=set)
    """In lower case, the keys that one object had in two spellings."""
    digits: int = 0
    """Of the longest whole number, if one is too large for a long."""
    outgrows_double: bool = False
    """Whether a double would change one of the whole numbers."""

    def add(self, structure: Any, depth: int = 0) -> None:
        """Take in what DuckDB's `json_structure` says of a value. Its `JSON` is `{}`, or a mix within an array."""
        if isinstance(structure, str):
            self.kinds.add(_KINDS.get(structure, structure))
        elif depth > MOST_DEPTH or len(self.fields) > MOST_KEYS:
            self.kinds.add("vast")
        elif isinstance(structure, list):
            self.kinds.add("array")
            self.element = self.element or Seen()
            self.element.add(structure[0], depth + 1)
        else:
            self.kinds.add("object")
            for key, value in structure.items():
                if key not in self.fields:
                    self.fields[key] = Seen()
                self.fields[key].add(value, depth + 1)
            if len(set(map(str.lower, structure))) < len(structure):
                self.twins.update(name for name, keys in spellings(list(structure)).items() if len(keys) > 1)

    @property
    def is_vast(self) -> bool:
        return "vast" in self.kinds or len(self.fields) > MOST_KEYS

    def walk(self, path: JsonPath = ()) -> Iterator[tuple[JsonPath, "Seen"]]:
        if not self.is_vast:
            yield path, self
            for key, each in self.fields.items():
                yield from each.walk((*path, key))
            yield from self.element.walk((*path, ITEMS)) if self.element else ()


def spellings(keys: Sequence[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for key in keys:
        found[key.lower()].append(key)
    return found


class Inference:
    def __init__(self, case_sensitive: bool, sensitive: Sequence[str], notify: Callable[[str], None]) -> None:
        self._case_sensitive, self._notify = case_sensitive, notify
        self._sensitive = {name.lower() for name in sensitive}

    def slot(self, seen: Sequence[Seen], keys: Sequence[str] = ("",), path: JsonPath = ()) -> Slot:
        """`seen` has the values of each spelling of the key."""
        kinds = {kind for each in seen for kind in each.kinds} - {"NULL"}
        kinds -= {"unknown"} if "object" in kinds else set()
        column_type, inner = STRING, []
        if any(each.is_vast for each in seen):
            self._as_text(path, f"has more than {MOST_KEYS:,} different keys or {MOST_DEPTH} levels")
        elif kinds == {"object"}:
            column_type, inner = ColumnType("struct"), self._fields(seen, path)
        elif kinds == {"array"}:
            elements = [each.element for each in seen if each.element]
            column_type, inner = ColumnType("array"), [self.slot(elements, ["element"], (*path, ITEMS))]
        elif kinds == {"BOOLEAN"}:
            column_type = ColumnType("boolean")
        elif kinds and kinds <= {"whole", "fraction"}:
            column_type = self._number(seen, "fraction" in kinds, path)
        elif len(kinds) > 1:
            self._as_text(path, "holds values of different types")
        slot = Slot(Column(keys[0], column_type), tuple(keys), is_inferred=True)
        return slot.holding(inner) if inner else slot

    def _fields(self, seen: Sequence[Seen], path: JsonPath) -> list[Slot]:
        slots = []
        for folded, keys in spellings(list({key: None for each in seen for key in each.fields})).items():
            apart = self._case_sensitive or any(folded in each.twins for each in seen)
            if len(keys) > 1 and not self._case_sensitive:
                outcome = "separate columns, since one object has both" if apart else "one column"
                names = listing(f"'{self._shown((*path, key))}'" for key in keys)
                self._notify(f"the keys {names} differ only in case, and are read as {outcome}")
            for group in [[key] for key in keys] if apart else [keys]:
                values = [each.fields[key] for each in seen for key in group if key in each.fields]
                slots.append(self.slot(values, group, (*path, group[0])))
        return sorted(slots, key=lambda slot: slot.column.name)

    def _number(self, seen: Sequence[Seen], has_fractions: bool, path: JsonPath) -> ColumnType:
        digits = max(each.digits for each in seen)
        if digits > 38 or (has_fractions and any(each.outgrows_double for each in seen)):
            self._as_text(path, "holds numbers that no one numeric type keeps exactly")
            return STRING
        return _DOUBLE if has_fractions else ColumnType("decimal", max(digits, 20), 0) if digits else _LONG

    def _as_text(self, path: JsonPath, why: str) -> None:
        self._notify(f"the key '{self._shown(path)}' {why}, and is read as text")

    def _shown(self, path: JsonPath) -> str:
        """The keys within a sensitive column are a part of its values."""
        above = (show_json_path(path[:length]) for length in range(1, len(path)))
        return next((f"{each}.{MASK}" for each in above if each.lower() in self._sensitive), show_json_path(path))
