"""librdkafka's mock cluster: the real protocol, but not a real broker."""

import json
import logging

from confluent_kafka import Consumer, Producer, TopicPartition

_QUIET = {"logger": logging.getLogger("tests.kafka")}


class Cluster:
    def __init__(self):
        self._holder = Producer({"test.mock.num.brokers": 3, **_QUIET})
        self.servers = [f"{each.host}:{each.port}" for each in self._holder.list_topics(timeout=60).brokers.values()]

    def write(self, topic, messages, partition=0):
        """Each message is a value, or a key and a value. A topic is created with four partitions."""
        for message in messages:
            key, value = message if isinstance(message, tuple) else (None, message)
            self._holder.produce(topic, value, key, partition=partition)
        assert self._holder.flush(60) == 0

    def write_in_transaction(self, topic, value):
        producer = Producer({"bootstrap.servers": ",".join(self.servers), "transactional.id": topic, **_QUIET})
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        producer.commit_transaction(60)

    def topics(self):
        return set(self._holder.list_topics(timeout=60).topics)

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
