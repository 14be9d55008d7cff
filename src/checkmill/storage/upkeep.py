"""Copy and prune history, on any backends."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from operator import attrgetter

from checkmill.errors import StorageError
from checkmill.feedback import Feedback
from checkmill.storage.excerpts import Part, Span
from checkmill.storage.ledger import ARRIVING, LEAVING, Ledger, Message
from checkmill.storage.protocol import Store
from checkmill.storage.tables import METRIC_ERRORS
from checkmill.wording import counted

_log = logging.getLogger(__name__)

_MESSAGES_AT_ONCE = 50


@dataclass
class Copied:
    jobs: int = 0
    runs: int = 0
    already_there: int = 0
    messages: int = 0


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
        copied.messages += _move_messages(source, destination, job_id)
    return copied


def _copy_alert_state(original: Ledger, destination: Store, job_id: str) -> None:
    """Of each check the later state stays, since the job may have gone on in either store after an earlier copy."""

    def merged(ledger: Ledger) -> Ledger:
        alerts = {alert: dict(states) for alert, states in original.alerts.items()}
        for alert, states in ledger.alerts.items():
            for check, state in states.items():
                copied = alerts.setdefault(alert, {}).get(check, state)
                alerts[alert][check] = max(state, copied, key=attrgetter("as_of"))
        return replace(ledger, alerts=alerts, feedback=ledger.feedback.merged(original.feedback))

    if original.alerts or original.feedback != Feedback():
        destination.change_ledger(job_id, merged)


def _move_messages(source: Store, destination: Store, job_id: str) -> int:
    """Whichever step is the last, at most one store can send a message, and the next copy finishes its move."""
    leaving, moved = _hold_for_leaving(source, job_id), 0
    if leaving and leaving == [each for each in destination.ledger(job_id).messages if each.lease_owner == LEAVING]:
        source.change_ledger(job_id, lambda ledger: ledger.released(LEAVING))  # the two are one store
        return 0
    for start in range(0, len(leaving), _MESSAGES_AT_ONCE):
        some = leaving[start : start + _MESSAGES_AT_ONCE]
        bodies = {each.id: body for each in some if (body := source.message_body(job_id, each.id)) is not None}
        destination.change_ledger(job_id, partial(_with_arrivals, [each for each in some if each.id in bodies], bodies))
        source.change_ledger(job_id, partial(Ledger.without, message_ids=bodies))
        moved += len(bodies)
    left = {each.id for each in source.ledger(job_id).messages}
    if arrived := {each.id for each in destination.ledger(job_id).messages if each.lease_owner == ARRIVING} - left:
        destination.change_ledger(job_id, lambda whole: whole.changing(arrived, lambda part: part.released(ARRIVING)))
    if left:
        stays = counted(len(left), "undelivered message")
        _log.warning("The old storage still has %s of job '%s'; copy again, or flush it there", stays, job_id)
    return moved


def _hold_for_leaving(source: Store, job_id: str) -> list[Message]:
    """All but those that are being sent, or that have yet to arrive there."""

    def hold(ledger: Ledger) -> Ledger:
        now = datetime.now(UTC)
        held = (each if each.is_leased(now) else _held_by(LEAVING, each) for each in ledger.messages)
        return replace(ledger, messages=tuple(held))

    try:
        messages = source.ledger(job_id).messages and source.change_ledger(job_id, hold).messages
    except StorageError as error:  # history can be copied from a store that cannot be written
        _log.warning("%s", error)
        return []
    return [each for each in messages if each.lease_owner == LEAVING]


def _with_arrivals(messages: Sequence[Message], bodies: Mapping[str, str], ledger: Ledger) -> Ledger:
    for message in (each for each in messages if not ledger.message(each.id)):
        ledger = ledger.with_message(_held_by(ARRIVING, message), bodies[message.id])
    return replace(ledger, messages=tuple(sorted(ledger.messages, key=attrgetter("created"))))


def _held_by(owner: str, message: Message) -> Message:
    return replace(message, lease_owner=owner, lease_until=datetime.max.replace(tzinfo=UTC))


def runs_before(store: Store, cutoff: datetime, job_ids: Sequence[str], with_errors: bool) -> dict[str, list[datetime]]:
    """By job, the reference dates that are earlier than `cutoff`; if asked, only those that have error rows."""

    def counts(job_id: str, date: datetime) -> bool:
        if date >= cutoff or not with_errors:
            return date < cutoff
        found = store.excerpts(Span([job_id], date, date), [Part(METRIC_ERRORS, ())])
        return any(results.rows[METRIC_ERRORS.name] for results in found)

    dates = {job: [run.reference_date for run in store.runs(job) if counts(job, run.reference_date)] for job in job_ids}
    return {job_id: old for job_id, old in dates.items() if old}
