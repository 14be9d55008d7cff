"""librdkafka's mock cluster, which has the real protocol, or the real broker that `CHECKMILL_TEST_KAFKA` names."""

import json
import logging
import os
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

_QUIET = {"logger": logging.getLogger("tests.kafka")}
REAL = "CHECKMILL_TEST_KAFKA"


def variable(name):
    return os.environ.get(name) or pytest.skip(f"{name} is not set")


@contextmanager
def any_cluster():
    """The real broker if there is one."""
    if os.environ.get(REAL):
        with closing(RealCluster()) as cluster:
            yield cluster
    else:
        yield Cluster()


class Cluster:
    is_real = False

    def __init__(self):
        self._holder = Producer({"test.mock.num.brokers": 3, **_QUIET})
        self.servers = [f"{each.host}:{each.port}" for each in self._holder.list_topics(timeout=60).brokers.values()]

    def create(self, *topics):
        """The mock creates a topic on first use, with four partitions."""

    def expire(self, topic, offset):
        """Delete what partition 0 has before `offset`. The mock does it alone, when it has more than 5 MB."""

    def write(self, topic, messages, partition=0):
        """Each message is a value, or a key and a value."""
        self.create(topic)
        for message in messages:
            key, value = message if isinstance(message, tuple) else (None, message)
            self._holder.produce(topic, value, key, partition=partition)
        assert self._holder.flush(60) == 0

    def write_in_transaction(self, topic, value):
        self.create(topic)
        producer = Producer({"bootstrap.servers": ",".join(self.servers), "transactional.id": topic, **_QUIET})
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        producer.commit_transaction(60)

    def topics(self):
        return {each for each in self._holder.list_topics(timeout=60).topics if not each.startswith("__")}

    def committed(self, group, topic):
        consumer = Consumer({"bootstrap.servers": ",".join(self.servers), "group.id": group, **_QUIET})
        try:
            found = consumer.committed([TopicPartition(topic, number) for number in range(4)], timeout=60)
            return [each.offset for each in found if each.offset >= 0]
        finally:
            consumer.close()

    def read(self, topic):
        """Every message, as its key and its bytes, through a consumer of its own."""
        consumer = Consumer({"bootstrap.servers": ",".join(self.servers), "group.id": "test", **_QUIET})
        try:
            numbers = self._holder.list_topics(topic, timeout=60).topics[topic].partitions
            partitions = [TopicPartition(topic, number, 0) for number in numbers]
            total = sum(consumer.get_watermark_offsets(partition, timeout=60)[1] for partition in partitions)
            consumer.assign(partitions)
            messages = consumer.consume(total, timeout=60) if total else []
            assert [message.error() for message in messages] == [None] * total
            return [(message.key().decode(), message.value()) for message in messages]
        finally:
            consumer.close()

    def values(self, topic):
        return [json.loads(value) for _, value in self.read(topic)]


class RealCluster(Cluster):
    """It deletes the topics and the rights that it made, and no others."""

    is_real = True

    def __init__(self):
        self.servers = variable(REAL).split(",")
        self._settings = {"bootstrap.servers": ",".join(self.servers), **_QUIET}
        self._holder, self._admin = self._producer(), AdminClient(self._settings)
        self._made, self._rights = set(), []

    def create(self, *topics, partitions=4, config=None):
        if new := set(topics) - self._made:
            config = {"retention.ms": "-1", **(config or {})}  # the tests' timestamps are old
            assert not new & self.topics(), "the broker already has a topic of this name"
            for each in new:
                _until(partial(self._is_created, NewTopic(each, partitions, 1, config=config)))
            _until(lambda: all(self._is_led(each) for each in new))

    def expire(self, topic, offset):
        _done(self._admin.delete_records([TopicPartition(topic, 0, offset)]))

    def delete(self, *topics):
        _done(self._admin.delete_topics(list(topics), operation_timeout=60))
        self._made -= set(topics)
        _until(lambda: not self.topics() & set(topics))
        self._holder = self._producer()

    def login(self, topic, *operations):
        """A connection with SASL over TLS, whose user has only these rights on the topic."""
        credentials, _, server = variable(f"{REAL}_SASL").rpartition("@")
        user, _, password = credentials.partition(":")
        for each in operations:
            where = ResourceType.TOPIC, topic, ResourcePatternType.LITERAL
            self._rights.append((*where, f"User:{user}", "*", AclOperation[each], AclPermissionType.ALLOW))
            _done(self._admin.create_acls([AclBinding(*self._rights[-1])]))
        module = "org.apache.kafka.common.security.plain.PlainLoginModule"
        parameters = [
            "security.protocol=SASL_SSL",
            "sasl.mechanism=PLAIN",
            f'sasl.jaas.config={module} required username="{user}" password="{password}";',
            f"ssl.truststore.location={Path(variable(f'{REAL}_CERTS'), 'ca.pem')}",
        ]
        return {"id": "broker", "servers": [server], "parameters": parameters}

    def close(self):
        for each in self._rights:
            _done(self._admin.delete_acls([AclBindingFilter(*each)]))
        if self._made:
            self.delete(*self._made)

    def _producer(self):
        """A new topic's first answers may be refusals, and order must hold."""
        return Producer({**self._settings, "enable.idempotence": True})

    def _is_created(self, topic):
        """A name stays taken for a moment after its topic is deleted."""
        error = self._admin.create_topics([topic])[topic.topic].exception(60)
        if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise error
        if not error:
            self._made.add(topic.topic)
        return not error

    def _is_led(self, topic):
        found = self._admin.list_topics(timeout=60).topics.get(topic)
        return found and found.partitions and all(each.leader >= 0 for each in found.partitions.values())


def _done(futures):
    for each in futures.values():
        each.result(60)


def _until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class FakeCluster:
    """For a target, what the mock lacks: topics' limits and a login's rights, answered as Kafka 2.3 answers them."""

    servers = ("127.0.0.1:1",)

    def __init__(self):
        self.configs, self.messages, self.writable, self.connections = {}, {}, None, 0

    def create(self, *topics, partitions=4, config=None):
        """Every topic has one partition and one replica."""
        for each in topics:
            self.configs[each], self.messages[each] = config or {}, []

    def login(self, topic, *operations):
        self.writable = {topic} if "WRITE" in operations else set()
        return {"id": "broker", "servers": self.servers, "parameters": []}

    def values(self, topic):
        return [json.loads(each) for each in self.messages[topic]]

    def producer(self, settings):
        Producer({name: value for name, value in settings.items() if name != "bootstrap.servers"})  # it checks them
        self.connections += 1
        return _FakeProducer(self, settings)


class _FakeProducer:
    def __init__(self, cluster, settings):
        self._cluster, self._settings, self._queue = cluster, settings, []

    def produce(self, topic, value, key, on_delivery):
        self._queue.append((topic, value, len(key) + len(value) + 10, on_delivery))

    def flush(self, seconds):
        if self._cluster.writable is not None and str(self._settings["enable.idempotence"]).lower() == "true":
            fatal = KafkaException(KafkaError(KafkaError.CLUSTER_AUTHORIZATION_FAILED, fatal=True))
            raise SystemError("a callback returned a result with an exception set") from fatal
        while self._queue:
            batch, size = [], 61
            while self._queue and (not batch or size + self._queue[0][2] <= 1_000_000):
                batch.append(self._queue.pop(0))
                size += batch[-1][2]
            code = self._refusal(batch[0][0], size)
            for topic, value, _, on_delivery in batch:
                if not code:
                    self._cluster.messages[topic].append(value)
                on_delivery(code and KafkaError(code), None)
        return 0

    def _refusal(self, topic, size):
        """The client tells of the broker's reason only if it gives up before the message's time is over."""
        cluster, settings = self._cluster, self._settings
        timeout = int(settings["message.timeout.ms"])
        if cluster.writable is not None and topic not in cluster.writable:
            return KafkaError.TOPIC_AUTHORIZATION_FAILED
        if topic not in cluster.configs:
            is_told = int(settings.get("topic.metadata.propagation.max.ms", 30_000)) < timeout
            return KafkaError.UNKNOWN_TOPIC_OR_PART if is_told else KafkaError._MSG_TIMED_OUT
        if int(cluster.configs[topic].get("min.insync.replicas", 1)) > 1:
            is_told = int(settings.get("retries", 2**31 - 1)) * 1000 < timeout
            return KafkaError.NOT_ENOUGH_REPLICAS if is_told else KafkaError._MSG_TIMED_OUT
        if size > int(cluster.configs[topic].get("max.message.bytes", 1_000_012)):
            return KafkaError.MSG_SIZE_TOO_LARGE
        return None

    def list_topics(self, topic, timeout):
        pass

    def purge(self):
        self._queue.clear()

    def poll(self, seconds):
        pass
