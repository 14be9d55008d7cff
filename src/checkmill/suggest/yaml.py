"""Write the lines of a rules file. A name or a value stays text, and nothing in it is substituted."""

import json
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

from checkmill.suggest.hocon import Verbatim, comment

_WIDTH = 120
_BREAK = ",\n"
"""A comma after which the line may end."""
_PLAIN = re.compile(r"[^\W\d][\w./-]*|\.\./[\w./-]*|[0-9.]+%|-1d")
_NOT_TEXT = re.compile(r"null|true|false|yes|no|on|off|y|n|_[0-9_.e-]*", re.IGNORECASE)
"""To Checkmill or to an editor that knows only YAML 1.1."""


def scalar(text: str) -> str:
    return quoted(text.replace("${", "$${"))


def quoted(text: str) -> str:
    """Where YAML needs it. A variable in it is substituted."""
    if _PLAIN.fullmatch(text) and not _NOT_TEXT.fullmatch(text):
        return text
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    written = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in written)


def lines(start: str, value: object, remark: str = "") -> list[str]:
    """`start` is the margin, with a key or a dash. The remark stands at the end of the line if there is room."""
    margin = " " * (len(start) - len(start.lstrip()))
    pieces = list(_pieces(value))
    if start.endswith("- ") and isinstance(value, Mapping) and len(value) == 1:
        pieces = pieces[1:-1]  # a rule with one key needs no braces
    written, item = [start], ""
    for place, piece in enumerate(pieces, 1):
        item += piece.replace(_BREAK, ", ")
        if piece == _BREAK or place == len(pieces):
            if written != [start] and len(written[-1] + item.rstrip()) > _WIDTH:
                written[-1:] = [written[-1].rstrip(), f"{margin}    "]
            written[-1], item = written[-1] + item, ""
    if remark and len(ending := f"{written[-1]}  {comment(remark)}") <= _WIDTH:
        return [*written[:-1], ending]
    return [margin + comment(remark), *written] if remark else written


def _pieces(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield "{"
        for place, (key, item) in enumerate(value.items()):
            yield from (*[_BREAK] * bool(place), f"{scalar(key)}: ", *_pieces(item))
        yield "}"
    elif isinstance(value, list | tuple):
        yield "["
        for place, item in enumerate(value):
            yield from (*[", " if isinstance(item, Decimal) else _BREAK] * bool(place), *_pieces(item))
        yield "]"
    elif isinstance(value, Verbatim):
        yield quoted(value.text)
    elif isinstance(value, Decimal):
        yield f"{value:f}"
    else:
        yield scalar(value) if isinstance(value, str) else json.dumps(value)
