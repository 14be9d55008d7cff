"""The store protocol over Parquet files."""

import dataclasses
import logging
import math
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, tzinfo
from itertools import compress
from typing import Self, TypeVar

from checkmill.errors import StorageError
from checkmill.feedback import Feedback
from checkmill.filesystems import FolderError
from checkmill.groups import Group
from checkmill.history import GroupSeries, Point, Profiles, Reach, SeenColumns
from checkmill.storage.excerpts import (
    STATUSES,
    Part,
    Span,
    Tally,
    group_thresholds_of,
    previous_columns_of,
    profiles_of,
    tally_of,
    thresholds_of,
)
from checkmill.storage.files import migration
from checkmill.storage.files.commit import Change, Draft, commit
from checkmill.storage.files.entries import ranks_key, result_key
from checkmill.storage.files.excerpts import job_excerpts
from checkmill.storage.files.job import Head, JobFiles, Snapshot, heads
from checkmill.storage.files.layout import Site
from checkmill.storage.files.publishing import publish, remove_all_garbage, save_again
from checkmill.storage.files.windows import in_millis, latest_values
from checkmill.storage.ledger import Ledger, Message
from checkmill.storage.protocol import LedgerChange
from checkmill.storage.rows import ResultSet, StoredRun, sets_to_save
from checkmill.storage.tables import METRIC_ERRORS
from checkmill.stored_dates import from_millis, to_millis

_log = logging.getLogger(__name__)

_T = TypeVar("_T")


class FileStore:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._bodies: tuple[str, Mapping[str, str]] = ("", {})
        """A job, and its messages' files as last read. The head grows with the outbox, so it is not read for each."""

    def migrate(self, written_in_zone: tzinfo | None = None) -> Sequence[str]:
        with self._reporting():
            return migration.migrate(self._site, written_in_zone)

    def verify(self, *, writable: bool = True) -> None:
        with self._reporting():
            migration.require_current(self._site, writing=writable)
            if writable:
                layout = self._site.layout
                probe = f"{layout.state}/probe-{secrets.token_hex(8)}"
                try:
                    layout.folder.write(probe, b"probe")
                finally:
                    layout.folder.delete(probe)
                migration.protect_additions(self._site)

    def save(self, results: ResultSet, *, replace: bool, change: LedgerChange | None = None) -> bool:
        return self.save_many([results], replace=replace, change=change)[0]

    def save_many(
        self, sets: Sequence[ResultSet], *, replace: bool, change: LedgerChange | None = None
    ) -> Sequence[bool]:
        if not sets:
            return []
        (job_id,), drafts = {each.job_id for each in sets}, [Draft(each) for each in sets]
        answers: dict[frozenset[Draft], list[bool]] = {}  # by what a plan saves, since any of them may be applied

        def plan(snapshot: Snapshot) -> Change | None:
            def is_complete(date: int) -> bool:
                stored = snapshot.index.get(date)
                return bool(stored and stored.complete)

            ledger = change(snapshot.head.ledger) if change else None
            saved = sets_to_save(sets, is_complete, replace)
            chosen = list({draft.entry.date: draft for draft in compress(drafts, saved)}.values())
            answers[frozenset(chosen)] = saved
            return Change(chosen, ledger=ledger) if chosen or ledger else None

        with self._job(job_id, writing=True) as job:
            applied = commit(job, plan)
        with self._after_commit():
            migration.protect_additions(self._site)
            publish(job)
            self._site.announce(job.id)
        return answers[frozenset(applied.drafts if applied else ())]

    def series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Sequence[Point]]:
        keys = {metric_id: result_key(reach.kind, metric_id) for metric_id, reach in reaches.items()}
        wanted = {keys[metric_id]: in_millis(reach) for metric_id, reach in reaches.items()}
        with self._job(job_id) as job:
            found = job.reading(lambda snapshot: latest_values(snapshot.index, to_millis(before), wanted))
        return {
            metric_id: [Point(from_millis(date), value) for date, value in reversed(found[key])]
            for metric_id, key in keys.items()
        }

    def thresholds(self, job_id: str, date: datetime, check_ids: Collection[str]) -> Mapping[str, float | None]:
        return thresholds_of(self.excerpts, job_id, date, check_ids)

    def group_series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, GroupSeries]:
        from checkmill.storage.files.groups import group_series

        with self._job(job_id) as job:
            return job.reading(lambda snapshot: group_series(job, snapshot.index, to_millis(before), reaches))

    def group_thresholds(
        self, job_id: str, date: datetime, check_ids: Collection[str]
    ) -> Mapping[str, Mapping[Group, float]]:
        return group_thresholds_of(self.excerpts, job_id, date, check_ids)

    def profiles(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Profiles]:
        return profiles_of(self.excerpts, job_id, self.series(job_id, before, reaches))

    def previous_columns(self, job_id: str, before: datetime, check_ids: Collection[str]) -> Mapping[str, SeenColumns]:
        return previous_columns_of(self.excerpts, job_id, before, check_ids)

    def previous_ranks(self, job_id: str, before: datetime, metric_ids: Collection[str]) -> Mapping[str, Sequence[str]]:
        wanted = {ranks_key(metric_id): (1, math.inf) for metric_id in metric_ids}
        with self._job(job_id) as job:
            found = job.reading(lambda snapshot: latest_values(snapshot.index, to_millis(before), wanted))
        return {each: [value for _, ranks in found[ranks_key(each)] for value in ranks] for each in metric_ids}

    def jobs(self) -> Sequence[str]:
        return sorted(head.job_id for head in self._heads())

    def runs(self, job_id: str) -> Sequence[StoredRun]:
        with self._job(job_id) as job:
            return job.reading(lambda snapshot: [entry.run for entry in snapshot.index.newest_first()])[::-1]

    def load(self, job_id: str, reference_date: datetime) -> ResultSet | None:
        def read(snapshot: Snapshot) -> ResultSet | None:
            entry = snapshot.index.get(to_millis(reference_date))
            return job.results(entry) if entry else None

        with self._job(job_id) as job:
            return job.reading(read)

    def excerpts(self, span: Span, parts: Sequence[Part], *, with_seen: bool = False) -> Sequence[ResultSet]:
        found = []
        for job_id in self.jobs() if span.jobs is None else sorted(set(span.jobs)):
            with self._job(job_id) as job:
                found += job_excerpts(job, span, parts, with_seen=with_seen)
        return found

    def tallies(self, span: Span) -> Mapping[str, Sequence[Tally]]:
        found: dict[str, list[Tally]] = {}
        for results in self.excerpts(span, STATUSES):
            found.setdefault(results.job_id, []).append(tally_of(results))
        return found

    def outboxes(self) -> Mapping[str, Sequence[Message]]:
        return {head.job_id: list(head.ledger.messages) for head in self._heads() if head.ledger.messages}

    def at_once(self, span: Span, read: Callable[[Self], _T]) -> _T:
        return read(self)

    def delete(self, job_id: str, reference_dates: Collection[datetime], *, errors_only: bool) -> None:
        dates = sorted(set(map(to_millis, reference_dates)))

        def plan(snapshot: Snapshot) -> Change | None:
            removed = [] if errors_only else [date for date in dates if snapshot.index.get(date)]
            return Change(removed=removed, ends_drafts=True) if snapshot.head.version else None

        with self._job(job_id, writing=True) as job:
            for date in dates if errors_only else ():
                if save_again(job, date, _without_errors, only_if=lambda entry: entry.has_errors):
                    publish(job)
            if commit(job, plan):
                publish(job)
                remove_all_garbage(job)
                self._site.announce(job_id)

    def feedback(self, job_id: str) -> Feedback:
        return self.ledger(job_id).feedback

    def ledger(self, job_id: str) -> Ledger:
        with self._job(job_id) as job:
            return job.reading(lambda snapshot: snapshot.head.ledger)

    def change_ledger(self, job_id: str, change: LedgerChange) -> Ledger:
        unchanged = Ledger()

        def plan(snapshot: Snapshot) -> Change | None:
            nonlocal unchanged
            unchanged = snapshot.head.ledger
            ledger = change(unchanged)
            return Change(ledger=ledger) if ledger != unchanged or ledger.new_bodies else None

        with self._job(job_id, writing=True) as job:
            applied = commit(job, plan)
        if not applied or not applied.ledger:
            return unchanged
        with self._after_commit():
            publish(job)
        return dataclasses.replace(applied.ledger, new_bodies={})

    def message_body(self, job_id: str, message_id: str) -> str | None:
        def read(snapshot: Snapshot) -> str | None:
            self._bodies, name = (job_id, snapshot.head.bodies), snapshot.head.bodies.get(message_id)
            return job.read(name).decode() if name else None

        with self._job(job_id) as job:
            known_job, names = self._bodies
            known = (
                job.folder.read(job.path(names[message_id])) if known_job == job_id and message_id in names else None
            )
            return job.reading(read) if known is None else known.decode()

    def close(self) -> None:
        """Nothing stays open between calls."""

    def _heads(self) -> list[Head]:
        with self._reporting():
            migration.require_current(self._site, writing=False)
            return heads(self._site.layout)

    @contextmanager
    def _job(self, job_id: str, *, writing: bool = False) -> Iterator[JobFiles]:
        with self._reporting():
            migration.require_current(self._site, writing=writing)
            yield JobFiles(self._site.layout, job_id)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except FolderError as error:
            raise StorageError(f"The storage {self._site.label} cannot be used. {error}") from error

    @contextmanager
    def _after_commit(self) -> Iterator[None]:
        """The change is saved, whatever happens here."""
        try:
            yield
        except (FolderError, StorageError) as error:
            _log.warning("Saved, but outside readers may not see it until the job's next run. %s", error)


def _without_errors(results: ResultSet) -> ResultSet:
    return dataclasses.replace(results, rows={**results.rows, METRIC_ERRORS.name: []})
