"""Turn the metrics of one source into as few queries as pay off."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from checkmill.engines.cells import Cell, only_if, present
from checkmill.engines.protocol import Aggregate, Primitives
from checkmill.engines.relation import Located, Relation
from checkmill.engines.scan import Scan
from checkmill.metrics.definition import (
    Commonest,
    Distinct,
    Inputs,
    Measure,
    Need,
    Repeats,
    RunFacts,
    count_if,
)
from checkmill.metrics.entries import RegularMetric
from checkmill.secrets import MASK
from checkmill.syntax.sql import Expr, all_of, literal, named, sql


@dataclass(frozen=True)
class Question:
    """One value that a metric needs. Metrics that need the same value ask equal questions."""

    sql: Expr
    """An aggregate, which joins the source's fused scan, or a whole query of its own."""
    is_ranking: bool = False

    @property
    def is_fused(self) -> bool:
        return not isinstance(self.sql, exp.Query)


@dataclass(frozen=True)
class PlannedMetric:
    entry: RegularMetric
    measure: Measure
    questions: Sequence[Question]
    """One for each of the measure's needs."""
    error_count: Question | None
    in_error: Expr | Repeats | None
    row_data: dict[str, Expr]
    """The text of each cell of an error row."""
    is_sensitive: bool

    @property
    def all_questions(self) -> list[Question]:
        return [*self.questions, self.error_count] if self.error_count else list(self.questions)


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
        self.columns_used: set[str] = set()

    def plan(self, entry: RegularMetric) -> PlannedMetric:
        """Raises `DataError` if the metric does not fit the source."""
        located = [self._relation.locate(name) for name in entry.columns]
        cells = [self._cell(column) for column in located]
        inputs = Inputs(cells, entry.columns, entry.is_reversed, self._run, self._primitives, self.scan.share)
        measure = entry.params.measure(inputs)
        seen = self.scan.share(self._primitives.condition(entry.filter, self._relation)) if entry.filter else None

        def filtered(value: Expr) -> Expr:
            return only_if(seen, value) if seen else value

        in_error, error_count = measure.in_error, None
        if isinstance(in_error, Repeats):
            in_error = Repeats(filtered(in_error.value))
        elif in_error is not None:
            error_count = self._question(count_if(in_error), filtered)
            in_error = all_of([seen, in_error]) if seen else in_error
        row_data = self._row_data([*self._key_fields, *entry.columns])
        reads = [*(cell.value for cell in cells), *row_data.values(), *([seen] if seen else [])]
        self.columns_used |= self.scan.source_columns(reads)
        questions = [self._question(need, filtered) for need in measure.needs]
        is_sensitive = any(self._is_sensitive(column) for column in located)
        return PlannedMetric(entry, measure, questions, error_count, in_error, row_data, is_sensitive)

    def batches(self, metrics: Iterable[PlannedMetric]) -> list[list[Question]]:
        """The metrics' questions, one list for each query."""
        questions = dict.fromkeys(question for metric in metrics for question in metric.all_questions)
        fused = [question for question in questions if question.is_fused]
        alone = [[question] for question in questions if not question.is_fused]
        return [fused, *alone] if fused else alone

    def query(self, batch: Sequence[Question]) -> Expr:
        return self.scan.select([question.sql for question in batch]) if batch[0].is_fused else batch[0].sql

    def _question(self, need: Need, filtered: Callable[[Expr], Expr]) -> Question:
        value = filtered(need.value)
        if isinstance(need, Aggregate):
            return Question(need.call(value))
        # Grouping runs alone: fused with other aggregates it is several times slower, and cannot spill as well.
        outputs = [named(value, "value")]
        if isinstance(need, Commonest):
            outputs.append(named(need.label, "label"))
        rows = exp.Subquery(this=self.scan.select(outputs, present(value)))
        if isinstance(need, Distinct):
            return Question(sql('select count(*) from (select "value" from $rows group by "value")', rows=rows))
        ranking = """select max("label"), count(*) from $rows
            group by "value" order by count(*) desc, "value" limit $limit"""
        return Question(sql(ranking, rows=rows, limit=need.limit), is_ranking=True)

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
            name: literal(MASK) if self._is_sensitive(column) else self._cell(column).text
            for column, name in first_names.items()
        }
