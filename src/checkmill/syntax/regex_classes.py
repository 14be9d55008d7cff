"""Sets of characters, and the names that Java has for them.

Every class becomes plain ranges, so that all engines agree on it and intersections need no support from them.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import groupby
from typing import TypeAlias

Chars: TypeAlias = tuple[tuple[int, int], ...]
"""Inclusive ranges of code points, in order, with a gap between each two."""

LAST = 0x10FFFF

# A definition is a union of hexadecimal ranges, general categories and `:properties`. `^` inverts all of it.
_SPACE = "Z 09-0d 85"
_POSIX = {
    "Alnum": ("30-39 41-5a 61-7a", ":Alphabetic Nd"),
    "Alpha": ("41-5a 61-7a", ":Alphabetic"),
    "Blank": ("09 20", "09 Zs"),
    "Cntrl": ("00-1f 7f", "Cc"),
    "Digit": ("30-39", "Nd"),
    "Graph": ("21-7e", "^ Z Cc Cs Cn"),
    "Lower": ("61-7a", ":Lowercase"),
    "Print": ("20-7e", "^ Zl Zp Cc Cs Cn"),
    "Punct": ("21-2f 3a-40 5b-60 7b-7e", "P"),
    "Space": ("09-0d 20", _SPACE),
    "Upper": ("41-5a", ":Uppercase"),
    "XDigit": ("30-39 41-46 61-66", "Nd :Hex_Digit"),
}
_SHORTHANDS = {
    "d": _POSIX["Digit"],
    "s": _POSIX["Space"],
    "w": ("30-39 41-5a 5f 61-7a", ":Alphabetic M Nd Pc 200c-200d"),
    "h": ("09 20 a0 1680 180e 2000-200a 202f 205f 3000",) * 2,
    "v": ("0a-0d 85 2028-2029",) * 2,
}
_UNICODE_POSIX = {name.upper(): wide for name, (_, wide) in _POSIX.items()}
_BINARY = {
    **_UNICODE_POSIX,
    **{name.upper(): f":{name}" for name in ("Alphabetic", "Ideographic", "Lowercase", "Uppercase")},
    **dict.fromkeys(("HEXDIGIT", "HEX_DIGIT"), _UNICODE_POSIX["XDIGIT"]),
    **dict.fromkeys(("JOINCONTROL", "JOIN_CONTROL"), "200c-200d"),
    **dict.fromkeys(("NONCHARACTERCODEPOINT", "NONCHARACTER_CODE_POINT"), ":Noncharacter_Code_Point"),
    **dict.fromkeys(("WHITESPACE", "WHITE_SPACE"), _SPACE),
    "ASSIGNED": "^ Cn",
    "CONTROL": "Cc",
    "LETTER": "L",
    "PUNCTUATION": "P",
    "TITLECASE": "Lt",
    "WORD": _SHORTHANDS["w"][1],
}
_CATEGORIES = "C Cc Cf Cn Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs"
_IGNORABLE = "00-08 0e-1b 7f-9f Cf"
_NAMED = {
    **{name: name for name in _CATEGORIES.split()},
    **{name: narrow for name, (narrow, _) in _POSIX.items()},
    "ASCII": "00-7f",
    "L1": "00-ff",
    "LC": "Ll Lt Lu",
    "LD": "L Nd",
    "all": "^",
    "javaAlphabetic": ":Alphabetic",
    "javaDefined": "^ Cn",
    "javaDigit": "Nd",
    "javaISOControl": "Cc",
    "javaIdentifierIgnorable": _IGNORABLE,
    "javaIdeographic": ":Ideographic",
    "javaJavaIdentifierPart": f"L Nl Sc Pc Nd Mc Mn {_IGNORABLE}",
    "javaJavaIdentifierStart": "L Nl Sc Pc",
    "javaLetter": "L",
    "javaLetterOrDigit": "L Nd",
    "javaLowerCase": ":Lowercase",
    "javaMirrored": ":Bidi_Mirrored",
    "javaSpaceChar": "Z",
    "javaTitleCase": "Lt",
    "javaUnicodeIdentifierPart": f":ID_Continue 2e2f {_IGNORABLE}",
    "javaUnicodeIdentifierStart": ":ID_Start 2e2f",
    "javaUpperCase": ":Uppercase",
    "javaWhitespace": "09-0d 1c-20 1680 2000-2006 2008-200a 2028-2029 205f 3000",
}
_ANY_CASE = {
    **dict.fromkeys(("41-5a", "61-7a"), "41-5a 61-7a"),
    **dict.fromkeys(("Ll", "Lt", "Lu"), "Ll Lt Lu"),
    **dict.fromkeys((":Lowercase", ":Uppercase"), ":Lowercase :Uppercase Lt"),
}
_ASCII_CASES = tuple((code, code ^ 0x20, code | 0x20) for code in (*range(0x41, 0x5B), *range(0x61, 0x7B)))


def union(*sets: Chars) -> Chars:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(span for chars in sets for span in chars):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def complement(chars: Chars) -> Chars:
    starts, ends = [0, *(high + 1 for _, high in chars)], [*(low - 1 for low, _ in chars), LAST]
    return tuple((low, high) for low, high in zip(starts, ends, strict=True) if low <= high)


def intersection(*sets: Chars) -> Chars:
    return complement(union(*map(complement, sets)))


def ignoring_case(low: int, high: int, *, unicode: bool) -> Chars:
    cases = _unicode_cases() if unicode else _ASCII_CASES
    if unicode and low == high:
        upper, folded = _upper_and_folded(low)
        others = [code for code, _, its_folded in cases if its_folded == folded != upper]
    else:
        others = [code for code, upper, folded in cases if low <= upper <= high or low <= folded <= high]
    return union(((low, high),), tuple((code, code) for code in others))


def shorthand(letter: str, *, unicode: bool) -> Chars:
    r"""The class `\d`, `\D`, `\s` and so on."""
    chars = defined(_SHORTHANDS[letter.lower()][unicode])
    return complement(chars) if letter.isupper() else chars


def named_class(name: str, *, unicode: bool, any_case: bool) -> Chars | None:
    r"""The class `\p{name}`, if Java knows it."""
    key, equals, value = name.partition("=")
    if equals and key.lower() in ("sc", "script"):
        return _script(value)
    if equals and key.lower() in ("blk", "block"):
        return _block(value)
    if equals:
        definition = _NAMED.get(value) if key.lower() in ("gc", "general_category") else None
    elif name.startswith("In"):
        return _block(name[2:])
    elif name.startswith("Is"):
        definition = _BINARY.get(name[2:].upper()) or _NAMED.get(name[2:])
        if not definition:
            return _script(name[2:])
    else:
        definition = (_UNICODE_POSIX.get(name.upper()) if unicode else None) or _NAMED.get(name)
    if not definition:
        return None
    if any_case and "titlecase" in name.lower():
        definition = ":Uppercase"
    return defined(_ANY_CASE.get(definition, definition) if any_case else definition)


@cache
def defined(definition: str) -> Chars:
    if definition.startswith("^"):
        return complement(defined(definition[1:]))
    sets: list[Chars] = []
    for word in definition.split():
        if word.startswith(":"):
            sets.append(_property(word[1:]) or ())
        elif word[0].isupper():
            sets += [chars for category, chars in _categories().items() if category.startswith(word)]
        else:
            low, _, high = word.partition("-")
            sets.append(((int(low, 16), int(high or low, 16)),))
    return union(*sets)


def _script(name: str) -> Chars | None:
    return _property(f"Script={name}") if re.fullmatch(r"[A-Za-z]+(_[A-Za-z]+)*", name) else None


def _block(name: str) -> Chars | None:
    return _property(f"Block={name}") if re.fullmatch(r"[A-Za-z]+([ _-]?[A-Za-z0-9])*+", name) else None


@cache
def _property(name: str) -> Chars | None:
    import regex

    try:
        runs = regex.compile(rf"\p{{{name}}}+")
    except regex.error:
        return None
    return tuple((run.start(), run.end() - 1) for run in runs.finditer(_every_character()))


@cache
def _every_character() -> str:
    return "".join("".join(map(chr, range(plane, plane + 0x10000))) for plane in range(0, LAST, 0x10000))


@cache
def _categories() -> dict[str, Chars]:
    spans = defaultdict(list)
    start = 0
    for category, run in groupby(map(unicodedata.category, _every_character())):
        end = start + sum(1 for _ in run)
        spans[category].append((start, end - 1))
        start = end
    return {category: tuple(chars) for category, chars in spans.items()}


@cache
def _unicode_cases() -> tuple[tuple[int, int, int], ...]:
    cased = (code for code in range(0x20000) if chr(code).lower() != chr(code).upper())
    return tuple((code, *_upper_and_folded(code)) for code in cased)


def _upper_and_folded(code: int) -> tuple[int, int]:
    # Java maps one character to one, where Python may give several.
    character = chr(code)
    upper = next(text for text in (character.upper(), character.title(), character) if len(text) == 1)
    return ord(upper), ord(upper.lower()[0])
