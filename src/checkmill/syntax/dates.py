"""Java date patterns. A pattern compiles to one regular expression, which Python and every engine use."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from typing import Any

from checkmill.frozen import frozen

_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"MSK": 3, "JST": 9, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5}
_ZONE_HOURS |= {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7}

_UP_TO_12, _UP_TO_59 = "0[1-9]|1[0-2]", "[0-5][0-9]"
_TWO_DIGITS = {
    "M": ("month", _UP_TO_12),
    "L": ("month", _UP_TO_12),
    "d": ("day", "0[1-9]|[12][0-9]|3[01]"),
    "H": ("hour", "[01][0-9]|2[0-3]"),
    "k": ("clock_hour", "0[1-9]|1[0-9]|2[0-4]"),
    "h": ("half_day_clock_hour", _UP_TO_12),
    "K": ("half_day_hour", "0[0-9]|1[01]"),
    "m": ("minute", _UP_TO_59),
    "s": ("second", _UP_TO_59),
    "Q": ("quarter", "0[1-4]"),
}
_HOURS, _MINUTES = "[+-](?:0[0-9]|1[0-8])", "[0-5][0-9]"
_OFFSETS = {1: f"{_HOURS}(?:{_MINUTES})?", 2: _HOURS + _MINUTES, 3: f"{_HOURS}:{_MINUTES}"}
_ISO_OFFSET = f"{_HOURS}(?::?{_MINUTES})?"
_UTC_NAMES = "UTC|GMT|utc|gmt"
# A name such as CST or IST stands for several zones, so it is taken only after an offset, where it adds nothing.
_EXPORTED_OFFSET = (
    f" ?(?:{_UTC_NAMES}|Z|z|(?:{_UTC_NAMES})?(?:{_ISO_OFFSET}|[+-][0-9](?::{_MINUTES})?)(?: [A-Z]{{2,5}})?)"
)
_PIECE = re.compile(r"([A-Za-z])\1*|'(?:[^']|'')*+'|.", re.DOTALL)
_HINTS = {
    "Y": "; Y counts years by weeks, which depend on Java's locale, and the year is yyyy",
    "T": "; put a literal letter in quotes, as in 'T'",
    **dict.fromkeys("wWec", "; weeks depend on Java's locale"),
    **dict.fromkeys("VvO", "; write the zone as an offset, with XXX"),
}

HOUR_UNITS = ("hour", "clock_hour", "half_day_clock_hour", "half_day_hour")


@frozen
class Letters:
    """One run of pattern letters."""

    unit: str
    letters: str
    regex: str
    width: int | None = None
    """In characters, where it never varies."""
    names: Mapping[str, int] = field(default_factory=dict)
    """The value of each word, where the field is not written in digits."""


@frozen
class Bracket:
    """The start or end of an optional section."""

    opens: bool


Part = Letters | Bracket | str


@frozen
class Slot:
    """Where a field is found in matching text."""

    field: Letters
    group: int
    start: int | None
    """The index of its first character, where that and its width never vary."""


@frozen
class DatePattern:
    text: str
    parts: tuple[Part, ...]

    @cached_property
    def regex(self) -> str:
        """Means the same to Java, RE2 and Python. It bounds each field, but does not know a month's length."""
        return "".join(_part_regex(part) for part in self.parts)

    @cached_property
    def slots(self) -> Mapping[str, tuple[Slot, ...]]:
        """By unit. A unit has several slots if the pattern repeats it, as in `yyyy/yyyy-MM`."""
        slots: dict[str, tuple[Slot, ...]] = {}
        position: int | None = 0
        group = 0
        for part in self.parts:
            width = len(part) if isinstance(part, str) else part.width if isinstance(part, Letters) else None
            if isinstance(part, Letters):
                group += 1
                slots[part.unit] = (*slots.get(part.unit, ()), Slot(part, group, position if width else None))
            position = position + width if position is not None and width else None
        return slots

    @cached_property
    def in_any_case(self) -> "DatePattern":
        """For reading cells. It also takes `DEC` and `pm`, which Java would not."""
        return DatePattern(self.text, tuple(_in_any_case(part) for part in self.parts))

    def parse(self, text: str, zone: tzinfo) -> datetime:
        """Read strictly. What the pattern leaves out comes from 1970-01-01T00:00 in `zone`."""
        try:
            return _assemble(self._values(text), zone).astimezone(UTC).astimezone(zone)
        except (ValueError, OverflowError):
            raise ValueError(f"'{text}' is not a date in the pattern {self.text}") from None

    def format(self, moment: datetime) -> str:
        return "".join(
            part if isinstance(part, str) else _write(part, moment)
            for part in self.parts
            if not isinstance(part, Bracket)
        )

    def truncate(self, moment: datetime) -> datetime:
        """Drop whatever is finer than the pattern's finest field."""
        if "fraction" in self.slots:
            step = 10 ** max(6 - len(self.slots["fraction"][0].field.letters), 0)
            return moment.replace(microsecond=moment.microsecond // step * step)
        dropped: dict[str, Any] = {"microsecond": 0}
        for name, units, first in (
            ("second", ("second",), 0),
            ("minute", ("minute",), 0),
            ("hour", HOUR_UNITS, 0),
            ("day", ("day", "day_of_year", "weekday"), 1),
            ("month", ("month",), (moment.month - 1) // 3 * 3 + 1 if "quarter" in self.slots else 1),
        ):
            if any(unit in self.slots for unit in units):
                break
            dropped[name] = first
        return moment.replace(**dropped)

    def _values(self, text: str) -> dict[str, int]:
        found = re.fullmatch(self.regex, text)
        if not found:
            raise ValueError(text)
        values: dict[str, int] = {}
        for unit, slots in self.slots.items():
            for value in (_read(slot.field, found[slot.group]) for slot in slots if found[slot.group]):
                if values.setdefault(unit, value) != value:
                    raise ValueError(text)
        return values


@lru_cache(maxsize=256)
def date_pattern(text: str) -> DatePattern:
    try:
        parts = tuple(_parts(text))
        units = {part.unit for part in parts if isinstance(part, Letters)}
        if not units:
            raise ValueError("it has no date or time field")
    except ValueError as error:
        raise ValueError(f"'{text}' is not a date pattern: {error}") from None
    return DatePattern(text, parts)


def _parts(text: str) -> Iterator[Part]:
    depth = 0
    for found in _PIECE.finditer(text):
        piece = found[0]
        if found[1]:
            yield _field(piece)
        elif piece in "[]":
            depth += 1 if piece == "[" else -1
            if not 0 <= depth <= 20:
                raise ValueError("its square brackets do not pair up")
            yield Bracket(opens=piece == "[")
        elif piece == "'":
            raise ValueError("a quote is not closed")
        elif piece in "#{}%":
            raise ValueError(f"'{piece}' is reserved; patterns use Java's letters, as in yyyy-MM-dd")
        else:
            yield (piece[1:-1].replace("''", "'") or "'") if piece[0] == "'" else piece
    yield from [Bracket(opens=False)] * depth


def _field(letters: str) -> Letters:
    letter, count = letters[0], len(letters)
    if letter in "yu" and count <= 4:
        if count == 2:
            return Letters("year", letters, "[0-9]{2}", 2)
        return Letters("year", letters, f"[0-9]{{{count},4}}", 4 if count == 4 else None)
    if letter in _TWO_DIGITS and count <= 2:
        unit, regex = _TWO_DIGITS[letter]
        if count == 2:
            return Letters(unit, letters, regex, 2)
        one_digit = "[0-9]" if re.fullmatch(regex, "00") else "[1-4]" if letter == "Q" else "[1-9]"
        return Letters(unit, letters, f"{regex}|{one_digit}")
    if letter in "MLE" and count <= 4:
        unit, words = ("weekday", _WEEKDAYS) if letter == "E" else ("month", _MONTHS)
        names = {word if count == 4 else word[:3]: number for number, word in enumerate(words.split(), 1)}
        return Letters(unit, letters, "|".join(names), None if count == 4 else 3, names)
    if letter == "D" and count <= 3:
        return Letters("day_of_year", letters, f"[0-9]{{{count},3}}", 3 if count == 3 else None)
    if letter == "S" and count <= 9:
        return Letters("fraction", letters, f"[0-9]{{{count}}}", count)
    if letters == "a":
        return Letters("half_day", letters, "AM|PM", 2, {"AM": 0, "PM": 1})
    if letter == "Z" and count <= 3:
        return Letters("offset", letters, _OFFSETS[2], 5)
    if letter in "Xx" or letters == "ZZZZZ":
        style = count if count <= 3 else count - 2
        if style in _OFFSETS:
            return Letters("offset", letters, _OFFSETS[style] + ("" if letter == "x" else "|Z"))
    if letter == "z" and count <= 3:
        seconds = {name: hours * 3600 for name, hours in _ZONE_HOURS.items()}
        return Letters("offset", letters, "|".join([*seconds, _OFFSETS[3]]), names=seconds)
    raise ValueError(f"'{letters}' is not a supported field{_HINTS.get(letter, '')}")


def _part_regex(part: Part) -> str:
    if isinstance(part, Letters):
        return f"({part.regex})"
    if isinstance(part, Bracket):
        return "(?:" if part.opens else ")?"
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", part)


def _in_any_case(part: Part) -> Part:
    if not isinstance(part, Letters) or not part.names:
        return part
    return replace(part, regex=re.sub("[A-Za-z]", lambda found: f"[{found[0]}{found[0].swapcase()}]", part.regex))


def _read(part: Letters, text: str) -> int:
    if text in part.names:
        return part.names[text]
    if part.unit == "offset":
        digits = text[1:].replace(":", "").ljust(4, "0")
        return (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * (-1 if text[0] == "-" else 1)
    if part.unit == "fraction":
        return int(text[:6].ljust(6, "0"))
    return int(text) + (2000 if part.unit == "year" and part.width == 2 else 0)


def _units_of(moment: datetime) -> dict[str, int]:
    return {
        "year": moment.year,
        "quarter": (moment.month + 2) // 3,
        "month": moment.month,
        "day": moment.day,
        "day_of_year": moment.timetuple().tm_yday,
        "weekday": moment.isoweekday(),
        "half_day": moment.hour // 12,
        "hour": moment.hour,
        "clock_hour": moment.hour or 24,
        "half_day_hour": moment.hour % 12,
        "half_day_clock_hour": moment.hour % 12 or 12,
        "minute": moment.minute,
        "second": moment.second,
        "fraction": moment.microsecond,
        "offset": int((moment.utcoffset() or timedelta()).total_seconds()),
    }


def _assemble(values: Mapping[str, int], zone: tzinfo) -> datetime:
    year = values.get("year", 1970)
    if "day_of_year" in values:
        day = date(year, 1, 1) + timedelta(days=values["day_of_year"] - 1)
    else:
        day = date(year, values.get("month", values.get("quarter", 1) * 3 - 2), values.get("day", 1))
    in_half_day = values.get("half_day_hour", values.get("half_day_clock_hour", 0)) % 12
    hour = values.get("hour", values.get("clock_hour", in_half_day + 12 * values.get("half_day", 0))) % 24
    clock = (hour, values.get("minute", 0), values.get("second", 0), values.get("fraction", 0))
    if "offset" in values:
        zone = timezone(timedelta(seconds=values["offset"]))
    moment = datetime(day.year, day.month, day.day, *clock, tzinfo=zone)
    actual = _units_of(moment)
    whole_date = "year" in values and ("day_of_year" in values or {"month", "day"} <= values.keys())
    if any(actual[unit] != value for unit, value in values.items() if whole_date or unit != "weekday"):
        raise ValueError(values)
    return moment


def _write(part: Letters, moment: datetime) -> str:
    value, count = _units_of(moment)[part.unit], len(part.letters)
    if part.unit == "offset":
        return _write_offset(part, value, moment.tzname())
    if part.names:
        return next(name for name, number in part.names.items() if number == value)
    if part.unit == "fraction":
        return f"{value:06}000"[:count]
    return f"{value % 100 if part.unit == 'year' and count == 2 else value:0{count}}"


def _write_offset(part: Letters, seconds: int, zone_name: str | None) -> str:
    if zone_name and part.names.get(zone_name) == seconds:
        return zone_name
    hours, minutes = divmod(abs(seconds) // 60, 60)
    start = f"{'-' if seconds < 0 else '+'}{hours:02}"
    spellings = ["Z"] * (seconds == 0) + [start] * (minutes == 0) + [f"{start}{minutes:02}", f"{start}:{minutes:02}"]
    return next(spelling for spelling in spellings if re.fullmatch(part.regex, spelling))


def _iso_timestamp(separators: str, offsets: str) -> DatePattern:
    start, end = Bracket(opens=True), Bracket(opens=False)
    separator = Letters("separator", "T", f"[{separators}]", 1)
    fraction = Letters("fraction", "S", "[0-9]{1,9}")
    offset = Letters("offset", "XXX", offsets)
    seconds = (start, *_parts(":ss"), start, ".", fraction, end, end)
    time = (start, separator, *_parts("HH:mm"), *seconds, start, offset, end, end)
    return DatePattern("ISO 8601", (*_parts("yyyy-MM-dd"), *time))


DEFAULT_CELL_PATTERN = date_pattern("yyyy-MM-dd'T'HH:mm:ss.SSSZ")
ISO_DATE = date_pattern("yyyy-MM-dd")
ISO_TIMESTAMP = _iso_timestamp("T ", f"{_ISO_OFFSET}|Z")
"""For reading cells: a date, perhaps with a time after `T` or a space, a fraction and an offset."""
EXPORTED_TIMESTAMP = _iso_timestamp("Tt ", _EXPORTED_OFFSET)
"""`ISO_TIMESTAMP`, and the zone as databases and logs write it: ` UTC`, ` -0800`, ` GMT+1` or ` +0100 CET`."""
