"""The questions that answer what a metric needs, and how their answers are put together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from sqlglot import exp

from checkmill.compute.cells import only_if
from checkmill.compute.executor import ROWS
from checkmill.compute.questions import (
    Answers,
    Commonest,
    Distinct,
    Found,
    Key,
    Quantile,
    Question,
    Repeated,
    Repeats,
    Steps,
    WantedRows,
)
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.metrics.definition import Count, Fault, Need
from checkmill.syntax.sql import Expr, all_of, sql


@frozen
class Reading:
    """How the answers to some questions give what a metric needs."""

    questions: tuple[Question, ...]
    combine: Callable[..., Any] = lambda answer: answer
    """It is given None for a group that has nothing to answer from."""

    def over(self, answers: Answers, keys: Sequence[Key]) -> list[Any]:
        """In each of these groups. Raises the failure of any of its questions."""
        columns = []
        for question in self.questions:
            if isinstance(own := answers[question], DataError):
                raise own
            columns.append([own.get(key) for key in keys])
        return list(map(self.combine, *columns))

    def of(self, answers: Answers, key: Key) -> Any:
        return self.over(answers, [key])[0]


@frozen
class PlannedFault:
    """Some of the rows that a metric sees."""

    rows: Expr | Repeats
    count: Reading
    row_data: dict[str, Expr]
    """The text of each cell of an error row, which is empty for a null."""
    expectation: str

    def wanted(self, count: int) -> WantedRows:
        repeats_of = next((each.of for each in self.count.questions if isinstance(each, Repeated)), None)
        return WantedRows(self.rows, [*self.row_data.values()], count, repeats_of)


def reading_for(need: Need, seen: Expr | None) -> Reading:
    """Of the rows where `seen` is true."""
    if isinstance(need, Count):
        return counting(need.condition, seen)
    if isinstance(need, Distinct | Repeated):
        return Reading((need.among(seen) if seen else need,), _as_count)
    value = where_seen(seen, need.value)
    if isinstance(need, Commonest | Steps):
        return Reading((replace(need, value=value),), lambda ranks: ranks or ())
    if isinstance(need, Quantile):
        return Reading((replace(need, value=value),))
    decode = need.decode
    return Reading((need.call(value),), lambda answer: decode(answer) if decode and answer is not None else answer)


def counting(condition: Expr | None, seen: Expr | None = None) -> Reading:
    """Counting a bare condition is several times faster than with `coalesce`, and gives its opposite by subtraction."""

    def rows_where(*conditions: Expr | None) -> Expr:
        given = [each for each in conditions if each and each != exp.true()]
        return sql("count_if($condition)", condition=all_of(given)) if given else ROWS

    if isinstance(condition, exp.Not) and (met := _inside_holds(condition.this)):
        return Reading((rows_where(seen), rows_where(seen, met)), _difference)
    return Reading((rows_where(seen, (condition and _inside_holds(condition)) or condition),), _as_count)


def _as_count(answer: Any) -> int:
    return int(answer or 0)


def _difference(more: Any, fewer: Any) -> int:
    return _as_count(more) - _as_count(fewer)


def plan_fault(fault: Fault, seen: Expr | None, row_data: dict[str, Expr]) -> PlannedFault:
    rows = fault.rows
    if isinstance(rows, Repeats):
        distinct = rows.of.among(seen) if seen else rows.of
        count = Reading((*counting(rows.of.where, seen).questions, distinct), _difference)
        return PlannedFault(Repeats(distinct), count, row_data, fault.expectation)
    bare = _inside_holds(rows) or rows  # so that the engine can filter as it reads
    among_seen = all_of([seen, bare]) if seen else bare
    if fault.takes_a_join:
        count = Reading((Found(among_seen, tuple(row_data.values())),), _as_count)
    elif fault.counted_by:
        count = _added([reading_for(each, seen) for each in fault.counted_by])
    else:
        count = counting(rows, seen)
    return PlannedFault(among_seen, count, row_data, fault.expectation)


def _added(counts: Sequence[Reading]) -> Reading:
    def combine(*answers: Any) -> int:
        rest = iter(answers)
        return sum(each.combine(*islice(rest, len(each.questions))) for each in counts)

    return Reading(tuple(question for each in counts for question in each.questions), combine)


def where_seen(seen: Expr | None, value: Expr) -> Expr:
    return only_if(seen, value) if seen else value


def _inside_holds(condition: Expr) -> Expr | None:
    """What `Inputs.holds` was given, if it made this condition."""
    is_holds = isinstance(condition, exp.Coalesce) and condition.expressions == [exp.false()]
    return condition.this if is_holds else None
