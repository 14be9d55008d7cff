"""The few operations on values that each engine and database spells in its own way."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from checkmill.compute.questions import Aggregate
from checkmill.compute.relation import Relation
from checkmill.syntax.dates import DatePattern
from checkmill.syntax.expressions import Condition
from checkmill.syntax.numbers import NUMBER
from checkmill.syntax.regex import JavaRegex, parse_regex
from checkmill.syntax.sql import Expr, Value, cast, sql
from checkmill.syntax.types import ColumnType

if TYPE_CHECKING:
    from checkmill.compute.dates import DateReader


class Primitives(Protocol):
    """Each gives null for a null input, and none may fail on any row. One that cannot raises `DeclinedError`."""

    def text(self, value: Expr, column_type: ColumnType) -> Expr:
        """The value as Spark prints it."""

    def nested_text(self, value: Expr, column_type: ColumnType) -> Expr:
        """For an array, struct or map: a text that no other value has."""

    def matches(self, text: Expr, regex: JavaRegex, *, whole: bool) -> Expr:
        """Whether the regex matches all of the text, or anywhere in it."""

    def number(self, text: Expr) -> Expr:
        """The double of a text that is spelt as `NUMBER`. Null for any other."""
        is_spelt = self.matches(text, parse_regex(NUMBER), whole=True)
        number = cast(text, ColumnType("double"), or_null=True)
        return sql("case when $is_spelt then $number end", is_spelt=is_spelt, number=number)

    def is_among(self, value: Expr, domain: Sequence[Value]) -> Expr:
        """The domain is not empty, and has no null."""
        return sql("$value in ($domain)", value=value, domain=domain)

    def date_reader(self, text: Expr, pattern: DatePattern, share: Callable[[Expr], Expr]) -> "DateReader": ...

    def make_date(self, year: Expr, month: Expr, day: Expr) -> Expr:
        """Null for a day that does not exist."""

    def make_timestamp(self, day: Expr, microseconds: Expr, offset_seconds: Expr | None) -> Expr:
        """A time of day on a date. With no offset, or a null one, it is in the session's zone."""

    def epoch_microseconds(self, moment: Expr) -> Expr:
        """Of a date or timestamp."""

    def sum(self, number: Expr, column_type: ColumnType) -> Aggregate:
        """Exact and free of overflow for whole numbers and decimals; compensated for doubles."""

    def fingerprint(self, value: Expr) -> Expr:
        """A whole number that is equal for values that group together. An engine's is a 64-bit hash of any value."""

    def condition(self, condition: Condition, relation: Relation) -> Expr:
        """A user's Spark SQL, with Spark's meaning. Raises `DataError` where that cannot be had."""
