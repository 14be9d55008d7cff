"""Templates, and the document around pages. It refers to nothing outside itself."""

import base64
import hashlib
import json
import statistics
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from checkmill.report import runs
from checkmill.storage.excerpts import state_of
from checkmill.version import __version__
from checkmill.wording import counted, printable, show_age, show_number, show_share

_STYLE, _SCRIPT = ("style.css",), ("script.js", "choices.js")


def render(template: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(f"{template}.html").render(values))


def compile_templates() -> None:
    """Otherwise the first reader of each page would wait for it."""
    for name in _environment().list_templates(["html"]):
        _environment().get_template(name)


def document(title: str, pages: Iterable[Markup], *, in_file: bool = True) -> str:
    """The first page shows until a link leads to another."""
    assets = {"style": _asset(*_STYLE), "script": _asset(*_SCRIPT), "policy": security_policy()}
    return str(render("document", title=title, pages=pages, in_file=in_file, **assets))


@cache
def security_policy() -> str:
    """Only our own style and script apply, and no request can be made."""

    def source(names: Sequence[str]) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(*names).encode()).digest()).decode()}'"

    allowed = f"style-src {source(_STYLE)}; script-src {source(_SCRIPT)}; img-src data:"
    return f"default-src 'none'; {allowed}; base-uri 'none'; form-action 'none'"


@cache
def _asset(*names: str) -> Markup:
    return Markup("\n".join((files(__package__) / "templates" / name).read_text(encoding="utf-8") for name in names))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        number=show_number,
        counted=counted,
        age=lambda time: show_age(round(time.total_seconds())),
        percent=show_share,
        shortened=_shortened,
        visible_tips=lambda tips: [tip and _visible(tip) for tip in tips],
        median=statistics.median,
        outcome=runs.outcome,
        phrase=runs.phrase,
        owner_of=runs.owner_of,
        runbook_of=runs.runbook_of,
        written_group=runs.written_group,
        state_of=state_of,
        group_name=runs.group_name,
        as_list=runs.as_list,
        shown_metadata=runs.shown_metadata,
        as_object=runs.as_object,
        as_text=lambda value: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
    )
    environment.globals.update(version=__version__, TROUBLES=runs.TROUBLES)
    return environment


def _shortened(text: str, most: int) -> str:
    """The middle is left out, since long names mostly differ at one end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def _visible(value: object) -> object:
    """Control characters are spelt out: one of them could reverse the text around it."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return "" if value is None else value
    return "\n".join(map(printable, value.split("\n")))
