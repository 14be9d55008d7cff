"""The two sorts of channel: one that writes at once, and one whose messages go through the outbox."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar

from checkmill.entries.output import FileOutput
from checkmill.entries.sources import Connection
from checkmill.errors import CheckmillError, missing_extra
from checkmill.frozen import frozen
from checkmill.model import Model
from checkmill.settings import Settings
from checkmill.storage.ledger import Message

if TYPE_CHECKING:
    from checkmill.targets.payloads import Payload

TIMEOUT_SECONDS = 10.0

Body = dict[str, Any]
"""A message as the outbox keeps it: JSON, with no credentials."""


class DeliveryError(CheckmillError):
    """The message waits for the next run, as after a failed login. It is not tried again in this one."""


class PassingError(DeliveryError):
    """Worth trying again soon."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class UnreachableError(PassingError):
    """It says nothing of the message, so the destination's other messages would fare no better."""


class RecipientError(PassingError):
    """The recipient takes nothing for now. Its other messages wait too, but not those of the server's others."""


class RefusedError(DeliveryError):
    """For good."""


@frozen
class TargetContext:
    settings: Settings
    connections: Mapping[str, Connection]


@frozen
class Draft:
    body: Body
    without_rows: Body | None = None
    """If the body holds error rows: the same message without them."""


@frozen
class QueuedMessage:
    message: Message
    body: Body
    progress: set[str] = field(default_factory=set)
    """Where a channel notes the parts that have arrived, so that a retry leaves them out."""
    cuts: list[str] = field(default_factory=list)
    """Where a channel says which rows the message went without."""


class Channel(Model):
    sections: ClassVar[tuple[str, ...]]
    """Those of `targets` in which it may stand."""
    is_for_people: ClassVar[bool] = False

    def faults(self, context: TargetContext) -> Iterator[tuple[str, str]]:
        """What keeps it from being used, each with the key at fault, or with none."""
        yield from ()


class Writer(Channel):
    sections = ("results", "errorCollection")

    def destination(self) -> str:
        raise NotImplementedError

    def folder(self, job_id: str, kind: str, *dates: str) -> FileOutput | None:
        """Where a run's payload of this kind goes, if it becomes files."""
        return None

    def write(self, payload: "Payload", context: TargetContext) -> None:
        """Raises a `CheckmillError`."""
        raise NotImplementedError


class Sender(Channel):
    sends_to_all_at_once: ClassVar[bool] = False

    @classmethod
    def stand_in(cls) -> "Sender | None":
        """A sender for the messages of a target that the job no longer has, if the settings are enough for one."""
        return None

    def addressees(self) -> Sequence[str]:
        """As the outbox names them, so without secrets."""
        raise NotImplementedError

    def reaches(self, recipient: str) -> bool:
        return recipient in self.addressees()

    def server(self, recipient: str) -> str:
        """Recipients on one server share an allowance of retries."""
        return recipient

    def draft(self, payload: "Payload", context: TargetContext) -> Draft | None:
        raise NotImplementedError

    def send(
        self, queued: QueuedMessage, recipients: Sequence[str], context: TargetContext
    ) -> Mapping[str, DeliveryError]:
        """The recipients who did not get it. Raising a `DeliveryError` says that none did."""
        raise NotImplementedError


def url_name(url: str) -> str:
    """Webhook URLs are secrets, so the outbox knows them by this."""
    return f"url:{hashlib.sha256(url.encode()).hexdigest()[:16]}"


def lacking(module: str, feature: str, extra: str) -> Iterator[tuple[str, str]]:
    if not find_spec(module):
        yield "", missing_extra(feature, extra)
