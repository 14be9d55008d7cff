"""Stream JSON messages through 12 checks, beside a bare consumer loop, and watch the memory over many windows.

The broker is librdkafka's mock cluster, in this process. Each consumer is a process, timed from start to exit.
"""

import argparse
import json
import logging
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import Producer

START = 1_700_000_400
WINDOW = 60
RECORDS_A_TOPIC = 80_000
"""The mock keeps about 5 MB in each of a topic's four partitions."""
MOST_GROWTH = 1.1

BARE = """
import json, sys
from confluent_kafka import Consumer, TopicPartition
servers, prefix, left = sys.argv[1], sys.argv[2], int(sys.argv[3])
consumer = Consumer({"bootstrap.servers": servers, "group.id": "bare", "enable.auto.commit": False,
                     "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10})
topics = [each for name, each in consumer.list_topics(timeout=30).topics.items() if name.startswith(prefix)]
consumer.assign([TopicPartition(topic.topic, number, 0) for topic in topics for number in topic.partitions])
while left:
    messages = consumer.consume(min(left, 1000), 1)
    for message in messages:
        json.loads(message.value())
    left -= len(messages)
consumer.close()
"""
FIELDS = {"id": "long", "at": "timestamp", "email": "string", "amount": "double", "currency": "string", "items": "int"}
METRICS = [
    ("rowCount", None, None),
    ("nullValues", "id", None),
    ("nullValues", "email", None),
    ("completeness", "amount", None),
    ("duplicateValues", "id", None),
    ("regexMatch", "email", {"regex": "[^@]+@[^@]+"}),
    ("stringInDomain", "currency", {"domain": ["EUR", "USD", "GBP"]}),
    ("numberBetween", "amount", {"lowerCompareValue": 0, "upperCompareValue": 1000, "includeBound": True}),
    ("minNumber", "amount", None),
    ("maxNumber", "items", None),
    ("avgNumber", "amount", None),
    ("sumNumber", "items", None),
]


def payment(chance, number, seconds):
    value = {
        "id": number,
        "at": datetime.fromtimestamp(seconds, UTC).isoformat(),
        "email": f"payer{chance.randrange(400_000)}@example.org" if number % 1000 else None,
        "amount": chance.randrange(100_000) / 100,
        "currency": chance.choice(["EUR", "USD", "GBP"]),
        "items": chance.randrange(1, 9),
    }
    return json.dumps(value)


def fill(producer, prefix, records, windows):
    """A last message in each partition closes the last window. The answer is the number of all messages."""
    chance, partitions = random.Random(1), 4 * -(-records // RECORDS_A_TOPIC)
    for place in range(partitions):
        for number in (*range(place, records, partitions), records):
            seconds = START + number * windows * WINDOW // records
            value = payment(chance, number, seconds)
            producer.produce(f"{prefix}{place // 4}", value, partition=place % 4, timestamp=seconds * 1000)
        producer.flush()
    return records + partitions


def stream_command(folder, servers, prefix, window_by):
    regular = {}
    for number, (name, field, params) in enumerate(METRICS):
        keys = {"columns": field and [f"value.{field}"], "params": params}
        entry = {"id": f"m{number}", "source": "payments"} | {key: value for key, value in keys.items() if value}
        regular.setdefault(name, []).append(entry)
    stream = {"id": "payments", "connection": "broker", "topicPattern": f"{prefix}.*", "startingOffsets": "earliest"}
    stream |= {"valueFormat": "json", "valueSchema": "payment", "windowBy": window_by, "keyFields": ["value.id"]}
    checks = [{"id": f"c{number}", "metric": f"m{number}", "threshold": -1} for number in range(len(METRICS))]
    job = {
        "jobId": "stream",
        "connections": {"kafka": [{"id": "broker", "servers": servers, "parameters": ["fetch.wait.max.ms=10"]}]},
        "schemas": [
            {"id": "payment", "kind": "delimited", "schema": [{"name": n, "type": t} for n, t in FIELDS.items()]}
        ],
        "streams": {"kafka": [stream]},
        "metrics": {"regular": regular},
        "checks": {"snapshot": {"greaterThan": checks}},
    }
    streaming = {"window": f"{WINDOW}s", "watermark": "0s", "idleTimeout": "1d", "checkpointDir": str(folder / "kept")}
    settings = {"storage": {"dbType": "sqlite", "url": str(folder / "results.db")}, "streaming": streaming}
    (folder / "job.conf").write_text(json.dumps({"jobConfig": job}))
    (folder / "app.conf").write_text(json.dumps({"appConfig": settings}))
    checkmill = [sys.executable, "-m", "checkmill"]
    subprocess.run([*checkmill, "storage", "migrate", "-a", folder / "app.conf"], check=True, stdout=subprocess.DEVNULL)
    return [*checkmill, "stream", "-a", folder / "app.conf", "-j", folder / "job.conf", "--until-idle"]


def run_stream(servers, prefix, records, windows, window_by):
    """The seconds that it took, and its resident megabytes after each window."""
    with tempfile.TemporaryDirectory() as name:
        command, megabytes = stream_command(Path(name), servers, prefix, window_by), []
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout:
                found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                megabytes += [int(found[1]) / 1024] if found and "checks passed" in line else []
        seconds = time.monotonic() - started
        with closing(sqlite3.connect(Path(name, "results.db"))) as database:
            query = "select count(*), sum(result) from results_metric_regular where metric_id = 'm0'"
            stored = database.execute(query).fetchone()
    if process.returncode or stored != (windows, records):
        sys.exit(f"{stored} windows and records are stored, and not {windows} and {records}")
    return seconds, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=3_000_000, help="for the rate; 0 to leave it out")
    parser.add_argument("--window-size", type=int, default=300_000, help="records in each of those windows")
    parser.add_argument("--windows", type=int, default=1000, help="of 200 records, for the memory; 0 to leave it out")
    parser.add_argument("--window-by", default="eventTime", help="or custom(value.at)")
    parser.add_argument("--runs", type=int, default=3, help="of each consumer, in turns; the median counts")
    arguments = parser.parse_args()

    # The mock gives one of the producer's batches for each fetch, so small ones would make it the bottleneck.
    producer = Producer({"test.mock.num.brokers": 3, "linger.ms": 10_000, "logger": logging.getLogger("kafka")})
    servers = [f"{each.host}:{each.port}" for each in producer.list_topics(timeout=60).brokers.values()]
    is_missed = False
    if records := arguments.records:
        windows = max(records // arguments.window_size, 1)
        messages, ours, bare = fill(producer, "rate", records, windows), [], []
        for _ in range(arguments.runs):
            started = time.monotonic()
            subprocess.run([sys.executable, "-c", BARE, ",".join(servers), "rate", str(messages)], check=True)
            bare.append(time.monotonic() - started)
            ours.append(run_stream(servers, "rate", records, windows, arguments.window_by)[0])
        rate, bare_rate = (records / statistics.median(each) for each in (ours, bare))
        print(f"{records:,} messages in {windows} windows, {len(METRICS)} checks: {rate:,.0f} records a second")
        print(f"A bare loop that reads and parses each: {bare_rate:,.0f} a second. Ratio: {rate / bare_rate:.2f}")
        is_missed |= rate < bare_rate / 2
    if windows := arguments.windows:
        fill(producer, "memory", 200 * windows, windows)
        seconds, megabytes = run_stream(servers, "memory", 200 * windows, windows, arguments.window_by)
        fifths = [statistics.median(megabytes[n * windows // 5 : (n + 1) * windows // 5]) for n in range(5)]
        shown = ", ".join(f"{each:.0f}" for each in fifths)
        print(f"{windows:,} windows in {seconds:.0f} s. Resident MB in each fifth of them: {shown}")
        is_missed |= fifths[-1] > MOST_GROWTH * fifths[0]
    sys.exit(is_missed)


if __name__ == "__main__":
    main()
