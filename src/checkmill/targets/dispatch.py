"""Take one run to its targets: queue its messages with its results, then write files and send."""

import logging
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC
from typing import TYPE_CHECKING

from checkmill.checks.mutes import with_first_failures
from checkmill.compute.tracebacks import log_failure, safe_message
from checkmill.errors import StorageError
from checkmill.results import Delivery, RunResult
from checkmill.storage.ledger import Ledger, Message
from checkmill.targets.channels.base import Body, Sender, TargetContext, Writer
from checkmill.targets.outbox import NOT_ALLOWED, MemoryOutbox, OutboxSender, OutboxStore, sealed
from checkmill.targets.target import Target

if TYPE_CHECKING:
    from checkmill.targets.payloads import Payload

_log = logging.getLogger(__name__)

Progress = Callable[[str], None]


class Dispatch:
    def __init__(self, run: RunResult, targets: Sequence[Target], context: TargetContext) -> None:
        self._run, self._targets, self._context = run, targets, context
        self._dates = context.settings.date_time_options
        self._nonce = uuid.uuid4()
        self._fresh: list[tuple[Message, Body]] = []
        self._unwritten: list[Delivery] = []

    def queue(self, ledger: Ledger, *, remembering: bool = True, is_kept: bool = True) -> Ledger:
        """The change to commit with the results. If it is run again, only its last answer counts."""
        self._fresh, self._unwritten = [], []
        ledger = replace(ledger, feedback=with_first_failures(ledger.feedback, self._run))
        if not self._targets:
            return ledger
        from checkmill.targets.alerts import recall, without_other_alerts

        ledger = without_other_alerts(ledger, {target.memory_key for target in self._targets})
        for target in self._targets:
            if not isinstance(target.channel, Sender):
                continue
            key, addressees = target.memory_key, target.channel.addressees()
            before = recall(ledger, key, target.name, addressees, is_kept=is_kept) if remembering else None
            decision = None
            try:
                selected = target.selection.select(self._run, self._context.settings, before)
                decision = selected.decision
                ledger = self._with_message(ledger, target, selected.payload) if selected.payload else ledger
            except Exception as error:  # it must cost neither the results nor another target
                self._unwritten.append(self._failure(target, "its recipients", error))
            if decision and (decision.states or key in ledger.alerts):
                message = target.selection.alert_id and ledger.message(self._message_id(target))
                states = decision.states_once_queued(message.id) if message else decision.states
                ledger = replace(ledger, alerts={**ledger.alerts, key: states})
        return self._with_bad_news(ledger) if self._run.timed_out else ledger

    def deliver(self, outbox: OutboxStore, progress: Progress) -> list[Delivery]:
        """After `queue` is committed. Messages go first, since people are waiting for them."""
        sent = OutboxSender(self._run.job_id, self._targets, self._context, outbox).flush(self._fresh, progress)
        written = [
            self._write(each, each.channel, progress) for each in self._targets if isinstance(each.channel, Writer)
        ]
        return [*self._unwritten, *sent, *written]

    def deliver_without_outbox(self, store: OutboxStore | None, progress: Progress) -> list[Delivery]:
        """For a run that is not saved. Alerts go by their stored state if that can be read, and otherwise speak."""
        try:
            stored = store.ledger(self._run.job_id) if store else None
        except StorageError:
            stored = None
        # The outbox is left alone, so what waits there counts as not told.
        ledger = self.queue(Ledger(alerts=stored.alerts if stored else {}), remembering=bool(stored), is_kept=False)
        return self.deliver(MemoryOutbox(self._with_bad_news(ledger) if store else ledger), progress)

    def report_failure_to_start(self, progress: Progress) -> list[Delivery]:
        """Tell each check alert that the job could not run."""
        outbox = MemoryOutbox(self._with_bad_news(Ledger()))
        sent = OutboxSender(self._run.job_id, self._targets, self._context, outbox).flush(self._fresh, progress)
        return [*self._unwritten, *sent]

    def _with_bad_news(self, ledger: Ledger) -> Ledger:
        """Add word that the run failed for each alert that has nothing else to say."""
        from checkmill.targets.selections import could_not_run

        speaking = {message.target for message, _ in self._fresh} | {each.target for each in self._unwritten}
        reached: set[tuple[type, str]] = set()
        for target in self._targets:
            if not (target.selection.alert_id and isinstance(target.channel, Sender)):
                continue
            addresses = {(type(target.channel), each) for each in target.channel.addressees() if target.is_allowed}
            is_repeated = target.selection.for_owner and addresses and addresses <= reached  # owners may share one
            if target.name not in speaking and not is_repeated:
                ledger = self._with_message(ledger, target, could_not_run(self._run, self._dates))
            reached |= addresses
        return ledger

    def _with_message(self, ledger: Ledger, target: Target, payload: "Payload") -> Ledger:
        assert isinstance(target.channel, Sender)
        if not target.is_allowed:
            if self._context.settings.enablers.allow_notifications is None:
                recipients = dict.fromkeys(target.channel.addressees())
                date = self._run.reference_date
                self._unwritten += [Delivery(target.name, each, NOT_ALLOWED, False, date) for each in recipients]
            return ledger
        draft = target.channel.draft(payload, self._context)
        if draft is None:
            return ledger
        message = Message(
            id=self._message_id(target),
            target=target.name,
            created=self._run.execution_date.astimezone(UTC),
            reference_date=self._run.reference_date.astimezone(UTC),
            waiting=tuple(dict.fromkeys(target.channel.addressees())),
        )
        body = sealed(draft, self._context.settings)
        self._fresh.append((message, draft.body))
        return ledger.with_message(message, body)

    def _message_id(self, target: Target) -> str:
        return uuid.uuid5(self._nonce, target.name).hex

    def _write(self, target: Target, writer: Writer, progress: Progress) -> Delivery:
        progress(f"Writing {target.name}")
        try:
            payload = target.selection.select(self._run, self._context.settings, None).payload
            assert payload
            writer.write(payload, self._context)
        except Exception as error:  # a target that fails never stops another
            return self._failure(target, writer.destination(), error)
        return Delivery(target.name, writer.destination(), None, False, self._run.reference_date, tuple(payload.cuts))

    def _failure(self, target: Target, destination: str, error: Exception) -> Delivery:
        log_failure(_log, f"The target {target.name}", error)
        return Delivery(target.name, destination, safe_message(error), False, self._run.reference_date)
