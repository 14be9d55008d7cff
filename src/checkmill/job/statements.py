"""HOCON text as assignments in order, with its includes followed. No other module knows the parser.

The library gives only the syntax tree, because its own merging drops lists and keys in silence.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from checkmill.errors import ConfigError
from checkmill.job.tree import DEEPEST, TOO_DEEP, Bare
from checkmill.secrets import SECRET_NAME

if TYPE_CHECKING:
    from hocon._internal.parser import ast

Keys = tuple[str, ...]

_SUFFIXES = (".properties", ".json", ".conf")
_MOST_NESTED_INCLUDES = 50


class Gap(str):
    """The spaces between two parts of a value. They count only in text."""

    __slots__ = ()


class Substitution(NamedTuple):
    path: Keys
    is_optional: bool
    is_list: bool
    """`${name[]}` stands for the variables `name_0`, `name_1` and so on."""
    included_at: Keys
    line: int


class Concatenation(NamedTuple):
    parts: list[Written]


class Block(NamedTuple):
    """An object that is an item of a list."""

    statements: list[Statement]


Written: TypeAlias = "str | list[Written] | dict[str, Any] | Substitution | Concatenation | Block | None"


@dataclass(eq=False)
class Statement:
    path: Keys
    value: Written
    action: Literal["set", "append", "merge"]
    """`merge` sets what has to be an object."""
    file: str
    line: int


class _Origin(NamedTuple):
    files: tuple[str, ...]
    """The one being read, after those that include it."""
    included_at: Keys = ()


class Parser:
    def __init__(self, read: Callable[[str], str | None] | None) -> None:
        """`read` gives an included file's text, or None if there is no such file. Without it, nothing is included."""
        self._read = read
        self.absent: list[str] = []
        """The includes that were left out."""
        self.substituted: set[Keys] = set()
        self.quoted: set[str] = set()
        """The quoted texts that hold what looks like a substitution."""

    def parse(self, name: str, text: str) -> list[Statement]:
        try:
            return list(self._file(text, (), _Origin((name,))))
        except RecursionError:
            raise ConfigError(f"{name}: {TOO_DEEP}") from None

    def _file(self, text: str, path: Keys, origin: _Origin) -> Iterator[Statement]:
        from hocon import ParseError
        from hocon._internal.lexer.lexer import tokenize
        from hocon._internal.parser.parser import parse_tokens

        name = origin.files[-1]
        tokenize('"" ' * 8)  # until its ninth string, Python 3.11 runs the lexer in a time that is the length squared
        try:
            root = parse_tokens(tokenize(text))
        except ParseError as error:
            line = "".join(text.split("\n")[error.line - 1 : error.line])
            if SECRET_NAME.search(line) or "://" in line:  # the parser's message may quote the value
                advice = "put a value that has special characters in double quotes"
                raise ConfigError(f"{name}, line {error.line}: bad syntax; {advice}") from None
            raise ConfigError(f"{name}, line {error.line}, column {error.col}: {error}") from None
        if root.kind != "object":
            raise ConfigError(f"{name}: expected keys with their values, found a list")
        return self._fields(root, path, origin)

    def _fields(self, node: ast.AstObject, path: Keys, origin: _Origin) -> Iterator[Statement]:
        for field in node.fields:
            value, own, place = field.value, (*path, *field.key), (origin.files[-1], field.pos.line)
            parts = value.nodes if value.kind == "concat" else [value]
            if len(own) > DEEPEST + 1:
                raise RecursionError
            if value.kind == "include":
                yield from self._include(value, path, origin)
            elif field.append or not any(part.kind == "object" for part in parts):
                yield Statement(own, self._written(value, origin), "append" if field.append else "set", *place)
            else:
                for part in parts:
                    if part.kind == "object":
                        yield from list(self._fields(part, own, origin)) or [Statement(own, {}, "set", *place)]
                    elif not isinstance(written := self._written(part, origin), Gap):
                        yield Statement(own, written, "merge", *place)

    def _written(self, node: ast.AstNode, origin: _Origin) -> Written:
        if node.kind == "scalar":
            if node.value_type != "string":
                return None if node.value_type == "null" else Bare(node.raw)
            if "${" in node.raw:
                self.quoted.add(node.raw)
            return Gap(node.raw) if node.separator else node.raw
        if node.kind == "object":
            return Block(list(self._fields(node, (), origin)))
        if node.kind == "array":
            return [self._written(item, origin) for item in node.items]
        if node.kind == "concat":
            return Concatenation([self._written(part, origin) for part in node.nodes])
        assert node.kind == "subst"
        self.substituted.add(path := tuple(segment.text for segment in node.segments))
        return Substitution(path, node.optional, node.list_suffix, origin.included_at, node.pos.line)

    def _include(self, node: ast.AstInclude, path: Keys, origin: _Origin) -> Iterator[Statement]:
        including = origin.files[-1]
        if not self._read:
            raise ConfigError(f"{including}: an include cannot be followed here; put the included text in its place")
        folder = "" if node.qualifier.kind == "file" else os.path.dirname(including)  # noqa: PTH120
        given = os.path.normpath(os.path.join(folder, node.qualifier.identifier, node.path))  # noqa: PTH118
        names = [given] if given.endswith(_SUFFIXES) else [given + suffix for suffix in _SUFFIXES]
        texts = {name: text for name in names if (text := self._read(name)) is not None}
        where = f"{including}, line {node.pos.line}"
        if not texts:
            endings = "" if len(names) == 1 else f" with any of the endings {', '.join(_SUFFIXES)}"
            fault = f"{where}: the included file {given} does not exist{endings}"
            if node.required or node.qualifier.kind == "package":
                raise ConfigError(fault)
            self.absent.append(fault)
        for name, text in texts.items():
            if name in origin.files:
                raise ConfigError(f"{where}: the include is circular, since {name} is already being read")
            if len(origin.files) > _MOST_NESTED_INCLUDES:
                raise ConfigError(f"{where}: includes are nested deeper than the limit of {_MOST_NESTED_INCLUDES}")
            if name.endswith(".properties"):
                yield from _properties(name, text, path)
            else:
                yield from self._file(text, path, _Origin((*origin.files, name), path))


def _properties(name: str, text: str, path: Keys) -> list[Statement]:
    import hocon
    from hocon.adapters import properties

    try:
        keys = properties.parse(text).to_object()
    except (hocon.ParseError, hocon.ConfigError) as error:
        raise ConfigError(f"{name}: {error}") from None
    return [Statement((*path, key), value, "set", name, 1) for key, value in keys.items()]
