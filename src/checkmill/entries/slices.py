"""A source's `slice`, and the span of time that it covers on a reference date."""

from collections.abc import Sequence
from dataclasses import field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, Self

from pydantic import field_validator, model_validator

from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.model import DurationField, Model, PatternField, Text
from checkmill.syntax.dates import HOUR_UNITS, DatePattern, Letters
from checkmill.syntax.durations import Duration, parse_duration
from checkmill.syntax.types import STRING, ColumnType

Bound = date | datetime | str | int

_DAY, _TICK = timedelta(days=1), timedelta(microseconds=1)
_LONGEST_OFFSET = timedelta(hours=18)
_LONGEST_CHANGE = timedelta(hours=3)
"""Of the clocks."""
_IN_ORDER = ("yyyy", "MM", "dd", "HH", "mm", "ss", "SSS")
_DAYS = ({"year", "month", "day"}, {"year", "day_of_year"})
_UNITS = {"microsecond": timedelta(seconds=1), "second": timedelta(minutes=1), "minute": timedelta(hours=1)}
"""Each field of a time, with the shortest length that does not need it."""


class Slice(Model):
    column: Text
    length: DurationField = parse_duration("1d")
    offset: DurationField = parse_duration("0d")
    date_format: PatternField | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: Any) -> Any:
        if not isinstance(given, str | dict):
            raise ValueError("expected a column's name, or an object such as {column: day, length: 1d}")
        return {"column": given} if isinstance(given, str) else given

    @field_validator("length")
    @classmethod
    def _is_positive(cls, length: Duration) -> Duration:
        if length.length <= timedelta():
            raise ValueError(f"a slice cannot be {length} long; to look back, give a negative offset")
        return length

    @field_validator("date_format")
    @classmethod
    def _names_a_day(cls, pattern: DatePattern | None) -> DatePattern | None:
        if pattern and not any(each <= pattern.slots.keys() for each in _DAYS):
            raise ValueError(f"{pattern.text} does not tell the day; it needs a year, a month (MM) and a day")
        return pattern

    @model_validator(mode="after")
    def _can_be_told(self) -> Self:
        if self.date_format and not has_time(self.date_format) and not self.is_whole_days:
            raise ValueError(f"{self.date_format.text} has no time of day, so length and offset must be in days, as 1d")
        return self

    @property
    def is_whole_days(self) -> bool:
        return _is_days(self.length) and not self.offset.length % _DAY

    def by(self, column: str) -> Self:
        """For a source in which the column has another name."""
        return self.model_copy(update={"column": column})

    def on(self, reference_date: datetime) -> "Span":
        """The reference date is in the job's zone. It starts with its day, or with its hour for a length in hours."""
        zone = reference_date.tzinfo
        assert zone
        try:
            if _is_days(self.length):  # by the clock, so that each day starts where the last one ended
                start = datetime.combine(reference_date, time(), zone) + self.offset.length
                end = start + self.length.length
            else:
                finer: dict[str, Any] = {name: 0 for name, unit in _UNITS.items() if not self.length.length % unit}
                start = self.offset.after(reference_date.replace(**finer))
                end = self.length.after(start)
            span = Span(self, start.astimezone(UTC), end.astimezone(UTC), zone)
            if span.start.year > 1000 and span.end.year < 9999:
                return span
        except OverflowError:
            pass
        raise DataError("its slice lies outside the years 1001 to 9998")

    def over(self, reference_dates: Sequence[datetime]) -> "Span":
        """From the start of the earliest one's slice to the end of the latest."""
        spans = [self.on(each) for each in reference_dates]
        return Span(self, min(each.start for each in spans), max(each.end for each in spans), spans[0].zone)


@frozen
class Span:
    slice: Slice = field(hash=False)
    start: datetime
    """In UTC, as is `end`, which is left out."""
    end: datetime
    zone: tzinfo

    def __str__(self) -> str:
        start, end = (each.astimezone(self.zone).isoformat(" ") for each in (self.start, self.end))
        return f"{self.column} is from {start} and before {end}"

    @property
    def column(self) -> str:
        return self.slice.column

    def on_the_clock(self, moment: datetime) -> datetime:
        """Where the clock jumps forward, this is the time that it jumps from, so that no time of day is left out."""
        before, after = (moment - _TICK).astimezone(self.zone) + _TICK, moment.astimezone(self.zone)
        return before if before.replace(tzinfo=None) < after.replace(tzinfo=None) else after

    def is_at_a_change(self, moment: datetime) -> bool:
        """Whether the clock shows its time twice, or skips it."""
        local = self.on_the_clock(moment)
        return local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()

    def days(self) -> list[date]:
        """Of a slice of whole days."""
        first, end = self.on_the_clock(self.start).date(), self.on_the_clock(self.end).date()
        return [first + each * _DAY for each in range((end - first).days)]

    def bounds(self, column_type: ColumnType) -> tuple[Bound, Bound] | None:
        """A plain range that holds at least the slice: `low <= cell < high`. None if the cells do not sort by time.

        Those of a timestamp are in the job's zone, and serve both as instants and as times on the clock.
        """
        start = self.on_the_clock(self.start - _LONGEST_CHANGE * self.is_at_a_change(self.start))
        end = self.on_the_clock(self.end + _LONGEST_CHANGE * self.is_at_a_change(self.end))
        pattern = self.slice.date_format
        if column_type.kind == "timestamp":
            return start, end
        if column_type.kind == "date" or (pattern and not has_time(pattern)):
            start, end = self.on_the_clock(self.start), self.on_the_clock(self.end)
        if column_type.kind == "date":
            return start.date(), (end - _TICK).date() + _DAY
        if not pattern and column_type == STRING:  # a cell may be written in any zone
            return str((self.start - _LONGEST_OFFSET).date()), str((self.end + _LONGEST_OFFSET).date() + _DAY)
        if not pattern or not _sorts_by_time(pattern):
            return None
        low, high = pattern.format(start), pattern.format(end if pattern.truncate(end) == end else end + _DAY)
        if column_type.is_exact and low.isascii() and low.isdigit():
            return int(low), int(high)
        return (low, high) if column_type == STRING else None


def has_time(pattern: DatePattern) -> bool:
    return any(unit in pattern.slots for unit in (*HOUR_UNITS, "offset"))


def _is_days(duration: Duration) -> bool:
    return duration.in_days and not duration.length % _DAY


def _sorts_by_time(pattern: DatePattern) -> bool:
    fields = tuple(isinstance(part, Letters) and part.letters for part in pattern.parts if not isinstance(part, str))
    return fields == _IN_ORDER[: len(fields)]
