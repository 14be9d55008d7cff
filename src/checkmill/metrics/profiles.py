"""A column's distribution in one run, and the text that stores it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple, Self

from checkmill.results import compact_json, storable

PARTS = 50
"""A profile keeps so many of the commonest values, and cuts numbers into so many parts."""

_LONGEST_VALUE = 48


class Step(NamedTuple):
    value: float
    times: int
    up_to: int
    """How many of the values are at most this one."""


@dataclass(frozen=True, eq=False)
class Profile:
    """Each cell is null, a finite number, a date or, failing those, a text."""

    rows: int
    nulls: int = 0
    numbers: Sequence[Step] = ()
    days: Sequence[Step] = ()
    """Dates, as days after `origin`."""
    values: Mapping[str, int] = field(default_factory=dict)
    """The commonest texts, each with its number of rows."""
    lengths: Sequence[Step] = ()
    """Of all the texts."""
    lower: int = 0
    upper: int = 0
    """How many texts have a letter from a to z, and how many one from A to Z."""
    origin: date = date(1970, 1, 1)

    def counted_from(self, origin: date) -> "Profile":
        days = [each._replace(value=each.value - (origin - self.origin).days) for each in self.days]
        return replace(self, days=days, origin=origin)

    def encode(self) -> str:
        steps = {name: [[_short(value), *counts] for value, *counts in getattr(self, name)] for name in _STEPS}
        parts = {
            **steps,
            "origin": self.days and self.origin.isoformat(),
            "values": self.values,
            "lower": self.lower,
            "upper": self.upper,
        }
        return compact_json(
            {"rows": self.rows, "nulls": self.nulls} | {name: own for name, own in parts.items() if own}
        )

    @classmethod
    def decode(cls, text: str) -> Self:
        data: dict[str, Any] = json.loads(text)
        data |= {name: [*map(Step._make, data.get(name, ()))] for name in _STEPS}
        if "origin" in data:
            data["origin"] = date.fromisoformat(data["origin"])
        return cls(**data)


_STEPS = ("numbers", "days", "lengths")


def size_of(steps: Sequence[Step]) -> int:
    """How many values they stand for."""
    return steps[-1].up_to if steps else 0


def kept_values(commonest: Sequence[tuple[str, int]], texts: int) -> dict[str, int]:
    """Where they are the lesser part of the `texts`, as of ids, those that come once say nothing and are left out."""
    fewest = 2 if 2 * sum(times for _, times in commonest) < texts else 1
    return {_cut(text): times for text, times in commonest if times >= fewest}


def _cut(text: str) -> str:
    """The hash keeps apart values that start alike."""
    if len(text := storable(text)) <= _LONGEST_VALUE:
        return text
    return f"{text[: _LONGEST_VALUE - 8]}…{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _short(number: float) -> float:
    return int(number) if abs(number) < 2**53 and number == int(number) else number
