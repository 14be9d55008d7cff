"""Plan and compute the regular metrics of all sources."""

from collections.abc import Callable, Container, Iterator, Sequence

from checkmill.engines.catalog import Catalog
from checkmill.engines.protocol import Engine
from checkmill.errors import DataError
from checkmill.metrics.definition import RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.regular import Measured, SourceMetrics
from checkmill.results import ErrorRow, MetricResult
from checkmill.wording import counted


class RegularMetrics:
    """All sources are planned before any is read, so that a shared parent loads every column they need."""

    def __init__(self, engine: Engine, catalog: Catalog, entries: Sequence[RegularMetric], run: RunFacts) -> None:
        self._engine, self._catalog = engine, catalog
        self._places = {entry.id: place for place, entry in enumerate(entries)}
        self._measured = Measured()
        self._plans: dict[str, SourceMetrics] = {}
        by_source: dict[str, list[RegularMetric]] = {}
        for entry in entries:
            by_source.setdefault(entry.source, []).append(entry)
        for source_id, own in by_source.items():
            try:
                self._plans[source_id] = SourceMetrics(engine, catalog[source_id], own, run, self._measured)
            except DataError as error:
                for entry in own:
                    self._measured.add_broken(entry, str(error))

    @property
    def problems(self) -> Sequence[str]:
        return self._measured.problems

    def queries(self) -> Iterator[tuple[str, str]]:
        """Each source's id with the text of a query on it."""
        for source_id, plan in self._plans.items():
            for query in plan.queries():
                yield source_id, self._engine.render(query)

    def compute(self, error_limit: int, progress: Callable[[str], None]) -> list[MetricResult]:
        for source_id, plan in self._plans.items():
            self._catalog.require(source_id, plan.columns_used)
        for number, (source_id, plan) in enumerate(self._plans.items(), 1):
            step = f"source {number} of {len(self._plans)}"
            try:
                progress(f"Reading {source_id} ({step})")
                self._catalog.load(source_id)
            except DataError as error:
                plan.abandon(str(error))
            else:
                progress(f"Computing {counted(len(plan), 'metric')} on {source_id} ({step})")
                plan.compute(error_limit)
        return sorted(self._measured.records, key=lambda record: self._places[record.metric_id])

    def error_rows(self, error_limit: int, metric_ids: Container[str]) -> list[ErrorRow]:
        """After `compute`. Each metric may cost a query, so the caller names those whose rows will be read."""
        for plan in self._plans.values():
            plan.fetch_error_rows(error_limit, metric_ids)
        return sorted(self._measured.errors, key=lambda error: self._places[error.metric_id])
