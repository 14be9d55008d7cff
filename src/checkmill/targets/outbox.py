"""Send a job's waiting messages, oldest first."""

import json
import logging
import math
import time
import zlib
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple, Protocol

from checkmill.errors import StorageError
from checkmill.results import Delivery, compact_json, storable
from checkmill.retries import retried
from checkmill.settings import Settings
from checkmill.storage.encryption import Cipher
from checkmill.storage.ledger import Ledger, Message
from checkmill.storage.protocol import LedgerChange
from checkmill.targets.attempts import LONGEST_ATTEMPT_SECONDS, Attempts
from checkmill.targets.backlog import Backlog, Turn
from checkmill.targets.channels.base import (
    Body,
    DeliveryError,
    Draft,
    QueuedMessage,
    RefusedError,
    Sender,
    TargetContext,
)
from checkmill.targets.leases import has_died, new_owner
from checkmill.targets.target import Target, channel_of
from checkmill.wording import counted

_log = logging.getLogger(__name__)

_LEASE = timedelta(seconds=LONGEST_ATTEMPT_SECONDS + 120)
# A kill can make one batch arrive twice, so in a short outbox each is one message to one recipient.
_MOST_BATCHES = 50
_BATCH_SECONDS = 1
# Another sender is awaited while its lease is this young, so that no message overtakes those that it has.
_AWAITED = timedelta(seconds=30)
# The records of 100,000 groups are more than MySQL takes in one statement, and would cost the run its save.
_LONGEST_PLAIN, _COMPRESSED = 1_000_000, "zlib:"

MOVING = (
    "it is on its way to another storage; run `checkmill storage copy` again, "
    "or `checkmill outbox retry` to send it from this one"
)
NOT_ALLOWED = (
    "enablers.allowNotifications is not set; set it to true in the settings to send mail and chat messages, "
    "or to false to skip them"
)


class OutboxStore(Protocol):
    """The part of a store that keeps the outbox."""

    def ledger(self, job_id: str) -> Ledger: ...

    def change_ledger(self, job_id: str, change: LedgerChange) -> Ledger: ...

    def message_body(self, job_id: str, message_id: str) -> str | None: ...


class MemoryOutbox:
    """An outbox that lasts for one run: there is no storage, or it has failed."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def ledger(self, job_id: str) -> Ledger:
        return self._ledger

    def change_ledger(self, job_id: str, change: LedgerChange) -> Ledger:
        self._ledger = change(self._ledger)
        return self._ledger

    def message_body(self, job_id: str, message_id: str) -> str | None:
        return self._ledger.new_bodies.get(message_id)


def sealed(draft: Draft, settings: Settings) -> str:
    """The body as the outbox keeps it. Error rows are stored there only as they would be in their own table."""
    if draft.without_rows and not (settings.storage and settings.storage.save_errors_to_storage):
        return _packed(draft.without_rows)
    text, encryption = _packed(draft.body), settings.encryption
    if draft.without_rows and encryption and encryption.encrypt_error_data:
        return Cipher(encryption.secret.get_secret_value()).encrypt(text)
    return text


def _packed(body: Body) -> str:
    text = storable(compact_json(body))
    return text if len(text) <= _LONGEST_PLAIN else _COMPRESSED + b64encode(zlib.compress(text.encode())).decode()


def _unsealed(text: str, settings: Settings) -> Body:
    if not text.startswith(("{", _COMPRESSED)):
        if not settings.encryption:
            raise DeliveryError("the message is encrypted, and the settings have no encryption section")
        text = Cipher(settings.encryption.secret.get_secret_value()).decrypt(text)
    if text.startswith(_COMPRESSED):
        text = zlib.decompress(b64decode(text.removeprefix(_COMPRESSED))).decode()
    body: Body = json.loads(text)
    return body


class _TakenError(Exception):
    """Another sender has just leased one of the messages."""


class _Outcome(NamedTuple):
    turn: Turn
    failures: dict[str, DeliveryError]
    cuts: list[str]


class OutboxSender:
    """Its cost grows in step with the messages that it sends, and hardly at all with those that go on waiting."""

    def __init__(self, job_id: str, targets: Sequence[Target], context: TargetContext, outbox: OutboxStore) -> None:
        self._job_id, self._targets, self._context, self._outbox = job_id, targets, context, outbox
        self._owner = new_owner()
        self._attempts = Attempts(context)
        self._sender = cache(self._find_sender)
        self._fresh: dict[str, Body] = {}
        self._deliveries: list[Delivery] = []
        self._has_storage_failed = False

    def flush(self, fresh: Sequence[tuple[Message, Body]], progress: Callable[[str], None]) -> list[Delivery]:
        """`fresh` are this run's own messages, whose bodies are whole here whatever the outbox holds."""
        self._fresh, self._deliveries = {message.id: body for message, body in fresh}, []
        try:
            messages: Sequence[Message] = self._outbox.ledger(self._job_id).messages
        except StorageError as error:
            _log.warning("The outbox cannot be read, so only this run's messages are sent. %s", error)
            messages = [message for message, _ in fresh]
        backlog = Backlog([turn for message in self._allowed(messages) for turn in self._turns(message)], self._fresh)
        most = math.ceil(len(backlog) / _MOST_BATCHES)
        while batch := backlog.take(most):
            self._send_batch(batch, backlog, progress)
        self._deliveries += (self._report(*each) for each in backlog.passed_over())
        return self._deliveries

    def _allowed(self, messages: Sequence[Message]) -> Iterator[Message]:
        skipped: Counter[str] = Counter()
        sort_of, allowed = cache(channel_of), self._context.settings.enablers.allow_notifications
        of_owners = {each.name: each.is_allowed for each in self._targets if each.selection.for_owner}
        for message in (each for each in messages if each.waiting):
            is_allowed = allowed if (sort := sort_of(message.target)) and sort.is_for_people else True
            is_allowed = of_owners.get(message.target, is_allowed)
            if is_allowed is None or message.is_moving:
                error = DeliveryError(NOT_ALLOWED if is_allowed is None else MOVING)
                self._deliveries += (self._report(message, each, error) for each in message.waiting)
            elif is_allowed:
                yield message
            else:
                skipped[message.target] += 1
        for target, count in skipped.items():
            _log.warning(
                "The outbox keeps %s of %s, since allowNotifications is off", counted(count, "message"), target
            )

    def _turns(self, message: Message) -> list[Turn]:
        sender = self._sender(message.target, message.waiting[0])
        if sender and sender.sends_to_all_at_once:
            return [Turn(message, message.waiting)]
        return [Turn(message, (recipient,)) for recipient in message.waiting]

    def _send_batch(self, batch: Sequence[Turn], backlog: Backlog, progress: Callable[[str], None]) -> None:
        """Under one lease and with one record, since each costs as much as the outbox is long."""
        leased, outcomes = self._lease(batch), list[_Outcome]()
        deadline = time.monotonic() + _BATCH_SECONDS
        try:
            for place, turn in enumerate(batch):
                if outcomes and time.monotonic() > deadline:
                    backlog.put_back(batch[place:])
                    break
                still_waiting = leased[turn.message.id].waiting if turn.message.id in leased else ()
                turn = Turn(turn.message, tuple(each for each in turn.recipients if each in still_waiting))
                if turn.recipients and not backlog.passes_over(turn):
                    progress(f"Sending {turn.message.target}")
                    outcomes.append(_Outcome(turn, backlog.holding_up(turn), []))
                    self._send(outcomes[-1], backlog.is_recent(turn.message))
                    backlog.note(turn, outcomes[-1].failures)
        finally:
            if leased:
                self._settle(leased.keys(), outcomes)
        for turn, failures, cuts in outcomes:
            self._deliveries += (self._report(turn.message, each, failures.get(each), cuts) for each in turn.recipients)

    def _send(self, outcome: _Outcome, is_recent: bool) -> None:
        """To the recipients who have no failure yet."""
        message, stopped = outcome.turn.message, DeliveryError("the sender was stopped")
        failures = {each: stopped for each in outcome.turn.recipients if each not in outcome.failures}
        try:
            if not (sender := self._sender(message.target, outcome.turn.recipients[0])):
                raise DeliveryError("the job no longer has this destination; restore it, or drop the message")
            if failures:
                body = self._fresh.get(message.id) or self._stored_body(message)
                self._attempts.send(
                    sender, QueuedMessage(message, body, cuts=outcome.cuts), failures, is_recent=is_recent
                )
        except (DeliveryError, StorageError) as error:
            failures = dict.fromkeys(failures, DeliveryError(str(error)))
        finally:
            outcome.failures.update(failures)

    def _lease(self, batch: Sequence[Turn]) -> dict[str, Message]:
        """By id, as they are now; without those that another sender has."""
        messages = {turn.message.id: turn.message for turn in batch}
        own = {key: message for key, message in messages.items() if key in self._fresh}  # better twice than never
        if self._has_storage_failed and not own:
            return {}

        def take(ledger: Ledger) -> Ledger:
            now = datetime.now(UTC)
            if any(self._is_awaited(each, now) for each in ledger.messages):
                raise _TakenError
            for held in ledger.messages:
                is_abandoned = held.lease_owner and has_died(held.lease_owner)
                ledger = ledger.leased(held.id, self._owner, now + _LEASE if is_abandoned else now, now + _LEASE)
            return ledger

        try:
            ledger = retried(
                lambda: self._outbox.change_ledger(self._job_id, lambda whole: whole.changing(messages, take)),
                lambda error: isinstance(error, _TakenError),
            )
        except StorageError as error:
            _log.warning("The outbox cannot be changed. %s", error)
            self._has_storage_failed = True
            return own
        return {each.id: each for each in ledger.messages if each.id in messages and each.lease_owner == self._owner}

    def _is_awaited(self, message: Message, now: datetime) -> bool:
        owner, until = message.lease_owner, message.lease_until
        return bool(
            owner and until and owner != self._owner and abs(until - now - _LEASE) < _AWAITED and not has_died(owner)
        )

    def _find_sender(self, target_name: str, recipient: str) -> Sender | None:
        sort = channel_of(target_name)
        if sort is None or not issubclass(sort, Sender):
            return None
        its_own_first = sorted(self._targets, key=lambda target: target.name != target_name)
        channels = [*(target.channel for target in its_own_first), sort.stand_in()]
        return next((each for each in channels if isinstance(each, sort) and each.reaches(recipient)), None)

    def _stored_body(self, message: Message) -> Body:
        text = self._outbox.message_body(self._job_id, message.id)
        if text is None:
            raise DeliveryError("the message was dropped")
        return _unsealed(text, self._context.settings)

    def _settle(self, leased: Collection[str], outcomes: Sequence[_Outcome]) -> None:
        def settle(ledger: Ledger) -> Ledger:
            for (message, recipients), failures, _ in outcomes:
                delivered = [each for each in recipients if each not in failures]
                dead = {each: str(error) for each, error in failures.items() if isinstance(error, RefusedError)}
                reason = next((str(error) for each, error in failures.items() if each not in dead), None)
                earlier = (ledger.message(message.id) or message).last_error
                ledger = ledger.settled(message.id, self._owner, delivered, dead, reason or earlier)
            return ledger.released(self._owner)

        try:
            self._outbox.change_ledger(self._job_id, lambda whole: whole.changing(leased, settle))
        except StorageError as error:
            for target in dict.fromkeys(each.turn.message.target for each in outcomes):
                _log.warning("An attempt to send %s is not recorded, so it may arrive twice. %s", target, error)

    def _report(
        self, message: Message, recipient: str, error: DeliveryError | None, cuts: Sequence[str] = ()
    ) -> Delivery:
        if error is None:
            return Delivery(message.target, recipient, None, False, message.reference_date, tuple(cuts))
        waits = not isinstance(error, RefusedError) and not isinstance(self._outbox, MemoryOutbox)
        return Delivery(message.target, recipient, str(error), waits, message.reference_date)
