"""Mustache templates, in which values stay text."""

import html
import re
import uuid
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
# Chats make links of these with no markup at all.
_BARE_LINK = re.compile(r":(?=//)|(?<![^\W_])(?:www(?=\.)|(?:mailto|tel|xmpp):(?=\S))|@(?=[\w-]+\.\w)", re.IGNORECASE)
# A fenced block, or a span on one line. Anything less plain is taken for text, which is the safe mistake.
_CODE = re.compile(r"^```[^`\n]*\n(?s:.*?)^```|\\.|(?P<ticks>`++)[^\n]*?(?<!`)(?P=ticks)(?!`)|`+", re.MULTILINE)


class Link(str):
    """A URL from the job or the settings. It is percent-encoded, so no character of it is markup."""

    __slots__ = ()


class Prose(str):
    """What the job's author wrote, and no data. A chat may make links of the URLs in it."""

    __slots__ = ()


def escape_html(text: str) -> str:
    return html.escape(printable(re.sub(r"\r\n|[\t\r\n]", " ", text)))


def escape_markdown(text: str) -> str:
    if isinstance(text, Link):
        return text
    is_prose, text = isinstance(text, Prose), _TRIGGER.sub(rf"\g<0>{_INVISIBLE}", one_line(text))
    text = text if is_prose else _BARE_LINK.sub(rf"\g<0>{_INVISIBLE}", text)
    text = _LOOSE_UNDERSCORES.sub(lambda run: r"\_" * len(run[0]), _MARKUP.sub(r"\\\g<0>", text))
    return re.sub(r"^([0-9]+)([.)](?: |$))", r"\1\\\2", text)


def _escape_code(text: str) -> str:
    """A backslash would show there. A look-alike stands for each sign that could end the code, or a table's cell."""
    if isinstance(text, Link):
        return text
    text = _TRIGGER.sub(rf"\g<0>{_INVISIBLE}", one_line(text))
    return text.replace("`", "\N{MODIFIER LETTER GRAVE ACCENT}").replace("|", "\N{DIVIDES}")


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


def render_markdown(template: str, parameters: Mapping[str, Any]) -> str:
    """Each value is escaped as its place needs, which is known only once the sections are filled in."""
    mark, values = uuid.uuid4().hex, []

    def held(value: str) -> str:
        values.append(value)
        return f"{mark}{len(values) - 1}{mark}"

    def filled(text: str, escape: Escape) -> str:
        return re.sub(f"{mark}([0-9]+?){mark}", lambda found: escape(values[int(found[1])]), text)

    text = _CODE.sub(lambda code: filled(code[0], _escape_code), render(template, parameters, held))
    return filled(text, escape_markdown)


@cache
def default_template(name: str) -> str:
    return (files(__package__) / "defaults" / name).read_text(encoding="utf-8")
