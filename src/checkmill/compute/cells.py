"""The ways to read a cell: as text, as a number or as a date. Each is null where the cell is unusable."""

import struct
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from typing import Literal

from checkmill.compute.dates import DateReader
from checkmill.compute.primitives import Primitives
from checkmill.frozen import frozen
from checkmill.syntax.dates import DatePattern
from checkmill.syntax.numbers import PADDING
from checkmill.syntax.regex import parse_regex
from checkmill.syntax.sql import Expr, cast, sql
from checkmill.syntax.types import STRING, WHOLE_BITS, ColumnType

Comparison = Literal["<", "<=", "=", ">=", ">"]

DOUBLE = ColumnType("double")
_INTEGER = ColumnType("integer")
_WIDEST_WHOLE = ColumnType("decimal", 38, 0)
_WHOLE_NUMBER = rf"{PADDING}[+-]?[0-9]{{1,38}}{PADDING}"
_COMPARISONS = {"<": "$a < $b", "<=": "$a <= $b", "=": "$a = $b", ">=": "$a >= $b", ">": "$a > $b"}
_UNROUNDED = Context(prec=1000)


def compare(left: Expr, comparison: Comparison, right: Expr | int) -> Expr:
    return sql(_COMPARISONS[comparison], a=left, b=right)


@frozen
class Cell:
    value: Expr
    type: ColumnType
    primitives: Primitives
    share: Callable[[Expr], Expr]
    """Names a value that is used more than once: see `Scan.share`."""
    own_text: Expr | None = None
    """Where the value's owner prints it otherwise than Spark does."""

    @cached_property
    def text(self) -> Expr:
        if self.own_text:
            return self.share(self.own_text)
        return self.value if self.type == STRING else self.share(self.primitives.text(self.value, self.type))

    @cached_property
    def identity(self) -> Expr:
        """A plain value that is equal only for equal cells."""
        return self.share(self.primitives.nested_text(self.value, self.type)) if self.type.children else self.value

    @property
    def number_type(self) -> ColumnType:
        return self.type if self.type.is_exact else _INTEGER if self.type.kind == "boolean" else DOUBLE

    @cached_property
    def number(self) -> Expr:
        """Of `number_type`: whole numbers and decimals stay exact. Booleans are 1 and 0."""
        if self.type.is_exact:
            return self.value
        if self.type.kind == "boolean":
            return cast(self.value, _INTEGER)
        if self.type.is_floating:
            usable = sql("not isnan($value)", value=self.value)
            return self.share(only_if(usable, cast(self.value, DOUBLE)))
        return self.share(self.primitives.number(self.text))

    @cached_property
    def double(self) -> Expr:
        return cast(self.number, DOUBLE) if self.number_type.is_exact else self.number

    @cached_property
    def whole(self) -> Expr:
        """The number with its fraction cut off. Digits in text stay exact past 2^53."""
        if self.number_type.kind in WHOLE_BITS:
            return self.number
        # Spark's floor of a double is a long, which takes Infinity for 2^63.
        cutting = "case when $x < 0 then ceil($x) else floor($x) end" if self.type.is_exact else "$x - $x % 1"
        cut = sql(cutting, x=self.number)
        whole = cast(cut, _WIDEST_WHOLE, or_null=True)
        if self.type == STRING:
            exact = cast(self.value, _WIDEST_WHOLE, or_null=True)
            whole = sql("case when $plain then $a else $b end", plain=self._spelt(_WHOLE_NUMBER), a=exact, b=whole)
        return self.share(whole)

    def moment(self, pattern: DatePattern) -> Expr:
        """A date or timestamp: the cell itself, or its text read strictly in the pattern."""
        return self.value if self.type.is_temporal else self._date_reader(pattern).moment()

    def day(self, pattern: DatePattern) -> Expr:
        """The calendar day of `moment` in the session's zone."""
        if self.type.is_temporal or "offset" in pattern.slots:
            return self.share(cast(self.moment(pattern), ColumnType("date")))
        return self._date_reader(pattern).day()

    def is_date(self, pattern: DatePattern) -> Expr:
        return present(self.value if self.type.is_temporal else self._date_reader(pattern).day())

    def number_is(self, comparison: Comparison, bound: Decimal) -> Expr:
        if comparison == "=":
            return self.number_in([bound])
        if not self.number_type.is_exact:
            rounded = compare(self.number, comparison, self._floating_constant(bound))
            return self._exact_where_whole(rounded, [bound], lambda whole: whole.number_is(comparison, bound))
        # The bound moves to the column's grid, so that no cell is ever rounded.
        on_grid = self._on_grid(bound, ROUND_CEILING if comparison in ("<", ">=") else ROUND_FLOOR)
        if self._can_hold(on_grid):
            return compare(self.number, comparison, cast(f"{on_grid:f}", self.number_type))
        return self._always((bound > 0) == (comparison in ("<", "<=")))

    def number_in(self, domain: Sequence[Decimal]) -> Expr:
        def among(constants: Sequence[Expr]) -> Expr:
            return self.primitives.is_among(self.number, constants) if constants else self._always(False)

        if not self.number_type.is_exact:
            rounded = among([self._floating_constant(item) for item in domain])
            return self._exact_where_whole(rounded, domain, lambda whole: whole.number_in(domain))
        possible = [self._on_grid(item, ROUND_FLOOR) for item in domain]
        held = [near for near, item in zip(possible, domain, strict=True) if near == item and self._can_hold(near)]
        return among([cast(f"{item:f}", self.number_type) for item in held])

    def _exact_where_whole(self, rounded: Expr, constants: Sequence[Decimal], test: Callable[["Cell"], Expr]) -> Expr:
        """Past 2^53 a double takes neighbouring ids for one."""
        if self.type != STRING or all(abs(each) < 2**53 for each in constants):
            return rounded
        whole = self.share(only_if(self._spelt(_WHOLE_NUMBER), cast(self.value, _WIDEST_WHOLE, or_null=True)))
        exact = test(Cell(whole, _WIDEST_WHOLE, self.primitives, self.share))
        return sql("coalesce($exact, $rounded)", exact=exact, rounded=rounded)

    def _spelt(self, regex: str) -> Expr:
        return self.primitives.matches(self.text, parse_regex(regex), whole=True)

    def _date_reader(self, pattern: DatePattern) -> DateReader:
        return self.primitives.date_reader(self.text, pattern, self.share)

    def _always(self, answer: bool) -> Expr:
        return only_if(present(self.number), sql("$answer", answer=answer))

    def _on_grid(self, number: Decimal, rounding: str) -> Decimal:
        return number.quantize(Decimal(1).scaleb(-self.number_type.scale), rounding, _UNROUNDED)

    def _can_hold(self, number: Decimal) -> bool:
        if self.number_type.kind in WHOLE_BITS:
            limit = 1 << (WHOLE_BITS[self.number_type.kind] - 1)
            return -limit <= number < limit
        return number.copy_abs() < Decimal(1).scaleb(self.number_type.precision - self.number_type.scale)

    def _floating_constant(self, number: Decimal) -> Expr:
        value = float(number)
        if self.type.kind == "float" and abs(value) < 1e38:
            # A 32-bit cell that prints as 0.1 is the 0.1 of the job file.
            narrow = _to_32_bits(value)
            spellings = (float(f"{narrow:.{digits}g}") for digits in range(1, 10))
            value = narrow if next(each for each in spellings if _to_32_bits(each) == narrow) == value else value
        return cast(repr(value), DOUBLE)


def _to_32_bits(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def present(value: Expr) -> Expr:
    return sql("$value is not null", value=value)


def missing(value: Expr) -> Expr:
    return sql("$value is null", value=value)


def only_if(condition: Expr, value: Expr) -> Expr:
    return sql("case when $condition then $value end", condition=condition, value=value)
