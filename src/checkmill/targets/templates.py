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
    r"[\\`~|$]|(?<! )\*|\*(?! )|\[(?![\"\]])|(?<=\])[(\[:]|&(?=#?\w+;)|<(?=\S)(?!=)"
    r"|^[>#+=]|^-(?![0-9])"
)
_LOOSE_UNDERSCORES = re.compile(r"(?<!\w)_+|_++(?!\w)")  # inside a word they are text
# A backslash stops none of these: mentions, Slack's <!channel>, hashtags, channel links and emoji.
_TRIGGER = re.compile(r"(?<![^\W_])@(?=\w)|<(?=[!@#])|(?<!\w)#(?=\w)|~(?=\w)|(?<!\w):(?=[\w+-]+:)")


def escape_html(text: str) -> str:
    return html.escape(printable(re.sub(r"\r\n|[\t\r\n]", " ", text)))


def escape_markdown(text: str) -> str:
    text = _TRIGGER.sub(rf"\g<0>{_INVISIBLE}", one_line(text))
    text = _LOOSE_UNDERSCORES.sub(lambda run: r"\_" * len(run[0]), _MARKUP.sub(r"\\\g<0>", text))
    return re.sub(r"^([0-9]+)([.)](?: |$))", r"\1\\\2", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def check_template(template: str) -> str:
    from pystache.parser import ParsingError

    try:
        # The library passes over a section that is never closed, and loses all that stands before it.
        is_closed = render(f"start\n{template}", {}, str).startswith("start")
    except (ParsingError, IndexError, ValueError, RecursionError) as error:
        raise ValueError(f"bad Mustache template: {error}") from None
    if not is_closed or ("{{=" not in template and template.rfind("{{") > template.rfind("}}")):
        raise ValueError("bad Mustache template: a section or a tag is not closed")
    return template


def render(template: str, parameters: Mapping[str, Any], escape: Escape) -> str:
    import pystache

    renderer = pystache.Renderer(escape=escape, partials={})  # or it would look for partials in files
    renderer.str_coerce = lambda value: "" if value is None else compact_json(value)
    return str(renderer.render(template, dict(parameters)))


@cache
def default_template(name: str) -> str:
    return (files(__package__) / "defaults" / name).read_text(encoding="utf-8")
