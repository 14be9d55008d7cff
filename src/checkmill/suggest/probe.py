"""Ask an engine about one source, through small jobs of ordinary metrics."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from typing import Any

from checkmill.compute.catalog import Catalog
from checkmill.compute.relation import Relation
from checkmill.errors import DataError
from checkmill.job.loading import Setup
from checkmill.results import MetricResult, RunResult
from checkmill.runs.one_pass import OnePass
from checkmill.runs.runner import Progress, evaluate

SOURCE_ID = "data"

Tree = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    """The source, as a job would describe it."""

    name: str
    family: str
    """`file` or `table`."""
    entry: Tree
    schemas: Sequence[Tree] = ()
    connections: Tree = field(default_factory=dict, repr=False)
    connection_files: Sequence[str] = ()
    partitions: frozenset[str] = frozenset()
    """The columns that come from the names of folders."""
    notes: Sequence[str] = ()
    parents: Sequence[Tree] = ()
    """The sources that it refers to, which are of the same family."""
    id: str = SOURCE_ID
    """By which warnings name it."""

    @property
    def job(self) -> Tree:
        sources = {self.family: [{"id": self.id, **self.entry}, *self.parents]}
        return {"jobId": "suggest", "connections": self.connections, "schemas": self.schemas, "sources": sources}


@dataclass(frozen=True)
class Metric:
    kind: str
    columns: tuple[str, ...] = ()
    params: tuple[tuple[str, Any], ...] = ()
    reversed: bool = False

    def entry(self, metric_id: str, source: str = SOURCE_ID) -> Tree:
        optional = {"columns": self.columns, "params": dict(self.params), "reversed": self.reversed}
        return {"id": metric_id, "source": source, **{key: value for key, value in optional.items() if value}}


def metric(kind: str, *columns: str, reversed: bool = False, **params: Any) -> Metric:
    return Metric(kind, columns, tuple(params.items()), reversed)


ROWS = metric("rowCount")


class Answers(dict[Metric, list[MetricResult]]):
    def number(self, asked: Metric) -> float:
        """NaN if it could not be computed."""
        return self[asked][0].result


class Probe:
    """The catalog reads a source again only if its entry changes."""

    def __init__(self, catalog: Catalog, load: Callable[[Tree], Setup], progress: Progress) -> None:
        self._catalog, self._load, self.progress = catalog, load, progress

    def open(self, subject: Subject) -> Relation:
        self.run(subject, {})
        return self._catalog[subject.id].relation

    def measure(self, subject: Subject, asked: Sequence[Metric]) -> Answers:
        return _answers(asked, self.run(subject, _asking(subject, asked)))

    def measure_days(self, subject: Subject, asked: Sequence[Metric], days: Sequence[date]) -> list[Answers]:
        """Of a subject with a slice. Raises `NotInOnePassError` if the days cannot be measured together."""
        setup = self._load(subject.job | _asking(subject, asked))
        starts = (datetime.combine(day, time(), setup.reference_date.tzinfo) for day in days)
        try:
            one_pass = OnePass(self._catalog, [replace(setup, reference_date=each) for each in starts], 0, False)
            return [_answers(asked, result) for result in one_pass.results(None)]
        finally:
            self._catalog.end_snapshots()

    def latest_day(self, subject: Subject, column: str, **params: Any) -> tuple[date | None, date]:
        """The last in the column, leaving out the future; and today. `params` are those of `freshness`."""
        asked = metric("freshness", column, asOf="execution", **params)
        result = self.run(subject, _asking(subject, [asked]))
        age, now = _answers([asked], result).number(asked), result.execution_date
        return None if math.isnan(age) else (now - timedelta(seconds=age)).date(), now.date()

    def run(self, subject: Subject, more: Tree) -> RunResult:
        """`more` has the other sections of the job. Raises `DataError` if the source cannot be read."""
        result = evaluate(self._load(subject.job | more), self._catalog, {}, None, 0, lambda _: None)
        if cause := self._catalog.causes.get(subject.id):
            raise DataError(f"the source cannot be read: {cause}")
        return result

    def forget(self) -> None:
        """The source will be read again, and give its warnings again."""
        self._catalog.open((), {}, {})


def _by_id(asked: Sequence[Metric]) -> dict[str, Metric]:
    return {f"m{number}": each for number, each in enumerate(dict.fromkeys(asked))}


def _asking(subject: Subject, asked: Sequence[Metric]) -> Tree:
    regular: dict[str, list[Tree]] = {}
    for metric_id, each in _by_id(asked).items():
        regular.setdefault(each.kind, []).append(each.entry(metric_id, subject.id) | {"skipUnreadable": True})
    return {"metrics": {"regular": regular}}


def _answers(asked: Sequence[Metric], result: RunResult) -> Answers:
    answers, by_id = Answers({each: [] for each in asked}), _by_id(asked)
    for record in result.metric_records:
        answers[by_id[record.metric_id]].append(record)
    return answers
