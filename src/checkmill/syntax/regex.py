"""Java 17's regular expressions, spelt for RE2 where that gives Java's answer, and for the `regex` module."""

import re
import unicodedata
from dataclasses import field
from functools import lru_cache
from math import inf
from string import ascii_letters, digits, hexdigits, octdigits
from typing import NoReturn

from checkmill.frozen import frozen
from checkmill.syntax import regex_classes as classes
from checkmill.syntax import regex_pieces as pieces
from checkmill.syntax.regex_classes import Chars
from checkmill.syntax.regex_likes import Likes, as_likes
from checkmill.syntax.regex_pieces import Piece
from checkmill.wording import printable

_DEEPEST = 100
_LARGEST = 1_000_000
_CONTROLS = {"a": 7, "e": 27, "f": 12, "n": 10, "r": 13, "t": 9}
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_FIXED = {"A": pieces.START, "G": pieces.START, "z": pieces.END, "R": pieces.LINE_BREAK, "X": pieces.GRAPHEME}
_QUOTE_OR_PIECE = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\?.", re.DOTALL)
_LOW_SURROGATE = re.compile(r"\\u([dD][c-fC-F][0-9a-fA-F]{2})")


@frozen
class Re2Regex:
    whole: str
    anywhere: str
    anywhere_before_crlf: str
    """For text that ends in CR LF, between which `$` must not match. RE2 cannot look back to tell."""
    whole_by_likes: Likes | None


@frozen
class JavaRegex:
    text: str
    re2: Re2Regex | None = field(repr=False)
    """None where RE2 cannot give Java's answer. RE2 may still find it too large."""
    backtracking: str = field(repr=False)
    """For the `regex` module."""


@lru_cache(maxsize=1024)
def parse_regex(text: str) -> JavaRegex:
    """Raises `ValueError` for what Java refuses, and for the little that cannot be given Java's meaning."""
    return _Parser(text).parse()


class _Reader:
    """The characters of a pattern, without quoting and, in comments mode, without spaces and comments."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.flags: frozenset[str] = frozenset()
        self.at = 0
        # Like Java, turn \Q..\E into escapes before anything else.
        unquoted: list[tuple[str, int]] = []
        for found in _QUOTE_OR_PIECE.finditer(text):
            if found[1] is None:
                unquoted += [(char, at) for at, char in enumerate(found[0], found.start())]
            for at, char in enumerate(found[1] or "", found.start(1)):
                plain = char.isalpha() or not char.isascii() or (char in digits and at > found.start(1))
                escape = "" if plain else r"\x3" if char in digits else "\\"
                unquoted += [(part, at) for part in escape + char]
        self.source = "".join(char for char, _ in unquoted)
        self._origins = [at for _, at in unquoted]

    def fail(self, fault: str, at: int) -> NoReturn:
        place = f"character {self._origins[at] + 1}" if at < len(self._origins) else "the end"
        raise ValueError(printable(f"the regex '{self.text}' has {fault} at {place}"))

    def peek(self) -> str:
        """Empty at the end."""
        while "x" in self.flags and self.source.startswith(tuple(" \t\n\v\f\r#"), self.at):
            if self.take_raw() == "#":
                ends = "\0\n" if "d" in self.flags else "\0\n\r\x85\u2028\u2029"
                while self.at < len(self.source) and self.source[self.at] not in ends:
                    self.at += 1
        return self.source[self.at : self.at + 1]

    def take_raw(self) -> str:
        char = self.source[self.at : self.at + 1]
        self.at += len(char)
        return char

    def take(self, allowed: str | None = None, most: float = 1) -> str:
        taken = ""
        while len(taken) < most and (char := self.peek()) and (allowed is None or char in allowed):
            taken += self.take_raw()
        return taken

    def until_brace(self, start: int) -> str:
        inside, brace, _ = self.source[self.at :].partition("}")
        if not brace:
            self.fail("an unclosed '{'", start)
        self.at += len(inside) + 1
        return inside


class _Parser(_Reader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._groups = self._highest_reference = 0
        self._names: dict[str, int] = {}
        self._takes_cr = False

    def parse(self) -> JavaRegex:
        piece = self._alternatives()
        if self.peek():
            self.fail("an unmatched ')'", self.at)
        # Java lets a reference name a group that does not exist, and never matches it.
        missing = "()" * (self._highest_reference - self._groups)
        backtracking = "(?V1)" + piece.backtracking + (f"|(?!){missing}" if missing else "")
        if piece.re2 is None:
            return JavaRegex(self.text, None, backtracking)
        anywhere = piece.re2.replace("$", r"(?:\r\n|[\n\r\x85\x{2028}\x{2029}])?\z")
        before_crlf = piece.re2.replace("$", r"(?:\r\n)?\z") if self._takes_cr else anywhere
        return JavaRegex(self.text, Re2Regex(piece.re2, anywhere, before_crlf, as_likes(piece)), backtracking)

    def _alternatives(self) -> Piece:
        branches: list[list[Piece]] = [[]]
        size = 0
        while self.peek() not in ("", ")"):
            start = self.at
            if self.take("|"):
                branches.append([])
            elif atom := self._atom():
                self._takes_cr |= atom is pieces.LINE_BREAK or any(a <= 13 <= b for a, b in atom.chars or ())
                branches[-1].append(self._repeated(atom))
                size += branches[-1][-1].size
                if size > _LARGEST:
                    self.fail(f"repeats that pass the limit of {_LARGEST:,} parts when written out", start)
        return pieces.either([pieces.sequence(branch) for branch in branches])

    def _atom(self) -> Piece | None:
        """None for a group that only sets flags."""
        start = self.at
        if self.peek() == "{":
            return pieces.EMPTY
        match char := self.take():
            case "(":
                return self._group(start)
            case "[":
                return pieces.one_of(self._class(start))
            case "\\":
                return self._escape(start)
            case ".":
                return pieces.dot(self.flags)
            case "^":
                return pieces.line_start(self.flags)
            case "$":
                return pieces.line_end(self.flags)
            case "*" | "+" | "?":
                self.fail(f"nothing for '{char}' to repeat", start)
        return pieces.one_of(self._span(ord(char), ord(char)))

    def _repeated(self, atom: Piece) -> Piece:
        sign = self.take("*+?{")
        if not sign:
            return atom
        least, most = _REPEATS.get(sign) or self._counts(self.at - 1)
        return pieces.repeat(atom, least, most, self.take("?+"))

    def _counts(self, start: int) -> tuple[int, int | None]:
        least = self.take(digits, 20) if self.source.startswith(tuple(digits), self.at) else ""
        most = self.take(digits, 20) if self.take(",") else least
        if not least or not self.take("}"):
            self.fail(r"a '{' that is not a repeat like {2,5} (write \{ for the character)", start)
        if not int(least) <= int(most or least) < 2**31:
            self.fail("a repeat whose counts are out of order or too large", start)
        return int(least), int(most) if most and int(most) < 2**31 - 1 else None

    def _group(self, start: int) -> Piece | None:
        outer_flags = self.flags
        opening = self._opening(start)
        if not opening:
            return None
        self._descend(start)
        body = self._alternatives()
        if not self.take(")"):
            self.fail("an unclosed '('", start)
        if opening.startswith("(?<") and (body.longest >= 2**31 or body.open_repeats > 1):
            self.fail("a look-behind that is possessive or has no obvious greatest length", start)
        self._depth -= 1
        self.flags = outer_flags
        return pieces.group(opening, body)

    def _opening(self, start: int) -> str | None:
        if not self.take("?"):
            self._groups += 1
            return "("
        if self.source.startswith(tuple(":=!><"), self.at):
            kind = self.take_raw()
            if kind != "<" or self.peek() in ("=", "!"):
                return f"(?{kind}{self.take() if kind == '<' else ''}"
            name = self._group_name(start)
            if name in self._names:
                self.fail(f"a second group named '{name}'", start)
            self._groups = self._names[name] = self._groups + 1
            return "("
        while flag := self.take("idmsuxUc"):
            if flag == "c":
                self.fail("the flag c (canonical equivalence), which is not supported,", self.at - 1)
            self.flags |= set("Uu" if flag == "U" else flag)
        if self.take("-"):
            while flag := self.take("idmsuxUc"):
                self.flags -= set("Uu" if flag == "U" else flag)
        if self.take(")"):
            return None
        if not self.take(":"):
            self.fail("an unknown flag or kind of group", self.at)
        return "(?:"

    def _group_name(self, start: int) -> str:
        name = self.take(ascii_letters + digits, inf)
        if not name[:1].isalpha() or not self.take(">"):
            self.fail("a group name that is not <a Latin letter, then letters and digits>", start)
        return name

    def _descend(self, start: int) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            self.fail(f"nesting deeper than the limit of {_DEEPEST}", start)

    def _escape(self, start: int) -> Piece:
        letter = self.take_raw()
        if letter in _FIXED:
            return _FIXED[letter]
        if letter == "Z":
            return pieces.line_end(self.flags - {"m"})
        if letter in ("b", "B"):
            if letter == "b" and self.peek() and self.source.startswith("{g}", self.at):
                self.fail(r"\b{g} (a grapheme boundary), which is not supported,", start)
            return pieces.word_boundary(self.flags, negated=letter == "B")
        if letter == "k":
            name = self._group_name(start) if self.take("<") else self.fail(r"\k without a <name>", start)
            if name not in self._names:
                self.fail(f"a reference to '{name}', which no earlier group is named,", start)
            return pieces.back_reference(self._names[name], self.flags)
        if letter and letter in digits[1:]:
            while self.peek() in tuple(digits) and int(letter + self.peek()) <= self._groups:
                letter += self.take()
            self._highest_reference = max(self._highest_reference, int(letter))
            return pieces.back_reference(int(letter), self.flags)
        escaped = self._escaped(letter, start)
        return pieces.one_of(self._span(escaped, escaped) if isinstance(escaped, int) else escaped)

    def _escaped(self, letter: str, start: int) -> int | Chars:
        """The escapes that are allowed in a class too."""
        if not letter:
            self.fail("a backslash with nothing after it", start)
        if letter in "dDhHsSvVwW":
            return classes.shorthand(letter, unicode="U" in self.flags)
        if letter in "pP":
            name = self.until_brace(start) if self.take("{") else self.take()
            chars = classes.named_class(name, unicode="U" in self.flags, any_case="i" in self.flags)
            if chars is None:
                self.fail(f"the unknown character property '{name}'", start)
            return classes.complement(chars) if letter == "P" else chars
        if letter in "0xucN":
            code = self._code(letter, start)
            return self.fail(rf"a malformed \{letter} escape", start) if code is None else code
        if letter in ascii_letters + digits and letter not in _CONTROLS:
            self.fail(rf"the escape \{letter}, which Java does not allow there,", start)
        return _CONTROLS.get(letter, ord(letter))

    def _code(self, letter: str, start: int) -> int | None:
        if letter == "0":
            number = self.take(octdigits, 3 if self.peek() < "4" else 2)
            return int(number, 8) if number else None
        if letter == "c":
            return ord(char) ^ 64 if (char := self.take()) else None
        if letter == "N":
            name = self.until_brace(start).strip() if self.take("{") else ""
            try:
                return ord(unicodedata.lookup(name))
            except (KeyError, TypeError, UnicodeError):
                return None
        if letter == "x" and self.take("{"):
            number = self.take(hexdigits, inf)
            return int(number, 16) if number and self.take("}") and int(number, 16) <= classes.LAST else None
        width = 2 if letter == "x" else 4
        if len(number := self.take(hexdigits, width)) < width:
            return None
        code = int(number, 16)
        if 0xD800 <= code < 0xDC00 and (low := _LOW_SURROGATE.match(self.source, self.at)):
            self.at = low.end()
            return 0x10000 + (code - 0xD800) * 0x400 + int(low[1], 16) - 0xDC00
        return code

    def _class(self, start: int) -> Chars:
        self._descend(start)
        negated = self.source.startswith("^", self.at) and self.take()
        operands: list[list[Chars]] = [[]]
        while not (operands[-1] and self.take("]")):
            char, at = self.peek(), self.at
            if not char:
                self.fail("an unclosed '['", start)
            if self.source.startswith("&&", at):
                self.at += 2
                if not operands[-1] or self.peek() in ("&", "]"):
                    self.fail("'&&' without a class on each side, which is not supported,", at)
                operands.append([])
            else:
                operands[-1].append(self._class(at) if self.take("[") else self._range(at))
        self._depth -= 1
        chars = classes.intersection(*(classes.union(*members) for members in operands))
        return classes.complement(chars) if negated else chars

    def _range(self, start: int) -> Chars:
        low = self._member(ends_range=False)
        if not isinstance(low, int):
            return low
        if self.peek() != "-" or self.source[self.at + 1 : self.at + 2] in ("[", "]", ""):
            return self._span(low, low)
        self.take()
        high = self._member(ends_range=True) if self.peek() else low
        if not isinstance(high, int) or high < low:
            self.fail("a range that does not run from one character up to another", start)
        return self._span(low, high)

    def _member(self, *, ends_range: bool) -> int | Chars:
        char = self.take()
        if char != "\\":
            return ord(char)
        letter = self.take_raw()
        if letter == "v" and (ends_range or self.source.startswith("-", self.at)):
            return ord("\v")
        return self._escaped(letter, self.at - len(letter) - 1)

    def _span(self, low: int, high: int) -> Chars:
        if "i" in self.flags:
            return classes.ignoring_case(low, high, unicode="u" in self.flags)
        return ((low, high),)
