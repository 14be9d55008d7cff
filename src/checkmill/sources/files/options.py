"""The options of files that hold text, whatever their format."""

import codecs
import re
from collections.abc import Callable
from typing import Any

from checkmill.frozen import frozen
from checkmill.model import choose
from checkmill.syntax.dates import ISO_DATE, ISO_TIMESTAMP, DatePattern, date_pattern

_JAVA_NAMES = {
    "unicode": "utf-16",
    "unicodebig": "utf-16",
    "unicodelittle": "utf-16",
    "utf-16le-bom": "utf-16",
    "utf-8-sig": "utf-8",
    "windows-31j": "cp932",
}
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "charmap")


FAILFAST, PERMISSIVE, DROPMALFORMED = "FAILFAST", "PERMISSIVE", "DROPMALFORMED"


@frozen
class ReadOptions:
    """A source's keys and options together. What is None is left to be learnt from the file."""

    delimiter: str | None = None
    quote: str = '"'
    escape: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    skip_footer: int = 0
    comment: str = ""
    multi_line: bool = True
    trim: bool = True
    """Whether the spaces that pad a fixed-width field are dropped."""
    mode: str = FAILFAST
    null_value: str = ""
    decimal_separator: str = "."
    date_format: DatePattern = ISO_DATE
    timestamp_format: DatePattern = ISO_TIMESTAMP


def codec_name(charset: str) -> str:
    """Python's own name for a character set, which may be named as Java names it."""
    name = charset.strip().lower().removeprefix("x-")
    name = _JAVA_NAMES.get(name) or re.sub(r"^(?:windows-?|ms|ibm-?)0*(?=[0-9]{3,4}$)", "cp", name)
    try:
        "".encode(name)  # refuses codecs such as base64
        codec = codecs.lookup(name).name
    except (LookupError, ValueError):
        codec = None
    if codec is None or codec in _NOT_CHARSETS:
        raise ValueError(f"'{charset}' is not a character set such as UTF-8, UTF-16LE or windows-1252")
    return codec


def parse_delimiter(text: str) -> str:
    delimiter = text.replace("\\t", "\t").replace("\\\\", "\\")
    delimiter = re.sub(r"\\u(00[0-9a-fA-F]{2})", lambda found: chr(int(found[1], 16)), delimiter)
    if not delimiter or {"\r", "\n"} & set(delimiter):
        raise ValueError("a delimiter is one or more characters, none of them a line break")
    return delimiter


def parse_character(text: str) -> str:
    if text in ("\0", "\\u0000"):  # Spark's way to say "none"
        return ""
    if len(text) > 1 or text.isspace():
        raise ValueError("expected one character that is not white space, or nothing")
    return text


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()):
        raise ValueError(f"'{text}' is not a number of lines")
    return int(text)


def _switch(text: str) -> bool:
    return choose(text.strip(), ("true", "false")) == "true"


def _decimal_separator(text: str) -> str:
    if text.strip() not in (".", ","):
        raise ValueError(f"'{text}' is neither '.' nor ','")
    return text.strip()


OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "delimiter": ("delimiter", parse_delimiter),
    "sep": ("delimiter", parse_delimiter),
    "quote": ("quote", parse_character),
    "escape": ("escape", parse_character),
    "encoding": ("encoding", codec_name),
    "charset": ("encoding", codec_name),
    "skipRows": ("skip_rows", _count),
    "skipFooter": ("skip_footer", _count),
    "comment": ("comment", parse_character),
    "multiLine": ("multi_line", _switch),
    "trim": ("trim", _switch),
    "mode": ("mode", lambda text: choose(text.strip(), (FAILFAST, PERMISSIVE, DROPMALFORMED))),
    "nullValue": ("null_value", str),
    "decimalSeparator": ("decimal_separator", _decimal_separator),
    "dateFormat": ("date_format", lambda text: date_pattern(text).in_any_case),
    "timestampFormat": ("timestamp_format", lambda text: date_pattern(text).in_any_case),
}
