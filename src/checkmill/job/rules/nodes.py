"""Rules as they are written, in any notation: lists, mappings and text, each with its line."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from checkmill.errors import ConfigError
from checkmill.job.tree import DEEPEST, LARGEST, TOO_DEEP, TOO_LARGE, KeyPath, scalar_text, show_path

_OVERHEAD = 32
"""What a value counts for against the limit, besides its characters."""


@dataclass(frozen=True, slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    line: int | None = None
    """That of its key, if it has one."""
    written: str | None = None
    """The text before its variables were substituted, if it has any. Of a null, how it is spelt in a file."""
    size: int = field(init=False)
    """With every alias spelt out, as is `depth`."""
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        children = list(self.children.values())
        texts = [self.value] if isinstance(self.value, str) else self.value if isinstance(self.value, dict) else ()
        object.__setattr__(self, "size", _OVERHEAD + sum(map(len, texts)) + sum(each.size for each in children))
        object.__setattr__(self, "depth", 1 + max((each.depth for each in children), default=0))

    @property
    def children(self) -> Mapping[Any, "Node"]:
        """By key or by index."""
        if isinstance(self.value, list):
            return dict(enumerate(self.value))
        return self.value if isinstance(self.value, dict) else {}

    @property
    def broken_limit(self) -> str | None:
        return TOO_LARGE if self.size > LARGEST else TOO_DEEP if self.depth > DEEPEST else None

    def along(self, path: KeyPath) -> list["Node"]:
        """Itself, and the node of each step of the path, as far as there is one."""
        nodes = [self]
        for step in path:
            value: Any = nodes[-1].value
            if step not in (range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()):
                break
            nodes.append(value[step])
        return nodes

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: each.plain() for key, each in self.value.items()}
        return [each.plain() for each in self.value] if isinstance(self.value, list) else self.value

    def blanks(self, path: KeyPath = ()) -> Iterator[KeyPath]:
        """The keys after which nothing is written, not even null."""
        if self.value is None and self.written == "":
            yield path
        for step, each in self.children.items():
            yield from each.blanks((*path, step))

    def texts(self) -> Iterator[str]:
        """Its keys and values, at any depth."""
        if isinstance(self.value, str):
            yield self.value
        elif isinstance(self.value, dict):
            yield from self.value
        for each in self.children.values():
            yield from each.texts()


def from_python(rules: Mapping[str, Any], name: str) -> Node:
    converted: dict[int, tuple[Node, object]] = {}

    def convert(value: object, path: KeyPath) -> Node:
        if len(path) > DEEPEST:
            raise ConfigError(f"{name}: {TOO_DEEP}")
        if id(value) not in converted:
            converted[id(value)] = convert_anew(value, path), value  # which is kept, so that its id is not reused
        return converted[id(value)][0]

    def convert_anew(value: object, path: KeyPath) -> Node:
        if isinstance(value, Mapping):
            return Node({str(key): convert(item, (*path, str(key))) for key, item in value.items()})
        if isinstance(value, list | tuple | Set):
            items = sorted(value, key=str) if isinstance(value, Set) else value
            return Node([convert(item, (*path, index)) for index, item in enumerate(items)])
        try:
            return Node(value.isoformat() if isinstance(value, date) else scalar_text(value))
        except ValueError as error:
            raise ConfigError(f"{name}: {show_path(path)}: {error}") from None

    root = convert(rules, ())
    if root.broken_limit:
        raise ConfigError(f"{name}: {root.broken_limit}")
    return root
