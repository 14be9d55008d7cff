"""Compute the regular metrics of one source. A metric that breaks never takes another with it."""

import logging
import math
from collections.abc import Callable, Container, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from checkmill.engines.catalog import OpenSource
from checkmill.engines.protocol import Engine
from checkmill.engines.tracebacks import log_failure
from checkmill.errors import DataError, OutOfMemoryError
from checkmill.metrics.definition import Again, Distinct, Number, Rank, Repeats, RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.error_rows import Cells, ErrorRowFetcher, Failing
from checkmill.metrics.planner import PlannedMetric, Planner, Question
from checkmill.results import ErrorRow, MetricResult, Status
from checkmill.secrets import MASK
from checkmill.syntax.sql import Expr
from checkmill.wording import upper_snake

_log = logging.getLogger(__name__)

_SLICES = (1, 4, 16, 64)

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


@dataclass
class Measured:
    records: list[MetricResult] = field(default_factory=list)
    errors: list[ErrorRow] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def add_broken(self, entry: RegularMetric, cause: str) -> None:
        record = _record(entry, math.nan, error_count=0)
        name = record.metric_name + ("_1" if entry.params.name == "topN" else "")
        self.records.append(replace(record, metric_name=name, additional_result=cause, computed=False))


class SourceMetrics:
    """Planning happens on construction, and reads no data. Findings are added to `measured`."""

    def __init__(
        self,
        engine: Engine,
        source: OpenSource,
        entries: Sequence[RegularMetric],
        run: RunFacts,
        measured: Measured,
    ) -> None:
        self._engine, self._source = engine, source
        self._planner = Planner(source.relation, source.key_fields, source.sensitive, engine.primitives, run)
        self._planned: list[PlannedMetric] = []
        self._failing: list[Failing] = []
        self._measured = measured
        for entry in entries:
            try:
                self._planned.append(self._planner.plan(entry))
            except DataError as error:
                self._break(entry, error)

    def __len__(self) -> int:
        return len(self._planned)

    @property
    def columns_used(self) -> Set[str]:
        return self._planner.columns_used

    def queries(self) -> list[Expr]:
        return [self._planner.query(batch) for batch in self._planner.batches(self._planned)]

    def abandon(self, cause: str) -> None:
        for metric in self._planned:
            self._measured.add_broken(metric.entry, cause)

    def compute(self, error_limit: int) -> None:
        answers: dict[Question, Any] = {}
        repeating = [metric.in_error.of for metric in self._planned if isinstance(metric.in_error, Repeats)]
        waiting = self._planned
        while waiting:
            for batch in self._planner.batches(waiting, answers):
                most_marks = error_limit if batch[0] in repeating else 0
                answers.update(_isolating_failures(batch, partial(self._ask, most_marks)))
            waiting = [unfinished for each in waiting if (unfinished := self._finish(each, answers, error_limit))]

    def fetch_error_rows(self, error_limit: int, metric_ids: Container[str]) -> None:
        fetcher = ErrorRowFetcher(self._engine, self._planner, error_limit)
        for group in fetcher.batches([each for each in self._failing if each.metric.entry.id in metric_ids]):
            for each, rows in _isolating_failures(group, fetcher.fetch):
                self._add_error_rows(each.metric, rows)

    def _finish(self, metric: PlannedMetric, answers: dict[Question, Any], error_limit: int) -> PlannedMetric | None:
        """Record the metric, or give it back with more questions."""
        try:
            result = _result(metric, answers)
        except DataError as error:
            self._break(metric.entry, error)
            return None
        if isinstance(result, Again):
            return metric.asking(result)
        records = _records(metric, result, metric.error_count.of(answers) if metric.error_count else 0)
        self._measured.records += records
        if records[0].error_count and error_limit:
            self._failing.append(Failing(metric, records[0].error_count, _marks(metric, answers)))
        return None

    def _ask(self, most_marks: int, batch: Sequence[Question]) -> Sequence[Any]:
        """A value for each aggregate, or the rows of a grouping."""
        if isinstance(batch[0], Distinct):
            return [[self._count_distinct(batch[0], most_marks)]]
        rows = self._engine.fetch(self._planner.query(batch))
        return rows[0] if isinstance(batch[0], Expr) else [rows]

    def _count_distinct(self, need: Distinct, most_marks: int) -> Sequence[Any]:
        """An engine's spilling has limits. Past them, the values are counted a slice at a time."""
        grouping = self._planner.grouping
        for count in _SLICES:
            try:
                slices = grouping.slices(need, count) if count > 1 else [need]
                rows = [self._engine.fetch(grouping.distinct(each, most_marks))[0] for each in slices]
                break
            except OutOfMemoryError:
                if count == _SLICES[-1]:
                    raise
        counts, *marks = zip(*rows, strict=True)
        return [sum(counts), *(sorted(mark for own in each for mark in own or ())[:most_marks] for each in marks)]

    def _break(self, entry: RegularMetric, error: DataError) -> None:
        log_failure(_log, f"Metric '{entry.id}'", error)
        self._measured.add_broken(entry, str(error))
        self._measured.problems.append(f"Metric '{entry.id}' on source '{entry.source}' failed: {error}")

    def _add_error_rows(self, metric: PlannedMetric, rows: list[Cells] | DataError) -> None:
        entry = metric.entry
        if isinstance(rows, DataError):
            self._measured.problems.append(f"The error rows of metric '{entry.id}' cannot be read: {rows}")
            return
        message, source_id = f"Expected {metric.measure.expectation}.", (entry.source,)
        names, keys, failure = tuple(metric.row_data), self._source.key_fields, Status.FAILURE
        self._measured.errors += [
            ErrorRow(
                metric_id=entry.id,
                status=failure,
                message=message,
                row_data=dict(zip(names, row, strict=True)),
                source_id=source_id,
                source_key_fields=keys,
                metric_columns=entry.columns,
            )
            for row in dict.fromkeys(rows)  # equal rows would have equal hashes
        ]


def _isolating_failures(
    batch: Sequence[_Item], ask: Callable[[Sequence[_Item]], Sequence[_Answer]]
) -> Iterator[tuple[_Item, _Answer | DataError]]:
    """Each item with its answer. A batch that fails is halved until the items at fault stand alone."""
    try:
        yield from zip(batch, ask(batch), strict=True)
    except DataError as error:
        if len(batch) == 1:
            yield batch[0], error
        else:
            yield from _isolating_failures(batch[: len(batch) // 2], ask)
            yield from _isolating_failures(batch[len(batch) // 2 :], ask)


def _marks(metric: PlannedMetric, answers: dict[Question, Any]) -> Sequence[int] | None:
    if not isinstance(metric.in_error, Repeats):
        return None
    ((_, *marks),) = answers[metric.in_error.of]
    return marks[0] if marks else None


def _result(metric: PlannedMetric, answers: dict[Question, Any]) -> Number | Sequence[Rank] | Again | None:
    for question in metric.questions:
        if isinstance(answers[question], DataError):
            raise answers[question]
    try:
        return metric.measure.finish(*(reading.of(answers) for reading in metric.readings))
    except (ArithmeticError, ValueError) as error:
        raise DataError("its numbers are beyond the range of a double") from error


def _records(metric: PlannedMetric, result: Number | Sequence[Rank] | None, error_count: int) -> list[MetricResult]:
    if not isinstance(result, Sequence):
        number = _to_double(result)
        return [_record(metric.entry, number, int(number) if isinstance(metric.in_error, Repeats) else error_count)]
    record = _record(metric.entry, math.nan, error_count)
    return [
        replace(
            record,
            metric_name=f"{record.metric_name}_{place}",
            result=rank.share,
            additional_result=MASK if metric.is_sensitive and rank.value is not None else rank.value,
        )
        for place, rank in enumerate(result, 1)
    ]


def _to_double(number: Number | None) -> float:
    if number is None:
        return math.nan
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _record(entry: RegularMetric, result: float, error_count: int) -> MetricResult:
    return MetricResult(
        kind="regular",
        metric_id=entry.id,
        metric_name=upper_snake(entry.params.name),
        result=result,
        description=entry.description,
        metadata=entry.shown_metadata,
        source_id=(entry.source,),
        column_names=entry.columns,
        params=entry.params.model_dump(mode="json", by_alias=True, exclude_none=True) or None,
        error_count=error_count,
    )
