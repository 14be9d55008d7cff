"""A client that only reads: it joins no group, commits no offset and creates no topic."""

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from tenacity import RetryError, Retrying, TryAgain, retry_if_exception_type, stop_after_delay

from checkmill.errors import DataError, missing_extra
from checkmill.sources.kafka.connection import KafkaConnection, client_settings
from checkmill.sources.kafka.positions import Partition

try:
    from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

    from checkmill.sources.kafka.creation import create_client
except ImportError as missing:
    raise DataError(missing_extra("reading Kafka", "kafka")) from missing

MESSAGES = pa.schema(
    {
        "key": pa.large_binary(),
        "value": pa.large_binary(),
        "timestamp": pa.timestamp("ms", "UTC"),
        "topic": pa.string(),
        "partition": pa.int32(),
        "offset": pa.int64(),
    }
)
_MOST_MESSAGES = 20_000
_MOST_MS = 9 * 10**15
"""The engine would fail on a timestamp much beyond this, as from a producer that gives nanoseconds."""
_TIMEOUTS = ("default.api.timeout.ms", "kafkaConsumer.pollTimeoutMs")
_DEFAULT_TIMEOUT_MS = "30000"
_DEFAULTS = {"client.id": "checkmill", "check.crcs": "true", "fetch.queue.backoff.ms": "10"}
_FIXED = {
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "allow.auto.create.topics": "false",
    "auto.offset.reset": "error",
    "enable.partition.eof": "true",
}
_RENAMED = {"fetch.max.wait.ms": "fetch.wait.max.ms"}
_FOR_THE_USER_TO_MEND = ("AUTHENTICATION", "AUTHORIZATION", "_SSL")

_T = TypeVar("_T")


class SilenceError(DataError):
    """The cluster did not answer, so waiting may help."""


class Client:
    """Each wait is short, so that Ctrl-C is noticed. Every failure is a `DataError`."""

    def __init__(
        self, connection: KafkaConnection, options: Sequence[str], skips_lost: bool, notify: Callable[[str], None]
    ) -> None:
        """With `skips_lost`, reading goes on when messages were deleted before their turn."""
        given = client_settings((*connection.parameters, *options))
        given = {_RENAMED.get(name, name): value for name, value in given.items()}
        given["group.id"] = given.get("group.id") or "checkmill"  # with an empty one, the client aborts the process
        timeout = [_DEFAULT_TIMEOUT_MS, *(given.pop(name) for name in _TIMEOUTS if name in given)][-1]
        if not re.fullmatch("[1-9][0-9]{0,8}", timeout):
            raise DataError(f"{' or '.join(_TIMEOUTS)} must be a number of milliseconds")
        self.timeout_seconds, self._name = int(timeout) / 1000, f"Kafka at {', '.join(connection.servers)}"
        self._skips_lost, self._notify = skips_lost, notify
        for name in [name for name, value in _FIXED.items() if given.get(name, value).lower() != value]:
            notify(f"the Kafka setting {name} is ignored: the source's own keys say what is read, and nothing is kept")
        self._troubles: dict[int, Any] = {}
        settings = _DEFAULTS | {"bootstrap.servers": ",".join(connection.servers)} | given | _FIXED
        self._consumer = self._connect(settings, given)

    def topics(self) -> dict[str, list[int]]:
        """The partitions of each. Asking for one topic by name could make the broker create it."""
        listed = self._patiently(lambda seconds: self._consumer.list_topics(timeout=seconds))
        return {name: sorted(topic.partitions) for name, topic in listed.topics.items()}

    def span(self, partition: Partition) -> tuple[int, int]:
        """Its first offset, and the one after its last."""
        asked = TopicPartition(*partition)
        low, high = self._patiently(lambda seconds: self._consumer.get_watermark_offsets(asked, timeout=seconds))
        return low, high

    def start(self, offsets: Mapping[Partition, int]) -> None:
        """Read these partitions too."""
        self._consumer.incremental_assign([TopicPartition(*each, offset) for each, offset in offsets.items()])

    def stop(self, partitions: Iterable[Partition]) -> None:
        self._consumer.incremental_unassign([TopicPartition(*each) for each in partitions])

    def poll(self, seconds: float = 0.1) -> tuple[pa.RecordBatch, dict[Partition, int]]:
        """A batch of `MESSAGES`, and the partitions whose end was met, each with the offset of that end."""
        try:
            messages: list[Any] = self._consumer.consume(_MOST_MESSAGES, seconds)
        except KafkaException as error:
            raise self._refusal(error.args[0]) from None
        ends = {}
        if any(map(Message.error, messages)):
            for event in filter(Message.error, messages):
                partition, code = Partition(event.topic(), event.partition()), event.error().code()
                if code == KafkaError._PARTITION_EOF:
                    ends[partition] = event.offset()
                elif code == KafkaError._AUTO_OFFSET_RESET:
                    self._skip_lost(partition, event.offset())
                elif code == KafkaError.TOPIC_AUTHORIZATION_FAILED and event.topic():
                    raise DataError(
                        f"{self._name} refused: this login has no right to READ the topic '{event.topic()}'"
                    )
                # The client must name a group, and looks for its coordinator. Reading needs neither.
                elif code != KafkaError.GROUP_AUTHORIZATION_FAILED:
                    raise self._refusal(event.error())
            messages = [each for each in messages if not each.error()]
        self._raise_what_waiting_cannot_mend()
        return _as_batch(messages), ends

    def silence(self) -> SilenceError:
        """A timeout says little, so the client's own trouble is named where there is one."""
        causes = [each.str() for code, each in self._troubles.items() if code != KafkaError._ALL_BROKERS_DOWN]
        cause = f": {causes[-1]}" if causes else ""
        return SilenceError(f"{self._name} did not answer within {self.timeout_seconds:g} seconds{cause}")

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()

    def _connect(self, settings: dict[str, str], given: Iterable[str]) -> Any:
        hooks: dict[str, Any] = {"error_cb": lambda each: self._troubles.update({each.code(): each})}
        try:
            return create_client(
                Consumer,
                settings | hooks,
                given,
                lambda name: self._notify(f"the option {name} has no effect, since the Kafka client does not know it"),
            )
        except ValueError as error:
            raise DataError(str(error)) from None

    def _skip_lost(self, partition: Partition, offset: int) -> None:
        low, high = self.span(partition)
        resumed = min(max(offset, low), high)
        loss = f"the messages of {partition} from offset {offset} were deleted before they were read"
        if not self._skips_lost:
            raise DataError(f"{loss}; to read what there is, set the option failOnDataLoss=false")
        self._notify(f"{loss}; reading goes on at {resumed}")
        self.stop([partition])
        self.start({partition: resumed})

    def _patiently(self, ask: Callable[[float], _T | None]) -> _T:
        longest = min(self.timeout_seconds, max(2, self.timeout_seconds / 10))
        stop, retry = stop_after_delay(self.timeout_seconds), retry_if_exception_type(KafkaException)
        with suppress(RetryError):
            for attempt in Retrying(stop=stop, retry=retry, after=lambda _: self._hear_troubles()):
                with attempt:
                    if (answer := ask(min(attempt.retry_state.attempt_number / 2, longest))) is None:
                        raise TryAgain
                    return answer
        raise self.silence()

    def _hear_troubles(self) -> None:
        """The client reports them only when polled, which would take messages if any partition is being read."""
        if self._consumer.assignment():
            time.sleep(0.1)
        else:
            self.poll()

    def _raise_what_waiting_cannot_mend(self) -> None:
        for trouble in self._troubles.values():
            if trouble.fatal() or any(word in trouble.name() for word in _FOR_THE_USER_TO_MEND):
                raise self._refusal(trouble)

    def _refusal(self, error: Any) -> DataError:
        return DataError(f"{self._name} refused: {error.str()}")


def _as_batch(messages: Sequence[Any]) -> pa.RecordBatch:
    """No Python code runs for each message. Each column has the name of its getter."""
    arrays = []
    for name, kind in zip(MESSAGES.names, MESSAGES.types, strict=True):
        values = map(getattr(Message, name), messages)
        if name == "timestamp":
            times = np.fromiter(map(itemgetter(1), values), np.int64, len(messages))
            arrays.append(pa.array(times, kind, mask=(times == -1) | (times > _MOST_MS) | (times < -_MOST_MS)))
        else:
            arrays.append(pa.array(list(values), kind))
    return pa.RecordBatch.from_arrays(arrays, schema=MESSAGES)
