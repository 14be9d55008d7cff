"""A topic that is deleted and made again, with the same name."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Message

from checkmill.sources.kafka import client
from checkmill.sources.kafka.client import Client
from checkmill.streaming import kafka
from tests.streaming.harness import order
from tests.streaming.test_kafka import connections, topic
from tests.support.kafka import Cluster, RealCluster, any_cluster

pytestmark = pytest.mark.xdist_group("kafka-streams")

ANEW = "the topic 'renewed' seems to have been deleted and made anew"


class Topic:
    """`renewed`. The mock cannot delete it, so there its old offsets are made to give the new messages."""

    def __init__(self, cluster, monkeypatch):
        self.cluster, self._monkeypatch, self._ends = cluster, monkeypatch, {}

    def write(self, *seconds, partition=0):
        self.cluster.write("renewed", [json.dumps(order(each)) for each in seconds], partition)
        self._ends[partition] = self._ends.get(partition, 0) + len(seconds)

    def remake(self, *partitions):
        """With at least as many messages in each partition."""
        ends, as_batch = dict(self._ends), client._as_batch

        def renewed(old):
            number, offset = old.partition(), old.offset()
            value = json.dumps(order(partitions[number][offset])).encode()
            return Message(topic="renewed", partition=number, offset=offset, value=value)

        if self.cluster.is_real:
            self.cluster.delete("renewed")
            ends = {}
        else:
            self._monkeypatch.setattr(client, "_as_batch", lambda messages: as_batch([*map(renewed, messages)]))
        for number, seconds in enumerate(partitions):
            self.write(*seconds[ends.get(number, 0) :], partition=number)


@pytest.fixture
def renewed(monkeypatch):
    with any_cluster() as cluster:
        yield Topic(cluster, monkeypatch)


def read(streams, cluster, *options, **keys):
    streams.job({"kafka": [topic("renewed@[0,1]", options=options, **keys)]}, connections=connections(cluster))


@pytest.mark.parametrize("new", [([3, 4, 5, 90], [6, 90]), ([3, 90], [4, 90]), ([3, 4], [])])
def test_a_restart_notices_and_skips_nothing_if_loss_is_allowed(streams, renewed, new):
    read(streams, renewed.cluster)
    renewed.write(1, 2)
    streams.until_idle()
    renewed.remake(*new)
    process = streams.until_idle()
    assert (process.returncode, ANEW in process.stderr, "failOnDataLoss=false" in process.stderr) == (3, True, True)
    read(streams, renewed.cluster, "failOnDataLoss=false")
    process = streams.until_idle()
    assert (process.returncode, process.stderr.count(ANEW)) == (0, 1)
    assert f"Took {len(new[0]) + len(new[1])} records" in process.stdout
    process = streams.until_idle()
    assert (process.stderr, "Took 0 records" in process.stdout) == ("", True)


@pytest.mark.parametrize("new", [[3, 4, 5], [3, 4]], ids=["longer", "as long"])
def test_a_running_stream_stops(streams, renewed, new):
    read(streams, renewed.cluster)
    renewed.write(1, 2)
    process = streams.run(lambda: renewed.remake(new))
    assert (process.returncode, ANEW in process.stderr) == (3, True)


def test_a_running_stream_reads_all_of_the_new_topic_if_loss_is_allowed(streams, renewed):
    read(streams, renewed.cluster, "failOnDataLoss=false")
    renewed.write(1, 2)
    process = streams.run(lambda: renewed.remake([3, 4, 5, 90], [6, 90]))
    assert (process.stderr.count(ANEW), streams.values()) == (1, {0: 6})


def test_a_topic_that_is_made_anew_during_the_first_read_is_noticed(streams, renewed, monkeypatch):
    def read_and_remake(*arguments):
        haul = usual(*arguments)
        renewed.remake([3, 4, 5])
        return haul

    usual = kafka.KafkaFeed._read
    monkeypatch.setattr(kafka.KafkaFeed, "_read", read_and_remake)
    read(streams, renewed.cluster)
    renewed.write(1, 2)
    process = streams.until_idle()
    assert (process.returncode, ANEW in process.stderr) == (3, True)


def test_a_stream_that_began_at_the_latest_offsets_notices_though_it_has_read_nothing(streams, renewed):
    read(streams, renewed.cluster, startingOffsets="latest")
    renewed.write(1, 2, partition=1)
    assert "Took 0 records" in streams.until_idle().stdout
    renewed.remake([], [3, 4, 5])
    process = streams.until_idle()
    assert (process.returncode, ANEW in process.stderr) == (3, True)


def test_a_checkpoint_without_landmarks_goes_on_and_gains_them(streams, renewed):
    read(streams, renewed.cluster)
    renewed.write(1, 2)
    streams.until_idle()
    file = streams.project.path / "kept/job-shop/state.json"
    state = json.loads(file.read_text())
    del state["positions"]["orders"]["landmarks"]
    file.write_text(json.dumps(state))
    renewed.write(3, 90, partition=1)
    renewed.write(90)
    assert (streams.until_idle().stderr, streams.values()) == ("", {0: 3})
    renewed.remake([4, 5, 90], [3, 90])
    assert ANEW in streams.until_idle().stderr


def test_a_shorter_topic_is_read_from_the_beginning_of_every_partition(streams):
    """A second mock cluster stands for the same one after the change."""
    old, new = Cluster(), Cluster()
    old.write("renewed", ["{}"] * 8)
    new.write("renewed", [json.dumps(order(1))])
    read(streams, old, "failOnDataLoss=false", windowBy="processingTime")
    streams.until_idle()
    read(streams, new, "failOnDataLoss=false", windowBy="processingTime")
    process = streams.until_idle()
    assert (ANEW in process.stderr, "Took 1 record" in process.stdout) == (True, True)


def test_retention_is_not_taken_for_a_new_topic(streams, renewed, monkeypatch):
    read(streams, renewed.cluster)
    renewed.write(1, 2)
    streams.until_idle()
    renewed.write(3)
    if renewed.cluster.is_real:
        renewed.cluster.expire("renewed", 2)
    else:
        monkeypatch.setattr(Client, "span", lambda _, partition: (0, 0) if partition.number else (2, 3))
    process = streams.until_idle()
    assert (process.stderr, "Took 1 record" in process.stdout) == ("", True)


def test_a_new_topic_is_noticed_where_the_old_one_had_been_emptied(streams, renewed, monkeypatch):
    read(streams, renewed.cluster)
    renewed.write(1, 2)
    with monkeypatch.context() as patch:
        if renewed.cluster.is_real:
            renewed.cluster.expire("renewed", 2)
        else:
            patch.setattr(Client, "span", lambda _, partition: (0, 0) if partition.number else (2, 2))
        assert "Took 0 records" in streams.until_idle().stdout
    renewed.remake([3, 4, 5])
    assert ANEW in streams.until_idle().stderr


def test_a_stream_needs_only_the_right_to_read_its_topic(streams):
    with closing(RealCluster()) as cluster:
        cluster.write("guarded", [json.dumps(order(each)) for each in (1, 2)])
        streams.job({"kafka": [topic("guarded@[0]")]}, connections={"kafka": [cluster.login("guarded", "READ")]})
        process = streams.run(lambda: cluster.write("guarded", [json.dumps(order(90))]))
    assert ("Stream 'orders'" in process.stderr, streams.values()) == (False, {0: 2})
