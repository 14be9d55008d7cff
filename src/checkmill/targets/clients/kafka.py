"""Produce messages, and wait until all replicas have them."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer

from checkmill.sources.kafka.creation import create_client
from checkmill.targets.channels import base
from checkmill.targets.channels.base import (
    DeliveryError,
    PassingError,
    RecipientError,
    RefusedError,
    UnreachableError,
)
from checkmill.targets.channels.kafka import Value, encoded, keyed
from checkmill.wording import counted

_log = logging.getLogger(__name__)

# A message's time runs from when it is queued, so the queue is kept short.
_MOST_MESSAGES_IN_FLIGHT, _MOST_BYTES_IN_FLIGHT = 5000, 5_000_000
_RETRIES = 7
"""They take about five seconds. If the message's time ran out first, the broker's reason would be lost."""
_IDEMPOTENCE = "enable.idempotence"
_LINGER = ("linger.ms", "queue.buffering.max.ms")
"""Messages are flushed at once, so these have no effect but to clash with the time limit."""
_OF_SOURCES = ("auto.offset.reset",)
"""A connection may serve a source too, and the client refuses some of Java's values even where they mean nothing."""
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_OWN_LIMIT, _LIMIT_OF_THE_TOPIC = "the option max.request.size", "the topic's max.message.bytes"
_FOR_THE_USER_TO_MEND = ("AUTHENTICATION", "AUTHORIZATION", "_SSL")
_NO_TOPIC = "there is no topic '{}'; create it"
_FEW_REPLICAS = "the topic '{}' has fewer in-sync replicas than its min.insync.replicas"
_OF_THE_TOPIC = {
    KafkaError.UNKNOWN_TOPIC_OR_PART: _NO_TOPIC,
    KafkaError._UNKNOWN_TOPIC: _NO_TOPIC,
    KafkaError.NOT_ENOUGH_REPLICAS: _FEW_REPLICAS,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND: _FEW_REPLICAS,
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "this login has no right to WRITE to the topic '{}'",
}


class _NoIdempotenceError(RecipientError):
    """The cluster does not let this login write idempotently."""


class _Failure(NamedTuple):
    key: str
    value: Value
    size: int
    error: Any
    is_unsent: bool = False
    """The client itself refused it."""


def produce(settings: Mapping[str, str], topic: str, messages: Iterable[tuple[str, Value]], progress: set[str]) -> None:
    """`progress` has the keys that are already delivered, and gains the new ones."""
    given, messages = _usable(settings), list(messages)
    try:
        with closing(_Sending(given, topic, progress)) as sending:
            sending.send(messages)
    except _NoIdempotenceError:
        if _IDEMPOTENCE in given:
            raise
        with closing(_Sending({**given, _IDEMPOTENCE: "false"}, topic, progress)) as sending:
            sending.send(messages)


def _usable(settings: Mapping[str, str]) -> dict[str, str]:
    given = {name: value for name, value in settings.items() if name not in (*_LINGER, *_OF_SOURCES)}
    for name in ("acks", "request.required.acks"):
        if given.pop(name, "all") not in ("all", "-1"):
            _log.warning(
                "The Kafka option %s is ignored: a message counts as delivered once all replicas have it", name
            )
    if given.pop("transactional.id", None):
        _log.warning("The Kafka option transactional.id is ignored: messages are not sent in transactions")
    return given


class _Sending:
    def __init__(self, given: Mapping[str, str], topic: str, progress: set[str]) -> None:
        self._topic, self._progress = topic, progress
        self._troubles: list[Any] = []
        try:
            try:
                self._producer = self._connect(given, is_idempotent=True)
            except ValueError:  # settings such as retries=0 rule it out
                self._producer = self._connect(given, is_idempotent=False)
        except ValueError as error:
            raise DeliveryError(str(error)) from None

    def send(self, messages: Iterable[tuple[str, Value]]) -> None:
        """A broker's size limit is on a batch, so only a message that is refused alone is too large."""
        queue, most_bytes, too_large = deque(messages), _MOST_BYTES_IN_FLIGHT, list[_Failure]()
        while queue:
            failed = self._send_some(queue, most_bytes)
            if other := next((each for each in failed if each.error.code() not in _TOO_LARGE), None):
                raise self._explained(other.error)
            if len(failed) > 1:
                most_bytes = sum(each.size for each in failed) // 2
                queue.extendleft((each.key, each.value) for each in reversed(failed))
            elif failed:
                key, value = failed[0].key, failed[0].value
                if isinstance(value, Mapping) or len(value) == 1:
                    too_large += failed
                else:
                    halves = value[len(value) // 2 :], value[: len(value) // 2]
                    queue.extendleft(keyed(key.partition("@")[0], half[0], half) for half in halves)
        if too_large:
            limits = {_OWN_LIMIT if each.is_unsent else _LIMIT_OF_THE_TOPIC for each in too_large}
            raise RefusedError(
                f"Kafka took all but {counted(len(too_large), 'record')}, too large for one message; "
                f"raise {' and '.join(sorted(limits))}"
            )

    def close(self) -> None:
        with suppress(KafkaException, SystemError):
            self._producer.purge()
            self._producer.poll(0)

    def _connect(self, given: Mapping[str, str], *, is_idempotent: bool) -> Producer:
        timeout = int(base.TIMEOUT_SECONDS * 1000)
        defaults = {
            _IDEMPOTENCE: is_idempotent,
            "retries": _RETRIES,
            "message.timeout.ms": timeout,
            "topic.metadata.propagation.max.ms": timeout // 2,  # a broker may be creating the topic
        }
        fixed = {"acks": "all", "delivery.report.only.error": False, "error_cb": self._troubles.append}
        return create_client(Producer, {**defaults, **given, **fixed}, given, self._ignore)

    def _ignore(self, name: str) -> None:
        if f"ignored {name}" not in self._progress:
            _log.warning("The Kafka option %s is unknown, and is ignored", name)
            self._progress.add(f"ignored {name}")

    def _send_some(self, queue: deque[tuple[str, Value]], most_bytes: int) -> list[_Failure]:
        """One message, and as many more as fit in `most_bytes`."""
        failed: list[_Failure] = []

        def report(key: str, value: Value, size: int, error: Any, _: object) -> None:
            if error:
                failed.append(_Failure(key, value, size, error))
            else:
                self._progress.add(key)

        count = total = 0
        while queue and count < _MOST_MESSAGES_IN_FLIGHT:
            key, value = queue[0]
            if key not in self._progress:
                content = encoded(value)
                size = len(key) + len(content)
                if count and total + size > most_bytes:
                    break
                count, total = count + 1, total + size
                try:
                    self._producer.produce(
                        self._topic, content, key.encode(), on_delivery=partial(report, key, value, size)
                    )
                except KafkaException as refusal:
                    failed.append(_Failure(key, value, size, refusal.args[0], is_unsent=True))
                except BufferError:
                    if count > 1:
                        break
                    raise DeliveryError("a message does not fit in queue.buffering.max.kbytes; raise that") from None
            queue.popleft()
        self._flush()
        return failed

    def _flush(self) -> None:
        deadline = time.monotonic() + 2 * base.TIMEOUT_SECONDS
        try:
            while self._producer.flush(0.2):  # in short turns, so that Ctrl-C is noticed
                if time.monotonic() > deadline:
                    raise self._explained(KafkaError(KafkaError._MSG_TIMED_OUT))
        except (KafkaException, SystemError) as raised:
            # The client raises a fatal error even while it calls back, which Python turns into a SystemError.
            fatal = raised.__cause__ if isinstance(raised, SystemError) else raised
            if not isinstance(fatal, KafkaException):
                raise
            raise self._explained(fatal.args[0]) from None

    def _explained(self, error: Any) -> DeliveryError:
        if error.code() == KafkaError.CLUSTER_AUTHORIZATION_FAILED:
            return _NoIdempotenceError(
                f"Kafka refused: this login lacks IDEMPOTENT_WRITE on the cluster; grant it, or remove {_IDEMPOTENCE}"
            )
        if error.code() in _OF_THE_TOPIC:
            return RecipientError(f"Kafka refused: {_OF_THE_TOPIC[error.code()].format(self._topic)}")
        # A timeout says little, so the client's own trouble is named where there is one.
        causes = [error, *(each for each in self._troubles if each.code() != KafkaError._ALL_BROKERS_DOWN)]
        for cause in causes:
            if any(word in cause.name() for word in _FOR_THE_USER_TO_MEND):
                return RecipientError(f"Kafka refused: {cause.str()}")
        if error.code() > 0 or error.fatal():  # the client's own codes are negative
            return PassingError(f"Kafka did not take a message for the topic '{self._topic}': {error.str()}")
        if self._is_answering():
            return RecipientError(f"Kafka answers, but the topic '{self._topic}' takes no messages: {causes[-1].str()}")
        return UnreachableError(f"Kafka cannot be reached: {causes[-1].str()}")

    def _is_answering(self) -> bool:
        if any(each.code() == KafkaError._ALL_BROKERS_DOWN for each in self._troubles):
            return False
        try:
            self._producer.list_topics(self._topic, timeout=base.TIMEOUT_SECONDS / 5)
        except KafkaException:
            return False
        return True
