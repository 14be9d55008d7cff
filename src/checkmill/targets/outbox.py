"""Send a job's waiting messages, oldest first."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Protocol

from checkmill.errors import StorageError
from checkmill.results import Delivery, compact_json, storable
from checkmill.settings import Settings
from checkmill.storage.encryption import Cipher
from checkmill.storage.ledger import Ledger, Message
from checkmill.storage.protocol import LedgerChange
from checkmill.targets.attempts import LONGEST_ATTEMPT_SECONDS, Attempts
from checkmill.targets.channels.base import (
    Body,
    DeliveryError,
    Draft,
    Parcel,
    PassingError,
    RefusedError,
    Sender,
    Surroundings,
)
from checkmill.targets.leases import has_died, new_owner
from checkmill.targets.target import Target, channel_of

_log = logging.getLogger(__name__)

_LEASE = timedelta(seconds=LONGEST_ATTEMPT_SECONDS + 120)
# Else a recovery could arrive before its failure. Not for ever, since a server may never take the earlier message.
_HOLDS_UP_LATER_ONES = timedelta(days=1)

NOT_ALLOWED = (
    "enablers.allowNotifications is not set; set it to true in the settings to send mail and chat messages, "
    "or to false to skip them"
)


class Keeper(Protocol):
    """The part of a store that keeps the outbox."""

    def ledger(self, job_id: str) -> Ledger: ...

    def change_ledger(self, job_id: str, change: LedgerChange) -> Ledger: ...

    def message_body(self, job_id: str, message_id: str) -> str | None: ...


class Unkept:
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
        return storable(compact_json(draft.without_rows))
    text, encryption = storable(compact_json(draft.body)), settings.encryption
    if draft.without_rows and encryption and encryption.encrypt_error_data:
        return Cipher(encryption.secret.get_secret_value()).encrypt(text)
    return text


def _unsealed(text: str, settings: Settings) -> Body:
    if not text.startswith("{"):
        if not settings.encryption:
            raise DeliveryError("the message is encrypted, and the settings have no encryption section")
        text = Cipher(settings.encryption.secret.get_secret_value()).decrypt(text)
    body: Body = json.loads(text)
    return body


class Courier:
    def __init__(self, job_id: str, targets: Sequence[Target], around: Surroundings, keeper: Keeper) -> None:
        self._job_id, self._targets, self._around, self._keeper = job_id, targets, around, keeper
        self._owner = new_owner()
        self._attempts = Attempts(around)
        self._held_up: dict[tuple[str, str], DeliveryError] = {}
        """By target and recipient: why an earlier message is still waiting."""

    def flush(self, fresh: Sequence[tuple[Message, Body]], progress: Callable[[str], None]) -> list[Delivery]:
        """`fresh` are this run's own messages, whose bodies are whole here whatever the outbox holds."""
        bodies, deliveries = {message.id: body for message, body in fresh}, []
        try:
            messages: Sequence[Message] = self._keeper.ledger(self._job_id).messages
        except StorageError as error:
            _log.warning("The outbox cannot be read, so only this run's messages are sent. %s", error)
            messages = [message for message, _ in fresh]
        for message in (each for each in messages if each.waiting):
            channel = channel_of(message.target)
            is_allowed = (
                self._around.settings.enablers.allow_notifications if channel and channel.is_for_people else True
            )
            if is_allowed is None:
                deliveries += [self._report(message, each, DeliveryError(NOT_ALLOWED)) for each in message.waiting]
            elif is_allowed:
                progress(f"Sending {message.target}")
                deliveries += self._deliver(message, bodies.get(message.id))
            else:
                _log.warning("A message of %s stays in the outbox, since allowNotifications is off", message.target)
        return deliveries

    def _deliver(self, message: Message, body: Body | None) -> list[Delivery]:
        deliveries: list[Delivery] = []
        tried: set[str] = set()
        # A lease for each round, so that every recipient is recorded as soon as they have it.
        while untried := self._lease(message, is_own=body is not None, tried=tried):
            sender = self._sender(message, untried[0])
            batch = untried if sender and sender.sends_to_all_at_once else untried[:1]
            held = {each: error for each in batch if (error := self._held_up.get((message.target, each)))}
            failures: dict[str, DeliveryError] = {
                each: DeliveryError("the sender was stopped") for each in batch if each not in held
            }
            cuts: list[str] = []
            try:
                if sender is None:
                    raise DeliveryError("the job no longer has this destination; restore it, or drop the message")
                if failures:
                    self._attempts.send(
                        sender, Parcel(message, body or self._stored_body(message), cuts=cuts), failures
                    )
            except (DeliveryError, StorageError) as error:
                failures = dict.fromkeys(failures, DeliveryError(str(error)))
            finally:
                failures |= held
                self._settle(message, batch, failures)
            if datetime.now(UTC) - message.created < _HOLDS_UP_LATER_ONES:
                passing = {each: error for each, error in failures.items() if isinstance(error, PassingError)}
                self._held_up |= {(message.target, each): error for each, error in passing.items()}
            tried.update(batch)
            deliveries += [self._report(message, recipient, failures.get(recipient), cuts) for recipient in batch]
            if tried.issuperset(untried):
                break
        return deliveries

    def _lease(self, message: Message, is_own: bool, tried: set[str]) -> list[str]:
        """The recipients to try next; none if another sender has the message."""

        def take(ledger: Ledger) -> Ledger:
            held, now = ledger.message(message.id), datetime.now(UTC)
            is_abandoned = held and held.lease_owner and has_died(held.lease_owner)
            return ledger.leased(message.id, self._owner, now + _LEASE if is_abandoned else now, now + _LEASE)

        try:
            current = self._keeper.change_ledger(self._job_id, take).message(message.id)
        except StorageError as error:
            _log.warning("The outbox cannot be changed. %s", error)
            # Better twice than never.
            current = replace(message, lease_owner=self._owner) if is_own else None
        if not current or current.lease_owner != self._owner:
            return []
        return [recipient for recipient in current.waiting if recipient not in tried]

    def _sender(self, message: Message, recipient: str) -> Sender | None:
        sort = channel_of(message.target)
        if sort is None or not issubclass(sort, Sender):
            return None
        its_own_first = sorted(self._targets, key=lambda target: target.name != message.target)
        channels = [*(target.channel for target in its_own_first), sort.stand_in()]
        return next((each for each in channels if isinstance(each, sort) and each.reaches(recipient)), None)

    def _stored_body(self, message: Message) -> Body:
        text = self._keeper.message_body(self._job_id, message.id)
        if text is None:
            raise DeliveryError("the message was dropped")
        return _unsealed(text, self._around.settings)

    def _settle(self, message: Message, batch: Sequence[str], failures: Mapping[str, DeliveryError]) -> None:
        delivered = [recipient for recipient in batch if recipient not in failures]
        dead = {recipient: str(error) for recipient, error in failures.items() if isinstance(error, RefusedError)}
        reason = next((str(error) for recipient, error in failures.items() if recipient not in dead), None)

        def settle(ledger: Ledger) -> Ledger:
            earlier = (ledger.message(message.id) or message).last_error
            return ledger.settled(message.id, self._owner, delivered, dead, reason or earlier)

        try:
            self._keeper.change_ledger(self._job_id, settle)
        except StorageError as error:
            _log.warning("An attempt to send %s is not recorded, so it may arrive twice. %s", message.target, error)

    def _report(
        self, message: Message, recipient: str, error: DeliveryError | None, cuts: Sequence[str] = ()
    ) -> Delivery:
        if error is None:
            return Delivery(message.target, recipient, None, False, message.reference_date, tuple(cuts))
        waits = not isinstance(error, RefusedError) and not isinstance(self._keeper, Unkept)
        return Delivery(message.target, recipient, str(error), waits, message.reference_date)
