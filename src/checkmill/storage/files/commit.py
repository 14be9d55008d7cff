"""Change a job's state: write new files that no one reads yet, then swap the head."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from checkmill.errors import StorageError
from checkmill.filesystems import FolderError, UnknownOutcomeError
from checkmill.retries import retried
from checkmill.storage.files.entries import Entry, entry_of
from checkmill.storage.files.index import Rewrite
from checkmill.storage.files.job import HEAD, Head, JobFiles, Snapshot, archive_name, staged_name
from checkmill.storage.files.layout import Stamp
from checkmill.storage.ledger import Ledger
from checkmill.storage.rows import ResultSet

_REMEMBERED_COMMITS = 64
_REMEMBERED_EXECUTIONS = 8
_PATIENCE_SECONDS = 600


class _OvertakenError(StorageError):
    """The head was not swapped, or is not known to have been."""


class Draft:
    """A run on its way in. It is staged once for all attempts, unless its own date is committed meanwhile."""

    def __init__(self, results: ResultSet) -> None:
        self._results = results
        self.entry = entry_of(results)
        self.stamp: Stamp | None = None

    @cached_property
    def _tables(self) -> Mapping[str, bytes]:
        from checkmill.storage.files.parquet import table_files

        return table_files(self._results)

    def files(self, stamp: Stamp) -> dict[str, bytes]:
        """The archive comes last, because it is by staged files that a sweep finds a dead draft."""
        from checkmill.storage.files.parquet import archive

        staged = {staged_name(stamp, table): data for table, data in self._tables.items()}
        return staged | {archive_name(stamp): archive(self._tables, self._results)}


@dataclass(frozen=True)
class Change:
    drafts: Sequence[Draft] = ()
    removed: Collection[int] = ()
    """Dates."""
    ledger: Ledger | None = None
    ends_drafts: bool = False
    """Other writers must stage their runs again, so that what dead ones left can go."""
    adopted_until: int | None = None


Plan = Callable[[Snapshot], Change | None]


def commit(job: JobFiles, plan: Plan) -> Change | None:
    """Ask `plan` again whenever another writer came first. The answer is the change that was applied, once."""
    return _Commit(job, plan).run()


class _Commit:
    def __init__(self, job: JobFiles, plan: Plan) -> None:
        self._job, self._plan = job, plan
        self._staged: list[str] = []
        self._attempt: list[str] = []
        self._unanswered: dict[str, tuple[int, Change]] = {}
        self._applied: Change | None = None

    def run(self) -> Change | None:
        try:
            retried(self._swap, lambda error: isinstance(error, _OvertakenError), seconds=_PATIENCE_SECONDS)
        except Exception:
            if not self._unanswered:
                self._discard([*self._staged, *self._attempt])
            raise
        # Another's sweep may have cleared an overtaken draft before its archive was written, and none would find that.
        kept = {draft.stamp for draft in self._applied.drafts} if self._applied else set()
        self._discard(name for name in self._staged if Stamp.of(name) not in kept)
        return self._applied

    def _swap(self) -> None:
        if not self._job.reading(self._try):
            raise _OvertakenError(f"Other runs of the job kept the storage busy for {_PATIENCE_SECONDS} s")

    def _try(self, snapshot: Snapshot) -> bool:
        if self._has_landed(snapshot):
            return True
        change = self._plan(snapshot)
        if change is None:
            return True
        stamp = Stamp.new(snapshot.head.version)
        head, files = self._prepare(snapshot, change, stamp)
        self._write(files, self._attempt)
        self._unanswered[stamp.token] = (head.version, change)
        try:
            won = self._job.folder.swap(self._job.path(HEAD), head.encode(), snapshot.tag)
        except UnknownOutcomeError:
            self._attempt = []
            return False
        except FolderError:
            if self._job.reading(self._has_landed):
                return True
            raise
        del self._unanswered[stamp.token]
        if won:
            self._applied = change
        else:
            self._discard(self._attempt)
            self._attempt = []
        return won

    def _has_landed(self, snapshot: Snapshot) -> bool:
        for token, (version, change) in self._unanswered.items():
            if token in snapshot.head.recent:
                self._applied = change
                return True
            if snapshot.head.version - version >= _REMEMBERED_COMMITS:
                raise StorageError("The storage's answer was lost, so the change may or may not have been saved")
        return False

    def _prepare(self, snapshot: Snapshot, change: Change, stamp: Stamp) -> tuple[Head, dict[str, bytes]]:
        old, version = snapshot.head, snapshot.head.version + 1
        edits: dict[int, Entry | None] = dict.fromkeys(change.removed)
        for draft in change.drafts:
            if not draft.stamp or not snapshot.can_commit(draft.stamp):
                draft.stamp = Stamp.new(old.version, draft.entry.date)
                self._write(draft.files(draft.stamp), self._staged)
            earlier = _replaced(snapshot.index.get(draft.entry.date), draft.entry)
            edits[draft.entry.date] = draft.entry._replace(stamp=str(draft.stamp), version=version, replaced=earlier)
        rewrite = Rewrite(snapshot.index, edits, old.version)

        ledger = change.ledger or old.ledger
        new_bodies = {key: f"outbox/{Stamp.new(old.version)}" for key in ledger.new_bodies if ledger.message(key)}
        head = replace(
            old,
            version=version,
            root=rewrite.root,
            ledger=ledger,
            bodies={key: name for key, name in {**old.bodies, **new_bodies}.items() if ledger.message(key)},
            floor=version if change.ends_drafts or change.removed else old.floor,
            recent=[*old.recent, stamp.token][-_REMEMBERED_COMMITS:],
            adopted_until=old.adopted_until if change.adopted_until is None else change.adopted_until,
        )
        files = rewrite.pages | {name: ledger.new_bodies[key].encode() for key, name in new_bodies.items()}
        replaced = [
            *rewrite.replaced,
            *(archive_name(entry.stamp) for date in edits if (entry := snapshot.index.get(date))),
            *(set(old.bodies.values()) - set(head.bodies.values())),
        ]
        if files or replaced:
            # Win or lose, some of these become garbage. The journal lets anyone find them without a long listing.
            journal = {"files": [*files, *replaced], "removed": list(change.removed)}
            files = {staged_name(stamp, "journal"): json.dumps(journal).encode()} | files
        return head, files

    def _write(self, files: Mapping[str, bytes], written: list[str]) -> None:
        for name, data in files.items():
            written.append(name)
            self._job.folder.write(self._job.path(name), data)

    def _discard(self, names: Iterable[str]) -> None:
        with suppress(FolderError):
            for name in reversed(list(names)):
                self._job.folder.delete(self._job.path(name))


def _replaced(old: Entry | None, new: Entry) -> list[int]:
    executions = (*old.replaced, old.executed) if old else ()
    return [each for each in executions if each != new.executed][-_REMEMBERED_EXECUTIONS:]
