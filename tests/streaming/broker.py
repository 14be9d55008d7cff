"""librdkafka's mock cluster and a producer, in a process of their own. Or else a real broker."""

import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager, nullcontext

from tests.support.kafka import REAL, RealCluster

_PROGRAM = """
import json, logging, sys
from confluent_kafka import Producer
producer = Producer({**json.loads(sys.argv[1]), "logger": logging.getLogger()})
brokers = producer.list_topics(timeout=60).brokers.values()
print(json.dumps([f"{each.host}:{each.port}" for each in brokers]), flush=True)
for line in sys.stdin:
    for message in json.loads(line):
        producer.produce(**message)
    print(producer.flush(60), flush=True)
"""


class Broker:
    def __init__(self, process, real):
        self.process, self.real, self.servers = process, real, json.loads(process.stdout.readline())

    def write(self, topic, values, partition=None, **keys):
        """Values that are not text go as JSON. With no partition, they take all four in turn."""
        if self.real:
            self.real.create(topic)
        messages = [
            {"topic": topic, "value": value if isinstance(value, str) else json.dumps(value)}
            | {"partition": number % 4 if partition is None else partition, **keys}
            for number, value in enumerate(values)
        ]
        print(json.dumps(messages), file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "0\n"


@contextmanager
def running_broker(real=None):
    settings = {"bootstrap.servers": ",".join(real.servers)} if real else {"test.mock.num.brokers": 3}
    settings["enable.idempotence"] = bool(real)  # a new topic's first answers may be refusals, and order must hold
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", _PROGRAM, json.dumps(settings)], text=True, **pipes) as process:
        try:
            yield Broker(process, real)
        finally:
            process.kill()


@contextmanager
def any_broker():
    with closing(RealCluster()) if os.environ.get(REAL) else nullcontext() as real, running_broker(real) as broker:
        yield broker
