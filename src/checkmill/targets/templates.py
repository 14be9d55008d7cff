"""Mustache templates, in which values stay text."""

import html
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from checkmill.results import compact_json
from checkmill.wording import printable

Escape = Callable[[str], str]

_INVISIBLE = "\N{ZERO WIDTH SPACE}"
# Only where Markdown would act: a backslash shows in a code span, and in clients that are not CommonMark.
_MARKUP = re.compile(
    r"[\\`~|$]|(?<! )\*|\*(?! )|(?<![^\W_])_|_(?![^\W_])|\[(?![\"\]])|(?<=\])[(\[:]|&(?=#?\w+;)|<(?=\S)(?!=)"
    r"|^[>#+=]|^-(?![0-9])"
)
# A backslash stops none of these: mentions, Slack's <!channel>, hashtags, channel links and emoji.
_TRIGGER = re.compile(r"(?<![^\W_])@(?=\w)|<(?=[!@#])|(?<!\w)#(?=\w)|~(?=\w)|(?<!\w):(?=[\w+-]+:)")


def escape_html(text: str) -> str:
    return html.escape(printable(re.sub(r"\r\n|[\t\r\n]", " ", text)))


def escape_markdown(text: str) -> str:
    text = _TRIGGER.sub(rf"\g<0>{_INVISIBLE}", one_line(text))
    return re.sub(r"^([0-9]+)([.)] )", r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def check_template(template: str) -> str:
    import mstache

    try:
        list(mstache.tokenize(template.encode()))
    except SyntaxError as error:
        raise ValueError(f"bad Mustache template: {error}") from None
    return template


def render(template: str, parameters: Mapping[str, Any], escape: Escape) -> str:
    import mstache

    def stringify(value: Any, text: bool) -> bytes:
        shown = "" if value is None else value if isinstance(value, str) else compact_json(value)
        return shown.encode(errors="replace")

    return mstache.render(
        template,
        parameters,
        getter=_look_up,
        stringify=stringify,
        escape=lambda value: escape(value.decode()).encode(),
        cache={},
    )


def _look_up(scope: Any, scopes: Any, key: str | bytes, default: Any = None) -> Any:
    """Mustache's own rule. The library's would also reach the attributes of Python objects."""
    name = key.decode() if isinstance(key, bytes) else key
    if name == ".":
        return scope
    first, *rest = name.split(".")
    for candidate in (scope, *reversed(scopes)):
        if isinstance(candidate, Mapping) and first in candidate:
            value = candidate[first]
            for part in rest:
                value = value.get(part, default) if isinstance(value, Mapping) else default
            return value
    return default


@cache
def default_template(name: str) -> str:
    return (files(__package__) / "defaults" / name).read_text(encoding="utf-8")
