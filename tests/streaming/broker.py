"""librdkafka's mock cluster and a producer, in a process of their own."""

import json
import subprocess
import sys
from contextlib import contextmanager

_PROGRAM = """
import json, logging, sys
from confluent_kafka import Producer
producer = Producer({"test.mock.num.brokers": 3, "logger": logging.getLogger()})
brokers = producer.list_topics(timeout=60).brokers.values()
print(json.dumps([f"{each.host}:{each.port}" for each in brokers]), flush=True)
for line in sys.stdin:
    for message in json.loads(line):
        producer.produce(**message)
    print(producer.flush(60), flush=True)
"""


class Broker:
    def __init__(self, process):
        self.process, self.servers = process, json.loads(process.stdout.readline())

    def write(self, topic, values, partition=None, **keys):
        """Values that are not text go as JSON. With no partition, they take all four in turn."""
        messages = [
            {"topic": topic, "value": value if isinstance(value, str) else json.dumps(value)}
            | {"partition": number % 4 if partition is None else partition, **keys}
            for number, value in enumerate(values)
        ]
        print(json.dumps(messages), file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "0\n"


@contextmanager
def running_broker():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", _PROGRAM], text=True, **pipes) as process:
        try:
            yield Broker(process)
        finally:
            process.kill()
