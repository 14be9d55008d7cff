"""Turn the metrics of one source into as few queries as pay off."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from checkmill.engines.cells import Cell, only_if
from checkmill.engines.protocol import Primitives
from checkmill.engines.relation import Located, Relation
from checkmill.engines.scan import Scan
from checkmill.metrics.definition import (
    Again,
    Commonest,
    Count,
    Distinct,
    Inputs,
    Measure,
    Need,
    Repeats,
    RunFacts,
)
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.grouping import Grouping
from checkmill.secrets import MASK
from checkmill.syntax.sql import Expr, all_of, call, literal

Question = Expr | Distinct | Commonest
"""An aggregate, which joins the source's fused scan, or a grouping. Metrics that need one value ask equal questions."""


@dataclass(frozen=True)
class Reading:
    """How the answers to some questions give what a metric needs."""

    questions: tuple[Question, ...]
    combine: Callable[..., Any] = lambda answer: answer

    def of(self, answers: Mapping[Question, Any]) -> Any:
        return self.combine(*(answers[question] for question in self.questions))


@dataclass(frozen=True)
class PlannedMetric:
    entry: RegularMetric
    measure: Measure
    readings: Sequence[Reading]
    """One for each of the measure's needs."""
    error_count: Reading | None
    in_error: Expr | Repeats | None
    row_data: dict[str, Expr]
    """The text of each cell of an error row, which is empty for a null."""
    is_sensitive: bool
    seen: Expr | None
    """True for the rows that pass its filter."""

    def asking(self, again: Again) -> "PlannedMetric":
        readings = [_reading(need, self.seen) for need in again.needs]
        return replace(self, measure=replace(self.measure, needs=again.needs, finish=again.finish), readings=readings)

    @property
    def questions(self) -> list[Question]:
        readings = [*self.readings, self.error_count] if self.error_count else self.readings
        return [question for reading in readings for question in reading.questions]


class Planner:
    def __init__(
        self,
        relation: Relation,
        key_fields: Sequence[str],
        sensitive: Sequence[Located],
        primitives: Primitives,
        run: RunFacts,
    ) -> None:
        self._relation, self._key_fields, self._sensitive = relation, key_fields, sensitive
        self._primitives, self._run = primitives, run
        self._cells: dict[Located, Cell] = {}
        self.scan = Scan(relation.rows, [column.sql_name for column in relation.columns])
        self.grouping = Grouping(self.scan, primitives)
        self.columns_used: set[str] = set()

    def plan(self, entry: RegularMetric) -> PlannedMetric:
        """Raises `DataError` if the metric does not fit the source."""
        located = [self._relation.locate(name) for name in entry.columns]
        cells = [self._cell(column) for column in located]
        inputs = Inputs(cells, entry.columns, entry.is_reversed, self._run, self._primitives, self.scan.share)
        measure = entry.params.measure(inputs)
        seen = self.scan.share(self._primitives.condition(entry.filter, self._relation)) if entry.filter else None

        in_error, error_count = measure.in_error, None
        if isinstance(in_error, Repeats):
            in_error = Repeats(replace(in_error.of, value=_where(seen, in_error.of.value)))
        elif in_error is not None:
            error_count = _reading(Count(in_error), seen)
            in_error = _inside_holds(in_error) or in_error  # so that the engine can filter as it reads
            in_error = all_of([seen, in_error]) if seen else in_error
        row_data = self._row_data([*self._key_fields, *entry.columns])
        reads = [*(cell.value for cell in cells), *row_data.values(), *([seen] if seen else [])]
        self.columns_used |= self.scan.source_columns(reads)
        readings = [_reading(need, seen) for need in measure.needs]
        is_sensitive = any(self._is_sensitive(column) for column in located)
        return PlannedMetric(entry, measure, readings, error_count, in_error, row_data, is_sensitive, seen)

    def batches(self, metrics: Iterable[PlannedMetric], known: Container[Question] = ()) -> list[list[Question]]:
        """The metrics' open questions, one list for each query."""
        questions = dict.fromkeys(each for metric in metrics for each in metric.questions if each not in known)
        fused: list[Question] = [question for question in questions if isinstance(question, Expr)]
        alone: list[list[Question]] = [[question] for question in questions if not isinstance(question, Expr)]
        return [fused, *alone] if fused else alone

    def query(self, batch: Sequence[Question]) -> Expr:
        if isinstance(batch[0], Distinct):
            return self.grouping.distinct(batch[0], most_marks=0)
        if isinstance(batch[0], Commonest):
            return self.grouping.ranking(batch[0])
        return self.scan.select([question for question in batch if isinstance(question, Expr)])

    def _cell(self, column: Located) -> Cell:
        if column not in self._cells:
            self._cells[column] = Cell(column.value, column.type, self._primitives, self.scan.share)
        return self._cells[column]

    def _is_sensitive(self, column: Located) -> bool:
        return any(column.overlaps(secret) for secret in self._sensitive)

    def _row_data(self, names: Sequence[str]) -> dict[str, Expr]:
        first_names: dict[Located, str] = {}
        for name in names:
            first_names.setdefault(self._relation.locate(name), name)
        return {
            name: literal(MASK) if self._is_sensitive(column) else call("coalesce", self._cell(column).text, "")
            for column, name in first_names.items()
        }


def _where(seen: Expr | None, value: Expr) -> Expr:
    return only_if(seen, value) if seen else value


def _reading(need: Need, seen: Expr | None) -> Reading:
    if isinstance(need, Count):
        return _counting(need.condition, seen)
    value = _where(seen, need.value)
    if isinstance(need, Distinct):
        return Reading((replace(need, value=value),), lambda rows: int(rows[0][0]))
    if isinstance(need, Commonest):
        return Reading((replace(need, value=value),))
    decode = need.decode
    return Reading((need.call(value),), lambda answer: decode(answer) if decode and answer is not None else answer)


def _counting(condition: Expr, seen: Expr | None) -> Reading:
    """Counting a bare condition is several times faster than with `coalesce`, and gives its opposite by subtraction."""

    def rows_where(*conditions: Expr | None) -> Expr:
        given = [each for each in conditions if each]
        return call("count_if", all_of(given)) if given else call("count", 1)

    if isinstance(condition, exp.Not) and (met := _inside_holds(condition.this)):
        return Reading((rows_where(seen), rows_where(seen, met)), lambda rows, good: (rows or 0) - (good or 0))
    return Reading((rows_where(seen, _inside_holds(condition) or condition),), lambda rows: rows or 0)


def _inside_holds(condition: Expr) -> Expr | None:
    """What `Inputs.holds` was given, if it made this condition."""
    is_holds = isinstance(condition, exp.Coalesce) and condition.expressions == [exp.false()]
    return condition.this if is_holds else None
