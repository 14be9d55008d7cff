"""The `profile` metric, which a drift check rests on."""

import sys
from calendar import monthrange
from collections.abc import Sequence
from datetime import date
from functools import cache
from typing import Any

from checkmill.compute.cells import DOUBLE, compare, missing, only_if
from checkmill.compute.questions import Commonest, Steps
from checkmill.errors import DataError
from checkmill.metrics.definition import Count, Definition, Inputs, Measure, Need, SecondScan, count, count_rows, metric
from checkmill.metrics.profiles import PARTS, Profile, Step, kept_values
from checkmill.syntax.dates import ISO_TIMESTAMP
from checkmill.syntax.regex import parse_regex
from checkmill.syntax.sql import Expr, all_of, cast, sql
from checkmill.syntax.types import STRING, ColumnType

_ISO_DAY = r"[1-9][0-9]{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])(?:[T ][0-9]{2}:[0-9:.Z+ -]*)?"
_LEAST, _GREATEST = (cast(repr(sign * sys.float_info.max), DOUBLE) for sign in (-1, 1))


def refusal_of(column: str) -> str:
    return f"the column '{column}' is sensitive, so it cannot be watched for drift: a profile holds its values"


@metric("profile")
class Distribution(Definition):
    """The number of rows, with the column's distribution beside it for a [drift check](drift.md)."""

    most_columns = 1

    def measure(self, inputs: Inputs) -> Measure:
        """One scan finds which sorts of cell there are, so that no query is made for the others."""
        if inputs.is_sensitive:
            raise DataError(refusal_of(inputs.names[0]))
        cell = inputs.cell
        sorts = {name: each for name, each in (("numbers", _finite(inputs)), ("days", _day(inputs))) if each}
        totals = [count_rows(), count(cell.value)]

        @cache
        def second_scan(found: tuple[str, ...], has_texts: bool) -> SecondScan:
            needs: dict[str, Need] = {name: Steps(sorts[name], PARTS) for name in found}
            if has_texts:
                needs |= _of_texts(inputs, [sorts[name] for name in found])

            def finish(rows: int, present: int, *answers: Any) -> Profile:
                return _profile(rows, rows - present, **dict(zip(needs, answers, strict=True)))

            return SecondScan([*totals, *needs.values()], finish)

        def first_scan(rows: int, present: int, *counts: int) -> Profile | SecondScan | None:
            if not present:
                return Profile(rows, rows) if rows else None
            found = tuple(name for name, cells in zip(sorts, counts, strict=True) if cells)
            return second_scan(found, present > sum(counts))

        return Measure([*totals, *map(count, sorts.values())], first_scan)


def _finite(inputs: Inputs) -> Expr | None:
    cell = inputs.cell
    if cell.type.is_exact:
        return cell.double
    if cell.type != STRING and not cell.type.is_floating:
        return None
    is_finite = compare(sql("abs($number)", number=cell.double), "<=", _GREATEST)
    return inputs.share(only_if(is_finite, cell.double))


def _day(inputs: Inputs) -> Expr | None:
    """Days since 1970 or, of a text, its first ten characters, which sort alike."""
    cell = inputs.cell
    if cell.type.is_temporal:
        epoch = cast(Profile.origin.isoformat(), ColumnType("date"))
        return inputs.share(sql("date_diff('day', $epoch, $day)", epoch=epoch, day=cell.day(ISO_TIMESTAMP)))
    if cell.type != STRING:
        return None
    is_day = inputs.primitives.matches(cell.text, parse_regex(_ISO_DAY), whole=True)
    return inputs.share(only_if(is_day, sql("substring($text, 1, 10)", text=cell.text)))


def _of_texts(inputs: Inputs, others: Sequence[Expr]) -> dict[str, Need]:
    """Of the cells for which the `others` are null."""
    cell = inputs.cell
    if cell.type.is_floating:  # databases print these in their own ways
        return {
            "nan": Count(sql("isnan($value)", value=cell.value)),
            "above": Count(compare(cell.double, ">", _GREATEST)),
            "below": Count(compare(cell.double, "<", _LEAST)),
        }
    text = only_if(all_of([*map(missing, others)]), cell.text) if others else cell.text
    needs: dict[str, Need] = {"commonest": Commonest(text, text, PARTS)}
    if cell.type == STRING:
        needs["lengths"] = Steps(sql("length($text)", text=text), PARTS)
        for name, letters in (("lower", "[a-z]"), ("upper", "[A-Z]")):
            needs[name] = Count(inputs.primitives.matches(text, parse_regex(letters), whole=False))
    return needs


def _profile(
    rows: int,
    nulls: int,
    *,
    numbers: Sequence[tuple[float, int, int]] = (),
    days: Sequence[tuple[int | str, int, int]] = (),
    commonest: Sequence[tuple[str, int]] = (),
    lengths: Sequence[tuple[int, int, int]] = (),
    lower: int = 0,
    upper: int = 0,
    nan: int = 0,
    above: int = 0,
    below: int = 0,
) -> Profile:
    not_finite = [each for each in (("-Infinity", below), ("Infinity", above), ("NaN", nan)) if each[1]]
    texts = rows - nulls - sum(steps[-1][2] for steps in (numbers, days) if steps)
    return Profile(
        rows,
        nulls,
        [Step(float(value), times, up_to) for value, times, up_to in numbers],
        [Step(_since_1970(day), times, up_to) for day, times, up_to in days],
        kept_values(commonest or sorted(not_finite, key=lambda each: -each[1]), texts),
        [Step(*each) for each in lengths],
        lower,
        upper,
    )


def _since_1970(day: int | str) -> int:
    """The 30th of February is taken for the 28th, or the 29th, so that the days stay in order."""
    if not isinstance(day, str):
        return int(day)
    year, month, of_month = map(int, day.split("-"))
    return (date(year, month, min(of_month, monthrange(year, month)[1])) - Profile.origin).days
