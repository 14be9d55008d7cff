"""How a number is spelt in text."""

import re

PADDING = r"[ \t\r\n\f\x0B]*"
NUMBER = rf"{PADDING}[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|Infinity){PADDING}"


def reads_as_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text) is not None
