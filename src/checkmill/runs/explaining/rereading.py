"""Read a run's sources again, with more columns or for earlier dates, apart from what the run has measured."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from checkmill.compute.catalog import Catalog
from checkmill.compute.questions import DeclinedError
from checkmill.compute.scan import Scan
from checkmill.deadline import raise_if_out_of_time
from checkmill.entries.sources import SourceContext
from checkmill.errors import DataError, UnexplainedError
from checkmill.job.dependencies import measurable, only_checks, source_contexts, writing_nothing
from checkmill.job.loading import Setup
from checkmill.metrics.across_sources import FoundApart
from checkmill.runs.explaining.columns import asked_about, searched
from checkmill.runs.explaining.counting import Rows, is_value
from checkmill.runs.explaining.troubles import Trouble
from checkmill.runs.measure import Measured
from checkmill.runs.places import Place, in_database, on_engine, tables_behind
from checkmill.runs.plan import PlannedMetric, Planner
from checkmill.runs.readings import Reading
from checkmill.sources.tables.entries import TableSource
from checkmill.syntax.sql import Expr, all_of, any_of

_MOST_FETCHED = 1_000_000
"""Rows of a table."""


@dataclass(frozen=True)
class View:
    """The rows of a trouble: those that its metric sees, in the failing groups. Nothing has been read yet."""

    catalog: Catalog
    place: Place
    planner: Planner
    metric: PlannedMetric
    scan: Scan
    names: Sequence[str]
    """Of the columns to search."""

    def rows(self, scan: Scan, counts: Mapping[int, Reading], rank: Expr) -> Rows:
        """Ready to be counted. `scan` is over some of its own rows."""
        planner = self.planner
        cells = {name: planner.cell(planner.relation.locate(name)) for name in self.names}
        rows = Rows(self.place.executor, bool(self.place.database), scan, cells, counts, rank)
        if not rows.is_in_database:
            planner.uses([*rows.aggregates, *(each.text for each in cells.values())])
            self.catalog.load_columns(planner.all_columns_used(self.metric.entry.source))
        return rows


class Rereading:
    """For some troubles of one run. Raises `DataError` where a source cannot be read."""

    def __init__(
        self, setup: Setup, catalog: Catalog, frames: Mapping[str, object], measured: Measured, own: Sequence[Trouble]
    ) -> None:
        self.setup, self.measured, self.catalog, self._frames, self._troubles = setup, measured, catalog, frames, own
        self._job = writing_nothing(only_checks(measurable(setup.job), [each.check.id for each in own]))
        self._dates: dict[int, Sequence[datetime]] = {}

    def view(self, trouble: Trouble, dates: Sequence[datetime], spare: int = 0) -> View:
        """Over the slice of a date, or at least those of several. It lasts until that `spare` is asked for others."""
        raise_if_out_of_time()
        catalog = self.catalog.spare(spare)
        if self._dates.get(spare) != dates:
            self._open(catalog, dates)
            self._dates[spare] = dates
        return self._view(catalog, trouble)

    def is_fetched(self, trouble: Trouble) -> bool:
        return trouble.entry.id in self.measured.fetched

    def _open(self, catalog: Catalog, dates: Sequence[datetime]) -> None:
        """The columns of all the troubles are noted first, so that a file is read once for them all."""
        unfiltered = {each.entry.id for each in self._troubles if each.is_of_a_filter}
        metrics = [
            each.model_copy(update={"filter": None}) if each.id in unfiltered else each
            for each in self._job.regular_metrics
        ]
        contexts = source_contexts(replace(self._job, regular_metrics=metrics))
        catalog.open(self._job.sources, contexts, self._frames, dates, may_have_gaps=True)
        for trouble in self._troubles if self._troubles[1:] else ():
            with suppress(DataError, UnexplainedError):  # as it will be when its turn comes
                view = self._view(catalog, trouble)
                used = {} if view.place.database else view.planner.all_columns_used(trouble.entry.source)
                for source_id, columns in used.items():
                    catalog.require(source_id, columns)

    def _view(self, catalog: Catalog, trouble: Trouble) -> View:
        entry, place = trouble.entry, self._place(catalog, trouble)
        planner = place.planner(self.setup.facts)
        metric = planner.plan(entry, (), [*planner.group_keys(entry).values()])
        own = [*planner.columns_of(entry), *entry.group_by, *asked_about(self.setup.job, entry, place.source)]
        own += planner.named_in(entry.filter) if entry.filter and trouble.is_of_a_filter else ()
        if not (names := searched(self.setup.job, entry.source, place.source, own)):
            raise UnexplainedError("there is no column to search, besides its own and those that may not be shown")

        def has(name: str, text: str | None) -> Expr:
            return is_value(planner.cell(planner.relation.locate(name)), text)

        scan = planner.rows.where(metric.seen) if metric.seen and not trouble.is_of_a_filter else planner.rows
        if groups := trouble.groups:
            scan = scan.where(any_of([all_of([has(*cell) for cell in each.items()]) for each in groups]))
        planner.uses([planner.cell(planner.relation.locate(name)).text for name in names])
        return View(catalog, place, planner, metric, scan, names)

    def _place(self, catalog: Catalog, trouble: Trouble) -> Place:
        """Where the run measured it. Of a metric that reads two sources, the run may have fetched only the other."""
        source_id, is_fetched = trouble.entry.source, self.is_fetched(trouble)
        if not tables_behind(catalog, source_id):
            return on_engine(catalog, source_id)
        try:
            if not is_fetched or isinstance(trouble.entry.params, FoundApart):
                return in_database(catalog, source_id)
        except DeclinedError:
            if not is_fetched:
                raise
        rows = max((each.seen.source_rows or each.seen.rows for each in trouble.records if each.seen), default=0)
        if rows > _MOST_FETCHED and not self._fetches_by_choice():
            cause = self.measured.fetched[trouble.entry.id]
            raise DataError(f"{rows:,} rows would have to be fetched, since {cause}; compute: local allows that")
        return on_engine(catalog, source_id)

    def _fetches_by_choice(self) -> bool:
        context = SourceContext(self._job.schemas, self._job.connections)
        tables = (each for each in self._job.sources if isinstance(each, TableSource))
        return all(each.compute_on(each.connection_in(context)) == "local" for each in tables)
