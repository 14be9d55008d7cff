"""An XML message as JSON text, shaped by the type that it is to have."""

import json
import re
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from checkmill.syntax.types import STRING, ColumnType

_DECLARATION = re.compile(rb"\s*(<\?xml\s.*?\?>)?", re.DOTALL)
_ANY_DECLARATION = re.compile(r"\A\s*<\?xml\s.*?\?>", re.DOTALL)
_OWN_TEXT = ("content", "_VALUE")
_NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"


def xml_as_json(content: bytes, of: ColumnType) -> str:
    """Raises `ValueError` unless the content is XML. The type may name the root element, or start below it."""
    document = _parsed(content)
    if not len(document) or _own_text(document):
        raise ValueError("there is text outside the root element")
    names = {each.name for each in of.children} if of.kind == "struct" else set()
    root = document[0]
    is_named = _local(root.tag) in names and not any(child.tag == root.tag for child in root)
    return json.dumps(_value(document if is_named or len(document) > 1 else root, of), ensure_ascii=False)


def _parsed(content: bytes) -> Element:
    """Inside an element of ours. No DOCTYPE can stand there, so no entity can be defined."""
    try:
        if (codec := json.detect_encoding(content)) != "utf-8":  # a mark overrules the declaration
            content = _ANY_DECLARATION.sub("", content.decode(codec)).encode()
        declaration, rest = _DECLARATION.split(content, maxsplit=1)[1:]
        return fromstring(b"%b<message>%b</message>" % (declaration or b"", rest))
    except (ParseError, LookupError, UnicodeError) as error:
        raise ValueError("it is not XML") from error


def _value(element: Element, of: ColumnType) -> Any:
    if element.get(_NIL) in ("true", "1"):
        return None
    if of.kind == "struct":
        if _own_text(element) and not any(each.name in _OWN_TEXT for each in of.children):
            raise ValueError("an element holds text where fields are expected")
        return {each.name: _field(element, each.name, each.type) for each in of.children}
    if of.kind == "map":
        return {_local(child.tag): _field(element, _local(child.tag), of.children[1].type) for child in element}
    if of.kind == "array":
        return [_value(child, of.children[0].type) for child in element]
    if len(element):
        raise ValueError("an element holds others where a value is expected")
    return _text(element.text or "", of)


def _field(parent: Element, name: str, of: ColumnType) -> Any:
    children = [child for child in parent if _local(child.tag) == name]
    if children and of.kind == "array":
        item = of.children[0].type
        is_wrapper = len(children) == 1 and item.kind not in ("struct", "map", "array") and len(children[0])
        return _value(children[0], of) if is_wrapper else [_value(child, item) for child in children]
    if len(children) > 1:
        raise ValueError("an element is repeated where one value is expected")
    if children:
        return _value(children[0], of)
    for key, text in parent.attrib.items():
        if name in (_local(key), f"_{_local(key)}"):
            return _text(text, of)
    return (_own_text(parent) or None) if name in _OWN_TEXT else None


def _text(text: str, of: ColumnType) -> str | None:
    return text if of == STRING else text.strip() or None


def _own_text(element: Element) -> str:
    return "".join([element.text or "", *(child.tail or "" for child in element)]).strip()


def _local(name: str) -> str:
    return name.rpartition("}")[2]
