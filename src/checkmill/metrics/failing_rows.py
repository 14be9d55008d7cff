"""Metrics whose result is the number of rows that break a rule. Those rows are their error rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import Annotated, ClassVar, Self

from pydantic import Field, PlainSerializer, model_validator

from checkmill.compute.cells import Cell, Comparison, compare, missing, present
from checkmill.compute.database.terms import DATE, TIMESTAMP, printed
from checkmill.compute.meanings import AT_MIDNIGHT, FALSE_WORDS, TRUE_WORDS, is_spelt, truth
from checkmill.compute.questions import Distinct, Repeated
from checkmill.entries.sources import ConditionField
from checkmill.errors import DataError
from checkmill.metrics.definition import (
    Count,
    Definition,
    Fault,
    Inputs,
    Measure,
    Need,
    Reads,
    metric,
    numbers,
    subject,
)
from checkmill.model import PatternField, one_of, parsed_by
from checkmill.syntax.dates import EXPORTED_TIMESTAMP, ISO_TIMESTAMP, DatePattern
from checkmill.syntax.expressions import Condition
from checkmill.syntax.numbers import PADDING, reads_as_number
from checkmill.syntax.regex import JavaRegex, parse_regex
from checkmill.syntax.sql import Expr, all_of, any_of, cast, literal, negation, sql
from checkmill.syntax.types import WHOLE_BITS
from checkmill.wording import listing

EMAIL = r"[^@\s,;<>]+@[^@\s,;<>.]+(\.[^@\s,;<>.]+)+"
UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
TYPES = {
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "date": "a date",
    "timestamp": "a timestamp",
    "email": "an email address",
    "uuid": "a UUID",
}

_INTEGER = rf"{PADDING}[+-]?[0-9]+(\.0*)?{PADDING}"
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class FailingRows(Definition):
    """A null passes, unless the rule is about nulls. A value that cannot be read as the rule needs fails."""

    most_columns: ClassVar[int | None] = 1

    def fault(self, inputs: Inputs) -> Fault:
        """Its condition is never null."""
        raise NotImplementedError

    def measure(self, inputs: Inputs) -> Measure:
        fault = self.fault(inputs)
        assert isinstance(fault.rows, Expr)
        return Measure([fault], int, in_error=fault, too_high=fault, counted=[fault.rows])


class CellRule(FailingRows):
    def passes(self, cell: Cell, inputs: Inputs) -> Expr:
        """Null for a cell that cannot be read."""
        raise NotImplementedError

    @property
    def phrase(self) -> str:
        """To follow "Expected the column to"."""
        raise NotImplementedError

    def reads(self, inputs: Inputs) -> Reads | None:
        """So that a run can say how the cells are spelt, if most cannot be read."""
        return None

    def fault(self, inputs: Inputs) -> Fault:
        fails = all_of([present(inputs.cell.value), negation(inputs.holds(self.passes(inputs.cell, inputs)))])
        return Fault(inputs.share(fails), f"{subject(inputs.names)} to {self.phrase}")

    def measure(self, inputs: Inputs) -> Measure:
        return replace(super().measure(inputs), reads=self.reads(inputs))


@metric("nullRows")
class NullRows(FailingRows):
    """Rows in which any of the cells is null."""

    most_columns = None

    def fault(self, inputs: Inputs) -> Fault:
        return Fault(any_of([missing(cell.value) for cell in inputs.cells]), f"{subject(inputs.names)} not to be null")


@metric("repeatedRows")
class RepeatedRows(FailingRows):
    """Rows whose cells are those of another row of their group, the first one too. A row with a null is left out,
    or fails with `countNulls`."""

    most_columns = None
    compares_cells = True
    count_nulls: bool = False

    def fault(self, inputs: Inputs) -> Fault:
        values = tuple(cell.identity for cell in inputs.cells)
        is_whole = all_of([present(each) for each in values])
        repeats = all_of([is_whole, compare(inputs.rows.occurrences(values), ">", 1)])
        plain = tuple(cell.value for cell in inputs.cells if cell.type.kind in ("string", *WHOLE_BITS))
        tuples = Distinct((*values, *inputs.rows.group_keys), is_whole)
        counted_by: list[Need] = [Repeated(tuples, () if inputs.rows.are_sensitive else plain)]
        columns = subject(inputs.names, "the combination of")
        if not self.count_nulls:
            return Fault(repeats, f"{columns} to be unique", tuple(counted_by))
        counted_by.append(Count(negation(is_whole)))
        return Fault(any_of([negation(is_whole), repeats]), f"{columns} to be unique and not null", tuple(counted_by))


@metric("unlistedRows")
class UnlistedRows(CellRule):
    """Rows whose cell is not among `values`. Text must be equal; numbers, booleans and times go by their meaning."""

    values: tuple[str, ...] = Field(min_length=1)

    @property
    def phrase(self) -> str:
        return f"be one of [{listing(self.values, 10)}]"

    def passes(self, cell: Cell, inputs: Inputs) -> Expr:
        if cell.type.is_exact or cell.type.is_floating:
            return cell.number_in([number for each in self.values if (number := _as_number(each)) is not None])
        texts: Sequence[str] = self.values
        if cell.type.kind == "boolean":
            words = dict.fromkeys(TRUE_WORDS, "true") | dict.fromkeys(FALSE_WORDS, "false")
            texts = [words.get(each.lower(), each) for each in texts]
        elif cell.type.kind == "timestamp":
            texts = [_as_printed(each, inputs.run.reference_date.tzinfo) for each in texts]
        return inputs.primitives.is_among(cell.text, texts)


def _as_number(text: str) -> Decimal | None:
    number = Decimal(text.strip()) if reads_as_number(text) else None
    return number if number is not None and number.is_finite() and -400 < number.adjusted() < 308 else None


def _as_date(text: str) -> date | None:
    """A `datetime` if it has a time of day."""
    try:
        if _DAY.match(text):
            return (date if _DAY.fullmatch(text) else datetime).fromisoformat(text)
    except ValueError:
        pass
    return None


def _on_the_clock(moment: date, zone: tzinfo | None) -> datetime:
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time())
    return moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment


def _as_printed(text: str, zone: tzinfo | None) -> str:
    if not (moment := _as_date(text)):
        return text
    return printed(_on_the_clock(moment, zone), TIMESTAMP)


def _parse_bound(text: str) -> Decimal | date:
    number = _as_number(text)
    if (bound := _as_date(text) if number is None else number) is None:
        raise ValueError(f"'{text[:60]}' is neither a number nor a date such as 2026-01-31")
    return bound


Bound = Annotated[Decimal | date, parsed_by(_parse_bound), PlainSerializer(str)]


def _range(low: object, high: object) -> str:
    return f"at most {high}" if low is None else f"at least {low}" if high is None else f"from {low} to {high}"


def _require_range(low: Decimal | datetime | int | None, high: Decimal | datetime | int | None) -> None:
    if low is None and high is None:
        raise ValueError("with neither a low nor a high end, every row would pass")
    if low is not None and high is not None and high < low:  # type: ignore[operator]  # they are of one kind
        raise ValueError("its low end is above its high end; swap them")


@metric("outOfRangeRows")
class OutOfRangeRows(CellRule):
    """Rows whose cell is below `low` or above `high`, which are numbers or dates. A date stands for its whole day.
    Text is read as ISO 8601, or in `format`."""

    low: Bound | None = None
    high: Bound | None = None
    format: PatternField | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        low, high = self.low, self.high
        if {isinstance(each, date) for each in (low, high) if each is not None} == {True, False}:
            raise ValueError("one end is a number and the other is a date")
        if self.format and not self._is_of_dates:
            raise ValueError("format is for dates, and its ends are numbers")
        if type(high) is date:
            high = datetime.combine(high, time.max)
        _require_range(*(_on_the_clock(each, None) if isinstance(each, date) else each for each in (low, high)))
        return self

    @property
    def phrase(self) -> str:
        return f"be {_range(self.low, self.high)}"

    def passes(self, cell: Cell, inputs: Inputs) -> Expr:
        is_number = cell.type.is_exact or cell.type.is_floating
        if (is_number and not self.format) if self._is_of_dates else cell.type.is_temporal:
            ends = "dates" if self._is_of_dates else "numbers"
            raise DataError(f"the column '{inputs.names[0]}' is of type {cell.type}, and the range is one of {ends}")
        ends_given: list[tuple[Comparison, Decimal | date | None]] = [(">=", self.low), ("<=", self.high)]
        return all_of(
            [
                cell.number_is(sign, end) if isinstance(end, Decimal) else self._date_is(cell, sign, end, inputs)
                for sign, end in ends_given
                if end is not None
            ]
        )

    def reads(self, inputs: Inputs) -> Reads:
        if not self._is_of_dates:
            return numbers(inputs, is_the_question=True)
        return Reads([inputs.cell.day(self._pattern)], self._pattern, is_the_question=True)

    @property
    def _is_of_dates(self) -> bool:
        return isinstance(self.low, date) or isinstance(self.high, date)

    @property
    def _pattern(self) -> DatePattern:
        return self.format or EXPORTED_TIMESTAMP

    def _date_is(self, cell: Cell, sign: Comparison, end: date, inputs: Inputs) -> Expr:
        moment = _on_the_clock(end, inputs.run.reference_date.tzinfo)
        if isinstance(end, datetime) and cell.type.kind != "date":
            return compare(cell.moment(self._pattern), sign, cast(moment.isoformat(" "), TIMESTAMP))
        if sign == ">=" and moment.time() != time() and moment.date() < date.max:
            moment += timedelta(days=1)
        return compare(cell.day(self._pattern), sign, cast(moment.date().isoformat(), DATE))


@metric("mismatchedRows")
class MismatchedRows(CellRule):
    """Rows whose text, as a whole, does not match the Java `regex`."""

    regex: Annotated[JavaRegex, parsed_by(parse_regex), PlainSerializer(lambda regex: regex.text)]

    @property
    def phrase(self) -> str:
        return f"match {self.regex.text}"

    def passes(self, cell: Cell, inputs: Inputs) -> Expr:
        return inputs.primitives.matches(cell.text, self.regex, whole=True)

    def measure(self, inputs: Inputs) -> Measure:
        return replace(super().measure(inputs), regex=(self.regex, True))


@metric("wrongLengthRows")
class WrongLengthRows(CellRule):
    """Rows whose text has fewer code points than `low`, or more than `high`."""

    low: int | None = Field(None, ge=0, lt=2**31)
    high: int | None = Field(None, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        _require_range(self.low, self.high)
        return self

    @property
    def phrase(self) -> str:
        return f"have {f'exactly {self.low}' if self.low == self.high else _range(self.low, self.high)} characters"

    def passes(self, cell: Cell, inputs: Inputs) -> Expr:
        length = inputs.share(sql("length($text)", text=cell.text))
        ends: list[tuple[Comparison, int | None]] = [(">=", self.low), ("<=", self.high)]
        return all_of([compare(length, sign, end) for sign, end in ends if end is not None])


@metric("wrongTypeRows")
class WrongTypeRows(CellRule):
    """Rows whose cell cannot be read as the `type`: `integer`, `number`, `boolean`, `date`, `timestamp`, `email` or
    `uuid`. Dates and timestamps are read as ISO 8601, or in `format`."""

    type: Annotated[str, one_of(*TYPES)]
    format: PatternField | None = None

    @model_validator(mode="after")
    def _has_a_use_for_format(self) -> Self:
        if self.format and not self._is_temporal:
            raise ValueError("format is for the types date and timestamp")
        return self

    @property
    def phrase(self) -> str:
        return f"be {TYPES[self.type]}" + (f" in the pattern {self.format.text}" if self.format else "")

    def passes(self, cell: Cell, inputs: Inputs) -> Expr:
        if self.type in ("email", "uuid"):
            return is_spelt(cell, EMAIL if self.type == "email" else UUID)
        if self.type == "boolean":
            return present(truth(cell))
        if self._is_temporal:
            is_date = cell.is_date(self._pattern)
            may_have_time = cell.type.kind == "timestamp" or not (self.format or cell.type.is_temporal)
            return all_of([is_date, is_spelt(cell, AT_MIDNIGHT)]) if self.type == "date" and may_have_time else is_date
        if cell.type.kind == "boolean":
            return literal(False)
        if self.type == "number" or cell.type.kind in WHOLE_BITS:
            return present(cell.number)
        if not (cell.type.is_exact or cell.type.is_floating):
            return is_spelt(cell, _INTEGER)
        return sql("$x = floor($x)" if cell.type.is_exact else "$x % 1 = 0", x=cell.number)

    def reads(self, inputs: Inputs) -> Reads | None:
        if self._is_temporal:
            return Reads([inputs.cell.day(self._pattern)], self._pattern, is_the_question=True)
        return numbers(inputs, is_the_question=True) if self.type in ("integer", "number") else None

    @property
    def _is_temporal(self) -> bool:
        return self.type in ("date", "timestamp")

    @property
    def _pattern(self) -> DatePattern:
        return self.format or (ISO_TIMESTAMP if self.type == "date" else EXPORTED_TIMESTAMP)


@metric("failingRows")
class RowsFailingCondition(FailingRows):
    """Rows for which the `condition`, in Spark SQL, is false, or has no answer because a cell cannot be read."""

    fewest_columns, most_columns = 0, 0
    condition: Annotated[ConditionField, PlainSerializer(lambda condition: condition.text)]

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return (self.condition,)

    def fault(self, inputs: Inputs) -> Fault:
        return Fault(inputs.rows.breaking(self.condition), " ".join(self.condition.text.split()).removesuffix("."))
