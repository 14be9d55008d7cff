"""Helpers for messages to people."""

import difflib
import math
import re
from bisect import bisect
from collections.abc import Iterable

_MOST_COMPARED = 600
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suffix that names the closest known word, or nothing."""
    by_folded = {name.lower(): name for name in known}
    candidates = sorted(by_folded)
    if len(candidates) > _MOST_COMPARED:  # a large job with many slips must not take minutes to refuse
        place = bisect(candidates, word.lower())
        candidates = candidates[max(place - 10, 0) : place + 10]
    close = difflib.get_close_matches(word.lower(), candidates, n=1, cutoff=0.7)
    return f"; did you mean '{by_folded[close[0]]}'?" if close else ""


def listing(items: Iterable[object], most: int = 30) -> str:
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def show_number(value: float, *apart_from: float) -> str:
    """Six significant digits, or all of them where fewer would blur it with a number beside it."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value == int(value) and abs(value) < 1e16:
        return str(int(value))
    short = f"{value:.2f}" if 1e4 <= abs(value) < 1e16 else f"{value:.6g}"
    blurred = any(other != value and math.isclose(other, value, rel_tol=2e-5) for other in apart_from)
    return repr(value) if blurred or float(short).is_integer() else short


def show_share(share: float) -> str:
    """Never 0% or 100% for a share that is not."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def show_age(seconds: float, *apart_from: float) -> str:
    """In the largest unit that fits, or in seconds where that would blur it with an age beside it."""
    shown = _in_largest_unit(seconds)
    if any(other != seconds and _in_largest_unit(other) == shown for other in apart_from):
        return f"{show_number(seconds, *apart_from)} seconds"
    return shown


def _in_largest_unit(seconds: float) -> str:
    if not math.isfinite(seconds):
        return show_number(seconds)
    unit, size = next((each for each in _UNITS if abs(seconds) >= each[1]), _UNITS[-1])
    amount = show_number(round(seconds / size, 1) if size > 1 else seconds)
    return f"{amount} {unit}" + ("" if amount == "1" else "s")


def printable(text: str) -> str:
    """Spell out control characters, so that data cannot drive a terminal or break XML."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def upper_snake(name: str) -> str:
    """`differByLT` becomes `DIFFER_BY_LT`, as metric and check names are stored."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).upper()


def distinct_names(names: Iterable[str]) -> list[str]:
    """One that repeats an earlier one gets underscores at its end."""
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct
