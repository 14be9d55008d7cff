import json
import signal
from contextlib import nullcontext

import pytest

from checkmill.sources.kafka import client
from checkmill.streaming import kafka
from tests.streaming.broker import any_broker, running_broker
from tests.streaming.harness import alerted, at, counting, measuring, order, orders, webhook
from tests.streaming.kills import survive_kills
from tests.test_docs import examples

pytestmark = pytest.mark.xdist_group("kafka-streams")


@pytest.fixture(scope="module")
def broker():
    with any_broker() as broker:
        yield broker


@pytest.fixture
def own_broker(broker):
    """One whose process a test may stop."""
    with running_broker() if broker.real else nullcontext(broker) as own:
        yield own


def connections(broker, *parameters):
    # The mock holds back a fetch that finds nothing for as long as it may.
    return {"kafka": [{"id": "broker", "servers": broker.servers, "parameters": ["fetch.max.wait.ms=10", *parameters]}]}


def topic(name, stream_id="orders", **keys):
    entry = {"id": stream_id, "connection": "broker", "topics": [name], "valueFormat": "json", "valueSchema": "order"}
    entry |= {"startingOffsets": "earliest", "windowBy": "custom(value.at)"} | keys
    return {key: value for key, value in entry.items() if value is not None}


def test_a_backlog_of_two_streams_stores_what_batch_runs_over_each_window_store(streams, broker, monkeypatch):
    """Batches are small, so that one partition is read to its end before another is begun."""
    monkeypatch.setattr(client, "_MOST_MESSAGES", 70)
    monkeypatch.setattr(kafka, "_MOST_RECORDS", 70)
    records = {"orders": orders(4, 400, 3), "refunds": orders(5, 40, 3)}
    for name in records:
        broker.write(f"backlog.{name}", records[name])
    streams.settings(checkpointDir=None)
    entries = [topic(f"backlog.{name}", name, keyFields=["value.id"]) for name in records]
    streams.job({"kafka": entries}, connections=connections(broker), **measuring(orders="value.", refunds="value."))

    def sources(minute, own):
        for name in own:
            broker.write(f"{name}.{minute}", own[name])
        return {"kafka": [each | {"topics": [f"{each['id']}.{minute}"]} for each in entries]}

    process = streams.until_idle()
    assert (process.returncode, process.stderr) == (0, "")
    assert [sum(streams.values(f"{name}_rows").values()) for name in records] == [400, 40]
    assert streams.stored(without=["execution_date"]) == streams.in_batches(range(4), sources, records)


def test_twenty_kills_change_nothing(streams, broker, web):
    records = orders(6, 1200, 30)
    entry = topic("kills", keyFields=["value.id"])
    streams.job({"kafka": [entry]}, connections=connections(broker), targets=webhook(web), **measuring(orders="value."))
    survive_kills(streams, web, lambda turn: broker.write("kills", records[20 * turn : 20 * turn + 20]))


def test_a_partition_with_a_backlog_is_not_idle_after_a_long_stop(streams, broker, monkeypatch):
    streams.job({"kafka": [topic("stopped")]}, connections=connections(broker))
    broker.write("stopped", [order(1)] * 2)
    streams.until_idle(now=0)
    for partition in (0, 1):
        broker.write("stopped", [order(2), order(61), order(150)], partition)
    monkeypatch.setattr(client, "_MOST_MESSAGES", 3)
    monkeypatch.setattr(kafka, "_MOST_RECORDS", 3)
    assert (streams.until_idle().stderr, streams.values()) == ("", {0: 4, 1: 2})


def test_it_starts_at_the_latest_offsets_once_and_reads_new_partitions_from_their_beginning(
    streams, broker, monkeypatch
):
    entry = topic("", topics=None, topicPattern="grown.*", startingOffsets=None, windowBy="eventTime")
    streams.job({"kafka": [entry]}, connections=connections(broker))

    def write(name, seconds, partition=None, count=1):
        broker.write(name, [order(None)] * count, partition, timestamp=int(at(seconds).timestamp() * 1000))

    write("grown", 1, partition=0)
    write("grown", 2, partition=3)
    with monkeypatch.context() as patch:  # the mock cannot add a partition
        patch.setattr(client.Client, "topics", lambda _: {"grown": [0, 1]})
        assert "Took 0 records" in streams.until_idle().stdout
    write("grown", 3, partition=0)
    streams.run(
        lambda: (write("grown.more", 4, partition=2), write("grown.more", 90, count=4), write("grown", 90, count=4))
    )
    assert streams.values() == {0: 3}


def test_a_message_that_does_not_decode_is_null_or_has_no_time(streams, broker):
    broker.write(
        "broken", [order(1), "{oops", order(2, id="text")], partition=1, timestamp=int(at(5).timestamp() * 1000)
    )
    streams.settings(checkpointDir=None)
    parts = counting("orders", "stamped")
    parts["metrics"]["regular"]["nullValues"] = [{"id": "nulls", "source": "stamped", "columns": ["value"]}]
    entries = [topic("broken"), topic("broken", "stamped", windowBy="eventTime")]
    streams.job({"kafka": entries}, connections=connections(broker), **parts)
    process = streams.until_idle()
    assert (streams.values(), streams.values("stamped"), streams.values("nulls")) == ({0: 1}, {0: 3}, {0: 2})
    assert "the value of 2 messages does not decode as json, and is read as null" in process.stderr
    assert "Stream 'orders': left out for having no time: 2 records of broken@[1]" in process.stderr


@pytest.mark.parametrize(
    ("keys", "complete"),
    [
        ({}, [1, 0, 1]),
        ({"keyFormat": "json", "keySchema": "order"}, [1, 0, 0]),
        ({"options": ["mode=PERMISSIVE"]}, [1, 1, 1]),
    ],
)
def test_a_message_that_does_not_decode_makes_its_own_window_incomplete(streams, broker, keys, complete):
    name = f"undecoded{sum(complete)}"
    for minute, message in enumerate([order(1), "{oops", order(1)]):
        key = "{oops" if minute == 2 else None
        broker.write(name, [message], partition=0, key=key, timestamp=int(at(60 * minute).timestamp() * 1000))
    streams.settings(checkpointDir=None)
    streams.job({"kafka": [topic(name, windowBy="eventTime", **keys)]}, connections=connections(broker))
    assert streams.until_idle().returncode == (0 if all(complete) else 3)
    assert (streams.values(), list(streams.completeness().values())) == ({0: 1, 1: 1, 2: 1}, complete)


def test_by_default_a_stream_reads_what_arrived_while_it_was_down(streams, broker):
    streams.settings(checkpointDir=None)
    streams.job({"kafka": [topic("down@[0]", startingOffsets=None)]}, connections=connections(broker))
    broker.write("down", [order(0)], partition=0)
    assert "Took 0 records" in streams.run().stdout
    broker.write("down", [order(1), order(2), order(90)], partition=0)
    assert ".checkmill/checkpoints/job-shop" in streams.run().stdout
    assert streams.values() == {0: 2}


def test_with_no_checkpoint_until_idle_reads_from_the_beginning(streams, broker):
    streams.settings(checkpointDir=None)
    streams.job({"kafka": [topic("whole@[0]", startingOffsets=None)]}, connections=connections(broker))
    broker.write("whole", [order(0)], partition=0)
    assert (streams.until_idle().returncode, streams.values()) == (0, {0: 1})
    assert not (streams.project.path / ".checkmill").exists()


def test_messages_that_retention_took_stop_the_stream_unless_loss_is_allowed(streams, broker):
    streams.job({"kafka": [topic("short@[0]")]}, connections=connections(broker))
    broker.write("short", [order(1)], partition=0)
    streams.until_idle()
    broker.write("short", [order(90, email="x" * 900_000)] * 7, partition=0)
    if broker.real:  # the mock keeps 5 MB
        broker.real.expire("short", 3)
    process = streams.until_idle()
    assert (process.returncode, "but the stream is at 1: messages were deleted" in process.stderr) == (3, True)
    streams.job({"kafka": [topic("short@[0]", options=["failOnDataLoss=false"])]}, connections=connections(broker))
    process = streams.until_idle()
    assert (process.returncode, "reading goes on at" in process.stderr, streams.values()) == (0, True, {0: 1})


def test_a_broker_that_is_away_raises_an_alert_and_reading_goes_on_when_it_is_back(
    streams, own_broker, web, monkeypatch
):
    broker = own_broker
    streams.settings(idleTimeout=None)
    streams.job({"kafka": [topic("away@[0]")]}, connections=connections(broker), targets=webhook(web))
    broker.write("away", [order(1)], partition=0)
    connect = client.Client.__init__

    def impatient(self, *arguments):
        connect(self, *arguments)
        clients.append(self)
        self.timeout_seconds = 0.2 if is_away else 60

    def leave():
        is_away.append(True)
        for each in clients:
            each.timeout_seconds = 0.2
        broker.process.send_signal(signal.SIGSTOP)

    def come_back():
        is_away.clear()
        broker.process.send_signal(signal.SIGCONT)
        broker.write("away", [order(170), order(215)], partition=0)

    clients, is_away = [], []
    monkeypatch.setattr(client.Client, "__init__", impatient)
    try:
        process = streams.run(leave, 140, come_back, now=0)
    finally:
        broker.process.send_signal(signal.SIGCONT)
    assert (streams.values(), alerted(web)) == ({0: 1, 1: 0, 2: 1}, [(1, "Error")])
    assert (process.stderr.count("did not answer"), process.stderr.count("it can be read now")) == (1, 1)


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"topics": ["no.such"]}, "there is no topic 'no.such'"), ({"windowBy": "custom(value.when)"}, "gives no time")],
)
def test_a_slip_in_the_job_is_refused_at_the_start(streams, broker, keys, words):
    streams.job({"kafka": [topic("any", **keys)]}, connections=connections(broker))
    process = streams.run()
    assert (process.returncode, words in process.stderr) == (3, True)


def test_the_example_of_the_docs_runs(streams, broker):
    streams.settings(checkpointDir=None)
    streams.project.write("job.conf", examples("docs/streaming.md", "hocon")[2])
    broker.write("payments", [json.dumps({"id": 1, "amount": -5, "paid_at": "2026-03-01T10:00:00Z"})])
    streams.until_idle("-e", f"KAFKA_SERVER={broker.servers[0]}")
    assert streams.statuses("few_refunds") == {0: "Success"}


def test_a_timestamp_in_the_wrong_unit_does_not_stop_the_stream(streams, broker):
    for unit in (10**9, 10**6, 10**3):
        broker.write("units", [order(1)], partition=0, timestamp=int(at(5).timestamp()) * unit)
    streams.settings(checkpointDir=None)
    entries = [topic("units@[0]"), topic("units@[0]", "stamped", windowBy="eventTime")]
    streams.job({"kafka": entries}, connections=connections(broker), **counting("orders", "stamped"))
    process = streams.until_idle()
    assert (process.returncode, streams.values(), streams.values("stamped")) == (3, {0: 3}, {0: 1})
    assert "1 far ahead, 1 without a time" in process.stdout


def test_a_partition_that_loses_its_end_under_a_running_stream_is_noticed(streams, broker, monkeypatch):
    streams.job({"kafka": [topic("anew@[0]")]}, connections=connections(broker))
    broker.write("anew", [order(1), order(2)], partition=0)
    process = streams.run(lambda: monkeypatch.setattr(client.Client, "span", lambda *_: (0, 1)))
    assert (process.returncode, "the stream is at 2: the topic may have been made anew" in process.stderr) == (3, True)


def test_a_flat_message_with_every_field_is_still_searched_for_flaws(streams, broker):
    whole = json.dumps(order(1))[:-1]
    sound = [whole + "}", whole + ', "more": [1, 2]}', json.dumps(order(1, email="a,}")), '{"at": "2026-03-01T10:00Z"}']
    ends = [",}", ', "id": 2}', ', "more": [1,]}', ', "more": {"a": 1, "a": 2}}']
    broker.write("flat", [*sound, *(whole + end for end in ends), whole.replace("amount", "id") + "}"], partition=0)
    streams.settings(checkpointDir=None)
    streams.job({"kafka": [topic("flat@[0]")]}, connections=connections(broker))
    assert "the value of 5 messages does not decode as json" in streams.until_idle().stderr
    assert streams.values() == {0: 4}
