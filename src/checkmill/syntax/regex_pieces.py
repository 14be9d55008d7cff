"""The parts of a Java regex, each spelt for RE2 and for the `regex` module."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from checkmill.frozen import frozen
from checkmill.syntax.regex_classes import LAST, Chars, complement, defined

LINE_ENDS = "0a 0d 85 2028-2029"

_END = r"[\n\r\x85\u2028\u2029]"
_OUTSIDE_CRLF = r"(?!(?<=\r)\n)"
# To Java 17 a word has letters and digits of any script, with their combining marks.
_WORD_BEFORE = r"(?<=_|[\p{L}\p{Nd}]\p{Mn}*)"
_WORD_AFTER = r"(?=[\p{L}\p{Nd}_]|\p{Mn}(?<=[\p{L}\p{Nd}]\p{Mn}+))"
_UNICODE_WORD = r"[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\u200c\u200d]"


class RepeatedClass(NamedTuple):
    """One class of characters, repeated."""

    chars: Chars
    least: int
    most: int | None


@frozen
class Piece:
    backtracking: str
    re2: str | None = None
    """Here `$` is Java's, and is only found where nothing can follow it."""
    longest: float = 0
    """In characters. Infinite where Java cannot look behind for it."""
    open_repeats: int = 0
    """How many repeats of one character, like `a+`, are left out of `longest`."""
    one_way: bool = True
    """Whether it is free of alternatives and of repeats that vary."""
    size: int = 1
    """With counted repeats written out, as the `regex` module does in memory."""
    chars: Chars | None = None
    """Where it is a single character."""
    bracketed: bool = False
    runs: tuple[RepeatedClass | Literal["^", "$"], ...] | None = None
    """Where it is nothing but runs and anchors."""


EMPTY = Piece("", "")
START = Piece(r"\A", "^", runs=("^",))
END = Piece(r"\Z", r"\z", runs=("$",))
GRAPHEME = Piece(r"\X", longest=math.inf, one_way=False)
LINE_BREAK = Piece(r"(?:\r\n|[\n-\r\x85\u2028\u2029])", r"(?:\r\n|[\n-\r\x85\x{2028}\x{2029}])", longest=2)


def one_of(chars: Chars) -> Piece:
    spellings = _spell(chars, r"\U{:08x}"), _spell(chars, r"\x{{{:x}}}")
    return Piece(*spellings, longest=1, size=len(chars) or 1, chars=chars, runs=(RepeatedClass(chars, 1, 1),))


def dot(flags: frozenset[str]) -> Piece:
    return one_of(complement(() if "s" in flags else defined("0a" if "d" in flags else LINE_ENDS)))


def line_start(flags: frozenset[str]) -> Piece:
    if "m" not in flags:
        return START
    return Piece(r"(?<![^\n])(?!\Z)" if "d" in flags else rf"(?:\A|(?<={_END})){_OUTSIDE_CRLF}(?!\Z)")


def line_end(flags: frozenset[str]) -> Piece:
    if "d" in flags:
        return Piece(r"(?![^\n])" if "m" in flags else r"(?=\n?\Z)")
    if "m" in flags:
        return Piece(rf"(?={_END}|\Z){_OUTSIDE_CRLF}")
    return Piece(rf"(?=(?:\r\n|{_END})?\Z){_OUTSIDE_CRLF}", "$", runs=("$",))


def word_boundary(flags: frozenset[str], *, negated: bool) -> Piece:
    before, after = (f"(?<={_UNICODE_WORD})", f"(?={_UNICODE_WORD})") if "U" in flags else (_WORD_BEFORE, _WORD_AFTER)
    boundary = f"(?:{before}(?!{after})|(?!{before}){after})"
    return Piece(f"(?!{boundary})" if negated else boundary, size=50)


def back_reference(group: int, flags: frozenset[str]) -> Piece:
    # Wider than Java without (?u): the `regex` module cannot limit a reference's case folding to ASCII.
    case = "i-f" if "i" in flags else ""
    return Piece(rf"(?{case}:\g<{group}>)", longest=math.inf)


def sequence(pieces: Sequence[Piece]) -> Piece:
    joined = _joined(pieces, "")
    if any("$" in (piece.re2 or "") for piece in pieces[:-1]):
        joined = replace(joined, re2=None)
    return replace(
        joined,
        longest=sum(piece.longest for piece in pieces),
        open_repeats=sum(piece.open_repeats for piece in pieces),
        one_way=all(piece.one_way for piece in pieces),
        runs=tuple(run for piece in pieces for run in piece.runs or ()) if all(each.runs for each in pieces) else None,
    )


def either(pieces: Sequence[Piece]) -> Piece:
    return replace(
        _joined(pieces, "|"),
        longest=max(piece.longest for piece in pieces),
        open_repeats=max(piece.open_repeats for piece in pieces),
        one_way=len(pieces) == 1 and pieces[0].one_way,
        runs=pieces[0].runs if len(pieces) == 1 else None,
    )


def group(opening: str, body: Piece) -> Piece:
    spelling = f"{opening}{body.backtracking})"
    if opening in ("(", "(?:"):
        re2 = None if body.re2 is None else f"(?:{body.re2})"
        return replace(body, backtracking=spelling, re2=re2, chars=None, bracketed=True)
    if opening == "(?>":
        # The `regex` module reads a look-behind from the right, so it would commit to another choice.
        return Piece(spelling, longest=body.longest if body.one_way else math.inf, size=body.size, bracketed=True)
    return Piece(spelling, size=body.size)


def repeat(body: Piece, least: int, most: int | None, mode: str) -> Piece:
    """`mode` is empty, `?` for reluctant or `+` for possessive."""
    if body is LINE_BREAK:
        # Java does not take a repeated \R apart again.
        body = group("(?>", body)
    signs = {(0, None): "*", (1, None): "+", (0, 1): "?", (least, least): f"{{{least}}}"}
    count = signs.get((least, most), f"{{{least},{most or ''}}}")
    is_open = most is None and body.chars is not None and not mode
    is_optional = (least, most) == (0, 1)
    if is_open:
        longest = 0.0
    elif most is None or mode == "+" or body.longest == math.inf or not (body.one_way or is_optional):
        longest = math.inf
    else:
        longest = body.longest * most
    re2 = None if body.re2 is None or "$" in body.re2 or mode == "+" else _operand(body.re2, body) + count
    return Piece(
        _operand(body.backtracking, body) + count + mode,
        re2,
        longest,
        open_repeats=body.open_repeats + is_open,
        one_way=body.one_way and least == most,
        size=body.size * (least + 1),
        runs=(RepeatedClass(body.chars, least, most),) if body.chars and mode != "+" else None,
    )


def _operand(spelling: str, piece: Piece) -> str:
    return spelling if piece.bracketed or piece.chars is not None else f"(?:{spelling})"


def _joined(pieces: Sequence[Piece], separator: str) -> Piece:
    re2 = [piece.re2 for piece in pieces if piece.re2 is not None]
    return Piece(
        separator.join(piece.backtracking for piece in pieces),
        separator.join(re2) if len(re2) == len(pieces) else None,
        size=sum(piece.size for piece in pieces) or 1,
    )


def _spell(chars: Chars, wide_escape: str) -> str:
    def one(code: int) -> str:
        if code < 0x80 and (chr(code).isalnum() or chr(code) in " !%,/:;<=>@_"):
            return chr(code)
        return rf"\x{code:02x}" if code < 0x100 else wide_escape.format(code)

    if len(chars) == 1 and chars[0][0] == chars[0][1]:
        return one(chars[0][0])
    negated = not chars or (chars[-1][1] == LAST and chars != ((0, LAST),))
    spans = complement(chars) if negated else chars
    listed = "".join(one(low) if low == high else f"{one(low)}-{one(high)}" for low, high in spans)
    return f"[^{listed}]" if negated else f"[{listed}]"
