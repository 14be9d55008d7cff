"""Try one send, within a time limit, and again while its faults look passing.

With `tenacity` this is longer: each attempt has its own recipients, and a server's messages share one allowance.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from checkmill.background import ends_within, started
from checkmill.compute.tracebacks import log_failure, safe_message
from checkmill.targets.channels import base
from checkmill.targets.channels.base import (
    DeliveryError,
    PassingError,
    QueuedMessage,
    RecipientError,
    Sender,
    TargetContext,
    UnreachableError,
)

_log = logging.getLogger(__name__)

RETRY_SECONDS = 20.0
_FIRST_PAUSE_SECONDS = 0.5
_SLOWEST_BYTES_PER_SECOND = 100_000
LONGEST_ATTEMPT_SECONDS = 480


@dataclass
class _Allowance:
    """What is left of one server's retries in this run."""

    seconds: float = field(default_factory=lambda: RETRY_SECONDS)
    given_up: DeliveryError | None = None
    was_for_an_old_message: bool = False
    """Whether it was given up for not answering an old message, which may be one that it never answers."""
    given_up_on: dict[str, RecipientError] = field(default_factory=dict)
    """By recipient."""


class Attempts:
    def __init__(self, context: TargetContext) -> None:
        self._context = context
        self._allowances: dict[str, _Allowance] = defaultdict(_Allowance)

    def send(
        self, sender: Sender, queued: QueuedMessage, failures: dict[str, DeliveryError], *, is_recent: bool
    ) -> None:
        """Try the recipients in `failures`, leaving there only those who did not get it."""
        recipients, pause = list(failures), _FIRST_PAUSE_SECONDS
        allowance = self._allowances[sender.server(recipients[0])]
        if allowance.was_for_an_old_message and is_recent:
            allowance.given_up, allowance.was_for_an_old_message = None, False
        if allowance.given_up:
            failures.update(dict.fromkeys(recipients, allowance.given_up))
            return
        failures.update({each: allowance.given_up_on[each] for each in recipients if each in allowance.given_up_on})
        recipients = [each for each in recipients if each not in allowance.given_up_on]
        while recipients:
            began = time.monotonic()
            errors = self._attempt(sender, queued, recipients)
            for recipient in recipients:
                del failures[recipient]
            failures.update(errors)
            allowance.given_up_on |= {
                each: error for each, error in errors.items() if isinstance(error, RecipientError)
            }
            passing = {
                recipient: error
                for recipient, error in errors.items()
                if isinstance(error, PassingError) and recipient not in allowance.given_up_on
            }
            if not passing:
                return
            recipients, worst = list(passing), max(passing.values(), key=lambda error: error.retry_after)
            spent, pause = time.monotonic() - began, max(pause, worst.retry_after)
            allowance.seconds -= spent
            if pause + spent > allowance.seconds:  # the next attempt is likely to take as long
                # After a fault that may lie in this one message, the others still get an attempt each.
                allowance.given_up = worst if isinstance(worst, UnreachableError) or worst.retry_after > 0 else None
                allowance.was_for_an_old_message = isinstance(worst, UnreachableError) and not is_recent
                return
            _log.info("%s: %s; trying again in %.1f s", queued.message.target, worst, pause)
            time.sleep(pause)
            allowance.seconds -= pause
            pause *= 2

    def _attempt(self, sender: Sender, queued: QueuedMessage, recipients: Sequence[str]) -> Mapping[str, DeliveryError]:
        """In a thread that can be left behind: a server that drips its answer never trips a socket's timeout."""
        limit = min(
            3 * base.TIMEOUT_SECONDS + len(str(queued.body)) / _SLOWEST_BYTES_PER_SECOND, LONGEST_ATTEMPT_SECONDS
        )
        outcome = started(lambda: sender.send(queued, recipients, self._context))
        try:
            if not ends_within(outcome, limit):
                raise UnreachableError(f"the server did not finish within {limit:.0f} seconds")
            return outcome.result()
        except DeliveryError as error:
            return dict.fromkeys(recipients, error)
        except Exception as error:  # a target that fails never stops another
            log_failure(_log, f"Sending {queued.message.target}", error)
            return dict.fromkeys(recipients, DeliveryError(safe_message(error)))
