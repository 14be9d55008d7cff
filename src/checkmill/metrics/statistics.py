"""Statistics over the usable cells."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import Field

from checkmill.compute.cells import DOUBLE, Cell, compare, missing, only_if, present
from checkmill.compute.questions import Aggregate, Quantile
from checkmill.metrics.definition import (
    Age,
    Count,
    Definition,
    Fault,
    Inputs,
    Measure,
    Need,
    Number,
    Reads,
    SecondScan,
    aggregate,
    count,
    count_rows,
    metric,
    numbers,
    ratio,
    subject,
    total,
)
from checkmill.model import Exact, PatternField, one_of
from checkmill.syntax.dates import EXPORTED_TIMESTAMP
from checkmill.syntax.sql import Expr, all_of, any_of, cast, literal, sql
from checkmill.syntax.types import ColumnType

Finish = Callable[..., Number | None]

_AHEAD = timedelta(days=1)
"""A value further than this after the execution date is a placeholder or a slip, such as 9999-12-31."""
_FAR = 10_000
"""Numbers this many times their range away from zero lose digits in an engine's deviations."""


@metric("rowCount")
class RowCount(Definition):
    """The number of rows."""

    fewest_columns = 0
    most_columns = 0

    def measure(self, inputs: Inputs) -> Measure:
        return Measure([count_rows()], int, too_high=Fault(literal(True), "fewer such rows"), counted=[literal(True)])


@metric("minString")
class MinString(Definition):
    """The least length of text over all cells."""

    def measure(self, inputs: Inputs) -> Measure:
        return _extreme("min", inputs, _lengths(inputs), "text")


@metric("maxString")
class MaxString(Definition):
    """The greatest length of text over all cells."""

    def measure(self, inputs: Inputs) -> Measure:
        return _extreme("max", inputs, _lengths(inputs), "text")


@metric("avgString")
class AvgString(Definition):
    """The mean length of text over all cells."""

    def measure(self, inputs: Inputs) -> Measure:
        lengths = _lengths(inputs)
        needs = [need for length in lengths for need in (aggregate("sum", length), count(length))]
        return _over_any(inputs, lengths, "text", needs, lambda *got: ratio(total(got[::2]), sum(got[1::2])))


@metric("minNumber")
class MinNumber(Definition):
    """The least number over all cells."""

    def measure(self, inputs: Inputs) -> Measure:
        return _extreme_number("min", inputs)


@metric("maxNumber")
class MaxNumber(Definition):
    """The greatest number over all cells."""

    def measure(self, inputs: Inputs) -> Measure:
        return _extreme_number("max", inputs)


@metric("sumNumber")
class SumNumber(Definition):
    """The sum over all cells."""

    def measure(self, inputs: Inputs) -> Measure:
        sums = [inputs.primitives.sum(cell.number, cell.number_type) for cell in inputs.cells]
        measure = _of_numbers(inputs, sums, lambda *got: total(got))
        return replace(measure, too_low=measure.in_error)


class OneColumn(Definition):
    most_columns = 1


@metric("avgNumber")
class AvgNumber(OneColumn):
    """The mean."""

    def measure(self, inputs: Inputs) -> Measure:
        cell = inputs.cell
        return _of_numbers(inputs, [inputs.primitives.sum(cell.number, cell.number_type), count(cell.number)], ratio)


@metric("stdNumber")
class StdNumber(OneColumn):
    """The population standard deviation."""

    def measure(self, inputs: Inputs) -> Measure:
        def finish(variance: float | None) -> float | None:
            return math.sqrt(variance) if variance is not None and math.isfinite(variance) else None

        return _of_deviations(inputs, lambda number: [aggregate("var_pop", number)], finish)


class Ranked(OneColumn):
    accuracy_error: float = Field(0.005, ge=0, le=1)


class AtQuantile(Ranked):
    @property
    def share(self) -> float:
        raise NotImplementedError

    def measure(self, inputs: Inputs) -> Measure:
        return _of_numbers(inputs, [Quantile(inputs.cell.double, self.share)], lambda got: got)


@metric("medianValue")
class MedianValue(AtQuantile):
    """The median."""

    share: ClassVar[float] = 0.5


@metric("firstQuantile")
class FirstQuantile(AtQuantile):
    """The first quartile."""

    share: ClassVar[float] = 0.25


@metric("thirdQuantile")
class ThirdQuantile(AtQuantile):
    """The third quartile."""

    share: ClassVar[float] = 0.75


@metric("getQuantile")
class GetQuantile(AtQuantile):
    """The quantile at `target`, from 0 to 1, interpolated at rank `target * (n - 1)`."""

    target: float = Field(ge=0, le=1)

    @property
    def share(self) -> float:
        return self.target


@metric("getPercentile")
class GetPercentile(Ranked):
    """The share of numbers that are at most `target`, from 0 to 1."""

    target: Exact

    def measure(self, inputs: Inputs) -> Measure:
        cell = inputs.cell
        return _of_numbers(inputs, [Count(cell.number_is("<=", self.target)), count(cell.number)], ratio)


@metric("covariance")
class Covariance(Definition):
    """The sum of products of deviations, over `n`."""

    fewest_columns = 2
    most_columns = 2

    def scaled(self, covariance: float, pairs: int) -> float | None:
        return covariance

    def measure(self, inputs: Inputs) -> Measure:
        def needs(first: Expr, second: Expr) -> list[Need]:
            covariance = Aggregate(lambda number: sql("covar_pop($a, $b)", a=number, b=second), first)
            return [covariance, count(only_if(present(second), first))]

        def finish(covariance: float, pairs: int) -> float | None:
            return self.scaled(covariance, pairs) if pairs and math.isfinite(covariance) else None

        return _of_deviations(inputs, needs, finish)


@metric("covarianceBessel")
class CovarianceBessel(Covariance):
    """The sum of products of deviations, over `n - 1`."""

    def scaled(self, covariance: float, pairs: int) -> float | None:
        return covariance * pairs / (pairs - 1) if pairs > 1 else None


@metric("coMoment")
class CoMoment(Covariance):
    """The sum of products of deviations."""

    def scaled(self, covariance: float, pairs: int) -> float | None:
        return covariance * pairs


@metric("freshness")
class Freshness(OneColumn):
    """Seconds from the latest date or timestamp to the `reference` or `execution` date, or to the end of the
    source's `slice` if that is before the execution date. Text is read as ISO 8601, or in `dateFormat`.
    Values more than a day after the execution date are left out, as rows in error."""

    as_of: Annotated[str, one_of("reference", "execution", "slice")] = "reference"
    date_format: PatternField | None = None

    def measure(self, inputs: Inputs) -> Measure:
        pattern = self.date_format.in_any_case if self.date_format else EXPORTED_TIMESTAMP
        moment, run = inputs.cell.moment(pattern), inputs.run
        limit = run.execution_date + max(_AHEAD, run.window or _AHEAD)
        if inputs.cell.type.kind == "date":
            last = cast(limit.date().isoformat(), ColumnType("date"))
        else:
            last = cast(limit.replace(tzinfo=None).isoformat(" "), ColumnType("timestamp"))
        usable = inputs.share(only_if(compare(moment, "<=", last), moment))
        written = "" if inputs.cell.type.is_temporal else f" in the pattern {pattern.text},"
        skipped = Fault(missing(usable), f"{subject(inputs.names)} to be a date{written} at most a day in the future")
        return Measure(
            needs=[
                Aggregate(lambda value: inputs.primitives.epoch_microseconds(sql("max($value)", value=value)), usable)
            ],
            finish=lambda latest: None if latest is None else Age(int(latest), self.as_of, inputs.rows.slice),
            in_error=skipped,
            too_high=skipped,
            reads=Reads([moment], pattern),
        )


def _lengths(inputs: Inputs) -> list[Expr]:
    return [inputs.share(sql("length($text)", text=cell.text)) for cell in inputs.cells]


def _extreme(function: str, inputs: Inputs, values: Sequence[Expr], noun: str) -> Measure:
    def finish(*extremes: Number | None) -> float | None:
        choose = min if function == "min" else max
        return choose((float(each) for each in extremes if each is not None), default=None)

    return _over_any(inputs, values, noun, [aggregate(function, value) for value in values], finish)


def _extreme_number(function: str, inputs: Inputs) -> Measure:
    reads = numbers(inputs)
    return replace(_extreme(function, inputs, reads.values, "a number"), reads=reads)


def _over_any(inputs: Inputs, values: Sequence[Expr], noun: str, needs: Sequence[Need], finish: Finish) -> Measure:
    """A statistic for which a row is in error when none of its cells is usable."""
    in_error = all_of([missing(value) for value in values])
    return Measure(needs, finish, Fault(in_error, f"{subject(inputs.names, 'at least one of')} to be {noun}"))


def _of_numbers(inputs: Inputs, needs: Sequence[Need], finish: Callable[..., Number | SecondScan | None]) -> Measure:
    """A statistic for which a row is in error when any of its cells is not a number."""
    in_error = any_of([missing(cell.number) for cell in inputs.cells])
    return Measure(needs, finish, Fault(in_error, f"{subject(inputs.names)} to be a number"), reads=numbers(inputs))


def _of_deviations(inputs: Inputs, needs: Callable[..., Sequence[Need]], finish: Finish) -> Measure:
    """A statistic of the cells as doubles, which stays the same when a column is moved nearer to zero."""
    own = needs(*(cell.double for cell in inputs.cells))

    @cache
    def second_scan(*moved: Expr | None) -> SecondScan:
        return SecondScan(needs(*(each or cell.double for each, cell in zip(moved, inputs.cells, strict=True))), finish)

    @cache
    def less_least_in_group(place: int) -> Expr:
        assert inputs.least_in_group
        cell = inputs.cells[place]
        return _less(cell, inputs.least_in_group(cell.number))

    def near_zero(place: int, least: Any, greatest: Any) -> Expr | None:
        """The numbers less their least, if that is needed."""
        if least is None or not 0 < (greatest - least) * _FAR < abs(least):
            return None
        if inputs.least_in_group:
            return less_least_in_group(place)
        cell = inputs.cells[place]
        return _less(cell, cast(format(least, "f" if isinstance(least, Decimal) else ""), cell.number_type))

    def finish_or_move(*answers: Any) -> Number | SecondScan | None:
        limits = answers[len(own) :]
        moved = list(map(near_zero, range(len(inputs.cells)), limits[::2], limits[1::2]))
        return second_scan(*moved) if any(moved) else finish(*answers[: len(own)])

    limits = [aggregate(function, cell.number) for cell in inputs.cells for function in ("min", "max")]
    return _of_numbers(inputs, [*own, *limits], finish_or_move)


def _less(cell: Cell, least: Expr) -> Expr:
    """Numbers of the other sign are in other groups, or left out by a filter, and must not overflow."""
    has_its_sign = sql("($number > 0 and $least > 0) or ($number < 0 and $least < 0)", number=cell.number, least=least)
    return only_if(has_its_sign, cast(sql("$number - $least", number=cell.number, least=least), DOUBLE))
