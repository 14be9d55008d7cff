"""Take in what Checkita has written since the adoption. Each step can be repeated, also by two processes at once.

Checkita reads a whole folder and writes it anew. So its files hold copies of published rows beside its own, and the
published files may be gone.
"""

from collections.abc import Callable, Collection
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING

from checkmill.storage.files.adoption import check_adoptable
from checkmill.storage.files.job import JobFiles, Snapshot, heads
from checkmill.storage.files.layout import PUBLISHED_NAME, Layout, holds_rows
from checkmill.storage.files.publishing import rewrite
from checkmill.storage.files.upgrade import is_checkmills
from checkmill.storage.rows import ResultSet, Row
from checkmill.storage.tables import LOAD_CHECKS, REGULAR_METRICS, TABLES, Table
from checkmill.stored_dates import to_millis

if TYPE_CHECKING:
    from checkmill.storage.files.originals import IsNew, Originals


def are_waiting(layout: Layout) -> bool:
    """Every run has rows in one of two tables, so the others need not be listed whole."""
    folders = (layout.tables[table.name] for table in (REGULAR_METRICS, LOAD_CHECKS))
    names = (name for folder in folders for name in layout.folder.files(folder))
    return are_at_risk(layout) or any(map(_is_checkitas, names))


def are_at_risk(layout: Layout) -> bool:
    """Whether some must be taken in before anything is published. It costs the same however long the history is.

    Beside a job's folder Spark overlooks a table's own files, so Checkita's next run would delete them unread.
    """

    def has_own_files(table: str) -> bool:
        start = f"{table}/part-"

        def keeps(name: str, is_folder: bool) -> bool:
            return start.startswith(f"{name}/") if is_folder else name.startswith(start)

        return bool(layout.folder.walk(keeps, start))

    return bool(layout.folder.files(_incoming(layout))) or any(map(has_own_files, layout.tables.values()))


def take_in(layout: Layout, written_in_zone: tzinfo, announce: Callable[[str], None]) -> int:
    """The answer is the number of runs."""
    from checkmill.storage.files.originals import Originals

    folder, incoming, contents = layout.folder, _incoming(layout), layout.contents()
    added = [(table, name) for table, name in contents if _is_checkitas(name)]
    check_adoptable(layout, added)
    for table, name in added:
        folder.move(f"{layout.tables[table]}/{name}", f"{incoming}/{table}/{name}")
    originals = Originals(layout, incoming)
    runs = sum(_take_runs(JobFiles(layout, job_id), originals, written_in_zone) for job_id in originals.jobs())
    published = {f"{layout.tables[table]}/{name}" for table, name in layout.contents()}
    for head in heads(layout):
        _publish_again(JobFiles(layout, head.job_id), published)
        announce(head.job_id)
    # Last, since these files are what tells the next migration that this one was cut short.
    for table, name in originals.files:
        folder.delete(f"{incoming}/{table}/{name}")
    return runs


def _take_runs(job: JobFiles, originals: "Originals", written_in_zone: tzinfo) -> int:
    from checkmill.storage.files.originals import merged

    def edit(date: int, stored: ResultSet | None) -> ResultSet | None:
        if not stored:
            return new[date]
        if is_checkmills(stored) and stored.run.execution_date >= new[date].run.execution_date:
            return None
        both = merged(stored, new[date])
        return both if _identities(both) != _identities(stored) else None

    sets = originals.sets(job.id, written_in_zone, _unless_published(job))
    new = {to_millis(each.run.reference_date): each for each in sets}
    return rewrite(job, list(new), edit)


def _unless_published(job: JobFiles) -> "IsNew":
    """A copy has its dates as they were published, so they must not be corrected again."""

    @lru_cache(maxsize=1)
    def stored_on(date: datetime) -> tuple[Collection[int], Collection[object]]:
        """The executions that have been replaced, and the rows that are there."""

        def read(snapshot: Snapshot) -> tuple[Collection[int], Collection[object]]:
            entry = snapshot.index.get(to_millis(date))
            return (entry.replaced, _identities(job.results(entry))) if entry else ((), ())

        return job.reading(read)

    def is_new(date: datetime, table: Table, row: Row) -> bool:
        replaced, rows = stored_on(date)
        return _identity(table, row) not in rows and to_millis(row["execution_date"]) not in replaced

    return is_new


def _identities(results: ResultSet) -> set[object]:
    return {_identity(table, row) for table in TABLES for row in results.rows[table.name]}


def _identity(table: Table, row: Row) -> object:
    return table.name, row["execution_date"], *(row[name] for name in table.key)


def _publish_again(job: JobFiles, published: Collection[str]) -> None:
    def is_whole(date: int) -> bool:
        return all(job.layout.published(table, job.id, date) in published for table in job.layout.tables)

    rewrite(job, [date for date in job.dates() if not is_whole(date)], lambda _, stored: stored)


def _is_checkitas(name: str) -> bool:
    return holds_rows(name) and not PUBLISHED_NAME.fullmatch(name)


def _incoming(layout: Layout) -> str:
    return f"{layout.state}/incoming"
