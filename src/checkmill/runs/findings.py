"""The rows behind the metrics of one source: those in error, which are kept, and those at fault for a check."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from checkmill.checks.blame import Blame, Blamed
from checkmill.compute.cells import compare, missing
from checkmill.compute.questions import Answers, Cells, Key, Repeats
from checkmill.compute.scan import Scan
from checkmill.errors import DataError
from checkmill.groups import Group
from checkmill.metrics.definition import Fault, subject
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.failing_rows import FailingRows
from checkmill.results import ErrorRow, Finding, Status
from checkmill.runs.plan import PlannedMetric
from checkmill.runs.readings import PlannedFault
from checkmill.runs.source_metrics import SourceMetrics
from checkmill.syntax.sql import Expr, all_of, any_of, literal
from checkmill.wording import counted

_Key = TypeVar("_Key")
_Counted = tuple[RegularMetric, PlannedFault, int]


class RowsAtFault:
    def __init__(self, source: SourceMetrics, period: int, problems: list[str]) -> None:
        """The source's metrics were answered. Failures go to `problems`."""
        self._source, self._period, self._problems = source, period, problems
        self._date, self._executor = source.key_of(period), source.place.executor
        self._error_rows: dict[str, list[ErrorRow]] = {}

    def error_rows(self, limit: int) -> list[ErrorRow]:
        failing = {
            metric_id: (each.metric.entry, fault, count)
            for metric_id, each in self._source.wholes.items()
            if (fault := each.metric.in_error) and (count := fault.count.of(each.answers, self._date))
        }
        if failing and not self._error_rows:  # a backfill asks again, if the source is the same on every date
            self._error_rows = self._fetch(self._scan, failing, limit)
        return [row for rows in self._error_rows.values() for row in rows]

    def findings(self, blamed: Collection[Blamed], limit: int) -> dict[Blamed, Finding]:
        """For those of these metrics that are this source's, and that have such rows with something to show."""
        alike: dict[tuple[Group, ...], list[Blamed]] = {}
        for each in blamed:
            if each.metric_id in self._source.wholes:
                alike.setdefault(each.groups, []).append(each)
        found: dict[Blamed, Finding] = {}
        for groups, own in alike.items():
            found |= self._in_groups(own, groups, limit) if groups else self._in_all_rows(own, limit)
        return found

    def has_fault(self, blamed: Blamed) -> bool:
        whole = self._source.wholes.get(blamed.metric_id)
        return bool(whole and fault_of(whole.metric, blamed.blame))

    @cached_property
    def _scan(self) -> Scan:
        return self._source.scan_of(self._period)

    def _in_all_rows(self, blamed: Sequence[Blamed], limit: int) -> dict[Blamed, Finding]:
        wholes = self._source.wholes
        faults = {each: fault for each in blamed if (fault := self._fault(wholes[each.metric_id].metric, each.blame))}
        known = wholes[blamed[0].metric_id].answers
        counts = {key: each.count.of(known, self._date) for key, each in faults.items() if _is_answered(each, known)}
        counts |= self._count(self._scan, {key: each for key, each in faults.items() if key not in counts})
        failing = {
            key: (wholes[key.metric_id].metric.entry, each, counts[key]) for key, each in faults.items() if counts[key]
        }
        kept = (key for key, (_, fault, _) in failing.items() if fault is wholes[key.metric_id].metric.in_error)
        rows = {key: self._error_rows[key.metric_id][:limit] for key in kept if key.metric_id in self._error_rows}
        rows |= self._fetch(self._scan, {key: each for key, each in failing.items() if key not in rows}, limit)
        return {key: self._finding(key, fault, count, rows[key]) for key, (_, fault, count) in failing.items()}

    def _in_groups(self, blamed: Sequence[Blamed], groups: Sequence[Group], limit: int) -> dict[Blamed, Finding]:
        found = {}
        for each in blamed:
            answered, start = self._source.groups[each.metric_id], len(self._date)
            metric, keys = answered.metric, answered.metric.by[start:]
            wanted = [key[start:] for key, group in answered.groups[self._date].items() if group in groups]
            if not wanted or not (fault := self._fault(metric, each.blame)):
                continue
            scan = self._scan.where(in_groups(keys, wanted))
            if _is_answered(fault, answered.answers) and not isinstance(fault.rows, Repeats):
                count = sum(fault.count.over(answered.answers, [(*self._date, *own) for own in wanted]))
            else:
                count = self._count(scan, {each: fault})[each]
            if count:
                rows = self._fetch(scan, {each: (metric.entry, fault, count)}, limit)[each]
                found[each] = self._finding(each, fault, count, rows)
        return found

    def _fault(self, metric: PlannedMetric, blame: Blame) -> PlannedFault | None:
        fault = fault_of(metric, blame)
        planned = self._source.planner.fault(metric, fault, metric.by[len(self._date) :]) if fault else None
        return planned if planned and planned.row_data else None

    def _count(self, scan: Scan, faults: Mapping[Blamed, PlannedFault]) -> dict[Blamed, int]:
        """One that cannot be counted shows no rows."""
        questions = [question for each in faults.values() for question in each.count.questions]
        answers = self._executor.answer(scan, questions) if questions else {}
        return {key: each.count.of(answers, ()) if _is_answered(each, answers) else 0 for key, each in faults.items()}

    def _finding(self, blamed: Blamed, fault: PlannedFault, count: int, rows: Sequence[ErrorRow]) -> Finding:
        metric, groups = self._source.wholes[blamed.metric_id].metric, blamed.groups
        in_error, entry = metric.in_error, metric.entry
        state = "in error" if in_error and fault.expectation == in_error.expectation else "at fault"
        state = "with an unreadable cell" if blamed.blame == "unreadable" else state
        where = f" in {groups[0]}" if len(groups) == 1 else f" in {len(groups)} failing groups" if groups else ""
        text = f"{blamed.metric_id} has {counted(count, 'row')} {state}{where}. Expected {fault.expectation}."
        if isinstance(entry.params, FailingRows) and not groups:  # whose result is that number
            rows_meant = f" where {' '.join(entry.filter.text.split())}" if entry.filter else ""
            text = f"Expected {fault.expectation}{rows_meant}."
        return Finding(blamed.metric_id, count, text, rows)

    def _fetch(self, scan: Scan, failing: Mapping[_Key, _Counted], limit: int) -> dict[_Key, list[ErrorRow]]:
        wanted = [fault.wanted(count) for _, fault, count in failing.values()]
        found = zip(failing.items(), self._executor.rows(scan, wanted, limit), strict=True)
        return {key: self._as_error_rows(entry, fault, rows) for (key, (entry, fault, _)), rows in found}

    def _as_error_rows(
        self, entry: RegularMetric, fault: PlannedFault, rows: list[Cells] | DataError
    ) -> list[ErrorRow]:
        if isinstance(rows, DataError):
            self._problems.append(f"The error rows of metric '{entry.id}' cannot be read: {rows}")
            return []
        message, source_id = f"Expected {fault.expectation}.", (entry.source,)
        names, keys, failure = tuple(fault.row_data), self._source.source.key_fields, Status.FAILURE
        return [
            ErrorRow(
                metric_id=entry.id,
                status=failure,
                message=message,
                row_data=dict(zip(names, row, strict=True)),
                source_id=source_id,
                source_key_fields=keys,
                metric_columns=entry.columns,
            )
            for row in rows
        ]


def in_groups(keys: Sequence[Expr], groups: Sequence[Key]) -> Expr:
    """True for their rows."""

    def is_equal(key: Expr, cell: str | None) -> Expr:
        return missing(key) if cell is None else compare(key, "=", literal(cell))

    return any_of([all_of([is_equal(key, cell) for key, cell in zip(keys, own, strict=True)]) for own in groups])


def _is_answered(fault: PlannedFault, answers: Answers) -> bool:
    return all(each in answers and not isinstance(answers[each], DataError) for each in fault.count.questions)


def fault_of(metric: PlannedMetric, blame: Blame) -> Fault | None:
    measure = metric.measure
    if blame == "unreadable":
        own = list(metric.unreadable)
        wanted = f"{subject(metric.entry.columns)} to be {'a date' if own and own[0].pattern else 'a number'} or null"
        return Fault(any_of([each.is_unreadable for each in own]), wanted) if own else None
    if blame == "unknown":
        return measure.in_error if measure.too_high or measure.too_low else None
    return measure.too_high if blame == "too high" else measure.too_low
