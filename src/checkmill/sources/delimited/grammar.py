"""How the records of a delimited or fixed-width file are written.

Python's `csv` and Spark's `from_csv` split the sound ones. The first gives up on broken quotes and the second mends
them in silence, so the patterns here tell a broken field and keep it as it is written.
"""

from dataclasses import dataclass
from itertools import accumulate


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    """Empty if fields are never quoted."""
    escape: str
    """Inside quotes, it escapes a quote or itself. Empty if quotes are only ever doubled."""
    comment: str
    """A line that starts with it is no record."""
    multi_line: bool
    widths: tuple[int, ...] = ()
    """If there are any, they part the fields, and no delimiter or quote does. Only spaces may follow the last."""
    padding: str = ""
    """What is dropped from both ends of a field of fixed width."""

    @property
    def cuts(self) -> list[tuple[int, int]]:
        """Where each field of fixed width starts, counting from 0, and its width."""
        return list(zip(accumulate(self.widths, initial=0), self.widths, strict=False))


class Patterns:
    """For Java, which recurses in a loop that is not possessive, or for Python, which before 3.11.5 misreads one."""

    def __init__(self, dialect: Dialect, *, for_java: bool) -> None:
        many = ("(?:{})*+" if for_java else "(?>(?:{})*)").format
        delimiter, quote, escape = map(_literal, (dialect.delimiter, dialect.quote or '"', dialect.escape))
        escaped = f"|{escape}[{quote}{escape}]?" if escape else ""
        unquoted = f"[^{delimiter}]*+" if len(dialect.delimiter) == 1 else many(f"(?!{delimiter}).")
        self.delimiter, self.opened = delimiter, quote + many(f"[^{quote}{escape}]+|{quote}{quote}{escaped}")
        self.quoted = self.opened + quote
        self.sound = f"(?:{self.quoted}|(?!{quote}){unquoted})"
        self.written = f"(?s){delimiter}(({self.quoted})?{unquoted})"
        """With a delimiter in front of a record, it finds each field, and the part of it that is in quotes."""
        self.quoting = rf"(?s)\A{quote}|{quote}(?!.)|[{quote}{escape}]([{quote}{escape}])"
        """A quoted field gives its value when each match is replaced with its group."""


def _literal(text: str) -> str:
    return "".join(rf"\x{ord(each):02x}" if each.isascii() else each for each in text)
