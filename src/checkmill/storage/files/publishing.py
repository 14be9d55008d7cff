"""After a commit: move its files into the table folders, and remove what no commit needs any more.

Anyone may do this for anyone, at any time. All that is left to do shows in the job's `staging` folder.
"""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from checkmill.storage.files.commit import Change, Draft, commit
from checkmill.storage.files.entries import Entry
from checkmill.storage.files.index import RUNS_PER_PAGE
from checkmill.storage.files.job import JobFiles, Snapshot, archive_name, staged_name
from checkmill.storage.files.layout import Stamp
from checkmill.storage.rows import ResultSet

# Taking a live writer for dead only makes it stage its run again.
_ABANDONED_SECONDS = 3600


def publish(job: JobFiles) -> None:
    sweep = _Sweep(job)
    job.reading(sweep.run)
    if sweep.moved:
        sweep.unpublish(job.reading(lambda now: [date for date in sweep.moved if not now.index.get(date)]))
    # A delete cannot be made conditional, so a slow one may have hit a newer run's file.
    broken = [date for date in sweep.contested if job.reading(partial(_lacks_a_file, job, date))]
    for date in broken:
        save_again(job, date)
    if sweep.found_abandoned:
        commit(job, lambda _: Change(ends_drafts=True))
    if broken or sweep.found_abandoned:
        job.reading(_Sweep(job).run)


def save_again(
    job: JobFiles,
    date: int,
    edit: Callable[[ResultSet], ResultSet] = lambda results: results,
    only_if: Callable[[Entry], bool] = lambda _: True,
) -> Change | None:
    def plan(snapshot: Snapshot) -> Change | None:
        entry = snapshot.index.get(date)
        return Change([Draft(edit(job.results(entry)))]) if entry and only_if(entry) else None

    return commit(job, plan)


def rewrite(job: JobFiles, dates: Sequence[int], edit: Callable[[int, ResultSet | None], ResultSet | None]) -> int:
    """Save and publish what `edit` makes of the run of each date, unless that is None. The answer is how many."""

    def plan(some: Sequence[int], snapshot: Snapshot) -> Change | None:
        edited = (edit(date, job.results(entry) if (entry := snapshot.index.get(date)) else None) for date in some)
        drafts = [Draft(results) for results in edited if results]
        return Change(drafts) if drafts else None

    count = 0
    for start in range(0, len(dates), RUNS_PER_PAGE):
        if applied := commit(job, partial(plan, dates[start : start + RUNS_PER_PAGE])):
            count += len(applied.drafts)
            publish(job)
    publish(job)  # what an interrupted rewrite has left
    return count


def remove_all_garbage(job: JobFiles) -> None:
    """Also finds what a writer wrote after others had cleared up behind it. The listings are long."""
    names = [f"{kind}/{name}" for kind in ("runs", "index", "outbox") for name in job.folder.files(job.path(kind))]
    job.reading(lambda snapshot: _remove_garbage(job, snapshot, names))


class _Sweep:
    def __init__(self, job: JobFiles) -> None:
        self._job = job
        self.moved: set[int] = set()
        self.contested: set[int] = set()
        self.found_abandoned = False

    def run(self, snapshot: Snapshot) -> None:
        job = self._job
        journals, committed = [], []
        for stamp, parts in self._staged().items():
            if parts == ["journal"]:
                if stamp.base < snapshot.head.version:
                    journals.append(job.path(staged_name(stamp, "journal")))
            elif snapshot.has_run(stamp):
                committed += [(stamp, table) for table in parts]
            elif snapshot.can_commit(stamp):
                self.found_abandoned |= time.time() - stamp.written > _ABANDONED_SECONDS
            else:
                for name in (archive_name(stamp), *(staged_name(stamp, table) for table in parts)):
                    job.folder.delete(job.path(name))
        # Only now that superseded files are gone can no slow writer move one over those below.
        for stamp, table in committed:
            target = job.layout.published(table, job.id, stamp.date)
            won = job.folder.move(job.path(staged_name(stamp, table)), target)
            (self.moved if won else self.contested).add(stamp.date)
        for journal in journals:
            self._follow(journal, snapshot)

    def unpublish(self, dates: Collection[int]) -> None:
        self.contested.update(dates)
        for date in dates:
            for table in self._job.layout.tables:
                self._job.folder.delete(self._job.layout.published(table, self._job.id, date))

    def _staged(self) -> dict[Stamp, list[str]]:
        staged = defaultdict(list)
        for name in self._job.folder.files(self._job.path("staging")):
            stamp, part = Stamp.of(name), name.partition(".")[2]
            if stamp and (part == "journal" or part in self._job.layout.tables):
                staged[stamp].append(part)
        return staged

    def _follow(self, name: str, snapshot: Snapshot) -> None:
        journal: dict[str, Any] = {"files": [], "removed": []}
        with suppress(ValueError):  # one that was cut short has no files yet
            journal = json.loads(self._job.folder.read(name) or b"")
        self.unpublish([date for date in journal["removed"] if not snapshot.index.get(date)])
        _remove_garbage(self._job, snapshot, journal["files"])
        self._job.folder.delete(name)


def _remove_garbage(job: JobFiles, snapshot: Snapshot, names: Iterable[str]) -> None:
    for name in names:
        if _is_garbage(snapshot, name):
            job.folder.delete(job.path(name))


def _is_garbage(snapshot: Snapshot, name: str) -> bool:
    """Neither this head nor any later one can point to the file."""
    stamp = Stamp.of(name)
    if not stamp or stamp.base >= snapshot.head.version:
        return False
    if name == archive_name(stamp):
        return not snapshot.has_run(stamp) and not snapshot.can_commit(stamp)
    if name == f"outbox/{stamp}":
        return name not in snapshot.head.bodies.values()
    return name == f"index/{stamp}.json" and all(link.page != name for link in snapshot.index.path(stamp.date))


def _lacks_a_file(job: JobFiles, date: int, snapshot: Snapshot) -> bool:
    entry = snapshot.index.get(date)
    return entry is not None and not all(
        job.folder.exists(job.path(staged_name(entry.stamp, table)))
        or job.folder.exists(job.layout.published(table, job.id, date))
        for table in job.layout.tables
    )
