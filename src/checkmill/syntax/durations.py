"""Durations such as `14d` or `90 minutes`."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Self

from checkmill.frozen import frozen

_MICROSECONDS = {
    ("d", "day"): Fraction(86_400_000_000),
    ("h", "hr", "hour"): Fraction(3_600_000_000),
    ("m", "min", "minute"): Fraction(60_000_000),
    ("s", "sec", "second"): Fraction(1_000_000),
    ("ms", "milli", "millisecond"): Fraction(1000),
    ("µs", "micro", "microsecond"): Fraction(1),
    ("ns", "nano", "nanosecond"): Fraction(1, 1000),
}
_UNITS = {
    spelling: size
    for (symbol, *words), size in _MICROSECONDS.items()
    for spelling in (symbol, *words, *(f"{word}s" for word in words))
}
_DURATION = re.compile(r"\s*([+-]?[0-9]{1,24}(?:\.[0-9]{1,24})?)\s*([^\W\d]+)\s*")
_LONGEST = timedelta(days=366_000)


@frozen
class Duration:
    length: timedelta
    in_days: bool
    """Written in days, so it follows the calendar across a change of daylight saving."""
    text: str

    def __str__(self) -> str:
        return self.text

    def __neg__(self) -> Self:
        return replace(self, length=-self.length)

    def after(self, moment: datetime) -> datetime:
        # Adding to a time on the clock, even nothing, forgets which of two such times it was.
        start = moment if self.in_days and self.length else moment.astimezone(UTC)
        return (start + self.length).astimezone(UTC).astimezone(moment.tzinfo)


def parse_duration(text: str) -> Duration:
    found = _DURATION.fullmatch(text)
    # Keyboards give the Greek letter for the micro sign.
    unit = found[2].lower().replace("\N{GREEK SMALL LETTER MU}", "µ") if found else ""
    if not found or unit not in _UNITS:
        raise ValueError(
            f"'{text}' is not a duration: write a number and a unit (d, h, m, s, ms, µs or ns), such as 14d"
        )
    if found[2] == "M":
        raise ValueError(f"'{text}' is not a duration: there are no months, and minutes are written with a small m")
    microseconds = round(Fraction(found[1]) * _UNITS[unit])
    if abs(microseconds) > _LONGEST // timedelta(microseconds=1):
        raise ValueError(f"'{text}' is longer than 1,000 years")
    return Duration(timedelta(microseconds=microseconds), in_days=unit.startswith("d"), text=text)
