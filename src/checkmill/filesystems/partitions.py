"""Folders such as `day=2026-01-31`, and the types that Spark gives their columns."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from urllib.parse import unquote

from checkmill.errors import DataError
from checkmill.secrets import MASK
from checkmill.syntax.types import STRING, WHOLE_BITS, Column, ColumnType
from checkmill.wording import listing

Partition = tuple[tuple[str, str | None], ...]
"""The name and value in each partition folder above a file, outermost first."""

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "")
_WHOLE = re.compile(r"[+-]?0*([0-9]+)")
_DOUBLE = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9])?)?")
_DIGITS = {"integer": 10, "long": 20}


def partition_of(name: str) -> Partition:
    """`name` is a file's, relative to the source's folder."""
    pairs = (folder.partition("=") for folder in name.split("/")[:-1])
    return tuple(
        (_unescaped(key), None if value in _NULLS else _unescaped(value)) for key, sign, value in pairs if key and sign
    )


def masked_folders(message: str, sensitive: Iterable[str]) -> str:
    """Without the values that its paths give these columns."""
    hidden = {name.lower() for name in sensitive}

    def mask(folder: re.Match[str]) -> str:
        return f"{folder[1]}={MASK}" if _unescaped(folder[1]).lower() in hidden else folder[0]

    return re.sub(r"(?<![^/])([^/=]+)=[^/]*", mask, message) if hidden else message


def partition_columns(partitions: Mapping[Partition, str]) -> tuple[Column, ...]:
    """Each partition comes with the name of one of its files."""
    (first, first_file), *_ = partitions.items()
    names = [name for name, _ in first]
    if len({name.lower() for name in names}) < len(names):
        raise DataError(f"{first_file} lies in two partition folders of the same column")
    for partition, file in partitions.items():
        if sorted(own := [name for name, _ in partition]) != sorted(names):
            raise DataError(
                f"{first_file} is partitioned by {listing(names) or 'nothing'}, "
                f"but {file} by {listing(own) or 'nothing'}; narrow the path to one of the two"
            )
    return tuple(Column(name, _common_type(dict(each)[name] for each in partitions)) for name in names)


def _unescaped(text: str) -> str:
    return unquote(os.fsencode(text), errors="backslashreplace")


def _common_type(values: Iterable[str | None]) -> ColumnType:
    types = {_type_of(value) for value in set(values) if value is not None}
    kinds = {each.kind for each in types}
    if "decimal" in kinds and kinds <= {"decimal", *_DIGITS}:
        return ColumnType("decimal", max(_DIGITS.get(each.kind, each.precision) for each in types))
    for narrow, wide in (("integer", "long"), ("integer", "double"), ("date", "timestamp")):
        if kinds == {narrow, wide}:
            return ColumnType(wide)
    return types.pop() if len(types) == 1 else STRING


def _type_of(value: str) -> ColumnType:
    if whole := _WHOLE.fullmatch(value):
        digits = len(whole[1])
        if digits > 38:
            return STRING
        for kind in _DIGITS:
            if -(limit := 2 ** (WHOLE_BITS[kind] - 1)) <= int(value) < limit:
                return ColumnType(kind)
        return ColumnType("decimal", digits)
    if value in ("NaN", "Infinity", "-Infinity") or (_DOUBLE.fullmatch(value) and math.isfinite(float(value))):
        return ColumnType("double")
    if moment := _MOMENT.fullmatch(value):
        try:
            datetime.fromisoformat(value)
        except ValueError:
            return STRING
        return ColumnType("timestamp" if moment[1] else "date")
    return STRING
