"""Character sets, named as Java names them."""

import codecs
import re

_JAVA_NAMES = {
    "unicode": "utf-16",
    "unicodebig": "utf-16",
    "unicodelittle": "utf-16",
    "utf-16le-bom": "utf-16",
    "utf-8-sig": "utf-8",
    "windows-31j": "cp932",
}
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "charmap")


def codec_name(charset: str) -> str:
    """Python's own name for the character set."""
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


def not_valid(codec: str) -> str:
    """What to say of bytes that it does not decode."""
    advice = "name the file's character set in the option encoding"
    if codec == "cp1252":
        return f"is not valid windows-1252; {advice}, as in encoding=ISO-8859-1, which takes every byte"
    return f"is not valid {codec.upper()}; {advice}, as in encoding=windows-1252"
