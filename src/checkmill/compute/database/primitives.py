"""The primitives of every database. Most become calls that `values.py` has the dialect spell."""

from collections.abc import Callable
from datetime import timedelta
from itertools import pairwise

from checkmill.compute.cells import only_if, present
from checkmill.compute.database.conditions import Conditions, unless
from checkmill.compute.database.dialect import Dialect
from checkmill.compute.dates import DateReader
from checkmill.compute.primitives import Primitives
from checkmill.compute.questions import Aggregate, DeclinedError
from checkmill.compute.relation import Relation
from checkmill.syntax.dates import ISO_TIMESTAMP, Bracket, DatePattern, Letters, Slot
from checkmill.syntax.expressions import Condition
from checkmill.syntax.regex import JavaRegex
from checkmill.syntax.sql import Expr, all_of, call, sql
from checkmill.syntax.types import ColumnType

_LONGEST_REGEX = 20_000
_DAY_EXISTS = """$year > 0 and $day <= case when $month in (4, 6, 9, 11) then 30 when $month <> 2 then 31
    when $year % 4 = 0 and ($year % 100 <> 0 or $year % 400 = 0) then 29 else 28 end"""
# The fields of ISO 8601 are optional, yet each has its place.
_ISO_FIELDS = {
    "hour": "substring($text, 12, 2)",
    "minute": "substring($text, 15, 2)",
    "second": "case when substring($text, 17, 1) = ':' then substring($text, 18, 2) end",
    "fraction": "case when substring($text, 20, 1) = '.' then regexp_extract($text, '[.]([0-9]+)', 1) end",
    "offset": """case when length($text) > 16 and (length($text) <> 19 or substring($text, 17, 1) <> ':')
        then regexp_extract(substring($text, 17, 99), '([^0-9:.].*)', 1) end""",
}


class DatabasePrimitives(Primitives):
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def text(self, value: Expr, column_type: ColumnType) -> Expr:
        return call("text", value)

    def nested_text(self, value: Expr, column_type: ColumnType) -> Expr:
        return call("nested_text", value)

    def matches(self, text: Expr, regex: JavaRegex, *, whole: bool) -> Expr:
        if not self._dialect.has("matches"):
            raise self._dialect.lacks("matches")
        if not (re2 := regex.re2) or len(re2.anywhere) > _LONGEST_REGEX:
            raise DeclinedError(f"its regex has a part that {self._dialect.name} might not match as Java does")
        if whole:
            return call("matches", text, f"^(?:{re2.whole})\\z")
        found = call("matches", text, re2.anywhere)
        if re2.anywhere_before_crlf == re2.anywhere:
            return found
        return sql(
            "case when $crlf then $found_before else $found end",
            crlf=call("matches", text, r"\r\n\z"),
            found_before=call("matches", text, re2.anywhere_before_crlf),
            found=found,
        )

    def date_reader(self, text: Expr, pattern: DatePattern, share: Callable[[Expr], Expr]) -> DateReader:
        is_spelt = pattern.text == ISO_TIMESTAMP.text and self._dialect.has("iso_instant")
        return (_IsoReader if is_spelt else _GuardedDateReader)(text, pattern, self, share)

    def make_date(self, year: Expr, month: Expr, day: Expr) -> Expr:
        return only_if(sql(_DAY_EXISTS, year=year, month=month, day=day), call("make_date", year, month, day))

    def make_timestamp(self, day: Expr, microseconds: Expr, offset_seconds: Expr | None) -> Expr:
        def less(seconds: Expr) -> Expr:
            moved = sql("$time - cast($seconds as bigint) * 1000000", time=microseconds, seconds=seconds)
            return call("add_microseconds", day, moved)

        wall_clock = call("add_microseconds", day, microseconds)
        if offset_seconds is None:
            return wall_clock
        if (fixed := self._dialect.fixed_offset) is not None:
            return less(sql("coalesce($given - $own, 0)", given=offset_seconds, own=fixed // timedelta(seconds=1)))
        if not self._dialect.has("zoned_instant"):
            return unless(wall_clock, present(offset_seconds), str(self._dialect.lacks("wall_clock")))
        given, own = call("utc_instant", less(offset_seconds)), call("zoned_instant", wall_clock)
        return sql("coalesce($given, $own)", given=given, own=own)

    def epoch_microseconds(self, moment: Expr) -> Expr:
        return call("epoch_microseconds", moment)

    def sum(self, number: Expr, column_type: ColumnType) -> Aggregate:
        return Aggregate(lambda each: sql("sum($number)", number=each), number)

    def fingerprint(self, value: Expr) -> Expr:
        return call("fingerprint", value)

    def condition(self, condition: Condition, relation: Relation) -> Expr:
        return Conditions(relation, self, self._dialect.zone).translate(condition.tree)


class _IsoReader(DateReader):
    """For a database that has a function for it."""

    def day(self) -> Expr:
        return self._share(call("iso_day", self._text, self._pattern.regex))

    def moment(self) -> Expr:
        return self._share(call("iso_instant", self._text, self._pattern.regex))


class _GuardedDateReader(DateReader):
    """A database shares no values, but evaluates a CASE lazily. So one match guards all the fields."""

    def day(self) -> Expr:
        day = self._written_day()
        return self._share(only_if(self._whole_match(), only_if(all_of(self._agreements(day)), day)))

    def moment(self) -> Expr:
        day = self._written_day()
        return self._share(only_if(self._whole_match(), only_if(all_of(self._agreements(day)), self._moment_on(day))))

    def _text_of(self, slot: Slot) -> Expr:
        parts = self._pattern.parts
        if slot.start is not None:
            return self._written_text(slot)
        if self._pattern.text == ISO_TIMESTAMP.text:
            return sql("nullif($text, '')", text=sql(_ISO_FIELDS[slot.field.unit], text=self._text))
        # Where a text can be split into fields in two ways, databases do not choose as Java does.
        touching = (pair for pair in pairwise(parts) if isinstance(pair[0], Letters) and not pair[0].width)
        if any(isinstance(each, Bracket) for each in parts) or any(isinstance(after, Letters) for _, after in touching):
            raise DeclinedError(f"the fields of the pattern {self._pattern.text} have no sure places")
        return self._written_text(slot)
