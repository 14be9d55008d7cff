"""YAML 1.2 or JSON to nodes. A scalar stays the text that it is, and what it means is for its key to say."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from checkmill.errors import ConfigError
from checkmill.job.rules.nodes import Node
from checkmill.job.tree import DEEPEST, TOO_DEEP, Bare, scalar_text

_NULLS = ("", "~", "null", "Null", "NULL")
_AS_IN_JSON = re.compile(r"true|false|0|-?[1-9][0-9]{0,14}|-?(?:0|[1-9][0-9]{0,6})\.(?!0000)[0-9]{0,7}[1-9]")
"""What is printed as it is written, when the job is stored or shown."""
_STANDARD_TAGS = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|seq|map)")
# Inside { } or [ ], YAML would end a text at the braces of ${name} or {{ name }}. So it sees others in their place.
_BRACED = re.compile(r"\$\{[\w.?:-]*\}|\{\{ *[\w.-]+ *\}\}")
_DISGUISED = re.compile(_BRACED.pattern.replace("\\{", "\ue000").replace("\\}", "\ue001"))
_DISGUISE, _REVEAL = str.maketrans("{}", "\ue000\ue001"), str.maketrans("\ue000\ue001", "{}")
_INDENT = "check the indentation of this line and the one before"


def from_yaml(text: str, name: str) -> Node:
    """Messages quote no value, since it may be a password."""
    text = _BRACED.sub(lambda found: found[0].translate(_DISGUISE), text.replace("\r\n", "\n"))
    reader = _Reader(text, name)
    try:
        return reader.document()
    except MarkedYAMLError as error:
        line, message = _explained(error, text.split("\n"))
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        message = f"it has the control character U+{error.character:04X}; remove it"
    except (AssertionError, ValueError, OverflowError):  # as the library has for a %YAML line, and for a \U escape
        line, message = reader.line, "it is not YAML 1.2"
    raise ConfigError(f"{name}, line {line}: {message}")


class _Reader:
    def __init__(self, text: str, name: str) -> None:
        self._text, self._name = text, name
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, Node] = {}
        self.line = 1
        """That of the last value that it read."""

    def document(self) -> Node:
        found: list[Node] = []
        for event in self._events:
            if isinstance(event, events.NodeEvent) and (node := self._node(event, 0)).value is not None:
                if found:
                    raise self._fault(event, "a second document starts here; a rules file holds one, so remove the ---")
                found.append(node)
        return found[0] if found else Node(None)

    def _node(self, event: Any, depth: int) -> Node:
        if depth > DEEPEST:
            raise self._fault(event, TOO_DEEP)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._fault(
                    event, f"YAML takes a * for an alias, and no anchor has this name; {self._quote(event)}"
                )
            return replace(self._anchors[event.anchor], line=_line(event))
        if event.tag is not None and not _STANDARD_TAGS.fullmatch(str(event.tag)):
            raise self._fault(event, f"YAML takes a ! for a tag, and rules have none; {self._quote(event)}")
        if isinstance(event, events.ScalarEvent):
            is_plain = not event.style and not str(event.tag).endswith(":str")
            is_null = is_plain and event.value in _NULLS
            node = (
                Node(None, _line(event), event.value) if is_null else Node(self._scalar(event, is_plain), _line(event))
            )
        elif isinstance(event, events.SequenceStartEvent):
            node = Node([self._node(each, depth + 1) for each in self._until_the_end()], _line(event))
        else:
            node = Node(self._mapping(event, depth), _line(event))
        if node.broken_limit:
            raise self._fault(event, f"{node.broken_limit}{', with its aliases spelt out' * bool(self._anchors)}")
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _mapping(self, start: Any, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merges = False
        for key in self._until_the_end():
            if not isinstance(key, events.ScalarEvent):
                raise self._fault(
                    key, f"a key must be a name; if this is text that starts with {{, [ or *, {self._quote(key)}"
                )
            name, event = self._scalar(key, is_plain=False), next(self._events)
            if start.flow_style and not self._text[key.end_mark.index : event.end_mark.index].strip():
                remedy = f"write a space after each colon, or if a text has a comma, {self._quote(key)}"
                raise self._fault(key, f"an item inside {{ }} is not of the form key: value; {remedy}")
            if name[:1].isspace() and not key.style:
                raise self._fault(key, f"it is indented with the character U+{ord(name[0]):04X}; use plain spaces")
            if name in own:
                remedy = "keep one of the two, or if this starts another rule, put '- ' before it"
                raise self._fault(key, f"the key '{name}' is repeated from line {own[name].line}; {remedy}")
            own[name] = replace(self._node(event, depth + 1), line=_line(key))
            merges |= name == "<<" and not key.style
        if not merges:
            return own
        merged = own.pop("<<")
        for each in merged.value if isinstance(merged.value, list) else [merged]:
            if not isinstance(each.value, dict):
                raise ConfigError(f"{self._name}, line {merged.line}: << takes the alias of an object, as in <<: *name")
            own = each.value | own
        return own

    def _until_the_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _scalar(self, event: Any, is_plain: bool) -> str:
        self.line = _line(event)
        try:
            text = str(scalar_text(_DISGUISED.sub(lambda found: found[0].translate(_REVEAL), event.value)))
        except ValueError as error:
            raise self._fault(event, str(error)) from None
        return Bare(text) if is_plain and _AS_IN_JSON.fullmatch(text) else text

    def _quote(self, event: Any) -> str:
        return _how_to_quote(self._text[event.start_mark.index - event.start_mark.column :].partition("\n")[0])

    def _fault(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self._name}, line {_line(event)}: {message}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _how_to_quote(line: str) -> str:
    if "'" not in line:
        return "put the whole text in single quotes"
    if '"' not in line and "\\" not in line:
        return "put the whole text in double quotes"
    return "put the whole text in single quotes, and write each ' inside it twice"


def _explained(error: Any, lines: list[str]) -> tuple[int, str]:
    """The line that is likeliest to be at fault, and the remedy."""
    context, problem, mark = error.context or "", error.problem or "", error.problem_mark or error.context_mark
    line, start = mark.line + 1, (error.context_mark or mark).line + 1
    text = lines[min(mark.line, len(lines) - 1)]
    is_first, quote = not text[: mark.column].strip(), _how_to_quote(text)
    if text[mark.column : mark.column + 1] == "\t" or "tab character" in problem:
        return line, "it has a tab, which YAML does not take; use spaces"
    if odd := [each for each in (start, line - 1, line) if ":\xa0" in "".join(lines[each - 1 : each])]:
        return odd[0], "it has a no-break space after a colon; use a plain space"
    if "double-quoted" in context:
        return line, "in double quotes, YAML takes a backslash for an escape; use single quotes"
    if "quoted scalar" in context:
        return start, "a quote opens here, and is not closed"
    if "flow" in context and is_first and start < line:
        return start, "a { or [ opens here, and is not closed; close it, or put the text that has it in quotes"
    if "flow" in context:
        remedy = f"check that each {{ and [ is closed, and if a text has any of {{ }} [ ] , # or ': ', {quote}"
        return line, f"YAML cannot read it at column {mark.column + 1}; {remedy}"
    if "simple key" in context:
        return start, "expected key: value, with a space after the colon"
    if "mapping values" in problem and ": " not in text[: mark.column]:
        return line, f"a key cannot stand here; {_INDENT}, and that each key has a colon and a space after it"
    if "mapping values" in problem:
        return line, f"YAML takes the second ': ' for another key; {quote}, or put keys in braces, as in {{a: b}}"
    if is_first and ("block" in context or "document start" in problem):
        return line, f"it does not line up with the keys or the items before it; {_INDENT}"
    return line, f"YAML cannot read it at column {mark.column + 1}; if this is a text, {quote}"
