"""Find the rows that a filter cannot decide on, since it takes their text for a number or a date and it is none."""

from collections.abc import Collection, Mapping, Sequence

from checkmill.compute.executor import Executor
from checkmill.compute.questions import Answers, Key, Question
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.metrics.entries import RegularMetric
from checkmill.runs.plan import Planner
from checkmill.runs.readings import Reading, counting
from checkmill.runs.text_reads import text_reads
from checkmill.runs.unreadable import (
    Suspect,
    UnreadCells,
    could_be_counted,
    sample_in,
    sample_questions,
    suspects,
)
from checkmill.syntax.expressions import Condition
from checkmill.syntax.sql import Expr, all_of, any_of, negation


@frozen
class _Readings:
    undecided: Mapping[Suspect, Reading]
    could_be_counted: Sequence[Reading]
    wrongly_kept: Reading

    @property
    def questions(self) -> list[Question]:
        readings = (*self.undecided.values(), *self.could_be_counted, self.wrongly_kept)
        return [question for each in readings for question in each.questions]


class UndecidedRows:
    """Of the metrics that see one relation through conditions. It costs a scan only if they read text so."""

    def __init__(self, executor: Executor, planner: Planner, by: Sequence[Expr]) -> None:
        """`planner` is for the relation above any filter sources, which have left such rows out."""
        self._executor, self._planner, self._by = executor, planner, by
        self._readings: dict[str, _Readings] = {}
        self._answers: Answers = {}
        self._samples: Answers = {}

    def plan(self, entry: RegularMetric, above: Sequence[Condition]) -> list[Expr]:
        """The answer is the queries that the metric would take alone."""
        planner, share = self._planner, self._planner.scan.share
        conditions = (*above, entry.filter) if entry.filter else above
        if not text_reads(conditions, planner.relation):
            return []
        answer = share(all_of([planner.condition(each) for each in conditions]))
        inputs = planner.inputs(entry)
        measure, is_kept = entry.params.measure(inputs), inputs.holds(answer)
        found = planner.undecided(conditions)
        is_undecided = any_of([each.is_unreadable for each in found])
        unread_own = could_be_counted(measure, inputs.cells, suspects(measure, inputs))
        counted = [
            any_of([met, more] if more else [met]) for met, more in zip(measure.counted, unread_own, strict=True)
        ]
        own = self._readings[entry.id] = _Readings(
            {each: counting(each.is_unreadable) for each in found},
            [counting(all_of([is_undecided, negation(is_kept), each])) for each in counted],
            counting(all_of([is_undecided, is_kept])),
        )
        return self._executor.queries(planner.scan, own.questions, self._by)

    def ask(self, metric_ids: Collection[str]) -> dict[str, DataError]:
        """The relation is loaded. The answer has the metrics that failed."""
        asked = {metric_id: self._readings[metric_id] for metric_id in metric_ids if metric_id in self._readings}
        if not asked:
            return {}
        scan = self._planner.scan
        answers = self._answers = self._executor.answer(
            scan, [one for each in asked.values() for one in each.questions], self._by
        )
        with_any = [
            suspect
            for each in asked.values()
            for suspect, cells in each.undecided.items()
            if not isinstance(counts := answers[cells.questions[0]], DataError) and any(counts.values())
        ]
        if with_any:
            self._samples = self._executor.answer(
                scan, [one for each in with_any for one in self._sampling(each)], self._by
            )
        found = ((metric_id, answers[one]) for metric_id, each in asked.items() for one in each.questions)
        return {metric_id: answer for metric_id, answer in found if isinstance(answer, DataError)}

    def of(self, metric_id: str, date: Key) -> UnreadCells | None:
        if not (own := self._readings.get(metric_id)):
            return None
        cells = [
            each.found(count, sample_in(self._samples, self._sampling(each), date))
            for each, reading in own.undecided.items()
            if (count := reading.of(self._answers, date))
        ]
        is_bounded = own.could_be_counted and not own.wrongly_kept.of(self._answers, date)
        more = sum(each.of(self._answers, date) for each in own.could_be_counted) if is_bounded else None
        return UnreadCells(cells, more) if cells else None

    def _sampling(self, suspect: Suspect) -> list[Expr]:
        return sample_questions(suspect, self._planner.scan, self._executor.primitives)
