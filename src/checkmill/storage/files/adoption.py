"""Take over Checkita's files. Each step can be repeated, also by two processes at once."""

from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo
from functools import partial
from itertools import islice

from checkmill.storage.files.commit import Change, Draft, commit
from checkmill.storage.files.index import RUNS_PER_PAGE
from checkmill.storage.files.job import JobFiles, Snapshot
from checkmill.storage.files.layout import PUBLISHED_NAME, Layout, holds_rows
from checkmill.storage.files.publishing import publish, remove_all_garbage
from checkmill.wording import counted


def check_adoptable(layout: Layout, files: Iterable[tuple[str, str]]) -> None:
    """A file that cannot be read should stop the adoption while Checkita can still use the store."""
    from checkmill.storage.files.originals import conformed

    for table, name in files:
        if holds_rows(name) and (content := layout.folder.read(f"{layout.tables[table]}/{name}")):
            conformed(table, name, content)


def adopt(layout: Layout, written_in_zone: tzinfo, announce: Callable[[str], None]) -> str:
    """The answer says how much."""
    from checkmill.storage.files.originals import Originals

    aside, runs = f"{layout.state}/originals", 0
    # The originals leave before anything is published, so outside readers never see a row twice.
    for table, name in layout.contents():
        if not PUBLISHED_NAME.fullmatch(name):
            layout.folder.move(f"{layout.tables[table]}/{name}", f"{aside}/{table}/{name}")
    originals = Originals(layout, aside)
    for job_id in originals.jobs():
        job, sets = JobFiles(layout, job_id), originals.sets(job_id, written_in_zone)
        while drafts := [Draft(results) for results in islice(sets, RUNS_PER_PAGE)]:
            commit(job, partial(_unless_adopted, drafts))
            publish(job)
            runs += len(drafts)
        remove_all_garbage(job)
        announce(job_id)
    return f"{counted(runs, 'run')} of {counted(len(originals.jobs()), 'job')} from Checkita's files"


def _unless_adopted(drafts: Sequence[Draft], snapshot: Snapshot) -> Change | None:
    """A slow adopter must not bring back a run that has been replaced or pruned since."""
    done = snapshot.head.adopted_until
    left = [draft for draft in drafts if done is None or draft.entry.date > done]
    return Change(left, adopted_until=left[-1].entry.date) if left else None
