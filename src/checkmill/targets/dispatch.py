"""Take one run to its targets: queue its messages with its results, then write files and send."""

import logging
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC
from typing import TYPE_CHECKING

from checkmill.engines.tracebacks import log_failure, safe_message
from checkmill.errors import StorageError
from checkmill.results import Delivery, RunResult
from checkmill.storage.ledger import Ledger, Message
from checkmill.targets.channels.base import Body, Sender, Surroundings, Writer
from checkmill.targets.outbox import Courier, Keeper, Unkept, sealed
from checkmill.targets.target import Target

if TYPE_CHECKING:
    from checkmill.targets.payloads import Payload

_log = logging.getLogger(__name__)

Progress = Callable[[str], None]


class Dispatch:
    def __init__(self, run: RunResult, targets: Sequence[Target], around: Surroundings) -> None:
        self._run, self._targets, self._around = run, targets, around
        self._dates = around.settings.date_time_options
        self._nonce = uuid.uuid4()
        self._fresh: list[tuple[Message, Body]] = []
        self._unwritten: list[Delivery] = []

    def queue(self, ledger: Ledger, *, remembering: bool = True) -> Ledger:
        """The change to commit with the results. If it is run again, only its last answer counts."""
        self._fresh, self._unwritten = [], []
        for target in (each for each in self._targets if isinstance(each.channel, Sender)):
            try:
                before = ledger.alerts.get(target.memory_key, {}) if remembering else None
                selected = target.selection.select(self._run, self._dates, before)
                ledger = self._with_message(ledger, target, selected.payload) if selected.payload else ledger
            except Exception as error:  # it must cost neither the results nor another target
                self._unwritten.append(self._failure(target, "its recipients", error))
                continue
            if selected.states or before:
                ledger = replace(ledger, alerts={**ledger.alerts, target.memory_key: selected.states or {}})
        return self._with_bad_news(ledger) if self._run.timed_out else ledger

    def deliver(self, keeper: Keeper, progress: Progress) -> list[Delivery]:
        """After `queue` is committed. Messages go first, since people are waiting for them."""
        sent = Courier(self._run.job_id, self._targets, self._around, keeper).flush(self._fresh, progress)
        written = [
            self._write(each, each.channel, progress) for each in self._targets if isinstance(each.channel, Writer)
        ]
        return [*self._unwritten, *sent, *written]

    def deliver_unkept(self, store: Keeper | None, progress: Progress) -> list[Delivery]:
        """For a run that is not saved. Alerts go by their stored state if that can be read, and otherwise speak."""
        try:
            alerts = store.ledger(self._run.job_id).alerts if store else None
        except StorageError:
            alerts = None
        ledger = self.queue(Ledger(alerts=alerts or {}), remembering=alerts is not None)
        return self.deliver(Unkept(self._with_bad_news(ledger) if store else ledger), progress)

    def report_failure_to_start(self, progress: Progress) -> list[Delivery]:
        """Tell each check alert that the job could not run."""
        keeper = Unkept(self._with_bad_news(Ledger()))
        return Courier(self._run.job_id, self._targets, self._around, keeper).flush(self._fresh, progress)

    def _with_bad_news(self, ledger: Ledger) -> Ledger:
        """Add word that the run failed for each alert that has nothing else to say."""
        from checkmill.targets.selections import could_not_run

        speaking = {message.target for message, _ in self._fresh}
        for target in self._targets:
            if target.selection.alert_id and target.name not in speaking:
                ledger = self._with_message(ledger, target, could_not_run(self._run, self._dates))
        return ledger

    def _with_message(self, ledger: Ledger, target: Target, payload: "Payload") -> Ledger:
        assert isinstance(target.channel, Sender)
        draft = target.channel.draft(payload, self._around)
        if draft is None:
            return ledger
        message = Message(
            id=uuid.uuid5(self._nonce, target.name).hex,
            target=target.name,
            created=self._run.execution_date.astimezone(UTC),
            reference_date=self._run.reference_date.astimezone(UTC),
            waiting=tuple(dict.fromkeys(target.channel.addressees())),
        )
        body = sealed(draft, self._around.settings)
        self._fresh.append((message, draft.body))
        return ledger.with_message(message, body)

    def _write(self, target: Target, writer: Writer, progress: Progress) -> Delivery:
        progress(f"Writing {target.name}")
        try:
            if payload := target.selection.select(self._run, self._dates, None).payload:
                writer.write(payload, self._around)
        except Exception as error:  # a target that fails never stops another
            return self._failure(target, writer.destination(), error)
        return Delivery(target.name, writer.destination(), None, False, self._run.reference_date)

    def _failure(self, target: Target, destination: str, error: Exception) -> Delivery:
        log_failure(_log, f"The target {target.name}", error)
        return Delivery(target.name, destination, safe_message(error), False, self._run.reference_date)
