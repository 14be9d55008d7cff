"""A topic's limits and a login's rights: on a fake, and on a real broker if there is one."""

from contextlib import closing

import pyarrow as pa
import pytest

from checkmill.targets.channels import base
from checkmill.targets.clients import kafka as client
from tests.support.kafka import FakeCluster, RealCluster

SMALL = {"max.message.bytes": "262144"}
TOO_FEW = {"min.insync.replicas": "2"}


@pytest.fixture(params=["fake", "real"])
def cluster(request, job, monkeypatch):
    if request.param == "real":
        cluster = request.getfixturevalue("real")
    else:
        cluster = FakeCluster()
        monkeypatch.setattr(client, "Producer", cluster.producer)
    job.config["connections"] = {"kafka": [{"id": "broker", "servers": cluster.servers}]}
    return cluster


@pytest.fixture
def real():
    with closing(RealCluster()) as cluster:
        yield cluster


def send(job, ids, *options):
    job.target("errorCollection", "kafka", connection="broker", topic="errors", dumpSize=10_000, options=options)
    (delivery,) = job.run(table=pa.table({"id": ids, "email": pa.nulls(len(ids))})).deliveries
    return delivery


def records(cluster):
    arrays = [each if isinstance(each, list) else [each] for each in cluster.values("errors")]
    return [record["data"] for each in arrays for record in each]


def arrived(cluster):
    return sorted(each["rowData"]["id"] for each in records(cluster))


@pytest.mark.parametrize("aggregated", [False, True])
def test_small_records_all_reach_a_topic_that_is_limited_to_256_kib(job, cluster, aggregated):
    job.settings["enablers"]["aggregatedKafkaOutput"] = aggregated
    cluster.create("errors", partitions=1, config=SMALL)
    ids = [f"{number:0400}" for number in range(1000)]
    assert (send(job, ids).error, arrived(cluster)) == (None, ids)


@pytest.mark.parametrize("aggregated", [False, True])
def test_only_a_record_that_is_refused_alone_is_too_large(job, cluster, aggregated):
    job.settings["enablers"]["aggregatedKafkaOutput"] = aggregated
    cluster.create("errors", partitions=1, config=SMALL)
    sizes = [*[400] * 20, 300_000, 300_000, 200_000, 200_000, *[400] * 20]
    job.config["checks"]["snapshot"]["equalTo"] = [
        {"id": f"c{number}", "metric": "no_email", "threshold": 0, "description": "x" * size}
        for number, size in enumerate(sizes)
    ]
    job.target("results", "kafka", resultTypes=["checks"], connection="broker", topic="errors")
    (delivery,) = job.run().deliveries
    error = "Kafka took all but 2 records, too large for one message; raise the topic's max.message.bytes"
    assert (delivery.error, delivery.is_waiting) == (error, False)
    assert sorted(len(each["description"]) for each in records(cluster)) == [*[400] * 40, 200_000, 200_000]


def test_a_record_that_the_client_refuses_names_the_clients_limit(job, kafka):
    delivery = send(job, ["1", "x" * 3000], "max.request.size=2000")
    assert delivery.error == "Kafka took all but 1 record, too large for one message; raise the option max.request.size"
    assert arrived(kafka) == ["1"]


@pytest.mark.parametrize(
    ("config", "options", "error"),
    [
        (None, [], "Kafka refused: there is no topic 'faulty'; create it"),
        (TOO_FEW, [], "Kafka refused: the topic 'faulty' has fewer in-sync replicas than its min.insync.replicas"),
        (
            TOO_FEW,
            ["retries=2147483647", "message.timeout.ms=1000"],
            "Kafka answers, but the topic 'faulty' takes no messages: Local: Message timed out",
        ),
    ],
    ids=["missing", "few replicas", "few replicas and endless retries"],
)
def test_a_topic_at_fault_is_named_and_holds_up_no_other(job, cluster, monkeypatch, config, options, error):
    monkeypatch.setattr(base, "TIMEOUT_SECONDS", 8)
    cluster.create("sound")
    if config:
        cluster.create("faulty", config=config)
    job.target("results", "kafka", resultTypes=["checks"], connection="broker", topic="faulty", options=options)
    job.target("summary", "kafka", connection="broker", topic="sound")
    outcomes = {each.target: (each.error, each.is_waiting) for each in job.run().deliveries}
    assert outcomes == {"results.kafka": (error, True), "summary.kafka": (None, False)}
    assert len(cluster.values("sound")) == 1


def test_a_missing_topic_is_tried_once_a_run_and_gets_everything_when_it_is_there(job, monkeypatch):
    cluster = FakeCluster()
    monkeypatch.setattr(client, "Producer", cluster.producer)
    job.config["connections"] = {"kafka": [{"id": "broker", "servers": cluster.servers}]}
    job.target("results", "kafka", resultTypes=["checks"], connection="broker", topic="late")
    job.target("summary", "kafka", connection="broker", topic="late")
    job.run(day=1)
    job.run(day=2)
    assert cluster.connections == 2
    cluster.create("late")
    assert {each.error for each in job.run(day=3).deliveries} == {None}
    assert [each["referenceDate"][-1] for each in cluster.values("late")] == list("112233")


@pytest.mark.parametrize(
    "option", ["retries=0", "max.in.flight.requests.per.connection=10", "linger.ms=10000", "transactional.id=t"]
)
def test_settings_that_clash_with_the_defaults_work(job, kafka, option):
    assert (send(job, ["1"], option).error, arrived(kafka)) == (None, ["1"])


def test_a_connection_may_have_javas_settings_for_a_source(job, kafka):
    strategy = "partition.assignment.strategy=org.apache.kafka.clients.consumer.RoundRobinAssignor"
    job.config["connections"]["kafka"][0]["parameters"] = [strategy, "auto.offset.reset=none", "group.id="]
    assert (send(job, ["1"]).error, arrived(kafka)) == (None, ["1"])


def test_idempotence_that_is_asked_for_is_not_given_up(job, cluster):
    cluster.create("errors")
    assert "does not accept its settings" in send(job, ["1"], "enable.idempotence=true", "retries=0").error
    job.config["connections"]["kafka"] = [cluster.login("errors", "WRITE")]
    job.config["jobId"] = "another"
    delivery = send(job, ["1"], "enable.idempotence=true")
    assert ("lacks IDEMPOTENT_WRITE on the cluster" in delivery.error, delivery.is_waiting) == (True, True)


def test_a_login_needs_only_the_right_to_write_to_the_topic(job, cluster):
    cluster.create("errors", config=SMALL)
    job.config["connections"]["kafka"] = [cluster.login("errors", "WRITE")]
    ids = [f"{number:0400}" for number in range(2000)]
    assert (send(job, ids).error, arrived(cluster)) == (None, ids)


def test_a_login_without_that_right_is_told_so(job, cluster):
    cluster.create("errors")
    job.config["connections"]["kafka"] = [cluster.login("errors", "READ")]
    delivery = send(job, ["1"])
    assert delivery.error == "Kafka refused: this login has no right to WRITE to the topic 'errors'"
    assert delivery.is_waiting


def test_a_wrong_password_leaves_the_message_waiting(job, real):
    job.config["connections"] = {"kafka": [real.login("errors")]}
    delivery = send(job, ["1"], 'sasl.jaas.config=PlainLoginModule username="a" password="hunter2";')
    assert ("Authentication failed" in delivery.error, "hunter2" in delivery.error) == (True, False)
    assert delivery.is_waiting
