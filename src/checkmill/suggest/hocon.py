"""Write HOCON. Text is always quoted, where nothing is substituted, so a name or a value stays text."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

from checkmill.job.printing import quoted
from checkmill.wording import printable

_WIDTH = 150


@dataclass(frozen=True)
class Verbatim:
    text: str


class Noted:
    """A value with comments above it."""

    def __init__(self, value: object, *notes: str) -> None:
        self.value, self.notes = value, [note for note in notes if note]


def comment(text: str) -> str:
    return f"# {printable(text)}"


def hocon(value: object, indent: int = 0, taken: int = 0) -> str:
    """Keys are the job's own, and need no quotes. `taken` is the width of the key before the value."""
    line = _one_line(value)
    if line is not None and (indent + taken + len(line) <= _WIDTH or not isinstance(value, Mapping | list | tuple)):
        return line
    if isinstance(value, Mapping):
        ends, items = "{}", [(f"{key}: ", item) for key, item in value.items()]
    else:
        assert isinstance(value, list | tuple)
        ends, items = "[]", [("", item) for item in value]
    lines = list(_lines(items, indent + 2))
    return "\n".join([ends[0], *lines, " " * indent + ends[1]])


def _lines(items: list[tuple[str, object]], indent: int) -> Iterator[str]:
    margin = " " * indent
    if all(not key and isinstance(item, str) for key, item in items):
        line = ""
        for _, item in items:
            if line and indent + len(line) + len(quoted(str(item))) + 2 > _WIDTH:
                yield margin + line
                line = ""
            line += ", " * bool(line) + quoted(str(item))
        yield margin + line
        return
    for place, (key, item) in enumerate(items):
        if isinstance(item, Noted):
            yield from [""] * bool(place and (key or item.notes))
            yield from (margin + comment(note) for note in item.notes)
        yield margin + key + hocon(item.value if isinstance(item, Noted) else item, indent, len(key))


def _one_line(value: object) -> str | None:
    """None for a value with comments inside."""
    if isinstance(value, Noted):
        return None
    if isinstance(value, Mapping | list | tuple):
        pairs = value.items() if isinstance(value, Mapping) else [("", item) for item in value]
        texts = [(key, _one_line(item)) for key, item in pairs]
        if any(text is None for _, text in texts):
            return None
        inside = ", ".join(f"{key}: {text}" if key else str(text) for key, text in texts)
        return f"{{{inside}}}" if isinstance(value, Mapping) else f"[{inside}]"
    if isinstance(value, Verbatim):
        return value.text
    if isinstance(value, Decimal):
        return f"{value:f}"
    return quoted(value) if isinstance(value, str) else json.dumps(value)
