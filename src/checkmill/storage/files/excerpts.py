"""Read across runs. The index says which runs are wanted, and each one's archive is opened once."""

from collections.abc import Sequence
from itertools import islice

from checkmill.storage.excerpts import Part, Span
from checkmill.storage.files.entries import Entry
from checkmill.storage.files.index import Link
from checkmill.storage.files.job import JobFiles, Snapshot
from checkmill.storage.rows import ResultSet
from checkmill.stored_dates import from_millis


def job_excerpts(job: JobFiles, span: Span, parts: Sequence[Part], *, with_seen: bool) -> list[ResultSet]:
    def overlaps(link: Link) -> bool:
        first, last = from_millis(link.first), from_millis(link.last)
        return (span.start is None or span.start <= last) and (span.end is None or first <= span.end)

    def excerpt(entry: Entry) -> ResultSet:
        return (
            job.results(entry, parts, with_seen=with_seen) if parts or with_seen else ResultSet(job.id, entry.run, {})
        )

    def read(snapshot: Snapshot) -> list[ResultSet]:
        entries = (entry for entry in snapshot.index.newest_first(overlaps) if span.holds(from_millis(entry.date)))
        return [*map(excerpt, islice(entries, span.latest))]

    return job.reading(read)[::-1]
