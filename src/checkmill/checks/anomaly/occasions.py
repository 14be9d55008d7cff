"""Which days a holiday bears on: itself, and those around it."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from checkmill.calendars import Calendar
from checkmill.checks.anomaly.steps import DAY, WEEK

_FARTHEST = 7
_HALF_A_YEAR = timedelta(182)


class Occasion(NamedTuple):
    holiday: date
    name: str
    is_holiday: bool
    """The day is the holiday itself."""
    is_near: bool
    """It is that, or next to it. Any other day is one that some people take off."""

    def __str__(self) -> str:
        return f"{'on' if self.is_holiday else 'around'} {self.name.replace('; ', ' and ')}"

    def was(self, earlier: "Occasion") -> bool:
        """Whether that is the same holiday in an earlier year."""
        return self.holiday - earlier.holiday > _HALF_A_YEAR and not _names(self).isdisjoint(_names(earlier))


def _names(occasion: Occasion) -> set[str]:
    """Without such additions as `(observed)`. Two holidays may fall on one day."""
    return {each.partition(" (")[0] for each in occasion.name.split("; ")}


@lru_cache(maxsize=8192)
def occasion_on(calendar: Calendar, day: date, step: float) -> Occasion | None:
    """For a job that runs every `step` seconds. Nearly every month has a holiday, so a monthly run has none."""
    if step > WEEK or not date.min.year < day.year < date.max.year:
        return None
    offsets = sorted(range(-_FARTHEST, _FARTHEST + 1), key=abs)
    names = {offset: name for offset in offsets if (name := calendar.holiday_on(day + timedelta(offset)))}
    if not names:
        return None
    nearest = next(iter(names))
    is_near = abs(nearest) <= max(step / DAY, 1)
    if is_near or _is_often_taken_off(calendar, day, list(names)):
        return Occasion(day + timedelta(nearest), names[nearest], not nearest, is_near)
    return None


def _is_often_taken_off(calendar: Calendar, day: date, offsets: Sequence[int]) -> bool:
    """`offsets` are those of the holidays near it, in days."""

    def is_weekend(offset: int) -> bool:
        return calendar.is_weekend(day + timedelta(offset))

    def towards(offset: int) -> range:
        return range(0, offset, 1 if offset > 0 else -1)

    # One working day may lie between the weekend and the holiday, as after Thanksgiving.
    is_in_long_weekend = any(all(map(is_weekend, towards(each)[:-1])) for each in offsets)
    is_between_two = any(before < 0 < after <= before + _FARTHEST for before in offsets for after in offsets)
    in_its_working_week = [each for each in offsets if not is_weekend(each) and not any(map(is_weekend, towards(each)))]
    return is_in_long_weekend or is_between_two or len(in_its_working_week) > 1
