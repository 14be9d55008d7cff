"""Fetch the rows in error. Their numbers are already known, so a clean metric costs no query."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from checkmill.engines.protocol import Engine
from checkmill.metrics.definition import Repeats
from checkmill.metrics.planner import PlannedMetric, Planner
from checkmill.syntax.sql import Expr, any_of, literal

# A query with a limit ends early only if errors are common. Metrics with few enough share one full scan.
_RARE_UP_TO_LIMITS = 3
_MOST_SHARED_CELLS = 3_000_000

Cells = tuple[str | None, ...]


@dataclass(frozen=True)
class Failing:
    metric: PlannedMetric
    count: int
    marks: Sequence[int] | None
    """Of its repeats, if they came with their number."""


class ErrorRowFetcher:
    def __init__(self, engine: Engine, planner: Planner, limit: int) -> None:
        self._engine, self._scan, self._grouping, self._limit = engine, planner.scan, planner.grouping, limit

    def batches(self, failing: Sequence[Failing]) -> Iterator[list[Failing]]:
        """The metrics, one list for each query."""
        shared: list[Failing] = []
        rows = width = 0
        for each in failing:
            if isinstance(each.metric.in_error, Repeats) or each.count > self._limit * _RARE_UP_TO_LIMITS:
                yield [each]
                continue
            own_width = len(each.metric.row_data) + 1
            if shared and (rows + each.count) * (width + own_width) > _MOST_SHARED_CELLS:
                yield shared
                shared, rows, width = [], 0, 0
            shared.append(each)
            rows, width = rows + each.count, width + own_width
        if shared:
            yield shared

    def fetch(self, batch: Sequence[Failing]) -> list[list[Cells]]:
        """For each metric of the batch, its first rows in error."""
        metrics = [each.metric for each in batch]
        conditions = [metric.in_error for metric in metrics if isinstance(metric.in_error, Expr)]
        if len(metrics) == 1:
            return [[tuple(row) for row in self._engine.fetch(self._own_query(batch[0]))]]
        texts = list(dict.fromkeys(text for metric in metrics for text in metric.row_data.values()))
        rows = self._engine.fetch(self._scan.select([*texts, *conditions], any_of(conditions)))
        found = []
        for flag, metric in enumerate(metrics, len(texts)):
            places = [texts.index(text) for text in metric.row_data.values()]
            own = [row for row in rows if row[flag]][: self._limit]
            found.append([tuple([row[place] for place in places]) for row in own])
        return found

    def _own_query(self, failing: Failing) -> Expr:
        in_error, texts = failing.metric.in_error, list(failing.metric.row_data.values())
        limit = min(self._limit, failing.count)
        if not isinstance(in_error, Repeats):
            query = self._scan.select(texts, in_error)
            query.set("limit", exp.Limit(expression=literal(limit)))
            return query
        marks = failing.marks
        if marks is None:
            marks = [mark for (mark,) in self._engine.fetch(self._grouping.marks_of_repeats(in_error.of, limit))]
        return self._grouping.repeats(in_error.of, marks, texts, limit)
