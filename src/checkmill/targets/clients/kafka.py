"""Produce messages, and wait until all replicas have them."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from checkmill.sources.kafka.creation import create_client
from checkmill.targets.channels import base
from checkmill.targets.channels.base import DeliveryError, RefusedError, UnreachableError
from checkmill.targets.channels.kafka import Value, encoded, keyed
from checkmill.wording import counted

_log = logging.getLogger(__name__)

# A message's time runs from when it is queued, so the queue is kept short.
_MOST_MESSAGES_IN_FLIGHT, _MOST_BYTES_IN_FLIGHT = 5000, 5_000_000
_FOR_THE_USER_TO_MEND = ("AUTHENTICATION", "AUTHORIZATION", "_SSL", "UNKNOWN_TOPIC")


def produce(settings: Mapping[str, str], topic: str, messages: Iterable[tuple[str, Value]], progress: set[str]) -> None:
    """`progress` has the keys that are already delivered, and gains the new ones."""
    troubles: list[Any] = []
    producer = _producer(settings, troubles, progress)
    queue, too_large = deque(messages), 0
    try:
        while queue:
            for key, value, error in _send_some(producer, topic, queue, progress):
                if error.code() != KafkaError.MSG_SIZE_TOO_LARGE:
                    raise _failure(error, troubles)
                if isinstance(value, Mapping) or len(value) == 1:
                    too_large += 1
                else:
                    halves = value[: len(value) // 2], value[len(value) // 2 :]
                    queue.extend(keyed(key.partition("@")[0], half[0], half) for half in halves)
    finally:
        producer.purge()
        producer.poll(0)
    if too_large:
        raise RefusedError(f"Kafka took all but {counted(too_large, 'record')}, too large for one message")


def _send_some(
    producer: Producer, topic: str, queue: deque[tuple[str, Value]], progress: set[str]
) -> list[tuple[str, Value, Any]]:
    """The messages that failed, each with its error."""
    failed = []

    def report(key: str, value: Value, error: Any, _: object = None) -> None:
        if error:
            failed.append((key, value, error))
        else:
            progress.add(key)

    count = size = 0
    while queue and count < _MOST_MESSAGES_IN_FLIGHT and size < _MOST_BYTES_IN_FLIGHT:
        key, value = queue.popleft()
        if key in progress:
            continue
        content = encoded(value)
        count, size = count + 1, size + len(content)
        try:
            producer.produce(topic, content, key.encode(), on_delivery=partial(report, key, value))
        except KafkaException as refusal:
            report(key, value, refusal.args[0])
        except BufferError:
            queue.appendleft((key, value))
            break
    deadline = time.monotonic() + 2 * base.TIMEOUT_SECONDS
    while producer.flush(0.2):  # in short turns, so that Ctrl-C is noticed
        if time.monotonic() > deadline:
            raise UnreachableError("Kafka did not acknowledge the messages in time")
    return failed


def _producer(settings: Mapping[str, str], troubles: list[Any], progress: set[str]) -> Producer:
    given = {name: value for name, value in settings.items() if f"ignored {name}" not in progress}
    for name in ("acks", "request.required.acks"):
        if given.pop(name, "all") not in ("all", "-1"):
            _log.warning(
                "The Kafka option %s is ignored: a message counts as delivered once all replicas have it", name
            )
    defaults = {"enable.idempotence": True, "message.timeout.ms": int(base.TIMEOUT_SECONDS * 1000)}

    def ignore(name: str) -> None:
        _log.warning("The Kafka option %s is unknown, and is ignored", name)
        progress.add(f"ignored {name}")

    try:
        return create_client(Producer, {**defaults, **given, "acks": "all", "error_cb": troubles.append}, given, ignore)
    except ValueError as error:
        raise DeliveryError(str(error)) from None


def _failure(error: Any, troubles: list[Any]) -> DeliveryError:
    """A timeout says little, so the client's own trouble is named where there is one."""
    causes = [error, *(each for each in troubles if each.code() != KafkaError._ALL_BROKERS_DOWN)]
    for cause in causes:
        if any(word in cause.name() for word in _FOR_THE_USER_TO_MEND):
            return DeliveryError(f"Kafka refused: {cause.str()}")
    return UnreachableError(f"Kafka cannot be reached: {causes[-1].str()}")
