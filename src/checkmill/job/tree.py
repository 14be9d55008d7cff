"""Configuration as plain data: dicts, lists and text."""

import math
import os
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import reduce
from numbers import Real
from typing import Any, cast

from checkmill.errors import ConfigError

LARGEST = 16 * 1024 * 1024
DEEPEST = 100
TOO_LARGE = "the configuration is larger than the limit of 16 MiB"
TOO_DEEP = f"the configuration is nested deeper than the limit of {DEEPEST}"

KeyPath = tuple[str | int, ...]


class Bare(str):
    """A number or truth value, spelt as it was written: where text is expected, `1.50` stays `1.50`."""

    __slots__ = ()


def show_path(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def lookup(tree: Any, *keys: str) -> Any:
    """The value under these keys, or None."""
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def with_default(tree: Any, keys: Sequence[str], value: str) -> tuple[Any, int]:
    """The tree with a value under these keys, unless it has one there, and how many of the keys it had already.

    Null counts as a value, and so does anything but an object on the way. The tree that is given does not change.
    """
    copy = node = {"": tree}
    parent = ""
    for depth, key in enumerate(keys):
        if not isinstance(node[parent], Mapping):
            break
        node[parent] = dict(node[parent])
        node, parent = node[parent], key
        if key not in node:
            node[key] = reduce(lambda inner, outer: {outer: inner}, reversed(keys[depth + 1 :]), cast(Any, value))
            return copy[""], depth
    return tree, len(keys)


def normalised(data: object, origin: str) -> Any:
    """Within the limits, with every scalar as text, and without the keys that are set to null."""
    room = LARGEST
    # Substitutions share their values. Converting each once keeps a huge expansion from taking long to refuse.
    converted: dict[int, tuple[Any, int, object]] = {}

    def convert(node: object, path: KeyPath) -> Any:
        nonlocal room
        if id(node) in converted and converted[id(node)][1] <= room:
            room -= converted[id(node)][1]
        else:
            before = room
            converted[id(node)] = (convert_anew(node, path), before - room, node)  # so the id is not reused
        return converted[id(node)][0]

    def convert_anew(value: object, path: KeyPath) -> Any:
        nonlocal room
        room -= 2 + (len(value) if isinstance(value, str) else 0)
        if room < 0 or len(path) > DEEPEST:
            raise ConfigError(f"{origin}: {TOO_LARGE if room < 0 else TOO_DEEP}")
        if isinstance(value, Mapping):
            items = ((str(scalar(str(key), path)), item) for key, item in value.items() if item is not None)
            return {key: convert(item, (*path, key)) for key, item in items}
        if isinstance(value, list | tuple):
            return [convert(item, (*path, index)) for index, item in enumerate(value)]
        return scalar(value, path)

    def scalar(value: object, path: KeyPath) -> str | None:
        try:
            return scalar_text(value)
        except ValueError as error:
            raise ConfigError(f"{origin}: {show_path(path)}: {error}") from None

    return convert(data, ())


def as_json(tree: Any) -> Any:
    """With numbers and truth values as JSON has them."""
    if isinstance(tree, dict):
        return {key: as_json(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [as_json(item) for item in tree]
    if not isinstance(tree, Bare):
        return tree
    if tree in ("true", "false"):
        return tree == "true"
    if tree.removeprefix("-").isdigit() and len(tree) < 100:
        return int(tree)
    return float(tree) if math.isfinite(float(tree)) else str(tree)


def scalar_text(value: object) -> str | None:
    """Raises `ValueError` for what no configuration holds."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):
        try:
            # Escapes such as \ud83d\ude00 come as two halves.
            return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            raise ValueError("the text is not valid Unicode") from None
    if isinstance(value, bool):
        return Bare(str(value).lower())
    if isinstance(value, Real | Decimal):
        return Bare(value)
    if value is None:
        return None
    raise ValueError(f"a {type(value).__name__} is not a configuration value; give text, a number or a list")
