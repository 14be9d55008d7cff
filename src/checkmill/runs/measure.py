"""Measure the regular metrics of all sources: choose where each is computed, ask, and finish each date's values."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from checkmill.checks.blame import Blamed
from checkmill.compute.catalog import Catalog
from checkmill.compute.nanoseconds import behind, compared_in, refuse_twins
from checkmill.compute.questions import DeclinedError
from checkmill.compute.slices import sliced
from checkmill.compute.tracebacks import log_failure
from checkmill.deadline import TimeLimitError
from checkmill.entries.slices import Span
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.job.model import Job
from checkmill.metrics.across_sources import FoundApart, OrphanRows
from checkmill.metrics.definition import RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.failing_rows import FailingRows
from checkmill.results import ErrorRow, Finding, MetricResult, Unreadable
from checkmill.runs.apart import RowsApart, read_by
from checkmill.runs.conversions import Conversion, conversions_behind, filters_behind, lost_cells, sums_in, unread_after
from checkmill.runs.findings import RowsAtFault
from checkmill.runs.places import in_database, on_engine, tables_behind
from checkmill.runs.plan import PlannedMetric
from checkmill.runs.records import broken_record, records_of, source_rows
from checkmill.runs.slices import Periods, refuse_search_for_nulls, span_above, unreadable_times
from checkmill.runs.source_metrics import SourceMetrics
from checkmill.runs.unreadable import UnreadCells, with_unread
from checkmill.wording import counted, listing

_log = logging.getLogger(__name__)


@frozen
class Measured:
    """The regular metrics of one date. Their rows can be fetched while the sources are open."""

    records: list[MetricResult]
    """In the job's order. A grouped metric has the whole source's record, and then each group's."""
    failures: Sequence[str]
    late_failures: Sequence[str]
    """Those of fetching rows, as they happen."""
    sources: Sequence[RowsAtFault | RowsApart]
    fetched: Mapping[str, str]
    """By the id of each metric of a table that was computed on fetched rows, why it was."""

    @property
    def problems(self) -> list[str]:
        return [*self.failures, *self.late_failures]

    def error_rows(self, limit: int) -> list[ErrorRow]:
        """Each metric may cost a query."""
        places = {record.metric_id: place for place, record in enumerate(self.records)}
        errors = (row for source in self.sources for row in source.error_rows(limit))
        return sorted(errors, key=lambda error: places[error.metric_id])

    def rows_apart(self, metric_id: str) -> RowsApart | None:
        return next((each for each in self.sources if isinstance(each, RowsApart) and each.entry.id == metric_id), None)

    def has_rows_at_fault(self, blamed: Blamed) -> bool:
        """Whether it is of a kind that has any. No data is read."""
        if self.rows_apart(blamed.metric_id):
            return blamed.blame == "too high"
        return any(each.has_fault(blamed) for each in self.sources if isinstance(each, RowsAtFault))

    def findings(self, blamed: Collection[Blamed], limit: int) -> dict[Blamed, Finding]:
        """After `error_rows` if that is called, so that no row is fetched twice."""
        return {key: finding for source in self.sources for key, finding in source.findings(blamed, limit).items()}


class Measuring:
    """All sources are planned before any is read, so that a shared parent loads every column they need.

    With `periods`, the sources hold the rows of several dates, and one pass measures them all.
    """

    def __init__(self, catalog: Catalog, job: Job, run: RunFacts, periods: Periods | None = None) -> None:
        entries = self._entries = job.regular_metrics
        self._catalog, self._job, self._run, self._periods = catalog, job, run, periods
        self._in_database: dict[str, SourceMetrics | DeclinedError] = {}
        """It has every source that is, or is computed from, a table."""
        self._local: dict[str, SourceMetrics] = {}
        self._apart: dict[str, RowsApart] = {}
        """By metric id."""
        self._declined: dict[str, str] = {}
        self._causes: dict[str, str] = {}
        self._lost: dict[tuple[Conversion, Span | None], Unreadable | None] = {}
        self._conversions: dict[str, dict[Conversion, Span | None]] = {}
        """By metric id, those that lost cells on any date."""
        self._times: dict[str, Unreadable | None] = {}
        self._same_on_all_dates: dict[SourceMetrics, RowsAtFault] = {}
        self._late_problems: list[str] = []
        self.problems: list[str] = []
        for entry in entries:
            try:
                for source_id in entry.sources:
                    catalog[source_id]
            except DataError as error:
                self._causes[entry.id] = str(error)
            else:
                self._place(entry)
                if isinstance(entry.params, FoundApart) and entry.id not in self._causes:
                    self._place_apart(entry)

    def queries(self) -> Iterator[tuple[str, str]]:
        """The text of each, after the id of its source, and the name of the database if it runs in one."""
        for source in self._sources():
            where = f", in {source.place.database}" if source.place.database else ""
            for query in source.queries():
                yield source.source_id + where, source.place.executor.render(query)
        for rows in self._apart.values():
            where = f", in {rows.place.database}" if rows.place.database else ""
            for query in rows.queries():
                yield read_by(rows.entry) + where, rows.place.executor.render(query)

    def places(self) -> Iterator[str]:
        """Sentences that say which rows the slices have, where the metrics of tables are computed, and why."""
        for source_id, span in self._catalog.spans.items():
            yield f"The slice of {source_id}: {span}."
        inside: dict[tuple[str, str], list[str]] = {}
        fetched: dict[tuple[str, str], list[str]] = {}
        for source in self._sources():
            for metric_id in source.planned:
                place = self._apart[metric_id].place if metric_id in self._apart else source.place
                if place.database:
                    inside.setdefault((place.database, source.source_id), []).append(metric_id)
                elif metric_id in self._declined:
                    fetched.setdefault((source.source_id, self._declined[metric_id]), []).append(metric_id)
        for (database, source_id), metric_ids in inside.items():
            yield f"In {database}, on {source_id}: {', '.join(metric_ids)}."
        for (source_id, reason), metric_ids in fetched.items():
            yield f"On rows fetched from {source_id}: {', '.join(metric_ids)}, since {reason}."

    def ask(self, progress: Callable[[str], None]) -> None:
        """Files come first, so that a database that stalls cannot use up their time.

        A table's rows are fetched last, since its database may yet decline a metric for the values that it meets.
        """
        self._ask_engine(progress, of_tables=False)
        for source in (each for each in self._sources() if each.place.database):
            progress(
                f"Computing {counted(len(source.planned), 'metric')} on {source.source_id} in {source.place.database}"
            )
            source.ask(self._fail_in_database)
            self._for_each_metric(source, self._count_unreadable_times)
        self._ask_apart(progress, in_databases=True)
        self._ask_engine(progress, of_tables=True)
        self._ask_apart(progress, in_databases=False)
        for source in (each for each in self._sources() if each.wholes and not each.differs_by_date):
            self._same_on_all_dates[source] = RowsAtFault(source, 0, self._late_problems)

    def for_other_dates(self, periods: Periods) -> "Measuring":
        """After `ask`, for slices that overlap its own. What is the same on every date is not measured again."""
        dated = {each for source in self._sources() if source.differs_by_date for each in source.planned}
        job = replace(self._job, regular_metrics=[each for each in self._entries if each.id in dated])
        other = Measuring(self._catalog, job, self._run, periods)
        other._entries, other._lost, other._times = self._entries, self._lost, self._times
        other._causes, other._declined = self._causes, self._declined | other._declined
        other._conversions = {each: own for each, own in self._conversions.items() if each not in dated}
        other.problems, other._late_problems = self.problems, self._late_problems
        other._same_on_all_dates, other._apart = self._same_on_all_dates, self._apart
        return other

    def finish(self, run: RunFacts, period: int = 0) -> Measured:
        """After `ask`. `run` differs from that of the plan only in its reference date.

        With periods, it raises `DataError` if the cells that a virtual source lost on this date cannot be counted.
        """
        dated = {
            each: RowsAtFault(each, period, self._late_problems)
            for each in self._sources()
            if each.wholes and each.differs_by_date
        }
        sources, found = self._same_on_all_dates | dated, {}
        for source in sources:
            date = source.key_of(period)
            of_all = source_rows(source, date)
            for metric_id, answered in source.wholes.items():
                own = records_of(source, metric_id, date, of_all, run, self._format_key(answered.metric.entry))
                for unread in self._unread(answered.metric, run):
                    own = [each if each.group else with_unread(each, unread) for each in own]
                if metric_id not in self._causes:
                    found[metric_id] = self._apart[metric_id].added_to(own) if metric_id in self._apart else own
        records = [
            record
            for entry in self._entries
            for record in found.get(entry.id) or [broken_record(entry, self._causes[entry.id])]
        ]
        apart = [rows for metric_id, rows in self._apart.items() if metric_id in found]
        return Measured(records, self.problems, self._late_problems, [*sources.values(), *apart], self._declined)

    def _ask_engine(self, progress: Callable[[str], None], *, of_tables: bool) -> None:
        planned = [each for each in self._local.values() if each.planned]
        used = [each.planner.all_columns_used(each.source_id) for each in planned]
        used += [each.columns_used for each in self._apart.values() if not each.place.database]
        for source_id, columns in (pair for each in used for pair in each.items()):
            self._catalog.require(source_id, columns)
        local = [each for each in planned if (each.source_id in self._in_database) == of_tables]
        for number, source in enumerate(local, 1):
            step = f"source {number} of {len(local)}"
            try:
                progress(f"Reading {source.source_id} ({step})")
                self._catalog.load(source.source_id)
            except DataError as error:
                self._causes.update(dict.fromkeys(source.planned, str(error)))
                continue
            for entry in [each.entry for each in source.planned.values() if each.entry.id not in self._apart]:
                if not self._load(entry, entry.params.other_sources):
                    source.remove(entry.id)
            progress(f"Computing {counted(len(source.planned), 'metric')} on {source.source_id} ({step})")
            self._for_each_metric(source, self._refuse_twins)
            source.ask(self._fail)
            self._for_each_metric(source, self._count_unreadable_times)
            self._for_each_metric(source, self._count_lost_cells)  # at once, or a later source could use up the time

    def _ask_apart(self, progress: Callable[[str], None], *, in_databases: bool) -> None:
        for rows in [each for each in self._apart.values() if bool(each.place.database) == in_databases]:
            entry = rows.entry
            if entry.id in self._causes or not (in_databases or self._load(entry, rows.columns_used)):
                continue
            progress(f"Finding the failing rows of {entry.id}")
            try:
                rows.ask(self._catalog)
                self._count_unread_apart(rows)
            except DataError as error:
                del self._apart[entry.id]
                if self._may_fetch(entry, error):
                    self._place_apart(entry, may_ask_database=False)

    def _load(self, entry: RegularMetric, source_ids: Iterable[str]) -> bool:
        """Whether they can be read. The catalog tells of those that cannot."""
        try:
            for source_id in source_ids:
                self._catalog.load(source_id)
        except DataError as error:
            self._causes[entry.id] = str(error)
        return entry.id not in self._causes

    def _unread(self, metric: PlannedMetric, run: RunFacts) -> Iterator[UnreadCells]:
        """The cells that could not be read before their rows reached the metric."""
        entry = metric.entry
        spans = self._conversions.get(entry.id, {}).items()
        lost = ((each, self._lost_cells(each, span and span.slice.on(run.reference_date))) for each, span in spans)
        if found := [(each, cells) for each, cells in lost if cells]:
            yield unread_after(metric.measure, found)
        for source_id in self._slices_read(entry):
            if cells := self._times[source_id]:
                is_row_for_row = source_id in self._catalog.spans_above(entry.source)
                in_each_row = len(metric.measure.counted) if is_row_for_row else 0
                yield UnreadCells([cells], cells.cells * in_each_row or None)

    def _format_key(self, entry: RegularMetric) -> str:
        """The key by which its author would give the pattern of its dates."""
        if ("metric", entry.id) in self._job.origins:
            return "format"
        return "params.format" if isinstance(entry.params, FailingRows) else "params.dateFormat"

    def _sources(self) -> list[SourceMetrics]:
        sources = (*self._in_database.values(), *self._local.values())
        return [each for each in sources if isinstance(each, SourceMetrics) and each.planned]

    def _place(self, entry: RegularMetric) -> None:
        try:
            refuse_search_for_nulls(self._catalog, entry)
            if not tables_behind(self._catalog, entry.source):
                return self._place_locally(entry)
            return self._database_of(entry.source).add(entry)
        except DataError as error:
            return self._fail_in_database(entry, error)

    def _place_locally(self, entry: RegularMetric) -> None:
        catalog, source_id = self._catalog, entry.source
        try:
            if source_id not in self._local:
                place = on_engine(catalog, source_id)
                self._local[source_id] = SourceMetrics(source_id, place, self._run, self._periods)
            self._local[source_id].add(entry)
        except DataError as error:
            self._fail(entry, error)

    def _place_apart(self, entry: RegularMetric, *, may_ask_database: bool = True) -> None:
        catalog, source_id = self._catalog, read_by(entry)
        is_inside = may_ask_database and bool(tables_behind(catalog, source_id))
        try:
            place = in_database(catalog, source_id) if is_inside else on_engine(catalog, source_id)
            self._apart[entry.id] = RowsApart(entry, place, self._run, self._late_problems)
        except DataError as error:
            if self._may_fetch(entry, error):
                self._place_apart(entry, may_ask_database=False)

    def _database_of(self, source_id: str) -> SourceMetrics:
        """Raises `DeclinedError` if none of the source's metrics can be computed there."""
        if source_id not in self._in_database:
            try:
                place = in_database(self._catalog, source_id)
                self._in_database[source_id] = SourceMetrics(source_id, place, self._run, self._periods)
            except DeclinedError as declined:
                self._in_database[source_id] = declined
        if isinstance(found := self._in_database[source_id], DeclinedError):
            raise found
        return found

    def _fail_in_database(self, entry: RegularMetric, error: DataError) -> None:
        if self._may_fetch(entry, error):
            self._place_locally(entry)

    def _may_fetch(self, entry: RegularMetric, error: DataError) -> bool:
        """Whether the metric is to be computed on fetched rows. If not, it has failed."""
        tables = [each for source_id in entry.sources for each in tables_behind(self._catalog, source_id)]
        if not isinstance(error, DeclinedError):
            self._fail(entry, error)
        elif required := [each.name for each in tables if each.is_required]:
            cause = f"it cannot be computed in {listing(dict.fromkeys(required))}, since {error}"
            self._fail(entry, DataError(f"{cause}; with compute: auto, its columns are fetched instead"))
        else:
            self._declined[entry.id] = str(error)
        return entry.id not in self._causes

    def _fail(self, entry: RegularMetric, error: DataError) -> None:
        """For a fault of the metric itself, rather than of its source."""
        log_failure(_log, f"Metric '{entry.id}'", error)
        self._causes[entry.id] = str(error)
        if not isinstance(error, TimeLimitError):  # which the run tells once
            origin = self._job.origins.get(("metric", entry.id))
            subject = f"{origin}: the rule {entry.id}" if origin else f"Metric '{entry.id}' on source '{entry.source}'"
            self.problems.append(f"{subject} {'cannot be checked' if origin else 'failed'}: {error}")

    def _for_each_metric(self, source: SourceMetrics, step: Callable[[SourceMetrics, RegularMetric], None]) -> None:
        for entry in [each.entry for each in source.planned.values()]:
            try:
                step(source, entry)
            except DataError as error:
                source.remove(entry.id)
                self._fail(entry, error)

    def _refuse_twins(self, source: SourceMetrics, entry: RegularMetric) -> None:
        relation = source.place.relation
        compared = compared_in(entry.filter.tree, relation) if entry.filter else set()
        names = (*entry.group_by, *(entry.columns if entry.params.compares_cells else ()))
        compared |= {each.path[0] for each in map(relation.locate, names) if each.type.holds("timestamp")}
        timestamps = behind(source.source.timestamps, compared)
        if timestamps and isinstance(entry.params, OrphanRows):
            parent, names_there = self._catalog[entry.params.parent], entry.params.in_parent(entry.columns)
            timestamps |= behind(parent.timestamps, [parent.relation.locate(each).path[0] for each in names_there])
        refuse_twins(self._catalog.engine, timestamps)

    def _count_lost_cells(self, source: SourceMetrics, entry: RegularMetric) -> None:
        """A metric's filter may leave out the very rows that lost a cell, so such a metric's columns are let be."""
        catalog, measure = self._catalog, source.planned[entry.id].measure
        if not catalog.parents(entry.source):
            return
        columns = entry.columns if measure.reads and not measure.reads.is_the_question and not entry.filter else ()
        conversions = filters_behind(catalog, catalog.filters_above(entry.source)[0])
        conversions += [each for name in columns for each in conversions_behind(catalog, entry.source, name)]
        for source_id in self._sliced_behind(entry.source):
            behind = conversions_behind(catalog, source_id, catalog.spans[source_id].column)
            is_row_for_row = source_id in catalog.spans_above(entry.source)
            conversions += [replace(each, is_row_for_row=each.is_row_for_row and is_row_for_row) for each in behind]
        spans = {each: self._span_of(entry, each) for each in conversions}
        self._conversions[entry.id] = {each: span for each, span in spans.items() if self._lost_cells(each, span)}

    def _count_unread_apart(self, rows: RowsApart) -> None:
        """Text that the other source's filter or the query could not read may have hidden a failing row."""
        entry, catalog = rows.entry, self._catalog
        if not rows.place.database:
            (other,) = entry.params.other_sources
            lost = (
                each
                for each in (*filters_behind(catalog, other), *sums_in(catalog, other))
                if self._lost_cells(each, None)
            )
            self._conversions.setdefault(entry.id, {}).update(dict.fromkeys(lost))

    def _slices_read(self, entry: RegularMetric) -> list[str]:
        """The sources whose rows it lacks, if their slice cannot read the date."""
        sources = entry.sources if isinstance(entry.params, FoundApart) else [entry.source]
        found = (each for source_id in sources for each in self._sliced_behind(source_id))
        return [] if entry.skip_unreadable else [*dict.fromkeys(found)]

    def _sliced_behind(self, source_id: str) -> list[str]:
        """The source and those that it is computed from, if they have a slice."""
        if not self._catalog.spans:
            return []
        above = [each for parent in self._catalog.parents(source_id) for each in self._sliced_behind(parent)]
        return [*dict.fromkeys(above), *([source_id] if source_id in self._catalog.spans else [])]

    def _count_unreadable_times(self, source: SourceMetrics, entry: RegularMetric) -> None:
        for source_id in self._slices_read(entry):
            if source_id not in self._times:
                self._times[source_id] = unreadable_times(self._catalog, source_id, self._run)

    def _span_of(self, entry: RegularMetric, conversion: Conversion) -> Span | None:
        """The rows that it is looked for in, where those are not all that its source has on every date."""
        for source_id in self._sliced_behind(entry.source):
            if source_id != conversion.source_id and (
                span := span_above(self._catalog, source_id, conversion.source_id)
            ):
                return span
        own = self._periods and self._periods.slices.get(conversion.source_id)
        return own.over(self._periods.dates) if self._periods and own else None

    def _lost_cells(self, conversion: Conversion, span: Span | None) -> Unreadable | None:
        key = replace(conversion, is_row_for_row=True)
        if (key, span) not in self._lost:
            executor, relation = self._catalog.engine.executor, self._catalog[key.source_id].relation
            relation = sliced(relation, executor.primitives, span) if span else relation
            self._lost[key, span] = lost_cells(executor, relation, key, self._run)
        return self._lost[key, span]
