"""Copy and prune history, on any backends."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from checkmill.storage.ledger import Ledger
from checkmill.storage.protocol import Store
from checkmill.storage.tables import METRIC_ERRORS
from checkmill.wording import counted

_log = logging.getLogger(__name__)


@dataclass
class Copied:
    jobs: int = 0
    runs: int = 0
    already_there: int = 0


def copy_history(source: Store, destination: Store, progress: Callable[[str], None]) -> Copied:
    """Each run is copied whole, and one that the destination has from the same or a later execution is left.

    So an interrupted copy resumes, and a copy to a store that is already in use undoes nothing.
    """
    copied = Copied()
    for job_id in source.jobs():
        copied.jobs += 1
        present = {run.reference_date: run.execution_date for run in destination.runs(job_id)}
        runs = source.runs(job_id)
        for number, run in enumerate(runs, 1):
            progress(f"Copying {job_id}: run {number} of {len(runs)}")
            is_there = run.reference_date in present and present[run.reference_date] >= run.execution_date
            results = None if is_there else source.load(job_id, run.reference_date)
            if results and destination.save(results, replace=False):
                copied.runs += 1
            else:
                copied.already_there += 1
        _copy_alert_state(source.ledger(job_id), destination, job_id)
    return copied


def _copy_alert_state(original: Ledger, destination: Store, job_id: str) -> None:
    if original.alerts:
        destination.change_ledger(job_id, lambda ledger: replace(ledger, alerts={**original.alerts, **ledger.alerts}))
    if original.messages:  # in two outboxes they would be sent twice
        waiting = counted(len(original.messages), "undelivered message")
        _log.warning("The outbox of job '%s' stays in the old storage, with %s; flush it there", job_id, waiting)


def runs_before(store: Store, cutoff: datetime, job_ids: Sequence[str], with_errors: bool) -> dict[str, list[datetime]]:
    """By job, the reference dates that are earlier than `cutoff`; if asked, only those that have error rows."""

    def counts(job_id: str, date: datetime) -> bool:
        if date >= cutoff or not with_errors:
            return date < cutoff
        results = store.load(job_id, date)
        return bool(results and results.rows[METRIC_ERRORS.name])

    dates = {job: [run.reference_date for run in store.runs(job) if counts(job, run.reference_date)] for job in job_ids}
    return {job_id: old for job_id, old in dates.items() if old}
