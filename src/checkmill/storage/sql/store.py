"""The store, on any SQL database. Each call is one transaction on a connection of its own."""

import logging
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import datetime, tzinfo
from functools import partial
from itertools import compress
from typing import Self, TypeVar

import sqlalchemy as sa

from checkmill.databases.base import Database
from checkmill.databases.connector import Connector, DatabaseError, retrying
from checkmill.errors import StorageError
from checkmill.feedback import Feedback
from checkmill.groups import Group
from checkmill.history import GroupSeries, Point, Profiles, Reach, SeenColumns
from checkmill.storage.excerpts import (
    Part,
    Span,
    Tally,
    group_thresholds_of,
    previous_columns_of,
    profiles_of,
    thresholds_of,
)
from checkmill.storage.ledger import Ledger, Message
from checkmill.storage.protocol import (
    ZONE_IS_FOR_LATER_RUNS,
    LedgerChange,
    NotCreatedError,
    NotMigratedError,
    ZoneNeededError,
    taken_in,
)
from checkmill.storage.rows import ResultSet, Row, StoredRun, sets_to_save
from checkmill.storage.sql.codec import encode
from checkmill.storage.sql.excerpts import Excerpts, outboxes
from checkmill.storage.sql.groups import Execution, group_series, grouped_rows, overwritten
from checkmill.storage.sql.jobs import Job
from checkmill.storage.sql.runs import every_job
from checkmill.storage.sql.schema import REVISIONS, Schema
from checkmill.storage.sql.shifted_dates import UNKNOWN_ZONE, Additions
from checkmill.storage.sql.windows import Windows
from checkmill.storage.tables import GROUP_METRICS, METRIC_ERRORS
from checkmill.stored_dates import from_millis, to_millis
from checkmill.syntax.zones import zone_id

_log = logging.getLogger(__name__)

_T = TypeVar("_T")
# Within Oracle's 1,000 values in a list, and few enough that the job's runs do not wait long.
_DATES_PER_DELETE = 100


class SQLStore:
    def __init__(self, database: Database, connector: Connector, *, is_default: bool = False) -> None:
        """Nobody manages the default store, so it is upgraded by whatever uses it first."""
        self._may_upgrade = is_default
        self._database = database
        self._connector = connector
        self._schema = Schema(database)
        self._held: Excerpts | None = None
        """Within `at_once`."""

    def migrate(self, written_in_zone: tzinfo | None = None) -> Sequence[str]:
        with self._named_errors():
            self._connector.prepare()
            notes = self._upgrade(written_in_zone) if self._stored_revision() != REVISIONS[-1] else ()
        if self._database.has_shifted_dates:
            notes = [*notes, *self._take_in(written_in_zone, is_adopting=bool(notes))]
        elif written_in_zone:
            _log.warning("--written-in-zone has no effect: Checkita's dates in this database are not shifted")
        self._remove_overwritten_groups()
        return notes

    def verify(self, *, writable: bool = True) -> None:
        self._transaction(self._try_writing if writable else lambda _: None, writing=writable)
        self._correct_added_dates(Span())

    def save(self, results: ResultSet, *, replace: bool, change: LedgerChange | None = None) -> bool:
        return self.save_many([results], replace=replace, change=change)[0]

    def save_many(
        self, sets: Sequence[ResultSet], *, replace: bool, change: LedgerChange | None = None
    ) -> Sequence[bool]:
        if not sets:
            return []
        (job_id,) = {each.job_id for each in sets}
        dates = [from_millis(to_millis(each.run.reference_date)) for each in sets]
        span, encoded = Span([job_id], min(dates), max(dates)), [self._rows_of(each) for each in sets]

        def complete_dates(connection: sa.Connection) -> set[int]:
            if replace or all(each.run.complete for each in sets):
                return set()
            runs = Excerpts(connection, self._database, self._schema, span).runs()
            return {to_millis(run.reference_date) for _, run, _ in runs if run.complete}

        def save(connection: sa.Connection) -> list[bool]:
            job = Job(connection, self._schema, job_id)
            job.lock_or_create()
            saved = sets_to_save(sets, complete_dates(connection).__contains__, replace)
            if not any(saved):
                if not change or job.ledger() == job.change_ledger(change):
                    connection.rollback()  # so that not even the lock leaves a trace
                return saved
            if change:
                job.change_ledger(change)
            by_date = dict(compress(zip(dates, encoded, strict=True), saved))
            for table in self._schema.by_run:
                _delete(connection, table, job_id, list(by_date))
                if rows := [row for each in by_date.values() for row in each[table.name]]:
                    self._database.insert(connection, table, rows)
            return saved

        return self._changing(span, save)

    def jobs(self) -> Sequence[str]:
        return self._transaction(partial(every_job, schema=self._schema))

    def runs(self, job_id: str) -> Sequence[StoredRun]:
        return [run for _, run, _ in self._across(Span([job_id]), Excerpts.runs)]

    def load(self, job_id: str, reference_date: datetime) -> ResultSet | None:
        span = Span([job_id], reference_date, reference_date)
        return next(iter(self._across(span, Excerpts.whole_sets)), None)

    def excerpts(self, span: Span, parts: Sequence[Part], *, with_seen: bool = False) -> Sequence[ResultSet]:
        return self._across(span, partial(Excerpts.sets, parts=parts, with_seen=with_seen))

    def tallies(self, span: Span) -> Mapping[str, Sequence[Tally]]:
        return self._across(span, Excerpts.tallies)

    def outboxes(self) -> Mapping[str, Sequence[Message]]:
        return self._transaction(partial(outboxes, schema=self._schema))

    def at_once(self, span: Span, read: Callable[[Self], _T]) -> _T:
        def work(excerpts: Excerpts) -> _T:
            store = copy(self)
            store._held = excerpts
            return read(store)

        return self._across(span, work)

    def delete(self, job_id: str, reference_dates: Collection[datetime], *, errors_only: bool) -> None:
        tables = [self._schema.results[METRIC_ERRORS.name]] if errors_only else self._schema.by_run

        def delete(dates: Sequence[datetime], connection: sa.Connection) -> None:
            Job(connection, self._schema, job_id).lock()
            for table in tables:
                _delete(connection, table, job_id, dates)

        dates = sorted(reference_dates)
        for start in range(0, len(dates), _DATES_PER_DELETE):
            some = dates[start : start + _DATES_PER_DELETE]
            self._changing(Span([job_id], some[0], some[-1]), partial(delete, some))

    def series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Sequence[Point]]:
        windows = Windows(self._database, self._schema, job_id, before)
        return self._reading(job_id, lambda connection: windows.series(connection, reaches))

    def thresholds(self, job_id: str, date: datetime, check_ids: Collection[str]) -> Mapping[str, float | None]:
        return thresholds_of(self.excerpts, job_id, date, check_ids)

    def group_series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, GroupSeries]:
        return self._reading(
            job_id, lambda connection: group_series(connection, self._database, self._schema, job_id, before, reaches)
        )

    def group_thresholds(
        self, job_id: str, date: datetime, check_ids: Collection[str]
    ) -> Mapping[str, Mapping[Group, float]]:
        return group_thresholds_of(self.excerpts, job_id, date, check_ids)

    def profiles(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Profiles]:
        return profiles_of(self.excerpts, job_id, self.series(job_id, before, reaches))

    def previous_columns(self, job_id: str, before: datetime, check_ids: Collection[str]) -> Mapping[str, SeenColumns]:
        return previous_columns_of(self.excerpts, job_id, before, check_ids)

    def previous_ranks(self, job_id: str, before: datetime, metric_ids: Collection[str]) -> Mapping[str, Sequence[str]]:
        windows = Windows(self._database, self._schema, job_id, before)
        return self._reading(job_id, lambda connection: windows.previous_ranks(connection, metric_ids))

    def feedback(self, job_id: str) -> Feedback:
        return self._transaction(lambda connection: Job(connection, self._schema, job_id).feedback())

    def ledger(self, job_id: str) -> Ledger:
        return self._reading(job_id, lambda connection: Job(connection, self._schema, job_id).ledger())

    def change_ledger(self, job_id: str, change: LedgerChange) -> Ledger:
        def change_ledger(connection: sa.Connection) -> Ledger:
            job = Job(connection, self._schema, job_id)
            job.lock_or_create()
            return job.change_ledger(change)

        return self._transaction(change_ledger, writing=True)

    def message_body(self, job_id: str, message_id: str) -> str | None:
        return self._transaction(lambda connection: Job(connection, self._schema, job_id).message_body(message_id))

    def close(self) -> None:
        """Nothing is held between calls."""

    def _rows_of(self, results: ResultSet) -> dict[str, list[Row]]:
        """By table name, Checkmill's own too."""
        run, (rows, exact_values) = results.run, encode(self._database, results)
        notes = {"exact_values": exact_values, "metrics_seen": results.metrics_seen, "check_marks": results.check_marks}
        notes["details"] = results.details
        execution = Execution(results.job_id, run.reference_date, run.execution_date)
        rows[self._schema.runs.name] = [execution._asdict() | {"is_complete": run.complete} | notes]
        rows[self._schema.grouped.name] = grouped_rows(rows[GROUP_METRICS.name])
        return rows

    def _remove_overwritten_groups(self) -> None:
        """For other readers' sake. Checkmill passes them over, so a store that cannot be written may keep them."""

        def remove(connection: sa.Connection) -> None:
            for execution in overwritten(connection, self._schema):
                Job(connection, self._schema, execution.job_id).lock()
                for table in (self._schema.grouped, *self._schema.groups.values()):
                    connection.execute(sa.delete(table).filter_by(**execution._asdict()))

        try:
            if self._transaction(partial(overwritten, schema=self._schema)):
                self._changing(Span(), remove)
        except StorageError as error:
            _log.warning("The groups of dates that Checkita has run again could not be removed. %s", error)

    def _across(self, span: Span, read: Callable[[Excerpts], _T]) -> _T:
        def work(connection: sa.Connection) -> _T:
            return read(Excerpts(connection, self._database, self._schema, span))

        if self._held:
            return read(self._held.narrowed(span))
        self._correct_added_dates(span)
        jobs = list(span.jobs or ())
        return self._reading(jobs[0], work) if len(jobs) == 1 else self._transaction(work)

    def _reading(self, job_id: str, work: Callable[[sa.Connection], _T]) -> _T:
        def read(connection: sa.Connection) -> _T:
            Job(connection, self._schema, job_id).exists()
            return work(connection)

        return self._transaction(read)

    def _transaction(self, work: Callable[[sa.Connection], _T], *, writing: bool = False) -> _T:
        def attempt() -> _T:
            with self._connector.connect() as connection:
                self._database.begin(connection, writing=writing)
                self._require_current(connection)
                answer = work(connection)
                connection.commit()
                return answer

        if self._held:
            return work(self._held.connection)
        with self._named_errors():
            if not self._connector.exists():
                raise self._error("does not exist; to create it", NotCreatedError)
            if self._may_upgrade and self._stored_revision() in REVISIONS[:-1]:
                self.migrate()
            self._may_upgrade = False
            return retrying(attempt)

    def _try_writing(self, connection: sa.Connection) -> None:
        """Only a write shows that writing is allowed. It is for a job that cannot exist, and is undone."""
        probe = str(uuid.uuid4())
        Job(connection, self._schema, probe).lock_or_create()
        for table in (self._schema.outbox, *self._schema.by_run):
            connection.execute(sa.delete(table).filter_by(job_id=probe))
            connection.execute(sa.insert(table).from_select(table.c.keys(), sa.select(table).filter_by(job_id=probe)))
        connection.rollback()

    def _stored_revision(self) -> str | None:
        def read() -> str | None:
            with self._connector.connect() as connection:
                self._database.begin(connection, writing=False)
                return self._revision(connection)

        return retrying(read) if self._connector.exists() else None

    def _upgrade(self, written_in_zone: tzinfo | None) -> Sequence[str]:
        from checkmill.storage.sql.migrations import Migration, upgrade

        migration = Migration(self._database, written_in_zone)
        with self._connector.connect() as connection:
            self._database.begin(connection, writing=True)
            with self._database.migration_lock(self._connector, connection):
                if (revision := self._revision(connection)) != REVISIONS[-1]:
                    if not (revision or written_in_zone):
                        self._refuse_shifted_dates(connection)
                    self._database.create_schema(connection)
                    upgrade(connection, migration)
                connection.commit()
        return migration.notes

    def _take_in(self, zone: tzinfo | None, *, is_adopting: bool) -> list[str]:
        """Correct the runs that Checkita has added to SQLite."""

        def look(connection: sa.Connection) -> tuple[str | None, bool]:
            additions = Additions(connection, self._schema)
            may_lack_one = additions.zone == UNKNOWN_ZONE or bool(zone and not additions.zone)
            return additions.zone, may_lack_one and additions.are_in(Span())

        on_record, lack_a_zone = self._transaction(look)
        if zone and not (is_adopting or lack_a_zone):
            _log.warning(ZONE_IS_FOR_LATER_RUNS)
        elif lack_a_zone and not zone:
            _log.warning("%s", ZoneNeededError(self._connector.name))
        if not zone or zone_id(zone) == on_record:
            return taken_in(self._correct_added_dates(Span()))
        return taken_in(self._transaction(lambda each: Additions(each, self._schema).change_zone(zone), writing=True))

    def _correct_added_dates(self, span: Span) -> int:
        def are_shifted(connection: sa.Connection) -> bool:
            return Additions(connection, self._schema).are_shifted(span)

        if not (self._database.has_shifted_dates and self._transaction(are_shifted)):
            return 0
        return self._transaction(lambda connection: Additions(connection, self._schema).correct(), writing=True)

    def _changing(self, span: Span, work: Callable[[sa.Connection], _T]) -> _T:
        def with_true_dates(connection: sa.Connection) -> _T:
            with Additions(connection, self._schema).out_of_the_way(span):
                return work(connection)

        return self._transaction(with_true_dates if self._database.has_shifted_dates else work, writing=True)

    def _require_current(self, connection: sa.Connection) -> None:
        revision = self._revision(connection)
        if revision == REVISIONS[-1]:
            return
        if revision:
            raise self._error("is from an older release; to upgrade it", NotMigratedError)
        self._refuse_shifted_dates(connection)
        if self._has_results(connection):
            raise self._error("is Checkita's, or its migration was cut short; to adopt it", NotMigratedError)
        raise self._error("has no result tables; to create them", NotCreatedError)

    def _refuse_shifted_dates(self, connection: sa.Connection) -> None:
        if self._database.has_shifted_dates and self._has_results(connection):
            raise ZoneNeededError(self._connector.name)

    def _has_results(self, connection: sa.Connection) -> bool:
        return any(self._database.has_table(connection, name) for name in self._schema.results)

    def _revision(self, connection: sa.Connection) -> str | None:
        """None for a store that is yet to be created. Raises for one that this release must not touch."""
        version = self._schema.version
        if not self._database.has_table(connection, version.name):
            return None
        revision: str | None = connection.scalar(sa.select(version.c.version_num))
        if revision is not None and revision not in REVISIONS:
            raise self._error("is from a newer release; upgrade Checkmill")
        return revision

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except DatabaseError as error:
            raise self._error(f"cannot be used: {error}") from None

    def _error(self, state: str, kind: type[StorageError] = StorageError) -> StorageError:
        schema = f" (schema {self._database.schema})" if self._database.schema else ""
        return kind(f"The storage {self._connector.name}{schema} {state}")


def _delete(connection: sa.Connection, table: sa.Table, job_id: str, dates: Sequence[datetime]) -> None:
    date = table.c.reference_date
    for some in (dates[start : start + _DATES_PER_DELETE] for start in range(0, len(dates), _DATES_PER_DELETE)):
        # The range is for H2, which uses an index for a list only in its first column.
        is_chosen = sa.and_(date.in_(some), date.between(min(some), max(some))) if some[1:] else date == some[0]
        connection.execute(sa.delete(table).filter_by(job_id=job_id).where(is_chosen))
